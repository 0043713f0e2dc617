"""A trial in the Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from typing import Any

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.reports import ReportedTrial
from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.extras.platforms.spans import tooltrace_attributes, trace_id_of
from tooltrace_pytest.results.bundles.times import iso_time
from tooltrace_pytest.results.steps import Call, Entry, Step, UserMessage, answer_of, entries_of

_VERSION = "ATIF-v1.7"  # The first with sub-trajectories, which hold the calls made inside a call.
Document = dict[str, Any]


def trajectory_of(trial: ReportedTrial) -> Document:
    result, entries = trial.result, entries_of(trial.events)
    last = entries[-1] if entries else None
    last_said = last.turn.text if isinstance(last, Step) and last.turn else None
    closing = [] if (answer := answer_of(trial)) in (None, last_said) else [_message_step("agent", answer or "")]
    model = next((each.turn.model for each in entries if isinstance(each, Step) and each.turn), None)
    agent = _without_none(name=trial.agent, version="unknown", model_name=model)
    trajectory = _trajectory(trace_id_of(trial), agent, entries, closing)
    totals = {f"total_{name}": value for name, value in _metrics(result.usage.tokens, result.usage.cost_usd).items()}
    return {
        **trajectory,
        "session_id": result.run_id,
        "final_metrics": {**totals, "total_steps": len(trajectory["steps"])},
        "extra": {"success": result.success, "tooltrace": tooltrace_attributes(trial)},
    }


def _trajectory(name: str, agent: Document, entries: list[Entry], closing: list[Document]) -> Document:
    listed = [*(each for entry in entries for each in _steps(entry, name)), *closing]
    inner = [
        _trajectory(f"{name}/{call.id}", agent, call.inner, [])
        for step in entries
        if isinstance(step, Step)
        for call in step.calls
        if call.inner
    ]
    return _without_none(
        schema_version=_VERSION,
        trajectory_id=name,
        agent=agent,
        steps=[
            {"step_id": n, **each}
            for n, each in enumerate(listed or [_message_step("system", "Nothing was recorded.")], 1)
        ],
        subagent_trajectories=inner or None,
    )


def _steps(step: Entry, name: str) -> Iterator[Document]:
    if isinstance(step, UserMessage):
        yield _message_step("user", step.text)
    elif isinstance(step, Step):
        turn = step.turn or ModelTurn()
        calls = [{"tool_call_id": call.id, "function_name": call.tool, "arguments": call.args} for call in step.calls]
        yield _without_none(
            source="agent",
            timestamp=iso_time(step.at),
            message=turn.text or "",
            model_name=turn.model,
            reasoning_content=turn.reasoning,
            llm_call_count=1 if step.turn else 0,
            metrics=_metrics(turn.tokens, turn.cost_usd) or None,
            tool_calls=calls or None,
            observation={"results": [_result(call, name) for call in step.calls]} if calls else None,
        )


def _result(call: Call, name: str) -> Document:
    """The format has no error flag, so the status goes in `extra`."""
    outcome = call.outcome
    return _without_none(
        source_call_id=call.id,
        content=outcome.output or outcome.error or "",
        subagent_trajectory_ref=[{"trajectory_id": f"{name}/{call.id}"}] if call.inner else None,
        extra=_without_none(status=outcome.status, error=outcome.error),
    )


def _message_step(source: str, message: str) -> Document:
    return _without_none(source=source, message=message, llm_call_count=0 if source == "agent" else None)


def _metrics(tokens: TokenUsage | None, cost_usd: float | None) -> Document:
    tokens = tokens or TokenUsage()
    return _without_none(
        prompt_tokens=tokens.prompt_tokens,
        completion_tokens=tokens.completion_tokens,
        cached_tokens=tokens.cached_prompt_tokens,
        cost_usd=cost_usd,
    )


def _without_none(**fields: Any) -> Document:
    return {name: value for name, value in fields.items() if value is not None}
