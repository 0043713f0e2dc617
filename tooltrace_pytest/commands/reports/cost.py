"""`tooltrace cost`. A trial without a price is counted as such, and never as free."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import fsum, isfinite, sqrt
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.answers import table
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import counted, one_line, percent
from tooltrace_pytest.reports.formatting import price, task_title
from tooltrace_pytest.reports.stored import ReportAnswer, StoredReport
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.stats.distributions import t_critical
from tooltrace_pytest.results.stats.intervals import Z_95, mean
from tooltrace_pytest.results.stats.samples import Sample
from tooltrace_pytest.results.summary import HelperCost
from tooltrace_pytest.results.sweeps import TypedSummary

_MOST_ROWS = 20


class _Trial(NamedTuple):
    task: str
    ending: str
    tokens: int | None
    usd: float | None
    helpers_usd: float | None
    is_reused: bool


class Spend(BaseModel):
    trials: int
    priced_trials: int
    cost_usd: float | None
    """Of the priced trials."""
    cost_per_trial_usd: float | None
    total_tokens: int | None


class Forecast(BaseModel):
    """With the judge and the simulated user, as a budget counts them."""

    tasks: int
    runs: int
    cost_usd: float | None
    cheapest_usd: float | None
    """If every task cost what the cheapest one did. So for `dearest_usd`."""
    dearest_usd: float | None
    from_tasks: int


class HumanComparison(BaseModel):
    baseline_usd: float
    verdict: Literal["cheaper", "dearer", "inconclusive", "not_measured"]
    reason: str


class SweepCost(BaseModel):
    sweep_id: str | None
    agent: str
    total: Spend
    by_task: dict[str, Spend]
    by_ending: dict[str, Spend]
    helpers: dict[str, HelperCost]
    cost_per_success_usd: float | None
    """The cost of the measured trials, failures included, over the passes. None unless all are priced."""
    cost_per_success_range: tuple[float, float | None] | None
    """From the 95% intervals of the cost and of the rate. It has no upper end if the rate may be 0."""
    forecast: Forecast | None
    human: HumanComparison | None
    notes: list[str]


class CostReport(ReportAnswer):
    sweeps: list[SweepCost]
    damaged: list[Damage]

    def lines(self) -> Iterator[str]:
        for index, sweep in enumerate(self.sweeps):
            yield from [""] * bool(index)
            yield one_line(sweep.agent + f", sweep {sweep.sweep_id}" * bool(sweep.sweep_id), 200)
            yield from (f"  {line}".rstrip() for line in _lines(sweep))


def cost(
    bundles: Sequence[Path], forecast_tasks: int | None, forecast_runs: int | None, human_baseline: float | None
) -> CostReport:
    if human_baseline is not None and not (isfinite(human_baseline) and human_baseline > 0):
        raise UsageError("--human-baseline is what a person costs for one task: dollars, above 0")
    report = StoredReport.of(bundles)
    trials: dict[tuple[str | None, str], list[_Trial]] = defaultdict(list)
    for trial in report.trials():
        trials[trial.sweep_id, trial.agent].append(_trial_cost(trial.result))
    sweeps = []
    for summary in report.summaries:
        own = trials[summary.sweep_id, summary.agent]
        per_success, bounds = _per_success(summary, own)
        tasks, runs = len(summary.per_task), max((each.planned for each in summary.per_task.values()), default=1)
        sweeps.append(
            SweepCost(
                sweep_id=summary.sweep_id,
                agent=summary.agent,
                total=_spend(own),
                by_task=_spend_by(own, lambda each: each.task),
                by_ending=_spend_by(own, lambda each: each.ending),
                helpers=summary.overall.helper_cost,
                cost_per_success_usd=per_success,
                cost_per_success_range=bounds,
                forecast=(
                    _forecast(own, forecast_tasks or tasks, forecast_runs or runs)
                    if forecast_tasks or forecast_runs
                    else None
                ),
                human=None if human_baseline is None else _against_human(human_baseline, bounds),
                notes=[*_notes(summary, own)],
            )
        )
    return CostReport(source=report, sweeps=sweeps, damaged=report.damaged)


def _trial_cost(result: EvalResult) -> _Trial:
    usage = result.usage
    helpers = [each.cost_usd for each in (result.judge_usage, result.user_usage) if each]
    reason = result.finish_reason if result.finish_reason not in (None, "finished") else result.failure_reason
    why = {"failed": reason, "errored": result.fault.party if result.fault else None}.get(result.outcome)
    return _Trial(
        task_title(result),
        f"{result.outcome}: {why}" if why else result.outcome,
        usage.tokens.total_tokens if usage.tokens else None,
        usage.cost_usd,
        None if None in helpers else fsum(filter(None, helpers)),
        bool(result.reuse and result.reuse.reused),
    )


def _spend(trials: Sequence[_Trial]) -> Spend:
    prices = [each.usd for each in trials if each.usd is not None]
    tokens = [each.tokens for each in trials if each.tokens is not None]
    return Spend(
        trials=len(trials),
        priced_trials=len(prices),
        cost_usd=fsum(prices) if prices else None,
        cost_per_trial_usd=mean(prices),
        total_tokens=sum(tokens) if tokens else None,
    )


def _spend_by(trials: Sequence[_Trial], key: Callable[[_Trial], str]) -> dict[str, Spend]:
    """The dearest first."""
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    spends = {name: _spend(group) for name, group in groups.items()}
    return dict(sorted(spends.items(), key=lambda pair: (-(pair[1].cost_usd or 0), -(pair[1].total_tokens or 0))))


def _per_success(
    summary: TypedSummary, trials: Sequence[_Trial]
) -> tuple[float | None, tuple[float, float | None] | None]:
    overall = summary.overall
    measured = [each for each in trials if each.ending.startswith(("passed", "failed"))]
    prices = [each.usd for each in measured if each.usd is not None]
    if not prices or len(prices) < len(measured) or overall.replayed or overall.sampled:
        return None, None
    sample = Sample.of(prices)
    estimate = sample.total / overall.passed if overall.passed else None
    if sample.n < 2 or not overall.ci_high:
        return estimate, None
    spread = t_critical(Z_95, sample.n - 1) * sqrt(sample.variance / sample.n)
    low, high = max(0.0, sample.mean - spread), sample.mean + spread
    return estimate, (low / overall.ci_high, high / overall.ci_low if overall.ci_low else None)


def _forecast(trials: Sequence[_Trial], tasks: int, runs: int) -> Forecast:
    """Each task weighs the same, and a trial that was cut short says nothing of a whole one."""
    prices = defaultdict(list)
    for each in trials:
        if each.usd is not None and each.helpers_usd is not None and not each.ending.startswith(("errored", "cancel")):
            prices[each.task].append(each.usd + each.helpers_usd)
    totals = [fsum(each) / len(each) * tasks * runs for each in prices.values()]
    return Forecast(
        tasks=tasks,
        runs=runs,
        cost_usd=mean(totals),
        cheapest_usd=min(totals, default=None),
        dearest_usd=max(totals, default=None),
        from_tasks=len(totals),
    )


def _against_human(baseline: float, bounds: tuple[float, float | None] | None) -> HumanComparison:
    if bounds is None:
        reason = "it takes two or more live, measured trials, all priced"
        return HumanComparison(baseline_usd=baseline, verdict="not_measured", reason=reason)
    low, high = bounds
    return HumanComparison(
        baseline_usd=baseline,
        verdict="dearer" if low > baseline else "cheaper" if high is not None and high < baseline else "inconclusive",
        reason=f"a success costs {_range(bounds)}, not counting what it costs to notice a failure",
    )


def _notes(summary: TypedSummary, trials: Sequence[_Trial]) -> Iterator[str]:
    unpriced = sum(each.usd is None for each in trials)
    if reused := sum(each.is_reused for each in trials):
        yield f"{counted(reused, 'trial')} reused recorded replies: this is what they would have cost"
    if summary.overall.scripted:
        yield "only scripts ran: no model was measured"
    elif summary.overall.replayed:
        yield "a replay: no model was asked, so nothing was paid"
    elif unpriced:
        can_be_priced = any(each.usd is None and each.tokens for each in trials)
        how = "; give 'price' in the agent's config, or install genai-prices" * can_be_priced
        yield f"the dollars leave out {counted(unpriced, 'trial')} with no price{how}"


def _lines(sweep: SweepCost) -> Iterator[str]:
    total = sweep.total
    each = f", {price(total.cost_per_trial_usd)} a priced trial" * bool(total.priced_trials)
    yield f"{price(total.cost_usd, 'cost unknown')} for {counted(total.trials, 'trial')}{each}"
    if sweep.cost_per_success_usd is not None:
        bounds = f" ({_range(sweep.cost_per_success_range)})" if sweep.cost_per_success_range else ""
        yield f"{dollars(sweep.cost_per_success_usd)} a success, failures included{bounds}"
    for role, spent in sweep.helpers.items():
        yield f"besides, the {role} model: {price(spent.cost_usd, 'cost unknown')}"
    yield from sweep.notes
    for heading, spends in (("ending", sweep.by_ending), ("task", sweep.by_task)):
        if total.priced_trials or total.total_tokens:
            rows = [_row(name, spend, total) for name, spend in spends.items()][:_MOST_ROWS]
            yield from ("", *table([(heading, "trials", "tokens", "cost", "a trial", "share"), *rows]))
            yield from [f"and {len(spends) - len(rows):,} more; --json lists all"] * (len(spends) > len(rows))
    yield from [""] * bool(sweep.forecast or sweep.human)
    if forecast := sweep.forecast:
        planned = f"{counted(forecast.tasks, 'task')} at {counted(forecast.runs, 'run')} each"
        ends = f"{price(forecast.cheapest_usd)} to {price(forecast.dearest_usd)} by the cheapest and dearest task"
        amount = price(forecast.cost_usd, "unknown, with no price to go by")
        yield f"forecast for {planned}: {amount}" + f" ({ends})" * (forecast.from_tasks > 1)
    if human := sweep.human:
        verdict = human.verdict.replace("_", " ")
        yield f"against a person at {dollars(human.baseline_usd)} a task: {verdict}; {human.reason}"


def _row(name: str, spend: Spend, total: Spend) -> tuple[str, ...]:
    return (
        one_line(name, 80),
        f"{spend.trials:,}",
        "-" if spend.total_tokens is None else f"{spend.total_tokens:,}",
        price(spend.cost_usd),
        price(spend.cost_per_trial_usd),
        percent(spend.cost_usd / total.cost_usd) if spend.cost_usd is not None and total.cost_usd else "-",
    )


def _range(bounds: tuple[float, float | None]) -> str:
    low, high = bounds
    return f"at least {dollars(low)}" if high is None else f"between {dollars(low)} and {dollars(high)}"
