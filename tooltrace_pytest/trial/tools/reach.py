"""The mocks and faults that could not have acted in a trial, which must not pass as if they had."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.api.tracing import traced_names
from tooltrace_pytest.trial.frameworks import framework_tool_names, unsupported
from tooltrace_pytest.trial.tools.own_tools import CURE

if TYPE_CHECKING:
    from tooltrace_pytest.trial.live_trial import LiveTrial


def unreached_mocks(trial: "LiveTrial") -> Iterator[str]:
    for tool in trial.steps.dispatcher.own_tools.mocks:
        if why := _out_of_reach(trial, tool):
            yield f"the mock of {tool!r} did not act, since {why}"


def unreached_faults(trial: "LiveTrial") -> Iterator[str]:
    """The capture delivers or refuses the faults of a tool that only the model's messages show."""
    seen = {*trial.capture.offered_tools, *(call.tool for call in trial.observed.all_calls())} if trial.capture else ()
    for fault in trial.unfired_faults():
        is_left_to_capture = (tool := fault.params.tool) in seen and tool not in traced_names
        if tool and not is_left_to_capture and (why := _out_of_reach(trial, tool)):
            yield f"the fault {fault} never fired, since {why}"


def _out_of_reach(trial: "LiveTrial", tool: str) -> str | None:
    dispatcher, cure = trial.steps.dispatcher, unsupported[0] if unsupported else CURE
    dispatched = dispatcher.own_tools.dispatched
    asked = sum(call.tool == tool and not call.data.get("invalid") for call in trial.observed.all_calls())
    if asked > dispatched.get(tool, 0) and not _is_always_routed(trial, tool):
        return f"its call was seen only in the model's messages; {cure}"
    # An experiment may take a task file's tool away and leave its fault, so every registered tool counts there.
    tasks_tools = dispatcher.offered if is_python_task(trial.task) else trial.job.toolset.known
    reachable = {*traced_names, *tasks_tools, *dispatched}
    if tool in reachable:
        return None
    if trial.capture and tool in trial.capture.offered_tools:
        return f"that tool is seen only in the model's messages; {cure}"
    return f"no such tool can be seen{did_you_mean(tool, reachable) or f'; {cure}'}"


def _is_always_routed(trial: "LiveTrial", tool: str) -> bool:
    """Then a call that we did not get never ran, as when a guardrail stops it.

    A framework's tool may only share its name with that of a hand-written loop, in a trial where no framework ran.
    """
    has_framework_run = any(turn.agent for turn in trial.recorder.turns)
    return tool in traced_names and (has_framework_run or tool not in framework_tool_names)
