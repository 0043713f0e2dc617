"""Two sides compared: whether they can be, what differs between them, and each metric's verdict."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.text import clip, counted
from tooltrace_pytest.results.bundles.configs import is_same_setting
from tooltrace_pytest.results.metrics import ALL_METRICS, METRICS, Metric
from tooltrace_pytest.results.pairing import counterpart, paired
from tooltrace_pytest.results.reuse_summary import ReuseSummary, summarize_reuse
from tooltrace_pytest.results.sides import Side, TaskRecord
from tooltrace_pytest.results.task_changes import TaskChange, changed_tasks
from tooltrace_pytest.results.task_verdicts import TaskRule, TaskVerdict
from tooltrace_pytest.results.verdicts import MetricVerdict, Verdict, judge

REGRESSION_EXIT = 8
_NAMED = 5

Why = Literal["added", "removed", "changed", "skipped", "deselected"]
Pair = tuple[TaskRecord, TaskRecord]
_BY_GRAVITY = ("regressed", "incomparable", "inconclusive", "improved", "no_change_detected", "not_measured")
_TO_ACCEPT = "`tooltrace baseline --update` accepts that"


class ExcludedTask(BaseModel):
    task_id: str
    why: Why
    """A gate leaves out no task for being `changed`, though that of 0.1.0 did."""
    is_lost: bool = False
    """The baseline has it, and it has gone or was skipped. That is red."""


class SettingChange(BaseModel):
    """A setting that differs. None where it was not set."""

    what: str
    baseline: str | None
    current: str | None


class Comparison(BaseModel):
    regressed: bool = False
    verdict: Verdict | Literal["incomparable"] = "incomparable"
    """The gravest of the metrics' and the tasks' verdicts."""
    baseline_id: str | None
    current_id: str | None
    baseline_runs: int
    """Measured trials of the tasks that both sides share. So for `current_runs`."""
    current_runs: int
    tasks: int
    incomparable: list[str]
    metrics: list[MetricVerdict] = []
    moved: list[TaskChange] = []
    differences: list[SettingChange]
    left_out: list[ExcludedTask]
    notes: list[str] = []
    agent: str | None = None
    task_verdicts: list[TaskVerdict] = []
    edited: list[str] = []
    """Tasks that differ from the baseline's. They are compared like the rest."""
    confirmation_runs: int = 0
    """The trials that were added to tasks that looked worse. No other figure includes them."""
    confirmation_cost_usd: float | None = None
    reuse: ReuseSummary | None = Field(None, exclude_if=lambda reuse: reuse is None)

    @property
    def by_agent(self) -> Sequence["Comparison"]:
        return [self]

    def definition(self, metric: str) -> Metric:
        return METRICS.get(metric) or next(row.definition for row in self.metrics if row.metric == metric)

    def failures(self) -> list[str]:
        """What makes any gate red."""
        found = [
            *self.incomparable,
            *(f"{row.metric}: regressed" for row in self.metrics if row.verdict == "regressed"),
        ]
        for verdict, words in (("regressed", "regressed"), ("unmeasured", "not measured")):
            if names := [each.task_id for each in self.task_verdicts if each.verdict == verdict]:
                found.append(f"{counted(len(names), 'task')} {words}: {listed(names)}")
        for why in ("removed", "skipped") if not self.incomparable else ():
            if names := [each.task_id for each in self.left_out if each.is_lost and each.why == why]:
                found.append(f"{counted(len(names), 'task')} {why}: {listed(names)} ({_TO_ACCEPT})")
        return found

    def doubts(self) -> list[str]:
        """What leaves it undecided."""
        found = [f"{row.metric}: inconclusive" for row in self.metrics if row.verdict == "inconclusive"]
        if names := [each.task_id for each in self.task_verdicts if each.verdict == "suspect"]:
            found.insert(0, f"{counted(len(names), 'task')} may have regressed: {listed(names)}")
        if self.verdict == "not_measured" and self.tasks:
            found.append("no gated metric was measured")
        return found

    def problems(self, *, require_conclusive: bool = False) -> list[str]:
        """Each reason that the gate is red."""
        return self._of_each_agent(Comparison.failures) + (self.all_doubts() if require_conclusive else [])

    def all_doubts(self) -> list[str]:
        """An agent with only new tasks raises none, unless nothing at all was compared."""
        if not any(each.tasks for each in self.by_agent):
            return ["no task that ran is in the baseline"]
        return self._of_each_agent(Comparison.doubts)

    def _of_each_agent(self, reasons: Callable[["Comparison"], list[str]]) -> list[str]:
        is_named = len(self.by_agent) > 1
        return [f"{each.agent}: " * is_named + reason for each in self.by_agent for reason in reasons(each)]

    def gate_code(self, *, require_conclusive: bool = False) -> int:
        if self.incomparable:
            return 2
        return REGRESSION_EXIT if self.problems(require_conclusive=require_conclusive) else 0


