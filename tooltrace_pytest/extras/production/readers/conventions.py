"""Reading a span as a tool call or a model call, in GenAI's current and older conventions.

OpenInference's and OpenLLMetry's are read too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.traces import NO_RESULT_ERROR
from tooltrace_pytest.extras.production.readers.otlp import Event, Span
from tooltrace_pytest.extras.production.readers.values import (
    Amount,
    call_of,
    first,
    parse_if_json,
    result_of,
    text_of,
    tokens_of,
)
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.bundles.times import milliseconds
from tooltrace_pytest.results.steps import Call

_KIND = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type")
_MODEL_KINDS = {"chat", "text_completion", "generate_content", "llm", "completion"}
_OTHER_KINDS = re.compile("agent|chain|workflow|task|embed|retriev|rerank|guardrail|evaluat")
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_RESULT = ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output", "tool_response")
_TOKENS = {
    "prompt_tokens": ("input_tokens", "prompt_tokens", "prompt"),
    "completion_tokens": ("output_tokens", "completion_tokens", "completion"),
    "total_tokens": ("total_tokens", "total"),
    "cached_prompt_tokens": ("cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read"),
    "cache_write_tokens": (
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "prompt_details.cache_write",
    ),
    "reasoning_tokens": ("reasoning.output_tokens", "reasoning_tokens", "completion_details.reasoning"),
}
_TOKEN_KEYS = {
    kind: [f"{prefix}.{name}" for prefix in ("gen_ai.usage", "llm.token_count", "llm.usage") for name in names]
    for kind, names in _TOKENS.items()
}
_CONTENT_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion", "gen_ai.client.inference.operation.details")
_COST: TypeAdapter[float | None] = TypeAdapter(Amount)


@dataclass(slots=True)
class ChatMessage:
    """A message to or from a model."""

    role: str
    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    calls: list[Call] = field(default_factory=list)
    results: list[tuple[str | None, str]] = field(default_factory=list)
    """Each with its call's id."""


@dataclass(slots=True)
class ModelCall:
    """One call of a model. `calls` are those that the reply asks for."""

    turn: ModelTurn
    calls: list[Call]
    history: list[ChatMessage]


def call_in(span: Span, *, needs_result: bool) -> Call | ModelCall | None:
    """None for any other span. With `needs_result`, a tool's span that records no result counts as a failure."""
    attributes, kinds = span.attributes, _kinds(span)
    if kinds & {"execute_tool", "tool"} or ("gen_ai.tool.name" in attributes and not kinds & _MODEL_KINDS):
        return _tool_call(span, needs_result)
    # An operation of another name is a model's if it wrote tokens, unless it only adds up those of its children.
    signs = _TOKEN_KEYS["completion_tokens"] if kinds else [*_MODEL, *_TOKEN_KEYS["completion_tokens"]]
    looks_like_model_call = first(attributes, *signs) is not None and not any(map(_OTHER_KINDS.search, kinds))
    return _model_call(span) if kinds & _MODEL_KINDS or looks_like_model_call else None


def agent_name(span: Span) -> str | None:
    name = span.attributes.get("gen_ai.agent.name")
    if not name and "agent" in _kinds(span):
        name = first(span.attributes, "agent.name", "traceloop.entity.name") or span.name
    return as_text(name) or None


def _kinds(span: Span) -> set[str]:
    return {str(span.attributes[key]).lower() for key in _KIND if key in span.attributes}


