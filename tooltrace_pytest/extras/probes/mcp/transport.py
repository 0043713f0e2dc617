"""The transport interface, the bounded log of a server's messages, and the errors of an exchange."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.extras.probes.documents import MAX_BYTES
from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.protocol import METHOD_NOT_FOUND
from tooltrace_pytest.extras.probes.network import Unreachable
from tooltrace_pytest.models.replies import Json

MAX_MESSAGES = 5000

Condition = Callable[[], bool]


class Unanswered(Exception):
    """The server hung or died before it answered."""


class ServerHung(Unanswered):
    pass


class ServerDied(Unanswered):
    pass


class TooMuchOutput(Unreachable):
    """The server sent more than the probe keeps. That breaks no rule of the protocol."""


@dataclass(frozen=True)
class HttpReply:
    status: int
    content_type: str
    session_id: str | None
    has_body: bool


@dataclass
class MessageLog:
    """Everything received over one connection."""

    responses: list[Json] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    """The server's own requests and notifications."""
    noise: list[str] = field(default_factory=list)
    _size: int = 0

    def count(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            raise TooMuchOutput(f"it sent more than {MAX_BYTES:,} bytes")

    def add(self, text: bytes | str) -> list[Json]:
        """Record a line, a body or an event. Gives our answers to any requests in it."""
        try:
            value = STRICT_JSON.decode(text if isinstance(text, str) else text.decode())
        except (ValueError, RecursionError):
            value = None
        answers = []
        for message in value if value and isinstance(value, list) else [value]:
            if len(self.responses) + len(self.calls) + len(self.noise) >= MAX_MESSAGES:
                raise TooMuchOutput(f"it sent more than {MAX_MESSAGES:,} messages")
            match message:
                case {"method": str(method), "jsonrpc": _}:
                    self.calls.append(message)
                    if type(message.get("id")) in (str, int):
                        refusal = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
                        answer: Mapping[str, object] = {"result": {}} if method == "ping" else refusal
                        answers.append({"jsonrpc": "2.0", "id": message["id"], **answer})
                case {"jsonrpc": _} | {"id": _, "result": _} | {"id": _, "error": _}:
                    self.responses.append(message)
                case _:
                    start = text[:400]
                    self.noise.append(quoted(start if isinstance(start, str) else start.decode(errors="replace")))
        return answers


class Transport(Protocol):
    received: MessageLog

    async def send(self, body: bytes, headers: Mapping[str, str], until: Condition | None) -> HttpReply | None:
        """Send, and listen `until` the answer is in `received`. Raises `Unanswered` and `Unreachable`."""

    async def aclose(self) -> None: ...
