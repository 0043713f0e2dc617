"""What a matrix shows: the figures of each cell, and the effect of each axis."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from tooltrace_pytest.results.bundles.cells import cell_in, cells_of, value_name
from tooltrace_pytest.results.bundles.plans import Entry, Plan
from tooltrace_pytest.results.stats.differences import Difference, Scale
from tooltrace_pytest.results.stats.intervals import Z_95, mean, wilson
from tooltrace_pytest.results.stats.samples import Sample
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_Trials = dict[tuple[str, int], TrialMetrics]
"""A cell's measured trials, by task and index."""
_Pairs = dict[str, dict[int, list[tuple[TrialMetrics, TrialMetrics]]]]
"""By task and index, the trials that differ in one axis alone."""


class MatrixCell(BaseModel, defer_build=True):
    agent: str
    """The label that its trials are counted under."""
    values: dict[str, Any]
    planned: int
    n: int
    passed: int
    rate: float | None
    ci_low: float | None
    ci_high: float | None
    cost_usd_mean: float | None
    """For a trial. Null unless every measured trial reported it, and so for `total_tokens_mean`."""
    total_tokens_mean: float | None


class Change(BaseModel, defer_build=True):
    """In a mean over tasks, with its 95% interval."""

    before: float
    after: float
    delta: float
    ci_low: float
    ci_high: float


class AxisEffect(BaseModel, defer_build=True):
    """Of `value` in place of `reference`, the axis's first, averaged over the other axes."""

    key: str
    reference: Any
    value: Any
    tasks: int
    pairs: int
    """Of trials that differ in this alone, and were both measured."""
    success_rate: Change | None
    cost_usd: Change | None
    """For a trial. Null unless every paired trial reported it, and so for `total_tokens`."""
    total_tokens: Change | None


class Matrix(BaseModel, defer_build=True):
    """One agent's, since agents are never pooled."""

    sweep_id: str
    agent: str
    axes: dict[str, list[Any]]
    cells: list[MatrixCell]
    effects: list[AxisEffect]


def matrices_of(plan: Plan, ledger: Mapping[str, Mapping[int, TrialMetrics]]) -> list[Matrix]:
    axes = plan.conditions.matrix
    cells = cells_of(axes)
    by_agent: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in plan.entries if cells else ():
        if not (entry.skipped or entry.test) and (cell := cell_in(entry.agent, cells)):
            by_agent[entry.agent.replace(cell, "")][cell].append(entry)
    matrices = []
    for agent, entries in sorted(by_agent.items()):
        trials = {name: _measured(entries[name], ledger) for name in cells if name in entries}
        rows = [_cell(entries[name], cells[name], list(own.values())) for name, own in trials.items()]
        effects = list(_effects(axes, [(cells[name], own) for name, own in trials.items()]))
        matrices.append(Matrix(sweep_id=plan.sweep_id, agent=agent, axes=axes, cells=rows, effects=effects))
    return matrices


def _measured(entries: Sequence[Entry], ledger: Mapping[str, Mapping[int, TrialMetrics]]) -> _Trials:
    return {
        (entry.task_id, index): trial
        for entry in entries
        for index, trial in ledger.get(entry.key, {}).items()
        if trial.measured and not trial.confirmation
    }


def _cell(entries: Sequence[Entry], values: dict[str, Any], trials: Sequence[TrialMetrics]) -> MatrixCell:
    def mean_of(figures: list[Any]) -> float | None:
        return None if None in figures else mean(figures)

    passed = sum(map(_success, trials))
    low, high = wilson(passed, len(trials)) or (None, None)
    return MatrixCell(
        agent=entries[0].agent,
        values=values,
        planned=sum(entry.runs for entry in entries),
        n=len(trials),
        passed=passed,
        rate=passed / len(trials) if trials else None,
        ci_low=low,
        ci_high=high,
        cost_usd_mean=mean_of([trial.cost_usd for trial in trials]),
        total_tokens_mean=mean_of([trial.total_tokens for trial in trials]),
    )


def _effects(axes: dict[str, list[Any]], cells: Sequence[tuple[dict[str, Any], _Trials]]) -> Iterator[AxisEffect]:
    def identity(values: dict[str, Any]) -> tuple[str, ...]:  # By name, since True == 1.
        return tuple(map(value_name, values.values()))

    trials_at = {identity(values): trials for values, trials in cells}
    for key, values in axes.items():
        for value in values[1:]:
            pairs: _Pairs = defaultdict(lambda: defaultdict(list))
            for own, trials in cells:
                if value_name(own[key]) == value_name(value):
                    reference = trials_at.get(identity(own | {key: values[0]}), {})
                    for task, index in sorted(trials.keys() & reference.keys()):
                        pairs[task][index].append((reference[task, index], trials[task, index]))
            yield AxisEffect(
                key=key,
                reference=values[0],
                value=value,
                tasks=len(pairs),
                pairs=sum(len(each) for by_index in pairs.values() for each in by_index.values()),
                success_rate=_change(pairs, _success, "share"),
                cost_usd=_change(pairs, lambda trial: trial.cost_usd, "amount"),
                total_tokens=_change(pairs, lambda trial: trial.total_tokens, "amount"),
            )


def _change(pairs: _Pairs, figure: Callable[[TrialMetrics], Any], scale: Scale) -> Change | None:
    """Trials of one task and index share a seed, so they may not be independent: their mean counts as one value."""
    samples = []
    for by_index in pairs.values():
        sides = [[[figure(pair[side]) for pair in each] for each in by_index.values()] for side in (0, 1)]
        if any(None in figures for side in sides for figures in side):
            return None
        before, after = (Sample.of(list(map(fmean, side))) for side in sides)
        samples.append((before, after))
    if not samples:
        return None
    difference = Difference.of(samples, scale)
    low, high = difference.interval(Z_95)
    return Change(before=difference.before, after=difference.after, delta=difference.delta, ci_low=low, ci_high=high)


def _success(trial: TrialMetrics) -> bool:
    return trial.outcome == "passed"
