"""The summary block. Rates and scores are over measured trials; tokens and cost are over all that ran.

Steps, calls and times need no verdict, so unscored traces count toward those too.
"""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress
from math import fsum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.text import printable
from tooltrace_pytest.host.garbage import share_field_names
from tooltrace_pytest.results.packed_trials import column
from tooltrace_pytest.results.resistance import Resistance, resistance
from tooltrace_pytest.results.stats.intervals import mean, mean_interval, percentile, t_interval, wilson
from tooltrace_pytest.results.stats.repeats import Counts, mean_over_tasks, pass_at_k, pass_hat_k, variance_split
from tooltrace_pytest.results.trial_metrics import MEASURED, TrialMetrics

_ROUND_KS = (*range(1, 11), 20, 50, 100, 200, 500, 1000)


class TaskTrials(NamedTuple):
    planned: int
    ran: Collection[TrialMetrics]


class Flakiness(BaseModel):
    flaky: bool | None
    """Some task both passed and failed. None when no task was measured twice."""
    flaky_tasks: int


class Latency(BaseModel):
    wall_ms_mean: float | None
    model_ms_mean: float | None
    tool_ms_mean: float | None
    time_to_first_token_ms_p50: float | None


class Trajectory(BaseModel):
    invalid_tool_calls_mean: float | None
    repeated_calls_mean: float | None
    workspace_violations_mean: float | None


class Cost(BaseModel):
    """Each total covers the trials that reported it, whose number stands beside it."""

    prompt_tokens: int | None
    completion_tokens: int | None
    total_tokens: int | None
    trials_with_tokens: int
    cost_usd: float | None
    trials_with_cost: int


class ScoreSummary(BaseModel):
    """A figure that the user's test records, over the `n` measured trials that did."""

    mean: float
    ci95: tuple[float, float] | None
    n: int


class Summary(BaseModel):
    planned: int
    runs: int
    """Trials that were measured. `n` is the same."""
    n: int
    passed: int
    failed: int
    errored: int
    cancelled: int
    """Stopped midway, or never started."""
    unscored: int = 0
    """Ingested traces that have no verdict."""
    rate: float | None
    ci_low: float | None
    ci_high: float | None
    ci_method: str = "wilson"
    rate_low: float | None
    """The rate if every unmeasured trial had failed; `rate_high`, if every one had passed."""
    rate_high: float | None
    pass_at_k: dict[int, float | None]
    pass_hat_k: dict[int, float | None]
    score_mean: float | None
    partial_success_rate: float | None
    recovery_rate: float | None
    false_success_rate: float | None = None
    """It said that it was done, and failed: over the `false_success_n` trials in which it said how it finished."""
    false_success_ci95: tuple[float, float] | None = None
    false_success_n: int = 0
    steps_mean: float | None
    steps_p95: float | None
    steps_ci95: tuple[float, float] | None
    tool_calls_mean: float | None
    failed_tool_calls_mean: float | None
    wall_ms_p50: float | None
    wall_ms_p95: float | None
    wall_ms_ci95: tuple[float, float] | None
    flakiness: Flakiness
    latency: Latency
    trajectory: Trajectory
    cost: Cost
    scores: dict[str, ScoreSummary] = {}

    def properties(self, prefix: str) -> list[tuple[str, object]]:
        """The main figures, flat, for JUnit. What was not measured is left out."""
        counts = ("planned", "passed", "failed", "errored", "cancelled", "rate", "ci_low", "ci_high")
        figures = {
            **{name: getattr(self, name) for name in (*counts, "score_mean", "steps_mean", "wall_ms_p50")},
            **{f"pass_at_{k}": value for k, value in self.pass_at_k.items()},
            **{f"pass_hat_{k}": value for k, value in self.pass_hat_k.items()},
            "false_success_rate": self.false_success_rate,
            "total_tokens": self.cost.total_tokens,
            "cost_usd": self.cost.cost_usd,
            **{f"scores.{printable(name)}": each.mean for name, each in self.scores.items()},
        }
        return [_property(prefix, name, value) for name, value in figures.items() if value is not None]


@lru_cache(maxsize=1024, typed=True)
def _property(prefix: str, name: str, value: float) -> tuple[str, object]:
    """pytest keeps every task's to the end, and most are alike."""
    return sys.intern(prefix + name), round(value, 6)


class Behaviour(BaseModel):
    finish_reasons: dict[str, int]
    finish_states: dict[str, int] = {}
    """Of the trials in which the agent said."""
    anomalies: dict[str, int]
    provider_retries: int


class Variance(BaseModel):
    """Of the outcome: chance within a task, and the difference between tasks."""

    within_task: float | None
    between_tasks: float | None


class JudgeSummary(BaseModel):
    """A model judge's opinions. They are no part of any rate or score."""

    deterministic: Literal[False] = False
    score_mean: float | None
    graded: int
    errored: int


