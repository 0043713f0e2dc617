"""Checking the bundles in a folder against its plans and reports, so that a deleted trial shows."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, TrialFacts
from tooltrace_pytest.extras.evidence.releases import as_difference, is_earlier, upgrade_advice
from tooltrace_pytest.extras.evidence.report_check import ReportFile, misreported
from tooltrace_pytest.extras.evidence.untrusted import names_in, printable_path, read_file, safe_line
from tooltrace_pytest.results.bundles.cells import cells_of, config_for
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.plans import Entry, Plan, hash_plan, plan_path
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.bundles.store import SUFFIX, parse
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.sweep_report import report_path
from tooltrace_pytest.results.trial_metrics import TrialMetrics
from tooltrace_pytest.tasks.selection import shard_of, trial_seed

MAX_PLANNED = 2_000_000
_NAMED = 3


class SweepCheck(BaseModel):
    folder: str
    sweep_id: str | None
    """None for what is wrong with a folder, outside any of its sweeps."""
    shard: tuple[int, int] | None = None
    planned: int | None = None
    present: int = 0
    problems: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    release_differences: list[str] = Field(default_factory=list)
    """What would be problems, had this release written the report."""
    release: str | None = Field(None, exclude=True)
    plan: Plan | None = Field(None, exclude=True)
    bundles: list[Path] = Field(default_factory=list, exclude=True)


@dataclass
class _Examples:
    """A count, with the first few names."""

    count: int = 0
    names: list[str] = field(default_factory=list)

    def add(self, name: str) -> None:
        self.count += 1
        self.names += [name] * (self.count <= _NAMED)

    def said(self, noun: str, what: str) -> list[str]:
        names = ", ".join(self.names) + (", …" if self.count > _NAMED else "")
        return [f"{counted(self.count, noun)} {what}: {names}"] if self.count else []


def sweep_files(folder: Path) -> list[str]:
    return [name for name in names_in(folder) if name.startswith(("plan-", "benchmark-")) and name.endswith(".json")]


def superseded_in(folder: Path) -> list[Path]:
    attempts = [folder / "superseded" / name for name in names_in(folder / "superseded")]
    paths = [attempt / name for attempt in attempts for name in names_in(attempt) if name.endswith(SUFFIX)]
    return [path for path in paths if not path.is_symlink()]


def check_sweeps(folders: Mapping[Path, Sequence[BundleCheck]]) -> list[SweepCheck]:
    checks = [check for folder, bundles in folders.items() for check in _Folder(folder, bundles).checks()]
    _check_hashes(checks)
    for check in checks:
        check.problems[:0] = upgrade_advice(check.release) if check.problems else []
        check.problems, check.notes = list(map(safe_line, check.problems)), list(map(safe_line, check.notes))
    return checks


class _Folder:
    def __init__(self, folder: Path, bundles: Sequence[BundleCheck]) -> None:
        self._folder = folder
        self._bundles = {each.path.name: each for each in bundles}
        self._claimed: set[str] = set()

    def checks(self) -> list[SweepCheck]:
        files = sweep_files(self._folder)
        ids = dict.fromkeys(name.partition("-")[2].removesuffix(".json") for name in files)
        checks = [SweepCheck(folder=printable_path(self._folder), sweep_id=safe_line(each)) for each in ids]
        for check, sweep_id in zip(checks, ids, strict=True):
            try:
                path = report_path(self._folder, sweep_id)
                report = parse(ReportFile, path.name, read_file(path)) if path.name in files else None
                if plan_path(self._folder, sweep_id).name in files:
                    self._check_planned(check, self._plan(sweep_id), report)
                elif report:
                    self._check_unplanned(check, report)
            except BundleError as error:
                check.problems.append(str(error))
        rest = self._rest()
        return [*checks, rest] if rest.problems or rest.notes else checks

    def _plan(self, sweep_id: str) -> Plan:
        path = plan_path(self._folder, sweep_id)
        plan = parse(Plan, path.name, read_file(path))
        if plan.sweep_id != sweep_id:
            raise BundleError(f"{path.name} is the plan of sweep {plan.sweep_id}")
        if sum(abs(entry.runs) + entry.confirmations for entry in plan.entries) > MAX_PLANNED:
            raise BundleError(f"{path.name} plans over the limit of {MAX_PLANNED:,} trials")
        return plan

    def _check_planned(self, check: SweepCheck, plan: Plan, report: ReportFile | None) -> None:
        check.plan, check.shard = plan, plan.shard
        check.planned = sum(entry.runs + entry.confirmations for entry in plan.entries if not entry.skipped)
        check.problems += _flaws_of(plan)
        ledger: dict[str, dict[int, TrialMetrics]] = defaultdict(dict)
        missing, swapped, hidden = _Examples(), _Examples(), _Examples()
        cells = cells_of(plan.conditions.matrix)
        for entry in plan.entries:
            config = _config_of(plan, entry, cells)
            for index in range(entry.runs + entry.confirmations):
                name = entry.bundle_name(index)
                self._claimed.add(name)
                if (bundle := self._bundles.get(name)) is None:
                    if not entry.skipped:
                        missing.add(f"{entry.task_id} #{index}")
                elif entry.skipped:
                    if bundle.trial and bundle.trial.figures.measured:
                        hidden.add(name)
                else:
                    check.bundles.append(bundle.path)
                    if bundle.trial and _is_the_trial(bundle.trial, plan, entry, index, config):
                        ledger[entry.key][index] = bundle.trial.figures
                    elif bundle.trial:
                        swapped.add(name)
        check.present = len(check.bundles)
        check.problems += swapped.said("bundle", "in the place of another trial")
        check.problems += hidden.said("measured trial", "of a task that the plan calls skipped")
        stop = report.stopped if report else None
        if stop and _is_planned_stop(stop, plan):
            check.notes += missing.said("trial", f"never ran, by the report's word ({stop.reason})")
        else:
            why = f" (the report says that the sweep stopped: {stop.reason})" if stop else ""
            check.problems += missing.said("planned trial", f"missing{why}")
        if skipped := [entry for entry in plan.entries if entry.skipped]:
            check.notes.append(f"{counted(len(skipped), 'task')} skipped, such as {skipped[0].task_id}")
        if plan.selection.is_subset:
            check.notes.append(f"a subset: {plan.selection.selected:,} of {plan.selection.available:,} tasks")
        if report is None:
            check.notes.append("there is no report to check")
            if (self._folder / "queue.json").is_file():
                check.notes.append("this is a fleet's queue; verify the folder that `fleet collect` writes")
        else:
            check.problems += self._unlisted(check, report)
            check.release = report.framework_version
            for finding in misreported(report, plan, ledger):
                if finding.by_todays_code and is_earlier(check.release):
                    check.release_differences.append(as_difference(finding.text, check.release))
                else:
                    check.problems.append(finding.text)

    def _check_unplanned(self, check: SweepCheck, report: ReportFile) -> None:
        listed = {(result.task_id, result.agent, result.run_id) for result in report.results}
        own = {name: each for name, each in self._bundles.items() if each.trial and _identity(each.trial) in listed}
        self._claimed.update(own)
        check.bundles, check.present = [each.path for each in own.values()], len(own)
        check.problems += self._unlisted(check, report)
        if report.plan_hash:
            check.problems.append("its plan is missing")
        else:
            check.notes.append("it has no plan, so a trial that was also deleted from the report would not show")

    def _unlisted(self, check: SweepCheck, report: ReportFile) -> list[str]:
        held = {_identity(t): t.figures for path in check.bundles if (t := self._bundles[path.name].trial)}
        held = {identity: figures for identity, figures in held.items() if not figures.confirmation}
        gone, changed, left_out = _Examples(), _Examples(), _Examples()
        for result in report.results:
            figures = held.pop((result.task_id, result.agent, result.run_id), None)
            if figures is None:
                gone.add(f"{result.run_id} ({result.outcome})")
            elif figures != TrialMetrics.of(result):
                changed.add(result.run_id)
        for *_, run_id in held:
            left_out.add(run_id)
        return [
            *gone.said("result", "in the report with no readable bundle"),
            *changed.said("result", "in the report unlike the bundle's"),
            *left_out.said("bundle", "left out of the report"),
        ]

    def _rest(self) -> SweepCheck:
        check = SweepCheck(folder=printable_path(self._folder), sweep_id=None)
        added, loose, retried, buried = _Examples(), _Examples(), _Examples(), _Examples()
        for name, bundle in self._bundles.items():
            if name not in self._claimed and (trial := bundle.trial):
                check.bundles.append(bundle.path)
                (added if trial.sweep_id and not trial.ingested else loose).add(name)
        for path in superseded_in(self._folder):
            try:  # Whatever its checksums: damaging a failed trial is one way to have it run again.
                failed = parse(EvalResult, "", read_file(path / "result.json")).outcome == "failed"
            except BundleError:
                failed = False
            (buried if failed else retried).add(path.name)
        check.present = len(check.bundles)
        check.problems += added.said("bundle", "that no plan here names, so added or of a deleted plan")
        check.problems += buried.said("failed trial", "set aside in superseded/")
        check.notes += loose.said("bundle", "of no planned sweep, so a deleted one would not show")
        check.notes += retried.said("earlier attempt", "in superseded/, with no readable failure")
        return check


def _identity(trial: TrialFacts) -> tuple[str, str, str]:
    return trial.task_id, trial.agent, trial.run_id


def _config_of(plan: Plan, entry: Entry, cells: dict[str, dict[str, Any]]) -> str | None:
    """None if the plan cannot tell."""
    try:
        config = json.dumps(config_for(entry.agent, plan.conditions.agent_config, cells), sort_keys=True)
    except (AttributeError, TypeError):  # Its `by_agent` holds no configs.
        return None
    return None if entry.test or REDACTED in config else config


def _is_the_trial(trial: TrialFacts, plan: Plan, entry: Entry, index: int, config: str | None) -> bool:
    has_own_seed = entry.test is not None or (plan.conditions.reuse and trial.figures.reuse is not None)
    return (
        _identity(trial) == (entry.task_id, entry.agent, entry.run_id(index))
        and trial.fingerprint == entry.fingerprint
        and trial.figures.confirmation == entry.is_confirmation(index)
        and (has_own_seed or trial.seed == trial_seed(plan.conditions.seed, entry.task_id, index))
        # A sweep of release 0.1.0 that was resumed has its plan's config whole, and its bundles' in part.
        and (config in (None, trial.config) or _as_stored_now(config, plan) == trial.config)
    )


def _as_stored_now(config: str | None, plan: Plan) -> str:
    return json.dumps(safe_config(json.loads(config or "{}"), plan.public_keys), sort_keys=True)


def _is_planned_stop(stop: Stop, plan: Plan) -> bool:
    if stop.reason == "budget":
        return plan.budget is not None or plan.conditions.rescore_of is not None
    is_sequential = bool(plan.gate and plan.gate.sequential)
    return stop.reason == "decided" and (is_sequential or plan.conditions.rescore_of is not None)


def _flaws_of(plan: Plan) -> Iterator[str]:
    entries, chosen = [entry for entry in plan.entries if not entry.test], plan.selection.task_ids
    if plan.shard and not 0 <= plan.shard[0] < plan.shard[1] <= MAX_PLANNED:
        raise BundleError("the plan's shard is not I of N")
    is_slice = plan.shard and not plan.conditions.rescore_of
    expected = set(shard_of(chosen, *plan.shard) if plan.shard and is_slice else chosen)
    if dropped := expected - {entry.task_id for entry in plan.entries}:
        yield f"the plan selects {min(dropped)}, and has no entry for it"
    if short := [entry for entry in entries if entry.runs != plan.conditions.runs and not entry.is_python_task]:
        yield f"the plan is for {counted(plan.conditions.runs, 'run')}, and gives {short[0].task_id} {short[0].runs:,}"


def _check_hashes(checks: list[SweepCheck]) -> None:
    """A plan's hash covers the tasks of all its shards, so these are checked together."""
    plans = [(check, check.plan) for check in checks if check.plan]
    merged = {plan.plan_hash for _, plan in plans if not plan.shard}
    for check, plan in plans:
        entries = plan.entries
        if plan.shard and not plan.conditions.rescore_of:
            count = plan.shard[1]
            shards = {
                p.shard[0]: p for _, p in plans if p.plan_hash == plan.plan_hash and p.shard and p.shard[1] == count
            }
            if len(shards) < count:
                if plan.plan_hash not in merged:
                    absent = next(index for index in range(count) if index not in shards)
                    check.problems.append(f"shard {absent}/{count} is missing; name every shard's folder")
                continue
            entries = [entry for each in (shards | {plan.shard[0]: plan}).values() for entry in each.entries]
        hashed = [entry for entry in entries if not entry.test]  # Python tests join a plan as they run.
        if plan.plan_hash not in (hash_plan(plan.conditions, each) for each in (hashed, entries)):
            check.problems.append("the plan was changed: its tasks and conditions do not give its hash")
