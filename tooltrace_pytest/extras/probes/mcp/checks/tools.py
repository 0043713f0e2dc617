"""The list of tools, and calls of those that the user allows."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, SchemaError, validators

from tooltrace_pytest.api.text import clip
from tooltrace_pytest.builtin.scorers.schema_validation import check_schema, first_violation
from tooltrace_pytest.extras.probes.credentials import HEADER_NAME
from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.checks.base import (
    Checks,
    Failed,
    NotApplicable,
    NotRun,
    Probe,
    expect,
    expect_listed,
    expect_none,
    has_text,
)
from tooltrace_pytest.extras.probes.mcp.protocol import STATELESS
from tooltrace_pytest.extras.probes.mcp.session import UNKNOWN_NAME, Reply, header_value
from tooltrace_pytest.models.parts import object_in, text_in
from tooltrace_pytest.models.replies import Json

CHECKS = Checks()
_HEADER_KEYWORD = "x-mcp-header"
_CONTENT_FIELDS = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}


def _name(tool: Json) -> str:
    return quoted(tool.get("name"))


@CHECKS.add("required", "server/tools#listing-tools")
async def tools_list(probe: Probe) -> None:
    """A server that declares tools lists them, each with a name."""
    await expect_listed(probe, "tools", "name")


@CHECKS.add("required", "server/tools#tool")
async def input_schema(probe: Probe) -> None:
    """Each inputSchema is a valid JSON Schema of type object."""
    tools = await probe.tools()
    untyped = [each for each in tools if object_in(each, "inputSchema").get("type") != "object"]
    expect_none(f"{_name(each)} has {quoted(each.get('inputSchema'))}" for each in untyped)
    await asyncio.to_thread(_expect_valid_schemas, tools, "inputSchema", probe.era.revision)


@CHECKS.add("required", "server/tools#output-schema", since="2025-06-18")
async def output_schema(probe: Probe) -> None:
    """Each outputSchema is a valid JSON Schema."""
    if not (tools := [each for each in await probe.tools() if each.get("outputSchema") is not None]):
        raise NotApplicable("no tool has an outputSchema")
    await asyncio.to_thread(_expect_valid_schemas, tools, "outputSchema", probe.era.revision)


@CHECKS.add("recommended", "server/tools#tool")
async def tool_descriptions(probe: Probe) -> None:
    """Each tool has a description, which is how a model chooses it."""
    tools = await probe.tools()
    expect_none(f"{_name(each)} has none" for each in tools if not (text_in(each, "description") or "").strip())


@CHECKS.add("recommended", "server/tools#tool-names", since="2025-11-25")
async def tool_names(probe: Probe) -> None:
    """Tool names are unique, and 1 to 128 letters, digits, underscores, hyphens and dots."""
    names = Counter(each["name"] for each in await probe.tools() if has_text(each, "name"))
    expect_none(f"{quoted(name)} is listed {count} times" for name, count in names.items() if count > 1)
    expect_none(f"{quoted(name)} does not fit" for name in names if not re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII))


@CHECKS.add("recommended", "server/tools#capabilities", since=STATELESS)
async def tool_order(probe: Probe) -> None:
    """The same tools are listed in the same order."""
    first = [_name(each) for each in await probe.tools()]
    second = [_name(each) for each in await probe.list_uncached("tools") if isinstance(each, dict)]
    if sorted(first) != sorted(second):
        raise NotRun("the set of tools changed between two listings")
    expect(first == second, "two listings came in different orders")


@CHECKS.add("required", "server/tools#x-mcp-header", since=STATELESS)
async def header_annotations(probe: Probe) -> None:
    """Each x-mcp-header is a distinct header name, on a string, an integer or a boolean."""

    def faults(tool: Json) -> Iterator[str]:
        seen = set()
        for _, part in _header_parameters(object_in(tool, "inputSchema")):
            name = part[_HEADER_KEYWORD]
            if not (isinstance(name, str) and HEADER_NAME.fullmatch(name)) or name.lower() in seen:
                yield f"{_name(tool)} has the unusable or repeated {quoted(name)}"
            elif part.get("type") in ("number", "object", "array"):
                yield f"{_name(tool)} has {quoted(name)} on a parameter of type {part['type']}"
            seen.add(str(name).lower())

    tools = await probe.tools()
    expect_none(fault for tool in tools for fault in faults(tool))


@CHECKS.add("required", "server/tools#error-handling")
async def unknown_tool(probe: Probe) -> None:
    """A call of a tool that does not exist does not succeed."""
    probe.skip_unless_declared("tools")
    reply = await probe.request("tools/call", name=UNKNOWN_NAME, arguments={})
    expect(not _worked(reply), f"an unknown tool got {reply}")


@CHECKS.add("recommended", "server/tools#error-handling")
async def unknown_tool_error(probe: Probe) -> None:
    """An unknown tool is a protocol error, and not a result with isError."""
    probe.skip_unless_declared("tools")
    reply = await probe.request("tools/call", name=UNKNOWN_NAME, arguments={})
    if _worked(reply):
        raise NotRun("an unknown tool got no error")
    expect(not reply.succeeded, f"an unknown tool got {reply}")


@CHECKS.add("required", "server/tools#tool-result")
async def tool_result(probe: Probe) -> None:
    """A tool's result holds a list of well-formed content."""
    for tool, reply in await _allowed_results(probe):
        content: Any = reply.result.get("content")
        expect(isinstance(content, list), f"{_name(tool)} gave {reply}")
        expect_none(f"{_name(tool)} gave {quoted(each)}" for each in content if not _is_content(each))


