"""Servers on threads of pytest's process. What one notes down stays there, out of sight of a trial's own process."""

import json
import os
import re
import socket
import stat
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from tooltrace_pytest.api.errors import TrialOver
from tooltrace_pytest.host.audit_events import HTTP_REQUEST, MODEL_CONNECTION
from tooltrace_pytest.models.recognition import may_be_model_call, recognise
from tooltrace_pytest.pytest_plugin.executors.inherited import open_descriptors
from tooltrace_pytest.pytest_plugin.executors.messages import UsedInherited

Address = int | str
"""A port, or a Unix socket's path."""

_BESIDE_MODEL_CALLS = r"/(embeddings|count_tokens|tokenize|moderations|v1/models(/.+)?|api/(embed|show|tags))/?$"


def local_servers() -> dict[Address, int]:
    """The descriptor that listens at each address."""
    found: dict[Address, int] = {}
    for descriptor, facts in open_descriptors().items() if threading.active_count() > 1 else ():
        with suppress(OSError):
            if stat.S_ISSOCK(facts.st_mode) and (address := _listening_at(descriptor)):
                found.setdefault(address, descriptor)
    return found


def guard_servers(servers: Mapping[Address, int], report: Callable[[UsedInherited], None]) -> None:
    """In a trial's process: end the trial before it reaches one of them, unless that is to call a model."""
    for_models: set[Address | None] = set()

    def refuse(address: Address) -> None:
        report(UsedInherited(servers[address], "a server", is_server=True))
        raise TrialOver

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            if (address := _address(arguments[1])) in servers and address not in for_models:
                refuse(address)
        elif event == MODEL_CONNECTION:
            for_models.add(arguments[0])
        elif event == HTTP_REQUEST and (port := _port_of(arguments[0])) in servers:
            # Each request is judged, since a model call may have left its connection open.
            for_models.add(port) if _is_for_model(*arguments) else refuse(port)

    if servers:
        sys.addaudithook(hook)


def _listening_at(descriptor: int) -> Address | None:
    """Told by its having no peer, since macOS does not answer `SO_ACCEPTCONN`."""
    was_blocking = os.get_blocking(descriptor)
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        os.set_blocking(descriptor, was_blocking)  # A default timeout would have changed it.
        with suppress(OSError):
            copy.getpeername()
            return None
        return _address(copy.getsockname()) if copy.type == socket.SOCK_STREAM else None


def _address(given: object) -> Address:
    if isinstance(given, str | bytes):
        return os.fsdecode(given)
    return given[1] if isinstance(given, tuple) and len(given) > 1 and isinstance(given[1], int) else 0


def _port_of(url: str) -> int:
    try:
        return urlsplit(url).port or 0
    except ValueError:
        return 0


def _is_for_model(url: str, read: Callable[[], tuple[object, object]]) -> bool:
    """The body decides, since other APIs have a `/messages` too."""
    if not may_be_model_call(path := unquote(urlsplit(url).path)):
        return re.search(_BESIDE_MODEL_CALLS, path) is not None
    content, body = read()[1], None
    with suppress(ValueError, RecursionError):
        body = json.loads(content) if isinstance(content, str | bytes | bytearray) else None
    return recognise(path, body if isinstance(body, dict) else None) is not None
