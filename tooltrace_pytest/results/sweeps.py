"""Grouping results by sweep, agent and task, and summarising each group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from tooltrace_pytest.api.errors import BundleError, ToolTraceError
from tooltrace_pytest.api.reports import SweepSummary
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.results.agent_verdicts import agent_verdicts
from tooltrace_pytest.results.bundles.normalize import sweep_of
from tooltrace_pytest.results.bundles.plans import Entry, Plan
from tooltrace_pytest.results.comparison import Baseline, Comparison
from tooltrace_pytest.results.gate import GatedReport
from tooltrace_pytest.results.loader import Sweep, config_digest, report_head, stored_trials
from tooltrace_pytest.results.matrix import Matrix, matrices_of
from tooltrace_pytest.results.showdown import Showdown, showdown
from tooltrace_pytest.results.sides import Side
from tooltrace_pytest.results.summary import Overall, Summary
from tooltrace_pytest.results.sweep_report import BuildVerdict, SweepReport, report_on, report_path
from tooltrace_pytest.results.trial_metrics import TrialMetrics


class TypedSummary(SweepSummary):
    """A `SweepSummary` with the concrete types, which `api` cannot import."""

    overall: Overall
    per_task: Mapping[str, Summary]
    comparison: Comparison | None = None
    verdict: BuildVerdict | None = None
    own_verdict: BuildVerdict | None = Field(None, exclude=True)
    """This agent's share of `verdict`, which is that of the whole build. None if the files do not say how it ended."""
    origin: str | None = Field(None, exclude=True)
    """Its plan's branch and commit, or else the name of its folder."""
    is_ordinary: bool = Field(True, exclude=True)
    """As for its plan."""

    def task_title(self, key: str) -> str:
        """For a key of `per_task`. The hash stays only where the words would not tell two versions apart."""
        if (what := self.alterations.get(key)) is None:
            return key
        return f"{key.rpartition('@')[0] if [*self.alterations.values()].count(what) == 1 else key} ({what})"


def version_key(task_id: str, fingerprint: str) -> str:
    """A task's key in `per_task`, where several versions of it ran."""
    return f"{task_id}@{fingerprint[:8]}"


def summaries_of(
    report: GatedReport, sweep_id: str | None, alterations: Mapping[str, str], *, has_plan: bool
) -> Iterator[TypedSummary]:
    stop = [report.stopped.message] if report.stopped and report.stopped.message not in report.problems else []
    for agent, summary in report.agents.items():
        yield TypedSummary(
            sweep_id=sweep_id,
            agent=agent,
            created_at=report.created_at,
            has_plan=has_plan,
            overall=summary.overall,
            per_task=summary.per_task,
            alterations={key: alterations[key] for key in summary.per_task if key in alterations},
            skipped={each.task_id: each.reason for each in report.skipped if each.agent == agent},
            notes=[*stop, *report.notes],
            problems=report.problems if has_plan else [],
            comparison=report.gate and report.gate.of_agent(agent),
            verdict=report.verdict if has_plan else None,
            own_verdict=report.verdict if has_plan else None,
        )


