"""BFCL records. One turn of Python functions is a runnable task; what needs BFCL's own code is a draft."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tooltrace_pytest.api.task_parts import Text
from tooltrace_pytest.builtin.scorers.bfcl import ExpectedCall
from tooltrace_pytest.extras.importers.bfcl_functions import Function, reference_arguments
from tooltrace_pytest.extras.importers.tasks import Benchmark, SourceModel
from tooltrace_pytest.results.bundles.records import Record, Refusal, read_records

_BFCL = Benchmark(
    "bfcl", "Berkeley Function Calling Leaderboard", "https://github.com/ShishirPatil/gorilla", "Apache-2.0"
)
_DECLARATIONS = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
    "WebSearchAPI": "web_search",
}


class _Message(SourceModel):
    role: str
    content: str


class _Question(SourceModel, extra="allow"):
    id: Text
    question: Annotated[list[list[_Message]], Field(min_length=1)]
    function: list[Function] = Field([])
    involved_classes: list[str] = Field([])
    excluded_function: list[str] = Field([])


class _Answer(SourceModel):
    ground_truth: list[Annotated[dict[str, dict[str, list[Any]]], Field(min_length=1, max_length=1)]] = Field(
        min_length=1
    )


class Converter:
    """For one file of questions, with BFCL's `possible_answer/` and `multi_turn_func_doc/` beside it."""

    def __init__(self, source: Path, answers: Path | None) -> None:
        self._folder = source.parent
        self._answer_file = answers or source.parent / "possible_answer" / source.name

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        if "question" not in record and record.keys() & {"ground_truth", "parameters"}:
            raise Refusal("an answer or a function's declaration; import the file of questions, which reads these")
        entry = _Question.model_validate(record)
        if entry.involved_classes or len(entry.question) > 1:
            return self._stateful(entry)
        if not entry.function:
            raise Refusal("it offers no function, so no call could be made")
        if language := re.search("java(script)?", entry.id):
            return self._other_language(entry, "JavaScript" if language[1] else "Java")
        return self._single_turn(entry)

    def _single_turn(self, entry: _Question) -> dict[str, Any]:
        dropped = ["BFCL's prompts and parsers for each model: calls are read as in any other task."]
        expected: list[ExpectedCall] | None = None
        if "irrelevance" in entry.id:
            expected = []
            dropped.append("Any check of the reply. As in BFCL, an agent that does nothing passes.")
            dropped.append("BFCL's pass for a call that cannot be parsed. Here that is a call, and fails.")
        elif "relevance" in entry.id:
            dropped.append("A reference solution: BFCL gives none, and accepts any call.")
        else:
            expected = self._expected(entry)
        script = [{"tool": call.tool, "args": reference_arguments(call)} for call in expected or ()]
        if expected and len(expected) > 1:
            dropped.append("The demand that all calls come in one reply. Calls made one after another pass too.")
        if [message.role for message in entry.question[0]] != ["user"]:
            dropped.append("The messages' roles: they are labels in one prompt.")
        calls = "any" if expected is None else [call.model_dump(exclude_defaults=True) for call in expected]
        return _task(
            entry,
            entry.function,
            dropped,
            max_steps=len(expected or ()) + 1,
            assertions=[{"type": "bfcl_calls", "params": {"expected": calls}}],
            metadata={} if expected is None else {"scripted_script": script},
        )

    def _other_language(self, entry: _Question, language: str) -> dict[str, Any]:
        return _task(
            entry,
            entry.function,
            [f"The grader, which parses each argument as {language} source, and the arguments' {language} types."],
            needs=[f"a grader for arguments written in {language}"],
            original=self._known_answer(entry),
        )

    def _stateful(self, entry: _Question) -> dict[str, Any]:
        declared = (each for name in entry.involved_classes for each in self._declarations(name))
        functions = [each for each in (*entry.function, *declared) if each.name not in entry.excluded_function]
        later = [_prompt(turn) for turn in entry.question[1:] if turn]
        return _task(
            entry,
            functions,
            [
                "The Python classes behind the tools, and their starting state. The tools here do nothing.",
                "The grader, which needs those classes' state and results after each turn, or the final answer.",
                "Turns in which the user only adds a function, and the holding back of that function.",
            ],
            user={"replies": later, "max_turns": len(later)} if later else None,
            needs=[f"{', '.join(entry.involved_classes) or 'its functions'} as working tools, and a grader"],
            original={**(entry.model_extra or {}), **self._known_answer(entry)},
        )

    def _expected(self, entry: _Question) -> list[ExpectedCall]:
        if entry.id not in self._answers:
            broken = (f"line {each.line}: {each.problem}" for each in self._answer_records if each.problem)
            hint = next(broken, "name the right file with --answers")
            raise Refusal(f"no answer for {entry.id} in {self._answer_file}; {hint}")
        functions = {function.name: function for function in entry.function}
        calls = [pair for call in _Answer.model_validate(self._answers[entry.id]).ground_truth for pair in call.items()]
        if "parallel" not in entry.id and len(calls) > 1:
            raise Refusal("its answer has several calls, where BFCL takes one outside the parallel categories")
        if "parallel" not in entry.id and "multiple" not in entry.id and len(functions) == 1:
            functions = {calls[0][0]: entry.function[0]}  # BFCL passes over the name in a simple answer.
        if unknown := [name for name, _ in calls if name not in functions]:
            raise Refusal(f"its answer calls {unknown[0]}, which it does not offer")
        return [functions[name].expected_call(accepted) for name, accepted in calls]

    def _known_answer(self, entry: _Question) -> dict[str, Any]:
        return {key: value for key, value in self._answers.get(entry.id, {}).items() if key == "ground_truth"}

    @cached_property
    def _answer_records(self) -> list[Record]:
        return _records_if_there(self._answer_file)

    @cached_property
    def _answers(self) -> dict[str, dict[str, Any]]:
        answers = [record.content for record in self._answer_records]
        return {str(each.get("id")): each for each in answers if isinstance(each, dict)}

    def _declarations(self, class_name: str) -> Iterator[Function]:
        if class_name in _DECLARATIONS:
            for record in _records_if_there(self._folder / "multi_turn_func_doc" / f"{_DECLARATIONS[class_name]}.json"):
                yield Function.model_validate(record.fields())


def _records_if_there(path: Path) -> list[Record]:
    return list(read_records(path)) if path.exists() else []


def _task(entry: _Question, functions: list[Function], dropped: list[str], **fields: Any) -> dict[str, Any]:
    renamed = [f"{each.name} is {each.tool_name}" for each in functions if each.name != each.tool_name]
    return _BFCL.task(
        entry.id,
        category="function-calling",
        objective=_prompt(entry.question[0]),
        allowed_tools=[each.tool_name for each in functions] or ["finish"],
        tools=[each.as_tool() for each in functions],
        dropped=dropped + [f"Dots in names, which providers refuse: {', '.join(renamed)}."] * bool(renamed),
        **fields,
    )


def _prompt(messages: list[_Message]) -> str:
    if [message.role for message in messages] == ["user"]:
        return messages[0].content
    return "\n\n".join(f"[{message.role}] {message.content}" for message in messages)
