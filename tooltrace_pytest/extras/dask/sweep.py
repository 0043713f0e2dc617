"""Task items whose trials run on a Dask cluster. Here they only wait and report, and need no fixture or key."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Literal, TypeVar

import execnet
import pytest

from tooltrace_pytest.api.errors import missing_extra
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.pytest_plugin.coordinator import INTERRUPTED, Coordinator
from tooltrace_pytest.pytest_plugin.settings import task_sources
from tooltrace_pytest.pytest_plugin.task_item import TaskItem
from tooltrace_pytest.pytest_plugin.verdicts import STOPPED, Trials, judge
from tooltrace_pytest.pytest_plugin.worker import Worker
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.tasks.selection import trial_order

try:
    from tooltrace_pytest.extras.dask.connection import BatchInput, DaskConnection, Indices
except ModuleNotFoundError:
    raise missing_extra("a Dask cluster", "distributed") from None

T = TypeVar("T")

# A batch starts a process, which takes about a second. With so many trials for each concurrency slot, that is small.
_TRIALS_PER_SLOT = 25


class ClusterSweep:
    """The pytest plugin behind `--tooltrace-cluster`."""

    def __init__(self, config: pytest.Config, worker: Worker, coordinator: Coordinator) -> None:
        self._config = config
        self._worker = worker
        self._coordinator = coordinator
        self._dask = DaskConnection(str(worker.settings.cluster), coordinator, self._input_of)
        config.add_cleanup(self._dask.close)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        plan, dask = self._coordinator.folder.plan, self._dask
        with closing(dask):
            dask.start(list(self._batches(plan)) if plan and not self._coordinator.stopped else [])
            try:
                return (yield)
            except KeyboardInterrupt:
                self._coordinator.stop(INTERRUPTED)
                raise
            except BaseException:
                self._worker.coordinator.stop_with_pytest()
                raise

    def _batches(self, plan: Plan) -> Iterator[Indices]:
        settings, missing = self._worker.settings, {}
        for entry in plan.entries:
            kept = self._coordinator.kept(entry.key, range(entry.runs))
            missing[entry.key] = [] if entry.skipped else [each for each in range(entry.runs) if each not in kept]
        order = list(trial_order(missing, in_rounds=settings.in_rounds))
        if not (threads := self._dask.worker_threads) and order:
            self._coordinator.warn("the Dask cluster has no worker yet; waiting for one")
        for batch in in_waves(order, settings.concurrency * _TRIALS_PER_SLOT, min(threads, settings.concurrency)):
            trials = defaultdict(list)
            for key, index in batch:
                trials[key].append(index)
            yield dict(trials)

    def _input_of(self, trials: Indices) -> BatchInput:
        settings, folder = self._worker.settings, self._coordinator.folder
        entries = [entry for key, entry in list(folder.entries.items()) if key in trials]
        overrides: dict[str, object] = {
            "resumed": folder.plan and folder.plan.model_copy(update={"entries": entries}),
            "cluster": None,
            "pack": [],
        }
        return BatchInput(
            execnet.dumps((FRAMEWORK_VERSION, settings.model_dump(include={"trust", "allow_plugin"}), trials)),
            settings.model_copy(update=overrides | task_sources(entries, self._config)),
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if not (task_item := TaskItem.of(item)):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._report(item, "setup", lambda: None)
        self._report(item, "call", lambda: self._await_verdict(item, task_item))
        self._report(item, "teardown", lambda: None)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _report(self, item: pytest.Item, when: Literal["setup", "call", "teardown"], work: Callable[[], None]) -> None:
        call = pytest.CallInfo.from_call(work, when, reraise=KeyboardInterrupt)
        item.ihook.pytest_runtest_logreport(report=item.ihook.pytest_runtest_makereport(item=item, call=call))

    def _await_verdict(self, item: pytest.Item, task_item: TaskItem) -> None:
        __tracebackhide__ = True
        folder, ledger, key = self._coordinator.folder, self._coordinator.ledger, task_item.entry.key
        while len(ledger.get(key, ())) < task_item.entry.runs and not folder.why_skipped(key):
            if self._dask.finished.wait(0.02):
                break
        if reason := folder.why_skipped(key) or (STOPPED if key not in ledger else None):
            pytest.skip(reason)
        trials = Trials(self._worker, task_item, dict(ledger[key]))
        trials.ask_gate()
        verdict = judge(trials)
        item.user_properties += verdict.properties()
        verdict.end_test()


def in_waves(trials: Sequence[T], wave_size: int, workers: int) -> Iterator[Sequence[T]]:
    """Each wave is split round-robin, so that the workers go through the sweep's order side by side."""
    stride = max(workers, 1)
    for start in range(0, len(trials), wave_size):
        wave = trials[start : start + wave_size]
        yield from filter(None, (wave[first::stride] for first in range(stride)))
