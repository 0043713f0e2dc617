"""One trial as a run of its pytest item: set-up, call and teardown, on the main thread."""

import asyncio
import json
import math
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import pytest

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.errors import ToolTraceError, error_with_code
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.results import Party
from tooltrace_pytest.host.cpu import seconds_waiting_for_cpu
from tooltrace_pytest.host.scratch import ScratchSpace
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.discovery import CURRENT_ITEM
from tooltrace_pytest.pytest_plugin.executors import messages
from tooltrace_pytest.pytest_plugin.executors.base import ITEM_RUN, TrialOutcome, TrialSkipped
from tooltrace_pytest.pytest_plugin.task_item import TaskItem
from tooltrace_pytest.trial.attempt import Attempt
from tooltrace_pytest.trial.clock import Clock, InterruptingWatch, acting_clock, within
from tooltrace_pytest.trial.job import JobFactory
from tooltrace_pytest.trial.loop import TrialLoop, lent_main_thread
from tooltrace_pytest.trial.recorder import Event

FIXTURE_SECONDS = 900.0
CLOSING_SECONDS = 60.0
_UNWINDING_SECONDS = 2.0


class Phase(NamedTuple):
    call: pytest.CallInfo[None]
    report: pytest.TestReport

    @property
    def error(self) -> BaseException | None:
        return self.call.excinfo.value if self.call.excinfo else None


def printed_in(last: pytest.TestReport) -> list[tuple[str, str]]:
    """Each stream's name and text, over all phases."""
    return [(title.split()[1], text) for title, text in last.sections if title.startswith("Captured ")]


