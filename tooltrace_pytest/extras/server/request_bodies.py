"""Reading a request's body, within its limit."""

import codecs
import math
from collections.abc import AsyncIterator
from urllib.parse import parse_qs

from fastapi import Request
from pydantic_core import from_json
from starlette.types import Message

from tooltrace_pytest.extras.server.errors import ApiError

MAX_JSON_BYTES = 10**6
MAX_FORM_BYTES = 2**17
_MAX_DEPTH = 32


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = ApiError(413, f"the body is over the limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    async for chunk in request.stream():
        if (received := received + len(chunk)) > limit:
            raise too_large
        yield chunk


async def read_all(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in chunks(request, limit)])


def as_json(request: Request, body: bytes) -> Request:
    """Checks that `body` is JSON that both databases can store, and returns a request that gives it as JSON."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        _check(from_json(body or b"null"), _MAX_DEPTH)  # This parser refuses lone surrogates.
    except ValueError as error:
        raise ApiError(400, f"the body is not usable JSON: {error}") from None

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
    request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
    return Request(request.scope, receive)


def as_form(body: bytes) -> dict[str, list[str]]:
    """Fields that were left empty are left out."""
    form = parse_qs(body.decode(errors="replace"))
    if any("\0" in text for values in form.values() for text in values):
        raise ApiError(400, "the form holds a NUL character")
    return form


def _check(value: object, depth: int) -> None:
    if depth < 0:
        raise ValueError(f"it is nested over {_MAX_DEPTH} levels deep")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character")
    if (isinstance(value, float) and not math.isfinite(value)) or (isinstance(value, int) and abs(value) >= 2**63):
        raise ValueError("a number in it is out of range")
    for part in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check(part, depth - 1)
