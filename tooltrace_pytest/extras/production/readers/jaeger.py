"""Jaeger's own JSON, which its UI downloads and `/api/traces` returns, turned back into OpenTelemetry's spans."""

from typing import Any

from pydantic import Field

from tooltrace_pytest.extras.production.readers.otlp import Attributes
from tooltrace_pytest.extras.production.readers.values import Count, ForeignRecord
from tooltrace_pytest.models.parts import as_text


class _Reference(ForeignRecord):
    kind: str = Field(alias="refType")
    span_id: str = Field(alias="spanID")


class _Log(ForeignRecord):
    fields: Attributes = Field({})


class _Span(ForeignRecord):
    trace_id: str = Field(alias="traceID")
    span_id: str = Field(alias="spanID")
    name: str = Field("", alias="operationName")
    references: list[_Reference] | None = None
    start: Count = Field(None, alias="startTime")
    duration: Count = None
    """In microseconds, as `start` is."""
    tags: Attributes = Field({})
    logs: list[_Log] | None = None


class _Process(ForeignRecord):
    service: str | None = Field(None, alias="serviceName")


class JaegerTrace(ForeignRecord):
    """Its spans are left unread, so that each can be refused alone."""

    spans: list[dict[str, Any]]
    processes: dict[str, _Process]

    def service_of(self, span: dict[str, Any]) -> str:
        process = self.processes.get(str(span.get("processID")))
        return (process and process.service) or ""


def traces_in(record: dict[str, Any]) -> list[Any]:
    """Empty if the record is not Jaeger's."""
    found = record["data"] if isinstance(record.get("data"), list) else [record]
    return found if any(isinstance(each, dict) and {"spans", "processes"} <= each.keys() for each in found) else []


def as_otlp(record: dict[str, Any]) -> dict[str, Any]:
    span = _Span.model_validate(record)
    failed = span.tags.get("otel.status_code") == "ERROR" or span.tags.get("error") in (True, "true")
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": next((each.span_id for each in span.references or () if each.kind == "CHILD_OF"), None),
        "name": span.name,
        "startTimeUnixNano": span.start and span.start * 1000,
        "endTimeUnixNano": span.start and (span.start + (span.duration or 0)) * 1000,
        "attributes": span.tags,
        "status": {"code": "ERROR" if failed else "", "message": span.tags.get("otel.status_description")},
        "events": [{"name": as_text(log.fields.get("event")), "attributes": log.fields} for log in span.logs or ()],
    }
