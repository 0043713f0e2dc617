"""Misspelt keys, tools and arguments, each of which would leave a task checking less than it says."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo

from tooltrace_pytest.api.task_parts import is_note
from tooltrace_pytest.api.tasks import OWN_TOOLS, Assertion, Metadata, TaskDefinition
from tooltrace_pytest.api.text import did_you_mean, misspelling_of
from tooltrace_pytest.tasks.schema_keywords import misspelt_keywords

Location = tuple[str | int, ...]
# Under `metadata`, these task fields may well be meant as notes. Any other is indented too far.
_LABELS = {"schema_version", "id", "version", "name", "category", "difficulty", "tags", "description"}
_TOOL_PARAMS = {
    "tools_used": ("required", "forbidden"),
    "tool_call_count": ("tool",),
    "tool_returns": ("tool",),
    "user_replied": ("before",),
    "resource_order": ("readers", "writers"),
    "state_drift": ("writers",),
}
_SHAPE_PARAMS = {"tool_call_match": ("expected",), "forbidden_calls": ("calls", "expected")}
_ARGUMENT_PARAMS = {"resource_order": ("resource_arg",), "state_drift": ("resource_arg", "content_arg")}


class Typo(NamedTuple):
    location: Location
    message: str
    is_certain: bool = True
    """Otherwise it may be meant, and is only warned of."""


class Mention(NamedTuple):
    """A tool that an assertion names, or one of its arguments. Without a tool, the argument is any tool's."""

    location: Location
    tool: str | None
    argument: str | None = None
    may_be_invented: bool = False
    """The argument is one that a call must not have, so the tool need not take it."""


@lru_cache(maxsize=512)
def fields_by_key(model: type[BaseModel]) -> Mapping[str, tuple[str, FieldInfo]]:
    """For each key that a file may use, its field's name and details."""
    fields = {}
    for name, info in model.model_fields.items():
        alias = info.validation_alias or name
        for key in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            fields[str(key)] = (name, info)
    return fields


def unknown_keys(valid: object, data: Any, at: Location = ()) -> Iterator[Typo]:
    """The keys of `data` that were passed over when `valid` was made from it."""
    if isinstance(valid, list) and isinstance(data, list):
        for index, (each, given) in enumerate(zip(valid, data, strict=False)):
            yield from unknown_keys(each, given, (*at, index))
    elif isinstance(valid, dict) and isinstance(data, dict):
        for key, each in valid.items():
            if isinstance(each, BaseModel):
                yield from unknown_keys(each, data.get(key), (*at, key))
    elif isinstance(valid, BaseModel) and isinstance(data, dict):
        known = fields_by_key(type(valid))
        for key, given in data.items():
            here = (*at, key)
            if key in known:
                yield from unknown_keys(getattr(valid, known[key][0]), given, here)
            elif isinstance(valid, TaskDefinition) and key in Metadata.model_fields:
                yield Typo(here, f"{key!r} has no effect here; it belongs under 'metadata'")
            elif isinstance(valid, Metadata) and key in TaskDefinition.model_fields and key not in _LABELS:
                is_certain = "_" in key or isinstance(given, dict | list)  # `user: Ann` is a note.
                yield Typo(here, f"{key!r} has no effect here; it belongs at the top level", is_certain)
            elif is_note(key):
                continue
            elif valid.model_config.get("extra") != "allow":
                hint = did_you_mean(str(key), known, likeness=0.5) or "; a key of your own must end in _note"
                yield Typo(here, f"unknown key {key!r}{hint}")
            elif meant := misspelling_of(str(key), known):
                yield Typo(here, f"unknown key {key!r}; did you mean {meant!r}?")


def mentions(assertion: Assertion) -> Iterator[Mention]:
    """Located within the assertion's params, which must be valid."""
    params = assertion.params
    for key in _TOOL_PARAMS.get(assertion.type, ()):
        yield from (Mention(at, name) for at, name in _names(params.get(key), (key,)))
    for key in _ARGUMENT_PARAMS.get(assertion.type, ()):
        yield from (Mention(at, None, name) for at, name in _names(params.get(key), (key,)))
    if assertion.type == "tool_returns":
        yield from (Mention(at, params["tool"], name) for at, name in _names(params.get("args"), ("args",)))
    for key in _SHAPE_PARAMS.get(assertion.type, ()):
        for index, shape in enumerate(shapes if isinstance(shapes := params.get(key), list) else ()):
            yield from shape_mentions(shape, (key, index))


