"""Which requests are model calls, and which trial each belongs to."""

import json
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from tooltrace_pytest.api.tracing import current_router
from tooltrace_pytest.host.audit_events import HTTP_REQUEST
from tooltrace_pytest.models.recognition import may_be_model_call, recognise
from tooltrace_pytest.trial.capture import current_capture, running_captures
from tooltrace_pytest.trial.capture.request import ModelRequest
from tooltrace_pytest.trial.capture.unread_call import UnreadCall

if TYPE_CHECKING:
    from tooltrace_pytest.trial.capture.model_call import ModelCall
    from tooltrace_pytest.trial.capture.trial_capture import Capture

is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
"""One library often sends through another, or through itself again."""
_STRAY = "it came from a thread that belongs to no trial; start that with contextvars.copy_context().run"
_UNREADABLE = "we cannot read its format; use Chat Completions, Responses, Messages, generateContent or Converse"

ReadRequest = Callable[[], tuple[Iterable[tuple[Any, Any]], object]]
"""Gives the headers and the body. It is called only if the path may be a model's."""


def intercept(method: str, url: str, read: ReadRequest, *, cannot_relay: str | None = None) -> "ModelCall | UnreadCall":
    """Raises `TrialOver` if the request must not go out at all."""
    if not is_sending.get():
        sys.audit(HTTP_REQUEST, url, read)
    return _model_call(method, url, read, cannot_relay) or UnreadCall()


def _model_call(method: str, url: str, read: ReadRequest, cannot_relay: str | None) -> "ModelCall | UnreadCall | None":
    if method.upper() != "POST" or is_sending.get() or not (owners := _owners()):
        return None
    try:
        address = urlsplit(url)
        port = address.port
    except ValueError:
        return None
    if not may_be_model_call(path := unquote(address.path)):
        return None
    if address.hostname in ("127.0.0.1", "localhost") and any(port in each.trial.gateway_ports for each in owners):
        return None
    headers, content = read()
    content, body = content.encode(errors="replace") if isinstance(content, str) else content, None
    with suppress(ValueError, RecursionError):
        body = json.loads(content) if isinstance(content, bytes | bytearray) else None
    if not (found := recognise(path, body if isinstance(body, dict) else None)):
        return None
    why = _STRAY if len(owners) > 1 else cannot_relay
    if why or not (found.form and body and isinstance(content, bytes | bytearray)):
        for each in owners:
            each.note_escape(f"a model call to {path} was not captured: {why or _UNREADABLE}")
        return UnreadCall(partial(owners[0].outages.end_unread, path, body)) if len(owners) == 1 else None
    named = {_text(name).lower(): _text(value) for name, value in headers}
    return owners[0].begin(ModelRequest(address._replace(path=path), named, bytes(content), body, *found))  # type: ignore[arg-type]


def _owners() -> list["Capture"]:
    """The trials that the running code may be acting for."""
    if current_router.get(True) is None:  # A scorer.
        return []
    try:
        found = [capture] if (capture := current_capture.get()) else []
    except LookupError:
        found = list(running_captures)
        if found and found[0].owns_process and len(found) <= 2:  # The second runs inside the first.
            found = found[-1:]
        elif threading.current_thread() is threading.main_thread():  # The test that started the trials.
            found = []
    return [each for each in found if each.trial.is_tracing]


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
