"""Several agents of one sweep, ranked for tasks like these."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.api.text import clip, counted, one_line, percent
from tooltrace_pytest.results.bundles.plans import Plan, Selection
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.power import DetectableEffect, detectable_effect
from tooltrace_pytest.results.sides import trials_of
from tooltrace_pytest.results.stats.distributions import chance_greater
from tooltrace_pytest.results.stats.populations import effective_trials, lead_interval, rate_interval
from tooltrace_pytest.results.summary import Flakiness, Overall, TaskTrials, Variance, summarize_overall
from tooltrace_pytest.results.sweep_report import Ledger, entries_by_task

_LEAST_TRIALS = 30


class Standing(BaseModel):
    agent: str
    success_rate: float | None
    """The mean of the tasks' rates."""
    ci: tuple[float, float]
    """95%, for tasks like these. It spans the best and the worst case for unmeasured trials."""
    n: int
    planned: int
    errored: int
    tasks: int
    effective_n: float | None
    scripted: bool
    behind_leader: float | None = None
    behind_leader_ci: tuple[float, float] | None = None
    """95%, paired by task."""
    steps_mean: float | None
    failed_tool_calls_mean: float | None
    wall_ms_p95: float | None
    flakiness: Flakiness
    tokens_per_run: float | None
    cost_per_run: float | None
    """None unless every measured trial was priced. So for `cost_per_success`, which also needs a success."""
    cost_per_success: float | None
    on_frontier: bool | None = None
    """As measured, no other agent is as good and as cheap, and better at one of the two."""


class Bayesian(BaseModel):
    leader: str
    runner_up: str
    probability_leader_is_better: float
    posteriors: dict[str, tuple[float, float]]
    """Beta parameters: a uniform prior, updated with the effective number of trials."""


class Showdown(Answer):
    standings: list[Standing]
    verdict: Literal["ranked", "not distinguishable at this sample size"]
    note: str
    ranking_is_provisional: bool
    selection: Selection
    power: DetectableEffect
    bayesian: Bayesian | None
    variance: dict[str, Variance]
    left_out: list[str]
    """Tasks that some agent skipped."""

    def lines(self) -> Iterator[str]:
        headings = ("agent", "success", "95% interval", "behind leader", "trials", "tokens", "a trial", "a success", "")
        yield from table([headings, *map(_cells, self.standings)])
        yield f"{self.verdict}: {self.note}"
        yield f"Intervals are for tasks like these {self.standings[0].tasks:,}, not for these alone."
        if self.bayesian:
            chance = percent(min(max(self.bayesian.probability_leader_is_better, 0.001), 0.999))
            yield f"Posterior chance that {self.bayesian.leader} is better than {self.bayesian.runner_up}: {chance}."
        yield f"Repeats count for less than new tasks. {self.power.statement}"
        if self.left_out:
            yield f"Left out, since not every agent ran them: {clip(', '.join(self.left_out), 300)}"


class _RankedAgent(NamedTuple):
    standing: Standing
    overall: Overall
    worst: list[float]
    """Each task's rate if its unmeasured trials had failed; `best`, if they had passed."""
    best: list[float]
    replayed: bool


def showdown(plan: Plan, ledger: Ledger) -> Showdown:
    names = dict.fromkeys(entry.measured_agent for entry in plan.entries)
    given_files = dict.fromkeys(entry.measured_agent for entry in plan.entries if not entry.is_python_task)
    if len(given_files) > 1:  # A test that calls its own agent is no rival of these, and shares no task with them.
        names = given_files
    agents = {name: entries_by_task([each for each in plan.entries if each.measured_agent == name]) for name in names}
    if len(agents) < 2:
        raise UsageError("a showdown needs at least two agents")
    cohort = sorted(set.intersection(*map(set, agents.values())))
    if not cohort:
        raise ToolTraceError("no task was run by every agent, so there is nothing to rank them on")
    entrants = [
        _entrant(name, [TaskTrials(*trials_of(tasks[task], ledger)) for task in cohort])
        for name, tasks in agents.items()
    ]
    entrants.sort(key=lambda each: (not each.standing.n, -(each.standing.success_rate or 0), each.standing.agent))
    standings = [each.standing for each in entrants]
    for each in entrants[1:]:
        _place_behind(entrants[0], each)
    _mark_frontier(standings)
    first, second = standings[:2]
    obstacle = _obstacle(plan, entrants)
    rates = [each.success_rate for each in (first, second) if each.success_rate is not None]
    return Showdown(
        standings=standings,
        verdict="not distinguishable at this sample size" if obstacle else "ranked",
        note=obstacle or f"the interval of {first.agent} is clear of that of {second.agent}; lower places may be ties",
        ranking_is_provisional=bool(obstacle),
        selection=plan.selection,
        power=detectable_effect(int(min(each.effective_n or 0 for each in (first, second))), fmean(rates or [0.5])),
        bayesian=_bayesian(first, second),
        variance={each.standing.agent: each.overall.variance for each in entrants},
        left_out=sorted({entry.task_id for entry in plan.entries} - {task.partition("@")[0] for task in cohort}),
    )


