"""A sweep's verdict, split among its agents."""

import re
from collections.abc import Iterator, Mapping

from tooltrace_pytest.api.text import counted, first_few
from tooltrace_pytest.results.bundles.plans import Entry, Plan
from tooltrace_pytest.results.gate import GatedReport
from tooltrace_pytest.results.summary import Summary
from tooltrace_pytest.results.sweep_report import BuildVerdict

_FAILED_TESTS = re.compile(r"[\d,]+ tests? failed: ")
_OF_THE_GATE = "against the baseline, "


def agent_verdicts(report: GatedReport, plan: Plan) -> dict[str, BuildVerdict]:
    """What the build would have been with each agent alone. A reason that names no agent holds for all of them.

    Some agent is red exactly when the build is.
    """
    whole = report.verdict or report.model_copy().decide(plan).verdict
    assert whole
    if len(report.agents) < 2:
        return dict.fromkeys(report.agents, whole)
    entries: dict[str, list[Entry]] = {agent: [] for agent in report.agents}
    for entry in plan.entries:
        entries.setdefault(entry.measured_agent, []).append(entry)
    reasons: dict[str, list[str]] = {agent: [] for agent in report.agents}
    for reason in whole.reasons if whole.status == "red" else ():
        for agent, own in (dict(_shares_of(reason, report, entries)) or dict.fromkeys(reasons, reason)).items():
            reasons[agent].append(own)
    tests_judged = whole.status == "green" or bool(_FAILED_TESTS.match(whole.reasons[0]))
    return {
        agent: BuildVerdict(status="red", reasons=own) if own else _unless_red(agent, report, plan, tests_judged)
        for agent, own in reasons.items()
    }


def _shares_of(reason: str, report: GatedReport, entries: Mapping[str, list[Entry]]) -> Iterator[tuple[str, str]]:
    for agent, summary in report.agents.items():
        for lead in ("", _OF_THE_GATE):
            if reason.startswith(f"{lead}{agent}: "):
                yield agent, lead + reason.removeprefix(f"{lead}{agent}: ")
        if _FAILED_TESTS.match(reason):
            failed = [each.task_id for each in entries[agent] if _is_short(each, summary.per_task.get(each.task_id))]
            if failed:
                yield agent, f"{counted(len(failed), 'task')} failed: {', '.join(first_few(failed, 3))}"


def _is_short(entry: Entry, task: Summary | None) -> bool:
    needed = 1.0 if entry.min_pass_rate is None else entry.min_pass_rate
    return task is not None and (task.rate is None or task.rate < needed)


def _unless_red(agent: str, report: GatedReport, plan: Plan, tests_judged: bool) -> BuildVerdict:
    gate = next((each for each in report.gate.by_agent if each.agent == agent), None) if report.gate else None
    own = {"summary": report.agents[agent], "problems": [], "gate": gate}
    verdict = report.model_copy(update=own).decide(plan, [] if tests_judged else None).verdict
    assert verdict
    return verdict
