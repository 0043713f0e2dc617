"""The one place where a recorded run becomes our events. Nothing here is redacted yet."""

from collections.abc import Sequence
from typing import Any

from tooltrace_pytest.api.results import TokenUsage, UsageMetadata
from tooltrace_pytest.api.traces import NO_RESULT_ERROR, RecordedCall, ToolCall
from tooltrace_pytest.extras.production.traces import SubAgentRun, Trace
from tooltrace_pytest.results.bundles.times import iso_time, milliseconds
from tooltrace_pytest.results.steps import Call, Entry, Note, Step, UserMessage
from tooltrace_pytest.trial.grading.verdict import Event
from tooltrace_pytest.trial.live_trial import UNTRACED
from tooltrace_pytest.trial.recorder import Recorder

INCOMPLETE = "incomplete_trace"
NO_TRAJECTORY = "trajectory_not_found"
NO_ARGUMENTS = "arguments_not_recorded"
NO_RESULT = "result_not_recorded"
ANOMALIES = {
    INCOMPLETE: "a part of the trace could not be read",
    NO_TRAJECTORY: "it refers to a trajectory that is not in its folder, so only its stated totals are whole",
    UNTRACED: "a reply asked for calls that the trace does not hold; have the instrumentation capture content",
    NO_ARGUMENTS: "a call's arguments are missing; have the instrumentation capture content",
    NO_RESULT: "a call has no result, and counts as failed",
}
_ASKS_FOR_CALLS = ("tool_call", "tool_calls", "tool_use", "function_call")
_PARTS_OF_TOTALS = ("cached_prompt_tokens", "cache_write_tokens", "reasoning_tokens")


class Transcript:
    """Feeds a trace to the recorder that live trials use, so that both give the same events."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.steps = 0
        self.prompt: str | None = None
        self.answer: str | None = None
        self.events: list[Event] = []
        self._recorder = Recorder()
        self._durations: list[float | None] = []
        if not trace.is_whole:
            self._flag(INCOMPLETE)
        if trace.lacks_trajectories:
            self._flag(NO_TRAJECTORY)
        self._add_entries(trace.entries, None)
        if self.answer is not None:
            self._recorder.add("agent_message", message=self.answer)
            self._copy_events(trace.end)

    @property
    def calls(self) -> list[RecordedCall]:
        return self._recorder.calls

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The payload of each call's `tool_request` event."""
        return [payload for _, kind, payload in self.events if kind == "tool_request"]

    @property
    def anomalies(self) -> list[str]:
        return self._recorder.anomalies

    @property
    def tool_ms(self) -> float | None:
        return None if None in self._durations else round(self._recorder.tool_ms, 3)

    def usage(self) -> UsageMetadata:
        usage, totals = self._recorder.usage(), self.trace.totals or UsageMetadata()
        if usage.tokens:
            # Instrumentations leave these out where they are 0.
            for kind in _PARTS_OF_TOTALS:
                counts = [getattr(turn.tokens, kind, None) for turn in self._recorder.turns]
                known = [count for count in counts if count is not None]
                setattr(usage.tokens, kind, sum(known) if known and usage.tokens.total_tokens is not None else None)
        # Stated totals may hold work that the steps do not show.
        stated = totals.tokens and _with_total(totals.tokens)
        seen = usage.tokens.total_tokens if usage.tokens else None
        if stated and (seen is None or (stated.total_tokens or 0) > seen):
            usage.tokens = stated
        elif self.trace.lacks_trajectories:
            usage.tokens = None
        if totals.cost_usd is not None and (usage.cost_usd is None or totals.cost_usd > usage.cost_usd + 1e-9):
            usage.cost_usd, usage.currency, usage.budgeted_usd = totals.cost_usd, "USD", None
        elif self.trace.lacks_trajectories:
            usage.cost_usd = usage.currency = None
        if self.trace.lacks_trajectories:
            usage.model_calls = None
        return usage

    def _add_entries(self, entries: Sequence[Entry | SubAgentRun], parent: int | None) -> None:
        for entry in entries:
            if isinstance(entry, SubAgentRun):
                for step in (each for each in entry.entries if isinstance(each, Step)):
                    self._add_step(step, parent)
            elif isinstance(entry, Step):
                if parent is None:
                    self.steps, self.answer = self.steps + 1, entry.answer
                self._add_step(entry, parent)
            elif isinstance(entry, Note):
                self._recorder.add(entry.kind, **entry.payload)
                self._copy_events(entry.at)
            elif parent is None:
                self._add_user_message(entry)

    def _add_user_message(self, message: UserMessage) -> None:
        if self.steps:
            self._recorder.add("user_turn", message=self.answer or "", reply=message.text)
            self._copy_events(message.at)
        else:
            self.prompt = message.text if self.prompt is None else f"{self.prompt}\n\n{message.text}"

    def _add_step(self, step: Step, parent: int | None) -> None:
        if step.turn:
            self._recorder.add_turn(step.turn)
            self._copy_events(step.at)
            if step.turn.finish_reason in _ASKS_FOR_CALLS and not step.calls:
                self._flag(UNTRACED)
        for call in step.calls:
            self._add_call(call, parent, step.at)

    def _add_call(self, call: Call, parent: int | None, asked_at: int | None) -> None:
        request = ToolCall(tool=call.tool, args=call.args or {}, id=call.id, raw=call.raw)
        labels = {"args_recorded": False} if call.args is None else {}
        number = self._recorder.open_call(request, self.steps, parent, **labels)
        self._copy_events(call.start or asked_at)
        if call.args is None:
            self._flag(NO_ARGUMENTS)
        self._add_entries(call.inner, number)
        duration = milliseconds(call.start, call.end)
        self._durations += [duration] * (parent is None)
        if call.result:
            self._recorder.close_call(number, call.result, duration)
            self._copy_events(call.end)
        else:
            self.calls[number - 1] = self.calls[number - 1]._replace(error=NO_RESULT_ERROR, data={})
            self._flag(NO_RESULT)

    def _flag(self, anomaly: str) -> None:
        if anomaly not in self.anomalies:
            self._recorder.flag(anomaly, ANOMALIES[anomaly])
            self._copy_events(None)

    def _copy_events(self, at: int | None) -> None:
        """Copy the recorder's new events, with the trace's time in place of the present one."""
        self.events += [(iso_time(at), kind, payload) for _, kind, payload in self._recorder.events[len(self.events) :]]


def _with_total(tokens: TokenUsage) -> TokenUsage:
    if tokens.total_tokens is not None or tokens.prompt_tokens is None or tokens.completion_tokens is None:
        return tokens
    return tokens.model_copy(update={"total_tokens": tokens.prompt_tokens + tokens.completion_tokens})
