"""One HTTP exchange with a model server."""

import asyncio
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from tooltrace_pytest.api.errors import exhaustion
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.models.endpoint import Endpoint
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure, http_failure, read_object
from tooltrace_pytest.models.http_connection import Connection, NotHttp, Unanswered
from tooltrace_pytest.models.http_pool import ConnectionPool, Unreachable
from tooltrace_pytest.models.replies import Json, StreamAssembler

MAX_REPLY_BYTES = 64 * 2**20
_END_WAIT_SECONDS = 0.1
_AT_ONCE_SECONDS = 1.0  # A connection that breaks sooner, with no answer, was stale: no model saw the request.
_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": f"tooltrace-pytest/{FRAMEWORK_VERSION}",
    "Accept": "*/*",
    "Accept-Encoding": "gzip",
}
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Response(NamedTuple):
    body: Json
    headers: Mapping[str, str] = {}
    first_token_at: float | None = None
    """Known only of a stream."""


class Transport:
    """A pool of connections to one endpoint. Make and close it on the loop that uses it."""

    def __init__(
        self,
        endpoint: Endpoint,
        assembler: Callable[[], StreamAssembler],
        *,
        timeout: float,
        stream: bool,
        method: str = "POST",
    ) -> None:
        self.has_answered = False
        self._endpoint = endpoint
        self._assembler = assembler
        self._timeout = timeout
        self._stream = stream
        self._method = method
        self._loop = asyncio.get_running_loop()
        self._tls = endpoint.ssl_context()
        if not self._tls and any(url.lower().startswith("https:") for url in (endpoint.url, endpoint.proxy or "")):
            from tooltrace_pytest.models.system_tls import SYSTEM_TLS

            self._tls = SYSTEM_TLS
        self._pool: ConnectionPool | None = None
        self._head = b""
        self._keeps_connections = True

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    async def post(self, request: bytes, on_output: Callable[[], None] = lambda: None) -> Response:
        """`on_output` is called as a stream's tokens arrive. Raises `Failure`."""
        pool = self._pool or self._prepare()
        started, status, connection = self._loop.time(), None, None
        try:
            if not (connection := pool.take_idle()):
                async with asyncio.timeout(self._timeout):
                    connection = await pool.open()
            connection.set_deadline(started + self._timeout)
            rest = b"\r\n" if self._method == "GET" else b"Content-Length: %d\r\n\r\n%b" % (len(request), request)
            await connection.send(self._head + rest)
            self.has_answered, status, headers = True, connection.status, connection.headers
            body = _Body(connection, self._timeout if self._stream else None)
            if not 200 <= status < 300:
                raise http_failure(status, headers, await body.text())
            # Servers ignore `stream` and mislabel what they send, so the first byte has a say.
            may_stream = self._stream or headers.get("content-type", "").lower().startswith("text/event-stream")
            if may_stream and await body.first_byte() not in b"{[<":
                whole, first_token_at = await _assemble(body, self._assembler(), on_output)
                return Response(whole, headers, first_token_at)
            return Response(read_object(await body.text()), headers)
        except (Unreachable, OSError) as error:
            is_plain = self._endpoint.url.startswith("http:")
            if self._stream and isinstance(error, Unanswered) and is_plain and self._keeps_connections:
                # llama-server closes a connection after each stream without saying so. Without TLS, a new one is cheap.
                self._keeps_connections = False
                self._head += b"Connection: close\r\n"
            failure = self._failure(error)
            waited = isinstance(error, TimeoutError) or self._loop.time() - started > _AT_ONCE_SECONDS
            failure.billed = failure.kind is Kind.TRANSIENT and (waited if status is None else status < 300)
            raise failure from None
        finally:
            if connection:
                pool.give_back(connection, keep=self._keeps_connections)

    def _prepare(self) -> ConnectionPool:
        """Not before the first request, since a replay has no key."""
        endpoint = self._endpoint
        endpoint.load_key()
        try:
            pool = ConnectionPool(endpoint.url, endpoint.proxy, self._tls)
        except ValueError:
            raise Failure(Kind.FATAL, "the URL in 'base_url', or the proxy's, is not valid") from None
        self._head, self._pool = pool.request_head(self._method, _HEADERS | endpoint.headers), pool
        return pool

    def _failure(self, error: Exception) -> Failure:
        if fix := exhaustion(error.__cause__ or error):
            return Failure(Kind.FATAL, f"this machine cannot make the request: {fix}")
        match error:
            case Unreachable():
                return Failure(Kind.UNREACHABLE, str(error))
            case TimeoutError():
                return Failure(Kind.TRANSIENT, f"no answer within {self._timeout:g} s ('timeout_seconds')")
            case NotHttp():
                return Failure(Kind.TRANSIENT, f"the reply is not HTTP: {error}")
        return Failure(Kind.TRANSIENT, f"the connection broke: {error}")


class _Body:
    """A reply's bytes, unpacked, up to a bound. With `silence`, each piece moves the deadline that far ahead."""

    def __init__(self, connection: Connection, silence: float | None):
        self._connection = connection
        self._silence = silence
        is_packed = connection.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if is_packed else None
        self._size = 0
        self._peeked = b""

    async def read(self) -> bytes:
        """The next piece; empty at the end."""
        chunk, self._peeked = self._peeked, b""
        while not chunk and (received := await self._connection.read()):
            chunk = self._unpacked(received)
            self._size += len(chunk) or len(received)
            if self._size > MAX_REPLY_BYTES:
                raise Failure(Kind.REJECTED, f"the reply is larger than {MAX_REPLY_BYTES:,} bytes", billed=True)
            if self._silence is not None:
                self._wait_at_most(self._silence)
        return chunk

    async def first_byte(self) -> bytes:
        """Look at the first byte that is not white space."""
        while (chunk := await self.read()).isspace():
            pass
        self._peeked = chunk.lstrip()
        return self._peeked[:1]

    async def text(self) -> str:
        chunks = []
        while chunk := await self.read():
            chunks.append(chunk)
        return b"".join(chunks).decode(errors="replace").removeprefix("\ufeff")

    async def wait_for_end(self) -> None:
        """Give the server a moment to end the body, which keeps the connection for the next request."""
        self._wait_at_most(_END_WAIT_SECONDS)
        with suppress(OSError):
            while await self._connection.read():
                pass

    def _wait_at_most(self, seconds: float) -> None:
        self._connection.set_deadline(asyncio.get_running_loop().time() + seconds)

    def _unpacked(self, received: bytes) -> bytes:
        if not self._unpacker:
            return received
        try:
            return self._unpacker.decompress(received, MAX_REPLY_BYTES - self._size + 1)
        except zlib.error as error:
            raise NotHttp(f"its body is not packed as its headers say: {error}") from None


async def _assemble(
    body: _Body, assembler: StreamAssembler, on_output: Callable[[], None]
) -> tuple[Json, float | None]:
    from tooltrace_pytest.models.sse import EventParser

    parser = EventParser()
    first_token_at = None
    try:
        while True:
            chunk = await body.read()
            for data in parser.feed(chunk):
                assembler.add(data)
            if assembler.has_output:
                first_token_at = first_token_at or time.perf_counter()
                on_output()
            if assembler.closed or not chunk:
                await body.wait_for_end()
                return assembler.body(), first_token_at
    except Failure as failure:
        failure.billed |= assembler.has_output
        raise
