"""The base of the isolating sandboxes: the first command opens an instance, and `stop` closes it."""

import asyncio
import functools
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ParamSpec, Protocol, TypeVar

from tooltrace_pytest.api.errors import SandboxError, UsageError, exhaustion
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.sandboxes import SandboxSetup
from tooltrace_pytest.builtin.sandboxes.piped import PipedSandbox
from tooltrace_pytest.host.commands import Child, Streams
from tooltrace_pytest.host.threads import off_loop

P = ParamSpec("P")
T = TypeVar("T")

UNUSED = Isolation(sandbox="unused")
PRIVATE_HOME = "/home/sandbox"


class SandboxUnavailable(SandboxError, UsageError):
    """No trial could have this sandbox, so the sweep stops."""


class SandboxInstance(Protocol):
    @property
    def is_open(self) -> bool:
        """False once it has been closed, or a command has crashed it."""

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child: ...

    async def close(self) -> None:
        """Return when every process in it is gone."""


class IsolatedSandbox(PipedSandbox):
    name: str
    cuts_network = True

    def __init__(self, setup: SandboxSetup) -> None:
        super().__init__(setup)
        self._openings: list[asyncio.Task[SandboxInstance]] = []
        self._was_opened = False

    @abstractmethod
    def unavailable_reason(self) -> str | None:
        """Why it cannot work on this machine. May block."""

    def missing_download(self) -> str | None:
        """What it would have to fetch first. May block."""
        return None

    def download(self) -> None:
        """Fetch what is missing. May block."""

    @abstractmethod
    async def open(self) -> SandboxInstance: ...

    @abstractmethod
    def coverage(self) -> dict[str, bool]:
        """Whether each protection is enforced, where that differs from the defaults in `isolation`."""

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child:
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise ValueError("embedded null byte")
        return await (await self.instance()).spawn(argv, env, streams)

    async def instance(self) -> SandboxInstance:
        """The one that is open, or else a new one."""
        with self.setup.waiting():
            if not self._was_opened:
                await off_loop(self._prepare)
            if not self._openings or _has_ended(self._openings[-1]):
                self._openings.append(asyncio.create_task(self._open()))
            # Shielded, so that `stop` finds whatever a cancelled command was opening.
            return await asyncio.shield(self._openings[-1])

    async def end_processes(self) -> None:
        while self._openings:
            await asyncio.wait([opening := self._openings[-1]])
            if not opening.cancelled() and not opening.exception():
                await opening.result().close()
            if opening in self._openings:
                self._openings.remove(opening)

    def isolation(self) -> Isolation:
        return self._isolation_once_open() if self._was_opened else UNUSED

    def _isolation_once_open(self) -> Isolation:
        limits = self.setup.task.resource_limits
        coverage = {"filesystem": True, "environment": True, "network": not self.setup.network, "processes": True}
        coverage |= {name: False for name, value in limits if value is not None}
        coverage |= {"image": False} if self.setup.image else {}
        coverage |= self.coverage()
        return Isolation(
            sandbox=self.name,
            enforced=[name for name, holds in coverage.items() if holds],
            not_covered=[name for name, holds in coverage.items() if not holds],
        )

    def _prepare(self) -> None:
        """Leaves nothing to clean up, so an interrupt need not wait for a download."""
        with startup_errors(self.name):
            if reason := self.unavailable_reason():
                raise SandboxUnavailable(f"the sandbox {self.name} does not work here: {reason}")
            self.download()

    async def _open(self) -> SandboxInstance:
        with startup_errors(self.name):
            instance = await self.open()
        self._was_opened = True
        return instance


@contextmanager
def startup_errors(name: str) -> Iterator[None]:
    """Makes an `OSError` a `SandboxError`, or it would count against the agent as a program that cannot start."""
    try:
        yield
    except OSError as error:
        raise SandboxError(f"the sandbox {name} cannot start: {exhaustion(error) or error}") from error


def _has_ended(opening: asyncio.Task[SandboxInstance]) -> bool:
    return opening.done() and (opening.cancelled() or bool(opening.exception()) or not opening.result().is_open)


def locked_cache(probe: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`, but the trials that start together wait for one answer."""
    cached: Callable[..., T] = functools.cache(probe)
    lock = threading.Lock()

    def locked(*args: P.args, **kwargs: P.kwargs) -> T:
        with lock:
            return cached(*args, **kwargs)

    return locked
