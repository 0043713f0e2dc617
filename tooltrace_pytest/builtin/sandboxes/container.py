"""One running container, and the commands in it."""

import asyncio
import errno
import os
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.sandboxes import MAX_OUTPUT_BYTES, CommandResult
from tooltrace_pytest.builtin.sandboxes.container_engine import Engine, engine_errors
from tooltrace_pytest.builtin.sandboxes.port_forwarding import PortForwarder
from tooltrace_pytest.host.commands import Child, Command, Streams
from tooltrace_pytest.host.threads import in_thread, off_loop

# Lives until its stdin closes, as it does when pytest dies. While it waits for `cat`, the shell reaps orphans.
FIRST_PROCESS = ["sh", "-c", "while cat; [ $? -gt 128 ]; do :; done"]
# Waits for a line, since the SDK loses output that arrives with the HTTP headers. Then tells its process id.
_LAUNCHER = """
read -r _; echo $$
case $1 in */*) [ -f "$1" ] && [ -x "$1" ];; *) command -v "$1" > /dev/null;; esac && exec "$@"
echo "cannot start $1: no such program" >&2; exit 127
"""
_KILL_SECONDS = 5
_LONG_TIMEOUT_SECONDS = 10**6  # None would also make the other thread's copy of the socket block.


class Container:
    """Implements `SandboxInstance`."""

    def __init__(
        self,
        engine: Engine,
        environment: Mapping[str, str],
        *,
        is_limited: bool = False,
        max_file_mb: int | None = None,
        user: str | None = None,
        kills_as_root: bool = False,
    ) -> None:
        """Commands run as `user`, or else as the container's. Only root can end what they start with sudo."""
        self.id = ""
        self.is_open = False
        self.forwarder = PortForwarder()
        self._engine = engine
        self._environment = environment
        self._is_limited = is_limited
        # Not left to the engine: without root, Podman drops it. `sh` counts blocks of 512 bytes.
        self._launcher = (f"ulimit -f {max_file_mb * 2048}" if max_file_mb else "") + _LAUNCHER
        self._has_run_a_command = False
        self._user = user or ""
        self._killer = "0" if kills_as_root else self._user
        self._stdin_socket: Any = None
        self._connections: set[Any] = set()

    def create(self, image: str, **options: Any) -> None:
        with engine_errors(f"start {image}"):
            # Attached to stdin and not detached, the SDK asks for it to be closed when we hang up.
            self.id = self._engine.api.create_container(image, stdin_open=True, **options)["Id"]

    def start(self) -> None:
        api = self._engine.api
        with engine_errors("start a container"):
            self._stdin_socket = api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stream": 1})
            api.start(self.id)
        self.is_open = True

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child:
        pid: Future[int] = Future()
        pid.set_running_or_notify_cancel()
        with ExitStack() as on_failure:
            modes = zip(streams, ("rb", "wb", "wb"), strict=True)
            files: list[Any] = [on_failure.enter_context(os.fdopen(os.dup(each), mode)) for each, mode in modes]
            ended = in_thread(self._execute, argv, {**self._environment, **env}, files, pid)
            on_failure.pop_all()
        exited = asyncio.wrap_future(ended)
        exited.add_done_callback(asyncio.Future.exception)  # Nobody waits for a command that `stop` cut off.
        await asyncio.wait([asyncio.wrap_future(pid), exited], return_when=asyncio.FIRST_COMPLETED)
        if pid.done():
            self._has_run_a_command = True
        elif self._is_limited and self._has_run_a_command and ended.exception():
            # The agent's doing, so the trial goes on. If the engine is at fault, removing fails too.
            await self.close()
            raise OSError(errno.EBUSY, "earlier commands used up the sandbox's limits; their processes were ended")
        return Child(exited, lambda: in_thread(self._kill, pid, ended))

    async def run(self, argv: Sequence[str], timeout: float = 60) -> CommandResult:
        """A command of our own."""
        with closing(Command(MAX_OUTPUT_BYTES)) as command:
            await command.start(argv[0], lambda streams: self.spawn(argv, {}, streams))
            return await command.wait(timeout)

    async def close(self) -> None:
        await self.forwarder.close()
        await off_loop(self._remove)

    def _remove(self) -> None:
        self.is_open = False
        for connection in self._connections.copy():  # Podman cannot remove a container whose output is backed up.
            _shut_down_socket(connection)
        try:
            if self.id:
                self._engine.remove(self.id)
        finally:
            if self._stdin_socket:
                _close_connection(self._stdin_socket)

    def _execute(self, argv: Sequence[str], env: Mapping[str, str], files: list[BinaryIO], pid: Future[int]) -> int:
        from docker.utils.socket import frames_iter

        api = self._engine.api
        try:
            with ExitStack() as stack, engine_errors("run a command"):
                unread = stack.enter_context(ExitStack())
                unread.enter_context(files[0])
                for file in files[1:]:
                    stack.callback(_close, file)
                command = ["sh", "-c", self._launcher, "sh", *argv]
                execution = api.exec_create(self.id, command, stdin=True, environment=env, user=self._user)
                connection = api.exec_start(execution, socket=True)
                stack.callback(_close_connection, connection)
                self._connections.add(connection)
                stack.callback(self._connections.discard, connection)
                in_thread(_copy_stdin, files[0], connection._sock.dup())
                unread.pop_all()
                preamble = b""
                for stream, data in frames_iter(connection, tty=False):  # type: ignore[no-untyped-call]
                    if not pid.done():
                        first, newline, data = (preamble := preamble + data).partition(b"\n")
                        if not (newline and first.isdigit()):
                            continue
                        pid.set_result(int(first))
                    files[stream].write(data)
                    files[stream].flush()
                while self.is_open and (facts := api.exec_inspect(execution))["Running"]:
                    time.sleep(0.02)
                if not self.is_open:
                    return -signal.SIGKILL
                if not pid.done():
                    raise SandboxError(f"the container cannot run sh: {preamble.decode(errors='replace')[:300]}")
                return int(facts["ExitCode"])
        except SandboxError:
            if self.is_open:
                raise
            return -signal.SIGKILL

    def _kill(self, pid: Future[int], ended: Future[int]) -> None:
        api = self._engine.api
        with suppress(SandboxError, TimeoutError), engine_errors("end a command"):
            command = ["sh", "-c", f"kill -9 -{pid.result(0)}"]
            api.exec_start(api.exec_create(self.id, command, user=self._killer), detach=True)
            ended.result(_KILL_SECONDS)
        if not ended.done():  # The command has left no room for another process.
            self._remove()


def _copy_stdin(source: BinaryIO, connection: socket.socket) -> None:
    with source, connection, suppress(OSError):
        connection.settimeout(_LONG_TIMEOUT_SECONDS)
        connection.sendall(b"\n")
        while data := os.read(source.fileno(), 2**16):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def _close(file: BinaryIO) -> None:
    with suppress(OSError):
        file.close()


def _shut_down_socket(connection: Any) -> None:
    """The SDK hands over a reader, and keeps the socket and its response on it."""
    with suppress(OSError, AttributeError):
        connection._sock.shutdown(socket.SHUT_RDWR)


def _close_connection(connection: Any) -> None:
    _shut_down_socket(connection)
    connection._response.close()
