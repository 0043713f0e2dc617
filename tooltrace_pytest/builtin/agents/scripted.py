"""The agent that plays a task's reference solution."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.api.plugins import Capability
from tooltrace_pytest.api.tasks import ScriptStep, TaskDefinition
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.api.traces import ToolCall


class _Config(BaseModel, extra="forbid", defer_build=True):
    script: list[ScriptStep] | None = None
    final_message: str | None = None


class ScriptedAgent(Agent):
    """One call a step, whatever the results. It proves a task and measures no model."""

    scripted = True
    acts_through_tools = True
    capabilities = frozenset[Capability]({"tool_calls"})

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        try:
            self._config = _Config.model_validate(config)
        except ValidationError as failure:
            raise AgentError(
                f"the config of the scripted agent: {first_problem(failure.errors())}; "
                "it takes 'script' and 'final_message'. Did you mean to choose another agent?"
            ) from None

    def skip_reason(self, task: TaskDefinition) -> str | None:
        missing = "the task has no reference solution (metadata.scripted_script)"
        return super().skip_reason(task) or (missing if self._script(task) is None else None)

    async def run(self, trial: Trial) -> str:
        for calls in script_of(self._script(trial.task) or []):
            await play_step(trial, calls)
        if self._config.final_message is not None:
            return self._config.final_message
        reference_answer = trial.task.metadata.scripted_answer if self._config.script is None else None
        return reference_answer or "script complete"

    def _script(self, task: TaskDefinition) -> list[ScriptStep] | None:
        return task.metadata.scripted_script if self._config.script is None else self._config.script


async def play_step(trial: Trial, calls: Sequence[ToolCall]) -> None:
    """Where `ask_user` is not a tool of the task, a script speaks to its user as a model does: in a reply."""
    task = trial.task
    if [call.tool for call in calls] == ["ask_user"] and task.user and "ask_user" not in task.allowed_tools:
        await trial.aask_user(str(calls[0].args.get("message", "")))
    else:
        await trial.step(calls)


def script_of(script: Sequence[ScriptStep]) -> list[list[ToolCall]]:
    """The calls of each step."""
    steps: list[list[ToolCall]] = []
    for each in script:
        if not (each.same_step and steps):
            steps.append([])
        steps[-1].append(ToolCall(tool=each.tool, args=each.args))
    return steps
