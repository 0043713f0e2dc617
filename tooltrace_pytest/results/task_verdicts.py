"""One task against its own baseline: whether it has regressed, and whether more trials of it would tell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import fsum, sqrt
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.text import counted
from tooltrace_pytest.results.bundles.plans import MAX_CONFIRM_RUNS
from tooltrace_pytest.results.flips import FlipRuling, rule_on_flips
from tooltrace_pytest.results.metrics import METRICS, Metric
from tooltrace_pytest.results.pairing import changes_in_success
from tooltrace_pytest.results.sides import TaskRecord
from tooltrace_pytest.results.stats.exact import Counts, fisher_p, is_beyond_chance
from tooltrace_pytest.results.stats.multiplicity import FLIPS_ALPHA, TASKS_ALPHA
from tooltrace_pytest.results.trial_metrics import TrialMetrics

EXPLOSION = 3
"""How many times its usual effort a task must take."""

_WEIGHTS = {"success_rate": 6, "limit_rate": 1, "effort": 2}
_EFFORTS = ("cost_per_run", "tokens_per_run", "steps")
_LEAST_RISE = 0.1 - 1e-9
_FIRST_LOOK, _LAST_LOOK = 0.2, 0.5
"""Their shares of a task's error. The looks between them share the rest."""
_WORTH_A_LOOK = 0.15
_WORTH_A_ROUND = 0.02  # In a sequential sweep, a suspect keeps every task running.
_WORTH_NAMING = 0.01
_PESSIMISM = 1.5
_LEAST_FALLS = 2
_REPEATS_FOR_A_RUN = 5  # A repeat asks no model, so a task may have more of those than of live trials.
_JUDGED_FIELDS = {"success", "limited", *(METRICS[name].field for name in _EFFORTS)}

Trials = Sequence[TrialMetrics]


class TaskVerdict(BaseModel):
    """Only a task that looked worse has one."""

    task_id: str
    verdict: Literal["regressed", "unmeasured", "suspect", "cleared"]
    """A suspect looks worse, and its trials do not settle it. One that is cleared did, until it ran again."""
    metric: str
    baseline: float | None
    current: float | None
    """Over the planned trials alone."""
    confirmation_runs: int
    detail: str

    @property
    def is_red(self) -> bool:
        return self.verdict in ("regressed", "unmeasured")


class Ruling(NamedTuple):
    verdict: TaskVerdict | None
    wanted: int = 0
    """The number of confirmation trials that the task should have in all, if it needs more than it has."""
    follows: tuple[tuple[int, bool], ...] = ()
    """If it is paired, for each of those that it lacks: the baseline's trial to follow, and whether as a repeat."""


class _Test(NamedTuple):
    metric: Metric
    weight: float
    baseline: float
    tally: Callable[[Trials, int], Counts]
    """From the trials that ran, and the number that should have."""
    value: Callable[[TrialMetrics], float | None]


