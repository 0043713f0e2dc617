"""Loading one side of a comparison from a results folder, a sweep's report or plan, a bundle, or a baseline."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.results import baselines
from tooltrace_pytest.results.bundles.configs import safe_config, shown_settings
from tooltrace_pytest.results.bundles.json_files import read_json
from tooltrace_pytest.results.bundles.normalize import config_of, sweep_of
from tooltrace_pytest.results.bundles.plans import Entry, Plan, find_plan, plan_path, read_plans
from tooltrace_pytest.results.bundles.project_code import joined_code
from tooltrace_pytest.results.bundles.store import SUFFIX, Bundle, parse
from tooltrace_pytest.results.loader import ReportHead, Sweep, config_digest, planned_result, stored_stop, stored_trials
from tooltrace_pytest.results.recordings import add_replies, recordings_of_task
from tooltrace_pytest.results.sides import (
    SANDBOX_USED,
    Side,
    agent_plans,
    code_flaws,
    scope_flaws,
)
from tooltrace_pytest.results.stops import StopReason
from tooltrace_pytest.results.sweep_report import entries_by_task
from tooltrace_pytest.results.team_server import fetched_baseline, is_address
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_NO_SWEEP = "unplanned"


class _HasCompatibilityKey(BaseModel):
    compatibility_key: str


class _Planned(BaseModel):
    planned: int = 0


class _Summary(BaseModel):
    per_task: dict[str, _Planned] = {}


class _Report(_HasCompatibilityKey, ReportHead):
    """As much of `benchmark-*.json` as ToolTrace Bench's and ours need."""

    shard: tuple[int, int] | None = None
    summary: _Summary | None = None
    results: list[EvalResult]


def load_side(source: str, root: Path) -> Side:
    """For what takes one agent only. With several, the side has that as a flaw."""
    first, *others = sides = load_sides(source, root)
    if others:
        first.flaws += scope_flaws([side.agent for side in sides], None)
    return first


def load_sides(source: str, root: Path, *, with_recordings: bool = False) -> list[Side]:
    """One for each agent.

    `source` is a baseline's name or address, or a path from `root`. `FOLDER@ID`, `@latest` or `@all` picks a sweep.
    """
    if not source.strip():
        raise UsageError("give a baseline's name, a results folder or a benchmark-*.json")
    if is_address(source):
        source = str(fetched_baseline(source))
    path = baselines.locate(source, root)
    folder, _, choice = source.rpartition("@")
    if not os.path.exists(path) and folder and os.path.isdir(root / folder):
        return _from_folder(root / folder, choice, with_recordings)
    if not os.path.exists(path):
        hint = did_you_mean(source, baselines.names(root)) or "; record one with `tooltrace baseline --name NAME`"
        raise UsageError(f"{source!r} is not a file, a folder or a recorded baseline{hint}")
    if is_bundle(path):
        return _from_bundles([Bundle(path)])
    if path.is_dir():
        return _from_folder(path, None, with_recordings)
    kind, _, sweep_id = path.stem.partition("-")
    if kind in ("benchmark", "plan") and plan_path(path.parent, sweep_id).exists():
        return _from_plan(path.parent, find_plan(path.parent, sweep_id), with_recordings)
    if "results" not in read_json(dict[str, Any], path):
        sides = baselines.read_baseline(path)
        if with_recordings:
            add_replies(path, sides)
        return sides
    report = read_json(_Report, path)
    planned = {task: each.planned for task, each in report.summary.per_task.items()} if report.summary else {}
    stopped = report.stopped.reason if report.stopped else None
    sides = _from_results(report.results, [report.compatibility_key], planned, stopped)
    for side in sides:
        side.flaws += scope_flaws([], report.shard)
    return sides


def is_bundle(path: Path) -> bool:
    return path.is_dir() and (path.suffix == SUFFIX or (path / "result.json").exists())


def compatibility_key(bundle: Bundle) -> str:
    path = bundle.path / "manifest.json"
    return parse(_HasCompatibilityKey, str(path), bundle.read_unchecked(path.name)).compatibility_key


