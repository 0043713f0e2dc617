"""The Streamable HTTP transport."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from tooltrace_pytest.extras.probes.mcp.protocol import SESSION_HEADER
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import Condition, HttpReply, MessageLog, ServerDied, ServerHung
from tooltrace_pytest.extras.probes.network import OriginClient, Unreachable, describe_error
from tooltrace_pytest.models.sse import EventParser

JSON, EVENTS = "application/json", "text/event-stream"
_POST = {"Content-Type": JSON, "Accept": f"{JSON}, {EVENTS}"}


class HttpTransport:
    def __init__(self, target: Target, url: URL) -> None:
        self.received = MessageLog()
        self._url = url
        self._timeout = target.timeout
        self._client = OriginClient(url, target.headers, fetched=target.fetched, allow_private=target.allow_private)
        self._has_answered = False

    async def send(self, body: bytes, headers: Mapping[str, str], until: Condition | None) -> HttpReply:
        async with self._request("POST", {**_POST, **headers}, body) as response:
            if response.content_type != EVENTS:
                content = b"".join([chunk async for chunk in self._chunks(response)])
                if content.strip():
                    self.received.add(content)
                return _http_reply(response, has_body=bool(content))
            parser, before = EventParser(), len(self.received.responses)
            async for chunk in self._chunks(response):
                for event in parser.feed(chunk):
                    for answer in self.received.add(event):
                        async with self._request("POST", {**_POST, **headers}, json.dumps(answer).encode()):
                            pass
                if until() if until else len(self.received.responses) > before:
                    break  # A server may leave the stream open.
            return _http_reply(response, has_body=True)

    async def request_without_body(self, method: str, headers: Mapping[str, str]) -> HttpReply:
        """A GET or a DELETE, of which only the head is read."""
        async with self._request(method, {"Accept": EVENTS, **headers}) as response:
            return _http_reply(response, has_body=False)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        async for chunk in response.content.iter_any():
            self.received.count(chunk)
            yield chunk
        yield b""

    @asynccontextmanager
    async def _request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._client.request(method, self._url, headers, body) as response,
            ):
                self._has_answered = True
                yield response
        except TimeoutError:
            raise ServerHung(f"no answer within {self._timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise (ServerDied if self._has_answered else Unreachable)(describe_error(error)) from None


def _http_reply(response: aiohttp.ClientResponse, *, has_body: bool) -> HttpReply:
    return HttpReply(response.status, response.content_type, response.headers.get(SESSION_HEADER), has_body)
