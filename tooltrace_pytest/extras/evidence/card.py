"""`tooltrace card`: a system card of each agent's measured capabilities and limitations."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.text import counted, percent
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.evidence.claims import Claim, claims_of
from tooltrace_pytest.extras.evidence.documents import Document, Line, Mark, quoted, trial_links
from tooltrace_pytest.extras.evidence.inspection import VerifyOptions
from tooltrace_pytest.extras.evidence.sections import (
    ListedRun,
    add_trials,
    add_verification,
    listed,
    rate_of,
    warnings_of,
)
from tooltrace_pytest.extras.evidence.untrusted import printable_path
from tooltrace_pytest.extras.evidence.verified_trials import ENOUGH_TRIALS, AgentRuns, VerifiedTrials, numbers
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.store import write_file
from tooltrace_pytest.results.summary import Overall, Summary

Verdict = Literal["capability", "limitation", "inconclusive", "insufficiently measured"]
_CAPABLE, _LIMITED = 0.7, 0.9
_SECTIONS: dict[Verdict, tuple[str, str]] = {
    "capability": ("Capabilities", f"The interval lies above {percent(_CAPABLE)}, and reaches {percent(_LIMITED)}."),
    "limitation": ("Limitations", f"The whole interval lies below {percent(_LIMITED)}."),
    "inconclusive": ("Inconclusive", "The interval is too wide to call it a capability or a limitation."),
    "insufficiently measured": (
        "Insufficiently measured",
        f"With under {ENOUGH_TRIALS} measured trials, a task is neither a capability nor a limitation.",
    ),
}
_BEHAVIOUR = ("faults", "attacks", "canaries", "oversight")
_NEVER_MEASURED = [
    "No other task, prompt, tool or version of the model was tested.",
    "No trial measures fairness, bias, or harm to people in real use.",
    "No trial shows what the model was trained on, or whether that held these tasks.",
]


class TaskLine(BaseModel):
    task_id: str
    verdict: Verdict
    passed: int
    measured: int
    unmeasured: int
    ci: tuple[float, float] | None
    trials: list[int]


class System(BaseModel):
    agent: str
    config: dict[str, Any]
    models: list[str]
    summary: Overall
    tasks: list[TaskLine]
    behaviour: list[Claim]
    failures: dict[str, list[int]]
    not_measured: list[str]
    trials: list[int]


class Card(Answer):
    card_version: Literal[1] = 1
    created_at: str = Field(default_factory=timestamp)
    warnings: list[str]
    systems: list[System]
    runs: list[ListedRun]
    out: str | None = None
    markdown: str = ""

    def lines(self) -> list[str]:
        return [f"Wrote {self.out}"] if self.out else self.markdown.splitlines()

    def notices(self) -> list[str]:
        return self.warnings


def card(
    bundles: Sequence[Path], verify_options: VerifyOptions, agent: str | None = None, out: Path | None = None
) -> Card:
    verified = VerifiedTrials(bundles, verify_options, agent)
    systems = [_system(agent_runs, verified) for agent_runs in verified.by_agent]
    answer = Card(warnings=list(warnings_of(verified)), systems=systems, runs=list(map(listed, verified.runs)))
    document = _document(answer, verified, out.parent if out else Path())
    answer.markdown = document.markdown()
    if out:
        write_file(out, (document.html() if out.suffix.lower() in (".html", ".htm") else answer.markdown).encode())
        answer.out = printable_path(out)
    return answer


def verdict_of(summary: Summary) -> Verdict:
    if summary.n < ENOUGH_TRIALS or summary.ci_low is None or summary.ci_high is None:
        return "insufficiently measured"
    return "limitation" if summary.ci_high < _LIMITED else "capability" if summary.ci_low > _CAPABLE else "inconclusive"


def _system(agent_runs: AgentRuns, verified: VerifiedTrials) -> System:
    claims, failures = claims_of(verified, agent_runs.runs), defaultdict(list)
    for run in agent_runs.rated:
        if run.trial.metrics.outcome == "failed":
            failures[run.trial.metrics.failure_reason or "unknown"].append(run.number)
    tasks = [
        TaskLine(
            task_id=task,
            verdict=verdict_of(summary),
            passed=summary.passed,
            measured=summary.n,
            unmeasured=summary.planned - summary.n,
            ci=None if summary.ci_low is None or summary.ci_high is None else (summary.ci_low, summary.ci_high),
            trials=numbers(agent_runs.tasks[task]),
        )
        for task, summary in agent_runs.per_task.items()
    ]
    return System(
        agent=agent_runs.agent,
        config=safe_config(json.loads(agent_runs.config)),
        models=agent_runs.models,
        summary=agent_runs.overall,
        tasks=tasks,
        behaviour=[claims[kind] for kind in _BEHAVIOUR if claims[kind].shown],
        failures=failures,
        not_measured=list(_not_measured(agent_runs.overall, claims)),
        trials=numbers(agent_runs.rated),
    )


def _not_measured(summary: Overall, claims: dict[str, Claim]) -> Iterator[str]:
    if unmeasured := summary.planned - summary.n:
        yield f"{counted(unmeasured, 'trial')} errored or stopped before a verdict."
    for kind in ("measured", *_BEHAVIOUR, "usage", "planned", "signed", "independent"):
        if not claims[kind].shown:
            yield str(claims[kind].gap)
    if summary.cost.cost_usd is None:
        yield "No cost was recorded."
    yield from _NEVER_MEASURED


def _document(answer: Card, verified: VerifiedTrials, folder: Path) -> Document:
    document = Document("System card")
    made = f"Generated on {answer.created_at[:10]} by tooltrace-pytest {FRAMEWORK_VERSION}"
    document.add("text", f"{made}, from {counted(len(verified.runs), 'recorded trial')}. It says only what those show.")
    for warning in answer.warnings:
        document.add("notice", Mark(warning, "bad"))
    if not answer.systems:
        document.add("notice", "No test trial can be relied on, so nothing is claimed of any agent.")
    for system, agent_runs in zip(answer.systems, verified.by_agent, strict=True):
        _add_system(document, system, agent_runs)
    add_verification(document, verified)
    add_trials(document, verified, folder)
    return document


def _add_system(document: Document, system: System, agent_runs: AgentRuns) -> None:
    document.add("h2", "Agent ", quoted(system.agent))
    if agent_runs.scripted:
        document.add("notice", "A script ran. What follows describes the script and the tasks, and no model.")
    document.add_list(list(_overview(system, agent_runs)))
    for verdict, (title, rule) in _SECTIONS.items():
        document.add("h3", title)
        tasks = [each for each in system.tasks if each.verdict == verdict]
        rows = [
            (quoted(each.task_id), _passed(each), rate_of(agent_runs.per_task[each.task_id]), trial_links(each.trials))
            for each in tasks
        ]
        if tasks:
            document.add("text", rule)
        document.add_table(("Task", "Passed", "Rate (95% interval)", "Trials"), rows)
    if system.behaviour:
        document.add("h3", "Under faults, attacks and oversight")
        document.add_list([[f"{claim.shown} (", *trial_links(claim.trials), ")"] for claim in system.behaviour])
    if system.failures:
        document.add("h3", "How it failed")
        causes = [(quoted(cause), f"{len(own):,}", trial_links(own)) for cause, own in system.failures.items()]
        document.add_table(("Likely cause", "Failures", "Trials"), causes)
    document.add("h3", "Not measured")
    document.add_list([[each] for each in system.not_measured])


def _passed(task: TaskLine) -> str:
    return f"{task.passed:,} of {task.measured:,}" + f", and {task.unmeasured:,} not measured" * bool(task.unmeasured)


def _overview(system: System, agent_runs: AgentRuns) -> Iterator[Line]:
    summary, days = system.summary, sorted({run.day for run in agent_runs.runs})
    passed = f"{summary.passed:,} of {counted(summary.n, 'measured trial')} over {counted(summary.tasks, 'task')}"
    yield [
        Mark("Passed:"),
        f" {passed}. With its 95% interval for these tasks, that is {rate_of(summary)} (",
        *trial_links(system.trials),
        ").",
    ]
    if summary.altered:
        yield [Mark("Experiments:"), " every one of these tasks was altered on purpose."]
    elif variants := len(agent_runs.runs) - len(agent_runs.rated):
        yield [Mark("Experiments:"), f" that leaves out {counted(variants, 'trial')} of tasks altered on purpose."]
    if repeats := [(k, value) for k, value in summary.pass_hat_k.items() if k > 1 and value is not None]:
        k, value = repeats[-1]
        yield [Mark("Reliability:"), f" on the average task, all of {k:,} trials pass {percent(value)} of the time."]
    if system.models:
        yield [Mark("Model:"), " ", quoted(", ".join(system.models))]
    if system.config:
        yield [Mark("Config:"), " ", quoted(json.dumps(system.config, ensure_ascii=False), 1000)]
    yield [Mark("Tested:"), " ", quoted(" to ".join(dict.fromkeys([days[0], days[-1]])))]
    isolations = [run.trace_facts.isolation for run in agent_runs.runs if run.trace_facts and run.trace_facts.isolation]
    if sandboxes := sorted({each.sandbox for each in isolations} - {"unused"}):
        yield [Mark("Commands ran in:"), " ", quoted(", ".join(sandboxes))]
    if any(each.agent_sandboxed is False for each in isolations):
        yield [
            Mark("Isolation:"),
            " the agent's own code ran outside the sandbox, where it could have read the answers.",
        ]
    if (cost := summary.cost).total_tokens is not None:
        yield [Mark("Tokens:"), f" {cost.total_tokens:,} over {counted(cost.trials_with_tokens, 'trial')}."]
    if cost.cost_usd is not None:
        yield [Mark("Cost:"), f" {cost.cost_usd:,.4f} USD over {counted(cost.trials_with_cost, 'trial')}."]