class Sweeps:
    """Groups results as they are added, and keeps only their metrics."""

    def __init__(self, plans: Iterable[tuple[Path, Plan]]) -> None:
        self.counted = self.repeated = self.confirmations = 0
        self.alterations: dict[str, str] = {}
        self._reports: dict[Sweep, GatedReport | None] = {}
        """Every sweep, with the report that it stored."""
        self._planned: dict[str, tuple[Sweep, Entry]] = {}
        self._unplanned: dict[tuple[str | None, str], dict[str, Sweep]] = defaultdict(dict)
        self._seen: set[int] = set()
        # A merged sweep comes before its shards, whose trials it holds.
        for folder, plan in sorted(plans, key=lambda pair: pair[1].shard is not None):
            if not any(entry.key in self._planned for entry in plan.entries):
                sweep = Sweep(plan.sweep_id, plan, folder)
                self._reports[sweep] = stored_report(report_path(folder, plan.sweep_id))
                self._planned.update((entry.key, (sweep, entry)) for entry in plan.entries)
        self._plan_ids = {sweep.id for sweep in self._reports}

    def add(self, result: EvalResult) -> tuple[str | None, str] | None:
        """The sweep and agent that it counts for. None for a confirmation trial, or a copy of one already counted."""
        planned = self._place_in_plan(result)
        if result.confirmation:
            self.confirmations += 1
            if planned:  # Only a comparison reads it.
                planned[0].ledger[planned[1].key][planned[2]] = TrialMetrics.of(result)
            return None
        if planned:
            sweep, entry, index = planned
            if index in sweep.ledger[entry.key]:
                self.repeated += 1
                return None
            sweep.ledger[entry.key][index] = TrialMetrics.of(result)
        elif (identity := hash((result.task_id, result.agent, result.run_id, result.started_at))) in self._seen:
            self.repeated += 1
            return None
        else:
            self._seen.add(identity)
            sweep, entry = self._add_without_plan(result)
        self.counted += 1
        if result.variant_of and result.alteration:
            self.alterations[version_key(result.task_id, entry.fingerprint)] = result.alteration
            self.alterations.setdefault(version_key(result.task_id, result.variant_of), "as written")
        return sweep.id, entry.measured_agent

    def confirmed_by(self, result: EvalResult) -> tuple[str | None, str] | None:
        """For a confirmation trial, the sweep and agent that it was run for."""
        planned = self._place_in_plan(result) if result.confirmation else None
        return (planned[0].id, planned[1].measured_agent) if planned else None

    def showdowns(self) -> dict[str | None, Showdown]:
        """The ranking of each sweep that has several agents."""
        found = {}
        for sweep in self._reports:
            with suppress(ToolTraceError):
                found[sweep.id] = showdown(sweep.plan, sweep.ledger)
        return found

    def summaries(self) -> list[TypedSummary]:
        found = (each for sweep in self._reports for each in self._summaries_of(sweep))
        return sorted(found, key=lambda each: each.created_at)

    def matrices(self) -> list[Matrix]:
        oldest_first = sorted(self._reports, key=lambda sweep: sweep.plan.created_at)
        return [matrix for sweep in oldest_first for matrix in matrices_of(sweep.plan, sweep.ledger)]

    def compare(self, old: SweepSummary | Baseline, new: SweepSummary) -> Comparison:
        """As the gate would judge them, on the tasks that they share."""
        baseline = old if isinstance(old, Baseline) else Baseline([self._side(old)])
        return baseline.compare([side := self._side(new)], common_tasks=True).of_agent(side.agent)

    def _side(self, summary: SweepSummary) -> Side:
        same_id = [sweep for sweep in self._reports if sweep.id == summary.sweep_id]
        own = (sweep for sweep in same_id if any(entry.measured_agent == summary.agent for entry in sweep.plan.entries))
        stored = self._reports[sweep := next(own, same_id[0])]
        return sweep.sides(stored.stopped.reason if stored and stored.stopped else None, summary.agent)[0]

    def _summaries_of(self, sweep: Sweep) -> Iterator[TypedSummary]:
        stored = self._reports[sweep]
        report = GatedReport(**dict(report_on(sweep.plan, sweep.ledger, stored.stopped if stored else None)))
        if stored and _counts(stored) == _counts(report):  # Else it has since been resumed, or has lost a bundle.
            report.notes, report.problems, report.gate = stored.notes, stored.problems, stored.gate
            report.verdict = stored.verdict or report.decide(sweep.plan).verdict
        elif stored and sum(map(sum, _counts(report))) < sum(map(sum, _counts(stored))):
            report.gate = stored.gate  # The gate judged all the trials, before any was lost.
            report.verdict = stored.verdict if stored.verdict and stored.verdict.status == "red" else report.verdict
        is_known = report.problems or report.gate or (stored and (stored.verdict or sweep.plan.is_gated))
        own = agent_verdicts(report, sweep.plan) if sweep.folder and is_known else {}
        for summary in summaries_of(report, sweep.id, self.alterations, has_plan=sweep.folder is not None):
            summary.own_verdict, summary.is_ordinary = own.get(summary.agent), sweep.plan.is_ordinary
            summary.origin = sweep.plan.checkout or (sweep.folder.absolute().name if sweep.folder else None)
            yield summary

    def _place_in_plan(self, result: EvalResult) -> tuple[Sweep, Entry, int] | None:
        prefix, _, index = result.run_id.rpartition("-")
        for run_prefix, number in ((prefix, index), (result.run_id, "0")):  # The second is a Python test's.
            if (found := self._planned.get(f"{result.task_id} {result.agent} {run_prefix}")) and number.isdecimal():
                return (*found, int(number)) if int(number) < found[1].runs + found[1].confirmations else None
        return None

    def _add_without_plan(self, result: EvalResult) -> tuple[Sweep, Entry]:
        if (sweep_id := sweep_of(result)) in self._plan_ids:  # It must not pass for one of that plan's trials.
            sweep_id = f"{sweep_id} (outside its plan)"
        by_config, digest = self._unplanned[sweep_id, result.agent], config_digest(result)
        if digest not in by_config:
            by_config[digest] = Sweep.without_plan(sweep_id, result)
            self._reports[by_config[digest]] = None
        sweep = by_config[digest]
        return sweep, sweep.append(result, None if digest == next(iter(by_config)) else digest)


def stored_verdicts(folder: Path, plan: Plan) -> dict[str, BuildVerdict]:
    """Each agent's verdict on a stored sweep, with its reasons.

    Empty if the files do not say how the run ended. Raises `BundleError` for a bundle that is damaged.
    """
    sweeps = Sweeps([(folder, plan)])
    for *_, bundle in stored_trials(folder, plan.entries, with_confirmations=True):
        sweeps.add(bundle.result)
    return {each.agent: each.own_verdict for each in sweeps.summaries() if each.own_verdict}


def _counts(report: SweepReport) -> list[tuple[int, int, int]]:
    return [(each.overall.passed, each.overall.failed, each.overall.errored) for each in report.agents.values()]


def stored_report(path: Path) -> GatedReport | None:
    """How the sweep ended, if its `benchmark-*.json` can say. The results at the end of that are not read."""
    with suppress(BundleError, ValueError):
        return GatedReport.model_validate_json(report_head(path).decode("utf-8-sig"))
    return None
