"""Running task items. The first of a cohort queues the trials of all; each then waits for its own."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import pytest

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.api.text import clip, printable
from tooltrace_pytest.pytest_plugin import internals, messages
from tooltrace_pytest.pytest_plugin.batch import Batch
from tooltrace_pytest.pytest_plugin.cohorts import Cohorts, function_fixtures, has_own_factory, needs_of
from tooltrace_pytest.pytest_plugin.coordinator import INTERRUPTED
from tooltrace_pytest.pytest_plugin.executors.base import ITEM_RUN
from tooltrace_pytest.pytest_plugin.experiments import Experiment
from tooltrace_pytest.pytest_plugin.launch import given_plugin
from tooltrace_pytest.pytest_plugin.other_plugins import time_limit_of
from tooltrace_pytest.pytest_plugin.pool import Pool
from tooltrace_pytest.pytest_plugin.rerun import RerunCommands
from tooltrace_pytest.pytest_plugin.single_trials import fail_single_trials
from tooltrace_pytest.pytest_plugin.task_item import TaskItem
from tooltrace_pytest.pytest_plugin.verdicts import STOPPED, Verdict, judge
from tooltrace_pytest.pytest_plugin.worker import AgentFactory, Worker
from tooltrace_pytest.results.causes import failure_of_test
from tooltrace_pytest.results.explanation import MAX_BUNDLES_READ, commonest_failure
from tooltrace_pytest.tasks.selection import trial_order
from tooltrace_pytest.trial.job import JobFactory

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.executors.item_run import ItemRun

_BATCH = pytest.StashKey[Batch]()
_TASKS_KEPT_READY = 256


class ItemPlugin:
    """A plugin for each process that runs items."""

    def __init__(self, config: pytest.Config, worker: Worker) -> None:
        self.pool = Pool(worker)
        self.cohorts = Cohorts(config, worker)
        self._config = config
        self._worker = worker
        self._after_item = ExitStack()
        self._unreported: set[pytest.Item] = set()

    @property
    def has_work(self) -> bool:
        return bool(self._unreported)

    def run(self, item: pytest.Item, make_agent: AgentFactory, make_sandbox: SandboxFactory) -> None:
        """The body of a task's test: in pytest's process all of its trials, and in a trial's process that one."""
        __tracebackhide__ = True
        if item_run := self._config.stash.get(ITEM_RUN, None):
            return item_run.attempt(self._own_jobs(item, item_run, make_agent, make_sandbox))
        return self._run_all(item, lambda each: self.cohorts.jobs(each, make_agent, make_sandbox))

    def run_python_task(self, item: pytest.Item) -> None:
        """The same, in place of a marked test's body."""
        __tracebackhide__ = True
        if item_run := self._config.stash.get(ITEM_RUN, None):
            self._worker.current_registry = item.stash[TaskItem.KEY].registry
            return item_run.attempt(self.cohorts.test_jobs(item))
        return self._run_all(item, self.cohorts.test_jobs)

    def _run_all(self, item: pytest.Item, jobs_of: Callable[[pytest.Item], JobFactory]) -> None:
        __tracebackhide__ = True
        if experiment := given_plugin(self._config, Experiment):
            from tooltrace_pytest.pytest_plugin.experiment_runner import run_experiment_in

            return run_experiment_in(item, experiment, self.cohorts, jobs_of)
        if _BATCH not in item.stash and not self._worker.coordinator.stopped:
            try:
                self._queue(item, jobs_of)
            except ToolTraceError as error:
                self._worker.refuse(error)
        return self._await_verdict(item)

    def _own_jobs(
        self, item: pytest.Item, item_run: "ItemRun", make_agent: AgentFactory, make_sandbox: SandboxFactory
    ) -> JobFactory:
        worker = self._worker
        worker.current_registry = item.stash[TaskItem.KEY].registry
        jobs = self.cohorts.jobs(item, make_agent, make_sandbox, in_own_process=True)
        if item_run.start.request.entry.agent != item.stash[TaskItem.KEY].entry.agent:
            return worker.reference_jobs(jobs)
        if reason := worker.skip_reason(jobs):
            pytest.skip(reason)
        return jobs

    def _queue(self, first: pytest.Item, jobs_of: Callable[[pytest.Item], JobFactory]) -> None:
        worker, config = self._worker, self._config
        if worker.settings.sandbox:
            first.stash[TaskItem.KEY].registry.sandbox(worker.settings.sandbox)
        items = [item for item in self.cohorts.items_from(first) if _BATCH not in item.stash]
        items = [item for item in items if _can_set_up(item, first)]
        jobs = list(map(jobs_of, items))
        batches = {}
        for item, own_jobs, executor in zip(items, jobs, self.cohorts.executors(items, jobs), strict=False):
            slot = item.stash[TaskItem.KEY]
            batch = Batch(worker, slot, {}, item.nodeid, own_jobs, executor, self.pool, self._count_failure)
            batches[item] = batch
            batch.time_limit, batch.keeps_crash = time_limit_of(first), config.getoption("usepdb")
            batch.output.enabled = worker.settings.look_ahead and config.getoption("capture", "no") != "no"
            batch.may_fail, batch.rerun = bool(item.get_closest_marker("xfail")), RerunCommands(item)
            if (item is first or not has_own_factory(item)) and (reason := worker.skip_reason(own_jobs)):
                batch.skip(reason)
            # Its function-scoped fixtures are its trials', if it has any.
            needs_no_setup = executor.in_own_process or not function_fixtures(item)
            if needs_no_setup and item is not first and not is_python_task(own_jobs.task):
                internals.replace_phases(item, internals.do_nothing, partial(self._await_verdict, item))
        self._submit([batch for batch in batches.values() if not batch.skip_reason])
        for item, batch in batches.items():
            item.stash[_BATCH] = batch
        self._unreported.update(batches)
        for batch in () if worker.settings.in_rounds else list(batches.values())[_TASKS_KEPT_READY:]:
            if not batch.executor.in_own_process:
                batch.put_task_away()

    def _submit(self, batches: list[Batch]) -> None:
        worker, to_run = self._worker, {}
        wanted = [(batch.slot.entry, worker.trial_filter.indices(batch.slot.entry)) for batch in batches]
        for batch, (_, indices), kept in zip(batches, wanted, worker.coordinator.kept(wanted), strict=True):
            to_run[batch] = [index for index in indices if index not in kept] if kept else indices
            batch.metrics, batch.unsettled = kept, len(to_run[batch])
        order = trial_order(to_run, in_rounds=worker.settings.in_rounds)
        self.pool.submit((partial(batch.run, index) for batch, index in order), sum(map(len, to_run.values())))
        for batch in batches:
            if not to_run[batch]:
                batch.confirm()

    def _await_verdict(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        if (batch := item.stash.get(_BATCH, None)) is None:
            pytest.skip(STOPPED)
        if batch.unsettled:
            batch.settled = asyncio.Event()
            self.pool.run_until(batch.settled.wait())
        if batch.output.debugged:
            self._leave_debugger(item, has_quit=batch.output.has_quit)
        if batch.skip_reason:
            (pytest.xfail if batch.is_xfail else pytest.skip)(batch.skip_reason)
        if not self._worker.trial_filter.is_partial:
            self._report(item, batch, judge(batch))

    def _leave_debugger(self, item: pytest.Item, *, has_quit: bool) -> None:
        """`--pdb` has opened in a trial's process, and must not open again on the item's verdict."""
        if has_quit:
            pytest.exit("Quitting debugger")
        manager = self._config.pluginmanager
        if debugger := manager.getplugin("pdbinvoke"):
            manager.unregister(debugger)
            self._after_item.callback(partial(manager.register, debugger, "pdbinvoke"))

    def _count_failure(self, batch: Batch) -> None:
        """For `-x`, as trials finish. Waiting for the item's turn would pay for many more."""
        if (
            self._config.getoption("maxfail")
            and not (batch.may_fail or batch.skip_reason)
            and judge(batch).outcome == "failed"
        ):
            self._worker.coordinator.send(messages.ItemFailed())

    def _report(self, item: pytest.Item, batch: Batch, verdict: Verdict) -> None:
        item.user_properties += verdict.properties()
        for stream, parts in batch.output.streams.items():
            item.add_report_section("call", stream, "".join(parts))
        batch.output.streams.clear()
        if verdict.outcome == "failed" and batch.crash:
            item.add_report_section("call", "tooltrace", verdict.explanation())
            raise batch.crash  # Opens the debugger where it happened.
        if verdict.outcome == "failed":
            self._excuse_expected_failures(item, batch)
        verdict.end_test()

    def _excuse_expected_failures(self, item: pytest.Item, batch: Batch) -> None:
        """`xfail(raises=...)` is about what each trial raised, which pytest cannot see from here."""
        if (marker := item.get_closest_marker("xfail")) and marker.kwargs.get("raises"):
            failed = [index for index, each in batch.metrics.items() if each.outcome == "failed"]
            bundles = [self._worker.bundles.bundle(batch.slot.entry.bundle_name(index)) for index in failed]
            if bundles and all((failure_of_test(each.events) or {}).get("is_expected") for each in bundles):
                pytest.xfail(marker.kwargs.get("reason", ""))

    # pytest's hooks.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if slot := TaskItem.of(item):
            self._worker.current_registry = slot.registry
        with self._after_item:
            result = yield
        self._unreported.discard(item)
        if (batch := item.stash.get(_BATCH, None)) and not batch.unsettled:  # pytest keeps its items to the end.
            del item.stash[_BATCH]
            self.cohorts.forget(item)
            if len(item.session.items) > _TASKS_KEPT_READY:
                batch.slot.put_task_away()
        stop = self._worker.coordinator.stopped
        # Trials that finished before an interrupt are still reported, so that JUnit has them.
        if stop and stop.reason == "interrupted" and not self._unreported:
            item.session.shouldstop = "interrupted"
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        slot, batch = TaskItem.of(item), item.stash.get(_BATCH, None)
        if slot is None:
            if report.when == "call" and report.failed:
                fail_single_trials(self._worker, item, report)
            return report
        redact = self._worker.redactor.text
        report.sections = [(title, clip(printable(redact(text)), 250_000)) for title, text in report.sections]
        if ITEM_RUN in self._config.stash:
            return report
        add_section = getattr(report.longrepr, "addsection", None) if report.when == "call" and report.failed else None
        if batch and add_section and (index := _trial_to_rerun(batch)) is not None:
            add_section(f"run trial {index} again", RerunCommands(item)(index), "-")
        if batch and report.when == "call" and batch.started and batch.finished:
            report.duration = batch.finished - batch.started
        if isinstance(report.longrepr, tuple):  # A skip, which would otherwise point into our code.
            reason = report.longrepr[2].removeprefix("Skipped: ")
            report.longrepr = (str(item.reportinfo()[0]), 1, f"Skipped: {printable(reason)}")
            if not reason.startswith(STOPPED):
                self._worker.coordinator.send(messages.Skipped(slot.entry.key, reason))
        if batch and report.when == "setup" and not report.passed:
            batch.dropped = True
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """No trial or agent may outlive the fixtures that it was made from."""
        if ITEM_RUN in self._config.stash:
            return
        if nextitem is None or item.session.shouldfail or item.session.shouldstop:
            self._wind_down(item.session)
        elif self._unreported <= {item} and TaskItem.of(item):
            self.pool.drain()
            self.cohorts.close_executors()
            if needs_of(nextitem) != needs_of(item) or has_own_factory(item):
                self.cohorts.close_agents()

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not isinstance(excinfo.value, pytest.Session.Interrupted):
            self._worker.coordinator.stop(INTERRUPTED)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        self._wind_down(session)
        self._worker.release()
        yield

    def pytest_enter_pdb(self) -> None:
        if item_run := self._config.stash.get(ITEM_RUN, None):
            item_run.stop_clocks()
        elif self._unreported:
            self._worker.loop.watch.enforcing = False

    def _wind_down(self, session: pytest.Session) -> None:
        if session.shouldfail or session.shouldstop or len(self._unreported) > 1:
            self._worker.coordinator.stop_with_pytest()
        self.pool.drain()
        self.cohorts.close_executors()
        self.cohorts.close_agents()


def _trial_to_rerun(batch: Batch) -> int | None:
    """The one that the failure shows in full."""
    failed = batch.indices_to_show("failed")[:MAX_BUNDLES_READ]
    bundles = {batch.worker.bundles.bundle(batch.slot.entry.bundle_name(index)): index for index in failed}
    return bundles[commonest_failure(list(bundles))] if bundles else None


def _can_set_up(item: pytest.Item, first: pytest.Item) -> bool:
    """An item whose wider fixture breaks reports that in its own turn."""
    try:
        internals.set_up_wider_fixtures(item, first)
    except (Exception, pytest.skip.Exception, pytest.fail.Exception):
        return False
    return True
