"""HTTP for the probes: where a request may go, and which credentials go with it."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from tooltrace_pytest.api.errors import AgentError, ToolTraceError, UsageError
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.probes.documents import MAX_BYTES
from tooltrace_pytest.host.addresses import is_loopback
from tooltrace_pytest.models.endpoint import Endpoint

_MAX_REDIRECTS = 5
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_IPV6_UNICAST = ipaddress.ip_network("2000::/3")
# Not on the internet, though some Python releases call them global. The last is Azure's host agent.
_INTERNAL = [ipaddress.ip_network(each) for each in ("192.0.0.0/24", "168.63.129.16/32")]


class Unreachable(ToolTraceError):
    """The server could not be reached, which says nothing about its conformance."""


class PrivateAddress(Unreachable):
    """A connection was refused because its address is private."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if inner := ip.ipv4_mapped or ip.sixtofour or (ip in _NAT64 and ipaddress.IPv4Address(ip.packed[-4:])):
            return is_public(str(inner))
        return ip in _IPV6_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in each for each in _INTERNAL)


def http_url(text: str, base: URL | None = None) -> URL:
    try:
        url = URL(text.strip()) if base is None else base.join(URL(text))
        if url.scheme in ("http", "https") and url.host and url.host.encode("idna") and url.port:
            return url
    except ValueError:
        pass
    raise UsageError("expected an http or https URL, such as http://localhost:8000/mcp")


def without_secrets(url: URL) -> str:
    return str(url.with_user(None).with_query(None))


class OriginClient:
    """Requests to one origin, which alone gets the credentials.

    Only an origin that the user named may be private: not one that was `fetched` from a registry, and not where a
    redirect leads.
    """

    def __init__(
        self, url: URL, credentials: Mapping[str, str], *, fetched: bool = False, allow_private: bool = False
    ) -> None:
        self._own_origin = _origin(url)
        self._credentials = credentials
        self._fetched = fetched
        self._allow_private = allow_private
        self._clients: dict[tuple[object, ...], tuple[aiohttp.ClientSession, str | None]] = {}
        self._refused: str | None = None

    async def aclose(self) -> None:
        for client, _ in self._clients.values():
            await client.close()

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        for _ in range(_MAX_REDIRECTS + 1):
            async with await self._send(method, url, headers, body) as response:
                keeps_request = (307, 308) if method != "GET" else (301, 302, 303, 307, 308)
                if response.status not in keeps_request or "Location" not in response.headers:
                    yield response
                    return
                try:
                    url = http_url(response.headers["Location"], url)
                except UsageError:
                    raise Unreachable("it redirects to something that is not an http or https URL") from None
        raise Unreachable(f"it redirects more than {_MAX_REDIRECTS} times")

    async def fetch(self, url: URL, timeout: float) -> bytes:
        content = bytearray()
        try:
            async with asyncio.timeout(timeout), self.request("GET", url, {"Accept": "application/json"}) as response:
                if response.status != 200:
                    raise Unreachable(f"HTTP {response.status}")
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_BYTES:
                        raise Unreachable(f"it is larger than {MAX_BYTES:,} bytes")
        except (Unreachable, aiohttp.ClientError, OSError) as error:
            why = f"no answer within {timeout:g} s" if isinstance(error, TimeoutError) else describe_error(error)
            raise Unreachable(f"cannot fetch {without_secrets(url)}: {why}") from None
        return bytes(content)

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        if _origin(url) == self._own_origin:
            headers = {**self._credentials, **headers}
        if any(name.lower() == "authorization" for name in headers):
            url = url.with_user(None)
        client, proxy = self._client_for(url)
        self._refused = None
        try:
            return await client.request(method, url, headers=headers, data=body, proxy=proxy, allow_redirects=False)
        except aiohttp.ClientConnectorError:
            if self._refused:
                why = f"{url.host} is at the private address {self._refused}; --allow-private permits that"
                raise PrivateAddress(why) from None
            raise
        except aiohttp.InvalidURL:
            raise Unreachable(f"{url.host} is not a valid host") from None

    def _client_for(self, url: URL) -> tuple[aiohttp.ClientSession, str | None]:
        if (origin := _origin(url)) not in self._clients:
            guarded = not self._allow_private and (self._fetched or origin != self._own_origin)
            try:
                endpoint = Endpoint(str(url.origin()), "", {})
                trust = endpoint.ssl_context() or True
            except AgentError as error:
                raise Unreachable(str(error).removeprefix("agent config: 'base_url' ")) from None
            sockets = self._public_socket if guarded else None
            client = aiohttp.ClientSession(
                # A kept connection that the server closes just then would look like a crash.
                connector=aiohttp.TCPConnector(ssl=trust, socket_factory=sockets, force_close=True),
                timeout=aiohttp.ClientTimeout(),
                auto_decompress=False,
                headers={"User-Agent": f"tooltrace-pytest/{FRAMEWORK_VERSION}", "Accept-Encoding": "identity"},
            )
            # A proxy would resolve the name itself, so the address could not be checked.
            self._clients[origin] = client, None if guarded or is_loopback(url.host) else endpoint.proxy
        return self._clients[origin]

    def _public_socket(self, target: tuple[Any, ...]) -> socket.socket:
        """Checks the resolved address just before connecting, so DNS rebinding cannot get past the guard."""
        family, kind, protocol, _, (address, *_) = target
        if not is_public(address):
            self._refused = address
            raise PermissionError(f"{address} is private")
        return socket.socket(family, kind, protocol)


def describe_error(error: Exception) -> str:
    """aiohttp's own messages quote the URL, with any key in it."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"{error.certificate_error}; to trust a private authority, set SSL_CERT_FILE"
        case aiohttp.ClientConnectorError():
            return f"cannot connect: {error.os_error}"
        case aiohttp.ClientResponseError():
            return "the reply is not HTTP"
        case aiohttp.ClientError():
            return f"the connection broke ({type(error).__name__})"
    return str(error)


def _origin(url: URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port