def _from_folder(folder: Path, choice: str | None, with_recordings: bool) -> list[Side]:
    paths = sorted(folder.glob(f"*{SUFFIX}"))
    plans = read_plans(folder)
    if choice == "all" or (choice is None and _are_parts_of_one_set(plans)):
        flawed = [side for plan in plans for side in _from_plan(folder, plan) if side.flaws]
        pooled = flawed[:1] or _from_bundles(map(Bundle, paths))
        are_alike = len({tuple(agent_plans(plan)) for plan in plans}) < 2
        code = None if flawed else joined_code(plan.code for plan in plans if plan.code)
        for side in pooled:
            side.flaws += [*code_flaws(code), *scope_flaws([] if are_alike else [each.agent for each in pooled], None)]
            side.code = code.digest if code and plans and all(plan.code for plan in plans) else None
            side.sweeps = {plan.sweep_id: plan.conditions.seed for plan in plans}
        return pooled
    merged = {entry.key for plan in plans if not plan.shard for entry in plan.entries}
    whole = {plan.plan_hash for plan in plans if not plan.shard}
    plans = [p for p in plans if not (p.shard and p.plan_hash in whole and all(e.key in merged for e in p.entries))]
    entries = [entry for plan in plans for entry in plan.entries]
    planned = {entry.bundle_name(index) for entry in entries for index in range(entry.runs + entry.confirmations)}
    sweeps: dict[str, Plan | list[Bundle]] = {plan.sweep_id: plan for plan in plans}
    dates = {plan.sweep_id: plan.created_at for plan in plans}
    loose = defaultdict(list)
    for path in paths:
        if path.name not in planned:
            result = Bundle(path).result
            loose[sweep_id := sweep_of(result) or _NO_SWEEP].append(Bundle(path))
            dates.setdefault(sweep_id, result.started_at or "")
    sweeps = {**loose, **sweeps}
    if not sweeps:
        raise UsageError(f"{folder} holds no results: bundles must be directly inside it")
    passed_over = {plan.sweep_id for plan in plans if not plan.is_ordinary}
    if choice == "latest":
        dates = {sweep_id: date for sweep_id, date in dates.items() if sweep_id not in passed_over} or dates
    chosen = sweeps[_choose(folder, dates, choice)]
    return _from_plan(folder, chosen, with_recordings) if isinstance(chosen, Plan) else _from_bundles(chosen)


def _are_parts_of_one_set(plans: Sequence[Plan]) -> bool:
    """As from calling `run` again and again, or `benchmark` once for each task. No sweep repeats another."""
    if len(plans) < 2 or any(plan.shard or not plan.is_ordinary for plan in plans):
        return False
    tasks = [task_id for plan in plans for task_id in {entry.task_id for entry in plan.entries}]
    return len(set(tasks)) == len(tasks) or all(sum(entry.runs for entry in plan.entries) == 1 for plan in plans)


def _choose(folder: Path, dates: dict[str, str], choice: str | None) -> str:
    newest_first = sorted(dates, key=dates.__getitem__, reverse=True)
    if choice == "latest" or (choice is None and len(dates) == 1):
        return newest_first[0]
    if choice is not None and choice in dates:
        return choice
    listed = ", ".join(f"{sweep_id} ({dates[sweep_id][:16]})" for sweep_id in newest_first[:5])
    what = f"no sweep {choice!r}" if choice is not None else f"{len(dates):,} sweeps"
    raise UsageError(
        f"{folder} holds {what}. Add @latest or @ID to the folder's name to pick one, or @all to pool them;"
        f" `tooltrace merge` joins shards. The newest: {listed}"
    )


def _from_plan(folder: Path, plan: Plan, with_recordings: bool = False) -> list[Side]:
    sweep, keys, sandboxes = Sweep(plan.sweep_id, plan, folder), set(), set()
    for entry, index, bundle in stored_trials(folder, plan.entries, with_confirmations=True):
        sweep.ledger[entry.key][index] = TrialMetrics.of(result := planned_result(entry, index, bundle))
        keys.add(compatibility_key(bundle))
        sandboxes.add(result.isolation.sandbox if result.isolation else None)
    stop = stored_stop(folder, plan)
    sides = _with_run_facts(sweep.sides(stop.reason if stop else None), keys, sandboxes)
    if with_recordings and plan.conditions.record:
        _add_recordings(folder, plan, sides)
    return sides


