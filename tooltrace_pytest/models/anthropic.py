"""Anthropic's Messages format."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models import stop_reasons
from tooltrace_pytest.models.calls import (
    CUT_OFF,
    CallRegistry,
    add_call,
    note_output_limit,
    unreadable_call,
)
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.dialects import ANTHROPIC
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure, read_object
from tooltrace_pytest.models.parts import count_in, joined, object_in, objects_in, present, text_in
from tooltrace_pytest.models.replies import IMAGE_TYPES, FirstTurn, Json, Reply, WireFormat
from tooltrace_pytest.models.stop_reasons import Stop, apply_stop_reason
from tooltrace_pytest.models.usage import anthropic_usage

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def request_settings(config: ModelConfig, host: str) -> Json:
    ours = {"model": config.model, "max_tokens": config.max_tokens, "temperature": config.temperature}
    return present({**ours, "stream": config.stream or None, **config.extra_body})


def read_reply(body: Json, tools: Collection[str] = (), max_tokens: int | None = None) -> Reply:
    if not isinstance(body.get("content"), list):
        raise Failure(Kind.TRANSIENT, f"the reply holds no content: {json.dumps(body)}")
    blocks = objects_in(body, "content")
    reply = Reply(
        text=_all_of(blocks, "text"),
        reasoning=_all_of(blocks, "thinking"),
        model=text_in(body, "model"),
        finish_reason=text_in(body, "stop_reason"),
        usage=anthropic_usage(body),
    )
    stop = apply_stop_reason(reply, stop_reasons.ANTHROPIC)
    stopped_short = reply.cut_off
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    if uses:
        note_output_limit(reply, max_tokens)
    for use in uses:
        at_the_cut = reply.cut_off and use is blocks[-1]
        call = add_call(reply, use.get("id"), use.get("name"), use.get("input"), tools, cut_off=at_the_cut)
        # A cut call arrives as a well-formed object that lacks some or all of its arguments.
        problem = CUT_OFF if at_the_cut and (stopped_short or not call.args) else None
        if stop in (Stop.FILTERED, Stop.MALFORMED):
            problem = f"the provider withdrew the call ({reply.finish_reason})"
        if problem and not call.malformed:
            call.malformed, call.raw, call.args = problem, json.dumps(use.get("input")), {}
    if stop is Stop.MALFORMED and not uses:
        reply.calls.append(
            unreadable_call(f"the provider withdrew the reply ({reply.finish_reason})", reply.text or "")
        )
    return reply


class MessagesConversation:
    def __init__(self, settings: Json, first: FirstTurn) -> None:
        self._calls = CallRegistry(ANTHROPIC, first.tools)
        images = [
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
            for kind, data in first.encoded_images()
        ]
        self._messages: list[Json] = [{"role": "user", "content": [*images, {"type": "text", "text": first.prompt}]}]
        optional = present({"system": first.system_prompt or None, "tools": self._calls.declarations or None})
        self._request = {**settings, **optional, "messages": self._messages}

    def request(self) -> Json:
        return self._request

    def add_reply(self, body: Json) -> Reply:
        reply = read_reply(body, self._calls.names, count_in(self._request, "max_tokens"))
        calls, kept = iter(reply.calls), []
        for block in body["content"]:
            if block.get("type") == "tool_use":
                call = next(calls)
                name = self._calls.enter(call)
                kept.append({**block, "id": call.id, "name": name, "input": call.args})
            elif block.get("type") != "text" or (text_in(block, "text") or "").strip():  # Blank text is refused.
                kept.append(block)
        if kept:
            self._messages.append({"role": "assistant", "content": kept})
        return reply

    def add_result(self, call: ToolCall, text: str, *, failed: bool = False) -> None:
        self._say({"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed})

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        self._request["tools"] = self._calls.declare(tools)

    def add_user_message(self, text: str) -> None:
        self._say({"type": "text", "text": text})

    def add_media(self, media: Sequence[Media]) -> None:
        for kind, data in media:
            source = {"type": "base64", "media_type": kind, "data": data}
            self._say({"type": "image" if kind in IMAGE_TYPES else "document", "source": source})

    def _say(self, block: Json) -> None:
        if self._messages[-1]["role"] != "user":
            self._messages.append({"role": "user", "content": []})
        self._messages[-1]["content"].append(block)


class MessagesAssembler:
    def __init__(self) -> None:
        self.closed = False
        self.has_output = False
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._open: dict[int | None, tuple[Json, dict[str, list[str]]]] = {}

    def add(self, data: str) -> None:
        if self.closed:
            return
        event = read_object(data)
        match event.get("type"):
            case "message_start":
                self._message = object_in(event, "message")
                self._usage = object_in(self._message, "usage")
            case "content_block_start":
                block = object_in(event, "content_block")
                self._blocks.append((block, {}))
                self._open[count_in(event, "index")] = self._blocks[-1]
                self.has_output |= block.get("type") == "tool_use"
            case "content_block_delta":
                self._add_delta(count_in(event, "index"), object_in(event, "delta"))
            case "message_delta":
                self._message |= object_in(event, "delta")
                self._usage |= present(object_in(event, "usage"))  # These counts are totals, not increments.
            case "message_stop":
                self.closed = True

    def body(self) -> Json:
        if not (self._message.get("stop_reason") or (self.closed and self.has_output)):
            raise Failure(Kind.TRANSIENT, "the stream ended before the reply did")
        return {**self._message, "content": [_whole(*each) for each in self._blocks], "usage": self._usage}

    def _add_delta(self, index: int | None, delta: Json) -> None:
        if index not in self._open:
            raise Failure(Kind.TRANSIENT, f"the stream continues a block that it never began: {json.dumps(delta)}")
        block, pieces = self._open[index]
        self.has_output = True
        if key := _DELTA_FIELDS.get(text_in(delta, "type") or ""):
            pieces.setdefault(key, []).append(text_in(delta, key) or "")
        elif "citation" in delta:
            block["citations"] = [*objects_in(block, "citations"), delta["citation"]]
        else:
            block.update((key, value) for key, value in delta.items() if key != "type")


def _whole(block: Json, pieces: dict[str, list[str]]) -> Json:
    whole: dict[str, Any] = block | {key: joined([text_in(block, key) or "", *each]) for key, each in pieces.items()}
    if written := whole.pop("partial_json", ""):
        try:
            whole["input"] = STRICT_JSON.decode(written)
        except (ValueError, RecursionError):
            whole["input"] = None
        if not isinstance(whole["input"], dict):
            whole["input"] = written  # For the reader to report, as the model wrote it.
    return whole


def _all_of(blocks: list[Json], kind: str) -> str | None:
    return "".join(text_in(block, kind) or "" for block in blocks if block.get("type") == kind) or None


def mark_cache(request: Json) -> Json:
    """A breakpoint on the last block writes the whole prompt to the cache.

    The server looks only 20 blocks back from one, so a second stands where the request before had its own.
    """
    messages = list(request["messages"])
    if len(messages) == 1 and "tools" not in request:  # A judge's one question: a write costs more, and is never read.
        return request
    for at in [at for at, message in enumerate(messages) if message["role"] == "user"][-2:]:
        *blocks, last = messages[at]["content"]
        messages[at] = {**messages[at], "content": [*blocks, {**last, "cache_control": {"type": "ephemeral"}}]}
    return {**request, "messages": messages}


WIRE = WireFormat(
    path=lambda config: "/v1/messages",
    settings=request_settings,
    conversation=MessagesConversation,
    assembler=MessagesAssembler,
    read_reply=read_reply,
    read_usage=anthropic_usage,
    image_field="messages[].content[].source",
    media_types=(*IMAGE_TYPES, "application/pdf"),
    requires_max_tokens=True,
    mark_cache=mark_cache,
    key_header="x-api-key",
    headers={"anthropic-version": "2023-06-01"},  # The later version refuses `temperature`.
)
