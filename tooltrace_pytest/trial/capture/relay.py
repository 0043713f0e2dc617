"""Sending a model call through the agent's own HTTP library, and passing the reply on as it arrives."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tooltrace_pytest.trial.capture.interception import is_sending
from tooltrace_pytest.trial.tapes.waiting import SLACK_SECONDS

if TYPE_CHECKING:
    from tooltrace_pytest.trial.capture.model_call import ModelCall
    from tooltrace_pytest.trial.capture.recordings import Recorded

Chunks = TypeVar("Chunks")
_OF_THE_ENCODED_BODY = ("content-encoding", "content-length", "transfer-encoding")


class Response(NamedTuple, Generic[Chunks]):
    status: int
    headers: Iterable[tuple[str, str]]
    chunks: Chunks
    """Decompressed."""
    original: Any = None
    """The library's own response. A replayed one has none."""


def relay(
    call: "ModelCall", send: Callable[[bytes | None], Response[Iterator[bytes]]], patience: object = None
) -> Response[Iterator[bytes] | bytes]:
    """`send` gets the body to send, or None for the agent's own. Only a stream is left for the agent to read.

    `patience` is the client's read timeout, if it is a number.
    """
    call.capture.settle_budget()
    while True:
        with _sending(call):
            if wait := call.look_up(_seconds(patience)):
                time.sleep(wait)
            if recorded := call.recorded():
                response = Response(recorded.status, recorded.headers, _played(call, recorded))
            else:
                response = send(call.changed_body())
            if call.begin_reply(response.status, headers := list(response.headers)):
                return Response(response.status, _decoded(headers), _stream(call, response.chunks), response.original)
            content = b"".join(response.chunks)
        if call.take_whole(content):
            return Response(response.status, _decoded(headers, content), content, response.original)


async def arelay(
    call: "ModelCall",
    send: Callable[[bytes | None], Awaitable[Response[AsyncIterator[bytes]]]],
    patience: object = None,
) -> Response[AsyncIterator[bytes] | bytes]:
    while True:
        with _sending(call):
            await call.capture.asettle_budget()
            if wait := call.look_up(_seconds(patience)):
                await asyncio.sleep(wait)
            if recorded := call.recorded():
                response = Response(recorded.status, recorded.headers, _aplayed(call, recorded))
            else:
                response = await send(call.changed_body())
            if call.begin_reply(response.status, headers := list(response.headers)):
                return Response(response.status, _decoded(headers), _astream(call, response.chunks), response.original)
            content = b"".join([chunk async for chunk in response.chunks])
        if call.take_whole(content):
            return Response(response.status, _decoded(headers, content), content, response.original)


def without_length(headers: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """A request's headers, for sending it with another body."""
    return [(name, value) for name, value in headers if name.lower() not in ("content-length", b"content-length")]


def _stream(call: "ModelCall", chunks: Iterator[bytes]) -> Iterator[bytes]:
    with _watching(call):
        for chunk in filter(None, chunks):
            if passed := call.take(chunk):
                call.is_awaited = False
                yield passed
                call.is_awaited = True
        if rest := call.take(b""):
            yield rest


async def _astream(call: "ModelCall", chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    with _watching(call):
        async for chunk in chunks:
            if chunk and (passed := call.take(chunk)):
                call.is_awaited = False
                yield passed
                call.is_awaited = True
        if rest := call.take(b""):
            yield rest


def _seconds(timeout: object) -> float | None:
    return timeout if isinstance(timeout, int | float) else None


def _played(call: "ModelCall", recorded: "Recorded") -> Iterator[bytes]:
    for wait, chunk in _paced(call, recorded):
        if wait > 0:
            time.sleep(wait)
        yield chunk


async def _aplayed(call: "ModelCall", recorded: "Recorded") -> AsyncIterator[bytes]:
    for wait, chunk in _paced(call, recorded):
        if wait > 0:
            await asyncio.sleep(wait)
        yield chunk


def _paced(call: "ModelCall", recorded: "Recorded") -> Iterator[tuple[float, bytes]]:
    """Each chunk, after the seconds until it is due. An agent that left a stream gets the time to do so again."""
    started, gap = time.perf_counter(), call.streaming_seconds / max(1, len(recorded.chunks) - 1)
    for number, chunk in enumerate(recorded.chunks):
        yield started + number * gap - time.perf_counter(), chunk
    if recorded.is_left and call.capture.trial.job.request.follows:
        yield SLACK_SECONDS, b""


@contextmanager
def _watching(call: "ModelCall") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        call.break_off(error)
        raise
    except BaseException:
        call.leave()
        raise


@contextmanager
def _sending(call: "ModelCall") -> Iterator[None]:
    before = is_sending.set(True)
    try:
        with _watching(call):
            yield
    finally:
        is_sending.reset(before)


def _decoded(headers: list[tuple[str, str]], content: bytes | None = None) -> list[tuple[str, str]]:
    kept = [(name, value) for name, value in headers if name.lower() not in _OF_THE_ENCODED_BODY]
    return kept if content is None else [*kept, ("Content-Length", str(len(content)))]