@dataclass(frozen=True)
class TaskRule:
    """A task's error is fixed by the baseline and the plan, so any shard or worker gives the same verdict."""

    metrics: Sequence[Metric]
    tasks: int
    """All those of the baseline, for every agent."""
    confirm_runs: int = 0
    rounds: int = 1
    """A sequential gate looks at the planned trials so many times."""

    @cached_property
    def looks(self) -> list[tuple[int, float]]:
        """The confirmation trials before each look, and the chance of a false alarm that the look may spend."""
        alpha, most = TASKS_ALPHA / self.tasks, self.confirm_runs
        if not most:
            return [(0, alpha / self.rounds)]
        between = [extra for extra in (2, *(5 * 2**power for power in range(20))) if extra < most]
        rest = alpha * (1 - _FIRST_LOOK - _LAST_LOOK)
        return [
            (0, alpha * _FIRST_LOOK / self.rounds),
            *((extra, rest / len(between)) for extra in between),
            (most, alpha * _LAST_LOOK + (0 if between else rest)),
        ]

    def rule_on(self, task_id: str, old: TaskRecord, new: TaskRecord) -> Ruling:
        """Of the two ways to settle a paired task, those that ask no model come first."""
        repeats = [trial for trial in new.confirmations if trial.reuse and trial.reuse.is_repeat]
        others = [trial for trial in new.confirmations if not (trial.reuse and trial.reuse.is_repeat)]
        if new.unchanged and all(name in new.unchanged for name in _JUDGED_FIELDS & {*old.samples, *new.samples}):
            return Ruling(None)
        verdict, wanted, _ = self._by_counts(task_id, old, new._replace(confirmations=others))
        if not new.is_paired:
            return Ruling(verdict, wanted)
        follows = tuple((new.planned + extra, False) for extra in range(len(others), wanted))
        is_free = follows and new.planned + wanted <= old.planned
        if flips := self._by_flips(new, repeats):
            if (verdict and verdict.is_red) or is_free:
                flips = flips._replace(wanted=(), verdict="regressed" if verdict and verdict.is_red else "suspect")
            elif flips.wanted or flips.verdict == "regressed":
                verdict, follows = None, tuple((position, True) for position in flips.wanted)
            verdict = _with_flips(verdict, flips, task_id, old, new)
        elif verdict is None and "success_rate" in self._weights and _has_only_fallen(new):
            verdict = _verdict(task_id, old, new, 0, _rate_test(METRICS["success_rate"], 1, old, new), "suspect")
        return Ruling(verdict, len(new.confirmations) + len(follows) if follows else 0, follows)

    def _by_flips(self, new: TaskRecord, repeats: Trials) -> FlipRuling | None:
        fall = -sum(change for _, change in changes_in_success(new.trials)) / new.planned
        if "success_rate" not in self._weights or fall < _LEAST_RISE:
            return None
        most = min(_REPEATS_FOR_A_RUN * self.confirm_runs, MAX_CONFIRM_RUNS - self.confirm_runs)
        return rule_on_flips(new.trials, repeats, FLIPS_ALPHA / self.tasks / self.rounds, most)

    def _by_counts(self, task_id: str, old: TaskRecord, new: TaskRecord) -> Ruling:
        """Goes through the looks in order, so trials beyond the one that settled it change nothing."""
        if not old.measured:
            return Ruling(None)
        tests, doubted = list(self._tests(old, new)), None
        screen = _WORTH_A_ROUND if new.planned < self.rounds else _WORTH_A_LOOK
        for position, (extra, alpha) in enumerate(self.looks):
            trials = [*new.trials, *new.confirmations[:extra]]
            verdict = partial(_verdict, task_id, old, new, extra)
            following = self.looks[position + 1][0] if position + 1 < len(self.looks) else 0
            if not new.measured and not any(trial.measured for trial in trials):
                if extra or not following or len(new.confirmations) < following:
                    return Ruling(_unmeasured(task_id, old, new, extra), 0 if extra else following)
                continue
            worse = [(t, c) for t in tests if (c := t.tally(trials, new.planned + extra)).rise >= _LEAST_RISE]
            worse.sort(key=lambda pair: fisher_p(pair[1]))
            for test, counts in worse:
                if _accuses(test, counts, alpha):
                    return Ruling(verdict(test, "regressed"))
            promising = [
                test for test, counts in worse if following and self._could_accuse(test, counts, extra, screen)
            ]
            if not promising:
                break
            doubted = promising[0]
            if len(new.confirmations) < following:
                return Ruling(verdict(doubted, "suspect"), following)
        for test, counts in worse:
            if fisher_p(counts) <= _WORTH_NAMING or _is_reversal(counts):
                return Ruling(verdict(test, "suspect"))
        return Ruling(verdict(doubted, "cleared") if doubted else None)

    def _could_accuse(self, test: _Test, counts: Counts, extra: int, screen: float) -> bool:
        """Whether the last look would, if the trials up to it went somewhat worse than these.

        Giving up on a task can only prevent an alarm, so this rule sets the cost and the power, and not the error.
        """
        if fisher_p(counts) > screen and not _is_reversal(counts):
            return False
        rate, left = counts.new_bad / counts.new_n, self.confirm_runs - extra
        rate = min(1.0, rate + _PESSIMISM * sqrt(rate * (1 - rate) / counts.new_n))
        at_the_end = counts._replace(new_bad=counts.new_bad + round(rate * left), new_n=counts.new_n + left)
        return _accuses(test, at_the_end, self.looks[-1][1])

    @cached_property
    def _weights(self) -> dict[str, float]:
        kinds = {"effort" if metric.name in _EFFORTS else metric.name for metric in self.metrics} & _WEIGHTS.keys()
        return {kind: _WEIGHTS[kind] / sum(map(_WEIGHTS.__getitem__, kinds)) for kind in kinds}

    @cached_property
    def _efforts(self) -> list[Metric]:
        return [METRICS[name] for name in _EFFORTS if METRICS[name] in self.metrics]

    def _tests(self, old: TaskRecord, new: TaskRecord) -> Iterator[_Test]:
        weights = self._weights
        if "success_rate" in weights:
            yield _rate_test(METRICS["success_rate"], weights["success_rate"], old, new)
        if "limit_rate" in weights and "limited" in old.samples:
            yield _rate_test(METRICS["limit_rate"], weights["limit_rate"], old, new)
        for metric in self._efforts:  # They move together, so only the most telling is tested.
            if metric.field in new.samples and (before := old.samples.get(metric.field)) and before.high:
                yield _effort_test(metric, weights["effort"], old)
                break