class HelperCost(BaseModel):
    """Null unless every trial that used the model reported it."""

    trials: int
    total_tokens: int | None
    cost_usd: float | None


class Overall(Summary):
    tasks: int
    tasks_measured: int
    scripted: bool
    """Only scripts ran, so no model was measured."""
    replayed: bool = False
    """Recorded replies were played back, so the figures are no new evidence and cost nothing."""
    reused: int = 0
    """The trials that took replies from a baseline's recording. They say nothing new of the model."""
    sampled: bool = False
    """The traces were sampled at unequal rates, so the figures describe the sample and not the traffic."""
    altered: bool = False
    """An experiment changed some of the tasks, so the rate is not that of the tasks as they are written."""
    judges: dict[str, JudgeSummary] = {}
    helper_cost: dict[str, HelperCost] = {}
    """Of the judge and the simulated user. `cost` is the agent's alone."""
    resistance: Resistance | None = None
    failure_taxonomy: dict[str, int]
    errored_by: dict[str, int]
    behaviour: Behaviour
    variance: Variance


class _Columns:
    """The trials of some tasks, read one field at a time, since a large sweep's rows do not fit in memory."""

    def __init__(self, tasks: Sequence[TaskTrials]) -> None:
        self._tasks = tasks
        self.measured = self.having(*MEASURED)

    def having(self, *outcomes: str) -> bytes:
        """A mask for `of` and `known`."""
        return bytes(map(outcomes.__contains__, self.of("outcome")))

    def of(self, field: str, mask: bytes | None = None) -> Iterable[Any]:
        if len(self._tasks) == 1:
            values = column(self._tasks[0].ran, field)
        else:
            values = chain.from_iterable(column(task.ran, field) for task in self._tasks)
        return values if mask is None else compress(values, mask)

    def known(self, field: str, mask: bytes | None = None) -> list[Any]:
        return [value for value in self.of(field, mask) if value is not None]

    def items_in(self, field: str, mask: bytes | None = None) -> Iterator[Any]:
        """For a field that holds a tuple."""
        return chain.from_iterable(self.of(field, mask))


def summarize(tasks: Sequence[TaskTrials]) -> Summary:
    summary = Summary(**_block(tasks, _Columns(tasks)))
    share_field_names(summary, summary.flakiness, summary.latency, summary.trajectory, summary.cost)
    for name in ("pass_at_k", "pass_hat_k"):
        vars(summary)[name] = _one_table(*getattr(summary, name).items())
    return summary


@lru_cache(maxsize=1024)
def _one_table(*rates: tuple[int, float | None]) -> dict[int, float | None]:
    """Tasks with the same counts share it, and nothing changes it."""
    return dict(rates)


def summarize_overall(tasks: Sequence[TaskTrials]) -> Overall:
    ran, counts = _Columns(tasks), _counts(tasks)
    within, between = variance_split(counts) or (None, None)
    attacked = [task for task in tasks if any(ids is not None for ids in column(task.ran, "owasp_ids"))]
    return Overall(
        **_block(tasks, ran),
        tasks=len(tasks),
        tasks_measured=len(counts),
        scripted=any(task.ran for task in tasks) and all(ran.of("scripted")),
        replayed=any(ran.of("replayed")),
        reused=sum(bool(each and each.reused) for each in ran.of("reuse")),
        sampled=any(ran.of("oversampled")),
        altered=any(ran.of("altered")),
        judges=_judges(ran),
        helper_cost=_helper_cost(ran),
        resistance=resistance([trial for task in attacked for trial in task.ran]),
        failure_taxonomy=_tally(ran.of("failure_reason", ran.having("failed"))),
        errored_by=_tally(ran.of("party", ran.having("errored"))),
        behaviour=Behaviour(
            finish_reasons=_tally(ran.of("finish_reason", ran.measured)),
            finish_states=_tally(ran.of("finish_state", ran.measured)),
            anomalies=_tally(ran.items_in("anomalies")),
            provider_retries=sum(ran.of("retries")),
        ),
        variance=Variance(within_task=within, between_tasks=between),
    )


def own_scores(trials: Iterable[TrialMetrics]) -> dict[str, list[float]]:
    return _by_name(each for trial in trials for each in trial.scores)


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for name, value in pairs:
        values[name].append(value)
    return dict(sorted(values.items()))


def _judges(ran: _Columns) -> dict[str, JudgeSummary]:
    judged = {}
    for name, scores in _by_name(ran.items_in("judgements")).items():
        graded = [score for score in scores if score is not None]
        judged[name] = JudgeSummary(score_mean=mean(graded), graded=len(graded), errored=len(scores) - len(graded))
    return judged


def _helper_cost(ran: _Columns) -> dict[str, HelperCost]:
    uses: dict[str, list[Any]] = defaultdict(list)
    for role, *spent in ran.items_in("helpers"):
        uses[role].append(spent)
    costs = {}
    for role, spent in sorted(uses.items()):
        tokens, usd = (None if None in each else sum(each) for each in zip(*spent, strict=True))
        costs[role] = HelperCost(trials=len(spent), total_tokens=tokens, cost_usd=usd)
    return costs


