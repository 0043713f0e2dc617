"""Whether an item passes, and what pytest shows of it."""

from dataclasses import dataclass, field
from typing import Literal

import pytest

from tooltrace_pytest.api.text import counted, percent
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.task_item import TaskItem
from tooltrace_pytest.pytest_plugin.worker import Worker
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.explanation import MAX_BUNDLES_READ, explain
from tooltrace_pytest.results.summary import TaskTrials, summarize
from tooltrace_pytest.results.trial_metrics import TrialMetrics

STOPPED = "the sweep stopped"


@dataclass(eq=False)
class Trials:
    """What has come of one item's trials."""

    worker: Worker
    slot: TaskItem
    metrics: dict[int, TrialMetrics]
    """Of the planned ones."""
    ruling: messages.Ruled | None = field(default=None, kw_only=True)

    def indices_to_show(self, outcome: str) -> list[int]:
        """First those that passed in the baseline, which show best what has changed."""
        indices = [index for index, each in self.metrics.items() if each.outcome == outcome]
        return sorted(indices, key=lambda index: (not self.metrics[index].passed_in_baseline, index))

    def ask_gate(self) -> tuple[int, ...]:
        """Learn the baseline gate's verdict. Returns the indices of any trials that it wants run first."""
        coordinator = self.worker.coordinator
        if self.worker.settings.baseline:
            self.ruling = coordinator.ask(messages.AskRuling(coordinator.new_ticket(), self.slot.entry.key))
        return self.ruling.confirm if self.ruling else ()


@dataclass(frozen=True, slots=True)
class Verdict:
    trials: Trials
    outcome: Literal["passed", "failed", "tolerated", "stopped"]
    headline: str

    def explanation(self) -> str:
        trials, entry = self.trials, self.trials.slot.entry

        def bundles(outcome: str, most: int) -> list[Bundle]:
            indices = trials.indices_to_show(outcome)
            return [trials.worker.bundles.bundle(entry.bundle_name(index)) for index in indices[:most]]

        story = explain(bundles("failed", MAX_BUNDLES_READ) + bundles("errored", 1))
        if sum(each.outcome == "failed" for each in trials.metrics.values()) > MAX_BUNDLES_READ:
            story = f"Of the first {MAX_BUNDLES_READ} that failed:\n{story}"
        return f"{entry.task_id}: {self.headline}\n\n{story}".rstrip()

    def properties(self) -> list[tuple[str, object]]:
        entry, ruling = self.trials.slot.entry, self.trials.ruling
        summary = summarize([TaskTrials(entry.runs, list(self.trials.metrics.values()))])
        return [
            ("tooltrace_task", entry.task_id),
            ("tooltrace_agent", entry.agent),
            *summary.properties("tooltrace_"),
            *([("tooltrace_gate", ruling.verdict)] if ruling and ruling.verdict else ()),
        ]

    def end_test(self) -> None:
        """Raise whatever makes pytest show this verdict."""
        __tracebackhide__ = True
        if self.outcome == "stopped":
            pytest.skip(f"{STOPPED}: {self.headline}")
        if self.outcome == "tolerated":
            pytest.xfail(self.headline)
        if self.outcome == "failed":
            pytest.fail(self.explanation(), pytrace=False)


def judge(batch: Trials) -> Verdict:
    entry, trials, ruling = batch.slot.entry, list(batch.metrics.values()), batch.ruling
    passed, failed, errored = (_count(trials, outcome) for outcome in ("passed", "failed", "errored"))
    measured, cancelled = passed + failed, entry.runs - passed - failed - errored
    stop = batch.worker.coordinator.stopped
    if measured and stop and stop.reason == "decided":  # The rest were not needed.
        cancelled = 0
    rest = "".join(f", {count} {name}" for name, count in (("errored", errored), ("cancelled", cancelled)) if count)
    if not measured and (cancelled or (stop and stop.reason == "fatal")):  # That is told once for all.
        return Verdict(batch, "stopped", f"not measured{rest}")
    headline = f"{passed} of {counted(measured, 'trial')} passed{rest}" if measured else f"not measured{rest}"
    if any(trial.party == "recording" for trial in trials):
        return Verdict(batch, "failed", f"{headline} (a replay needs every trial's recording)")
    if ruling and ruling.verdict == "regressed":
        return Verdict(batch, "failed", f"regressed: {ruling.detail}")
    if ruling and ruling.verdict == "unmeasured":
        return Verdict(batch, "failed", f"{headline}, though the baseline measured it")
    needed = 1.0 if entry.min_pass_rate is None else entry.min_pass_rate
    if not measured or passed / measured < needed:
        if entry.min_pass_rate or not batch.worker.settings.is_gated:
            return Verdict(batch, "failed", headline + f" (needs {percent(needed)})" * bool(measured))
        suspicion = f"; it may have regressed: {ruling.detail}" if ruling and ruling.verdict == "suspect" else ""
        return Verdict(batch, "tolerated", f"{headline}; the suite's gate decides{suspicion}")
    return Verdict(batch, "stopped" if cancelled else "passed", headline)


def _count(trials: list[TrialMetrics], outcome: str) -> int:
    return sum(trial.outcome == outcome for trial in trials)
