"""`urllib.request`. A call made with `http.client` alone is only noticed."""

import copy
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from tooltrace_pytest.host.patches import Wrapper
from tooltrace_pytest.trial.capture.clients.body_file import body_file
from tooltrace_pytest.trial.capture.interception import intercept, is_sending
from tooltrace_pytest.trial.capture.relay import Response, relay, without_length
from tooltrace_pytest.trial.capture.unread_call import UnreadCall

_BARE = "it was made with http.client; use urllib.request, requests, httpx or aiohttp"


def urllib_wrappers(urllib: ModuleType) -> list[Wrapper]:
    def do_open(original: Any, handler: Any, connection: Any, request: Any, **options: Any) -> Any:
        call = intercept(request.get_method(), request.full_url, lambda: (request.header_items(), request.data))
        if isinstance(call, UnreadCall):
            before = is_sending.set(True)
            try:
                return call.send(lambda: original(handler, connection, request, **options))
            finally:
                is_sending.reset(before)

        def send(body: bytes | None) -> Response[Iterator[bytes]]:
            sent = request
            if body is not None:
                sent = copy.copy(request)
                sent.headers = dict(without_length(request.headers.items()))
                sent.unredirected_hdrs = dict(without_length(request.unredirected_hdrs.items()))
                sent.data = body
            response = original(handler, connection, sent, **options)
            return Response(response.status, response.headers.items(), iter(response.read1, b""), response)

        relayed, headers = relay(call, send, request.timeout), sys.modules["http.client"].HTTPMessage()
        for name, value in relayed.headers:
            headers[name] = value
        response = urllib.addinfourl(body_file(call, relayed), headers, request.full_url, relayed.status)
        response.msg = response.reason = getattr(relayed.original, "reason", "")
        response.getheader, response.getheaders = partial(_header, headers), headers.items
        return response

    return [Wrapper(urllib.AbstractHTTPHandler, "do_open", do_open)]


def _header(headers: Any, name: str, default: str | None = None) -> str | None:
    return ", ".join(headers.get_all(name, ())) or default


def http_client_wrappers(client: ModuleType) -> list[Wrapper]:
    def request(
        original: Any, connection: Any, method: str, url: str, body: Any = None, *args: Any, **more: Any
    ) -> Any:
        if type(connection).__module__ != client.__name__:  # A library's subclass has been seen above.
            return original(connection, method, url, body, *args, **more)
        address = f"http://{connection.host}:{connection.port}{url}" if url.startswith("/") else url
        call = intercept(method, address, lambda: ((), body), cannot_relay=_BARE)
        assert isinstance(call, UnreadCall)
        awaited[connection] = call
        with call.watching():
            return original(connection, method, url, body, *args, **more)

    def getresponse(original: Any, connection: Any) -> Any:
        return awaited.pop(connection, UnreadCall()).send(lambda: original(connection))

    awaited = WeakKeyDictionary[Any, UnreadCall]()
    return [
        Wrapper(client.HTTPConnection, "request", request),
        Wrapper(client.HTTPConnection, "getresponse", getresponse),
    ]
