"""Gemini's generateContent format."""

import json
from collections.abc import Collection, Sequence
from itertools import groupby
from urllib.parse import quote

from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models import stop_reasons
from tooltrace_pytest.models.calls import CallRegistry, add_call, unreadable_call
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.dialects import GEMINI
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure, read_object
from tooltrace_pytest.models.parts import joined, object_in, objects_in, present, text_in
from tooltrace_pytest.models.replies import IMAGE_TYPES, FirstTurn, Json, Reply, WireFormat
from tooltrace_pytest.models.stop_reasons import Stop, apply_stop_reason
from tooltrace_pytest.models.usage import gemini_usage

_AUDIO_TYPES = ("audio/wav", "audio/mp3", "audio/mpeg", "audio/aiff", "audio/aac", "audio/ogg", "audio/flac")


def path(config: ModelConfig) -> str:
    method = "streamGenerateContent?alt=sse" if config.stream else "generateContent"
    return f"/models/{quote(config.model.removeprefix('models/'), safe='@', errors='replace')}:{method}"


def request_settings(config: ModelConfig, host: str) -> Json:
    ours = {"seed": config.seed, "temperature": config.temperature, "maxOutputTokens": config.max_tokens}
    generation = present(ours | object_in(config.extra_body, "generationConfig"))
    return present({**config.extra_body, "generationConfig": generation or None})


def read_reply(body: Json, tools: Collection[str] = (), max_tokens: int | None = None) -> Reply:
    candidate = _first_candidate(body)
    blocked, finish = _block_reason(body), text_in(candidate, "finishReason")
    if not (candidate or blocked):
        raise Failure(Kind.TRANSIENT, f"the reply holds no candidate: {json.dumps(body)}")
    parts = _parts(candidate)
    reply = Reply(
        text="".join(text_in(part, "text") or "" for part in parts if not part.get("thought")) or None,
        reasoning="".join(text_in(part, "text") or "" for part in parts if part.get("thought")) or None,
        model=text_in(body, "modelVersion"),
        finish_reason=finish or blocked,
        usage=gemini_usage(body),
    )
    stop = apply_stop_reason(reply, stop_reasons.GEMINI) if finish else Stop.FINISHED
    reply.filtered |= bool(blocked)
    if reply.paused and text_in(candidate, "continuationToken"):
        return reply  # Its calls run once the reply is whole.
    if reply.paused:
        raise Failure(Kind.TRANSIENT, "the server paused its reply, and gave no token to continue it", billed=True)
    for part in filter(_is_call, parts):
        sent = object_in(part, "functionCall")
        add_call(reply, sent.get("id"), sent.get("name"), sent.get("args"), tools)
    if stop is Stop.MALFORMED:
        written = text_in(candidate, "finishMessage") or str(finish)
        reply.calls.append(unreadable_call(f"the server could not parse the tool call ({finish})", written))
    return reply


class GeminiConversation:
    def __init__(self, settings: Json, first: FirstTurn) -> None:
        self._calls = CallRegistry(GEMINI, first.tools)
        self._addresses: dict[str | None, Json] = {}
        self._unfinished: list[Json] = []
        images = [{"inlineData": {"mimeType": kind, "data": data}} for kind, data in first.encoded_images()]
        self._contents: list[Json] = [{"role": "user", "parts": [*images, {"text": first.prompt}]}]
        self._request = {**settings, "contents": self._contents}
        if first.system_prompt:
            self._request["systemInstruction"] = {"parts": [{"text": first.system_prompt}]}
        if first.tools:
            self._request["tools"] = [{"functionDeclarations": self._calls.declarations}]

    def request(self) -> Json:
        return self._request

    def add_reply(self, body: Json) -> Reply:
        if self._unfinished and (candidate := _first_candidate(body)):
            body = {**body, "candidates": [{**candidate, "content": {"parts": self._unfinished + _parts(candidate)}}]}
        reply = read_reply(body, self._calls.names)
        if reply.paused:  # The same request, with this token, gives the rest.
            self._unfinished = _parts(_first_candidate(body))
            self._request["continuationToken"] = _first_candidate(body)["continuationToken"]
            return reply
        self._unfinished = []
        self._request.pop("continuationToken", None)
        calls, kept = iter(reply.calls), []
        for part in _parts(_first_candidate(body)):
            if _is_call(part):
                call, sent = next(calls), object_in(part, "functionCall")
                address: Json = {"name": self._calls.enter(call)}
                if sent.get("id"):  # Servers that give no ids refuse them.
                    address["id"] = call.id
                self._addresses[call.id] = address
                part = {**part, "functionCall": {**sent, **address, "args": call.args}}
            if part not in ({}, {"text": ""}):
                kept.append(part)
        if kept:
            self._contents.append({"role": "model", "parts": kept})
        return reply

    def add_result(self, call: ToolCall, text: str, *, failed: bool = False) -> None:
        self._say("functionResponse", {**self._addresses[call.id], "response": {"error" if failed else "output": text}})

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        self._request["tools"] = [{"functionDeclarations": self._calls.declare(tools)}]

    def add_user_message(self, text: str) -> None:
        self._say("text", text)

    def add_media(self, media: Sequence[Media]) -> None:
        for kind, data in media:
            self._say("inlineData", {"mimeType": kind, "data": data})

    def _say(self, kind: str, value: object) -> None:
        """The results of one turn's calls go together, and with nothing else."""
        last = self._contents[-1]
        if last["role"] != "user" or kind not in last["parts"][-1]:
            self._contents.append({"role": "user", "parts": []})
        self._contents[-1]["parts"].append({kind: value})


class GeminiAssembler:
    closed = False  # No event says so: the body just ends.

    def __init__(self) -> None:
        self._envelope: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []

    @property
    def has_output(self) -> bool:
        return bool(self._parts)

    def add(self, data: str) -> None:
        chunk = read_object(data)
        candidate = _first_candidate(chunk)
        self._envelope |= present(chunk)
        self._candidate |= present(candidate)
        self._parts += _parts(candidate)

    def body(self) -> Json:
        if not self._candidate.get("finishReason"):
            if _block_reason(self._envelope):
                return self._envelope
            raise Failure(Kind.TRANSIENT, "the stream ended before the reply did")
        parts: list[Json] = []
        for kind, run in groupby(self._parts, _kind_of_text):
            pieces = list(run)
            parts += [{**pieces[0], "text": joined([piece["text"] for piece in pieces])}] if kind else pieces
        return {**self._envelope, "candidates": [{**self._candidate, "content": {"role": "model", "parts": parts}}]}


def _kind_of_text(part: Json) -> str | None:
    """None for a part that must stay as it came, such as one with a signature."""
    if isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}:
        return "thought" if part.get("thought") else "answer"
    return None


def _first_candidate(body: Json) -> Json:
    return next((each for each in objects_in(body, "candidates") if not each.get("index")), {})


def _block_reason(body: Json) -> str | None:
    return text_in(object_in(body, "promptFeedback"), "blockReason")


def _parts(candidate: Json) -> list[Json]:
    return objects_in(object_in(candidate, "content"), "parts")


def _is_call(part: Json) -> bool:
    return part.get("functionCall") is not None


WIRE = WireFormat(
    path=path,
    settings=request_settings,
    conversation=GeminiConversation,
    assembler=GeminiAssembler,
    read_reply=read_reply,
    read_usage=gemini_usage,
    image_field="contents[].parts[].inlineData",
    media_types=(*IMAGE_TYPES, *_AUDIO_TYPES, "application/pdf"),
    seed_field="generationConfig.seed",
    key_header="x-goog-api-key",
)