def _entrant(agent: str, tasks: Sequence[TaskTrials]) -> _RankedAgent:
    overall = summarize_overall(tasks)
    measured = [[trial for trial in task.ran if trial.measured] for task in tasks]
    counts = [(sum(trial.outcome == "passed" for trial in own), len(own)) for own in measured]
    rates = [passed / n for passed, n in counts if n]
    worst = [passed / task.planned for (passed, _), task in zip(counts, tasks, strict=True)]
    best = [(passed + task.planned - n) / task.planned for (passed, n), task in zip(counts, tasks, strict=True)]

    def per_run(field: str) -> float | None:
        values = [[getattr(trial, field) for trial in own] for own in measured if own]
        return fmean(map(fmean, values)) if values and not any(None in own for own in values) else None

    rate, cost = fmean(rates) if rates else None, per_run("cost_usd")
    standing = Standing(
        agent=agent,
        success_rate=rate,
        ci=(rate_interval(worst)[0], rate_interval(best)[1]),
        effective_n=effective_trials(rates, overall.n) if rates else None,
        tokens_per_run=per_run("total_tokens"),
        cost_per_run=cost,
        cost_per_success=cost / rate if cost is not None and rate else None,
        **overall.model_dump(include=set(Standing.model_fields)),
    )
    return _RankedAgent(standing, overall, worst, best, any(trial.replayed for task in tasks for trial in task.ran))


def _place_behind(leader: _RankedAgent, other: _RankedAgent) -> None:
    if leader.standing.success_rate is not None and other.standing.success_rate is not None:
        other.standing.behind_leader = leader.standing.success_rate - other.standing.success_rate
        low, high = lead_interval(leader.worst, other.best)[0], lead_interval(leader.best, other.worst)[1]
        other.standing.behind_leader_ci = low, high


def _mark_frontier(standings: Sequence[Standing]) -> None:
    priced = [(each, each.success_rate or 0, each.cost_per_run) for each in standings if each.cost_per_run is not None]
    for standing, rate, cost in priced:
        standing.on_frontier = not any(r >= rate and c <= cost and (r, c) != (rate, cost) for _, r, c in priced)


def _obstacle(plan: Plan, entrants: Sequence[_RankedAgent]) -> str | None:
    """Why the order may not be called a ranking."""
    first, second = (each.standing for each in entrants[:2])
    if plan.shard and plan.shard[1] > 1:
        return "this is one shard of the sweep"
    for standing, _, _, _, replayed in entrants:
        if replayed:
            return f"trials of {standing.agent} were replayed, and a replay is no new evidence"
        if not standing.n or standing.n / standing.planned < plan.coverage_floor:
            return f"only {standing.n:,} of {standing.planned:,} trials of {standing.agent} were measured"
    if (fewest := min(first.n, second.n)) < _LEAST_TRIALS:
        return f"{counted(fewest, 'trial')} of an agent is under the {_LEAST_TRIALS} that a ranking needs"
    if first.ci[0] <= second.ci[1]:
        return f"the intervals of {first.agent} and {second.agent} overlap; more tasks help more than more repeats"
    return None


def _bayesian(first: Standing, second: Standing) -> Bayesian | None:
    posteriors = {
        each.agent: (1 + each.effective_n * each.success_rate, 1 + each.effective_n * (1 - each.success_rate))
        for each in (first, second)
        if each.effective_n and each.success_rate is not None
    }
    if len(posteriors) < 2:
        return None
    chance = chance_greater(posteriors[first.agent], posteriors[second.agent])
    return Bayesian(
        leader=first.agent, runner_up=second.agent, probability_leader_is_better=chance, posteriors=posteriors
    )


def _cells(each: Standing) -> tuple[str, ...]:
    behind = "-"
    if each.behind_leader is not None and each.behind_leader_ci:
        behind = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * x for x in (each.behind_leader, *each.behind_leader_ci)))
    return (
        one_line(each.agent, 60),
        "-" if each.success_rate is None else percent(each.success_rate),
        " to ".join(map(percent, each.ci)),
        behind,
        f"{each.n:,}" if each.n == each.planned else f"{each.n:,} of {each.planned:,}",
        "-" if each.tokens_per_run is None else f"{each.tokens_per_run:,.0f}",
        *("-" if cost is None else dollars(cost) for cost in (each.cost_per_run, each.cost_per_success)),
        "a script, not a model" if each.scripted else "another is as good for no more" * (each.on_frontier is False),
    )