def _seed_global_generators(seed: str) -> None:
    """So that a trial can be run again as it was. Left alone, every fork would draw the same from numpy."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(random.Random(seed).getrandbits(32))


class ItemRun:
    """Also the trial's `Meter`. `send` may be called on any thread. `give_up` ends a process that is stuck."""

    def __init__(
        self, start: messages.Start, send: Callable[[object], object], give_up: Callable[[], None] | None
    ) -> None:
        self.start = start
        self.send = send
        self.loop = TrialLoop()
        self.watch = InterruptingWatch(self.loop.loop, self.loop.is_stuck)
        self.watch.on_deadline = self._report_deadline
        self.wait_for_message: Callable[[], bool] = bool
        """Passes what comes next to `receive`, without the loop's help. False if nothing more can come."""
        self._give_up = give_up
        self._attempt: Attempt | None = None
        self._abort: messages.AbortTrial | None = None
        self._continuing: list[asyncio.Future[None]] = []
        self._has_ended = False

    def run(self, item: pytest.Item) -> None:
        item.config.stash[ITEM_RUN] = self
        as_in_parent, current = item.runtest, item.config.stash.get(CURRENT_ITEM, item)
        item.config.stash[CURRENT_ITEM] = item
        try:
            with self.watch, internals.fresh_run_of(item):
                self.expect_fixtures()
                if is_python_task(item.stash[TaskItem.KEY].task):  # Its phases run inside the trial.
                    as_in_parent()
                else:
                    self._run_task_file(item)
        except ToolTraceError as error:
            self.send(error_with_code(error.exit_code, str(error)))
        finally:
            del item.config.stash[ITEM_RUN]
            item.config.stash[CURRENT_ITEM] = current

    def attempt(self, jobs: JobFactory) -> None:
        """The item's call. Under `--pdb` it raises what the agent did."""
        __tracebackhide__ = True
        self._working_folder = os.getcwd()
        scratch = ScratchSpace(jobs.sweep.scratch.path, self.start.folder)
        sweep = replace(
            jobs.sweep, scratch=scratch, meter=jobs.sweep.meter and self, has_process_to_itself=bool(self._give_up)
        )
        job = replace(jobs.job(self.start.request), sweep=sweep)
        _seed_global_generators(f"{job.seed} {(job.request.follows or job.request.entry).agent}")
        attempt = self._attempt = Attempt(job, self.watch, on_stage=self.report_stage, on_event=self._report_event)
        self.report_stage("sandbox")
        if self._abort:
            attempt.abort(hurry=True)
        has_failed = self.loop.drive(self._run(attempt, jobs))
        if has_failed and attempt.error and self.start.may_debug and not is_python_task(jobs.task):
            raise attempt.error

    def receive(self, message: object) -> None:
        """On the loop."""
        if isinstance(message, messages.AbortTrial):
            self._abort = message
            if self._attempt:
                self._attempt.abort(hurry=message.hurry)
        elif not (answer := self._continuing.pop(0)).done():
            answer.set_result(None)

    def stop_clocks(self) -> None:
        """For a debugger."""
        self.watch.enforcing = False
        self.watch.report_deadline()

    def spend(self, usd: float) -> None:
        self.send(messages.Spent(usd))

    async def settle(self) -> None:
        if running_loop() is self.loop.loop:
            self._continuing.append(answer := self.loop.loop.create_future())
            self.send(messages.MayContinue())
            with self.watch.paused():
                await answer

    def settle_blocking(self) -> None:
        if running_loop() is self.loop.loop:
            self._continuing.append(answer := self.loop.loop.create_future())
            self.send(messages.MayContinue())
            with self.watch.paused():
                while not answer.done() and self.wait_for_message():
                    pass

    async def _run(self, attempt: Attempt, jobs: JobFactory) -> bool:
        lent_main_thread.set(self.loop)
        result, files = await attempt.run()
        fatal = attempt.fatal and error_with_code(attempt.fatal.exit_code, str(attempt.fatal))
        self._has_ended = True
        self.send(TrialOutcome(result, files, fatal))
        if getattr(jobs.agent.aclose, "__func__", None) is not Agent.aclose:
            with suppress(Exception, SystemExit):  # Nothing here could change the result.
                await within(CLOSING_SECONDS, jobs.agent.aclose)
        give_up_at = self.loop.loop.time() + _UNWINDING_SECONDS
        while self._give_up and self.loop.is_stuck():
            await asyncio.sleep(0.01)
            if self.loop.loop.time() > give_up_at:
                self._give_up()
        return result.outcome == "failed"

    def phase(self, item: pytest.Item, when: Literal["setup", "call", "teardown"], clock: Clock | None = None) -> Phase:
        """As pytest runs it, but nothing is logged: the parent reports the item. `clock` may interrupt it."""
        hook = getattr(item.ihook, f"pytest_runtest_{when}")
        ending = {"nextitem": None if self._give_up else item.parent} if when == "teardown" else {}

        def run() -> None:
            try:
                acting_clock.set(clock)
                hook(item=item, **ending)
            finally:
                acting_clock.set(None)

        call = pytest.CallInfo.from_call(run, when)
        report = item.ihook.pytest_runtest_makereport(item=item, call=call)
        if call.excinfo and isinstance(call.excinfo.value, pytest.exit.Exception):
            self.send(messages.Debugged(has_quit=True))
        return Phase(call, report)

    def debug(self, item: pytest.Item, failed: Phase) -> None:
        self.stop_clocks()
        self.send(messages.Debugged(has_quit=False))
        try:
            item.ihook.pytest_exception_interact(node=item, call=failed.call, report=failed.report)
        except pytest.exit.Exception:
            self.send(messages.Debugged(has_quit=True))

    def expect_fixtures(self) -> None:
        self._report_deadline(FIXTURE_SECONDS if self.watch.enforcing else math.inf)

    def _run_task_file(self, item: pytest.Item) -> None:
        phases = [self.phase(item, "setup")]
        if not phases[0].error:
            if (body := self.phase(item, "call")).error and self._has_ended:
                self.debug(item, body)
            else:
                phases.append(body)
        self.expect_fixtures()
        phases.append(self.phase(item, "teardown"))
        for stream, text in printed_in(phases[-1].report):
            self.send(messages.Printed(stream, text))
        for each in phases:
            if isinstance(each.error, pytest.skip.Exception) and not self._has_ended:
                self.send(TrialSkipped(each.error.msg or "", False))
            elif isinstance(each.error, ToolTraceError) and each.report.when == "call":
                raise each.error
            elif each.error:
                self.send(messages.FixtureFailed(f"in {each.report.when}:\n{each.report.longreprtext}"))

    def report_stage(self, party: Party) -> None:
        if party == "scorer":  # The agent may have moved into its workspace, which is about to be replaced.
            os.chdir(self._working_folder)
        self.send(messages.Stage(party))

    def _report_deadline(self, seconds: float) -> None:
        self.send(messages.Deadline(seconds, os.getpid(), seconds_waiting_for_cpu()))

    def _report_event(self, event: Event) -> None:
        when, kind, payload = event
        try:
            text = json.dumps(payload, default=repr, skipkeys=True)
        except (ValueError, RecursionError):
            text = json.dumps(
                {key: {} if isinstance(value, dict) else value for key, value in payload.items()}, default=repr
            )
        self.send(messages.Recorded(when, kind, text))