def _add_recordings(folder: Path, plan: Plan, sides: Sequence[Side]) -> None:
    """Not for a plain test's trials, which have no order among themselves."""
    for side, own in zip(sides, agent_plans(plan).values(), strict=True):
        for task_id, (entry, *others) in entries_by_task(own.entries).items():
            if not (others or entry.test):
                found = recordings_of_task((index, bundle) for _, index, bundle in stored_trials(folder, [entry]))
                side.tasks[task_id] = side.tasks[task_id]._replace(recordings=found)


def _from_bundles(bundles: Iterable[Bundle]) -> list[Side]:
    read = [(bundle.result, compatibility_key(bundle)) for bundle in bundles]
    return _from_results([result for result, _ in read], {key for _, key in read}, {}, None)


def _from_results(
    results: Sequence[EvalResult], keys: Iterable[str], planned: dict[str, int], stopped: StopReason | None
) -> list[Side]:
    """For results without a plan. `planned` gives the number of trials of each task, where it is known."""
    results = [result for result in results if not result.confirmation] or results[:1]
    if not results:
        raise UsageError("there are no results to compare")
    sweep_ids = {sweep_of(result) for result in results}
    sweep = Sweep.without_plan(next(iter(sweep_ids)) if len(sweep_ids) == 1 else None, results[0])
    configs: dict[str, str] = {}
    for result in results:
        digest = config_digest(result)
        sweep.append(result, None if digest == configs.setdefault(result.agent, digest) else digest)
    entries, found = sweep.plan.entries, Counter(result.task_id for result in results)
    flaws = list(_pooling_flaws(results, entries, is_one_sweep=len(sweep_ids) == 1))
    by_task = {entry.task_id: entry for entry in entries}
    for task_id, missing in (Counter(planned) - found).items():
        if task_id in by_task:
            by_task[task_id].runs += missing
        else:
            entries.append(Entry(task_id=task_id, agent=results[0].agent, fingerprint="", runs=missing, run_prefix="-"))
    sides = sweep.sides(None if stopped == "decided" else stopped)  # Rounds cannot be told without a plan.
    if any(entry.variant for entry in entries):  # Without a plan, nothing names one agent's configs apart.
        flaws += scope_flaws([side.agent for side in sides], None)
    for side in sides:
        side.flaws[:0] = flaws
        own = next((result for result in results if result.agent == side.agent), results[0])
        side.config = shown_settings(safe_config(config_of(own)))
    return _with_run_facts(sides, keys, {result.isolation.sandbox for result in results if result.isolation})


def _pooling_flaws(results: Sequence[EvalResult], entries: Sequence[Entry], *, is_one_sweep: bool) -> Iterator[str]:
    versions = Counter(task_id for task_id, _ in {(entry.task_id, entry.fingerprint) for entry in entries})
    yield from (f"holds several versions of the task {task}" for task in sorted(versions) if versions[task] > 1)
    is_one_agent = len({entry.measured_agent for entry in entries}) == 1
    if is_one_agent and len({result.run_id + result.task_id for result in results}) < len(results):
        yield "holds the same trial twice"
    if not is_one_sweep and any(result.rescored_from for result in results):
        yield "pools a rescored sweep with others, which may count a trial twice"
    elif not is_one_sweep and len(set(seeds := [(r.task_id, r.seed) for r in results if r.seed])) < len(seeds):
        yield "pools sweeps that had the same seed, whose trials may only repeat each other"


def _with_run_facts(sides: list[Side], keys: Iterable[str], sandboxes: Iterable[str | None]) -> list[Side]:
    """Add the compatibility key and the sandboxes used, which a plan does not hold."""
    keys, used = sorted(keys), sorted(name for name in sandboxes if name and name != "unused")
    for side in sides:
        if len(keys) > 1:
            side.flaws.append(f"mixes the compatibility keys {' and '.join(keys)}")
        side.compatibility_key = next(iter(keys), side.compatibility_key)
        if used:
            side.conditions[SANDBOX_USED] = ", ".join(used)
    return sides
