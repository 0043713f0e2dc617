"""A trial as one trace, in OpenTelemetry's conventions for generative AI."""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.reports import ReportedTrial
from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.traces import MAX_SHOWN_CHARACTERS
from tooltrace_pytest.models.adapters import ADAPTERS
from tooltrace_pytest.results.bundles.times import nanoseconds
from tooltrace_pytest.results.steps import Call, Entry, Step, UserMessage, answer_of, entries_of

Value = str | bool | int | float
Message = dict[str, Any]
_RESULT_FIELDS = (
    "task_id",
    "variant_of",
    "alteration",
    "replay_of",
    "run_id",
    "trial",
    "outcome",
    "success",
    "failure_reason",
    "finish_reason",
    "scripted",
    "steps",
)
# The conventions' own names, where ours or the price list's differ.
_PROVIDERS = {
    **dict.fromkeys(("openai_compat", "openai_responses"), "openai"),
    **dict.fromkeys(("gemini", "google"), "gcp.gemini"),
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_MAKERS = {"gpt-": "openai", "claude-": "anthropic", "gemini-": "gcp.gemini"}


@dataclass(slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    is_client: bool
    start: int
    end: int
    attributes: dict[str, Value]
    error: str | None


def trace_id_of(trial: ReportedTrial) -> str:
    """The same at each export, so that a platform can tell a second push from new trials."""
    result = trial.result
    identity = [result.task_id, result.agent, result.run_id, result.started_at]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def tooltrace_attributes(trial: ReportedTrial) -> dict[str, Any]:
    """The result's fields that no convention covers. `ingest` reads some of it back."""
    return {
        **{name: getattr(trial.result, name) for name in _RESULT_FIELDS},
        "sweep_id": trial.sweep_id,
        "score": trial.result.score.total,
        "missed_assertions": "\n".join(each.key for each in trial.assertions if each.score != 1) or None,
        "bundle": trial.name,
    }


def spans_of(trial: ReportedTrial) -> list[Span]:
    result, entries = trial.result, entries_of(trial.events)
    started = _valid_time(nanoseconds(result.started_at))
    first_time = started or next((entry.at for entry in entries if _valid_time(entry.at)), None)
    trace = _Trace(trace_id_of(trial), first_time or time.time_ns())
    crashed = result.outcome == "errored" or result.finish_reason == "error"
    error = (result.failure_detail or result.finish_detail or result.outcome) if crashed else None
    attributes = _trial_attributes(trial, entries) | {"tooltrace.times_known": started is not None}
    root = trace.add(None, "invoke_agent", trial.agent, started, nanoseconds(result.finished_at), attributes, error)
    since: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Step):
            if turn := entry.turn:
                start = entry.at and entry.at - round((turn.duration_ms or 0) * 1e6)
                trace.add(root, "chat", turn.model, start, entry.at, _turn_attributes(trial, turn, entry, since))
            for call in entry.calls:
                trace.add_call(root, call)
            since = []
        since.append(entry)
    root.end = max(span.end for span in trace.spans)
    return trace.spans


class _Trace:
    def __init__(self, trace_id: str, start: int) -> None:
        self.spans: list[Span] = []
        self._id, self._start = trace_id, start

    def add(
        self,
        parent: Span | None,
        operation: str,
        subject: str | None,
        start: int | None,
        end: int | None,
        attributes: dict[str, Any],
        error: str | None = None,
    ) -> Span:
        """A span must have times. One that lacks them takes no time, where the one before it began."""
        start, end = _valid_time(start), _valid_time(end)
        start = max(start or (self.spans[-1].start if self.spans else 0), parent.start if parent else self._start)
        known = {key: value for key, value in attributes.items() if _is_encodable(value)}
        span = Span(
            trace_id=self._id,
            span_id=hashlib.sha256(f"{self._id} {len(self.spans)}".encode()).hexdigest()[:16],
            parent_id=parent.span_id if parent else "",
            name=clip(f"{operation} {subject}", 200) if subject else operation,
            is_client=operation == "chat",
            start=start,
            end=max(start, end or 0),
            attributes={"gen_ai.operation.name": operation, **known},
            error=error and _cut(error),
        )
        self.spans.append(span)
        return span

    def add_call(self, parent: Span, call: Call) -> None:
        outcome = call.outcome
        failed = outcome.status != "ok"
        attributes = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": _as_json(call.args),
            "gen_ai.tool.call.result": None if failed and not outcome.output else _cut(outcome.output),
            "error.type": {"ok": None, "denied": "denied"}.get(outcome.status, "tool_error"),
            "tooltrace.injected_fault": True if outcome.data.get("injected") else None,
        }
        error = outcome.error or outcome.status if failed else None
        span = self.add(parent, "execute_tool", call.tool, call.start, call.end, attributes, error)
        for inner in call.inner_calls:
            self.add_call(span, inner)


