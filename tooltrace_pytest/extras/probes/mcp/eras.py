"""Connecting to a server in each era of MCP that it supports: with a handshake, and stateless."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, STATELESS
from tooltrace_pytest.extras.probes.mcp.session import Reply, Session, connect
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import Unanswered
from tooltrace_pytest.extras.probes.network import PrivateAddress, Unreachable

T = TypeVar("T")
_MAX_FAILURES = 3


class RevisionDeclined(Exception):
    """The server does not speak the revision that it was asked for."""


def is_discovery(reply: Reply) -> bool:
    """Some older servers answer any method with an empty result."""
    return bool(reply.result.keys() & {"supportedVersions", "resultType"})


def speaks_stateless(reply: Reply) -> bool:
    listed = reply.result.get("supportedVersions")
    return is_discovery(reply) and not (listed and isinstance(listed, list) and STATELESS not in listed)


class EraConnection:
    """A server in one revision. After a crash or a hang it is connected anew, a few times at most."""

    def __init__(self, target: Target, asked: str) -> None:
        self.target = target
        self.sessions: list[Session] = []
        self.failures: list[str] = []
        self._asked = asked
        self._stack = AsyncExitStack()
        self._is_open = False

    @property
    def revision(self) -> str:
        return self.sessions[0].revision

    @property
    def handshake_reply(self) -> Reply:
        return self.sessions[0].replies[0]

    async def open(self) -> None:
        stateless = self._asked == STATELESS
        session = await self._stack.enter_async_context(connect(self.target, self._asked, stateless=stateless))
        reply = await session.handshake()
        if not (speaks_stateless(reply) if stateless else reply.succeeded):
            raise RevisionDeclined(str(reply))
        await session.send_initialized()
        self.sessions.append(session)
        self._is_open = True

    async def session(self) -> Session:
        """The open session, reconnected if need be. Raises `Unreachable` after too many failures."""
        while not self._is_open:
            if len(self.failures) >= _MAX_FAILURES:
                raise Unreachable(f"given up after {_MAX_FAILURES} failures, the last being: {self.failures[-1]}")
            try:
                await self.open()
            except (RevisionDeclined, Unanswered, Unreachable) as error:
                await self.drop(error)
        return self.sessions[-1]

    async def drop(self, failure: Exception) -> None:
        """Close the session, and count a failure."""
        self.failures.append(str(failure))
        await self.aclose()

    async def aclose(self) -> None:
        self._is_open = False
        await self._stack.aclose()


@dataclass
class EraResults(Generic[T]):
    results: dict[str, T] = field(default_factory=dict)
    not_spoken: dict[str, str] = field(default_factory=dict)

    def why_not_spoken(self) -> str:
        newest = list(self.not_spoken.items())[:2]
        return "; ".join(f"{'server/discover' if each == STATELESS else 'initialize'}: {why}" for each, why in newest)


async def in_each_era(
    target: Target, work: Callable[[EraConnection], Awaitable[T]], only: str | None = None
) -> EraResults[T]:
    """Do `work` in the newest revision of each era, one after the other, since two copies of a server may clash.

    Raises `Unreachable` if the server could not be reached in any.
    """
    eras = EraResults[T]()
    unreachable = None
    for asked in [only] if only else [STATELESS, *reversed(HANDSHAKES)]:
        async with aclosing(EraConnection(target, asked)) as era:
            try:
                await era.open()
            except PrivateAddress:
                raise
            except (RevisionDeclined, Unanswered, Unreachable) as error:
                eras.not_spoken[asked] = target.redacted(str(error))
                unreachable = eras.not_spoken[asked] if isinstance(error, Unreachable) else None
                # The specification's own example refuses a revision where it should offer another.
                try_older = isinstance(error, RevisionDeclined) and not eras.results
            else:
                eras.results[era.revision] = await work(era)
                try_older = False
        if asked != STATELESS and not try_older:
            break
    if unreachable and not eras.results:
        raise Unreachable(f"{target.label} could not be checked: {unreachable}")
    return eras
