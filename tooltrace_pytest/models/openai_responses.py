"""OpenAI's Responses format, used without state on the server."""

import json
import re
from collections.abc import Collection, Sequence

from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models import stop_reasons
from tooltrace_pytest.models.calls import CallRegistry, add_call, arguments_to_send_back, note_output_limit
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.dialects import RESPONSES
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure, embedded_failure, read_object
from tooltrace_pytest.models.parts import (
    count_in,
    object_in,
    objects_in,
    present,
    split_content,
    text_in,
)
from tooltrace_pytest.models.replies import IMAGE_TYPES, FirstTurn, Json, Reply, WireFormat
from tooltrace_pytest.models.stop_reasons import Stop, apply_stop_reason
from tooltrace_pytest.models.usage import responses_usage


def request_settings(config: ModelConfig, host: str) -> Json:
    return present(
        {
            "model": config.model,
            "temperature": config.temperature,
            "max_output_tokens": config.max_tokens,
            "stream": config.stream or None,
            "store": False,
            **config.extra_body,
        }
    )


def read_reply(body: Json, tools: Collection[str] = (), max_tokens: int | None = None) -> Reply:
    status = text_in(body, "status")
    if body.get("error"):
        raise embedded_failure(body)
    if status not in (None, "completed", "incomplete") or not isinstance(body.get("output"), list):
        raise Failure(Kind.TRANSIENT, f"the reply holds no finished output: {json.dumps(body)}")
    items = objects_in(body, "output")
    messages = [item for item in items if item.get("type") == "message"]
    answers = [each for each in messages if each.get("phase") != "commentary"]
    reason = text_in(object_in(body, "incomplete_details"), "reason")
    thoughts = [item.get("content") or item.get("summary") for item in items if item.get("type") == "reasoning"]
    reply = Reply(
        text="".join(split_content(item.get("content"))[0] for item in answers or messages) or None,
        reasoning="".join(split_content(each)[0] for each in thoughts) or None,
        model=text_in(body, "model"),
        finish_reason=reason or status,
        usage=responses_usage(body),
    )
    apply_stop_reason(reply, stop_reasons.OPENAI_RESPONSES, Stop.OUTPUT_LIMIT if reason else Stop.FINISHED)
    note_output_limit(reply, max_tokens)  # Local servers say "completed" of every reply.
    for item in items:
        if item.get("type") == "function_call":
            cut_off = reply.cut_off and item is items[-1]
            add_call(reply, item.get("call_id"), item.get("name"), item.get("arguments"), tools, cut_off=cut_off)
    # Commentary tells what the model is about to do.
    reply.paused |= bool(messages) and not (answers or reply.calls or reply.cut_off or reply.filtered)
    return reply


class ResponsesConversation:
    def __init__(self, settings: Json, first: FirstTurn) -> None:
        self._calls = CallRegistry(RESPONSES, first.tools)
        self._items: list[Json] = []
        self.add_user_message(first.prompt)
        self.add_media([Media(*each) for each in first.encoded_images()])
        optional = present({"instructions": first.system_prompt or None, "tools": self._calls.declarations or None})
        self._request = {**settings, **optional, "input": self._items}

    def request(self) -> Json:
        return self._request

    def add_reply(self, body: Json) -> Reply:
        reply = read_reply(body, self._calls.names, count_in(self._request, "max_output_tokens"))
        calls, kept = iter(reply.calls), []
        for item in body["output"]:
            if item.get("type") == "function_call":
                call = next(calls)
                name, arguments = self._calls.enter(call), arguments_to_send_back(call, item.get("arguments"))
                item = {**item, "call_id": call.id, "name": name, "arguments": arguments}
            kept.append(item)
        while kept and kept[-1].get("type") == "reasoning":  # Refused without the item that it led to.
            kept.pop()
        self._items += kept
        return reply

    def add_result(self, call: ToolCall, text: str, *, failed: bool = False) -> None:
        self._items.append({"type": "function_call_output", "call_id": call.id, "output": text})

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        self._request["tools"] = self._calls.declare(tools)

    def add_user_message(self, text: str) -> None:
        self._say({"type": "input_text", "text": text})

    def add_media(self, media: Sequence[Media]) -> None:
        for kind, data in media:
            url = f"data:{kind};base64,{data}"
            image = {"type": "input_image", "image_url": url, "detail": "auto"}
            self._say(
                image if kind in IMAGE_TYPES else {"type": "input_file", "filename": "result.pdf", "file_data": url}
            )

    def _say(self, part: Json) -> None:
        if not self._items or self._items[-1].get("role") != "user":
            self._items.append({"type": "message", "role": "user", "content": []})
        self._items[-1]["content"].append(part)


class ResponsesAssembler:
    """The last event holds the whole reply, so the deltas only tell when it began."""

    def __init__(self) -> None:
        self.closed = False
        self.has_output = False
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, data: str) -> None:
        self.closed = self.closed or data.strip() == "[DONE]"
        if self.closed:
            return
        event = read_object(data)
        kind = text_in(event, "type") or ""
        if kind == "error":
            raise embedded_failure(event)
        if kind == "response.output_item.done":
            self._items.append(object_in(event, "item"))
        if re.fullmatch(r"response\.(completed|incomplete|failed)", kind):
            self._response = {"status": kind.removeprefix("response."), **object_in(event, "response")}
            self.closed = True
        self.has_output |= bool(self._items) or kind.endswith(".delta")

    def body(self) -> Json:
        if not self._response:
            raise Failure(Kind.TRANSIENT, "the stream ended before the reply did")
        # Some servers do not repeat the items at the end.
        return {**self._response, "output": self._response.get("output") or self._items}


WIRE = WireFormat(
    path=lambda config: "/responses",
    settings=request_settings,
    conversation=ResponsesConversation,
    assembler=ResponsesAssembler,
    read_reply=read_reply,
    read_usage=responses_usage,
    image_field="input[].content[].image_url",
    media_types=(*IMAGE_TYPES, "application/pdf"),
)
