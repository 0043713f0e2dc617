"""The trials of one item, as this process runs them."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.executors.base import Executor, PendingTrial, TrialSkipped
from tooltrace_pytest.pytest_plugin.output import Output
from tooltrace_pytest.pytest_plugin.pool import Pool, refuse_for, run_trial
from tooltrace_pytest.pytest_plugin.verdicts import Trials
from tooltrace_pytest.trial.job import JobFactory, TrialRequest


@dataclass(eq=False)
class Batch(Trials):
    nodeid: str
    jobs: JobFactory
    executor: Executor
    pool: Pool
    on_done: Callable[["Batch"], None]
    time_limit: float = math.inf
    keeps_crash: bool = False
    """Only for `--pdb`, since a crash holds the agent's frames."""
    may_fail: bool = False
    """Its failure is expected, so `-x` does not stop for it."""
    unsettled: int = 0
    settled: asyncio.Event | None = None
    """Made once its item waits for it."""
    output: Output = field(default_factory=Output)
    started: float | None = None
    finished: float | None = None
    crash: BaseException | None = None
    skip_reason: str | None = None
    is_xfail: bool = False
    dropped: bool = False
    rerun: Callable[[int], str] | None = None

    def skip(self, reason: str) -> None:
        self.skip_reason = reason
        self.worker.coordinator.send(messages.Skipped(self.slot.entry.key, self.worker.redactor.text(reason)))

    def put_task_away(self) -> None:
        """Until its first trial starts. Only on the shared loop, since a forked process needs it sooner."""
        self.slot.put_task_away()
        del self.jobs.task

    async def run(self, index: int, free_place: Callable[[], None]) -> None:
        worker, entry = self.worker, self.slot.entry
        try:
            if not (self.dropped or self.skip_reason or worker.coordinator.stopped) and worker.trial_filter.claim(
                entry, index
            ):
                try:
                    await self._run(index, free_place)
                finally:
                    worker.trial_filter.release(entry, index, stopped=bool(worker.coordinator.stopped))
        except TrialSkipped as skip:
            self.is_xfail = skip.is_xfail
            self.skip(skip.reason or "skipped")
        except Exception as error:  # The waiting item must not wait for ever.
            refuse_for(worker, error)
        self.unsettled -= 1
        if not self.unsettled and not self.confirm():
            self.jobs.forget()
            self.on_done(self)
            if self.settled:
                self.settled.set()

    def confirm(self) -> bool:
        """Once no trial is left, queue those that the gate asks for, if it asks for any."""
        if self.dropped or self.skip_reason or self.worker.trial_filter.is_partial or not (indices := self.ask_gate()):
            return False
        entry = self.slot.entry
        entry.confirmations = max(entry.confirmations, max(indices) + 1 - entry.runs)
        self.unsettled = len(indices)
        self.pool.submit((partial(self.run, index) for index in indices), len(indices))
        return True

    async def _run(self, index: int, free_place: Callable[[], None]) -> None:
        worker, entry = self.worker, self.slot.entry
        self.jobs.task = self.slot.task
        replays, rerun = worker.recording_of(entry, index), self.rerun(index) if self.rerun else None
        request = TrialRequest(entry, index, replays, self.time_limit, worker.settings.trial, rerun=rerun)
        if worker.settings.reuse:
            request = self._following(request)
        if ran := await run_trial(
            worker, self.executor, PendingTrial(self.nodeid, self.jobs, request, self.output), free_place
        ):
            if not entry.is_confirmation(index):
                self.metrics[index] = ran.metrics
            self.started, self.finished = min(self.started or ran.started, ran.started), time.perf_counter()
            if self.keeps_crash:
                self.crash = self.crash or ran.outcome.crash

    def _following(self, request: TrialRequest) -> TrialRequest:
        from tooltrace_pytest.results.recordings import Recording

        chosen = {index: rest for index, *rest in self.ruling.follows} if self.ruling else {}
        position, is_repeat = chosen.get(request.index, (request.shown_index, False))
        coordinator = self.worker.coordinator
        answer = coordinator.ask(messages.AskRecording(coordinator.new_ticket(), request.entry.key, position))
        if not (answer and answer.recording):
            return request
        return replace(request, follows=Recording.model_validate_json(answer.recording), is_repeat=bool(is_repeat))
