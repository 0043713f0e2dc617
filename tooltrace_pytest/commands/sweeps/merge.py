"""`tooltrace merge`: the shards of one sweep, read as a whole."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.commands.sweeps.answers import SweepAnswer
from tooltrace_pytest.commands.sweeps.assembly import assemble
from tooltrace_pytest.results.bundles.plans import GateRule, Plan, read_plans
from tooltrace_pytest.results.bundles.project_code import joined_code, named_files
from tooltrace_pytest.results.bundles.store import SUFFIX, shown_path
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.loader import StoredTrials, stored_stop, stored_trials
from tooltrace_pytest.results.rates import read_rate
from tooltrace_pytest.results.stops import Stop


@dataclass(frozen=True)
class Shard:
    folder: Path
    plan: Plan
    index: int
    count: int

    def __str__(self) -> str:
        return f"shard {self.index}/{self.count} in {shown_path(self.folder)} (sweep {self.plan.sweep_id})"

    def bundles(self) -> StoredTrials:
        return stored_trials(self.folder, self.plan.entries, with_confirmations=True)


def merge(
    folders: Sequence[Path], out: Path | None, min_success_rate: str | None, summary: bool, **gate: Any
) -> SweepAnswer:
    """Nothing is written unless every shard is there, whole and in agreement. `gate` changes the shards' `GateRule`."""
    minimum = read_rate("--min-success-rate", min_success_rate)
    shards = _one_of_each([shard for folder in folders for shard in _shards_in(folder.absolute())])
    plan = _whole_plan(shards, minimum)
    if plan.code and plan.code.mixed:
        raise UsageError(f"the shards ran several versions of {named_files(plan.code.mixed)}; run them again")
    plan.gate = _gate_rule(plan.gate, {name: value for name, value in gate.items() if value})
    stop = _budget_stop(shards, plan)
    return assemble(
        plan, lambda: (each for shard in shards for each in shard.bundles()), out, summary=summary, stop=stop
    )


def _gate_rule(planned: GateRule | None, given: dict[str, Any]) -> GateRule | None:
    if planned is None and given and "baseline" not in given:
        raise UsageError(f"--{next(iter(given)).replace('_', '-')} needs a baseline")
    return planned.model_copy(update=given) if planned else GateRule(**given) if given else None


def _shards_in(folder: Path) -> list[Shard]:
    plans = read_plans(folder)
    shards = [Shard(folder, plan, *plan.shard) for plan in plans if plan.shard]
    if not shards:
        if not plans and any(folder.glob(f"*{SUFFIX}")):
            fix = "without one, as from ToolTrace Bench, `tooltrace report --bundles A B` reads folders together"
            raise UsageError(f"{shown_path(folder)} holds bundles but no plan-*.json to merge them by; {fix}")
        raise UsageError(f"{shown_path(folder)} holds no shard; give the --out folders of sweeps run with --shard")
    return shards


def _one_of_each(shards: list[Shard]) -> list[Shard]:
    first = shards[0]
    by_index: dict[int, Shard] = {}
    for shard in shards:
        if difference := _difference(first, shard):
            raise UsageError(f"{first} and {shard} belong to different plans: {difference}")
        twin = by_index.setdefault(shard.index, shard)
        if twin is not shard and _checksums(twin) != _checksums(shard):
            raise BundleError(f"{twin} and {shard} report different results for the same trials; remove one")
    if missing := [f"{index}/{first.count}" for index in range(first.count) if index not in by_index]:
        raise UsageError(f"missing shard{'s' * (len(missing) > 1)} {', '.join(missing[:20])}")
    return [by_index[index] for index in sorted(by_index)]


def _difference(one: Shard, other: Shard) -> str | None:
    ours, theirs = (
        {
            **shard.plan.conditions.model_dump(),
            "number of shards": shard.count,
            "choice of tasks": shard.plan.selection.task_ids,
            "content of a task": shard.plan.plan_hash,
            "gate": (shard.plan.min_success_rate, shard.plan.coverage_floor, shard.plan.gate),
        }
        for shard in (one, other)
    )
    return next((f"they differ in the {name}" for name in ours if ours[name] != theirs[name]), None)


def _checksums(shard: Shard) -> dict[str, dict[str, str]]:
    return {bundle.path.name: bundle.manifest.checksums for _, _, bundle in shard.bundles()}


def _whole_budget(plans: list[Plan]) -> float | None:
    """The sum of the shards' parts, of which a resume may have raised one."""
    return round(sum(plan.own_budget or 0 for plan in plans), 9) if all(plan.budget for plan in plans) else None


def _budget_stop(shards: list[Shard], plan: Plan) -> Stop | None:
    """Only if no shard is unfinished for another reason."""
    stops = [stored_stop(shard.folder, shard.plan) for shard in shards]
    cut_short = [
        stop
        for shard, stop in zip(shards, stops, strict=True)
        if stop or len(list(shard.bundles())) < sum(entry.runs for entry in shard.plan.entries if not entry.skipped)
    ]
    if plan.budget and cut_short and all(stop and stop.reason == "budget" for stop in cut_short):
        return Stop(reason="budget", message=f"stopped by the budget of {dollars(plan.budget)}")
    return None


def _whole_plan(shards: list[Shard], min_success_rate: float | None) -> Plan:
    first = shards[0].plan
    return first.model_copy(
        update={
            "sweep_id": hashlib.sha256(" ".join(shard.plan.sweep_id for shard in shards).encode()).hexdigest()[:12],
            "created_at": max(shard.plan.created_at for shard in shards),
            "shard": None,
            "budget": _whole_budget([shard.plan for shard in shards]),
            "budget_share": None,
            "code": joined_code(shard.plan.code for shard in shards),
            "min_success_rate": first.min_success_rate if min_success_rate is None else min_success_rate,
            "entries": sorted((entry for shard in shards for entry in shard.plan.entries), key=lambda each: each.key),
        }
    )
