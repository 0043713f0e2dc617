"""`benchmark-<sweep id>.json`: a sweep's summary, and whether it may be green."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field
from pydantic_core import to_json

from tooltrace_pytest.api.text import counted, first_few, one_line, percent, printable
from tooltrace_pytest.api.versions import COMPATIBILITY_KEY, FRAMEWORK_VERSION
from tooltrace_pytest.results.bundles.plans import Entry, Plan, Selection
from tooltrace_pytest.results.bundles.project_code import named_files
from tooltrace_pytest.results.bundles.store import replace_file
from tooltrace_pytest.results.matrix import Matrix, matrices_of
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.summary import Overall, Summary, TaskTrials, summarize, summarize_overall
from tooltrace_pytest.results.trial_metrics import TrialMetrics

Ledger = Mapping[str, Mapping[int, TrialMetrics]]
"""The trials that have a bundle, by their entry's key and their index."""
RESULTS_LINE = b'  "results": ['
_REASONS_SHOWN = 4


class BuildVerdict(BaseModel):
    """Only red fails a build. Undecided means that nothing was shown to be wrong, nor all to be right."""

    status: Literal["green", "red", "undecided"]
    reasons: list[str]

    def properties(self) -> list[tuple[str, object]]:
        """For JUnit."""
        return [("tooltrace_verdict", self.status), ("tooltrace_verdict_reasons", printable("; ".join(self.reasons)))]

    def __str__(self) -> str:
        return one_line(f"{self.status}: {'; '.join(first_few(self.reasons, _REASONS_SHOWN))}", 1000)


class SweepConfig(BaseModel):
    agent: str
    agent_config: dict[str, Any]
    runs_per_task: int
    tasks: list[str]
    seed: int


class AgentSummary(BaseModel):
    overall: Overall
    per_task: dict[str, Summary]


class Skipped(BaseModel):
    task_id: str
    agent: str
    reason: str


class Spending(BaseModel):
    limit: float
    spent: float | None
    unpriced_trials: int
    """They did not count against the limit."""
    not_run: dict[str, int]
    """By task, the trials that the limit kept from running or finishing."""


class SweepReport(BaseModel):
    schema_version: Literal[1] = 1
    run_id: str
    created_at: str
    framework_version: str = FRAMEWORK_VERSION
    compatibility_key: str = COMPATIBILITY_KEY
    plan_hash: str
    config: SweepConfig
    selection: Selection
    shard: tuple[int, int] | None
    summary: AgentSummary | None
    """None with several agents, whose trials are never pooled: see `summary_by_agent`."""
    summary_by_agent: dict[str, AgentSummary] | None
    matrices: list[Matrix] = Field([], exclude_if=lambda matrices: not matrices)
    skipped: list[Skipped]
    budget: Spending | None = None
    stopped: Stop | None
    wall_seconds: float | None = None
    notes: list[str]
    problems: list[str]
    """Each reason that the sweep is not green."""
    verdict: BuildVerdict | None = None
    """That of the run itself, which every report shows. Those of 0.1.0 have none."""

    @property
    def agents(self) -> dict[str, AgentSummary]:
        return {self.config.agent: self.summary} if self.summary else self.summary_by_agent or {}

    # What a baseline adds: see `GatedReport`.

    @property
    def tasks_to_explain(self) -> Collection[str]:
        return ()

    def gate_lines(self) -> Iterable[str]:
        return ()

    def gate_properties(self) -> Iterable[tuple[str, object]]:
        return ()

    def gate_verdict(self) -> BuildVerdict | None:
        return None

    def publish(self) -> None:
        """Add the comparison to GitHub's step summary."""

    def decide(self, plan: Plan, failed_tests: Sequence[str] | None = None) -> Self:
        """Set the verdict. `failed_tests` is None where no test's failure would make the run red, as in `benchmark`."""
        if self.problems:
            self.verdict = BuildVerdict(status="red", reasons=self.problems)
        elif failed_tests:
            failed = f"{counted(len(failed_tests), 'test')} failed: {', '.join(first_few(failed_tests, 3))}"
            self.verdict = BuildVerdict(status="red", reasons=[failed])
        else:
            self.verdict = self.gate_verdict() or self._verdict_without_baseline(plan, failed_tests is not None)
        return self

    def _verdict_without_baseline(self, plan: Plan, tests_judged: bool) -> BuildVerdict:
        overalls = [each.overall for each in self.agents.values()]
        passed, planned = sum(each.passed for each in overalls), sum(each.planned for each in overalls)
        result = f"{passed:,} of {counted(planned, 'trial')} passed"
        result += " (only scripts ran)" * (planned > 0 and all(each.scripted for each in overalls))
        if plan.shard and plan.is_gated:
            return BuildVerdict(status="undecided", reasons=["this is one shard; `tooltrace merge` applies the gate"])
        if plan.gate:
            return BuildVerdict(
                status="undecided", reasons=[f"{result}, and no comparison with its baseline is stored"]
            )
        if plan.min_success_rate is not None:
            met = f"{result}, which meets the minimum success rate of {percent(plan.min_success_rate)}"
            return BuildVerdict(status="green", reasons=[met])
        if planned and (passed == planned or tests_judged):
            return BuildVerdict(status="green", reasons=[result + ", and no test failed" * (passed < planned)])
        return BuildVerdict(status="undecided", reasons=[f"{result}, and no gate judged the sweep"])

    def notices(self) -> list[str]:
        return [*self.notes, *(f"not green: {problem}" for problem in self.problems)]

    def exit_code(self) -> int:
        if self.stopped and self.stopped.is_unplanned:
            return self.stopped.exit_code
        return 5 if self.problems else 0


