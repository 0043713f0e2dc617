"""A window of runs, ingested or swept, with what each run stands for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, fsum
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.results.bundles.normalize import task_revision
from tooltrace_pytest.results.bundles.plans import COVERAGE_FLOOR
from tooltrace_pytest.results.loader import find_bundles, verified_bundles
from tooltrace_pytest.results.sides import TaskRecord
from tooltrace_pytest.results.stats.weights import WeightedMean, estimate_rate
from tooltrace_pytest.results.trial_metrics import TrialMetrics


class Run(NamedTuple):
    figures: TrialMetrics
    weight: float = 1.0
    largest_weight: float = 1.0

    def value(self, field: str) -> float | None:
        """Behaviour needs no verdict, but says nothing of the agent in a trial that broke or was cut off."""
        figures = self.figures
        if field == "success":
            return figures.outcome == "passed" if figures.measured else None
        found: float | None = getattr(figures, field)
        return found if figures.measured or figures.outcome == "unscored" else None


class RateEstimate(BaseModel):
    """Of the traffic, not of the sample."""

    rate: float | None
    """None unless 90% of the traffic has a verdict: that a run has none is seldom chance."""
    ci_low: float | None
    ci_high: float | None
    coverage: float
    rate_low: float
    """The rate if every run without a verdict had failed; `rate_high`, if every one had passed."""
    rate_high: float


@dataclass
class Window:
    tasks: dict[tuple[str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))
    """By id, and by fingerprint or version."""
    policies: set[str | None] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)
    damaged: list[Damage] = field(default_factory=list)
    copies: int = 0
    """Replays, regraded trials and an experiment's variants, which say nothing new of ordinary runs."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        window, paths = cls(), find_bundles([folder])
        runs, regraded = {}, set()
        for bundle in verified_bundles(paths, window.damaged, whole=False):
            if bundle.result.confirmation:
                continue
            result = bundle.result
            sampling = result.ingested.sampling if result.ingested else None
            weights = (sampling.weight, sampling.largest_weight) if sampling else ()
            task = result.task_id, task_revision(result)
            runs[bundle.path.name] = task, Run(TrialMetrics.of(result), *weights)
            regraded.add(result.rescored_from)
            window.policies.add(sampling.policy if sampling else None)
            window.agents.add(result.agent)
        if not runs:
            raise BundleError(f"every bundle in {folder} is damaged, such as {window.damaged[0].bundle}")
        for name, (task, run) in runs.items():
            is_reused = run.figures.reuse and run.figures.reuse.reused
            if name in regraded or run.figures.replayed or run.figures.altered or is_reused:
                window.copies += 1
            else:
                window.tasks[task].append(run)
        if not window.tasks:
            raise UsageError(f"{folder} holds only replays or altered tasks, which say nothing of ordinary runs")
        return window

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.tasks.values() for run in runs]

    def traffic(self, *outcomes: str) -> float:
        """How many runs the window stands for: in all, or with these outcomes."""
        return fsum(run.weight for run in self.runs if not outcomes or run.figures.outcome in outcomes)

    def estimate_rate(self) -> RateEstimate:
        runs, total = self.runs, self.traffic()
        measured = [run for run in runs if run.figures.measured]
        coverage = self.traffic("passed", "failed") / total
        rate = low = high = None
        if coverage >= COVERAGE_FLOOR:
            passed = [run.figures.outcome == "passed" for run in measured]
            rate, low, high = estimate_rate(passed, [run.weight for run in measured], _largest_weight(runs))
        least = self.traffic("passed") / total if rate is None else rate * coverage
        most = least + (1 - coverage)
        return RateEstimate(rate=rate, ci_low=low, ci_high=high, coverage=coverage, rate_low=least, rate_high=most)


def task_record(runs: Sequence[Run], field: str) -> TaskRecord:
    """One metric of one task, as the gate takes it. Runs that lack a value leave the same share unmeasured."""
    known = [(value, run.weight) for run in runs if (value := run.value(field)) is not None]
    total, largest = fsum(run.weight for run in runs), _largest_weight(runs)
    if not known:
        return TaskRecord(None, None, ceil(total / largest - 1e-9), {})
    values, weights = zip(*known, strict=True)
    sample = WeightedMean.of(values, weights, largest).as_sample()
    return TaskRecord(None, None, ceil(sample.n * total / fsum(weights) - 1e-9), {field: sample})


def _largest_weight(runs: Sequence[Run]) -> float:
    return max(max(run.weight, run.largest_weight) for run in runs)
