"""aiohttp, which litellm, google-genai and aiobotocore use for `async` calls."""

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator
from functools import cache
from http import HTTPStatus
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from tooltrace_pytest.api.errors import TrialOver
from tooltrace_pytest.host.patches import Wrapper
from tooltrace_pytest.trial.capture.interception import intercept
from tooltrace_pytest.trial.capture.relay import Response, arelay, without_length
from tooltrace_pytest.trial.capture.unread_call import UnreadCall

if TYPE_CHECKING:
    from tooltrace_pytest.trial.capture.model_call import ModelCall

_LONGEST_LINE = 2**26


def wrappers(aiohttp: ModuleType) -> list[Wrapper]:
    async def request(original: Any, session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        if not (url := _url(session, str_or_url)):
            return await original(session, method, str_or_url, **options)
        if isinstance(call := intercept(method, str(url), lambda: _read(session, options)), UnreadCall):
            return await call.asend(lambda: original(session, method, str_or_url, **options))

        async def send(body: bytes | None) -> Response[AsyncIterator[bytes]]:
            headers = _headers(session, options)
            ours = {"raise_for_status": False, "auto_decompress": True, "headers": headers}
            if options.get("auto_decompress") is False:  # The caller may know encodings that aiohttp does not.
                headers.popall("Accept-Encoding", None)
            if body is not None:
                headers.setdefault("Content-Type", "application/json")
                ours |= {"data": body, "json": None, "headers": without_length(headers.items())}
            response = await original(session, method, str_or_url, **options | ours)
            return Response(response.status, response.headers.items(), _chunks(response), response)

        timeout = options.get("timeout") or session.timeout
        patience = getattr(timeout, "sock_read", None) or getattr(timeout, "total", timeout)
        response = _response(aiohttp, session, url, call, await arelay(call, send, patience))
        check = session.raise_for_status if options.get("raise_for_status") is None else options["raise_for_status"]
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response

    return [Wrapper(aiohttp.ClientSession, "_request", request)]


def _url(session: Any, given: Any) -> Any:
    try:
        return session._build_url(given)
    except (ValueError, TypeError):  # For aiohttp to report.
        return None


def _headers(session: Any, options: dict[str, Any]) -> Any:
    return session._prepare_headers(options.get("headers"))


def _read(session: Any, options: dict[str, Any]) -> tuple[Any, object]:
    data = options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
    body: Any = getattr(data, "_value", data)  # A payload holds its bytes there.
    return _headers(session, options).items(), body.getvalue() if hasattr(body, "getvalue") else body


async def _chunks(response: Any) -> AsyncIterator[bytes]:
    async with response:
        async for chunk in response.content.iter_any():
            yield chunk


def _response(aiohttp: ModuleType, session: Any, url: Any, call: "ModelCall", relayed: Response[Any]) -> Any:
    """aiohttp has no public way to make a response."""
    multidict, loop, original = sys.modules["multidict"], asyncio.get_running_loop(), relayed.original
    no_headers = multidict.CIMultiDictProxy(multidict.CIMultiDict())
    arguments = {
        **dict.fromkeys(("writer", "continue100", "timer")),
        "request_info": original.request_info if original else aiohttp.RequestInfo(url, "POST", no_headers, url),
        "traces": [],
        "loop": loop,
        "session": session,
        "stream_writer": SimpleNamespace(output_size=len(call.request.content)),
    }
    kind, parameters = _response_class(original.__class__ if original else session._response_class)
    response = kind("POST", url, **{name: value for name, value in arguments.items() if name in parameters})
    response.version, response.status = aiohttp.HttpVersion11, relayed.status
    response.reason = (original.reason or "") if original else HTTPStatus(relayed.status).phrase
    response._headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(relayed.headers))
    response._raw_headers = tuple((name.encode(), value.encode(errors="replace")) for name, value in relayed.headers)
    response.content = aiohttp.StreamReader(_NoFlowControl(), _LONGEST_LINE, loop=loop)
    if isinstance(relayed.chunks, bytes):
        response.content.feed_data(relayed.chunks)
        response.content.feed_eof()
        return response

    def finish(_: object) -> None:
        call.leave()
        if original:
            original.release()

    response.pump = loop.create_task(_pump(relayed.chunks, response.content))
    response.pump.add_done_callback(finish)
    return response


async def _pump(chunks: AsyncIterator[bytes], reader: Any) -> None:
    try:
        async for chunk in chunks:
            reader.feed_data(chunk)
        reader.feed_eof()
    except (Exception, TrialOver) as error:
        reader.set_exception(error)


@cache
def _response_class(base: Any) -> tuple[type, set[str]]:
    def notify_content(self: Any) -> None:
        """aiohttp calls this when the response is closed or released."""
        if self.pump and not self.pump.get_loop().is_closed():
            self.pump.cancel()
        base._notify_content(self)

    parameters = inspect.signature(sys.modules["aiohttp"].ClientResponse).parameters
    return type(base.__name__, (base,), {"pump": None, "_notify_content": notify_content}), set(parameters)


class _NoFlowControl:
    """In the place of a connection's protocol. A model's reply is small enough to buffer."""

    connected = True
    _reading_paused = False

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, resume_parser: bool = True) -> None:
        pass
