"""One HTTP/1.1 connection to a model server, whose replies llhttp parses.

A general client's work on each request would be a sixth of a sweep's CPU, and aiohttp is slow to import.
"""

import asyncio
import contextvars
import math
from typing import cast

import httptools

_MAX_FRAMING_BYTES = 2**20  # In a row. llhttp sets no bound on headers.


class NotHttp(OSError):
    """The reply breaks the protocol."""


class Unanswered(ConnectionError):
    """The connection ended before a reply began."""


class Connection(asyncio.Protocol):
    """Carries one request at a time. Every failure is an `OSError`, and closes it."""

    def __init__(self) -> None:
        self.transport: asyncio.Transport
        self.status = 0
        self.headers: dict[str, str] = {}
        """Those of the latest reply, with their names in lower case."""
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        # As aiohttp's client is. These endanger only a program that passes the bytes on.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._pieces: list[bytes] = []
        self._is_whole = True
        self._is_kept_alive = True
        self._framing_bytes = 0
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = math.inf
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_reusable(self) -> bool:
        is_done = self._is_whole and self._is_kept_alive and not self._error
        return is_done and not (self.transport.is_closing() or self.transport.get_write_buffer_size())

    async def send(self, request: bytes) -> None:
        """Returns once the reply's status and headers have come."""
        self.status, self.headers, self._pieces, self._is_whole = 0, {}, [], False
        self.transport.write(request)
        while not self.status:
            await self._progress()

    async def read(self) -> bytes:
        """All that has come of the body since the last call; empty at its end."""
        while not (self._pieces or self._is_whole):
            await self._progress()
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def set_deadline(self, when: float) -> None:
        """By the loop's clock. A reply that is not whole by then fails with `TimeoutError`."""
        self._deadline = when
        # The timer outlives the request, since setting one costs more than letting one wake too early.
        if not self._timer or when < self._timer.when():
            self._cancel_timer()
            self._timer = self._loop.call_at(when, self._check_deadline, context=contextvars.Context())

    def close(self) -> None:
        self._cancel_timer()
        self.transport.abort()

    def _progress(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, error: OSError) -> None:
        self._error = self._error or error
        self.close()
        self._wake()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check_deadline(self) -> None:
        self._timer = None
        if self._is_whole:
            return
        if self._loop.time() < self._deadline:
            self.set_deadline(self._deadline)
        else:
            self._fail(TimeoutError())

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._framing_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            if not isinstance(cause := error.__context__ or error, NotHttp):
                raise cause from None  # Such as `KeyboardInterrupt`.
            self._fail(cause)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(NotHttp(f"{error}, in {data[:100]!r}"))
        if self._framing_bytes > _MAX_FRAMING_BYTES:
            self._fail(NotHttp(f"its headers are longer than {_MAX_FRAMING_BYTES:,} bytes"))
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        why = str(error or "the server closed it")
        is_chunked = self.headers.get("transfer-encoding", "").lower().endswith("chunked")
        if self.status and not (error or self._error or is_chunked or "content-length" in self.headers):
            self._is_whole = True  # Such a body runs to the end of the connection.
        self._fail(ConnectionError(f"the reply is not whole: {why}") if self.status else Unanswered(why))

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self._is_whole:
            raise NotHttp("a reply to no request")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1").strip())

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:  # The real reply follows.
            self.headers = {}
        else:
            self.status, self._framing_bytes = status, 0

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._framing_bytes = 0

    def on_message_complete(self) -> None:
        if self.status:
            self._is_whole, self._is_kept_alive = True, self._parser.should_keep_alive()