def _block(tasks: Sequence[TaskTrials], ran: _Columns) -> dict[str, Any]:
    counts, measured, acted = _counts(tasks), ran.measured, ran.having(*MEASURED, "unscored")
    planned, n, passed = sum(task.planned for task in tasks), sum(measured), sum(each for each, _ in counts)
    errored, unscored = sum(ran.having("errored")), sum(acted) - n
    ci_low, ci_high = wilson(passed, n) or (None, None)
    most_runs = max((task.planned for task in tasks), default=0)
    ks = sorted({k for k in (*_ROUND_KS, most_runs) if 0 < k <= most_runs})
    flaky_tasks = sum(0 < each < total for each, total in counts)

    def known(field: str, mask: bytes | None = acted) -> list[Any]:
        return ran.known(field, mask)

    def times(field: str) -> Sequence[float]:
        return array("d", (value for value in ran.of(field, acted) if value is not None))

    def total(field: str, add: Callable[[list[Any]], Any] = sum) -> Any:
        return add(values) if (values := ran.known(field)) else None

    # Where some trials' failed calls were not seen, the others are no sample: they may be those that made no call.
    hides_failed_calls = None in ran.of("failed_tool_calls", measured)
    steps_mean, _, steps_p95, steps_ci95 = _spread(known("steps"))
    wall_ms_mean, wall_ms_p50, wall_ms_p95, wall_ms_ci95 = _spread(times("wall_ms"))
    claims = known("false_success")
    return {
        "planned": planned,
        "runs": n,
        "n": n,
        "passed": passed,
        "failed": n - passed,
        "errored": errored,
        "cancelled": planned - n - errored - unscored,
        "unscored": unscored,
        "rate": passed / n if n else None,
        "ci_low": ci_low,
        "ci_high": ci_high,
        "rate_low": passed / planned if planned else None,
        "rate_high": (passed + planned - n) / planned if planned else None,
        "pass_at_k": {k: mean_over_tasks(pass_at_k, counts, k) for k in ks},
        "pass_hat_k": {k: mean_over_tasks(pass_hat_k, counts, k) for k in ks},
        "score_mean": mean(known("score", measured)),
        "partial_success_rate": mean(known("partial_success", measured)),
        "recovery_rate": mean(known("recovered")),
        "false_success_rate": mean(claims),
        "false_success_ci95": wilson(sum(claims), len(claims)),
        "false_success_n": len(claims),
        "steps_mean": steps_mean,
        "steps_p95": steps_p95,
        "steps_ci95": steps_ci95,
        "tool_calls_mean": mean(known("tool_calls")),
        "failed_tool_calls_mean": None if hides_failed_calls else mean(known("failed_tool_calls")),
        "wall_ms_p50": wall_ms_p50,
        "wall_ms_p95": wall_ms_p95,
        "wall_ms_ci95": wall_ms_ci95,
        "flakiness": Flakiness(flaky=flaky_tasks > 0 if n > len(counts) else None, flaky_tasks=flaky_tasks),
        "latency": Latency(
            wall_ms_mean=wall_ms_mean,
            model_ms_mean=mean(times("model_ms")),
            tool_ms_mean=mean(times("tool_ms")),
            time_to_first_token_ms_p50=percentile(times("first_token_ms"), 0.5),
        ),
        "trajectory": Trajectory(
            invalid_tool_calls_mean=mean(known("invalid_tool_calls")),
            repeated_calls_mean=mean(known("repeated_calls")),
            workspace_violations_mean=mean(known("workspace_violations")),
        ),
        "scores": {
            name: ScoreSummary(mean=fsum(values) / len(values), ci95=t_interval(values), n=len(values))
            for name, values in _by_name(ran.items_in("scores", measured)).items()
        },
        "cost": Cost(
            prompt_tokens=total("prompt_tokens"),
            completion_tokens=total("completion_tokens"),
            total_tokens=total("total_tokens"),
            trials_with_tokens=len(ran.known("total_tokens")),
            cost_usd=total("cost_usd", fsum),
            trials_with_cost=len(ran.known("cost_usd")),
        ),
    }


def _spread(values: Sequence[float]) -> tuple[float | None, float | None, float | None, tuple[float, float] | None]:
    """The mean, the median, the 95th percentile and the mean's interval."""
    return mean(values), percentile(values, 0.5), percentile(values, 0.95), mean_interval(values)


def _counts(tasks: Sequence[TaskTrials]) -> list[Counts]:
    outcomes = (list(column(task.ran, "outcome")) for task in tasks)
    counts = [(each.count("passed"), each.count("failed")) for each in outcomes]
    return [(passed, passed + failed) for passed, failed in counts if passed or failed]


def _tally(labels: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, labels)).items(), key=lambda pair: (-pair[1], pair[0])))
