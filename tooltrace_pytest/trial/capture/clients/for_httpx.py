"""httpx and httpx2, at their own transports. A mock or an ASGI transport reaches no model, and is left alone."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tooltrace_pytest.host.patches import Wrapper
from tooltrace_pytest.trial.capture.interception import intercept
from tooltrace_pytest.trial.capture.relay import Response, arelay, relay, without_length
from tooltrace_pytest.trial.capture.unread_call import UnreadCall

if TYPE_CHECKING:
    from tooltrace_pytest.trial.capture.model_call import ModelCall


def wrappers(httpx: ModuleType) -> list[Wrapper]:
    def handle_request(original: Any, transport: Any, request: Any) -> Any:
        if isinstance(call := _intercept(httpx, request), UnreadCall):
            return call.send(lambda: original(transport, request))

        def send(body: bytes | None) -> Response[Iterator[bytes]]:
            response = original(transport, _with_body(httpx, request, body))
            return Response(response.status_code, response.headers.multi_items(), response.iter_bytes(), response)

        return _response(httpx, call, relay(call, send, request.extensions.get("timeout", {}).get("read")))

    async def handle_async_request(original: Any, transport: Any, request: Any) -> Any:
        if isinstance(call := _intercept(httpx, request), UnreadCall):
            return await call.asend(lambda: original(transport, request))

        async def send(body: bytes | None) -> Response[AsyncIterator[bytes]]:
            response = await original(transport, _with_body(httpx, request, body))
            return Response(response.status_code, response.headers.multi_items(), response.aiter_bytes(), response)

        return _response(httpx, call, await arelay(call, send, request.extensions.get("timeout", {}).get("read")))

    return [
        Wrapper(httpx.HTTPTransport, "handle_request", handle_request),
        Wrapper(httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request),
    ]


def _intercept(httpx: ModuleType, request: Any) -> "ModelCall | UnreadCall":
    def read() -> tuple[Any, bytes | None]:
        is_whole = isinstance(request.stream, httpx.ByteStream)
        return request.headers.items(), b"".join(request.stream) if is_whole else None

    return intercept(request.method, str(request.url), read)


def _with_body(httpx: ModuleType, request: Any, body: bytes | None) -> Any:
    if body is None:
        return request
    headers = without_length(request.headers.raw)
    return httpx.Request(request.method, request.url, headers=headers, content=body, extensions=request.extensions)


def _response(httpx: ModuleType, call: "ModelCall", relayed: Response[Any]) -> Any:
    is_whole = isinstance(relayed.chunks, bytes)
    stream = httpx.ByteStream(relayed.chunks) if is_whole else _stream_class(httpx)(call, relayed)
    headers = [(name.encode(), value.encode()) for name, value in relayed.headers]
    extensions = relayed.original.extensions if relayed.original else None
    return httpx.Response(relayed.status, headers=headers, stream=stream, extensions=extensions)


@cache
def _stream_class(httpx: ModuleType) -> type:
    return type("RelayedStream", (_RelayedStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _RelayedStream:
    def __init__(self, call: "ModelCall", relayed: Response[Any]) -> None:
        self._call, self._relayed = call, relayed

    def __iter__(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = self._relayed.chunks
        return chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = self._relayed.chunks
        return chunks

    def close(self) -> None:
        self._call.leave()
        if self._relayed.original:
            self._relayed.original.close()

    async def aclose(self) -> None:
        self._call.leave()
        if self._relayed.original:
            await self._relayed.original.aclose()