class SweepComparison(Comparison):
    """That of the agent that fared worst, with the others'."""

    other_agents: list[Comparison] = Field(default_factory=list, exclude_if=lambda others: not others)

    @classmethod
    def of(cls, comparisons: Iterable[Comparison]) -> "SweepComparison":
        first, *others = sorted(comparisons, key=lambda each: (not each.failures(), _BY_GRAVITY.index(each.verdict)))
        return SweepComparison(**dict(first), other_agents=others)

    @property
    def by_agent(self) -> Sequence[Comparison]:
        return [self.of_agent(self.agent), *self.other_agents]

    def of_agent(self, agent: str | None) -> Comparison:
        own = Comparison(**{name: getattr(self, name) for name in Comparison.model_fields})
        return next((each for each in self.other_agents if each.agent == agent), own)


@dataclass(frozen=True)
class Baseline:
    """A side for each agent. All of them, and all their tasks, share one chance of a false alarm."""

    sides: Sequence[Side]

    @property
    def scores(self) -> set[str]:
        return {name for side in self.sides for name in side.scores}

    def match(self, currents: Sequence[Side]) -> list[Side | None]:
        """Each one's side of the baseline: that of its name, or else the only one with its tasks.

        An agent whose tasks are all new gets an empty side.
        """
        by_name = {side.agent: side for side in self.sides}
        spare = [side for side in self.sides if all(side.agent != each.agent for each in currents)]
        unnamed = [each for each in currents if each.agent not in by_name]

        def side_for(current: Side) -> Side | None:
            if current.agent in by_name:
                return by_name[current.agent]
            if not any(_overlap(side, current) for side in self.sides):
                is_lone = len(currents) == len(self.sides) == 1 and current.scope is None
                return self.sides[0] if is_lone else replace(current, tasks={}, flaws=[], looks=1, sweep_id=None)
            found = [side for side in spare if _overlap(side, current)]
            return found[0] if len(found) == 1 and sum(_overlap(found[0], each) for each in unnamed) == 1 else None

        return list(map(side_for, currents))

    def pairs(self, currents: Sequence[Side]) -> list[tuple[Side | None, Side]]:
        """As `match` finds them. An agent of the baseline that has lost all its tasks is paired with none of them."""
        found = list(zip(self.match(currents), currents, strict=True))
        ran = {task_id for each in currents for task_id in each.tasks}
        skipped = {task_id: why for each in currents for task_id, why in each.skipped.items()}
        for side in self.sides:
            if not any(side is own for own, _ in found):
                absent = replace(
                    side, tasks={}, skipped=skipped, scope=currents[0].scope, sweep_id=currents[0].sweep_id
                )
                rest = replace(side, tasks={name: task for name, task in side.tasks.items() if name not in ran})
                if any(each.is_lost for each in shared_tasks(rest, absent)[1]):
                    found.append((rest, absent))
        return found

    def task_rule(self, metrics: Sequence[Metric], confirm_runs: int, rounds: int) -> TaskRule:
        return TaskRule(metrics, max(1, sum(len(side.tasks) for side in self.sides)), confirm_runs, rounds)

    def refusals(self, own: Side | None, current: Side, *, common_tasks: bool, is_any_shared: bool) -> list[str]:
        """`is_any_shared` if some agent of the sweep has a task in common with the baseline."""
        if own is None:
            held = listed([side.agent for side in self.sides])
            return [f"the baseline has no agent {current.agent!r}, only {held}; `tooltrace baseline --update` adds one"]
        if found := side_flaws(own, current):
            return found
        if own.scripted != current.scripted:
            which = "baseline" if own.scripted else "current sweep"
            found.append(f"the {which} ran only scripts, which measure no model, and the other side ran an agent")
        shared, left_out = shared_tasks(own, current)
        only_new_ones = current.scope is not None and not any(each.is_lost for each in left_out)
        if not (shared or is_any_shared or only_new_ones):
            found.append(f"no task is on both sides ({'; '.join(left_out_lines(left_out))})")
        elif left_out and not common_tasks:
            rest = counted(len(shared), "shared task")
            found.append(
                f"the tasks differ ({'; '.join(left_out_lines(left_out))}); --common-tasks compares the {rest}"
            )
        return found

    def compare(
        self, currents: Sequence[Side], metrics: Sequence[Metric] = ALL_METRICS, *, common_tasks: bool = False
    ) -> SweepComparison:
        pairs = self.pairs(currents)
        is_any_shared = any(own and _overlap(own, current) for own, current in pairs)
        whole = SweepComparison.of(
            self._compare(own, current, metrics, common_tasks, is_any_shared) for own, current in pairs
        )
        if idle := [side.agent for side in self.sides if not any(own and own.agent == side.agent for own, _ in pairs)]:
            whole.notes.append(f"not compared, though the baseline has them: {listed(idle)}")
        return whole

    def _compare(
        self, own: Side | None, current: Side, metrics: Sequence[Metric], common_tasks: bool, is_any_shared: bool
    ) -> Comparison:
        """What cannot be compared comes back in `incomparable`, with no metric judged."""
        baseline = own or self.sides[0]
        tasks, left_out = shared_tasks(baseline, current)
        added = [trial for task in current.tasks.values() for trial in task.confirmations]
        costs = [cost for trial in added if (cost := trial.whole_cost_usd) is not None]
        comparison = Comparison(
            agent=current.agent,
            baseline_id=baseline.sweep_id,
            current_id=current.sweep_id,
            baseline_runs=sum(old.measured for old, _ in like_for_like(tasks).values()),
            current_runs=sum(new.measured for _, new in tasks.values()),
            tasks=len(tasks),
            incomparable=self.refusals(own, current, common_tasks=common_tasks, is_any_shared=is_any_shared),
            differences=list(setting_changes(baseline, current)),
            left_out=left_out,
            edited=edited_tasks(tasks),
            confirmation_runs=len(added),
            confirmation_cost_usd=fsum(costs) if costs and len(costs) == len(added) else None,
        )
        if current.reuses:
            is_same = bool(baseline.code) and baseline.code == current.code
            is_same &= not (comparison.differences or comparison.edited)
            comparison.reuse = summarize_reuse(current, is_same_code=is_same)
        if not comparison.incomparable:
            self._judge(comparison, tasks, metrics, current)
            comparison.notes = list(_notes(baseline, current, list(tasks.values())))
        return comparison

    def _judge(self, comparison: Comparison, tasks: dict[str, Pair], metrics: Sequence[Metric], current: Side) -> None:
        rule = self.task_rule(metrics, current.confirm_runs, current.looks)
        own = [verdict for task_id, pair in tasks.items() if (verdict := rule.rule_on(task_id, *pair).verdict)]
        tasks = like_for_like(tasks)
        comparison.metrics = judge(list(tasks.values()), metrics, current.looks, len(self.sides)) if tasks else []
        comparison.task_verdicts = own
        comparison.moved = changed_tasks(tasks, comparison.metrics, own)
        verdicts: list[Verdict] = ["not_measured", *(row.verdict for row in comparison.metrics)]
        verdicts += [
            "regressed" if each.verdict == "regressed" else "inconclusive" for each in own if each.verdict != "cleared"
        ]
        verdicts += ["inconclusive" for each in comparison.left_out if each.is_lost]
        comparison.verdict = min(verdicts, key=_BY_GRAVITY.index)
        comparison.regressed = "regressed" in verdicts


