"""Comparing a sweep with its baseline. pytest, `benchmark` and `merge` all judge through this."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import Field

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.results.bundles.plans import Entry, GateRule, Plan
from tooltrace_pytest.results.comparison import Baseline, SweepComparison
from tooltrace_pytest.results.comparison_text import append_step_summary, comparison_lines, comparison_markdown, outcome
from tooltrace_pytest.results.metrics import UNTIMED_METRICS, choose_metrics
from tooltrace_pytest.results.pairing import paired
from tooltrace_pytest.results.reuse_summary import reuse_sections, summarize_reuse
from tooltrace_pytest.results.sequential import SequentialGate, planned_sides, refusals_before_running
from tooltrace_pytest.results.sides import Side, agent_plans, fields_for, record_of, side_of
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.stored_sides import load_sides
from tooltrace_pytest.results.sweep_report import BuildVerdict, Ledger, SweepReport
from tooltrace_pytest.results.task_verdicts import Ruling, TaskRule


class GatedReport(SweepReport):
    gate: SweepComparison | None = Field(None, exclude_if=lambda gate: gate is None)
    gate_code: int = Field(0, exclude=True)

    @property
    def tasks_to_explain(self) -> Collection[str]:
        return [mover.task_id for each in self.gate.by_agent for mover in each.moved] if self.gate else ()

    def gate_lines(self) -> Iterable[str]:
        return comparison_lines(self.gate) if self.gate else ()

    def gate_properties(self) -> Iterable[tuple[str, object]]:
        if self.gate:
            yield "tooltrace_gate", self.gate.verdict
            yield from ((f"tooltrace_gate_{row.metric}", row.verdict) for row in self.gate.metrics)

    def gate_verdict(self) -> BuildVerdict | None:
        return outcome(self.gate) if self.gate else None

    def publish(self) -> None:
        if self.gate:
            self.notes += filter(None, [append_step_summary(comparison_markdown(self.gate, self.verdict))])

    def exit_code(self) -> int:
        return self.gate_code or super().exit_code()


class Gate:
    def __init__(self, rule: GateRule, baseline: Baseline) -> None:
        self._rule = rule
        self._baseline = baseline
        self._metrics = choose_metrics(rule.metrics, UNTIMED_METRICS, baseline.scores)
        self._fields = fields_for(self._metrics)
        self._task_rule: TaskRule | None = None
        self._sides: dict[str, Side | None] = {}
        self._most_rounds: int | None = None
        self._rounds = 0
        self._next_entry = 0
        """The first entry whose trial of the round under way may not have finished."""
        self._decided: SweepComparison | None = None

    @classmethod
    def load(cls, rule: GateRule, root: Path) -> Self:
        return cls(rule, Baseline(load_sides(rule.baseline, root)))

    def check(self, plan: Plan) -> None:
        """Refuse a sweep that could never be compared, before it is paid for. A shard leaves that to `merge`."""
        if not plan.shard and (reasons := refusals_before_running(self._baseline, plan)):
            raise UsageError(f"cannot compare with the baseline {self._rule.baseline}: {'; '.join(reasons)}")

    def rule_on(self, plan: Plan, entry: Entry, ledger: Ledger) -> Ruling:
        """One task's verdict on the trials so far, which is the one that `judge` will give it."""
        if self._task_rule is None:
            self._task_rule = self._baseline.task_rule(self._metrics, self._rule.confirm_runs, self._looks(plan) or 1)
            planned = planned_sides(plan)
            self._sides = dict(zip((side.agent for side in planned), self._baseline.match(planned), strict=True))
        if self._decided:
            own = self._decided.of_agent(entry.measured_agent).task_verdicts
            return Ruling(next((each for each in own if each.task_id == entry.task_id), None))
        side = self._sides.get(entry.measured_agent)
        if side is None or side.flaws or entry.task_id not in side.tasks:
            return Ruling(None)
        now = paired(side, record_of([entry], ledger, fields=self._fields))
        return self._task_rule.rule_on(entry.task_id, side.tasks[entry.task_id], now)

    def look(self, plan: Plan, ledger: Ledger) -> Stop | None:
        """After each trial. A sequential gate judges every round that is newly complete, and may end the sweep.

        After the last round there is nothing to save, and suspects may still have to be confirmed.
        """
        while (
            self._rounds + 1 < (self._looks(plan) or 0) and not self._decided and self._round_is_complete(plan, ledger)
        ):
            self._rounds, self._next_entry = self._rounds + 1, 0
            gate = SequentialGate(self._baseline, plan, self._metrics)
            if (decision := gate.after_round(ledger, self._rounds)) != "continue":
                self._decided = gate.comparison(ledger, self._rounds)
                rounds = f"{self._rounds:,} of {plan.rounds:,} rounds"
                message = f"the gate had its answer after {rounds}: {decision.replace('_', ' ')}"
                return Stop(reason="decided", message=message, exit_code=0)
        return None

    def _looks(self, plan: Plan) -> int | None:
        if self._rule.sequential and self._most_rounds is None:
            self._most_rounds = plan.rounds
        return self._most_rounds

    def _round_is_complete(self, plan: Plan, ledger: Ledger) -> bool:
        while self._next_entry < len(plan.entries):
            entry = plan.entries[self._next_entry]
            trial = ledger.get(entry.key, {}).get(self._rounds)
            if not entry.skipped and self._rounds < entry.runs and (trial is None or trial.outcome == "cancelled"):
                return False
            self._next_entry += 1
        return True

    def comparison(self, plan: Plan, ledger: Ledger, stop: Stop | None = None) -> SweepComparison:
        if self._decided:
            return self._decided
        reason = stop.reason if stop else None
        sides = [
            side_of(own, ledger, reason, rounds=self._looks(plan), fields=self._fields)
            for own in agent_plans(plan).values()
        ]
        return self._baseline.compare(sides, self._metrics, common_tasks=True)

    def judge(self, report: SweepReport, plan: Plan, ledger: Ledger) -> SweepReport:
        """The report with the comparison, unless it is a shard's, or the sweep was cut short and is red for that."""
        if report.stopped and report.stopped.is_unplanned:
            return report
        if plan.shard:
            rulings = (self.rule_on(plan, entry, ledger).verdict for entry in plan.entries if not entry.skipped)
            report.notes += [
                f"{each.task_id} will fail the gate: {each.detail}" for each in rulings if each and each.is_red
            ]
            for own in agent_plans(plan).values() if plan.conditions.reuse else ():
                sections = reuse_sections(summarize_reuse(side_of(own, ledger, fields=self._fields)))
                report.notes += [f"{name.lower()}: {line}" for name, lines in sections.items() for line in lines]
            return report
        comparison, strict = self.comparison(plan, ledger, report.stopped), self._rule.require_conclusive
        found = comparison.problems(require_conclusive=strict)
        problems = [*report.problems, *(f"against the baseline, {problem}" for problem in found)]
        # A sweep that measured too little failed as a run, whatever the comparison then made of it.
        code = 0 if report.problems and not comparison.regressed else comparison.gate_code(require_conclusive=strict)
        return GatedReport(**{**dict(report), "problems": problems}, gate=comparison, gate_code=code).decide(plan)
