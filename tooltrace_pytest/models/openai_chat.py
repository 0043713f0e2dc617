"""OpenAI's chat completions format, as its many imitators speak it."""

import json
from collections.abc import Collection, Sequence

from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models import stop_reasons
from tooltrace_pytest.models.calls import CallRegistry, add_call, arguments_to_send_back, note_output_limit
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.dialects import OPENAI
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure
from tooltrace_pytest.models.parts import (
    count_in,
    first_choice,
    object_in,
    objects_in,
    present,
    split_content,
    text_in,
)
from tooltrace_pytest.models.replies import FirstTurn, Json, Reply, StreamAssembler, WireFormat
from tooltrace_pytest.models.stop_reasons import apply_stop_reason
from tooltrace_pytest.models.usage import chat_usage


def request_settings(config: ModelConfig, host: str) -> Json:
    # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer one.
    length_key = "max_completion_tokens" if host.endswith("api.openai.com") else "max_tokens"
    return present(
        {
            "model": config.model,
            "seed": config.seed,
            "temperature": config.temperature,
            length_key: config.max_tokens,
            **({"stream": True, "stream_options": {"include_usage": True}} if config.stream else {}),
            **config.extra_body,
        }
    )


def read_reply(body: Json, tools: Collection[str] = (), max_tokens: int | None = None) -> Reply:
    return _read(body, tools, max_tokens)[0]


def _read(body: Json, tools: Collection[str], max_tokens: int | None) -> tuple[Reply, Json]:
    """The reply, and the message that it was read from."""
    choice = first_choice(body)
    if not isinstance(message := choice.get("message"), dict):
        raise Failure(Kind.TRANSIENT, f"the reply holds no message: {json.dumps(body)}")
    text, thinking = split_content(message.get("content"))
    finish_reason = text_in(choice, "finish_reason")
    reply = Reply(
        text=text or text_in(message, "refusal"),
        reasoning=text_in(message, "reasoning_content") or text_in(message, "reasoning") or thinking or None,
        model=text_in(body, "model"),
        finish_reason=finish_reason,
        usage=chat_usage(body),
    )
    apply_stop_reason(reply, stop_reasons.OPENAI_CHAT)
    sent_calls = objects_in(message, "tool_calls")
    if max_tokens and (sent_calls or finish_reason != "stop"):
        note_output_limit(reply, max_tokens)
    for sent in sent_calls:
        function, cut_off = object_in(sent, "function"), reply.cut_off and sent is sent_calls[-1]
        add_call(reply, sent.get("id"), function.get("name"), function.get("arguments"), tools, cut_off=cut_off)
    return reply, message


class ChatConversation:
    def __init__(self, settings: Json, first: FirstTurn) -> None:
        self._calls = CallRegistry(OPENAI, first.tools)
        self._messages: list[Json] = [{"role": "user", "content": _first_content(first)}]
        if first.system_prompt:
            self._messages.insert(0, {"role": "system", "content": first.system_prompt})
        self._request = {**settings, "messages": self._messages}
        if first.tools:
            self._request["tools"] = self._calls.declarations
        self._max_tokens = count_in(settings, "max_completion_tokens") or count_in(settings, "max_tokens")

    def request(self) -> Json:
        return self._request

    def add_reply(self, body: Json) -> Reply:
        reply, message = _read(body, self._calls.names, self._max_tokens)
        kept = {**message, "role": "assistant"}
        if reply.calls:
            kept["tool_calls"] = list(map(self._to_send_back, message["tool_calls"], reply.calls))
        else:
            kept.pop("tool_calls", None)
            kept["content"] = message.get("content") or ""
        self._messages.append(kept)
        return reply

    def add_result(self, call: ToolCall, text: str, *, failed: bool = False) -> None:
        self._messages.append({"role": "tool", "tool_call_id": call.id, "content": text})

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        self._request["tools"] = self._calls.declare(tools)

    def add_user_message(self, text: str) -> None:
        last = self._messages[-1]
        # Many chat templates refuse two user messages in a row.
        if last["role"] != "user":
            self._messages.append({"role": "user", "content": text})
        elif isinstance(last["content"], str):
            last["content"] += f"\n\n{text}"
        else:
            last["content"].append({"type": "text", "text": text})

    def add_media(self, media: Sequence[Media]) -> None:
        last = self._messages[-1]
        if last["role"] != "user":
            self._messages.append(last := {"role": "user", "content": []})
        elif isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"] += [_image_part(*each) for each in media]

    def _to_send_back(self, sent: Json, call: ToolCall) -> Json:
        function = object_in(sent, "function")
        arguments = arguments_to_send_back(call, function.get("arguments"))
        function = {**function, "name": self._calls.enter(call), "arguments": arguments}
        return {**sent, "id": call.id, "type": "function", "function": function}


def _first_content(first: FirstTurn) -> str | list[Json]:
    if not first.images:
        return first.prompt
    return [{"type": "text", "text": first.prompt}, *(_image_part(*each) for each in first.encoded_images())]


def _image_part(media_type: str, data: str) -> Json:
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def _assembler() -> StreamAssembler:
    from tooltrace_pytest.models.openai_stream import ChatAssembler

    return ChatAssembler()


WIRE = WireFormat(
    path=lambda config: "/chat/completions",
    settings=request_settings,
    conversation=ChatConversation,
    assembler=_assembler,
    read_reply=read_reply,
    read_usage=chat_usage,
    image_field="messages[].content[].image_url",
    seed_field="seed",
)
