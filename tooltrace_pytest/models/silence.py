"""Keeping a hung server from using up an agent's time limit."""

import asyncio
import contextvars
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from tooltrace_pytest.models.client import Caller

SUSPECT_AFTER_SECONDS = 10.0
# So that one caller's overlapping requests do not charge the same seconds twice.
_charged_until: "WeakKeyDictionary[Caller, float]" = WeakKeyDictionary()


class SilenceTimer:
    """One for all of a client's requests. Nearly all are answered in time, and so never need a timer of their own."""

    def __init__(self) -> None:
        self._silent_since: dict[SilenceWatch, float] = {}
        """The longest silent comes first."""
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def start(self, watch: "SilenceWatch") -> None:
        self._silent_since[watch] = self._loop.time()
        if not self._timer:
            self._timer = self._loop.call_later(SUSPECT_AFTER_SECONDS, self._wake, context=contextvars.Context())

    def cancel(self, watch: "SilenceWatch") -> None:
        self._silent_since.pop(watch, None)

    def _wake(self) -> None:
        self._timer = None
        for watch, since in list(self._silent_since.items()):
            if since + SUSPECT_AFTER_SECONDS > self._loop.time():
                self._timer = self._loop.call_at(since + SUSPECT_AFTER_SECONDS, self._wake)
                return
            self.cancel(watch)
            watch.stop_clock()


class SilenceWatch:
    """Stops the caller's clock while one request is long silent, since a thinking model and a hung server look alike.

    If the reply comes after all, `charge` gives the time to the agent.
    """

    def __init__(self, caller: "Caller", timer: SilenceTimer) -> None:
        self.uncharged_seconds = 0.0
        self._caller = caller
        self._timer = timer
        self._stopped: tuple[float, ExitStack] | None = None
        timer.start(self)

    def heard(self) -> None:
        """Part of the reply has arrived."""
        self.close()
        self._timer.start(self)

    def close(self) -> None:
        self._timer.cancel(self)
        if self._stopped:
            (since, waiting), self._stopped = self._stopped, None
            self.uncharged_seconds += time.perf_counter() - since
            waiting.close()

    def charge(self) -> None:
        """After `close`. Raises `TrialOver` if the reply has come too late."""
        if self.uncharged_seconds:
            now = time.perf_counter()
            seconds = min(self.uncharged_seconds, now - _charged_until.get(self._caller, -self.uncharged_seconds))
            _charged_until[self._caller] = now
            self._caller.refund(-seconds)
            self._caller.record("slow_reply", silent_seconds=round(self.uncharged_seconds + SUSPECT_AFTER_SECONDS, 3))

    def stop_clock(self) -> None:
        (waiting := ExitStack()).enter_context(self._caller.waiting())
        self._stopped = time.perf_counter(), waiting
