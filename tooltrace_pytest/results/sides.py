"""One side of a comparison: one agent's sweep, reduced to a few sums for each task."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from tooltrace_pytest.api.text import clip, counted, percent
from tooltrace_pytest.api.versions import COMPATIBILITY_KEY
from tooltrace_pytest.results.bundles.cells import cells_of, config_for
from tooltrace_pytest.results.bundles.configs import shown_settings
from tooltrace_pytest.results.bundles.plans import Entry, Plan, Scope
from tooltrace_pytest.results.bundles.project_code import ProjectCode, named_files
from tooltrace_pytest.results.metrics import ALL_METRICS, SCORES, Metric
from tooltrace_pytest.results.stats.samples import Overlap, Sample
from tooltrace_pytest.results.stops import StopReason
from tooltrace_pytest.results.summary import own_scores
from tooltrace_pytest.results.sweep_report import Ledger, entries_by_task
from tooltrace_pytest.results.trial_metrics import TrialMetrics, hides_failed_calls

if TYPE_CHECKING:
    from tooltrace_pytest.results.recordings import Recording

FIELDS = (
    "success",
    "score",
    "false_success",
    "steps",
    "tool_calls",
    "failed_tool_calls",
    "invalid_tool_calls",
    "repeated_calls",
    "unnecessary_changes",
    "workspace_violations",
    "wall_ms",
    "model_ms",
    "total_tokens",
    "provider_cost_reported",
    "cost_usd",
)

PASSED = "passed."
"""Starts the name of a sample of the passing trials alone. It is left out where they are all the trials."""
FAILED = "failed."

SANDBOX_USED = "sandbox used"

SAMPLED = (*FIELDS, "limited")
EFFORTS = {metric.field for metric in ALL_METRICS if metric.is_effort}


class TaskRecord(NamedTuple):
    fingerprint: str | None
    version: str | None
    planned: int
    samples: dict[str, Sample]
    """By field, over measured trials. A field that none of them reported is absent."""
    file: str | None = None
    trials: Sequence[TrialMetrics] = ()
    """The planned ones that ran. A baseline's file keeps only their sums."""
    confirmations: Sequence[TrialMetrics] = ()
    """Those that a gate added, up to the first that has not finished. They are in no sample."""
    recordings: Sequence["Recording"] = ()
    """Only where they were asked for."""
    # Set by `pairing.paired`.
    is_paired: bool = False
    overlaps: Mapping[str, Overlap] = {}
    unchanged: Collection[str] = ()
    """If every trial followed its recording to the same outcome, the fields that are the same in all."""

    @property
    def measured(self) -> int:
        return self.samples["success"].n if "success" in self.samples else 0

    @property
    def passed(self) -> int:
        return round(self.samples["success"].total) if "success" in self.samples else 0

    @property
    def knows_its_passes(self) -> bool:
        """A baseline of version 1 did not keep their effort apart from that of the failures."""
        return self.passed in (0, self.measured) or any(name.startswith(PASSED) for name in self.samples)

    def of_passes(self, name: str) -> Sample | None:
        return self.samples.get(name if self.passed == self.measured else PASSED + name)


@dataclass
class Side:
    sweep_id: str | None
    created_at: str
    agent: str
    scripted: bool
    config: dict[str, str]
    """The agent's, by dotted key, as `shown_settings` gives it."""
    conditions: dict[str, str]
    """The sandbox and the limits. One that is absent is not known."""
    tasks: dict[str, TaskRecord]
    compatibility_key: str = COMPATIBILITY_KEY
    public_keys: list[str] = field(default_factory=list)
    """As in its plan."""
    code: str | None = None
    """The digest of the project's files that it ran. None where that is not known."""
    looks: int = 1
    """Above 1, a sequential gate could have stopped it after any of so many rounds."""
    flaws: list[str] = field(default_factory=list)
    """Each reason that it cannot be compared with anything."""
    sweeps: dict[str, int | None] = field(default_factory=dict)
    """The seed of each sweep whose trials it holds, as far as they are known."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by task."""
    scope: Scope | None = None
    confirm_runs: int = 0
    baseline_version: int = 2
    """One that was read from a file of version 1 is written as that, so that a server hands back what it was given."""
    reuses: bool = False
    """It was to reuse a baseline's replies."""
    replies_problem: str | None = None
    """Why its file came with no recordings, if those were asked for."""

    @property
    def signature(self) -> str:
        """It changes whenever the trials that a baseline holds do."""
        return hashlib.sha256(" ".join(sorted(self.sweeps)).encode()).hexdigest()[:12]

    @property
    def scores(self) -> set[str]:
        fields = {name for task in self.tasks.values() for name in task.samples}
        return {name.removeprefix(SCORES) for name in fields if name.startswith(SCORES)}

    def has_lost(self, task_id: str, task: TaskRecord) -> bool:
        """Whether a baseline's task is gone, and was not merely left out of this run."""
        is_here = task_id in self.tasks or task_id in self.skipped
        return not is_here and self.scope is not None and self.scope.would_find(task_id, task.file)

    @property
    def planned(self) -> int:
        return sum(task.planned for task in self.tasks.values())

    @property
    def measured(self) -> int:
        return sum(task.measured for task in self.tasks.values())


