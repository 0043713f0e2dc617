"""A BFCL function as a declared tool, as the call that is expected of it, and as a step of the reference."""

from typing import Any

from pydantic import Field

from tooltrace_pytest.api.task_parts import Text
from tooltrace_pytest.builtin.scorers.bfcl import OMITTED, Argument, ExpectedCall
from tooltrace_pytest.extras.importers.tasks import SourceModel
from tooltrace_pytest.results.bundles.records import Refusal

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"} | {
    name: name for name in ("object", "number", "array", "integer", "boolean")
}
_REPLY = "The call was recorded. It has no result."


class _Parameters(SourceModel):
    properties: dict[str, dict[str, Any]] = Field({})
    required: list[str] = Field([])


class Function(SourceModel):
    name: Text
    description: str = ""
    parameters: _Parameters

    @property
    def tool_name(self) -> str:
        return self.name.replace(".", "_")

    def as_tool(self) -> dict[str, Any]:
        parameters = _json_schema({"type": "dict", **self.parameters.model_dump()})
        reply = {"output": _REPLY}
        return {"name": self.tool_name, "description": self.description, "parameters": parameters, "replies": [reply]}

    def expected_call(self, accepted: dict[str, list[Any]]) -> ExpectedCall:
        declared, required = self.parameters.properties, self.parameters.required
        for name in (*required, *accepted):
            if (name not in declared or name not in accepted) and (name in required or OMITTED not in accepted[name]):
                raise Refusal(f"no call can pass: its answer and {self.name} disagree on the argument {name!r}")
        arguments = {
            name: {
                "type": schema.get("type"),
                "items": items.get("type") if isinstance(items := schema.get("items"), dict) else None,
                "required": name in required,
                "accept": accepted[name],
            }
            for name, schema in declared.items()
            if name in accepted
        }
        return ExpectedCall.model_validate({"tool": self.tool_name, "args": arguments})


def reference_arguments(call: ExpectedCall) -> dict[str, Any]:
    """The first accepted value of each argument that must be given."""
    return {name: _passing_value(name, each) for name, each in call.args.items() if not each.is_optional}


def _passing_value(name: str, argument: Argument) -> Any:
    for accepted in sorted(argument.accept, key=lambda each: each == OMITTED):
        for value in (first_choice(accepted), accepted):
            if argument.admits(value):
                return value
    raise Refusal(f"no call can pass: BFCL's rules reject every accepted value of {name!r}")


def first_choice(accepted: Any) -> Any:
    """One value that an answer accepts. In an answer, each key of a dict has a list of choices."""
    if isinstance(accepted, list):
        return [first_choice(each) if isinstance(each, dict) else each for each in accepted]
    if isinstance(accepted, dict) and all(isinstance(each, list) for each in accepted.values()):
        return {key: choices[0] for key, choices in accepted.items() if choices and OMITTED not in choices}
    return accepted


def _json_schema(declared: Any) -> Any:
    """As in BFCL, `any` is offered as text. So are the types of Java and JavaScript."""
    if not isinstance(declared, dict):
        return declared
    schema = {key: value for key, value in declared.items() if key != "optional"}
    schema["type"] = _JSON_TYPES.get(str(declared.get("type")), "string")
    if isinstance(declared.get("properties"), dict):
        schema["properties"] = {name: _json_schema(each) for name, each in declared["properties"].items()}
    if "items" in declared:
        schema["items"] = _json_schema(declared["items"])
    return schema
