"""`tooltrace drift`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.text import clip, counted, one_line, percent
from tooltrace_pytest.extras.production.windows import RateEstimate, Window, known_values, task_record
from tooltrace_pytest.results.comparison import REGRESSION_EXIT
from tooltrace_pytest.results.comparison_text import metric_table
from tooltrace_pytest.results.metrics import METRICS
from tooltrace_pytest.results.stats.weights import WeightedMean
from tooltrace_pytest.results.verdicts import MetricVerdict, judge_movement

WATCHED = [METRICS[name] for name in ("success_rate", "steps", "failed_tool_calls", "tokens_per_run", "wall_ms")]


class WindowSummary(BaseModel):
    runs: int
    traffic: float
    """How many runs they stand for."""
    estimate_rate: RateEstimate
    means: dict[str, float | None]
    agents: list[str]
    damaged: list[Damage]

    @classmethod
    def of(cls, window: Window) -> Self:
        runs, means = window.runs, {}
        for metric in WATCHED[1:]:
            values, weights = known_values(runs, metric.field)
            means[metric.name] = WeightedMean.of(values, weights, 1).mean if values else None
        return cls(
            runs=len(runs),
            traffic=window.traffic(),
            estimate_rate=window.estimate_rate(),
            means=means,
            agents=sorted(window.agents),
            damaged=window.damaged,
        )

    def line(self) -> str:
        size = counted(self.runs, "run") + f", standing for about {self.traffic:,.0f}" * (self.traffic != self.runs)
        found = self.estimate_rate
        if found.rate is not None and found.ci_low is not None and found.ci_high is not None:
            rate = f"success {percent(found.rate)} (95% interval {percent(found.ci_low)} to {percent(found.ci_high)})"
        elif found.coverage:
            rate = f"success between {percent(found.rate_low)} and {percent(found.rate_high)}"
        else:
            return f"{size}; none has a verdict, so success is not measured"
        return f"{size}; {rate}" + f"; {percent(1 - found.coverage)} have no verdict" * (found.coverage < 1)


class ErrorBudget(BaseModel):
    """Its counts are weighted, so they are of the whole traffic and not of the sample."""

    objective: float
    allowed_failures: float
    failures: float | None
    """None when no run has a verdict, as `remaining` and `exhausted` then are."""
    remaining: float | None
    exhausted: bool | None
    """More have failed than the objective allows."""
    unmeasured: float
    """Each of these that failed is one fewer remaining."""

    @classmethod
    def of(cls, window: Window, objective: float) -> Self:
        measured, allowed = window.traffic("passed", "failed"), round((1 - objective) * window.traffic(), 6)
        failures = window.traffic("failed") if measured else None
        return cls(
            objective=objective,
            allowed_failures=allowed,
            failures=failures,
            remaining=None if failures is None else round(allowed - failures, 6),
            exhausted=None if failures is None else failures > allowed,
            unmeasured=window.traffic() - measured,
        )

    def line(self) -> str:
        start = f"error budget at {self.objective * 100:g}%: {_rounded(self.allowed_failures)} failures allowed"
        if self.failures is None or self.remaining is None:
            return f"{start}, and no run has a verdict"
        left = f"overspent by {_rounded(-self.remaining)}" if self.exhausted else f"{_rounded(self.remaining)} left"
        doubt = f", if none of the {_rounded(self.unmeasured)} without a verdict failed"
        return f"{start}, {_rounded(self.failures)} used, {left}{doubt * bool(self.unmeasured and not self.exhausted)}"


def _rounded(count: float) -> str:
    return f"{count:,.1f}".removesuffix(".0")


class Drift(Answer):
    drifted: bool | None = None
    """Some metric moved, for better or worse. None without a baseline, as `silent_decay` then is."""
    regressed: bool = False
    silent_decay: bool | None = None
    """Behaviour worsened, and the success rate does not show it."""
    metrics: list[MetricVerdict] = Field([])
    baseline: WindowSummary | None = None
    current: WindowSummary
    error_budget: ErrorBudget | None = None
    notes: list[str] = Field([])

    def lines(self) -> Iterator[str]:
        if self.baseline:
            yield self._title()
            yield f"baseline: {self.baseline.line()}"
        yield f"current: {self.current.line()}"
        if self.metrics:
            yield from metric_table(self.metrics)
        else:
            means = self.current.means.items()
            yield ", ".join(f"{name} {METRICS[name].show(mean)}" for name, mean in means if mean is not None)
        if self.error_budget:
            yield self.error_budget.line()
        notes = [f"{row.metric}: {row.note}" for row in self.metrics if row.note and row.verdict != "not_measured"]
        yield from (one_line(note, 500) for note in (*notes, *self.notes))

    def _title(self) -> str:
        def named(*verdicts: str) -> str:
            return ", ".join(row.metric for row in self.metrics if row.verdict in verdicts)

        if self.silent_decay:
            return f"silent_decay: {named('regressed')} worsened, and the success rate does not show it"
        if self.drifted:
            return f"drifted: {named('regressed', 'improved')} moved"
        inconclusive = named("inconclusive")
        return "no drift is established" + f", and none is ruled out in {inconclusive}" * bool(inconclusive)

    def notices(self) -> list[str]:
        damaged = [each for window in (self.baseline, self.current) if window for each in window.damaged]
        return [f"left out {each.bundle}: {each.problem}" for each in damaged]

    def exit_code(self) -> int:
        if self.regressed or (self.error_budget and self.error_budget.exhausted):
            return REGRESSION_EXIT
        return 5 if self.notices() else 0


def drift(current: Path, baseline: Path | None = None, objective: float | None = None) -> Drift:
    if objective is not None and not 0 < objective <= 1:
        raise UsageError(f"--objective is a success rate above 0 and at most 1, such as 0.99; found {objective:g}")
    return drift_between(Window.read(baseline) if baseline else None, Window.read(current), objective)


def drift_between(old: Window | None, new: Window, objective: float | None = None) -> Drift:
    answer = Drift(
        current=WindowSummary.of(new),
        error_budget=None if objective is None else ErrorBudget.of(new, objective),
        notes=list(_notes(old, new)),
    )
    if old:
        answer.baseline, answer.metrics = WindowSummary.of(old), _verdicts(old, new)
        worse = {row.metric for row in answer.metrics if row.verdict == "regressed"}
        answer.regressed, answer.silent_decay = bool(worse), bool(worse) and "success_rate" not in worse
        answer.drifted = any(row.verdict in ("regressed", "improved") for row in answer.metrics)
    return answer


def _verdicts(old: Window, new: Window) -> list[MetricVerdict]:
    shared = sorted(old.tasks.keys() & new.tasks.keys())
    if not shared:
        was, now = (clip(", ".join(sorted({name for name, _ in each.tasks})), 200) for each in (old, new))
        raise UsageError(f"no task is the same in both windows: the baseline has {was}, and the current one {now}")
    pairs = {
        metric: [
            (task_record(old.tasks[task], metric.field), task_record(new.tasks[task], metric.field)) for task in shared
        ]
        for metric in WATCHED
    }
    rows = judge_movement(pairs)
    for metric, row in zip(WATCHED, rows, strict=True):
        counts = [
            [run.value(metric.field) is not None for task in shared for run in each.tasks[task]] for each in (old, new)
        ]
        row.baseline_n, row.current_n = map(sum, counts)
        if row.delta is None and row.verdict == "inconclusive":
            row.baseline = row.current = None  # Those that have a value are too few to speak for the rest.
            row.note = "too little of the traffic has a value for it"
        elif row.runs_to_settle and old.policies | new.policies != {None}:
            row.note = f"about {row.runs_to_settle:,} traces kept at the lowest rate, in each window, would settle it"
    return rows


def _notes(old: Window | None, new: Window) -> Iterator[str]:
    for name, window in (("baseline", old), ("current", new)):
        if window and len(window.policies) > 1:
            yield f"the {name} window was sampled in {len(window.policies)} ways; each run has its own weight"
        if window and len(window.agents) > 1:
            yield f"the {name} window pools {len(window.agents):,} agents, so a change in their mix shows as drift"
        if window and window.left_out:
            trials = counted(window.left_out, "trial")
            yield f"left out of the {name} window: {trials} replayed, altered by an experiment, or since graded again"
    if old is None:
        yield "give --baseline to see whether any of this has moved"
    elif apart := sorted({name for name, _ in old.tasks.keys() ^ new.tasks.keys()}):
        yield f"not compared, since they changed or are in one window only: {', '.join(apart)}"
