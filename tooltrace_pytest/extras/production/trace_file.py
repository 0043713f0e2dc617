"""The traces in a file. Each record goes to the reader of its format."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.extras.production.readers import jaeger, langchain, otlp, responses
from tooltrace_pytest.extras.production.readers.atif import read_atif, referenced_files
from tooltrace_pytest.extras.production.readers.chat import Conversation
from tooltrace_pytest.extras.production.readers.envelope import Envelope
from tooltrace_pytest.extras.production.readers.spans import SpanTree
from tooltrace_pytest.extras.production.readers.values import first
from tooltrace_pytest.extras.production.traces import POLICY_SUFFIX, SAMPLING_KEY, Trace
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.bundles.records import MAX_SOURCE_BYTES, Refusal

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".pb")
_FORMAT_OF_LIST = {
    "spans": "otel-spans",
    "steps": "openai-steps",
    "messages": "openai-messages",
    "traj": "openai-messages",
}
# Each is also read under the name of any other in its family.
_FAMILIES = {
    **dict.fromkeys(("otlp", "jaeger"), "otel-spans"),
    **dict.fromkeys(("openai-steps", "openai-responses", "langchain"), "openai-messages"),
}


class _Part(NamedTuple):
    """A span, a step or a message, not yet read."""

    file: Path
    line: int | None
    name: str
    content: Any


@dataclass(slots=True)
class _PendingTrace:
    """What is known so far of one trace."""

    format: str
    id: str | None = None
    envelope: Envelope | None = None
    service: str | None = None
    parts: list[_Part] = field(default_factory=list)


class TraceFile:
    """A file of traces, or an exporter's folder in which one trace's spans may lie in several files."""

    def __init__(self, path: Path, expected_format: str | None = None) -> None:
        self.path = path
        self.problems = Problems()
        self.unrelated = 0
        """Traces in which no model or tool has a part."""
        self._file = path
        self._expected = expected_format
        self._pending: dict[object, _PendingTrace] = {}
        self._logs: dict[tuple[str | None, str | None], list[otlp.Event]] = defaultdict(list)

    def traces(self) -> Iterator[Trace]:
        """Those that may be spread over several records come last, once the file has ended."""
        for file in _files_in(self.path) if self.path.is_dir() else [self.path]:
            self._file = file
            for line, record in self._records():
                with self.problems.catching(file, line):
                    if trace := self._read(line, record):
                        yield trace
        for key in list(self._pending):
            if trace := self._assemble(self._pending.pop(key)):
                yield trace

    def _records(self) -> Iterator[tuple[int | None, Any]]:
        if content := self._protobuf():
            for number, message in enumerate(otlp.protobuf_messages(content), 1):
                with self.problems.catching(self._file, None, f"request {number}"):
                    yield None, otlp.from_protobuf(message)
            return
        yield from self.problems.valid_records(self._file)

    def _protobuf(self) -> bytes | None:
        try:
            if self._file.stat().st_size > MAX_SOURCE_BYTES:
                return None  # The reader of JSON says what is wrong.
            with self._file.open("rb") as file:
                start = file.read(4096)
                return start + file.read() if otlp.is_protobuf(start) else None
        except OSError as error:
            raise TaskError(f"{self._file}: cannot be read: {error.strerror}") from None

    def _read(self, line: int | None, record: Any) -> Trace | None:
        if isinstance(record, list) and record and isinstance(record[0], dict):
            record = {_list_key_for(record[0]): record}
        if not isinstance(record, dict):
            raise Refusal("a record must be a JSON object, or a list of them")
        key = next((key for key in _FORMAT_OF_LIST if isinstance(record.get(key), list)), None)
        if export := otlp.export_in(record):
            self._add_export(line, export, Envelope.model_validate(record))
        elif traces := jaeger.traces_in(record):
            self._add_jaeger(line, traces, Envelope.model_validate(record))
        elif key == "steps" and (str(record.get("schema_version")).startswith("ATIF") or self._expected == "atif"):
            self._expect("atif")
            return Envelope.model_validate(record).apply(read_atif(record, self._file))
        elif key:
            return self._read_list(line, record, key)
        else:
            pending = _PendingTrace(self._expect(_FORMAT_OF_LIST[_list_key_for(record)]))
            if SAMPLING_KEY in record:
                raise Refusal("it was sampled apart from the rest of its trace; sample a file with one trace a line")
            self._add(pending, _Part(self._file, line, "", record))
        return None

    def _read_list(self, line: int | None, record: dict[str, Any], key: str) -> Trace | None:
        pending = _PendingTrace(self._expect(_FORMAT_OF_LIST[key]), envelope=Envelope.model_validate(record))
        parts = [_Part(self._file, line, f"{key}[{index}]", each) for index, each in enumerate(record[key])]
        if not parts:
            raise Refusal(f"{key} is empty")
        if key == "spans":
            for part in parts:
                self._add(pending, part)
            return None
        pending.parts, pending.service = parts, as_text(first(record, "agent", "model")) or None
        return self._assemble(pending)

    def _add_export(self, line: int | None, record: dict[str, Any], envelope: Envelope) -> None:
        self._expect("otlp")
        export = otlp.Export.model_validate(record)
        for number, resource in enumerate(export.resource_spans):
            service = _known_service(as_text(resource.resource.attributes.get("service.name")))
            pending = _PendingTrace("otlp", None, envelope, service)
            for index, span in enumerate(resource.items()):
                self._add(pending, _Part(self._file, line, f"resourceSpans[{number}], span {index}", span))
        for number, resource in enumerate(export.resource_logs):
            for index, log in enumerate(resource.items()):
                with self.problems.catching(self._file, line, f"resourceLogs[{number}], record {index}"):
                    event = otlp.Event.model_validate(log)
                    self._logs[event.trace_id, event.span_id].append(event)

    def _add_jaeger(self, line: int | None, traces: list[Any], envelope: Envelope) -> None:
        self._expect("jaeger")
        for number, record in enumerate(traces):
            with self.problems.catching(self._file, line, f"trace {number}"):
                trace = jaeger.JaegerTrace.model_validate(record)
                for index, span in enumerate(trace.spans):
                    pending = _PendingTrace("jaeger", None, envelope, _known_service(trace.service_of(span)))
                    self._add(pending, _Part(self._file, line, f"trace {number}, span {index}", span))

    def _add(self, defaults: _PendingTrace, part: _Part) -> None:
        """Add a part to the trace that it names. If it names none, it joins the rest of its record, or of the file."""
        fields = part.content if isinstance(part.content, dict) else {}
        context = fields.get("context")  # The Python SDK's console exporter has it there, and prints real spans.
        is_console = isinstance(context, dict) and "span_id" in context
        trace_id = as_text(first(fields["context"] if is_console else fields, "traceId", "trace_id", "traceID")) or None
        family = defaults.format if defaults.format == "jaeger" else _FAMILIES.get(defaults.format, defaults.format)
        key = (family, trace_id or (id(defaults.envelope) if defaults.envelope else part.file))
        if key not in self._pending:
            self._pending[key] = _PendingTrace(
                "otlp" if is_console else defaults.format, trace_id, defaults.envelope, defaults.service
            )
        self._pending[key].parts.append(part)

    def _expect(self, found: str) -> str:
        if self._expected and _FAMILIES.get(found, found) != _FAMILIES.get(self._expected, self._expected):
            raise Refusal(f"it looks like {found}, not {self._expected}; leave out --format to read any")
        return found

    def _assemble(self, pending: _PendingTrace) -> Trace | None:
        before = self.problems.count
        reader = (
            Conversation(pending.format)
            if pending.format.startswith("openai")
            else SpanTree(pending.format, self._logs)
        )
        for part in pending.parts:
            with self.problems.catching(part.file, part.line, part.name):
                reader.add(part.content)
        if not (trace := reader.trace(pending.service)):
            self.unrelated += self.problems.count == before
            return None
        trace = pending.envelope.apply(trace) if pending.envelope else trace
        trace.id, trace.is_whole = pending.id or trace.id, self.problems.count == before
        return trace


def _files_in(folder: Path) -> list[Path]:
    found = (each for each in folder.glob("[!.]*") if each.suffix.lower() in _SUFFIXES and each.is_file())
    if not (files := sorted(each for each in found if not each.name.endswith(POLICY_SUFFIX))):
        raise UsageError(f"{folder} holds no file that ends in {', '.join(_SUFFIXES)}; name a file of traces")
    parts = referenced_files(each for each in files if each.suffix.lower() == ".json")
    return [each for each in files if each.resolve() not in parts]


def _known_service(service: str) -> str | None:
    return None if service.startswith("unknown_service") else service


def _list_key_for(part: dict[str, Any]) -> str:
    if "role" in part or responses.is_item(part) or langchain.is_message(part):
        return "messages"
    if part.keys() & {"attributes", "spanId", "span_id"}:
        return "spans"
    if part.keys() & {"content", "tool_calls", "tool_results"}:
        return "steps"
    if "name" in part:
        return "spans"
    raise Refusal("it holds no spans, steps or messages, and is not one of them")
