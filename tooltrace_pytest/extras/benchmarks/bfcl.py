"""BFCL's multi-turn categories as a pack, on its own simulators and checks."""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from tooltrace_pytest import Environment, Pack, ScoreContext, ScorerOutcome, TaskDefinition, ToolContext, ToolResult
from tooltrace_pytest.extras.benchmarks import bfcl_upstream as upstream

Json = dict[str, Any]
_MAX_SHOWN = 600


class _Call(NamedTuple):
    tool: str
    args: Json


class BfclMultiTurn(Pack):
    """A trial gets a process of its own, since a call such as `power` can ask for any amount of arithmetic."""

    name = "bfcl-multi-turn"

    def tasks(self) -> Iterator[TaskDefinition]:
        for entry in _entries().values():
            yield TaskDefinition.model_validate(self._task(entry))

    def environment(self, task: TaskDefinition) -> Environment:
        return _Conversation(_entries()[(task.metadata.model_extra or {})["bfcl"]["id"]])

    def _task(self, entry: Json) -> Json:
        bfcl, tools = upstream.load(), _tools(entry)
        category, _, number = entry["id"].removeprefix("multi_turn_").replace("_", "-").rpartition("-")
        said = [turn[0]["content"] if turn else bfcl.more_functions for turn in entry["question"]]
        return {
            "id": f"{self.name}/{category}--{number}",
            "version": f"bfcl-eval {bfcl.version}",
            "category": category,
            "objective": said[0],
            "user": {"replies": said[1:]} if said[1:] else None,
            "environment": self.name,
            "tools": tools,
            "allowed_tools": [tool["name"] for tool in tools],
            "max_steps": len(said) * (bfcl.steps_in_a_turn + 1),
            "timeout_seconds": 600 * len(said),
            "assertions": [{"type": "environment_check", "params": {"name": "turns"}, "description": "every turn"}],
            "metadata": {"bfcl": {"id": entry["id"]}, "contamination_risk": "high", "scripted_script": _script(entry)},
        }


class _Conversation(Environment):
    def __init__(self, entry: Json) -> None:
        self._entry = entry
        self._simulators = upstream.Simulators(upstream.fresh_classes(entry["involved_classes"]), entry)
        self._turns: list[dict[int, list[_Call]]] = [{} for _ in entry["question"]]
        """For each of the user's turns, the calls that ran, by step."""

    async def call(self, tool: str, args: Json, ctx: ToolContext) -> ToolResult:
        steps = self._turns[ctx.turn - 1]
        if ctx.step not in steps and len(steps) == upstream.load().steps_in_a_turn:
            ctx.trial.finish("gave_up")
            return ToolResult(ok=False, error=f"not run: a turn has {len(steps)} steps at most")
        steps.setdefault(ctx.step, []).append(_Call(tool, args))
        text, has_returned = self._simulators.run(tool, args)
        return ToolResult(output=text) if has_returned else ToolResult(ok=False, error=text)

    async def check(self, name: str, ctx: ScoreContext) -> ScorerOutcome:
        """As its checker does: the calls run again beside the ground truth, and the two are compared turn by turn."""
        bfcl, entry, turns = upstream.load(), self._entry, self._steps_by_turn(ctx)
        if (heard := len(ctx.reply_steps) + 1) < len(turns):
            return ScorerOutcome(False, f"the conversation ended in turn {heard} of {len(turns)}")
        classes = upstream.fresh_classes(entry["involved_classes"])
        agents, truth = upstream.Simulators(classes, entry), upstream.Simulators(classes, entry)
        results: list[str] = []
        for index, (steps, expected) in enumerate(zip(turns, _ground_truth(entry["id"]), strict=True)):
            if len(steps) >= bfcl.steps_in_a_turn and index + 1 < len(turns):
                return ScorerOutcome(False, f"turn {index + 1}: the agent used all {bfcl.steps_in_a_turn} steps")
            results += [agents.run(*call)[0] for step in steps[: bfcl.steps_in_a_turn] for call in step]
            expected_results = [truth.run(*call)[0] for call in expected]
            if not expected:
                continue
            if not steps:
                return _miss(index, "the agent made no call", [call.tool for call in expected], [])
            if not (states := bfcl.state_checker(agents.instances, truth.instances))["valid"]:
                attribute, sides = next(iter(states["details"]["differences"].items()))
                return _miss(
                    index, f"{attribute} differs from the ground truth's", sides["ground_truth"], sides["model"]
                )
            if not (responses := bfcl.response_checker(results, expected_results, index))["valid"]:
                missing = responses["details"]["missing_items"]
                return _miss(index, "no call gave a result that the ground truth gets", missing, results[::-1])
        return ScorerOutcome(True)

    def _steps_by_turn(self, ctx: ScoreContext) -> list[list[list[_Call]]]:
        """A call of a tool that does not exist changes nothing, but its runner counts it as a step."""
        turns = [dict(steps) for steps in self._turns]
        for call in ctx.calls:
            if call.step and (call.data.get("unknown_tool") or call.status == "denied"):
                turns[sum(step < call.step for step in ctx.reply_steps)].setdefault(call.step, [])
        return [[steps[step] for step in sorted(steps)] for steps in turns]


