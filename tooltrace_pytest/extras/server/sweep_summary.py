"""Summarising a sweep's files into the rows that the database stores."""

import hashlib
import re
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import counted, first_few, one_line
from tooltrace_pytest.extras.server.schemas import Rate, utc_timestamp
from tooltrace_pytest.extras.server.tables import Sweep, TaskPoint
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.loader import planned_result, stored_ending, stored_trials, verified_ledger
from tooltrace_pytest.results.sides import agent_plans
from tooltrace_pytest.results.summary import Summary
from tooltrace_pytest.results.sweep_report import BuildVerdict, entries_by_task, report_on, report_path, write_report
from tooltrace_pytest.results.sweeps import Sweeps, TypedSummary

_MAX_REASONS = 20


class SummarisedSweep(NamedTuple):
    sweep: Sweep
    tasks: dict[str, list[TaskPoint]]
    """Keyed by agent. They are not yet in any series."""


class _ModelsAndFaults:
    """The models that answered one agent's trials, and the faults that errored them."""

    def __init__(self) -> None:
        self.models: set[str] = set()
        self.faults: Counter[tuple[str, str]] = Counter()

    def add(self, result: EvalResult) -> None:
        self.models.update(result.usage.models)
        if result.outcome == "errored" and result.fault and not result.confirmation:
            self.faults[result.fault.party, one_line(result.fault.evidence, 400)] += 1

    @property
    def cause(self) -> str | None:
        for (party, evidence), _ in self.faults.most_common(1):
            count = sum(n for (other, _), n in self.faults.items() if other == party)
            return one_line(f"{counted(count, 'trial')} errored ({party}): {evidence}", 500)
        return None


def summarise(folder: Path, plan: Plan) -> SummarisedSweep:
    """The figures come from the verified bundles, and not from the sweep's report.

    Only the report knows what the gate and the tests made of them, so the verdicts are the report's.
    """
    stored_ending(folder, plan)  # Refuses a report that is damaged.
    sweeps, observed = Sweeps([(folder, plan)]), defaultdict[str, _ModelsAndFaults](_ModelsAndFaults)
    for entry, index, bundle in stored_trials(folder, plan.entries, with_skipped=True, with_confirmations=True):
        bundle.verify()
        sweeps.add(result := planned_result(entry, index, bundle))
        observed[entry.measured_agent].add(result)
    summaries, plans = sweeps.summaries(), agent_plans(plan)
    if not report_path(folder, plan.sweep_id).exists():  # It has no verdict: the run may have failed on a test.
        ledger = verified_ledger(stored_trials(folder, plan.entries, with_skipped=True, with_confirmations=True))
        write_report(folder, report_on(plan, ledger).model_copy(update={"verdict": None}), plan, ledger)
    rates, tasks = [], {}
    for summary in summaries:
        own = plans.get(summary.agent, plan)
        rates.append(rate := _rate(summary, own, observed[summary.agent]))
        fingerprints = {name: entries[0].fingerprint for name, entries in entries_by_task(own.entries).items()}
        tasks[rate.agent] = [_task(name, each, fingerprints.get(name, "")) for name, each in summary.per_task.items()]
    verdict = _shortened(next((each.verdict for each in summaries if each.own_verdict), None))
    commit = re.search(r"[0-9a-f]{8,64}$", plan.checkout or "")
    sweep = Sweep(
        id=plan.sweep_id,
        rates=[rate.model_dump() for rate in rates],
        problems=verdict.reasons if verdict and verdict.status == "red" else [],
        verdict=verdict and verdict.model_dump(),
        commit=commit and commit[0],
        bytes=sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()),
        ran_at=utc_timestamp(datetime.fromisoformat(plan.created_at)),
    )
    return SummarisedSweep(sweep, tasks)


def _rate(summary: TypedSummary, plan: Plan, observed: _ModelsAndFaults) -> Rate:
    models = [one_line(each, 200) for each in sorted(observed.models)[:10]]
    # A script asks no model, and the config that a Python test gives its own trials is not in the plan.
    has_config = not summary.overall.scripted and not any(entry.test for entry in plan.entries)
    model = plan.conditions.as_stored_now(plan.public_keys).agent_config.get("model") if has_config else None
    return Rate(
        **summary.overall.model_dump(include=set(Rate.model_fields)),
        agent=_database_key(summary.agent),
        model=one_line(str(model or ", ".join(models)), 200) or None,
        answered_by=models,
        cost_per_trial=_cost_per_trial(summary.overall),
        verdict=_shortened(summary.own_verdict),
        cause=observed.cause,
    )


def _task(name: str, summary: Summary, fingerprint: str) -> TaskPoint:
    return TaskPoint(
        task_id=_database_key(name),
        fingerprint=one_line(fingerprint, 100),
        cost_per_trial=_cost_per_trial(summary),
        **summary.model_dump(include={"planned", "n", "passed"}),
    )


def _cost_per_trial(summary: Summary) -> float | None:
    """None unless as many trials were priced as were measured."""
    cost = summary.cost
    is_priced = cost.trials_with_cost >= max(1, summary.n)
    return cost.cost_usd / cost.trials_with_cost if cost.cost_usd is not None and is_priced else None


def _shortened(verdict: BuildVerdict | None) -> BuildVerdict | None:
    if verdict is None:
        return None
    reasons = first_few([one_line(reason, 500) for reason in verdict.reasons], _MAX_REASONS)
    return BuildVerdict(status=verdict.status, reasons=reasons)


def _database_key(name: str) -> str:
    """The name as one bounded line. A hash keeps names distinct that this changes."""
    shown = one_line(name, 400)
    return name if shown == name else f"{shown} {hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
