"""Checking the bundles in a folder against its plans and reports, so that a deleted trial shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck
from tooltrace_pytest.extras.evidence.plan_check import (
    MAX_PLANNED,
    hash_problems,
    is_planned_stop,
    is_planned_trial,
    plan_problems,
    planned_config,
)
from tooltrace_pytest.extras.evidence.releases import as_difference, is_earlier, upgrade_advice
from tooltrace_pytest.extras.evidence.report_check import ReportFile, misreported
from tooltrace_pytest.extras.evidence.sources import superseded_in, sweep_files
from tooltrace_pytest.extras.evidence.untrusted import printable_path, read_file, safe_line
from tooltrace_pytest.results.bundles.cells import cells_of
from tooltrace_pytest.results.bundles.plans import Plan, plan_path
from tooltrace_pytest.results.bundles.store import parse
from tooltrace_pytest.results.sweep_report import report_path
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_MOST_NAMED = 3


class SweepCheck(BaseModel):
    folder: str
    sweep_id: str | None
    """None for the bundles of a folder that belong to none of its sweeps."""
    shard: tuple[int, int] | None = None
    planned: int | None = None
    present: int = 0
    problems: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    release_differences: list[str] = Field(default_factory=list)
    """Where an earlier release's report differs from what this release computes. These do not fail it."""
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
        self.names += [name] * (self.count <= _MOST_NAMED)

    def describe(self, noun: str, what: str) -> list[str]:
        """One line, or none if the count is 0."""
        names = ", ".join(self.names) + (", …" if self.count > _MOST_NAMED else "")
        return [f"{counted(self.count, noun)} {what}: {names}"] if self.count else []


def check_sweeps(folders: Mapping[Path, Sequence[BundleCheck]]) -> list[SweepCheck]:
    checks = [check for folder, bundles in folders.items() for check in _FolderChecker(folder, bundles).checks()]
    plans = [check.plan for check in checks if check.plan]
    for check in checks:
        check.problems += hash_problems(check.plan, plans) if check.plan else ()
        check.problems[:0] = upgrade_advice(check.release) if check.problems else []
        check.problems, check.notes = list(map(safe_line, check.problems)), list(map(safe_line, check.notes))
    return checks


class _FolderChecker:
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
        rest = self._check_unclaimed()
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
        check.problems += plan_problems(plan)
        ledger: dict[str, dict[int, TrialMetrics]] = defaultdict(dict)
        missing, swapped, hidden = _Examples(), _Examples(), _Examples()
        cells = cells_of(plan.conditions.matrix)
        for entry in plan.entries:
            config = planned_config(plan, entry, cells)
            for index in range(entry.runs + entry.confirmations):
                name = entry.bundle_name(index)
                self._claimed.add(name)
                if (bundle := self._bundles.get(name)) is None:
                    if not entry.skipped:
                        missing.add(f"{entry.task_id} #{index}")
                elif entry.skipped:
                    if bundle.trial and bundle.trial.metrics.measured:
                        hidden.add(name)
                else:
                    check.bundles.append(bundle.path)
                    if bundle.trial and is_planned_trial(bundle.trial, plan, entry, index, config):
                        ledger[entry.key][index] = bundle.trial.metrics
                    elif bundle.trial:
                        swapped.add(name)
        check.present = len(check.bundles)
        check.problems += swapped.describe("bundle", "in the place of another trial")
        check.problems += hidden.describe("measured trial", "of a task that the plan calls skipped")
        stop = report.stopped if report else None
        if stop and is_planned_stop(stop, plan):
            check.notes += missing.describe("trial", f"never ran, by the report's word ({stop.reason})")
        else:
            why = f" (the report says that the sweep stopped: {stop.reason})" if stop else ""
            check.problems += missing.describe("planned trial", f"missing{why}")
        if skipped := [entry for entry in plan.entries if entry.skipped]:
            check.notes.append(f"{counted(len(skipped), 'task')} skipped, such as {skipped[0].task_id}")
        if plan.selection.is_subset:
            check.notes.append(f"a subset: {plan.selection.selected:,} of {plan.selection.available:,} tasks")
        if report is None:
            check.notes.append("there is no report to check")
            if (self._folder / "queue.json").is_file():
                check.notes.append("this is a fleet's queue; verify the folder that `fleet collect` writes")
        else:
            check.problems += self._report_mismatches(check, report)
            check.release = report.framework_version
            for finding in misreported(report, plan, ledger):
                if finding.by_todays_code and is_earlier(check.release):
                    check.release_differences.append(as_difference(finding.text, check.release))
                else:
                    check.problems.append(finding.text)

    def _check_unplanned(self, check: SweepCheck, report: ReportFile) -> None:
        listed = {(result.task_id, result.agent, result.run_id) for result in report.results}
        own = {name: each for name, each in self._bundles.items() if each.trial and each.trial.identity in listed}
        self._claimed.update(own)
        check.bundles, check.present = [each.path for each in own.values()], len(own)
        check.problems += self._report_mismatches(check, report)
        if report.plan_hash:
            check.problems.append("its plan is missing")
        else:
            check.notes.append("it has no plan, so a trial that was also deleted from the report would not show")

    def _report_mismatches(self, check: SweepCheck, report: ReportFile) -> list[str]:
        held = {t.identity: t.metrics for path in check.bundles if (t := self._bundles[path.name].trial)}
        held = {identity: metrics for identity, metrics in held.items() if not metrics.confirmation}
        gone, changed, left_out = _Examples(), _Examples(), _Examples()
        for result in report.results:
            metrics = held.pop((result.task_id, result.agent, result.run_id), None)
            if metrics is None:
                gone.add(f"{result.run_id} ({result.outcome})")
            elif metrics != TrialMetrics.of(result):
                changed.add(result.run_id)
        for *_, run_id in held:
            left_out.add(run_id)
        return [
            *gone.describe("result", "in the report with no readable bundle"),
            *changed.describe("result", "in the report unlike the bundle's"),
            *left_out.describe("bundle", "left out of the report"),
        ]

    def _check_unclaimed(self) -> SweepCheck:
        """The bundles that no plan or report names, and those that were set aside."""
        check = SweepCheck(folder=printable_path(self._folder), sweep_id=None)
        added, unplanned, retried, failures = _Examples(), _Examples(), _Examples(), _Examples()
        for name, bundle in self._bundles.items():
            if name not in self._claimed and (trial := bundle.trial):
                check.bundles.append(bundle.path)
                (added if trial.sweep_id and not trial.ingested else unplanned).add(name)
        for path in superseded_in(self._folder):
            try:  # Whatever its checksums: damaging a failed trial is one way to have it run again.
                failed = parse(EvalResult, "", read_file(path / "result.json")).outcome == "failed"
            except BundleError:
                failed = False
            (failures if failed else retried).add(path.name)
        check.present = len(check.bundles)
        check.problems += added.describe("bundle", "that no plan here names, so added or of a deleted plan")
        check.problems += failures.describe("failed trial", "set aside in superseded/")
        check.notes += unplanned.describe("bundle", "of no planned sweep, so a deleted one would not show")
        check.notes += retried.describe("earlier attempt", "in superseded/, with no readable failure")
        return check