def compare(
    baseline: Side, current: Side, metrics: Sequence[Metric] = ALL_METRICS, *, common_tasks: bool = False
) -> Comparison:
    """One agent with one other."""
    return Baseline([baseline]).compare([current], metrics, common_tasks=common_tasks).by_agent[0]


def _overlap(one: Side, other: Side) -> bool:
    return not one.tasks.keys().isdisjoint(other.tasks)


def shared_tasks(baseline: Side, current: Side) -> tuple[dict[str, Pair], list[ExcludedTask]]:
    """The tasks that both sides have, by id, and the rest."""
    shared, left_out = {}, []
    for task_id in sorted({*baseline.tasks, *current.tasks}):
        old, new = baseline.tasks.get(task_id), current.tasks.get(task_id)
        if old and new:
            shared[task_id] = old, paired(baseline, new)
        elif not old:
            left_out.append(ExcludedTask(task_id=task_id, why="added"))
        elif task_id in current.skipped:
            left_out.append(ExcludedTask(task_id=task_id, why="skipped", is_lost=True))
        elif current.has_lost(task_id, old):
            left_out.append(ExcludedTask(task_id=task_id, why="removed", is_lost=True))
        else:
            left_out.append(ExcludedTask(task_id=task_id, why="deselected" if current.scope else "removed"))
    return shared, left_out


