"""Each metric's verdict: the one rule behind `pr-report`, the pytest gate and the sequential gate."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from math import ceil, exp, log
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.text import counted
from tooltrace_pytest.results.metrics import METRICS, Direction, Metric, own_score
from tooltrace_pytest.results.sides import TaskRecord
from tooltrace_pytest.results.stats.differences import Difference
from tooltrace_pytest.results.stats.distributions import solve
from tooltrace_pytest.results.stats.intervals import Z_95, mean
from tooltrace_pytest.results.stats.multiplicity import ALPHA, FLIPS_ALPHA, SUITE_ALPHA, critical_value
from tooltrace_pytest.results.stats.power import Z_POWER
from tooltrace_pytest.results.stats.samples import Sample, filled
from tooltrace_pytest.results.strata import Pairs, by_outcome

Verdict = Literal["regressed", "improved", "no_change_detected", "inconclusive", "not_measured"]

_ROUNDING = 1 - 1e-9  # 0.9 - 0.8 must reach 0.1.
_MOST_TRIALS = 10**7
_FEWEST_VALUES = 3  # With two on a side, an unchanged agent can raise the alarm one time in sixteen.
_PASSES_SHARE = 0.2  # Of an effort's chance of a false alarm.


class MetricVerdict(BaseModel):
    metric: str
    direction: Direction
    baseline: float | None
    current: float | None
    delta: float | None = None
    delta_ci95: tuple[float, float] | None = None
    """For this suite. It spans the best and the worst case for unmeasured trials, and allows for every look."""
    minimum_effect: float | None = None
    baseline_n: int
    current_n: int
    verdict: Verdict
    runs_to_settle: int | None = None
    """Trials of each task, on each side."""
    note: str = ""

    @property
    def definition(self) -> Metric:
        return METRICS.get(self.metric) or own_score(self.metric, self.direction)


class Evidence(NamedTuple):
    """What the trials say of one metric."""

    metric: Metric
    measured: Difference
    best: Difference
    worst: Difference
    tasks: int
    missing: int

    @property
    def margin(self) -> float:
        return self.metric.margin(self.measured.before)

    def verdict(self, z_alarm: float, z_clear: float) -> Verdict:
        harm, reach = self.metric.harm, self.margin * _ROUNDING
        if harm(self.best.delta) >= reach and min(map(harm, self.best.interval(z_alarm))) > 0:
            return "regressed"
        if harm(self.worst.delta) <= -reach and max(map(harm, self.worst.interval(z_alarm))) < 0:
            return "improved"
        most = max(map(harm, self.worst.interval(z_clear)))
        return "no_change_detected" if most < reach or most <= 0 else "inconclusive"

    def interval(self, z: float) -> tuple[float, float]:
        ends = (*self.best.interval(z), *self.worst.interval(z))
        return min(ends), max(ends)

    def if_complete(self, difference: Difference) -> "Evidence":
        return self._replace(best=difference, worst=difference)


class _Case(NamedTuple):
    """What one metric is judged on."""

    metric: Metric
    pairs: Pairs
    evidence: Evidence | None
    z_alarm: float
    z_clear: float
    passes_only: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.evidence is None:
            return _unjudged(self.pairs, self.metric).verdict
        return self.evidence.verdict(self.z_alarm, self.z_clear)

    @property
    def margins_worse(self) -> float:
        known = self.evidence
        return self.metric.harm(known.measured.delta) / known.margin if known and known.margin else 0.0


def judge(pairs: Pairs, metrics: Sequence[Metric], looks: int = 1, agents: int = 1) -> list[MetricVerdict]:
    """`agents` share the chance of a false alarm."""
    rows = []
    for metric, alike, evidence, z_alarm, z_clear, passes_only in _cases(pairs, metrics, looks, agents):
        row = _explained(alike, evidence, z_alarm, z_clear, looks) if evidence else _unjudged(alike, metric)
        if passes_only:
            row.note = "; ".join(filter(None, ["of the passes alone, since cheaper failures hid it", row.note]))
        elif not alike and any(_samples(pairs, metric, 0)):
            row.verdict, row.note = "inconclusive", "no task has passes to compare on both sides"
        if row.verdict == "inconclusive" and _is_unchanged(pairs, metric):
            row.verdict, row.delta, row.runs_to_settle, row.note = "no_change_detected", 0.0, None, ""
        rows.append(row)
    return rows


def _is_unchanged(pairs: Pairs, metric: Metric) -> bool:
    """Every trial followed its recording to the end, and gave the same value or again none."""
    return all(
        metric.field in new.unchanged or (new.unchanged and metric.field not in {*old.samples, *new.samples})
        for old, new in pairs
    )


def judge_movement(pairs: Mapping[Metric, Pairs]) -> list[MetricVerdict]:
    """Over all trials, where a change for the better is an alarm too, so both directions share the 5%."""
    evidence = {metric: _evidence(pairs[metric], metric) for metric in pairs}
    z_alarm = critical_value(max(1, 2 * sum(map(bool, evidence.values()))))
    return [
        _explained(pairs[metric], each, z_alarm, Z_95, 1) if each else _unjudged(pairs[metric], metric)
        for metric, each in evidence.items()
    ]


def bare_verdicts(pairs: Pairs, metrics: Sequence[Metric], looks: int = 1, agents: int = 1) -> list[Verdict]:
    """Those of `judge`, without the work of explaining them."""
    return [case.verdict for case in _cases(pairs, metrics, looks, agents)]


def _cases(pairs: Pairs, metrics: Sequence[Metric], looks: int, agents: int) -> Iterator[_Case]:
    """Any metric can raise the alarm, so they share its chance. An all-clear needs every one, so each has the whole.

    Effort is judged on the passes alone where cheaper failures pull it down, so that giving up early earns nothing.
    """
    strata = {metric: by_outcome(pairs, metric.field) for metric in metrics if metric.is_effort}
    alike = {metric: [*chain(*strata[metric])] if metric.is_effort else pairs for metric in metrics}
    evidence = {metric: _evidence(alike[metric], metric, tasks=len(pairs)) for metric in metrics}
    alpha = SUITE_ALPHA - FLIPS_ALPHA * any(new.is_paired for _, new in pairs)
    parts = max(1, sum(metric.weight for metric in metrics if evidence[metric])) * agents * ALPHA / alpha
    z_clear = critical_value(1, looks)
    for metric in metrics:
        tests, has_both = parts / metric.weight, metric.is_effort and all(strata[metric])
        z_alarm = critical_value(tests / (1 - _PASSES_SHARE * has_both), looks)
        case = _Case(metric, alike[metric], evidence[metric], z_alarm, z_clear)
        if has_both and case.verdict != "regressed":
            passes, z_alarm = strata[metric].passes, critical_value(tests / _PASSES_SHARE, looks)
            alone = _Case(metric, passes, _evidence(passes, metric, tasks=len(pairs)), z_alarm, z_clear, True)
            is_hidden = alone.verdict == "regressed" or alone.margins_worse > case.margins_worse + 0.5
            case = alone if alone.evidence and is_hidden else case
        yield case


def _evidence(pairs: Pairs, metric: Metric, *, tasks: int | None = None) -> Evidence | None:
    """None unless each side has three values, and values for half of its trials.

    With `tasks`, the pairs of an effort are parts of so many tasks, and weigh by their sizes.
    """
    by_size = metric.is_effort and tasks is not None
    difference = partial(Difference.of, scale=metric.scale, by_size=by_size)
    field, is_share = metric.field, metric.scale == "share"
    measured, risen, fallen, overlaps, of_measured = [], [], [], [], []
    old_n = new_n = old_planned = new_planned = 0
    for before, after in _among_those_that_said(pairs) if field == "false_success" else pairs:
        old, new = before.samples.get(field), after.samples.get(field)
        if not (old or new or is_share):
            continue
        old_n, old_planned = old_n + (old.n if old else 0), old_planned + before.planned
        new_n, new_planned = new_n + (new.n if new else 0), new_planned + after.planned
        overlaps.append(after.overlaps.get(field))
        if old and new:
            measured.append((old, new))
            of_measured.append(overlaps[-1])
            if old.n == before.planned and new.n == after.planned:
                risen.append((old, new))
                fallen.append((old, new))
                continue
        # Tokens have no worst case, so the extremes that this task has shown stand in.
        seen = [0.0, 1.0] if is_share else [end for each in (old, new) if each for end in (each.low, each.high)]
        risen.append((filled(old, before.planned, min(seen)), filled(new, after.planned, max(seen))))
        fallen.append((filled(old, before.planned, max(seen)), filled(new, after.planned, min(seen))))
    if not measured or old_n < max(_FEWEST_VALUES, old_planned / 2) or new_n < max(_FEWEST_VALUES, new_planned / 2):
        return None
    best = worst = plain = difference(measured, overlaps=of_measured)
    if missing := old_planned + new_planned - old_n - new_n:
        up, down = difference(risen, overlaps=overlaps), difference(fallen, overlaps=overlaps)
        best, worst = (up, down) if metric.direction == "higher_is_better" else (down, up)
    return Evidence(metric, plain, best, worst, tasks if tasks and by_size else len(measured), missing)


def _among_those_that_said(pairs: Pairs) -> Pairs:
    """A trial in which the agent did not say how it finished is no missing trial, as an errored one is."""

    def said(task: TaskRecord) -> TaskRecord:
        return task._replace(planned=task.planned - task.measured + task.samples["false_success"].n)

    return [(said(old), said(new)) for old, new in pairs if "false_success" in old.samples.keys() & new.samples.keys()]


def _samples(pairs: Pairs, metric: Metric, side: int) -> list[Sample]:
    return [sample for pair in pairs if (sample := pair[side].samples.get(metric.field))]


def _unjudged(pairs: Pairs, metric: Metric) -> MetricVerdict:
    old, new = _samples(pairs, metric, 0), _samples(pairs, metric, 1)
    old_n, new_n = sum(each.n for each in old), sum(each.n for each in new)
    row = MetricVerdict(
        metric=metric.name,
        direction=metric.direction,
        baseline=mean([each.mean for each in old]),
        current=mean([each.mean for each in new]),
        baseline_n=old_n,
        current_n=new_n,
        verdict="inconclusive" if old or new else "not_measured",
    )
    if metric.field == "limited" and not (old and new):
        row.verdict, row.note = "not_measured", "a side does not say how its trials ended"
    elif metric.field == "failed_tool_calls" and bool(old) != bool(new):
        row.verdict, row.note = "not_measured", "a side's calls were seen only in its model's messages"
    elif not (old or new):
        row.note = "neither side reports it"
    elif len(old) == len(new) and (old_n, new_n) == (
        sum(each.planned for each, _ in pairs),
        sum(each.planned for _, each in pairs),
    ):
        only = Difference.of(list(zip(old, new, strict=True)), metric.scale)
        row.delta, row.minimum_effect = only.delta, metric.margin(only.before)
        row.runs_to_settle = _runs_to_settle(Evidence(metric, only, only, only, len(old), 0), Z_95, Z_95)
        row.note = f"too few trials to judge; {_remedy(row.runs_to_settle, len(old))}"
    else:
        row.note = f"only {old_n:,} baseline and {new_n:,} current trials report it; more trials will not settle that"
    return row


def _explained(pairs: Pairs, evidence: Evidence, z_alarm: float, z_clear: float, looks: int) -> MetricVerdict:
    metric, measured = evidence.metric, evidence.measured
    row = MetricVerdict(
        metric=metric.name,
        direction=metric.direction,
        baseline=measured.before,
        current=measured.after,
        delta=measured.delta,
        delta_ci95=evidence.interval(critical_value(2, looks)),  # Its two ends are two tests.
        minimum_effect=evidence.margin,
        baseline_n=sum(each.n for each in _samples(pairs, metric, 0)),
        current_n=sum(each.n for each in _samples(pairs, metric, 1)),
        verdict=evidence.verdict(z_alarm, z_clear),
    )
    least_harm = min(map(metric.harm, row.delta_ci95 or ()))
    if row.verdict == "no_change_detected" and least_harm > 0:
        row.note = "worse, but by less than the minimum effect"
    elif row.verdict == "inconclusive" and evidence.if_complete(measured).verdict(z_alarm, z_clear) != "inconclusive":
        row.note = f"it turns on {counted(evidence.missing, 'trial')} without a value; measuring those would settle it"
    elif row.verdict == "inconclusive":
        row.runs_to_settle = _runs_to_settle(evidence, z_alarm, z_clear)
        row.note = _remedy(row.runs_to_settle, evidence.tasks)
        if least_harm > 0 and metric.harm(measured.delta) >= evidence.margin * _ROUNDING:
            row.note = f"it could be chance, with several metrics tested; {row.note}"
    return row


def _runs_to_settle(evidence: Evidence, z_alarm: float, z_clear: float) -> int | None:
    """With room for the next sweep's own luck, as in a test with 80% power."""

    def settles(log_trials: float) -> bool:
        larger = evidence.if_complete(evidence.measured.with_trials(exp(log_trials)))
        return larger.verdict(z_alarm + Z_POWER, z_clear + Z_POWER) != "inconclusive"

    if not settles(log(_MOST_TRIALS)):
        return None
    now = min(evidence.measured.before_trials, evidence.measured.after_trials)
    return ceil(max(_FEWEST_VALUES, exp(solve(settles, log(now + 1), log(_MOST_TRIALS), steps=20))) / evidence.tasks)


def _remedy(runs: int | None, tasks: int) -> str:
    if runs is None:
        return "the change is too near the minimum effect for any number of trials to settle it"
    return f"about {runs:,} trials a task ({runs * tasks:,} on each side) would settle it"