def shape_mentions(shape: Mapping[str, Any], at: Location = ()) -> Iterator[Mention]:
    if tool := shape.get("tool"):
        yield Mention((*at, "tool"), tool)
    for key in ("args", "forbidden_args"):
        for here, name in _names(shape.get(key), (*at, key)):
            yield Mention(here, tool, name, may_be_invented=key == "forbidden_args")


def _names(value: object, at: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list | tuple):
        yield from (((*at, each if isinstance(value, dict) else i), str(each)) for i, each in enumerate(value))


def misspelt_names(
    task: TaskDefinition, tools: Collection[str], schema_of: Callable[[str], Mapping[str, Any] | None]
) -> Iterator[Typo]:
    """`tools` are those known before any trial, and `schema_of` gives the parameters of a registered one."""
    declared = {tool.name: tool.parameters for tool in task.tools}
    real, listed = {*tools, *declared}, task.named_tools
    is_closed = OWN_TOOLS not in task.allowed_tools  # Else the agent may have a tool that is named much like another.

    def arguments_of(tool: str) -> Collection[str] | None:
        schema = declared.get(tool) or schema_of(tool) or {}
        is_open = schema.get("additionalProperties") or schema.keys() & {"patternProperties", "anyOf", "oneOf", "allOf"}
        return None if is_open else schema.get("properties")

    def misspelt(mention: Mention, at: Location) -> Iterator[Typo]:
        tool, argument = mention.tool, mention.argument
        if argument is None:
            if tool and tool not in real and tool not in listed and (meant := misspelling_of(tool, {*real, *listed})):
                yield Typo(at, f"there is no tool {tool!r}; did you mean {meant!r}?", is_closed)
            return
        each_tools = [arguments_of(each) for each in ([tool] if tool else listed)]
        if argument in (taken := {name for each in each_tools for name in each or ()}):
            return
        is_whole = all(each_tools) and bool(tool) and not mention.may_be_invented
        if is_whole or misspelling_of(argument, taken):
            hint = did_you_mean(argument, taken) or f"; it takes {', '.join(sorted(taken))}"
            owner = f"{tool} has no" if tool else "no allowed tool has the"
            yield Typo(at, f"{owner} argument {argument!r}{hint}", bool(tool) or is_closed)

    for index, entry in enumerate(task.allowed_tools):
        if (name := entry.removeprefix("!")) not in real and (meant := misspelling_of(name, real)):
            hint = f"did you mean {meant!r}? If it is the agent's own, import it in conftest.py, or allow '*' too"
            yield Typo(("allowed_tools", index), f"there is no tool {name!r}; {hint}", is_closed or name != entry)
    for index, assertion in enumerate(task.assertions):
        at: Location = ("assertions", index, "params")
        for mention in mentions(assertion):
            yield from misspelt(mention, (*at, *mention.location))
        if assertion.type == "json_schema":
            found = misspelt_keywords(assertion.params.get("schema"), (*at, "schema"), allow_unknown=False)
            yield from (Typo(*each) for each in found)
    for index, tool in enumerate(task.tools):
        if tool.name not in listed and (meant := misspelling_of(tool.name, set(listed) - declared.keys())):
            yield Typo(("tools", index, "name"), f"{tool.name!r} is not in allowed_tools; did you mean {meant!r}?")
        found = misspelt_keywords(tool.parameters, ("tools", index, "parameters"), allow_unknown=True)
        yield from (Typo(*each) for each in found)
        for number, reply in enumerate(tool.replies):
            for at, name in _names(reply.when, ("tools", index, "replies", number, "when")):
                yield from misspelt(Mention(at, tool.name, name), at)
    yield from _faults_that_cannot_fire(task, real)


def _faults_that_cannot_fire(task: TaskDefinition, real: Collection[str]) -> Iterator[Typo]:
    for index, fault in enumerate(task.perturbations):
        at, tool = ("perturbations", index, "params", "tool"), fault.params.tool
        if (fault.needs_tool or tool) and not (tool and task.allows_own_tool(tool)):
            hint = did_you_mean(tool or "", task.named_tools)
            yield Typo(at, f"{fault.kind} never fires: params.tool must name one of allowed_tools{hint}")
        elif fault.kind == "api_error" and "http" not in task.allowed_tools:
            yield Typo(at, "api_error never fires: allowed_tools must hold http")
        elif tool and tool not in real and tool not in task.named_tools and (meant := misspelling_of(tool, real)):
            yield Typo(at, f"there is no tool {tool!r}; did you mean {meant!r}?", is_certain=False)