def report_on(plan: Plan, ledger: Ledger, stop: Stop | None = None, spent: float | None = None) -> SweepReport:
    """Confirmation trials are left out: they were run because of the others' results, and would bias any rate."""
    ledger = planned_trials(plan, ledger)
    planned: dict[str, dict[str, list[Entry]]] = {each.measured_agent: defaultdict(list) for each in plan.entries}
    for task, entries in entries_by_task(plan.entries).items():
        for entry in entries:
            planned[entry.measured_agent][task].append(entry)
    agents = {agent: _summary(tasks, ledger) for agent, tasks in planned.items()}
    agents = agents or {agent: _summary({}, ledger) for agent in plan.conditions.agents}
    unfinished = _unfinished(plan, ledger)
    if stop and not stop.is_unplanned and not unfinished:
        stop = None
    for_budget = stop is not None and stop.reason != "decided"
    return SweepReport(
        run_id=plan.sweep_id,
        created_at=plan.created_at,
        plan_hash=plan.plan_hash,
        config=SweepConfig(
            agent=",".join(agents),
            agent_config=plan.conditions.as_stored_now(plan.public_keys).agent_config,
            runs_per_task=plan.conditions.runs,
            tasks=sorted({entry.task_id for entry in plan.entries}),
            seed=plan.conditions.seed,
        ),
        selection=plan.selection,
        shard=plan.shard,
        summary=next(iter(agents.values())) if len(agents) == 1 else None,
        summary_by_agent=agents if len(agents) != 1 else None,
        matrices=matrices_of(plan, ledger),
        skipped=[
            Skipped(task_id=entry.task_id, agent=entry.agent, reason=entry.skipped)
            for entry in plan.entries
            if entry.skipped
        ],
        budget=_spending(limit, spent, ledger, unfinished if for_budget else {})
        if (limit := plan.own_budget)
        else None,
        stopped=stop,
        notes=list(_scope_notes(plan)),
        problems=list(_problems(plan, ledger, agents, stop)),
    ).decide(plan)


def planned_trials(plan: Plan, ledger: Ledger) -> Ledger:
    confirmed = {
        entry.key: {index: trial for index, trial in ledger.get(entry.key, {}).items() if index < entry.runs}
        for entry in plan.entries
        if entry.confirmations
    }
    return {**ledger, **confirmed} if confirmed else ledger


