"""`plan-<sweep id>.json`: what a sweep set out to run, stored before its first trial."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.results import TrustProfile
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.results.bundles.cells import Axes
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.locks import sole_holder
from tooltrace_pytest.results.bundles.project_code import ProjectCode
from tooltrace_pytest.results.bundles.store import bundle_name, parse, replace_file

COVERAGE_FLOOR = 0.9
"""The share of its trials that a sweep must measure, unless its plan says otherwise."""
CONFIRM_RUNS = 30
MAX_CONFIRM_RUNS = 1000

CONFIGS = ("agent_config", "judge_model", "user_model")

# Plans come from other machines to be merged, and these values become parts of file names.
_NamePart = Annotated[str, Field(pattern=r"^[^/\x00]+$")]


class Conditions(BaseModel):
    """Whatever could change a trial's result. All parts of one sweep share it."""

    agents: list[str]
    agent_config: dict[str, Any]
    runs: int
    seed: int
    sandbox: str | None
    image: str | None
    max_tokens: int | None
    max_cost: float | None
    run_code: bool = False
    judge_model: dict[str, Any] | None = None
    user_model: dict[str, Any] | None = None
    record: bool = False
    trial: int | None = None
    """The one trial of each task that `--tooltrace-trial` chose."""
    trust: TrustProfile = "permissive"
    allow_plugin: list[str] = []
    replay_of: str | None = None
    """The id of the sweep that this one plays back."""
    rescore_of: str | None = None
    """The id of the sweep whose trials this one grades again."""
    matrix: Axes = {}
    """The values of each axis, by its dotted key in the agent's config."""
    reuse: bool = False
    """Trials follow the recordings of the gate's baseline."""
    skip_waits: bool = False
    varies: list[str] = []
    """What the user declared to be new in every run."""

    def as_stored_now(self, public_keys: Collection[str] = ()) -> Self:
        """The configs of release 0.1.0 hold text that is now withheld."""
        configs = {name: safe_config(config, public_keys) for name in CONFIGS if (config := getattr(self, name))}
        return self.model_copy(update=configs)


class Selection(BaseModel):
    """How the tasks were chosen, before any sharding."""

    policy: Literal["all", "first_by_id", "seeded_shuffle"]
    seed: int | None
    requested_limit: int | None
    available: int
    selected: int
    is_subset: bool
    task_ids: list[str]

    @classmethod
    def of(cls, chosen: list[str], available: int, *, limit: int | None = None, seed: int | None = None) -> Self:
        return cls(
            policy="seeded_shuffle" if seed is not None else "first_by_id" if limit else "all",
            seed=seed,
            requested_limit=limit,
            available=available,
            selected=len(chosen),
            is_subset=len(chosen) < available,
            task_ids=chosen,
        )


class TaskLocations(BaseModel):
    """Where a sweep took all the tasks from, so that a replay can take today's."""

    paths: list[str] = []
    """From the project's root. Without any, its task folders."""
    packs: list[str] = []


class Scope(BaseModel):
    """Where the sweep looked for tasks, which tells a task that is gone from one that was not asked for."""

    is_whole: bool
    """No path, id or pack narrowed the search."""
    searched: list[str]
    """Files and folders, relative to the project."""
    passed_over: list[str]
    """The ids of tasks that were found and deselected, and the paths or patterns that were ignored."""

    runs_plain_tests: bool
    """Under pytest, and not a command. Only then can a test that is no task run trials."""

    def would_find(self, task_id: str, file: str | None) -> bool:
        """For a task that such a test ran, `file` is the test's node id."""
        if task_id in self.passed_over:
            return False
        if file is None:
            return self.is_whole
        file, is_plain_test, _ = file.partition("::")
        if is_plain_test and not self.runs_plain_tests:
            return False
        places = [file, *map(str, PurePosixPath(file).parents)]
        is_ignored = any(fnmatch(place, pattern) for pattern in self.passed_over for place in places)
        return not is_ignored and not set(self.searched).isdisjoint(places)


class GateRule(BaseModel):
    """How a sweep is held against a baseline."""

    baseline: str
    metrics: str | None = None
    require_conclusive: bool = False
    sequential: bool = False
    confirm_runs: int = Field(0, ge=0, le=MAX_CONFIRM_RUNS)
    """The most trials that are added to a task that looks worse."""


class Entry(BaseModel):
    """The trials of one task by one agent."""

    task_id: str
    agent: str
    fingerprint: str
    version: str | None = None
    """The task's own, by which it is matched with results that have no fingerprint."""
    runs: int
    run_prefix: _NamePart
    """Each run id is this and the trial's index. For a Python test's one trial, it is the whole id."""
    file: str | None = None
    """The task's file, relative to the project. None for an installed pack."""
    test: str | None = None
    """The Python test that asked for the trial, if one did."""
    variant: str | None = None
    """Stands for a Python test's own agent config, so that different configs are never pooled."""
    skipped: str | None = None
    experiment: bool = False
    """`perturb` or `counterfactual` asked for the trial."""
    min_pass_rate: float | None = None
    """A floor that the user set for the task, which holds under any gate."""
    confirmations: int = Field(0, ge=0, le=MAX_CONFIRM_RUNS)
    """The trials that the gate added. Their indices follow the planned ones."""

    @property
    def is_python_task(self) -> bool:
        """Its marker may give it a number of trials of its own."""
        return bool(self.file and self.file.endswith(".py") and not self.test)

    @property
    def measured_agent(self) -> str:
        return f"{self.agent} (config {self.variant})" if self.variant else self.agent

    @property
    def key(self) -> str:
        return f"{self.task_id} {self.agent} {self.run_prefix}"

    @property
    def confirmation_indices(self) -> range:
        return range(self.runs, self.runs + self.confirmations)

    def is_confirmation(self, index: int) -> bool:
        return index in self.confirmation_indices

    def run_id(self, index: int) -> str:
        return self.run_prefix if self.test else f"{self.run_prefix}-{index}"

    def bundle_name(self, index: int) -> str:
        return bundle_name(self.task_id, self.agent, self.run_id(index))


