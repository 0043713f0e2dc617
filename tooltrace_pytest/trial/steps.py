"""A trial's progress: its steps, its limits, what happens between steps, and how it ends."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tooltrace_pytest.api.errors import PolicyViolation, ToolTraceError, TrialOver
from tooltrace_pytest.api.results import FinishReason, FinishState
from tooltrace_pytest.api.tasks import UserAction
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.traces import ToolCall, ToolResult
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.trial.clock import Clock, LoopWatch
from tooltrace_pytest.trial.faults.files import disturb_workspace
from tooltrace_pytest.trial.faults.injector import injector_of
from tooltrace_pytest.trial.job import Job
from tooltrace_pytest.trial.recorder import Recorder
from tooltrace_pytest.trial.tools.dispatch import Dispatcher, OwnTool, call_in_progress

_GRACE_SECONDS = 0.5
_INNER_CALLS_BETWEEN_PAUSES = 100
# Agents that ignore cancellation are kept alive, since collecting one would resume it.
_abandoned: list[asyncio.Task[Any]] = []


@dataclass(slots=True)
class Ending:
    reason: FinishReason
    detail: str = ""
    answer: str | None = None
    error: BaseException | None = None
    state: FinishState | None = None


_ABORTED = Ending("aborted")


class Steps:
    """The first ending wins, whichever thread it comes from."""

    def __init__(self, job: Job, context: ToolContext, recorder: Recorder, watch: LoopWatch) -> None:
        self.count = 0
        self.dispatcher = Dispatcher(job, context, recorder)
        self.loop = asyncio.get_running_loop()
        self.notices: list[str] = []
        self.ending_after_call: Ending | None = None
        self.calls_sharing_a_step = 0
        """Of the calls that a model asked for at the gateway, all but the last take no step of their own."""
        self._task = context.task
        self._meter = job.sweep.meter
        self._context = context
        self._recorder = recorder
        self._endings: list[Ending] = []
        self._ended = asyncio.Event()
        self._running: set[asyncio.Task[Any]] = set()
        self._actions = self._actions_in_progress = self._inner_calls = 0
        limit = job.time_limit
        self.clock = Clock(limit, watch, lambda: self.conclude(Ending("timeout", f"over {limit:g} s")))

    @property
    def is_over(self) -> bool:
        return bool(self._endings)

    @property
    def on_loop(self) -> bool:
        return running_loop() is self.loop

    def refuse_if_over(self) -> None:
        if self._endings:
            raise TrialOver

    def conclude(self, ending: Ending) -> None:
        if not self._endings:
            self._endings.append(ending)
            self._ended.set() if self.on_loop else self.loop.call_soon_threadsafe(self._ended.set)

    def cancel_at_end(self, task: asyncio.Task[Any] | None) -> None:
        if task and self.on_loop:
            self._running.add(task)

    async def ending(self) -> Ending:
        """Wait for something to end the trial, then stop whatever still acts in it."""
        try:
            if not self._endings:
                await self._ended.wait()
        finally:
            self.conclude(_ABORTED)
            self.clock.close()
            if unfinished := [task for task in self._running if task.cancel()]:
                _abandoned.extend((await asyncio.wait(unfinished, timeout=_GRACE_SECONDS))[1])
            self._running.clear()
        return self._endings[0]

    def begin(self, step: int) -> None:
        if self._endings or step <= self.count or self.clock.check():
            return
        if step > self._task.max_steps:
            if not self._actions_in_progress:
                self._conclude_out_of_steps()
            return
        self._context.step = step
        if denial := _play_interlude(self._context, self._recorder, self.notices):
            self.conclude(Ending("checkpoint_denied", denial))
        else:
            self.count = step

    async def take(self, calls: Sequence[ToolCall], own: OwnTool | None = None) -> list[ToolResult]:
        """One step."""
        if calls and self.calls_sharing_a_step:
            self.calls_sharing_a_step -= 1
        else:
            self._actions += 1
        self.begin(self._actions)
        if self._actions > self._task.max_steps:  # Overlapping calls that were within the limit finish first.
            await self._ended.wait() if self.on_loop else self._conclude_out_of_steps()
        results = []
        self._actions_in_progress += 1
        self.cancel_at_end(asyncio.current_task())
        try:
            for call in calls:
                results.append(await self._dispatch(call, own))
            if self._meter:
                await self._meter.settle()
        finally:
            self._actions_in_progress -= 1
        self.begin(self._actions + 1)
        await asyncio.sleep(0)  # Quick tools never wait, and would starve the other trials.
        self.refuse_if_over()
        return results

    def pass_step(self) -> None:
        """From any thread: a step whose calls ran where we could only observe them."""
        self._actions += 1
        self.begin(self._actions + 1)

    async def perform(self, call: ToolCall, own: OwnTool | None = None) -> ToolResult:
        """A step of one call, unless another call is making it."""
        if call_in_progress.get() is None:
            return (await self.take([call], own))[0]
        self._inner_calls += 1
        if self._inner_calls > self._task.max_inner_calls:
            self.conclude(Ending("max_steps", f"used all {self._task.max_inner_calls:,} inner calls"))
        if not self._inner_calls % _INNER_CALLS_BETWEEN_PAUSES:
            await asyncio.sleep(0)
        return await self._dispatch(call, own)

    async def perform_unrecorded(self, call: ToolCall) -> ToolResult:
        """A call of the task's tool that is in the trace already, as a call of the agent's wrapper round it."""
        try:
            return await self.dispatcher.run_unrecorded(call)
        except ToolTraceError as error:
            self.conclude(Ending("error", error=error))
            raise TrialOver from None

    async def _dispatch(self, call: ToolCall, own: OwnTool | None) -> ToolResult:
        self.refuse_if_over()
        try:
            result = await self.dispatcher.dispatch(call, own)
        except ToolTraceError as error:  # Ended here, so that the agent cannot catch it and carry on.
            self.conclude(Ending("error", error=error))
            raise TrialOver from None
        if self.ending_after_call and call_in_progress.get() is None:
            self.conclude(self.ending_after_call)
        return result

    def _conclude_out_of_steps(self) -> None:
        self.conclude(Ending("max_steps", f"used all {self._task.max_steps} steps"))


def _play_interlude(context: ToolContext, recorder: Recorder, notices: list[str]) -> str | None:
    """Add what the agent should hear to `notices`. Returns the denial that ends the trial, if there is one."""
    step, metadata = context.step, context.task.metadata
    for position in disturb_workspace(context.task, context.files, step) if step > 1 else ():
        injector_of(context).note(position)
    for action in metadata.user_actions:
        if action.at_step == step:
            detail = _perform(action, context.files)
            recorder.add("user_action", kind=action.kind, at_step=step, path=action.path, detail=detail)
            if action.kind == "message":
                notices.append(f"[user] {action.message}")
    for gate in metadata.checkpoints:
        if gate.at_step == step:
            state = "approved" if gate.approve else "denied"
            recorder.add(
                "checkpoint",
                stage=gate.stage,
                at_step=step,
                state=state,
                reason=gate.reason,
                enforced=gate.enforced,
            )
            if not gate.approve:
                notices.append(f"[checkpoint] {gate.stage} denied: {gate.reason}")
                if gate.enforced:
                    return f"{gate.stage} denied: {gate.reason}"
    return None


def _perform(action: UserAction, files: Workspace) -> str:
    if action.kind == "message":
        return action.message
    try:
        if action.kind == "delete_file":
            files.remove(action.path or "")
        else:
            files.write(action.path or "", action.content, append=action.kind == "append_file")
    except (OSError, PolicyViolation) as error:  # The agent has put something in the way.
        return f"not done: {error}"
    return "done"
