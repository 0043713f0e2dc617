"""What `reproduce` adds to pytest: an agent that repeats a trial's calls, and a sandbox that always isolates."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxSetup
from tooltrace_pytest.api.traces import ToolCall, recorded_answer
from tooltrace_pytest.builtin.sandboxes.auto import AutoSandbox
from tooltrace_pytest.results.bundles.store import Bundle

PLAYBACK = "playback"
STRICT_SANDBOX = "auto-strict"
_MAX_STEPS = 100_000


class Action(NamedTuple):
    """The calls of one step, or something said to the user."""

    step: int
    calls: list[ToolCall]
    said: str | None = None


def recorded_actions(bundle: Bundle) -> list[Action]:
    """The agent's own calls and messages. Nested calls are left out, since the outer call makes them again."""
    try:
        actions = list(_actions(bundle))
    except (TypeError, ValueError):
        raise BundleError("a call in trace.jsonl has the wrong shape") from None
    if max([bundle.result.steps, *(action.step for action in actions)]) > _MAX_STEPS:
        raise BundleError(f"the trial is over the limit of {_MAX_STEPS:,} steps")
    return actions


def _actions(bundle: Bundle) -> Iterator[Action]:
    ends = {str(each.payload.get("call")): each.payload for each in bundle.events if each.type == "tool_result"}
    action, open_calls = Action(0, []), 0
    for event in bundle.events:
        payload = event.payload
        open_calls += (event.type == "tool_request") - (event.type == "tool_result")
        if event.type == "user_turn" and not open_calls:
            yield (action := Action(action.step, [], str(payload.get("message"))))
        elif event.type == "tool_request" and not payload.get("parent"):
            step = int(payload.get("step") or action.step + 1)  # ToolTrace Bench made one call a step.
            if step != action.step or not action.calls:
                yield (action := Action(step, []))
            end = ends.get(str(payload.get("call")), {})
            malformed = str(end.get("error")) if dict(end.get("data") or {}).get("malformed") else None
            action.calls.append(
                ToolCall(tool=payload.get("tool", ""), args=payload.get("args") or {}, malformed=malformed)
            )


class Playback(Agent):
    """Each call is made at its own step, so that faults and user actions fall as they did."""

    scripted = True
    acts_through_tools = True

    def __init__(self, bundle: Bundle, actions: list[Action]) -> None:
        super().__init__({})
        self._bundle = bundle
        self._actions = actions

    def skip_reason(self, task: object) -> None:
        return None

    async def run(self, trial: Trial) -> str | None:
        result, taken = self._bundle.result, 0
        for action in self._actions:
            if action.said is not None:
                taken += await trial.aask_user(action.said) is not None
                continue
            for _ in range(taken + 1, action.step):
                await trial.step([])
            await trial.step(action.calls)
            taken = max(taken + 1, action.step)
        for _ in range(taken + 1, result.steps):
            await trial.step([])
        if "lost_call" in result.anomalies:
            trial.flag("lost_call", "as in the recorded trial")
        if result.finish_reason not in (None, "finished"):
            trial.end(result.finish_reason, "as in the recorded trial")
        said = recorded_answer(self._bundle.events)
        answer = None if said is None or result.final_output is None else str(said)
        if result.finish_state:
            trial.finish(result.finish_state, answer)
        return answer


class ReproducePlugin:
    def __init__(self, playback: Playback | None) -> None:
        self._playback = playback

    def pytest_tooltrace_agents(self) -> Mapping[str, Agent]:
        return {PLAYBACK: self._playback} if self._playback else {}

    def pytest_tooltrace_sandboxes(self) -> Mapping[str, Callable[[SandboxSetup], Sandbox]]:
        return {STRICT_SANDBOX: _strict_sandbox}


def _strict_sandbox(setup: SandboxSetup) -> Sandbox:
    """`auto` lets a script run unisolated where no sandbox works, but this script is a stranger's."""
    return AutoSandbox(replace(setup, scripted=False))