def side_of(
    plan: Plan,
    ledger: Ledger,
    stopped: StopReason | None = None,
    *,
    rounds: int | None = None,
    fields: Collection[str] = SAMPLED,
) -> Side:
    """From a sweep, live or stored. `stopped` is the reason that it ended early, if it did.

    With `rounds`, only so many trials of each task count.
    """
    if stopped == "decided" and rounds is None:
        rounds = complete_rounds(plan, ledger)
    tasks: dict[str, TaskRecord] = {}
    ran: list[TrialMetrics] = []
    for task_id, entries in entries_by_task(plan.entries).items():
        tasks[task_id] = record_of(entries, ledger, rounds, fields)
        ran += tasks[task_id].trials
    for task in tasks.values() if hides_failed_calls(ran) else ():
        task.samples.pop("failed_tool_calls", None)
        task.samples.pop(PASSED + "failed_tool_calls", None)
    running = [entry for entry in plan.entries if not entry.skipped]
    agents = sorted({entry.measured_agent for entry in running or plan.entries[:1]})
    conditions = plan.conditions.as_stored_now(plan.public_keys)
    limits = conditions.model_dump(include={"image", "max_tokens", "max_cost", "run_code"})
    limits["user_model"] = json.dumps(conditions.user_model, sort_keys=True)  # Whole, so that both sides have the key.
    if prompts := sorted({prompt for trial in ran for _, prompt, _ in trial.judged_by}):  # Not for advisory judges.
        limits |= {"judge_model": json.dumps(conditions.judge_model, sort_keys=True), "judge_prompt": " ".join(prompts)}
    side = Side(
        sweep_id=plan.sweep_id,
        created_at=plan.created_at,
        agent=", ".join(agents),
        scripted=all(trial.scripted for trial in ran) if ran else agents == ["scripted"],
        config=shown_settings(conditions.agent_config),
        conditions=shown_settings({"sandbox": conditions.sandbox or "auto", **limits}),
        tasks=tasks,
        public_keys=plan.public_keys,
        code=plan.code.digest if plan.code else None,
        looks=1 if rounds is None else plan.rounds,
        sweeps={plan.sweep_id: conditions.seed},
        skipped={entry.task_id: entry.skipped for entry in plan.entries if entry.skipped},
        scope=plan.scope,
        confirm_runs=plan.gate.confirm_runs if plan.gate else 0,
        reuses=plan.conditions.reuse or any(trial.reuse for trial in ran),
    )
    side.flaws += code_flaws(plan.code)
    if plan.conditions.trial is not None:
        side.flaws.append("holds only the trial that --tooltrace-trial chose")
    side.flaws += [*scope_flaws(agents, plan.shard), *trial_flaws(side, ran, stopped, plan.coverage_floor)]
    return side


def agent_plans(plan: Plan) -> dict[str, Plan]:
    """Each agent's part of a plan, with that agent's own config."""
    entries: dict[str, list[Entry]] = {}
    for entry in plan.entries:
        entries.setdefault(entry.measured_agent, []).append(entry)
    running = {agent: own for agent, own in entries.items() if not all(entry.skipped for entry in own)}
    if len(running) < 2 and len(plan.conditions.agents) < 2 and not plan.conditions.matrix:
        return {next(iter(running or entries), ""): plan}
    plans, cells = {}, cells_of(plan.conditions.matrix)
    for agent, own in entries.items():
        config = plan.conditions.agent_config
        with suppress(AttributeError, TypeError):  # A stored `by_agent` that holds no configs.
            config = config_for(own[0].agent, config, cells)
        conditions = plan.conditions.model_copy(update={"agent_config": config})
        plans[agent] = plan.model_copy(update={"entries": own, "conditions": conditions})
    return plans or {"": plan}


