"""The one run that a TRACE argument names: a bundle, a file of our events, or anything that `ingest` reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import did_you_mean, one_line
from tooltrace_pytest.api.traces import RecordedCall, TraceEvent, recorded_calls
from tooltrace_pytest.extras.production.bundling import Ingestion
from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.extras.production.trace_file import TraceFile
from tooltrace_pytest.extras.production.transcript import INCOMPLETE
from tooltrace_pytest.results.bundles.records import read_records
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import MANIFEST, SUFFIX, Bundle
from tooltrace_pytest.results.loader import bundles_in, find_bundles
from tooltrace_pytest.trial.live_trial import UNTRACED


class _Event(TraceEvent):
    schema_version: Literal[1] = 1
    timestamp: str | None = None
    seq: int = 0


class _Request(BaseModel, strict=True):
    tool: str
    args: dict[str, Any] | None = None
    step: int | None = None


class _Result(BaseModel, strict=True):
    error: str | None = None
    whole_error: str | None = None


# The fields that are computed with, which a file of events must therefore have right.
_PAYLOADS: dict[str, type[BaseModel]] = {"tool_request": _Request, "tool_result": _Result}


@dataclass(frozen=True)
class Recording:
    """The redacted events of one run."""

    events: list[TraceEvent]

    def field(self, event: str, key: str) -> object:
        """From the first event of this type."""
        return next((each.payload.get(key) for each in self.events if each.type == event), None)

    @property
    def id(self) -> str | None:
        found = self.field("task_start", "trace_id") or self.field("task_start", "run_id")
        return str(found) if found else None

    @property
    def prompt(self) -> str:
        return str(self.field("task_start", "prompt") or "").strip()

    @cached_property
    def calls(self) -> list[RecordedCall]:
        return list(recorded_calls(self.events))

    @cached_property
    def decisions(self) -> list[tuple[RecordedCall, bool]]:
        """The agent's own calls, each with whether its arguments were recorded."""
        requests = [each.payload for each in self.events if each.type == "tool_request"]
        calls = zip(self.calls, requests, strict=True)
        return [
            (call, "args" in request and request.get("args_recorded", True))
            for call, request in calls
            if not call.parent
        ]

    @property
    def own_calls(self) -> list[RecordedCall]:
        """Without those that another call made."""
        return [call for call, _ in self.decisions]

    @property
    def lacks_calls(self) -> bool:
        return any(each.payload.get("anomaly") in (UNTRACED, INCOMPLETE) for each in self.events)


def load_recording(path: Path, trace_id: str | None, warnings: list[str], flag: str = "--trace-id") -> Recording:
    """Bad records elsewhere in the file are added to `warnings`."""
    names: list[str] = []
    chosen: list[Recording] = []
    for recording in _recordings(path, warnings):
        names.append(recording.id or "")
        if trace_id in (None, recording.id) and len(chosen) < 2:
            chosen.append(recording)
    if len(chosen) == 1:
        return chosen[0]
    if trace_id and not chosen:
        raise UsageError(f"{path} holds no trace {trace_id!r}{did_you_mean(trace_id, names)}")
    listed = ", ".join(one_line(name, 60) for name in names[:5])
    raise UsageError(f"{path} holds {len(names):,} traces; pick one with {flag}, such as {listed}")


def _recordings(path: Path, warnings: list[str]) -> Iterator[Recording]:
    if _holds_bundles(path):
        yield from (Recording(Bundle(each).events) for each in find_bundles([path]))
    elif _holds_events(path):
        yield from _from_events(path)
    else:
        file = TraceFile(path)
        for each in Ingestion(file):
            numbered = enumerate(each.events, 1)
            yield Recording(
                [TraceEvent(timestamp=at, seq=seq, type=kind, payload=p) for seq, (at, kind, p) in numbered]
            )
        warnings += file.problems.lines()


def _holds_bundles(path: Path) -> bool:
    return path.is_dir() and (path.suffix == SUFFIX or (path / MANIFEST).is_file() or bool(bundles_in(path)))


def _holds_events(path: Path) -> bool:
    try:
        record = next(read_records(path), None)
    except TaskError:
        return False  # It may be protobuf, or an exporter's folder.
    return record is not None and isinstance(record.content, dict) and {"type", "payload"} <= record.content.keys()


def _from_events(path: Path) -> Iterator[Recording]:
    """A bad line stops it: the calls that are left would pass for the whole run."""
    runs: list[list[TraceEvent]] = []
    problems, redactor = Problems(), Redactor()
    for record in read_records(path):
        with problems.catching(path, record.line):
            event = _Event.model_validate(redactor.data(record.fields()))
            if event.type in _PAYLOADS:
                _PAYLOADS[event.type].model_validate(event.payload)
            if event.type == "task_start" or not runs:
                runs.append([])
            runs[-1].append(event)
    if problems.count:
        raise TaskError("\n".join(problems.lines()))
    return map(Recording, runs)
