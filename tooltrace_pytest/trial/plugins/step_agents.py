"""Driving an `AgentAdapter` through a trial."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine
from typing import Any, TypeVar

from tooltrace_pytest.api.agents import ModelTurn, Trial
from tooltrace_pytest.api.errors import TrialOver
from tooltrace_pytest.api.results import UsageMetadata
from tooltrace_pytest.api.step_agents import AgentAction, AgentAdapter, AgentContext, AgentOutcome
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.tasks.notices import notices_at
from tooltrace_pytest.trial.loop import wait_in_plain

T = TypeVar("T")


class Stepper:
    """One trial of an adapter. It runs beside the loop, and hands each step to it."""

    def __init__(self, adapter: AgentAdapter, trial: Trial, loop: asyncio.AbstractEventLoop) -> None:
        self._adapter = adapter
        self._trial = trial
        self._loop = loop
        self._has_counted = False

    def run(self) -> str | None:
        try:
            self._adapter.initialize(_context(self._trial))
            last_word = self._until_finish()
        finally:
            outcome = self._adapter.finalize()
        if not isinstance(outcome, AgentOutcome):
            raise TypeError(f"finalize must return an AgentOutcome, not {type(outcome).__name__}")
        if not self._has_counted:
            self._count(outcome.usage)
        if outcome.finish_reason != "finished":
            # Only the engine cancels a trial. An agent that aborts has failed by its own doing.
            reason = "error" if outcome.finish_reason == "aborted" else outcome.finish_reason
            self._trial.end(reason, outcome.final_output or f"the agent reported {outcome.finish_reason}")
        return outcome.final_output or last_word

    def _until_finish(self) -> str | None:
        trial, step = self._trial, 1
        observations = [notice for at_step, notice in notices_at(trial.task) if at_step == 1]
        while True:
            action: object = self._adapter.act(step, list(observations))
            if not isinstance(action, AgentAction):
                raise TypeError(f"act must return an AgentAction, not {type(action).__name__}")
            self._count(action.usage_delta)
            if action.kind == "finish":
                return action.message
            step += 1
            observations += [*self._carry_out(action), *trial.inbox()]

    def _carry_out(self, action: AgentAction) -> list[str]:
        trial = self._trial
        if action.message:
            trial.record("agent_message", message=action.message)
        if action.kind == "tool":
            (result,) = self._wait_for(trial.step([ToolCall(tool=action.tool or "", args=action.args)]))
            return [f"[{action.tool}] {result.text()}"]
        if (reply := trial.ask_user(action.message or "")) is not None:
            return [f"[user] {reply}"]
        self._wait_for(trial.step([]))
        return []

    def _count(self, usage: UsageMetadata | None) -> None:
        if usage and usage != UsageMetadata():
            self._has_counted = True
            reported = usage.provider_cost_reported if usage.currency in (None, "USD") else None
            cost = usage.cost_usd if reported is None else reported
            turn = ModelTurn(tokens=usage.tokens, duration_ms=usage.model_time_ms, cost_usd=cost)
            self._trial.record_turn(turn.model_copy(update={"cost_reported": reported is not None}))

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return wait_in_plain(work, self._loop)
        except concurrent.futures.CancelledError:
            raise TrialOver from None


def _context(trial: Trial) -> AgentContext:
    task = trial.task
    return AgentContext(
        task_id=task.id,
        workspace_files=sorted(task.starting_files()),
        allowed_tools=[spec.name for spec in trial.tool_specs],
        tool_descriptions={spec.name: spec.description for spec in trial.tool_specs},
        extra={"workspace_path": str(trial.workspace)},
        description="\n\n".join(filter(None, (task.system_prompt, task.description))),
        **task.model_dump(include={"objective", "attachments", "max_steps", "timeout_seconds"}),
    )
