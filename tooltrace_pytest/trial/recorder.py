"""A trial's events and counts while it runs. Nothing here is redacted yet."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.results import TokenUsage, UsageMetadata, UsagePart
from tooltrace_pytest.api.traces import RecordedCall, ToolCall, ToolResult
from tooltrace_pytest.host.facts import timestamp

Number = TypeVar("Number", int, float)
Event = tuple[str, str, dict[str, Any]]
"""When, which kind, and the payload."""
CUT_OFF = ToolResult(ok=False, error="the trial ended during the call", data={"cut_off": True})


@dataclass(slots=True)
class Recorder:
    events: list[Event] = field(default_factory=list)
    calls: list[RecordedCall] = field(default_factory=list)
    turns: list[ModelTurn] = field(default_factory=list)
    anomalies: list[str] = field(default_factory=list)
    tool_ms: float = 0.0
    unknown_parameters: int = 0
    on_event: Callable[[Event], None] | None = None
    _numbering: threading.Lock = field(default_factory=threading.Lock)

    def add(self, event: str, /, **payload: Any) -> None:
        self._append(event, payload)

    def _append(self, kind: str, payload: dict[str, Any]) -> None:
        self.events.append(event := (timestamp(), kind, payload))
        if self.on_event:
            self.on_event(event)

    @classmethod
    def rebuilt_from(cls, events: Iterable[Event]) -> Self:
        """From the events that a trial's process sent before it was lost."""
        recorder, open_calls = cls(), set()
        for _, kind, payload in (events := list(events)):
            if kind == "tool_request":
                call = ToolCall(tool=payload["tool"], args=payload["args"])
                open_calls.add(recorder.open_call(call, payload["step"], payload.get("parent")))
            elif kind == "tool_result":
                shown = {name: payload[name] for name in ("output", "error", "data")}
                recorder.close_call(
                    payload["call"], ToolResult(ok=payload["status"] == "ok", **shown), payload["duration_ms"]
                )
                open_calls.discard(payload["call"])
            elif kind == "model_turn":
                recorder.add_turn(ModelTurn.model_validate(payload))
            elif kind == "anomaly":
                recorder.flag(**payload)
        recorder.events = events
        for number in sorted(open_calls):
            recorder.close_call(number, CUT_OFF, None)
        return recorder

    def flag(self, anomaly: str, detail: str) -> None:
        self.add("anomaly", anomaly=anomaly, detail=detail)
        if anomaly not in self.anomalies:
            self.anomalies.append(anomaly)

    def open_call(self, call: ToolCall, step: int, parent: int | None = None, **labels: Any) -> int:
        """Returns the call's number, counted from 1."""
        tool, args = call.tool, call.args
        extras = {"parent": parent} if parent else {"id": call.id, "raw": call.raw}
        with self._numbering:  # Inner calls can come from several threads.
            self.calls.append(RecordedCall(tool, args, "error", "", CUT_OFF.error, CUT_OFF.data, parent, step))
            number = len(self.calls)
            request = {"tool": tool, "args": args, "call": number, "step": step, **extras, **labels}
            self._append("tool_request", request)
        return number

    def close_call(self, number: int, result: ToolResult, duration_ms: float | None) -> None:
        call, status = self.calls[number - 1], result.status
        output, error, data = result.output, result.error, result.data
        self.calls[number - 1] = RecordedCall(call.tool, call.args, status, output, error, data, call.parent, call.step)
        if duration_ms and not call.parent:  # An inner call's time is part of its parent's.
            self.tool_ms += duration_ms
        ending = {
            "tool": call.tool,
            "call": number,
            "status": status,
            "duration_ms": duration_ms,
            "output": output,
            "error": error,
            "data": data,
        }
        self._append("tool_result", ending)
        if data.get("injected") and not result.ok:
            self.add("retry_recovery", tool=call.tool, phase="failed", injected=True)

    def add_turn(self, turn: ModelTurn) -> ModelTurn:
        tokens = turn.tokens
        if tokens and tokens.total_tokens is None:
            total = _total([tokens.prompt_tokens, tokens.completion_tokens])
            turn = turn.model_copy(update={"tokens": tokens.model_copy(update={"total_tokens": total})})
        self.turns.append(turn)
        self._append("model_turn", turn.model_dump(exclude_defaults=True))
        return turn

    def remove_turn(self, turn: ModelTurn) -> None:
        payload = turn.model_dump(exclude_defaults=True)
        self.turns.remove(turn)
        self.events.remove(next(each for each in self.events if each[1:] == ("model_turn", payload)))

    def usage(self) -> UsageMetadata:
        turns = self.turns
        retries = [event for _, event, _ in self.events].count("provider_retry")
        abandoned = [payload for _, event, payload in self.events if event == "abandoned_request"]
        budgeted = sum(turn.cost_usd or turn.min_cost_usd or 0 for turn in turns)
        budgeted += sum(each["cost_usd"] or 0 for each in abandoned)
        lost = [None if each["estimated"] else each["cost_usd"] for each in abandoned]
        if not turns:
            cost = _total(lost) if lost else None
            return UsageMetadata(retries=retries, cost_usd=cost, budgeted_usd=None if cost else budgeted or None)
        by_kind = zip(*[_token_counts(turn.tokens or _NO_TOKENS) for turn in turns], strict=True)
        counts = {name: sum(each) for name, each in zip(_TOKEN_KINDS, by_kind, strict=True) if None not in each}
        cost = _total([turn.cost_usd for turn in turns] + lost)
        first_tokens = _total([turn.time_to_first_token_ms for turn in turns])
        return UsageMetadata(
            tokens=TokenUsage(**counts) if counts else None,
            model_time_ms=_total([turn.duration_ms for turn in turns]),
            provider_cost_reported=cost if all(turn.cost_reported for turn in turns) else None,
            currency=None if cost is None else "USD",
            cost_usd=cost,
            model_calls=len(turns),
            time_to_first_token_ms=None if first_tokens is None else first_tokens / len(turns),
            retries=retries,
            budgeted_usd=budgeted if budgeted and cost is None else None,
            models=list(dict.fromkeys(turn.model for turn in turns if turn.model)),
            parts=_parts(turns),
        )


_TOKEN_KINDS = tuple(TokenUsage.model_fields)
_NO_TOKENS = TokenUsage()
_token_counts = attrgetter(*_TOKEN_KINDS)


def _parts(turns: Sequence[ModelTurn]) -> list[UsagePart]:
    groups: dict[tuple[str | None, ...], list[ModelTurn]] = {}
    for turn in turns:
        groups.setdefault((turn.agent, turn.model, None if turn.agent else turn.system_prompt), []).append(turn)
    return [
        UsagePart(
            agent=agent,
            model=model,
            system_prompt=system_prompt,
            model_calls=len(group),
            total_tokens=_total([turn.tokens.total_tokens if turn.tokens else None for turn in group]),
            cost_usd=_total([turn.cost_usd for turn in group]),
        )
        for (agent, model, system_prompt), group in groups.items()
        if len(groups) > 1
    ]


def _total(parts: Sequence[Number | None]) -> Number | None:
    """None if any part is unknown: the sum of the rest would understate it."""
    return None if None in parts else round(sum(cast("Sequence[Number]", parts)), 12)
