"""A window of runs, ingested or swept, each with its sampling weight."""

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
    metrics: TrialMetrics
    weight: float = 1.0
    largest_weight: float = 1.0

    def value(self, field: str) -> float | None:
        """Only success needs a verdict. A trial that errored or was cancelled has no value for any field."""
        metrics = self.metrics
        if field == "success":
            return metrics.outcome == "passed" if metrics.measured else None
        found: float | None = getattr(metrics, field)
        return found if metrics.measured or metrics.outcome == "unscored" else None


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
    left_out: int = 0
    """How many are replays, regraded trials or an experiment's variants, which say nothing new of ordinary runs."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        window, paths = cls(), find_bundles([folder])
        runs, regraded = {}, set()
        for bundle in verified_bundles(paths, window.damaged, whole=False):
            if (result := bundle.result).confirmation:
                continue
            sampling = result.ingested.sampling if result.ingested else None
            weights = (sampling.weight, sampling.largest_weight) if sampling else ()
            task, policy = (result.task_id, task_revision(result)), sampling.policy if sampling else None
            runs[bundle.path.name] = task, result.agent, policy, Run(TrialMetrics.of(result), *weights)
            regraded.add(result.rescored_from)
        if len(window.damaged) == len(paths):
            raise BundleError(f"every bundle in {folder} is damaged, such as {window.damaged[0].bundle}")
        for name, (task, agent, policy, run) in runs.items():
            is_reused = run.metrics.reuse and run.metrics.reuse.reused
            if name in regraded or run.metrics.replayed or run.metrics.altered or is_reused:
                window.left_out += 1
            else:
                window.tasks[task].append(run)
                window.agents.add(agent)
                window.policies.add(policy)
        if not window.tasks:
            raise UsageError(f"{folder} holds only replays, altered tasks or a gate's reruns, and no ordinary run")
        return window

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.tasks.values() for run in runs]

    def traffic(self, *outcomes: str) -> float:
        """How many runs the window stands for: in all, or with these outcomes."""
        return fsum(run.weight for run in self.runs if not outcomes or run.metrics.outcome in outcomes)

    def estimate_rate(self) -> RateEstimate:
        runs, total = self.runs, self.traffic()
        measured = [run for run in runs if run.metrics.measured]
        coverage = self.traffic("passed", "failed") / total
        rate = low = high = None
        if coverage >= COVERAGE_FLOOR:
            passed = [run.metrics.outcome == "passed" for run in measured]
            rate, low, high = estimate_rate(passed, [run.weight for run in measured], _largest_weight(runs))
        least = self.traffic("passed") / total if rate is None else rate * coverage
        most = least + (1 - coverage)
        return RateEstimate(rate=rate, ci_low=low, ci_high=high, coverage=coverage, rate_low=least, rate_high=most)


def known_values(runs: Sequence[Run], field: str) -> tuple[list[float], list[float]]:
    """The values and the weights of the runs that have a value."""
    known = [(value, run.weight) for run in runs if (value := run.value(field)) is not None]
    return [value for value, _ in known], [weight for _, weight in known]


def task_record(runs: Sequence[Run], field: str) -> TaskRecord:
    """One metric of one task, as the gate takes it. Runs that lack a value leave the same share unmeasured."""
    values, weights = known_values(runs, field)
    total, largest = fsum(run.weight for run in runs), _largest_weight(runs)
    if not values:
        return TaskRecord(None, None, ceil(total / largest - 1e-9), {})
    sample = WeightedMean.of(values, weights, largest).as_sample()
    return TaskRecord(None, None, ceil(sample.n * total / fsum(weights) - 1e-9), {field: sample})


def _largest_weight(runs: Sequence[Run]) -> float:
    return max(max(run.weight, run.largest_weight) for run in runs)
