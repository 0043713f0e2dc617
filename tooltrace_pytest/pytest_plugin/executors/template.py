"""The template: a copy of pytest's process, with the user's code imported and no threads, which forks each trial."""

import asyncio
import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NoReturn

import pytest

from tooltrace_pytest.api.errors import SandboxError, exhaustion
from tooltrace_pytest.host import process_tree
from tooltrace_pytest.host.databases import DRIVER_PATCHES
from tooltrace_pytest.pytest_plugin.executors.channel import Channel
from tooltrace_pytest.pytest_plugin.executors.child import TrialProcess, import_settings
from tooltrace_pytest.pytest_plugin.executors.inherited import Inherited, open_descriptors
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.trial.capture import patch_for_forks

_MOST_BYTES = 2**16
_FORK = b"\0"


class Template:
    """The parent's end. Make it on the main thread, while the loop is not turning."""

    def __init__(self, items: Iterable[pytest.Item], inherited: Inherited) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._preloaded: set[str] = set()
        server = _Server(theirs, {item.nodeid: item for item in items}, inherited)
        sys.stdout.flush()
        sys.stderr.flush()
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About threads, which `fork_hazard` has judged.
            if not (pid := os.fork()):
                self._control.close()
                _as_process(server.serve)
        self._pid = pid

    async def launch(self, descriptors: Sequence[int]) -> tuple[asyncio.Future[int], Callable[[], None]]:
        """The trial's exit code, once its whole tree has ended, and a function that kills it."""
        loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
        ended: asyncio.Future[int] = loop.create_future()

        def read() -> None:
            loop.remove_reader(ours)
            with ours:
                answer = ours.recv(_MOST_BYTES).decode()
            if answer.lstrip("-").isdigit():
                ended.set_result(int(answer))
            else:
                ended.set_exception(SandboxError(f"cannot fork a trial: {answer or 'the template process has ended'}"))

        def kill() -> None:
            with suppress(OSError):
                ours.shutdown(socket.SHUT_WR)

        with theirs, suppress(ConnectionError):
            socket.send_fds(self._control, [_FORK], [theirs.fileno(), *descriptors])
        loop.add_reader(ours, read)
        return ended, kill

    def preload(self, modules: Sequence[str]) -> None:
        """Import and build what a trial did, so that later ones need not."""
        if new := [name for name in modules if name not in self._preloaded]:
            self._preloaded.update(new)
            with suppress(ConnectionError):
                self._control.send(" ".join(new).encode()[:_MOST_BYTES])

    def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


class _Server:
    """The template's end. Each trial has a status socket: the parent shuts it to kill, and reads the exit code."""

    def __init__(self, control: socket.socket, items: dict[str, pytest.Item], inherited: Inherited) -> None:
        self._control = control
        self._items = items
        self._inherited = inherited
        self._worker = next(iter(items.values())).config.stash[WORKER]
        self._scratch = self._worker.sweep.scratch.path
        self._import_settings = import_settings()
        self._trials: dict[int, socket.socket] = {}

    def serve(self) -> None:
        os.setsid()  # It must outlive a signal to pytest's group, to end the trials.
        process_tree.adopt_orphans()
        self._worker.coordinator.disconnect()
        patch_for_forks()
        DRIVER_PATCHES.apply()
        gc.freeze()
        self._selector, (self._wakeup, self._waker) = selectors.PollSelector(), socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._on_child_end = signal.signal(signal.SIGCHLD, lambda *_: None)
        for each in (self._control, self._wakeup):
            self._selector.register(each, selectors.EVENT_READ)
        try:
            while all(self._handle(key) for key, _ in self._selector.select()):
                pass
        finally:
            process_tree.end_children() if self._trials else None

    def _handle(self, key: selectors.SelectorKey) -> bool:
        if key.fileobj is self._control:
            data, descriptors, _, _ = socket.recv_fds(self._control, _MOST_BYTES, 4)
            if data:
                self._fork(*descriptors) if data == _FORK else _preload(data.decode().split())
            return bool(data)
        if key.fileobj is self._wakeup:
            self._wakeup.recv(_MOST_BYTES)
            self._reap()
        elif self._trials.get(key.data) is key.fileobj:
            self._selector.unregister(key.fileobj)
            os.kill(key.data, signal.SIGKILL)
        return True

    def _fork(self, status_descriptor: int, *descriptors: int) -> None:
        status = socket.socket(fileno=status_descriptor)
        try:
            if not (pid := os.fork()):
                status.close()
                _as_process(lambda: self._become_trial(*descriptors))
        except OSError as error:
            with status:
                status.send((exhaustion(error) or str(error)).encode())
        else:
            self._trials[pid] = status
            self._selector.register(status, selectors.EVENT_READ, pid)
        for each in descriptors:
            os.close(each)

    def _become_trial(self, channel: int, *output: int) -> None:
        os.setsid()
        process_tree.die_with_parent()
        process_tree.adopt_orphans()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._on_child_end)
        for each in (self._control, self._wakeup, self._waker, *self._trials.values()):
            each.close()
        for descriptor in (channel, *output):
            os.set_inheritable(descriptor, False)
        used_inherited = self._inherited.cut_off()
        process = TrialProcess(Channel(socket.socket(fileno=channel)), list(output), self._scratch)
        process.used_inherited, process.template_settings = used_inherited, self._import_settings
        process.run(self._items[process.nodeid])

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if status := self._trials.pop(ended[0], None):
                    if (code := os.waitstatus_to_exitcode(ended[1])) != process_tree.CHILDLESS:
                        process_tree.end_children(sparing=self._trials)
                    with suppress(KeyError):
                        self._selector.unregister(status)
                    with status, suppress(ConnectionError):
                        status.send(b"%d" % code)


def _preload(modules: Sequence[str]) -> None:
    """Unless a trial run in a spare process shows that importing them starts a thread or opens a connection."""

    def import_all() -> None:
        for name in modules:
            with suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module, _, model = name.partition(":")
                imported = importlib.import_module(module)
                if model:
                    getattr(imported, model).model_rebuild(raise_errors=False)

    def try_out() -> None:
        before = open_descriptors().keys()
        import_all()
        os._exit(threading.active_count() > 1 or open_descriptors().keys() > before)

    if not (pid := os.fork()):
        _as_process(try_out)
    if os.waitpid(pid, 0)[1] == 0:
        import_all()
        gc.freeze()


def _as_process(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into the stack that it copied."""
    try:
        work()
    except (EOFError, ConnectionError):  # The parent is gone.
        pass
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)
