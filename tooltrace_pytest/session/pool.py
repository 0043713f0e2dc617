"""Keeping many trials in flight while pytest walks its items one at a time."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.engine.tools.toolset import Toolset
from tooltrace_pytest.engine.trial.jobs import Job
from tooltrace_pytest.engine.trial.prepared import PreparedTask
from tooltrace_pytest.session.output import Output, current_output, routed_output
from tooltrace_pytest.session.runner import Runner
from tooltrace_pytest.session.verdicts import Trials
from tooltrace_pytest.tasks.selection import trial_order, trial_seed


@dataclass(eq=False)
class Batch(Trials):
    """The trials of one item, as this process runs them."""

    agent: Agent
    make_sandbox: SandboxFactory
    on_done: Callable[["Batch"], None]
    unsettled: int = 0
    output: Output = field(default_factory=Output)
    started: float | None = None
    finished: float | None = None
    crash: BaseException | None = None
    """Kept only for `--pdb`, since it holds the agent's frames."""
    dropped: bool = False
    may_fail: bool = False
    """Its failure is expected or left to a gate, so `-x` does not stop for it."""

    @cached_property
    def prepared(self) -> PreparedTask:
        return PreparedTask(self.slot.task, self.slot.registry, self.runner.redactor)

    @cached_property
    def toolset(self) -> Toolset:
        return self.runner.toolset(self.slot.task, self.slot.registry, self.slot.agent_name, self.agent)

    @cached_property
    def skip_reason(self) -> str | None:
        return self.runner.skip_reason(self.slot.task, self.slot.registry, self.agent)

    def job(self, index: int) -> Job:
        runner, entry = self.runner, self.slot.entry
        config, replays = runner.settings.config_of(self.slot.label), runner.recording_of(entry, index)
        if (slot := self.slot).task.family:
            task = slot.task.drawn(trial_seed(runner.sweep.seed, entry.task_id, index))
            prepared = PreparedTask(task, slot.registry, runner.redactor)
            toolset = runner.toolset(task, slot.registry, slot.agent_name, self.agent)
        else:
            prepared, toolset = self.prepared, self.toolset
        return Job(runner.sweep, entry, index, prepared, self.agent, config, self.make_sandbox, toolset, replays)


class Pool:
    """Bounds the work that is running, not how far ahead it looks, so one slow trial holds up no other."""

    def __init__(self, runner: Runner, *, keep_crashes: bool) -> None:
        self._runner = runner
        self._keep_crashes = keep_crashes
        self._queues: deque[Iterator[tuple[Batch, int]]] = deque()
        self._consumers: set[asyncio.Task[None]] = set()
        self._awaited: tuple[Batch, asyncio.Future[None]] | None = None

    @property
    def busy(self) -> bool:
        return any(not consumer.done() for consumer in self._consumers)

    def submit(self, batches: list[Batch]) -> None:
        runner = self._runner
        wanted = [(batch.slot.entry, runner.share.indices(batch.slot.entry)) for batch in batches]
        to_run = {}
        for batch, (_, indices), kept in zip(batches, wanted, runner.link.kept(wanted), strict=True):
            to_run[batch] = [index for index in indices if index not in kept]
            batch.figures, batch.unsettled = kept, len(to_run[batch])
        trials = sum(batch.unsettled for batch in batches)
        runner.make_room_for(trials)
        self._queues.append(trial_order(to_run, in_rounds=runner.settings.in_rounds))
        self._consumers = {consumer for consumer in self._consumers if not consumer.done()}
        for _ in range(min(trials, runner.settings.concurrency - len(self._consumers))):
            self._consumers.add(runner.loop.loop.create_task(self._consume()))

    def wait_for(self, batch: Batch) -> None:
        if batch.unsettled:
            self._awaited = batch, self._runner.loop.loop.create_future()
            with routed_output():
                self._runner.loop.drive(self._awaited[1])

    def drain(self) -> None:
        """Wait for what is in flight. Call once the sweep has stopped, or every batch is done or dropped."""
        if self.busy:
            with routed_output():
                self._runner.loop.drive(asyncio.wait(self._consumers))

    async def _consume(self) -> None:
        while self._queues:
            batch, index = next(self._queues[0], (None, 0))
            if batch is None:
                self._queues.popleft()
                continue
            share, link = self._runner.share, self._runner.link
            try:
                if not (batch.dropped or link.stopped) and share.claim(batch.slot.entry, index):
                    try:
                        await self._run(batch, index)
                    finally:
                        share.release(batch.slot.entry, index, stopped=bool(link.stopped))
            except ToolTraceError as error:
                self._runner.refuse(error)
            except Exception as error:  # A fault of ours. The waiting item must not wait for ever.
                self._runner.refuse(ToolTraceError(f"internal error: {type(error).__name__}: {error}"))
            self._settle(batch)

    async def _run(self, batch: Batch, index: int) -> None:
        current_output.set(batch.output)
        if ran := await self._runner.run(batch.job(index), self._runner.loop.watch):
            attempt, batch.figures[index] = ran
            batch.started = min(batch.started or attempt.started, attempt.started)
            batch.finished = time.perf_counter()
            if self._keep_crashes:
                batch.crash = batch.crash or attempt.error

    def _settle(self, batch: Batch) -> None:
        batch.unsettled -= 1
        if not batch.unsettled:
            for bulky in ("prepared", "toolset"):  # A large sweep cannot hold every task's files twice.
                batch.__dict__.pop(bulky, None)
            batch.on_done(batch)
            if self._awaited and self._awaited[0] is batch:
                self._awaited[1].set_result(None)