def like_for_like(tasks: Mapping[str, Pair]) -> dict[str, Pair]:
    """What the suite's means are taken over."""
    return {task_id: (counterpart(old, new), new) for task_id, (old, new) in tasks.items()}


def edited_tasks(tasks: Mapping[str, Pair]) -> list[str]:
    return [task_id for task_id, pair in tasks.items() if not is_same_task(*pair)]


def is_same_task(old: TaskRecord, new: TaskRecord) -> bool:
    if old.fingerprint and new.fingerprint:
        return old.fingerprint == new.fingerprint
    return old.version is not None and old.version == new.version


def baseline_flaws(side: Side) -> list[str]:
    stopped = "was stopped by a sequential gate, which picks its moment by the results; run the whole sweep"
    return [*side.flaws, *[stopped] * (side.looks > 1)]


def side_flaws(baseline: Side, current: Side, noun: str = "sweep") -> list[str]:
    """Each reason that the two cannot be compared, whatever their tasks. `noun` is what the current one is called."""
    found = [f"the baseline {flaw}" for flaw in baseline_flaws(baseline)]
    found += [f"the current {noun} {flaw}" for flaw in current.flaws]
    if baseline.compatibility_key != current.compatibility_key:
        found.append(f"the compatibility keys differ: {baseline.compatibility_key} and {current.compatibility_key}")
    return found


def left_out_lines(left_out: Sequence[ExcludedTask], most: int = _NAMED) -> Iterator[str]:
    for why in ("changed", "added", "removed", "skipped", "deselected"):
        if names := [each.task_id for each in left_out if each.why == why]:
            yield f"{why}: {listed(names, most)}"


def listed(names: Sequence[str], most: int = _NAMED) -> str:
    return ", ".join(clip(name, 100) for name in names[:most]) + f" and {len(names) - most:,} more" * (
        len(names) > most
    )


def setting_changes(baseline: Side, current: Side) -> Iterator[SettingChange]:
    old, new = ({"agent": side.agent, **side.conditions} for side in (baseline, current))
    settings = [(name, old[name], new[name]) for name in old if name in new]
    for key in sorted({*baseline.config, *current.config}, key=lambda key: (key != "model", key)):
        settings.append((f"config.{key}", baseline.config.get(key, "null"), current.config.get(key, "null")))
    for what, was, now in settings:
        if not is_same_setting(was, now):
            yield SettingChange(
                what=what, baseline=None if was == "null" else was, current=None if now == "null" else now
            )


def _notes(baseline: Side, current: Side, pairs: Sequence[Pair]) -> Iterator[str]:
    if baseline.sweep_id and baseline.sweep_id == current.sweep_id:
        yield "both sides are the same sweep"
    if baseline.scripted:
        yield "only scripts ran: no model was measured"
    if missing := sum(side.planned - side.measured for pair in pairs for side in pair):
        yield f"{counted(missing, 'unmeasured trial')}: each verdict holds in the best and the worst case for them"
    if not all(side.fingerprint for pair in pairs for side in pair):
        yield "some results have no task fingerprint, so only a task's version tells whether it was edited"
    if not all(old.knows_its_passes for old, _ in pairs):
        yield "the baseline does not keep the effort of its passes apart; record it again to judge effort like for like"
    if current.looks > 1 and pairs:
        rounds = max(new.planned for _, new in pairs)
        yield f"sequential: {rounds:,} of {current.looks:,} rounds, with intervals widened for a look after each"
