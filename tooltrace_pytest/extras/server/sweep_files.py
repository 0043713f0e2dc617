"""Which of a results folder's files an upload is. The command and the server choose alike."""

import os
from pathlib import Path

from tooltrace_pytest.results.bundles.plans import Plan, find_plan, plan_path, read_plans
from tooltrace_pytest.results.sweep_report import report_path


def chosen_plan(folder: Path, sweep_id: str | None) -> Plan:
    """The one named, or the latest. A shard, an experiment or one trial run again only if there is no other."""
    if sweep_id:
        return find_plan(folder, sweep_id)
    return max(read_plans(folder), key=lambda plan: (not plan.shard, plan.is_ordinary, plan.created_at))


def own_files(folder: Path, plan: Plan) -> list[str]:
    """The names of its plan, report and bundles, as far as they are there."""
    names = {entry.bundle_name(index) for entry in plan.entries for index in range(entry.runs + entry.confirmations)}
    names |= {plan_path(folder, plan.sweep_id).name, report_path(folder, plan.sweep_id).name}
    return sorted(names & set(os.listdir(folder)))
