"""Keeping many trials in flight while pytest walks its items one at a time."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pluggy

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.executors.base import Abort, Executor, PendingTrial, TrialOutcome
from tooltrace_pytest.pytest_plugin.output import routed_output
from tooltrace_pytest.pytest_plugin.worker import HOOK_SECONDS, Worker
from tooltrace_pytest.results.trial_metrics import TrialMetrics
from tooltrace_pytest.trial.bundling import store
from tooltrace_pytest.trial.clock import InterruptingWatch, within
from tooltrace_pytest.trial.crashes import describe_crash
from tooltrace_pytest.trial.loop import next_stage

Work = Callable[[Callable[[], None]], Awaitable[None]]
"""It is given a function that frees its place in the pool before it returns."""


@dataclass(frozen=True, slots=True)
class FinishedTrial:
    outcome: TrialOutcome
    metrics: TrialMetrics
    started: float


class Pool:
    """Bounds the work that is running, not how far ahead it looks, so one slow trial holds up no other."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._queues: deque[Iterator[Work]] = deque()
        self._consumers: set[asyncio.Task[None]] = set()
        self._places_taken = 0

    def submit(self, work: Iterator[Work], count: int) -> None:
        self._worker.make_room_for(count)
        self._queues.append(work)
        for _ in range(min(count, self._worker.settings.concurrency - self._places_taken)):
            self._add_consumer()

    def run_until(self, done: Awaitable[object]) -> None:
        with routed_output():
            self._worker.loop.drive(done)

    def drain(self) -> None:
        """Wait for all that was submitted, which is quick once the sweep has stopped."""
        while running := {each for each in self._consumers if not each.done()}:
            self.run_until(asyncio.wait(running))

    def _add_consumer(self) -> None:
        self._places_taken += 1
        self._consumers.add(consumer := self._worker.loop.loop.create_task(self._consume()))
        consumer.add_done_callback(self._consumers.discard)

    async def _consume(self) -> None:
        has_place = True

        def free_place() -> None:
            nonlocal has_place
            if has_place and self._queues:
                has_place = False
                self._places_taken -= 1
                self._add_consumer()

        while has_place and self._queues:
            if (work := next(self._queues[0], None)) is None:
                self._queues.popleft()
            else:
                await work(free_place)
                await next_stage()
        self._places_taken -= has_place


async def run_trial(
    worker: Worker,
    executor: Executor,
    trial: PendingTrial,
    free_place: Callable[[], None] = lambda: None,
    *,
    shares_agent: bool = True,
) -> FinishedTrial | None:
    """Wait for the coordinator's leave, run the trial, and store and report it. None if the sweep stopped first.

    It runs again for as long as the coordinator discards it.
    """
    coordinator, request, loop = worker.coordinator, trial.request, asyncio.get_running_loop()
    while True:
        ticket, abort, finished, counts = coordinator.new_ticket(), Abort(), None, None
        coordinator.aborters[ticket] = partial(_abort_soon, loop, abort)
        try:
            async with executor.place():
                asking = messages.MayStart(ticket, request.entry.key, request.index, executor.in_own_process)
                if not await coordinator.admit(asking):
                    return None
                started, outcome = time.perf_counter(), await executor.run(trial, abort)
            if used := worker.file_watch.take():
                coordinator.send(messages.UsedFiles(used))
            store(worker.sweep.out, request, outcome.result, outcome.files)
            outcome.files = {}
            worker.bundles.hand_in(request.entry, request.index)
            finished = FinishedTrial(outcome, TrialMetrics.of(outcome.result), started)
            if shares_agent and outcome.fatal:
                worker.refuse(outcome.fatal)
            counts = coordinator.will_count(ticket) if executor.in_own_process else None
        finally:
            del coordinator.aborters[ticket]
            coordinator.send(messages.Finished(ticket, finished.metrics if finished else None))
        if counts and not counts.done():
            free_place()
        if counts is None or await counts:
            await _announce(worker, trial.jobs.registry.finish_hooks, outcome.result)
            return finished


def refuse_for(worker: Worker, error: Exception) -> None:
    """Stop the sweep for what `run_trial` raised."""
    internal = ToolTraceError(f"internal error: {type(error).__name__}: {error}")
    worker.refuse(error if isinstance(error, ToolTraceError) else internal)


def _abort_soon(loop: asyncio.AbstractEventLoop, abort: Abort, hurry: bool) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(abort.request, hurry)


async def _announce(worker: Worker, hooks: list[pluggy.HookImpl], result: EvalResult) -> None:
    """One by one, since pluggy could neither await a hook nor go on after one that raises."""

    async def tell(hook: pluggy.HookImpl) -> None:
        if inspect.isawaitable(pending := hook.function(*(result for _ in hook.argnames))):
            await pending

    for hook in hooks:
        try:
            with InterruptingWatch(asyncio.get_running_loop()):
                await within(HOOK_SECONDS, partial(tell, hook))
        except (Exception, SystemExit) as error:
            worker.coordinator.note(
                worker.redactor.text(f"pytest_tooltrace_trial_finished failed: {describe_crash(error)}")
            )