def _miss(index: int, why: str, expected: object, found: object) -> ScorerOutcome:
    return ScorerOutcome(False, f"turn {index + 1}: {why}", str(expected)[:_MAX_SHOWN], str(found)[:_MAX_SHOWN])


@cache
def _entries() -> dict[str, Json]:
    bfcl, entries = upstream.load(), dict[str, Json]()
    for category in bfcl.categories:
        file = f"{bfcl.prefix}_{category}.json"
        answers = {each["id"]: each for each in upstream.records("possible_answer", file)}
        entries |= {each["id"]: each | answers[each["id"]] for each in upstream.records(file)}
    return entries


@cache
def _ground_truth(entry_id: str) -> list[list[_Call]]:
    """Each turn's calls, which BFCL writes as Python with literal arguments."""
    entry = _entries()[entry_id]
    parameters = {name: each for kind in entry["involved_classes"] for name, each in _parameters(kind).items()}

    def read(source: str) -> _Call:
        call: Any = ast.parse(source.strip(), mode="eval").body
        named = [*zip(parameters[call.func.id], call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
        return _Call(call.func.id, {name: ast.literal_eval(value) for name, value in named})

    return [[read(source) for source in turn] for turn in entry["ground_truth"]]


@cache
def _parameters(kind: str) -> dict[str, list[str]]:
    methods = upstream.methods_of({kind: upstream.fresh_classes([kind])[kind]()})
    return {name: list(inspect.signature(method).parameters) for name, method in methods.items()}


def _script(entry: Json) -> list[Json]:
    """One call a step, until a turn's steps run out."""
    script: list[Json] = []
    for index, calls in enumerate(_ground_truth(entry["id"])):
        script += [{"tool": "ask_user", "args": {"message": "Done."}}] * bool(index)
        for number, call in enumerate(calls, 1):
            script.append({**call._asdict(), "same_step": number >= upstream.load().steps_in_a_turn})
    return script


def _tools(entry: Json) -> list[Json]:
    """As its runner gives them to a model: a function that was held back comes last, and lacks the note."""
    tools = {each["name"]: each for kind in entry["involved_classes"] for each in _functions(kind)}
    later = [
        _declared(tools.pop(name), "") | {"shown_from_turn": int(index) + 1}
        for index, names in entry.get("missed_function", {}).items()
        for name in names
        if name in tools
    ]
    return [
        *(_declared(each, " Note that the provided function is in Python 3 syntax.") for each in tools.values()),
        *later,
    ]


def _declared(function: Json, note: str) -> Json:
    description = function["description"] + note + function["returns"]
    return {"name": function["name"], "description": description, "parameters": function["parameters"]}


@cache
def _functions(kind: str) -> list[Json]:
    functions = upstream.records("multi_turn_func_doc", upstream.load().documents[kind])
    for each in functions:
        _to_json_schema(each["parameters"])
        has_response = "response" in each
        each["returns"] = (
            f" The response field has the following schema: {json.dumps(each.get('response'))}" * has_response
        )
    return functions


def _to_json_schema(schema: Json, *, is_item: bool = False) -> None:
    """Its documents use Python's names for the types."""
    if schema.get("type") == "float" and not is_item:
        schema |= {"format": "float", "description": f"{schema['description']} This is a float type value."}
    schema["type"] = upstream.load().json_types.get(schema.get("type"), "string")
    for each in schema.get("properties", {}).values():
        _to_json_schema(each)
    if "items" in schema:
        _to_json_schema(schema["items"], is_item=True)