def record_of(
    entries: Sequence[Entry], ledger: Ledger, rounds: int | None = None, fields: Collection[str] = SAMPLED
) -> TaskRecord:
    planned, trials = trials_of(entries, ledger, rounds)
    first, confirmations = entries[0], []
    for index in first.confirmation_indices if rounds is None or rounds >= first.runs else ():
        if (trial := ledger.get(first.key, {}).get(index)) is None or trial.outcome == "cancelled":
            break
        confirmations.append(trial)
    samples = samples_of(trials, fields)
    return TaskRecord(
        first.fingerprint, first.version, planned, samples, first.test or first.file, trials, confirmations
    )


def trials_of(entries: Sequence[Entry], ledger: Ledger, rounds: int | None = None) -> tuple[int, list[TrialMetrics]]:
    """How many trials were planned, and those that ran."""
    planned, trials = 0, []
    for entry in entries:
        runs, known = entry.runs if rounds is None else min(entry.runs, rounds), ledger.get(entry.key, {})
        planned += runs
        trials += [known[index] for index in range(runs) if index in known]
    return planned, trials


def complete_rounds(plan: Plan, ledger: Ledger) -> int:
    """The greatest k for which the first k trials of every task have finished."""
    rounds = plan.rounds
    for entry in plan.entries:
        known = ledger.get(entry.key, {})
        due = range(0 if entry.skipped else min(entry.runs, rounds))
        rounds = next((index for index in due if index not in known or known[index].outcome == "cancelled"), rounds)
    return rounds


def samples_of(trials: Sequence[TrialMetrics], fields: Collection[str] = SAMPLED) -> dict[str, Sample]:
    measured = [trial for trial in trials if trial.measured]
    passed = [int(trial.outcome == "passed") for trial in measured]
    columns: dict[str, list[Any]] = {
        name: passed if name == "success" else list(map(attrgetter(name), measured))
        for name in fields
        if not name.startswith(SCORES)
    }
    if not all(passed):
        columns |= {PASSED + name: [*compress(columns[name], passed)] for name in fields if name in EFFORTS}
    if any(trial.scores for trial in measured):
        columns |= {SCORES + name: values for name, values in own_scores(measured).items()}
    samples = {}
    for name, values in columns.items():
        if known := [value for value in values if value is not None] if None in values else values:
            samples[name] = Sample.of(known)
    return samples


def code_flaws(code: ProjectCode | None) -> Iterator[str]:
    if code and code.mixed:
        yield f"mixes trials of several versions of {named_files(code.mixed)}"


def fields_for(metrics: Iterable[Metric]) -> list[str]:
    """All that a comparison by these needs."""
    return list(dict.fromkeys(["success", *(metric.field for metric in metrics)]))


def scope_flaws(agents: Sequence[str], shard: tuple[int, int] | None) -> Iterator[str]:
    if len(agents) > 1:
        yield f"holds several agents or configs ({clip(', '.join(agents), 200)}); give each a sweep of its own"
    if shard and shard[1] > 1:
        yield "is only shard {}/{} of a sweep; `tooltrace merge` gives the whole".format(*shard)


def trial_flaws(
    side: Side, ran: Sequence[TrialMetrics], stopped: StopReason | None, coverage_floor: float
) -> Iterator[str]:
    planned, measured = side.planned, side.measured
    finished = sum(trial.outcome != "cancelled" for trial in ran)
    if replayed := sum(trial.replayed for trial in ran):
        yield f"holds {counted(replayed, 'replayed trial')}, and a replay is no new evidence"
    if any(trial.oversampled for trial in ran):
        yield "is a weighted sample of production traffic; compare those with `tooltrace drift`"
    if stopped in ("interrupted", "fatal") or (finished < planned and stopped != "budget"):
        yield f"was interrupted after {finished:,} of {counted(planned, 'trial')}; finish it with --resume"
    elif not measured:
        yield "has no measured trial"
    elif measured / planned < coverage_floor:
        yield f"measured {measured:,} of {planned:,} trials, and a comparison needs {percent(coverage_floor)}"
