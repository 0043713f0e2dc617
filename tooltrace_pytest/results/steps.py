"""A run as steps: each reply of the model with the calls that it asked for.

Ingested, exported and displayed traces all use this model. Times are nanoseconds since 1970, or None if not known.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.reports import ReportedTrial
from tooltrace_pytest.api.traces import (
    NO_RESULT_ERROR,
    CallStatus,
    ToolResult,
    TraceEvent,
    paired_events,
    recorded_answer,
    recorded_calls,
)
from tooltrace_pytest.results.bundles.times import nanoseconds


@dataclass(slots=True, eq=False)
class Call:
    tool: str
    args: dict[str, Any] | None
    id: str | None = None
    raw: str | None = None
    """Arguments that are not a JSON object, as they were written."""
    result: ToolResult | None = None
    start: int | None = None
    end: int | None = None
    inner: list["Entry"] = field(default_factory=list)
    """What happened inside it, such as a sub-agent's steps."""
    duration_ms: object = None
    observed: bool = False
    """It ran outside our tools. Only a stored trace says this and `duration_ms`."""

    @property
    def outcome(self) -> ToolResult:
        """Its result. A call that has none counts as failed."""
        return self.result or ToolResult(ok=False, error=NO_RESULT_ERROR)

    @property
    def inner_calls(self) -> list["Call"]:
        return [call for entry in self.inner if isinstance(entry, Step) for call in entry.calls]


@dataclass(slots=True, eq=False)
class Step:
    """A model's reply and the calls that it asked for. Calls with no recorded reply have no `turn`."""

    turn: ModelTurn | None
    calls: list[Call] = field(default_factory=list)
    at: int | None = None
    said: str | None = None
    """The agent's words, where no model's reply holds them."""

    @property
    def answer(self) -> str | None:
        return None if self.calls else self.turn.text if self.turn else self.said


@dataclass(slots=True)
class UserMessage:
    text: str
    at: int | None = None


@dataclass(slots=True)
class Note:
    """Any other event, by its type and payload."""

    kind: str
    payload: dict[str, Any]
    at: int | None = None


Entry = Step | UserMessage | Note


class _StoredResult(ToolResult):
    """Never validated, since a trace may hold any payload."""

    stored_status: CallStatus

    @property
    def status(self) -> CallStatus:
        return self.stored_status


def model_turns(events: Iterable[TraceEvent]) -> list[ModelTurn]:
    return [_turn(event) for event in events if event.type == "model_turn"]


def user_replies(events: Iterable[TraceEvent]) -> list[str]:
    """Blank ones are left out."""
    replies = (str(event.payload.get("reply") or "") for event in events if event.type == "user_turn")
    return [reply for reply in replies if reply.strip()]


def answer_of(trial: ReportedTrial) -> str | None:
    """The agent's full answer. The result's `final_output` may be truncated."""
    cut = trial.result.final_output
    return cut and str(recorded_answer(trial.events) or cut)


def calls_of(events: Sequence[TraceEvent]) -> list[tuple[Call, int]]:
    """Each call and its depth, in order. One that another made is also in that one's `inner`. Ids are made unique."""
    calls: list[tuple[Call, int]] = []
    ids: set[str] = set()
    for (request, result), recorded in zip(paired_events(events), recorded_calls(events), strict=True):
        asked, depth = request.payload, 0
        ids.add(call_id := next(each for each in _ids(asked.get("id"), len(calls) + 1) if each not in ids))
        call = Call(recorded.tool, recorded.args, call_id, asked.get("raw"), observed=bool(asked.get("observed")))
        call.start = nanoseconds(request.timestamp)
        if result:
            call.end, call.duration_ms = nanoseconds(result.timestamp), result.payload.get("duration_ms")
            call.result = _StoredResult.model_construct(  # With every list, since their defaults are slow here.
                ok=recorded.status == "ok", stored_status=recorded.status, notices=[], media=[], **recorded._asdict()
            )
        if isinstance(recorded.parent, int) and 0 < recorded.parent <= len(calls):
            parent, depth = calls[recorded.parent - 1]
            parent.inner.append(Step(None, [call], call.start))
            depth += 1
        calls.append((call, depth))
    return calls


def entries_of(events: Sequence[TraceEvent]) -> list[Entry]:
    """The steps of a stored trace, and what the user said between them."""
    entries: list[Entry] = []
    calls, last_number = iter(calls_of(events)), None
    for event in events:
        if event.type == "model_turn":
            entries.append(Step(_turn(event), at=nanoseconds(event.timestamp)))
        elif event.type == "tool_request":
            call, depth = next(calls)
            if depth:
                continue
            step, number = entries[-1] if entries else None, event.payload.get("step")
            if not isinstance(step, Step) or (step.calls and (number is None or number != last_number)):
                entries.append(step := Step(None, at=call.start))
            step.calls.append(call)
            last_number = number
        elif said := _user_text(event):
            entries.append(UserMessage(str(said)))
    return entries


def _ids(own: object, number: int) -> Iterator[str]:
    yield from [str(own)] if own else ()
    yield from (f"call_{number}{'_' * clashes}" for clashes in range(number + 1))


def _turn(event: TraceEvent) -> ModelTurn:
    with suppress(ValidationError):
        return ModelTurn.model_validate(event.payload)
    return ModelTurn()


def _user_text(event: TraceEvent) -> object:
    match event.type, event.payload:
        case ("task_start", {"prompt": text}) | ("user_turn", {"reply": text}):
            return text
        case "user_action", {"kind": "message", "detail": text}:
            return text
    return None
