"""Declaring a conformance check, its outcomes, and the `Probe` through which it reaches the server."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tooltrace_pytest.extras.probes.findings import Finding, Level, Status, quoted, short_list
from tooltrace_pytest.extras.probes.mcp.eras import EraConnection
from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, STATELESS
from tooltrace_pytest.extras.probes.mcp.session import Reply
from tooltrace_pytest.models.parts import object_in
from tooltrace_pytest.models.replies import Json

_MAX_PAGES = 200
_TIMEOUTS_FOR_A_LIST = 4


class Outcome(Exception):
    """Raised to end a check in any way but a pass."""

    status: Status


class Failed(Outcome):
    status = "failed"


class NotRun(Outcome):
    status = "not_run"


class NotApplicable(Outcome):
    status = "not_applicable"


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def has_text(value: object, *keys: str) -> bool:
    """Whether it is an object with a string under each key."""
    return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in keys)


def expect_none(faults: Iterable[str]) -> None:
    if found := short_list(faults):
        raise Failed(found)


@dataclass
class Probe:
    """The server in one era, and what the checks have learnt of it."""

    era: EraConnection
    unanswered: list[str] = field(default_factory=list)
    tool_replies: dict[str, Reply | None] = field(default_factory=dict)
    """By each allowed tool that has been called. None if no answer came."""
    _listed: dict[str, list[Any] | Outcome] = field(default_factory=dict)

    @property
    def replies(self) -> list[Reply]:
        return [reply for session in self.era.sessions for reply in session.replies]

    async def request(self, method: str, /, **params: Any) -> Reply:
        return await (await self.era.session()).request(method, **params)

    def declares(self, feature: str) -> bool:
        return object_in(self.era.handshake_reply.result, "capabilities").get(feature) is not None

    def skip_unless_declared(self, feature: str) -> None:
        if not self.declares(feature):
            raise NotApplicable(f"it declares no {feature}")

    async def listed(self, feature: str) -> list[Any]:
        """Raises `Failed` if the listing is at fault."""
        self.skip_unless_declared(feature)
        if feature not in self._listed:
            self._listed[feature] = NotRun(f"{feature}/list was not answered")
            try:
                self._listed[feature] = await self.list_uncached(feature)
            except Outcome as outcome:
                self._listed[feature] = outcome
        if isinstance(found := self._listed[feature], Outcome):
            raise found
        return found

    async def tools(self) -> list[Json]:
        try:
            tools = [each for each in await self.listed("tools") if isinstance(each, dict)]
        except Failed:
            raise NotRun("the tools could not be listed") from None
        if not tools:
            raise NotApplicable("it lists no tools")
        return tools

    async def list_uncached(self, feature: str) -> list[Any]:
        items: list[Any] = []
        position: Json = {}
        give_up = time.monotonic() + _TIMEOUTS_FOR_A_LIST * self.era.target.timeout
        for _ in range(_MAX_PAGES):
            reply = await self.request(f"{feature}/list", **position)
            expect(isinstance(reply.result.get(feature), list), f"{feature}/list gave {reply}")
            items += reply.result[feature]
            if not (cursor := reply.result.get("nextCursor")):
                return items
            expect(isinstance(cursor, str), "nextCursor is not a string")
            position = {"cursor": cursor}
            if time.monotonic() > give_up:
                break
        raise NotRun(f"the pages of {feature}/list go on past the probe's limit")


async def expect_listed(probe: Probe, feature: str, *keys: str) -> None:
    """The feature can be listed, and each item has a string under each key."""
    listed = await probe.listed(feature)
    expect_none(f"{quoted(each)} has no {key}" for each in listed for key in keys if not has_text(each, key))


Run = Callable[[Probe], Awaitable[None]]


@dataclass(frozen=True)
class Check:
    run: Run
    level: Level
    page: str
    stateless_page: str | None
    since: str
    until: str
    transport: str | None

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")

    def finding(self, revision: str, status: Status, detail: str | None = None) -> Finding:
        cited = min(max(revision, self.since), self.until)
        page = (cited == STATELESS and self.stateless_page) or self.page
        return Finding(
            check=self.name,
            level=self.level,
            status=status,
            rule=str(self.run.__doc__),
            clause=page if "://" in page else f"https://modelcontextprotocol.io/specification/{cited}/{page}",
            revision=revision,
            detail=detail,
        )


class Checks(list[Check]):
    def add(
        self,
        level: Level,
        page: str,
        stateless_page: str | None = None,
        *,
        since: str = HANDSHAKES[0],
        until: str = STATELESS,
        over: str | None = None,
    ) -> Callable[[Run], Check]:
        """Declare a check. Its docstring is the rule, and `page` is where the specification states it."""

        def declare(run: Run) -> Check:
            self.append(Check(run, level, page, stateless_page, since, until, over))
            return self[-1]

        return declare
