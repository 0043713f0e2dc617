"""What one trial knows of the agent's own tools: which are mocked, and which were called."""

import asyncio
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.host.threads import in_thread

CURE = "mark the agent's tools with @traced, or give them to a framework that docs/existing-agents.md lists"


class Mock:
    """Gives each reply in turn, and the last one from then on."""

    def __init__(self, replies: Sequence[object]) -> None:
        self._replies: Iterator[Any] = itertools.chain(replies, itertools.repeat(replies[-1]))

    def reply(self, args: dict[str, Any]) -> Any:
        value = self._next(args)
        return in_thread(asyncio.run, value).result() if inspect.iscoroutine(value) else value

    async def areply(self, args: dict[str, Any]) -> Any:
        value = self._next(args)
        return await value if inspect.isawaitable(value) else value

    def _next(self, args: dict[str, Any]) -> Any:
        reply = next(self._replies)
        if isinstance(reply, BaseException) or (isinstance(reply, type) and issubclass(reply, BaseException)):
            raise reply
        return reply(**args) if callable(reply) else reply


class OwnTools:
    def __init__(self) -> None:
        self.mocks: dict[str, Mock] = {}
        self.dispatched: defaultdict[str, int] = defaultdict(int)
        """The calls that came through us. The trace may hold more, which were only seen in a model's reply."""
        self.last_answer: ToolCall | None = None
        self.is_bridged = False
        """A client has reached the task's tools over MCP."""

    def note_bridge(self) -> None:
        self.is_bridged = True


def is_same_tool(told: str, real: str) -> bool:
    """MCP clients put the server's name first, and replace the characters that a provider would refuse."""
    told, real = (re.sub("[^A-Za-z0-9]", "_", name) for name in (told, real))
    return told == real or told.endswith(f"_{real}")
