"""Tool calls, their results, and the events that record a trial."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from pydantic_core import from_json

from tooltrace_pytest.api.defaults import empty_list
from tooltrace_pytest.api.errors import ToolCallFailed
from tooltrace_pytest.api.text import head

CallStatus = Literal["ok", "error", "denied"]
MAX_SHOWN_CHARACTERS = 32_000
NO_RESULT_ERROR = "no result was recorded"
STATUS_SEEN = "status_seen"
"""False in the `data` of a call whose result a model was shown with no mark of success or failure."""
RESULT_SEEN = "result_seen"
"""False in the `data` of a call that a model asked for, and whose result it was never shown."""


class ToolCall(BaseModel):
    """A request to run a tool."""

    tool: str
    args: dict[str, Any] = Field(default_factory=dict)
    id: str | None = None
    raw: str | None = None
    """What the model really sent, where `tool` and `args` do not show it."""
    malformed: str | None = None
    """Why the request could not be read. Such a call is recorded as invalid and never runs."""


class Media(NamedTuple):
    """An image, a sound or a document in a tool's result."""

    media_type: str
    base64: str


class ToolResult(BaseModel):
    """What a call gave. A tool refuses on grounds of policy by setting `data["denied"]`."""

    ok: bool = True
    output: str = ""
    error: str | None = None
    data: dict[str, Any] = Field(default_factory=dict)
    title: str = ""
    """One line that names the call, for a display. `ToolHost.execute` fills in the tool's name if it is empty."""
    is_json: bool = False
    """`output` is JSON, which code receives as a value."""
    notices: list[str] = Field(default_factory=empty_list)
    """What the user or a reviewer said after the call. Filled by `Trial.call` and `Trial.acall`."""
    media: list[Media] = Field(default_factory=empty_list, exclude=True)
    """Shown to the model after `output`, where its API takes the type. It is not stored in the trace."""

    @property
    def metadata(self) -> dict[str, Any]:
        """Another name for `data`."""
        return self.data

    @property
    def status(self) -> CallStatus:
        return "ok" if self.ok else "denied" if self.data.get("denied") else "error"

    def value(self) -> Any:
        """The output as code should get it: parsed, if it is JSON. Raises `ToolCallFailed` unless `ok`."""
        if not self.ok:
            raise ToolCallFailed(self.error or "the call failed")
        try:
            return from_json(self.output) if self.is_json else self.output
        except ValueError:  # A call hook may have cut or replaced it.
            return self.output

    def text(self, limit: int = MAX_SHOWN_CHARACTERS) -> str:
        """The result as a model should see it: any error, the output, word of any cut, then notices."""
        whole = self.output if self.ok else f"ERROR: {self.error}\n{self.output}".rstrip("\n")
        shown = head(whole, limit)
        if len(shown) < len(whole):
            shown += f"\n[cut: {len(shown):,} of {len(whole):,} characters shown]"
        return "\n".join([shown, *self.notices])

    def __str__(self) -> str:
        return self.text()


class TraceEvent(BaseModel):
    """One line of `trace.jsonl`."""

    schema_version: int = 1
    timestamp: str | None
    """None where an ingested trace does not say."""
    seq: int
    type: str
    payload: dict[str, Any]


class RecordedCall(NamedTuple):
    """A call and its result, as the trace has them."""

    tool: str
    args: dict[str, Any]
    status: CallStatus
    output: str
    error: str | None
    data: dict[str, Any]
    parent: int | None = None
    """For a call that another made, that one's number, counted from 1."""
    step: int | None = None


def reply_steps(events: Iterable[tuple[str, dict[str, Any]]]) -> list[int]:
    """From each event's type and payload: for each reply of the user, the step of the last call before it, or 0."""
    steps, step = [], 0
    for kind, payload in events:
        if kind == "tool_request":
            step = payload.get("step") or step
        elif kind == "user_turn" and payload.get("reply") is not None:
            steps.append(step)
    return steps


def paired_events(events: Iterable[TraceEvent]) -> list[tuple[TraceEvent, TraceEvent | None]]:
    """Each request with its result, in the order of the requests."""
    requests: list[TraceEvent] = []
    results: dict[int, TraceEvent] = {}
    for event in events:
        if event.type == "tool_request":
            requests.append(event)
        # Overlapping calls are numbered. In older traces a result follows its request.
        elif event.type == "tool_result" and isinstance(number := event.payload.get("call", len(requests)), int):
            results[number] = event
    return [(request, results.get(number)) for number, request in enumerate(requests, 1)]


def recorded_answer(events: Iterable[TraceEvent]) -> str | None:
    """The last thing that the agent said, uncut. It is the answer if the result has a `final_output`."""
    said = [each.payload for each in events if each.type == "agent_message"]
    return said[-1].get("whole_message", said[-1].get("message")) if said else None


def recorded_calls(events: Iterable[TraceEvent]) -> list[RecordedCall]:
    calls = []
    for asked, answered in paired_events(events):
        request = asked.payload
        result: dict[str, Any] = answered.payload if answered else {"error": NO_RESULT_ERROR}
        calls.append(
            RecordedCall(
                tool=request.get("tool", ""),
                args=request.get("args") or {},
                status=result.get("status", "error"),
                output=result.get("output", result.get("result_summary") or ""),
                error=result.get("whole_error", result.get("error")),
                data=result.get("data") or {},
                parent=request.get("parent"),
                step=request.get("step"),
            )
        )
    return calls
