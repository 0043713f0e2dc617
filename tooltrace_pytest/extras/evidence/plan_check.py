"""Checking a plan against itself, and a trial or an early stop against the plan."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.evidence.bundle_check import TrialFacts
from tooltrace_pytest.results.bundles.cells import config_for
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.plans import Entry, Plan, hash_plan
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.tasks.selection import shard_of, trial_seed

MAX_PLANNED = 2_000_000


def plan_problems(plan: Plan) -> Iterator[str]:
    entries, chosen = [entry for entry in plan.entries if not entry.test], plan.selection.task_ids
    if plan.shard and not 0 <= plan.shard[0] < plan.shard[1] <= MAX_PLANNED:
        raise BundleError("the plan's shard is not I of N")
    is_slice = plan.shard and not plan.conditions.rescore_of
    expected = set(shard_of(chosen, *plan.shard) if plan.shard and is_slice else chosen)
    if dropped := expected - {entry.task_id for entry in plan.entries}:
        yield f"the plan selects {min(dropped)}, and has no entry for it"
    if short := [entry for entry in entries if entry.runs != plan.conditions.runs and not entry.is_python_task]:
        yield f"the plan is for {counted(plan.conditions.runs, 'run')}, and gives {short[0].task_id} {short[0].runs:,}"


def hash_problems(plan: Plan, all_plans: Sequence[Plan]) -> Iterator[str]:
    """A plan's hash covers the tasks of all its shards, which are looked for in `all_plans`."""
    entries, same_sweep = plan.entries, [each for each in all_plans if each.plan_hash == plan.plan_hash]
    if plan.shard and not plan.conditions.rescore_of:
        count = plan.shard[1]
        shards = {each.shard[0]: each for each in same_sweep if each.shard and each.shard[1] == count}
        if len(shards) < count:
            if all(each.shard for each in same_sweep):  # Otherwise the merged sweep is checked.
                absent = next(index for index in range(count) if index not in shards)
                yield f"shard {absent}/{count} is missing; name every shard's folder"
            return
        entries = [entry for each in (shards | {plan.shard[0]: plan}).values() for entry in each.entries]
    hashed = [entry for entry in entries if not entry.test]  # Python tests join a plan as they run.
    if plan.plan_hash not in (hash_plan(plan.conditions, each) for each in (hashed, entries)):
        yield "the plan was changed: its tasks and conditions do not give its hash"


def planned_config(plan: Plan, entry: Entry, cells: dict[str, dict[str, Any]]) -> str | None:
    """The agent's config as `TrialFacts` holds it. None if the plan cannot tell."""
    try:
        config = json.dumps(config_for(entry.agent, plan.conditions.agent_config, cells), sort_keys=True)
    except (AttributeError, TypeError):  # Its `by_agent` holds no configs.
        return None
    return None if entry.test or REDACTED in config else config


def is_planned_trial(trial: TrialFacts, plan: Plan, entry: Entry, index: int, config: str | None) -> bool:
    has_own_seed = entry.test is not None or (plan.conditions.reuse and trial.metrics.reuse is not None)
    return (
        trial.identity == (entry.task_id, entry.agent, entry.run_id(index))
        and trial.fingerprint == entry.fingerprint
        and trial.metrics.confirmation == entry.is_confirmation(index)
        and (has_own_seed or trial.seed == trial_seed(plan.conditions.seed, entry.task_id, index))
        # A sweep of release 0.1.0 that was resumed has its plan's config whole, and its bundles' in part.
        and (config in (None, trial.config) or _as_stored_now(config, plan) == trial.config)
    )


def _as_stored_now(config: str | None, plan: Plan) -> str:
    return json.dumps(safe_config(json.loads(config or "{}"), plan.public_keys), sort_keys=True)


def is_planned_stop(stop: Stop, plan: Plan) -> bool:
    if stop.reason == "budget":
        return plan.budget is not None or plan.conditions.rescore_of is not None
    is_sequential = bool(plan.gate and plan.gate.sequential)
    return stop.reason == "decided" and (is_sequential or plan.conditions.rescore_of is not None)
