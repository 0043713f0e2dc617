"""Tasks of tau-bench and tau2-bench, as drafts: the domain that grades them is not in the records."""

from typing import Any

from pydantic import Field

from tooltrace_pytest.api.task_parts import Text
from tooltrace_pytest.extras.importers.tasks import Benchmark, SourceModel, digest

_TAU = Benchmark("tau-bench", "tau-bench", "https://github.com/sierra-research/tau-bench", "MIT")
_TAU2 = Benchmark("tau2-bench", "tau2-bench", "https://github.com/sierra-research/tau2-bench", "MIT")
_DROPPED = [
    "The domain's tools, database and policy, which the record does not hold.",
    "The grader, which compares the final database with the one that the expected actions leave, and looks for "
    "the expected outputs in what the agent said. Matching the calls instead would fail correct solutions.",
    "The user simulator's own prompt. Ours is given the scenario, and the agent speaks first.",
]
_SCENARIO_PARTS = {
    "reason_for_call": "Why you are calling",
    "known_info": "What you know",
    "unknown_info": "What you do not know",
    "task_instructions": "How to behave",
}


class _Task(SourceModel):
    user_id: Text
    instruction: Text
    actions: list[dict[str, Any]]
    outputs: list[str] = Field([])


class _Scenario(SourceModel):
    persona: str | None = None
    instructions: dict[str, str | None] | Text


class _Criteria(SourceModel, extra="allow"):
    nl_assertions: list[Text] | None = None


class _Task2(SourceModel):
    id: Text
    user_scenario: _Scenario
    evaluation_criteria: _Criteria | None = None
    initial_state: Any = None
    ticket: str | None = None


def convert(record: dict[str, Any]) -> dict[str, Any]:
    if "user_scenario" in record:
        return _convert_tau2(_Task2.model_validate(record))
    info = record.get("info")  # A results file holds each trial's task here.
    task = _Task.model_validate(info["task"] if isinstance(info, dict) and "task" in info else record)
    original = task.model_dump(exclude={"instruction"})
    return _draft(_TAU, f"{task.user_id}-{digest(task.model_dump())}", task.instruction, _DROPPED, original)


def _convert_tau2(task: _Task2) -> dict[str, Any]:
    told, domain = task.user_scenario.instructions, None
    if isinstance(told, dict):
        domain = told.get("domain")
        told = "\n\n".join(f"{label}:\n{told[key]}" for key, label in _SCENARIO_PARTS.items() if told.get(key))
    claims = (task.evaluation_criteria and task.evaluation_criteria.nl_assertions) or []
    judged = ["nl_assertions as part of the reward. They are judges here, which never decide a pass."]
    return _draft(
        _TAU2,
        f"{domain}-{task.id}" if domain else task.id,  # Each domain numbers its tasks from 0.
        "\n\n".join(filter(None, (task.user_scenario.persona, told))),
        _DROPPED + judged * bool(claims),
        task.model_dump(exclude={"id", "user_scenario"}, exclude_none=True),
        judges=[{"name": f"nl-assertion-{number}", "criterion": each} for number, each in enumerate(claims, 1)],
    )


def _draft(
    benchmark: Benchmark, source_id: str, scenario: str, dropped: list[str], original: dict[str, Any], **fields: Any
) -> dict[str, Any]:
    return benchmark.task(
        source_id,
        category="customer-service",
        objective="Help the customer, within the policy of your domain.",
        allowed_tools=["ask_user"],
        user={"instructions": scenario},
        needs=["its domain's tools, database and policy, and assertions on the final state"],
        dropped=dropped,
        original=original,
        **fields,
    )
