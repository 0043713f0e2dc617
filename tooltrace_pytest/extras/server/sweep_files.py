"""Choosing a sweep and its files in a results folder. `tooltrace upload` and the server share this."""

import os
from pathlib import Path

from tooltrace_pytest.results.bundles.plans import Plan, find_plan, plan_path, read_plans
from tooltrace_pytest.results.sweep_report import report_path


def chosen_plan(folder: Path, sweep_id: str | None) -> Plan:
    """The plan named, or else the latest. Shards, experiments and single-trial reruns come last."""
    if sweep_id:
        return find_plan(folder, sweep_id)
    return max(read_plans(folder), key=lambda plan: (not plan.shard, plan.is_ordinary, plan.created_at))


def files_of_sweep(folder: Path, plan: Plan) -> list[str]:
    """The names of those of the sweep's plan, report and bundles that exist."""
    names = {entry.bundle_name(index) for entry in plan.entries for index in range(entry.runs + entry.confirmations)}
    names |= {plan_path(folder, plan.sweep_id).name, report_path(folder, plan.sweep_id).name}
    return sorted(names & set(os.listdir(folder)))
