"""What a forked trial would inherit from pytest's process, and must not use."""

import asyncio
import fcntl
import gc
import os
import random
import socket
import sqlite3
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from tooltrace_pytest.api.errors import TrialOver
from tooltrace_pytest.host.namespaces import loaded_modules, module_file, variables_of
from tooltrace_pytest.host.threads import THREAD_NAME
from tooltrace_pytest.pytest_plugin.executors.messages import UsedInherited

# No trial waits for these packages' threads, or they start new ones after a fork.
_HARMLESS_THREADS = (
    "tooltrace_pytest",
    "pytest_",
    "execnet",
    "asyncio.unix",
    "tqdm",
    "opentelemetry",
    "sentry_sdk",
    "pydevd",
    "_pydev",
    "debugpy",
)
_SERVER_MODULES = ("socketserver", "uvicorn", "werkzeug", "hypercorn", "aiohttp.web")


def open_descriptors() -> dict[int, os.stat_result]:
    found = {}
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            found[int(name)] = os.fstat(int(name))
    return found


def fork_hazard(root: Path, agents: Collection[object], fixtures_threads: Collection[threading.Thread]) -> str | None:
    """Why a forked trial could behave unlike one in a fresh interpreter, if it could."""
    if sys.platform != "linux":
        return "forking is safe only on Linux"
    threads = [each for each in threading.enumerate() if not _is_harmless(each)]
    if threads and any(_socket_option(each, socket.SO_ACCEPTCONN) for each in open_descriptors()):
        threads = [each for each in threads if each not in fixtures_threads and not _is_serving(each)]
    if threads:
        return f"a fork would lose the thread {threads[0].name!r}"
    if name := next(_random_generators(root, agents), None):
        return f"every fork would draw the same numbers from {name}"
    return None


def project_modules(root: Path) -> dict[str, ModuleType]:
    """By name, since asking a lazy module for its own would wake it."""
    return {
        name: module
        for name, module in loaded_modules().items()
        if (file := str(module_file(module))).startswith(f"{root}/")
        and "-packages/" not in file
        and not name.startswith("tooltrace_pytest")
    }


class Inherited:
    """Taken just before the fork. `stdio` holds the terminal's descriptors, which a debugger needs."""

    def __init__(self, stdio: Collection[os.stat_result], own_loop: asyncio.AbstractEventLoop) -> None:
        self._streams: dict[int, str] = {}
        self._read_files: list[int] = []
        files: dict[str, int] = {}
        pollers = 0
        self._opened = open_descriptors()
        for descriptor, facts in self._opened.items():
            target = os.readlink(f"/proc/self/fd/{descriptor}")
            access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
            pollers += "eventpoll" in target
            if descriptor < 3 or any(os.path.samestat(facts, each) for each in stdio):
                continue
            if stat.S_ISFIFO(facts.st_mode):
                self._streams[descriptor] = "a pipe"
            elif _socket_option(descriptor, socket.SO_TYPE) == socket.SOCK_STREAM:
                if not _socket_option(descriptor, socket.SO_ACCEPTCONN):
                    self._streams[descriptor] = "a connection"
            elif stat.S_ISREG(facts.st_mode) and facts.st_nlink:
                self._read_files.append(descriptor) if access == os.O_RDONLY else files.setdefault(target, descriptor)
        self._databases: list[tuple[Any, UsedInherited]] = []
        self._loops: list[tuple[Any, UsedInherited]] = []
        if pollers > 1 or files:
            self._find_objects(files, own_loop)

    def cut_off(self) -> Callable[[], list[UsedInherited]]:
        """In the trial's process. Returns a function that tells which of them the trial has tried to use."""
        used: list[UsedInherited] = []

        def refuse(use: UsedInherited, *_: object, **__: object) -> NoReturn:
            used.append(use)
            raise TrialOver

        for connection, use in self._databases:
            connection.set_authorizer(partial(refuse, use))
        for loop, use in self._loops:
            with suppress(AttributeError):
                loop.run_until_complete = loop.run_forever = loop.call_soon_threadsafe = partial(refuse, use)
        for descriptor in self._read_files:
            with suppress(OSError):  # Opened again, since a fork shares the position too.
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, inheritable=False)
                os.close(own)
        # Each stream reads as closed, so a pool reconnects by itself. Any other client writes first, which shows.
        peers = {}
        for descriptor in list(filter(self._is_still_open, self._streams)):
            closed, peers[descriptor] = socket.socketpair()
            peers[descriptor].shutdown(socket.SHUT_WR)
            with closed:
                os.dup2(closed.fileno(), descriptor, inheritable=False)

        def tried() -> list[UsedInherited]:
            for descriptor, peer in peers.items():
                with suppress(OSError):
                    if peer.recv(1, socket.MSG_DONTWAIT):
                        used.append(UsedInherited(descriptor, self._streams[descriptor]))
            return used

        return tried

    def _is_still_open(self, descriptor: int) -> bool:
        """A fork may close some, as it does under Python 3.15, and their numbers may have been taken again."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(descriptor), self._opened[descriptor])
        return False

    def _find_objects(self, files: dict[str, int], own_loop: asyncio.AbstractEventLoop) -> None:
        gc.unfreeze()
        found = [
            each for each in gc.get_objects() if issubclass(type(each), sqlite3.Connection | asyncio.BaseEventLoop)
        ]
        gc.freeze()
        for each in found:
            if isinstance(each, sqlite3.Connection):
                with suppress(sqlite3.Error):  # Closed, or another thread's.
                    file = sqlite3.Cursor(each).execute("PRAGMA database_list").fetchone()[2]
                    if descriptor := files.get(os.path.realpath(file)):
                        self._databases.append((each, UsedInherited(descriptor, f"a connection to {Path(file).name}")))
            elif each is not own_loop and not each.is_closed():
                self._loops.append((each, UsedInherited(each._selector.fileno(), "an event loop")))


def _socket_option(descriptor: int, option: int) -> int | None:
    """None for what is no socket."""
    with suppress(OSError):
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            was_blocking = os.get_blocking(descriptor)
            with socket.socket(fileno=os.dup(descriptor)) as copy:
                os.set_blocking(descriptor, was_blocking)  # A default timeout would have changed it.
                return copy.getsockopt(socket.SOL_SOCKET, option)
    return None


def _is_harmless(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or type(thread)
    is_foreign_to_python = type(thread).__name__ == "_DummyThread"
    is_ours = thread is threading.current_thread() or thread is threading.main_thread() or thread.name == THREAD_NAME
    return is_ours or is_foreign_to_python or str(getattr(code, "__module__", "")).startswith(_HARMLESS_THREADS)


def _is_serving(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame and not str(frame.f_globals.get("__name__")).startswith(_SERVER_MODULES):
        frame = frame.f_back
    return frame is not None


def _random_generators(root: Path, agents: Collection[object]) -> Iterator[str]:
    """Those that the project's modules, their objects or the agents hold."""
    kinds: tuple[type, ...] = (random.Random,)
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += (numpy_random.Generator, numpy_random.RandomState)
    own = project_modules(root)
    objects = [
        (f"{owner}.{name}", value)
        for owner, module in own.items()
        for name, value in variables_of(module).items()
        if type(value).__module__ in own or (issubclass(type(value), type) and value.__module__ in own)
    ]
    for owner, holder in (*own.items(), *objects, *(("the agent's self", each) for each in agents)):
        for name, value in variables_of(holder).items():
            if issubclass(type(value), kinds) and type(value) is not random.SystemRandom:
                yield f"{owner}.{name}"
