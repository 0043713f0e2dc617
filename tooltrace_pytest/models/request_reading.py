"""Reading a request that an agent wrote, in each wire format. Any field may be absent or of the wrong type."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from tooltrace_pytest.api.traces import STATUS_SEEN, ToolCall, ToolResult
from tooltrace_pytest.models.parts import as_text, count_in, object_in, objects_among, split_content, text_in
from tooltrace_pytest.models.replies import Json


class ShownResult(NamedTuple):
    """A tool's result in a request's history."""

    id: str | None
    text: str
    failed: bool | None
    """None unless the agent marked it either way."""
    replace: Callable[[ToolResult], None]
    """Changes the request, so that the model is shown another result."""
    answers: ToolCall | None = None
    """Where calls may have no id, and this is among the newest results: its call."""

    @property
    def result(self) -> ToolResult:
        if self.failed:
            return ToolResult(ok=False, error=self.text)
        return ToolResult(output=self.text, data={STATUS_SEEN: False} if self.failed is None else {})


class Prompt(NamedTuple):
    system: str
    user: str
    """The last thing that the user said."""
    tools: list[str]
    results: list[ShownResult]
    max_tokens: int | None


def chat_prompt(request: Json) -> Prompt:
    messages = objects_among(request.get("messages"))
    declared = [
        object_in(tool, "function") or object_in(tool, "custom") for tool in objects_among(request.get("tools"))
    ]
    results = [
        ShownResult(text_in(each, "tool_call_id"), _text(each.get("content")), None, partial(_put, each, "content"))
        for each in messages
        if each.get("role") == "tool"
    ]
    limit = count_in(request, "max_completion_tokens") or count_in(request, "max_tokens")
    tools = _names(declared + objects_among(request.get("functions")))
    return Prompt(_system(messages), _last_said(messages), tools, results, limit)


def responses_prompt(request: Json) -> Prompt:
    items = objects_among(request.get("input"))
    results = [
        ShownResult(
            text_in(item, "call_id"),
            _text(item["output"]),
            item.get("status") == "failed" or None,
            partial(_put, item, "output"),
        )
        for item in items
        if "output" in item
    ]
    system, user = text_in(request, "instructions") or _system(items), text_in(request, "input") or _last_said(items)
    return Prompt(
        system, user, _names(objects_among(request.get("tools"))), results, count_in(request, "max_output_tokens")
    )


def messages_prompt(request: Json) -> Prompt:
    def replace(block: Json, result: ToolResult) -> None:
        block.update(content=result.text(), is_error=not result.ok)

    messages = objects_among(request.get("messages"))
    results = [
        ShownResult(
            text_in(block, "tool_use_id"),
            _text(block.get("content")),
            mark if isinstance(mark := block.get("is_error"), bool) else None,
            partial(replace, block),
        )
        for message in messages
        for block in objects_among(message.get("content"))
        if block.get("type") == "tool_result"
    ]
    system, tools = split_content(request.get("system"))[0], _names(objects_among(request.get("tools")))
    return Prompt(system, _last_said(messages), tools, results, count_in(request, "max_tokens"))


def converse_prompt(request: Json) -> Prompt:
    def replace(block: Json, result: ToolResult) -> None:
        block["content"] = [{"text": result.text()}]
        if "status" in block:  # Some models refuse the field.
            block["status"] = "success" if result.ok else "error"

    messages = objects_among(request.get("messages"))
    results = [
        ShownResult(
            text_in(block, "toolUseId"),
            "".join(as_text(part.get("text", part.get("json"))) for part in objects_among(block.get("content"))),
            block["status"] == "error" if "status" in block else None,
            partial(replace, block),
        )
        for message in messages
        for each in objects_among(message.get("content"))
        if (block := object_in(each, "toolResult"))
    ]
    declared = objects_among(object_in(request, "toolConfig").get("tools"))
    tools = _names(object_in(each, "toolSpec") or object_in(each, "systemTool") for each in declared)
    limit = count_in(object_in(request, "inferenceConfig"), "maxTokens")
    return Prompt(split_content(request.get("system"))[0], _last_said(messages), tools, results, limit)


def gemini_prompt(request: Json) -> Prompt:
    """Google takes each field under two spellings."""
    contents = objects_among(request.get("contents"))
    last_reply = max((at for at, each in enumerate(contents) if each.get("role") == "model"), default=-1)
    results: list[ShownResult] = []
    unanswered: defaultdict[str, deque[Json]] = defaultdict(deque)
    for at, content in enumerate(contents):
        for part in objects_among(content.get("parts")):
            if call := object_in(part, "functionCall") or object_in(part, "function_call"):
                unanswered[text_in(call, "name") or ""].append(object_in(call, "args"))
            elif answer := object_in(part, "functionResponse") or object_in(part, "function_response"):
                name = text_in(answer, "name") or ""
                args = unanswered[name].popleft() if unanswered[name] else {}
                results.append(_gemini_result(answer, ToolCall(tool=name, args=args) if at > last_reply else None))
    tools: list[str] = []
    for tool in objects_among(request.get("tools")):
        tools += _names(objects_among(tool.get("functionDeclarations") or tool.get("function_declarations"))) or list(
            tool
        )
    instruction = object_in(request, "systemInstruction") or object_in(request, "system_instruction")
    return Prompt(split_content(instruction.get("parts"))[0], _last_said(contents, "parts"), tools, results, None)


def _gemini_result(answer: Json, call: ToolCall | None) -> ShownResult:
    response = object_in(answer, "response")
    wrapper = next((key for key in ("result", "output", "content", "error") if response.keys() == {key}), None)

    def replace(result: ToolResult) -> None:
        answer["response"] = {wrapper or "output": result.output} if result.ok else {"error": result.error}

    text = as_text(response[wrapper] if wrapper else response)
    return ShownResult(text_in(answer, "id"), text, bool(response.get("error")) or None, replace, call)


def _text(content: Any) -> str:
    return split_content(content)[0] or (json.dumps(content) if content else "")


def _put(holder: Json, key: str, result: ToolResult) -> None:
    holder[key] = result.text()


def _names(tools: Iterable[Json]) -> list[str]:
    return [name for tool in tools if (name := text_in(tool, "name") or text_in(tool, "type"))]


def _system(messages: list[Json]) -> str:
    """Only those at the start: later ones are reminders, which do not make it another agent."""
    texts = []
    for message in messages:
        if message.get("role") not in ("system", "developer"):
            break
        texts.append(split_content(message.get("content"))[0])
    return "\n\n".join(texts)


def _last_said(messages: list[Json], field: str = "content") -> str:
    said = (split_content(each.get(field))[0] for each in reversed(messages) if each.get("role", "user") == "user")
    return next(filter(None, said), "")
