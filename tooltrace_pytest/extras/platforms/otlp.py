"""Spans as the body of one OTLP request, in JSON or protobuf."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel
from pydantic_core import to_json

from tooltrace_pytest.api.errors import missing_extra
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.platforms.spans import Span, Value

_RESOURCE = {"service.name": "tooltrace", "openinference.project.name": "tooltrace"}
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2
_camel = cache(to_camel)
_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def as_json(spans: Sequence[Span]) -> bytes:
    return to_json(_to_otlp_json(_request(spans, str))) + b"\n"


def protobuf_encoder() -> Callable[[Sequence[Span]], bytes]:
    try:
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ModuleNotFoundError:
        raise missing_extra("OTLP in protobuf", "opentelemetry-proto") from None
    return lambda spans: ExportTraceServiceRequest(**_request(spans, bytes.fromhex)).SerializeToString()


def _request(spans: Sequence[Span], identifier: Callable[[str], object]) -> dict[str, Any]:
    encoded = [
        {
            "trace_id": identifier(span.trace_id),
            "span_id": identifier(span.span_id),
            "parent_span_id": identifier(span.parent_id),
            "name": span.name,
            "kind": _CLIENT if span.is_client else _INTERNAL,
            "start_time_unix_nano": span.start,
            "end_time_unix_nano": span.end,
            "attributes": _attributes(span.attributes),
            "status": {} if span.error is None else {"code": _ERROR, "message": span.error},
        }
        for span in spans
    ]
    scope = {"scope": {"name": "tooltrace-pytest", "version": FRAMEWORK_VERSION}, "spans": encoded}
    return {"resource_spans": [{"resource": {"attributes": _attributes(_RESOURCE)}, "scope_spans": [scope]}]}


def _attributes(values: Mapping[str, Value]) -> list[dict[str, Any]]:
    return [{"key": key, "value": {_FIELDS[type(value)]: value}} for key, value in values.items()]


def _to_otlp_json(value: Any, key: str = "") -> Any:
    """Keys in camel case, and 64-bit integers as text."""
    if isinstance(value, dict):
        return {_camel(name): _to_otlp_json(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_to_otlp_json, value)]
    return str(value) if key.endswith(("int_value", "_nano")) else value