def entries_by_task(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Those that were not skipped. Different tasks that Python tests gave one id are kept apart."""
    variants = Counter(task_id for task_id, _ in {(entry.task_id, entry.fingerprint) for entry in entries})
    tasks: dict[str, list[Entry]] = {}
    for entry in entries:
        if not entry.skipped:
            name = entry.task_id if variants[entry.task_id] == 1 else f"{entry.task_id}@{entry.fingerprint[:8]}"
            tasks.setdefault(name, []).append(entry)
    return dict(sorted(tasks.items()))


def _scope_notes(plan: Plan) -> Iterator[str]:
    selection = plan.selection
    if selection.is_subset:
        how = "by id" if selection.seed is None else f"shuffled with seed {selection.seed}"
        yield f"a subset: the first {selection.selected:,} of {selection.available:,} tasks, {how}"
    if plan.shard:
        gate = ", and the gate runs then" if plan.is_gated else ""
        holds = "these numbers describe a slice" if plan.entries else "no trial fell in this slice"
        yield f"shard {plan.shard[0]}/{plan.shard[1]}: {holds}. `tooltrace merge` gives the whole{gate}"
        if plan.budget and plan.own_budget:
            yield f"its budget is its share of the trials: {percent(plan.own_budget / plan.budget)} of the sweep's"


def _summary(by_task: Mapping[str, list[Entry]], ledger: Ledger) -> AgentSummary:
    tasks = {
        task_id: TaskTrials(sum(entry.runs for entry in entries), _trials_of(entries, ledger))
        for task_id, entries in by_task.items()
    }
    overall = summarize_overall(list(tasks.values()))  # First, so that the rest can use the memory that it took.
    return AgentSummary(overall=overall, per_task={task_id: summarize([trials]) for task_id, trials in tasks.items()})


def _trials_of(entries: list[Entry], ledger: Ledger) -> Collection[TrialMetrics]:
    each = [ledger.get(entry.key, {}).values() for entry in entries]
    return each[0] if len(each) == 1 else [trial for trials in each for trial in trials]


def _unfinished(plan: Plan, ledger: Ledger) -> dict[str, int]:
    unfinished: dict[str, int] = defaultdict(int)
    for entry in plan.entries:
        finished = sum(each.outcome != "cancelled" for each in ledger.get(entry.key, {}).values())
        if not entry.skipped and finished < entry.runs:
            unfinished[entry.task_id] += entry.runs - finished
    return unfinished


def _spending(limit: float, spent: float | None, ledger: Ledger, not_run: dict[str, int]) -> Spending:
    costs = [each.cost_usd for trials in ledger.values() for each in trials.values() if each.measured]
    return Spending(limit=limit, spent=spent or None, unpriced_trials=costs.count(None), not_run=not_run)


def _problems(plan: Plan, ledger: Ledger, agents: dict[str, AgentSummary], stop: Stop | None) -> Iterator[str]:
    if stop and stop.is_unplanned:
        yield stop.message
        return
    if plan.code and plan.code.mixed:
        yield f"its trials met several versions of {named_files(plan.code.mixed)}; run the sweep again"
    if missed := sum(each.party == "recording" for trials in ledger.values() for each in trials.values()):
        yield f"{counted(missed, 'trial')} could not be replayed; record the sweep again"
    # A Python test judges its own trials, unless a gate judges them all.
    judged = [entry for entry in plan.entries if plan.is_gated or not entry.test]
    to_run = [entry for entry in judged if not entry.skipped]
    if judged and not to_run and not plan.shard:
        yield "every task was skipped, so nothing was measured"
    if not stop and (lost := sum(entry.runs - len(ledger.get(entry.key, ())) for entry in to_run)):
        yield f"{counted(lost, 'planned trial')} left no result"
    for agent, summary in agents.items():
        who = f"{agent}: " if len(agents) > 1 else ""
        own = [entry for entry in to_run if entry.measured_agent == agent]
        planned = sum(entry.runs for entry in own)
        measured = sum(each.measured for entry in own for each in ledger.get(entry.key, {}).values())
        decided = stop is not None and stop.reason == "decided"  # That gate held its own rounds to the floor.
        if planned and not decided and (not measured or measured / planned < plan.coverage_floor):
            floor, why = percent(plan.coverage_floor), f" ({stop.message})" if stop else ""
            yield f"{who}{measured:,} of {planned:,} trials were measured, and a green sweep needs {floor}{why}"
        rate, minimum = summary.overall.rate, plan.min_success_rate
        if minimum is not None and not plan.shard and rate is not None and rate < minimum:
            yield f"{who}the success rate of {percent(rate)} is under the minimum of {percent(minimum)}"
        if plan.is_gated and not plan.shard:
            yield from (who + miss for entry in own if (miss := _missed_floor(entry, ledger.get(entry.key, {}))))


def _missed_floor(entry: Entry, trials: Mapping[int, TrialMetrics]) -> str | None:
    outcomes = [trial.outcome == "passed" for trial in trials.values() if trial.measured]
    if not entry.min_pass_rate or (outcomes and sum(outcomes) / len(outcomes) >= entry.min_pass_rate):
        return None
    passed = f"{sum(outcomes):,} of {counted(len(outcomes), 'measured trial')}"
    return f"{entry.task_id} passed {passed}, and its floor is {percent(entry.min_pass_rate)}"


def report_path(out: Path, sweep_id: str) -> Path:
    return out / f"benchmark-{sweep_id}.json"


def write_report(out: Path, report: SweepReport, plan: Plan, ledger: Ledger) -> None:
    replace_file(report_path(out, plan.sweep_id), with_results(report, bundle_paths(out, plan, ledger)))


def bundle_paths(out: Path, plan: Plan, ledger: Ledger) -> Iterator[str]:
    for entry in plan.entries:
        for index in sorted(() if entry.skipped else ledger.get(entry.key, ())):
            if index < entry.runs:
                yield f"{out}/{entry.bundle_name(index)}"


def _unclosed_json(report: SweepReport) -> Iterator[bytes]:
    """Without its last brace. A lone agent's tasks come one at a time, since they are nearly all of it."""
    tasks = report.summary.per_task if report.summary else {}
    if report.summary:
        report = report.model_copy(update={"summary": report.summary.model_copy(update={"per_task": {}})})
    whole = report.model_dump_json(indent=2).encode().removesuffix(b"\n}")
    before, opening, after = whole.partition(b'\n    "per_task": {')
    yield before + opening
    for number, (name, summary) in enumerate(tasks.items()):
        member = b"\n%b: %b" % (to_json(name), summary.model_dump_json(indent=2).encode())
        yield b"," * bool(number) + member.replace(b"\n", b"\n      ")
    yield b"\n    " * bool(tasks) + after


def with_results(report: SweepReport, bundles: Iterable[str]) -> Iterator[bytes]:
    """Its JSON and `results`, copied from the bundles one at a time, since a large sweep's do not fit in memory."""
    yield from _unclosed_json(report)
    yield b",\n" + RESULTS_LINE
    separator = b"\n"
    for bundle in bundles:
        with open(f"{bundle}/result.json", "rb", buffering=0) as result:
            yield separator + result.read()
        separator = b",\n"
    yield b"\n]}\n"
