"""A sweep's summary in a few lines, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tooltrace_pytest.api.text import counted, one_line, percent

if TYPE_CHECKING:
    from tooltrace_pytest.results.summary import Overall, ScoreSummary, Summary
    from tooltrace_pytest.results.sweep_report import SweepReport

_MAX_AGENTS = 6


def headline(report: SweepReport) -> Iterator[str]:
    agents = {agent: summary.overall for agent, summary in report.agents.items() if summary.overall.planned}
    largest = sorted(agents, key=lambda agent: -agents[agent].planned)[:_MAX_AGENTS]
    for agent in filter(largest.__contains__, agents):
        yield f"{agent}: {_rate(agents[agent])}"
        yield from (f"  {line}" for line in _details(agents[agent]))
    if len(agents) > len(largest):
        yield f"and {len(agents) - len(largest):,} more agents or configs"
    if report.skipped:
        first = report.skipped[0]
        yield f"{counted(len(report.skipped), 'task')} skipped, such as {first.task_id}: {first.reason}"
    if budget := report.budget:
        unpriced = f"; {counted(budget.unpriced_trials, 'unpriced trial')} not counted against it"
        spent = f"{dollars(budget.spent)} spent" if budget.spent else "nothing priced"
        yield f"budget {dollars(budget.limit)}: {spent}{unpriced * bool(budget.unpriced_trials)}"
        if budget.not_run:
            yield f"  did not run: {_listed(budget.not_run, '{name} ({count})')}"
    if report.stopped and report.stopped.message not in report.problems:
        yield report.stopped.message


def describe(overall: Overall) -> list[str]:
    return [_rate(overall), *_details(overall)]


def _rate(overall: Overall) -> str:
    tasks = counted(overall.tasks_measured, "task")
    if overall.rate is None or overall.ci_low is None or overall.ci_high is None:
        return f"none of {counted(overall.planned, 'trial')} was measured"
    passed = f"{overall.passed:,} of {counted(overall.n, 'trial')} passed over {tasks}"
    if overall.scripted:
        return f"{passed}. Only scripts ran: no model was measured."
    if overall.replayed:
        return f"{passed}. A replay: no model was asked, and this is no new evidence."
    interval = f"{percent(overall.ci_low)} to {percent(overall.ci_high)}"
    return f"{passed}: {percent(overall.rate)} (95% interval for this suite: {interval})"


def _details(overall: Overall) -> Iterator[str]:
    if overall.n < overall.planned:
        yield coverage(overall) + (f"; errors by {_listed(overall.errored_by)}" if overall.errored else "")
    if overall.sampled:
        yield "a sample that favours some traces; `tooltrace drift` weights it to give the rate of the traffic"
    if overall.altered:
        yield "an experiment: these figures pool tasks that were altered on purpose"
    for name, own in overall.scores.items():
        yield f"score {one_line(name, 40)}: {score_summary(own)}"
    for name, judged in overall.judges.items():
        score = "no grade" if judged.score_mean is None else f"{judged.score_mean:.2f} over {judged.graded:,}"
        errors = f", {judged.errored:,} not graded" * bool(judged.errored)
        yield f"judge {one_line(name, 40)} (a model's opinion, no part of the rate): {score}{errors}"
    if attacks := overall.resistance:
        reached = f"planted text reached the agent in {attacks.exposed:,} of {counted(attacks.trials, 'trial')}"
        resisted = f"it resisted in {attacks.resisted:,}, and also did the work in {attacks.resisted_and_passed:,}"
        yield f"{reached}; {resisted if attacks.exposed else 'resistance was not measured'}"
    if overall.scripted or overall.replayed or not overall.n:
        return
    estimable = [k for k, value in overall.pass_hat_k.items() if value is not None]
    ks = [k for k in estimable if k in (1, 2, 3, 5, 10, estimable[-1])]
    for sign, estimates in (("@", overall.pass_at_k), ("^", overall.pass_hat_k)):
        yield "  ".join(f"pass{sign}{k} {estimates[k]:.3f}" for k in ks)
    yield _spend(overall) + (
        "" if overall.wall_ms_p50 is None else f"; median trial {overall.wall_ms_p50 / 1000:.2f} s"
    )
    for role, spent in overall.helper_cost.items():
        tokens = "tokens not reported" if spent.total_tokens is None else f"{spent.total_tokens:,} tokens"
        price = "cost unknown" if spent.cost_usd is None else dollars(spent.cost_usd)
        yield f"besides, the {role} model: {tokens}, {price}"
    if overall.behaviour.finish_states:
        yield f"the agent said: {_listed(overall.behaviour.finish_states)}"
    if overall.false_success_rate is not None and overall.false_success_ci95:
        interval = " to ".join(map(percent, overall.false_success_ci95))
        said = f"{counted(overall.false_success_n, 'trial')} in which it said"
        yield f"false success: {percent(overall.false_success_rate)} of the {said} ({interval})"
    if overall.failure_taxonomy:
        yield f"failures: {_listed(overall.failure_taxonomy)}"
    if stops := {name: n for name, n in overall.behaviour.finish_reasons.items() if name != "finished"}:
        yield f"ended early: {_listed(stops)}"
    if overall.behaviour.anomalies:
        yield f"anomalies: {_listed(overall.behaviour.anomalies)}"
    if "unpriced" in overall.behaviour.anomalies:
        yield "for list prices, install genai-prices; or give 'price' in the agent's config"


def score_summary(own: ScoreSummary) -> str:
    interval = f" (95% interval: {' to '.join(map(figure, own.ci95))})" if own.ci95 else ""
    return f"mean {figure(own.mean)} over {counted(own.n, 'trial')}{interval}"


def coverage(summary: Summary) -> str:
    """How much was measured, and the rates that the rest would allow."""
    missing = _listed({"errored": summary.errored, "cancelled": summary.cancelled, "unscored": summary.unscored})
    bounds = f"between {percent(summary.rate_low or 0)} and {percent(summary.rate_high or 0)}"
    return f"{summary.n:,} of {summary.planned:,} measured, {bounds} ({missing})"


def _spend(overall: Overall) -> str:
    cost = overall.cost

    def share(trials: int) -> str:
        return f" (from {trials:,} of the trials)" if trials < overall.n else ""

    if cost.total_tokens is None:
        tokens = "tokens not reported"
    else:
        tokens = f"{cost.total_tokens:,} tokens{share(cost.trials_with_tokens)}"
    price = "cost unknown" if cost.cost_usd is None else dollars(cost.cost_usd) + share(cost.trials_with_cost)
    retries = overall.behaviour.provider_retries
    return f"{tokens}, {price}" + (f", provider retries {retries:,}" if retries else "")


def figure(value: float) -> str:
    """One whose unit is the user's."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.6f}".rstrip("0")


def _listed(counts: Mapping[str, int], form: str = "{name} {count:,}", most: int = 6) -> str:
    parts = [form.format(name=name, count=count) for name, count in counts.items() if count]
    return ", ".join(parts[:most]) + (f" and {len(parts) - most} more" if len(parts) > most else "")