def _valid_time(at: int | None) -> int | None:
    """None unless OTLP can hold it. Some tracers write the year 1 for a time that they lack."""
    return at if at and 0 < at < 2**63 else None


def _is_encodable(value: object) -> bool:
    return value is not None and not (isinstance(value, int) and abs(value) >= 2**63)


def _trial_attributes(trial: ReportedTrial, entries: list[Entry]) -> dict[str, Any]:
    """Without tokens or cost: platforms add those up over a trace's spans."""
    prompt, answer = next((each.text for each in entries if isinstance(each, UserMessage)), None), answer_of(trial)
    models = [each.turn.model for each in entries if isinstance(each, Step) and each.turn]
    return {
        "gen_ai.agent.name": trial.agent,
        "gen_ai.provider.name": _provider(trial, models[0]) if models else None,
        "gen_ai.input.messages": prompt and _as_json([_message("user", prompt)]),
        "gen_ai.output.messages": answer and _as_json([{**_message("assistant", answer), "finish_reason": "stop"}]),
        "input.value": prompt and _cut(prompt),  # Phoenix lists traces by these two.
        "output.value": answer and _cut(answer),
        "session.id": trial.sweep_id,
        **{f"tooltrace.{name}": value for name, value in tooltrace_attributes(trial).items()},
    }


def _turn_attributes(trial: ReportedTrial, turn: ModelTurn, step: Step, since: list[Entry]) -> dict[str, Any]:
    tokens = turn.tokens or TokenUsage()
    reply = {**_reply(step), "finish_reason": turn.finish_reason or ("tool_call" if step.calls else "stop")}
    return {
        "gen_ai.provider.name": _provider(trial, turn.model),
        "gen_ai.request.model": turn.model,
        "gen_ai.response.model": turn.model,
        "gen_ai.input.messages": _as_json([*_messages(since)]),
        "gen_ai.output.messages": _as_json([reply]),
        "gen_ai.usage.input_tokens": tokens.prompt_tokens,
        "gen_ai.usage.output_tokens": tokens.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": tokens.cached_prompt_tokens,
        "gen_ai.usage.cache_write.input_tokens": tokens.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": tokens.reasoning_tokens,
        "gen_ai.usage.cost": turn.cost_usd,
        "tooltrace.time_to_first_token_ms": turn.time_to_first_token_ms,
    }


def _provider(trial: ReportedTrial, model: str | None) -> str:
    """The conventions require one, to the best of our knowledge: the config's, the agent's API or the model's maker."""
    named = trial.result.agent_config.get("provider")
    if not (named and isinstance(named, str)):
        makers = (maker for start, maker in _MAKERS.items() if (model or "").startswith(start))
        named = trial.result.agent if trial.result.agent in ADAPTERS else next(makers, "unknown")
    return _PROVIDERS.get(named, named)


def _messages(since: list[Entry]) -> Iterator[Message]:
    """The end of the request, from the last reply on. Whole histories would grow with the square of the steps."""
    for entry in since:
        if isinstance(entry, UserMessage):
            yield _message("user", entry.text)
        elif isinstance(entry, Step):
            yield _reply(entry)
            for call in entry.calls:
                response = _cut(call.outcome.error or call.outcome.output)
                yield {"role": "tool", "parts": [{"type": "tool_call_response", "id": call.id, "response": response}]}


def _reply(step: Step) -> Message:
    turn = step.turn or ModelTurn()
    said = (("reasoning", turn.reasoning), ("text", turn.text))
    parts: list[Message] = [{"type": kind, "content": _cut(text)} for kind, text in said if text]
    for call in step.calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.tool, "arguments": call.args})
    return {"role": "assistant", "parts": parts}


def _message(role: str, text: str) -> Message:
    return {"role": role, "parts": [{"type": "text", "content": _cut(text)}]}


def _cut(text: str) -> str:
    return clip(text, MAX_SHOWN_CHARACTERS)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