def _tool_call(span: Span, needs_result: bool) -> Call:
    attributes = span.attributes
    name = first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    arguments = first(attributes, "gen_ai.tool.call.arguments", "input.value", "tool_arguments")
    if arguments is None and isinstance(entity := parse_if_json(attributes.get("traceloop.entity.input")), dict):
        arguments = None if entity.get("args") else entity.get("kwargs", entity)  # Positional ones have no names.
    call_id = as_text(first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")) or None
    call = call_of(as_text(name) or span.name.removeprefix("execute_tool "), arguments, call_id)
    output, kind = first(attributes, *_RESULT), as_text(attributes.get("error.type"))
    error = span.error or (None if output else kind)
    if needs_result and output is None and not span.failed:
        call.result = result_of("", True, NO_RESULT_ERROR)
    else:
        call.result = result_of(as_text(output), span.failed, error, denied=kind == "denied")
    call.start, call.end = span.start, span.end
    return call


def _model_call(span: Span) -> ModelCall:
    attributes = dict(span.attributes)
    for event in span.events:  # Content could be sent beside the span, under the same keys.
        if _event_name(event) in _CONTENT_EVENTS:
            attributes = event.attributes | attributes
    history, replies = _messages_in_events(span)
    history = _messages(attributes, "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages") or history
    replies = _messages(attributes, "gen_ai.output.messages", "gen_ai.completion", "llm.output_messages") or replies
    reply = replies[0] if replies else ChatMessage("assistant")  # Any others are alternatives.
    # Jaeger holds a list as JSON.
    reason = (
        parse_if_json(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")) or reply.finish_reason
    )
    turn = ModelTurn(
        model=as_text(first(attributes, *_MODEL)) or None,
        text=reply.text or None,
        reasoning=reply.reasoning or None,
        finish_reason=as_text(reason[0] if isinstance(reason, list) else reason) or None,
        tokens=tokens_of(**{kind: first(attributes, *keys) for kind, keys in _TOKEN_KEYS.items()}),
        cost_usd=_COST.validate_python(first(attributes, "gen_ai.usage.cost", "llm.cost.total")),
        duration_ms=milliseconds(span.start, span.end),
    )
    return ModelCall(turn, reply.calls, history)


def _event_name(event: Event) -> str:
    return as_text(event.attributes.get("event.name")) or event.name


def _messages_in_events(span: Span) -> tuple[list[ChatMessage], list[ChatMessage]]:
    history, replies = [], []
    for event in span.events:
        body = parse_if_json(event.body or event.attributes.get("gen_ai.event.content") or event.attributes)
        match _event_name(event).split("."), body:
            case ["gen_ai", "choice"], dict():
                message = parse_if_json(body.get("message"))
                replies.append(_chat_message({**body, **message} if isinstance(message, dict) else body, "assistant"))
            case ["gen_ai", role, "message"], dict():
                history.append(_chat_message({"tool_call_id": body.get("id"), **body}, role))
    return history, replies


def _messages(attributes: Mapping[str, Any], *keys: str) -> list[ChatMessage]:
    """Under the first key that has any: as a list, as JSON, or spread over keys such as `KEY.0.role`."""
    for key in keys:
        role = "assistant" if "output" in key or "completion" in key else "user"
        value = parse_if_json(attributes.get(key)) or _indexed(attributes, key)
        if isinstance(value, str):  # The oldest convention allowed plain text. Elsewhere, it is JSON that was cut.
            value = [] if value.startswith("[") else [{"content": value}]
        if messages := [_chat_message(each, role) for each in _objects(value)]:
            return messages
    return []


def _indexed(attributes: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    prefix = f"{key}."
    for name in attributes:
        if name.startswith(prefix):
            index, _, rest = name.removeprefix(prefix).partition(".")
            if index.isdecimal() and len(index) < 10:
                items[int(index)][rest.removeprefix("message.").removeprefix("tool_call.")] = attributes[name]
    return [items[index] for index in sorted(items)]


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    return (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def _chat_message(message: Mapping[str, Any], role: str) -> ChatMessage:
    parsed = ChatMessage(
        as_text(message.get("role")) or role, finish_reason=as_text(message.get("finish_reason")) or None
    )
    texts = [text_of(message.get("content"))]
    texts += [as_text(each.get("message_content.text")) for each in _indexed(message, "contents")]
    requests = [*_objects(parse_if_json(message.get("tool_calls"))), *_indexed(message, "tool_calls")]
    for part in _objects(message.get("parts")):
        match part.get("type"):
            case "text":
                texts.append(as_text(part.get("content")))
            case "reasoning" | "thinking":
                parsed.reasoning += as_text(part.get("content"))
            case "tool_call":
                requests.append(part)
            case "tool_call_response":
                parsed.results.append((as_text(part.get("id")) or None, text_of(first(part, "response", "result"))))
    parsed.text = "\n".join(filter(None, texts))
    if parsed.role == "tool" and not parsed.results:
        parsed.results.append((as_text(message.get("tool_call_id")) or None, parsed.text))
    for request in requests:
        fields = next(_objects(request.get("function")), request)
        if name := as_text(first(fields, "name", "function.name")):
            arguments = first(fields, "arguments", "function.arguments")
            parsed.calls.append(call_of(name, arguments, as_text(request.get("id")) or None))
    return parsed
