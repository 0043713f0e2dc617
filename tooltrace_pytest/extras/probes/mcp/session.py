"""One connection to a server, in either era of the protocol."""

import base64
import itertools
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, META, SESSION_HEADER, STATELESS, VERSION_HEADER
from tooltrace_pytest.extras.probes.mcp.stdio import StdioTransport
from tooltrace_pytest.extras.probes.mcp.streamable_http import EVENTS, HttpTransport
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import HttpReply, Transport, Unanswered
from tooltrace_pytest.extras.probes.network import Unreachable
from tooltrace_pytest.models.parts import object_in
from tooltrace_pytest.models.replies import Json

BAD_VERSION = "1999-01-01"
UNKNOWN_NAME = "tooltrace-probe-no-such-name"
"""For a method, tool, prompt, resource or cursor that no server has."""
_CLIENT = {"name": "tooltrace", "version": FRAMEWORK_VERSION}
_BLOCKED_STATUSES = {
    **dict.fromkeys((401, 403, 407), "it wants credentials, which --header-env sends"),
    429: "it limits our rate",
    **dict.fromkeys((502, 503, 504), "it is unavailable"),
}

Headers = Mapping[str, str | None]
"""Changes to the usual headers. None leaves one out."""


@dataclass(frozen=True)
class Reply:
    request: Json
    message: Json | None
    http: HttpReply | None

    @property
    def status(self) -> int | None:
        return self.http.status if self.http else None

    @property
    def succeeded(self) -> bool:
        return self.message is not None and "result" in self.message and not self.message.get("error")

    @property
    def result(self) -> Json:
        return object_in(self.message or {}, "result")

    @property
    def error(self) -> Json:
        return object_in(self.message or {}, "error")

    def is_error(self, code: int, status: int | None = None) -> bool:
        return self.error.get("code") == code and (status is None or self.status in (None, status))

    def __str__(self) -> str:
        text = "no JSON-RPC response"
        if self.message is not None:
            part = "result" if self.succeeded else "error"
            text = f"the {part} {quoted(self.message.get(part))}"
        return f"HTTP {self.status} with {text}" if self.http else text


class Session:
    def __init__(self, target: Target, transport: Transport, version: str, *, stateless: bool) -> None:
        self.target = target
        self.transport = transport
        self.version = version
        self.stateless = stateless
        self.session_id: str | None = None
        self.replies: list[Reply] = []
        self._ids = itertools.count(1)
        self._has_version = stateless

    @property
    def revision(self) -> str:
        """The revision whose rules apply. A server that names no published revision is held to the oldest."""
        return STATELESS if self.stateless else self.version if self.version in HANDSHAKES else HANDSHAKES[0]

    @property
    def harmless_method(self) -> str:
        """One that every server has, and that changes nothing."""
        return "server/discover" if self.stateless else "ping"

    async def handshake(self) -> Reply:
        if self.stateless:
            return await self.request("server/discover")
        reply = await self.request("initialize", protocolVersion=self.version, capabilities={}, clientInfo=_CLIENT)
        self.session_id = reply.http.session_id if reply.http else None
        if isinstance(agreed := reply.result.get("protocolVersion"), str) and re.fullmatch("[!-~]{1,40}", agreed):
            self.version = agreed
        self._has_version = True
        return reply

    def notification(self, method: str, /, **params: Any) -> Json:
        if self.stateless:
            meta = {"protocolVersion": self.version, "clientCapabilities": {}, "clientInfo": _CLIENT}
            params = {"_meta": {META + key: value for key, value in meta.items()}, **params}
        return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})

    def message(self, method: str, /, **params: Any) -> Json:
        """A request, which is not sent yet."""
        return {**self.notification(method, **params), "id": next(self._ids)}

    def headers(self, message: Json, changes: Headers | None = None) -> dict[str, str]:
        headers = {VERSION_HEADER: self.version if self._has_version else None, SESSION_HEADER: self.session_id}
        if self.session_id and not self.session_id.isprintable():
            del headers[SESSION_HEADER]
        if self.stateless and message:
            params = object_in(message, "params")
            name = params.get("name", params.get("uri"))
            headers |= {"Mcp-Method": message["method"], "Mcp-Name": None if name is None else header_value(name)}
        return {name: value for name, value in {**headers, **(changes or {})}.items() if value is not None}

    async def request(self, method: str, /, **params: Any) -> Reply:
        return await self.ask(self.message(method, **params))

    async def ask(self, message: Json, headers: Headers | None = None, *, allow_auth_error: bool = False) -> Reply:
        """Raises `Unanswered`, or `Unreachable` if authentication, a rate limit or a proxy blocks the request."""
        responses = self.transport.received.responses
        start = len(responses)

        def answer() -> Json | None:
            # Lenient about the id's type, so that a fault in it is found by its own check alone.
            return next((each for each in responses[start:] if _same_id(each.get("id"), message["id"])), None)

        body = json.dumps(message).encode()
        http = await self.transport.send(body, self.headers(message, headers), lambda: answer() is not None)
        reply = Reply(message, answer() or next(iter(responses[start:]), None), http)
        if http and not (allow_auth_error and http.status in (401, 403)):
            raise_if_blocked(http.status)
        if http and http.content_type == EVENTS and reply.message is None:
            raise Unreachable("it closed the event stream before answering, and the probe does not resume streams")
        self.replies.append(reply)
        return reply

    async def send_raw(self, body: bytes, headers: Mapping[str, str]) -> tuple[list[Json], HttpReply | None]:
        """Send bytes that may get no answer. Follow-up requests show whether the server is silent, slow or dead."""
        responses = self.transport.received.responses
        start = len(responses)
        http = await self.transport.send(body, headers, None)
        # A server that works concurrently may answer the first ahead of `body`.
        sentinels = [await self.request(self.harmless_method) for _ in range(1 if http else 2)]
        return [each for each in responses[start:] if not any(each is one.message for one in sentinels)], http

    async def send_initialized(self) -> None:
        """The last step of the handshake."""
        if not self.stateless:
            done = self.notification("notifications/initialized")
            await self.transport.send(json.dumps(done).encode(), self.headers(done), None)

    async def aclose(self) -> None:
        try:
            if isinstance(self.transport, HttpTransport) and self.session_id:
                with suppress(Unanswered, Unreachable):
                    await self.transport.request_without_body("DELETE", self.headers({}))
        finally:
            await self.transport.aclose()


@asynccontextmanager
async def connect(target: Target, version: str, *, stateless: bool) -> AsyncIterator[Session]:
    """Over stdio each connection is a new process, since its first request fixes the era."""
    if target.url is None:
        transport: Transport = (process := StdioTransport(target))
        await process.start()
    else:
        transport = HttpTransport(target, target.url)
    async with aclosing(Session(target, transport, version, stateless=stateless)) as session:
        yield session


def raise_if_blocked(status: int) -> None:
    if status in _BLOCKED_STATUSES:
        raise Unreachable(f"HTTP {status}: {_BLOCKED_STATUSES[status]}")


def header_value(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _same_id(found: object, sent: object) -> bool:
    return isinstance(found, str | int | float) and (found == sent or str(found) == str(sent))
