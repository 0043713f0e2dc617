"""Opening connections to one URL, directly or through a proxy, and keeping them for the next request."""

import asyncio
import base64
import re
import socket
import ssl
import sys
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

import aiohappyeyeballs

from tooltrace_pytest.host.audit_events import MODEL_CONNECTION
from tooltrace_pytest.models.http_connection import Connection

CONNECT_SECONDS = 30
_IDLE_SECONDS = 15  # A router on the way may forget an older connection without a word.
_ADDRESS_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305.
_NEEDS_ENCODING = re.compile(r"[^\w:/?&=@.~-]|/\.", re.ASCII)


class Unreachable(Exception):
    """No connection could be made. Its cause is the `OSError`, if there was one."""


class _Address(NamedTuple):
    """A URL in the form in which it is sent."""

    is_secure: bool
    host: str
    port: int
    authority: str
    target: str
    login: str | None

    @classmethod
    def of(cls, url: str) -> Self:
        if _NEEDS_ENCODING.search(url):
            from yarl import URL

            url = str(URL(url))
        parts = urlsplit(url)
        is_secure, host = parts.scheme == "https", parts.hostname or ""
        usual_port = 443 if is_secure else 80
        port = parts.port or usual_port
        authority = (f"[{host}]" if ":" in host else host.rstrip(".")) + f":{port}" * (port != usual_port)
        target = (parts.path or "/") + f"?{parts.query}" * bool(parts.query)
        login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username or parts.password else None
        return cls(is_secure, host, port, authority, target, login)


class ConnectionPool:
    """Raises `ValueError` for a URL that is not valid. `tls` is needed if either URL is https."""

    def __init__(self, url: str, proxy: str | None, tls: ssl.SSLContext | None) -> None:
        self._url = _Address.of(url)
        self._proxy = _Address.of(proxy) if proxy else None
        self._first_hop = self._proxy or self._url
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._idle: deque[Connection] = deque()
        self._busy: set[Connection] = set()
        self._lookup: asyncio.Task[list[aiohappyeyeballs.AddrInfoType]] | None = None
        self._lookup_expires = 0.0

    def request_head(self, method: str, headers: Mapping[str, str]) -> bytes:
        """The first line and the headers, without the blank line after them. Raises `ValueError`."""
        url, target = self._url, self._url.target
        headers = {"Host": url.authority, **headers}
        if self._proxy and not url.is_secure:
            target, headers = f"http://{url.authority}{target}", headers | self._proxy_headers()
        return _head(method, target, headers)

    def take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.popleft()
            if connection.is_reusable and self._loop.time() - connection.idle_since < _IDLE_SECONDS:
                self._busy.add(connection)
                return connection
            connection.close()
        return None

    async def open(self) -> Connection:
        """Raises `Unreachable`."""
        hop = "connect to the proxy" if self._proxy else "connect"
        try:
            async with asyncio.timeout(CONNECT_SECONDS) as limit:
                connection = await self._connect()
                if self._proxy and self._url.is_secure:
                    hop = "connect"
                    connection = await self._tunnel(connection)
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(f"{error}; to trust a private authority, set SSL_CERT_FILE") from error
        except OSError as error:
            why = f" within {CONNECT_SECONDS} s" if limit.expired() else f": {str(error) or type(error).__name__}"
            raise Unreachable(f"cannot {hop}{why}") from error
        self._busy.add(connection)
        return connection

    def give_back(self, connection: Connection, *, keep: bool) -> None:
        if keep and connection in self._busy and connection.is_reusable:
            connection.idle_since = self._loop.time()
            self._idle.append(connection)
        else:
            connection.close()
        self._busy.discard(connection)

    async def close(self) -> None:
        for connection in (*self._idle, *self._busy):
            connection.close()
        self._idle.clear()
        self._busy.clear()
        if self._lookup:
            self._lookup.cancel()
        await asyncio.sleep(0)  # The sockets close on the loop's next turn.

    async def _connect(self) -> Connection:
        addresses, is_secure = await self._addresses(), self._first_hop.is_secure
        sys.audit(MODEL_CONNECTION, self._first_hop.port)
        delay = _NEXT_ADDRESS_SECONDS if len(addresses) > 1 else None
        _, connection = await self._loop.create_connection(
            Connection,
            sock=await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=delay),
            ssl=self._tls if is_secure else None,
            server_hostname=self._first_hop.host.rstrip(".") if is_secure else None,
        )
        return connection

    async def _addresses(self) -> list[aiohappyeyeballs.AddrInfoType]:
        """A sweep opens hundreds of connections at once, which share one look-up."""
        lookup, now = self._lookup, self._loop.time()
        if not lookup or (lookup.done() and (lookup.cancelled() or lookup.exception() or now > self._lookup_expires)):
            lookup = self._lookup = self._loop.create_task(self._look_up())
            self._lookup_expires = now + _ADDRESS_SECONDS
        return await asyncio.shield(lookup)

    async def _look_up(self) -> list[aiohappyeyeballs.AddrInfoType]:
        host, port = self._first_hop.host, self._first_hop.port
        try:  # A number needs no thread.
            return list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST))
        except socket.gaierror:
            return list(await self._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))

    async def _tunnel(self, to_proxy: Connection) -> Connection:
        assert self._tls
        address = self._url.authority + ":443" * (self._url.port == 443)
        try:
            await to_proxy.send(_head("CONNECT", address, {"Host": address, **self._proxy_headers()}) + b"\r\n")
            if to_proxy.status != 200:
                raise Unreachable(f"the proxy answered {to_proxy.status}")
            inside, name = Connection(), self._url.host.rstrip(".")
            if not (secured := await self._loop.start_tls(to_proxy.transport, inside, self._tls, server_hostname=name)):
                raise ConnectionError("the server closed the connection")
        except BaseException:
            to_proxy.close()
            raise
        inside.connection_made(secured)
        return inside

    def _proxy_headers(self) -> dict[str, str]:
        login = self._proxy and self._proxy.login
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    latest = {name.lower(): f"{name}: {value}" for name, value in headers.items()}
    for name, line in latest.items():
        if not {"\r", "\n", "\0"}.isdisjoint(line):
            raise ValueError(f"the header {name!r} holds a line break or a null")
    lines = (f"{method} {target} HTTP/1.1", *latest.values(), "")
    return "\r\n".join(lines).encode(errors="surrogateescape")
