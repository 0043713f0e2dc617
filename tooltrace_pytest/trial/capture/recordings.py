"""A captured call as a tape holds it."""

import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from tooltrace_pytest.models import aws_events
from tooltrace_pytest.models.gateway_formats import CONVERSE
from tooltrace_pytest.models.gateway_streams import server_sent
from tooltrace_pytest.models.replies import Json
from tooltrace_pytest.models.reply_stream import ReplyStream
from tooltrace_pytest.trial.capture.request import ModelRequest
from tooltrace_pytest.trial.capture.stream_usage import asking_for_usage
from tooltrace_pytest.trial.tapes.tape import Tape

# The model sees none of these, and they often hold an id that is new in every run.
_LABELS = {"user", "metadata", "safety_identifier", "prompt_cache_key", "requestMetadata", "labels"}
_KEPT_HEADERS = ("content-type", "x-amzn-errortype")
_SHORTEST_RANDOM_ID = 8


class Recorded(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    chunks: list[bytes]
    is_left: bool
    """The agent stopped reading before the end."""
    times: Sequence[float | None]
    """Its duration and its time to the first token, in milliseconds."""


def request_key(request: ModelRequest) -> bytes:
    """Without the host and the key. Calls' ids are numbered, since clients make them up where a server gives none."""
    asked = {"model": request.model, **{key: value for key, value in request.body.items() if key not in _LABELS}}
    text = json.dumps(asked | ({"stream": True} if request.is_streamed else {}), ensure_ascii=False)
    for number, call_id in enumerate(dict.fromkeys(each.id for each in request.prompt.results), 1):
        if call_id and len(call_id) >= _SHORTEST_RANDOM_ID:
            text = text.replace(json.dumps(call_id, ensure_ascii=False), f'"<call {number}>"')
    return text.encode(errors="replace")


def stored_reply(
    request: ModelRequest, reply: ReplyStream, tape: Tape, times: Sequence[float | None], *, is_left: bool
) -> str:
    kept: Json = {"status": reply.status, "headers": {name: reply.headers.get(name) for name in _KEPT_HEADERS}}
    if not reply.events:
        text = reply.whole.decode(errors="replace")
        kept["text"] = text if reply.body else request.without_secrets(text)
    elif reply.body and tape.alters(json.dumps(reply.body, ensure_ascii=False)):
        # A secret or the workspace's path may be spread over several events, where the tape would not find it.
        kept["events"] = request.form.events(reply.body, asking_for_usage(request.body))
    else:
        kept |= {"events": reply.events, "whole": reply.body, "checksum": _checksum(reply.body)}
    return json.dumps(kept | {"times": times} | ({"is_left": True} if is_left else {}))


def recorded_reply(request: ModelRequest, stored: str) -> Recorded:
    kept = json.loads(stored)
    headers = {name: value for name, value in kept["headers"].items() if value}
    if kept.get("whole") and _checksum(kept["whole"]) != kept["checksum"]:  # A varying value was brought up to date.
        kept["events"] = request.form.events(kept["whole"], asking_for_usage(request.body))
    if "text" in kept:
        chunks = [kept["text"].encode()]
    elif aws_events.CONTENT_TYPE in headers.get("content-type", ""):
        chunks = [aws_events.frame(event, as_chunk=request.form is not CONVERSE) for event in kept["events"]]
    else:
        chunks = [server_sent([event]).encode() for event in kept["events"]]
    return Recorded(
        kept["status"], list(headers.items()), chunks, kept.get("is_left", False), kept.get("times", (None, None))
    )


def _checksum(body: Json | None) -> int:
    return zlib.crc32(json.dumps(body).encode())