class Plan(BaseModel):
    plan_version: Literal[1] = 1
    sweep_id: _NamePart
    created_at: str
    plan_hash: str
    """Of the conditions and of every shard's tasks, so that shards of one sweep know each other."""
    conditions: Conditions
    selection: Selection
    shard: tuple[int, int] | None
    min_success_rate: float | None
    coverage_floor: float
    budget: float | None
    gate: GateRule | None = None
    public_keys: list[str] = []
    """The keys of its configs that the user declared harmless."""
    config_sources: dict[str, str] = {}
    """Where each config came from: `ini`, `inline`, or `@` and a file's path from the project's root."""
    task_locations: TaskLocations | None = None
    """None if the tasks were picked one by one, as by id, `-k`, a limit or a shard."""
    budget_share: float | None = Field(None, ge=0, le=1)
    """A shard's part of `budget`: its share of the trials."""
    code: ProjectCode | None = None
    """None where it is not known, as for release 0.1.0."""
    scope: Scope | None = None
    checkout: str | None = None
    """The project's branch and commit, such as `main@1a2b3c4d`. Its files may have been edited since that."""
    entries: list[Entry]

    @property
    def own_budget(self) -> float | None:
        """What this part of the sweep may spend."""
        if not (self.budget and self.shard):
            return self.budget
        of_tasks = len({entry.task_id for entry in self.entries}) / max(1, self.selection.selected)
        return self.budget * (min(1, of_tasks) if self.budget_share is None else self.budget_share)

    @property
    def rounds(self) -> int:
        """The most trials of any task, since a Python task may set its own number."""
        return max(self.conditions.runs, *(entry.runs for entry in self.entries), 0)

    @property
    def is_gated(self) -> bool:
        return self.min_success_rate is not None or self.gate is not None

    @property
    def is_experiment(self) -> bool:
        return any(entry.experiment for entry in self.entries)

    @property
    def is_ordinary(self) -> bool:
        """Neither an experiment nor the rerun of one trial, which say nothing of the agent's rate."""
        return not self.is_experiment and self.conditions.trial is None


def hash_plan(conditions: Conditions, entries: Iterable[Entry]) -> str:
    """Defaults are left out, so that a release which adds a condition can merge, resume and verify older plans."""
    tasks = sorted(
        (
            entry.task_id,
            entry.agent,
            entry.fingerprint,
            *[entry.runs] * (entry.is_python_task and entry.runs != conditions.runs),
        )
        for entry in entries
    )
    content = json.dumps([conditions.model_dump(exclude_defaults=True), tasks], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def plan_path(out: Path, sweep_id: str) -> Path:
    return out / f"plan-{sweep_id}.json"


def write_plan(out: Path, plan: Plan) -> None:
    replace_file(plan_path(out, plan.sweep_id), [plan.__pydantic_serializer__.to_json(plan, indent=2)])


def read_plans(out: Path) -> list[Plan]:
    """Every plan in a folder, oldest first."""
    return sorted(map(read_plan, out.glob("plan-*.json")), key=lambda plan: plan.created_at)


def latest_plan(plans: Sequence[Plan]) -> Plan:
    """The newest plan. An experiment's, or that of a trial run again, is chosen only if there is no other."""
    return max(reversed(plans), key=lambda plan: plan.is_ordinary)


def find_plan(out: Path, sweep_id: str | None, *, recorded: bool = False) -> Plan:
    """The named sweep's plan, or the latest that ran an agent. With `recorded`, only a recorded sweep will do."""
    wanted = "recorded sweep to replay" if recorded else "sweep to resume"
    if sweep_id is None:
        live = [plan for plan in read_plans(out) if not (plan.conditions.replay_of or plan.conditions.rescore_of)]
        if not (plans := [plan for plan in live if plan.conditions.record or not recorded]):
            raise UsageError(f"there is no {wanted} in {out}")
        return latest_plan(plans)
    files = {path.stem.removeprefix("plan-"): path for path in out.glob("plan-*.json")}
    if sweep_id not in files:
        raise UsageError(f"there is no sweep {sweep_id!r} in {out}{did_you_mean(sweep_id, files)}")
    plan = read_plan(files[sweep_id])
    if recorded and not plan.conditions.record:
        raise UsageError(f"sweep {sweep_id} was not recorded; run it with --tooltrace-record")
    return plan


def read_plan(path: Path) -> Plan:
    try:
        return parse(Plan, str(path), path.read_bytes())
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}") from None


@contextmanager
def sole_runner(out: Path, sweep_id: str, what: str | None = None) -> Iterator[None]:
    """Keep a second process from running the same sweep and paying for its trials again."""
    path = out / f".{sweep_id}.lock"
    with sole_holder(path, UsageError(f"{what or f'sweep {sweep_id}'} is still running in another process")):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
