"""urllib3, and with it requests and botocore."""

import inspect
from collections.abc import Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

from tooltrace_pytest.host.patches import Wrapper
from tooltrace_pytest.trial.capture.clients.body_file import body_file
from tooltrace_pytest.trial.capture.interception import intercept
from tooltrace_pytest.trial.capture.relay import Response, relay, without_length
from tooltrace_pytest.trial.capture.unread_call import UnreadCall

_CHUNK_BYTES = 2**16


def wrappers(urllib3: ModuleType) -> list[Wrapper]:
    def urlopen(original: Any, pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        if args:  # It calls itself so, and so may anyone.
            options |= zip(list(inspect.signature(original).parameters)[3:], args, strict=False)
        headers = options.get("headers") or pool.headers
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        address = f"{pool.scheme}://{host}{f':{pool.port}' if pool.port not in (None, 80, 443) else ''}{url}"
        call = intercept(
            method, address if url.startswith("/") else url, lambda: (headers.items(), options.get("body"))
        )
        if isinstance(call, UnreadCall):
            return call.send(lambda: original(pool, method, url, **options))

        def send(body: bytes | None) -> Response[Iterator[bytes]]:
            ours: dict[str, Any] = {"preload_content": False, "release_conn": False}
            if body is not None:
                ours |= {"body": body, "headers": dict(without_length(headers.items()))}
            response = original(pool, method, url, **options | ours)
            for attempt, each in enumerate(getattr(response.retries, "history", ()), 1):
                if not each.redirect_location:  # urllib3's own retries, which happen below us.
                    evidence = call.request.evidence(f"HTTP {each.status}" if each.status else repr(each.error))
                    call.capture.outages.note_retry(attempt, each.status, evidence, is_rate_limit=each.status == 429)
            return Response(response.status, response.headers.items(), _chunks(response), response)

        timeout = options.get("timeout")
        timeout = timeout if isinstance(timeout, int | float | urllib3.Timeout) else pool.timeout
        relayed = relay(call, send, getattr(timeout, "_read", timeout))
        response = _response_class(urllib3)(
            body_file(call, relayed),
            headers=relayed.headers,
            status=relayed.status,
            version=getattr(relayed.original, "version", 11),
            reason=getattr(relayed.original, "reason", None),
            retries=getattr(relayed.original, "retries", None),
            preload_content=options.get("preload_content", True),
            request_method=method,
            request_url=options.get("request_url", url),
        )
        response._original_response = getattr(relayed.original, "_original_response", None)  # For its cookies.
        return response

    return [Wrapper(urllib3.HTTPConnectionPool, "urlopen", urlopen)]


def _chunks(response: Any) -> Iterator[bytes]:
    if hasattr(response, "read1"):  # Since urllib3 2.2. `stream` may wait until it has a whole chunk.
        yield from iter(partial(response.read1, _CHUNK_BYTES, decode_content=True), b"")
    else:
        yield from response.stream(_CHUNK_BYTES, decode_content=True)


@cache
def _response_class(urllib3: ModuleType) -> type:
    def stream(self: Any, amt: int | None = _CHUNK_BYTES, decode_content: bool | None = None) -> Iterator[bytes]:
        """Each piece as it arrives, as for a chunked reply."""
        while not self._fp.closed and (chunk := self._fp.read1(amt or _CHUNK_BYTES)):
            yield chunk

    return type("RelayedResponse", (urllib3.HTTPResponse,), {"stream": stream})