@CHECKS.add("required", "server/tools#output-schema", since="2025-06-18")
async def structured_content(probe: Probe) -> None:
    """A tool with an outputSchema returns structuredContent that fits it."""
    results = await _allowed_results(probe)
    if not (typed := [(tool, reply) for tool, reply in results if tool.get("outputSchema") and _worked(reply)]):
        raise NotRun("no tool with an outputSchema was called with success")
    for tool, reply in typed:
        expect("structuredContent" in reply.result, f"{_name(tool)} gave no structuredContent")
        try:
            check_schema(tool["outputSchema"])
            violation = first_violation(tool["outputSchema"], reply.result["structuredContent"])
        except (ValueError, TimeoutError, OverflowError) as error:
            raise NotRun(f"the outputSchema of {_name(tool)} cannot be applied: {error}") from None
        if violation:
            raise Failed(f"{_name(tool)} at {violation.json_path}: {clip(violation.message, 200)}")


@CHECKS.add("required", "server/tools#security-considerations")
async def input_validation(probe: Probe) -> None:
    """A call that lacks a required argument does not succeed."""
    tried = False
    for tool, arguments in await _allowed_calls(probe):
        schema = object_in(tool, "inputSchema")
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        properties = object_in(schema, "properties")
        needed = [key for key in arguments if key in required and "default" not in object_in(properties, key)]
        for left_out in needed[:1]:
            reply = await _call(probe, tool, {key: value for key, value in arguments.items() if key != left_out})
            expect(not _worked(reply), f"{_name(tool)} without {quoted(left_out)} gave {reply}")
            tried = True
    if not tried:
        raise NotRun("no allowed call has a required argument")


def _worked(reply: Reply) -> bool:
    is_final = reply.result.get("resultType") != "input_required"
    return reply.succeeded and is_final and not reply.result.get("isError")


def _is_content(block: Any) -> bool:
    if not has_text(block, "type") or block["type"] not in _CONTENT_FIELDS:
        return False
    is_whole = block["type"] != "resource" or has_text(block.get("resource"), "uri")
    return is_whole and has_text(block, *_CONTENT_FIELDS[block["type"]])


def _expect_valid_schemas(tools: list[Json], key: str, revision: str) -> None:
    """Formats are not asserted: a pattern is ECMAScript's, which Python would misjudge."""
    faults, unknown = [], []
    for tool in tools:
        if not isinstance(schema := tool[key], dict):
            faults.append(f"{_name(tool)} has {quoted(schema)}")
            continue
        # Before 2025-11-25 no dialect was the default.
        dialects: list[Any] = [Draft202012Validator, *[Draft7Validator] * (revision < "2025-11-25")]
        if has_text(schema, "$schema"):
            try:
                dialects = [validators.validator_for(schema, default=None)]  # type: ignore[arg-type]
            except ValueError:
                dialects = [None]
        if dialects == [None]:
            unknown.append(f"{_name(tool)} is in the unknown dialect {quoted(schema['$schema'])}")
        elif all(errors := [_schema_error(schema, dialect) for dialect in dialects]):
            faults.append(f"{_name(tool)} {errors[0]}")
    expect_none(faults)
    if unknown:
        raise NotRun(unknown[0])


def _schema_error(schema: Json, dialect: Any) -> str | None:
    try:
        dialect.check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"at {error.json_path}: {clip(error.message, 200)}"
    return None


def _header_parameters(schema: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """The parameters that travel in a header too."""
    for key, part in object_in(schema, "properties").items():
        if isinstance(part, dict):
            if _HEADER_KEYWORD in part:
                yield (*path, key), part
            yield from _header_parameters(part, (*path, key))


async def _allowed_calls(probe: Probe) -> list[tuple[Json, Json]]:
    tools = {each["name"]: each for each in await probe.tools() if has_text(each, "name")}
    if not (calls := probe.era.target.calls):
        raise NotRun("no tool may be called; allow one with --call TOOL=JSON")
    if absent := calls.keys() - tools.keys():
        raise NotRun(f"it lists no tool named {quoted(min(absent))}")
    return [(tools[name], arguments) for name, arguments in calls.items()]


async def _allowed_results(probe: Probe) -> list[tuple[Json, Reply]]:
    """Each call is made once, even if it gets no answer."""
    results = []
    for tool, arguments in await _allowed_calls(probe):
        if tool["name"] not in probe.tool_replies:
            probe.tool_replies[tool["name"]] = None
            probe.tool_replies[tool["name"]] = await _call(probe, tool, arguments)
        reply = probe.tool_replies[tool["name"]]
        if not (reply and reply.succeeded) or reply.result.get("resultType") == "input_required":
            raise NotRun(f"{_name(tool)} gave {reply or 'no answer'}")
        results.append((tool, reply))
    return results


async def _call(probe: Probe, tool: Json, arguments: Json) -> Reply:
    session = await probe.era.session()
    headers = {}
    for path, part in _header_parameters(object_in(tool, "inputSchema")) if session.stateless else ():
        value: Any = arguments
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None and HEADER_NAME.fullmatch(str(part[_HEADER_KEYWORD])):
            headers[f"Mcp-Param-{part[_HEADER_KEYWORD]}"] = header_value(value)
    return await session.ask(session.message("tools/call", name=tool["name"], arguments=arguments), headers)