def _rate_test(metric: Metric, weight: float, old: TaskRecord, new: TaskRecord) -> _Test:
    """An unmeasured trial counts as bad in the baseline and as good now, so that an outage accuses no task."""
    field, is_success = metric.field, metric.field == "success"

    def value(trial: TrialMetrics) -> float | None:
        return trial.outcome == "passed" if is_success else trial.limited

    before, now = old.samples[field], new.samples.get(field)
    old_good = round(before.total if is_success else before.n - before.total)
    planned_bad = round(now.n - now.total if is_success else now.total) if now else 0

    def tally(trials: Trials, due: int) -> Counts:
        more = sum(trial.measured and value(trial) == (not is_success) for trial in trials[len(new.trials) :])
        return Counts(old.planned - old_good, old.planned, planned_bad + more, due)

    return _Test(metric, weight, before.mean, tally, value)


def _effort_test(metric: Metric, weight: float, old: TaskRecord) -> _Test:
    """A trial is bad if it took more than any in the baseline. That is a test of ranks, so no long tail can fool it."""
    field, every = metric.field, old.samples[metric.field]
    passes = old.of_passes(field)
    usual = passes or every
    bar = max(every.high, EXPLOSION * usual.mean)

    def value(trial: TrialMetrics) -> float | None:
        """Where the baseline has no pass to compare with, finishing is not held against the agent."""
        return getattr(trial, field) if passes or trial.outcome == "failed" else None

    def tally(trials: Trials, due: int) -> Counts:
        values = [each for trial in trials if trial.measured and (each := value(trial)) is not None]
        has_exploded = fsum(values) >= EXPLOSION * usual.mean * len(values)
        return Counts(0, every.n, sum(each > bar for each in values) if has_exploded else 0, due)

    return _Test(metric, weight, usual.mean, tally, value)


def _accuses(test: _Test, counts: Counts, alpha: float) -> bool:
    return is_beyond_chance(counts, alpha * test.weight, binomial=test.metric.is_rate)


def _is_reversal(counts: Counts) -> bool:
    return counts.old_bad == 0 and counts.new_bad == counts.new_n


def _verdict(
    task_id: str,
    old: TaskRecord,
    new: TaskRecord,
    extra: int,
    test: _Test,
    verdict: Literal["regressed", "suspect", "cleared"],
) -> TaskVerdict:
    metric = test.metric

    def mean_of(trials: Trials) -> tuple[float | None, int]:
        values = [each for trial in trials if trial.measured and (each := test.value(trial)) is not None]
        return (fsum(values) / len(values) if values else None), len(values)

    def told(mean: float | None, n: int) -> str:
        if mean is None:
            return "not measured"
        return f"{round(mean * n):,} of {n:,}" if metric.is_rate else f"{metric.show(mean)} over {counted(n, 'trial')}"

    sample = new.samples.get(metric.field)
    current, n = (sample.mean, sample.n) if metric.is_rate and sample else mean_of(new.trials)
    before = old.samples[metric.field] if metric.is_rate else old.of_passes(metric.field) or old.samples[metric.field]
    detail = f"{metric.name} {told(test.baseline, before.n)} in the baseline, {told(current, n)} now"
    if extra:
        detail += f", and {told(*mean_of(new.confirmations[:extra]))} when run again"
    return TaskVerdict(
        task_id=task_id,
        verdict=verdict,
        metric=metric.name,
        baseline=test.baseline,
        current=current,
        confirmation_runs=extra,
        detail=detail,
    )


def _has_only_fallen(task: TaskRecord) -> bool:
    """The tasks that a change did not reach clear the suite so easily that one which it broke could hide among them."""
    changes = [change for _, change in changes_in_success(task.trials) if change]
    return not task.passed and len(changes) >= _LEAST_FALLS


def _with_flips(
    verdict: TaskVerdict | None, flips: FlipRuling, task_id: str, old: TaskRecord, new: TaskRecord
) -> TaskVerdict:
    """`verdict` is that of the counts, if it stands. It is raised to a suspect by flips that are not flaky."""
    if verdict is None:
        test = _rate_test(METRICS["success_rate"], 1, old, new)
        verdict = _verdict(task_id, old, new, 0, test, "cleared" if flips.verdict == "flaky" else flips.verdict)
    elif verdict.verdict == "cleared" and flips.verdict != "flaky":
        verdict.verdict = "suspect"
    verdict.confirmation_runs += flips.repeats
    verdict.detail += f"; {counted(len(flips.flips), 'trial')} failed on the replies that passed in the baseline"
    if flips.verdict == "flaky":
        verdict.detail += ", but not every time, so a tool or a check is flaky"
    elif flips.repeats:
        verdict.detail += f", as did {counted(flips.repeats, 'repeat')}"
    if cause := next((each.reuse.cause for each in flips.flips if each.reuse), None):
        verdict.detail += f": {cause}"
    return verdict


def _unmeasured(task_id: str, old: TaskRecord, new: TaskRecord, extra: int) -> TaskVerdict:
    return TaskVerdict(
        task_id=task_id,
        verdict="unmeasured",
        metric="success_rate",
        baseline=old.samples["success"].mean,
        current=None,
        confirmation_runs=extra,
        detail=f"the baseline measured it, and now none of {counted(new.planned + extra, 'trial')} was measured",
    )
