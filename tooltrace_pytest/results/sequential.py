"""A gate that looks after each round, and stops the sweep once it has its answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.comparison import Baseline, SweepComparison, like_for_like, shared_tasks
from tooltrace_pytest.results.metrics import UNTIMED_METRICS, Metric
from tooltrace_pytest.results.sides import Side, agent_plans, fields_for, scope_flaws, side_of
from tooltrace_pytest.results.sweep_report import Ledger
from tooltrace_pytest.results.verdicts import bare_verdicts

Decision = Literal["continue", "regressed", "no_worse"]


class SequentialGate:
    """Round k is trial k of every task. The gate keeps no state, so a look may be repeated or left out.

    It stops when a metric or a task has regressed, or when every measured metric is no worse than its margin
    and no task is in doubt.
    """

    def __init__(self, baseline: Baseline, plan: Plan, metrics: Sequence[Metric] = UNTIMED_METRICS) -> None:
        self._baseline = baseline
        self._plan = plan
        self._metrics = metrics

    def after_round(self, ledger: Ledger, rounds: int) -> Decision:
        """From the first `rounds` trials of each task; later ones are ignored."""
        sides = self._sides(ledger, rounds)
        pairs = zip(self._baseline.match(sides), sides, strict=True)
        decisions = {self._decision(own, current) for own, current in pairs if own is None or own.tasks} or {"continue"}
        return "regressed" if "regressed" in decisions else "continue" if "continue" in decisions else "no_worse"

    def comparison(self, ledger: Ledger, rounds: int) -> SweepComparison:
        """The whole account of the decision that `after_round` gave."""
        return self._baseline.compare(self._sides(ledger, rounds), self._metrics, common_tasks=True)

    def _decision(self, baseline: Side | None, current: Side) -> Decision:
        if baseline is None or self._baseline.refusals(baseline, current, common_tasks=True, is_any_shared=False):
            return "continue"  # Coverage may yet recover.
        tasks, agents = shared_tasks(baseline, current)[0], len(self._baseline.sides)
        pairs = list(like_for_like(tasks).values())
        verdicts = set(bare_verdicts(pairs, self._metrics, current.looks, agents)) - {"not_measured"}
        if "regressed" in verdicts:
            return "regressed"
        rule = self._baseline.task_rule(self._metrics, current.confirm_runs, current.looks)
        own = {each.verdict for task_id, pair in tasks.items() if (each := rule.rule_on(task_id, *pair).verdict)}
        if "regressed" in own:
            return "regressed"
        return "no_worse" if verdicts and "inconclusive" not in verdicts and not own else "continue"

    def _sides(self, ledger: Ledger, rounds: int) -> list[Side]:
        fields = fields_for(self._metrics)
        return [side_of(plan, ledger, rounds=rounds, fields=fields) for plan in agent_plans(self._plan).values()]


def refusals_before_running(baseline: Baseline, plan: Plan) -> list[str]:
    """Why a gate, fixed or sequential, is bound to refuse this sweep: to be asked before it is paid for."""
    planned = [replace(side, flaws=list(scope_flaws([], plan.shard))) for side in planned_sides(plan)]
    for own, side in zip(baseline.match(planned), planned, strict=True):
        side.scripted = own.scripted if own and own.agent == side.agent else side.agent == "scripted"
    comparison = baseline.compare(planned, metrics=(), common_tasks=True)
    return list(dict.fromkeys(reason for each in comparison.by_agent for reason in each.incomparable))


def planned_sides(plan: Plan) -> list[Side]:
    return [side_of(own, {}) for own in agent_plans(plan).values()]
