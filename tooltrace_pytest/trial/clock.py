"""Time limits that hold during a step, and that charge a trial only for its own time."""

import asyncio
import math
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from tooltrace_pytest.api.errors import TrialOver
from tooltrace_pytest.host.cpu import monotonic, seconds_waiting_for_cpu
from tooltrace_pytest.host.threads import running_loop

T = TypeVar("T")
_BEAT_SECONDS = 0.1
_STALL_SECONDS = 0.25

acting_clock: ContextVar["Clock | None"] = ContextVar("acting_clock", default=None)
"""The clock of the agent, scorer or hook that is running."""
current_watch: ContextVar["LoopWatch | None"] = ContextVar("current_watch", default=None)
_left_behind: list[asyncio.Task[Any]] = []  # Kept alive, since collecting one would resume it.


class LoopWatch:
    """For the shared loop. No trial is charged while it stands still: between pytest's items, or under load."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.enforcing = True
        self.paused_seconds = 0.0
        self._loop = loop
        self._stalled_seconds = 0.0
        self._last_beat = monotonic()
        self._timer = loop.call_later(_BEAT_SECONDS, self._beat)

    def lost_seconds(self) -> float:
        return self._stalled_seconds + self._current_stall()

    def deadline_changed(self, clock: "Clock") -> None:
        pass

    def close(self) -> None:
        self._timer.cancel()

    def _current_stall(self) -> float:
        gap = monotonic() - self._last_beat
        return gap - _BEAT_SECONDS if gap > _STALL_SECONDS else 0.0

    def _beat(self) -> None:
        self._stalled_seconds += self._current_stall()
        self._last_beat = monotonic()
        self._timer = self._loop.call_later(_BEAT_SECONDS, self._beat)


class InterruptingWatch(LoopWatch):
    """For the user's code, which may block. Once its time is up, a signal raises `TrialOver` in the main thread.

    The code is not charged for waiting its turn on a busy CPU.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, main_thread_is_stuck: Callable[[], bool] = bool) -> None:
        super().__init__(loop)
        self.on_deadline: Callable[[float], None] | None = None
        """Told the seconds left on the nearest limit, whenever they change."""
        self._main_thread_is_stuck = main_thread_is_stuck
        self._clocks: set[Clock] = set()
        self._paused_since: list[float] = []
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._outer = current_watch.set(self)
        if threading.current_thread() is threading.main_thread():
            # Nothing else wants SIGURG, and it is ignored by default. Agents and pytest-timeout use SIGALRM.
            signal.signal(signal.SIGURG, _interrupt_overdue_code)
            threading.Thread(target=self._signal_when_blocked, args=(threading.get_ident(),), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        current_watch.reset(self._outer)
        self._closed.set()
        self.close()

    def lost_seconds(self) -> float:
        pausing = sum(monotonic() - since for since in self._paused_since[:1])
        return self.paused_seconds + pausing + seconds_waiting_for_cpu()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop every clock, from any thread."""
        self._paused_since.append(monotonic())
        self.report_deadline()
        try:
            yield
        finally:
            since = self._paused_since.pop()
            self.paused_seconds += 0 if self._paused_since else monotonic() - since
            self.report_deadline()

    def deadline_changed(self, clock: "Clock") -> None:
        self._clocks.discard(clock) if clock.is_closed else self._clocks.add(clock)
        self.report_deadline()

    def report_deadline(self) -> None:
        if self.on_deadline:
            left = [clock.seconds_left() for clock in list(self._clocks)]
            self.on_deadline(min(left, default=math.inf) if self.enforcing and not self._paused_since else math.inf)

    def _signal_when_blocked(self, main_thread: int) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            is_overdue = self._current_stall() and any(clock.seconds_left() <= 0 for clock in list(self._clocks))
            if self.enforcing and (is_overdue or self._main_thread_is_stuck()):
                signal.pthread_kill(main_thread, signal.SIGURG)


def _interrupt_overdue_code(*_: object) -> None:
    """A signal handler runs in the context of the code that it interrupts."""
    if (clock := acting_clock.get()) and (clock.is_closed or clock.check()):
        raise TrialOver


def _do_nothing() -> None:
    pass


class Clock:
    """Calls `on_expiry` once a trial has used its time."""

    def __init__(self, limit: float, watch: LoopWatch, on_expiry: Callable[[], object]) -> None:
        self.is_closed = False
        self._watch = watch
        self._on_expiry = on_expiry
        self._deadline = self._now() + limit
        self._waits = 0
        self._waiting_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(limit, self._wake)
        watch.deadline_changed(self)

    def seconds_left(self) -> float:
        return math.inf if self._waits else self._deadline - self._now()

    def check(self) -> bool:
        """Whether time is up."""
        expired = self._watch.enforcing and self.seconds_left() <= 0
        if expired:
            self._on_expiry()
        return expired

    def refund(self, seconds: float) -> None:
        self._deadline += seconds
        self._watch.deadline_changed(self)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._waits:
            self._waiting_since = self._now()
        self._waits += 1
        self._watch.deadline_changed(self)
        try:
            yield
        finally:
            if self._waits == 1:  # Refunded first, since another thread may check at any moment.
                self._deadline += self._now() - self._waiting_since
            self._waits -= 1
            self._watch.deadline_changed(self)

    def close(self) -> None:
        self.is_closed = True
        self._timer.cancel()
        self._on_expiry = _do_nothing  # It refers back to the clock's owner, and a cycle waits for the collector.
        self._watch.deadline_changed(self)

    def _now(self) -> float:
        return monotonic() - self._watch.lost_seconds()

    def _wake(self) -> None:
        if not self.check():
            self._timer = self._loop.call_later(max(self._deadline - self._now(), 0.02), self._wake)


@contextmanager
def interruptible(seconds: float, on_expiry: Callable[[], object] = _do_nothing) -> Iterator[None]:
    """Under an `InterruptingWatch`, code in the block that holds up the loop for this long gets a `TimeoutError`."""
    loop = running_loop()
    watch = current_watch.get() if loop else None
    clock = Clock(seconds, watch, on_expiry) if watch else None
    timer = loop.call_later(seconds, on_expiry) if loop and not watch else None
    before = acting_clock.set(clock)
    try:
        yield
    except TrialOver:
        if clock and clock.check():
            raise _too_slow(seconds) from None
        raise
    finally:
        with suppress(ValueError):  # Work that was left behind is closed from another context.
            acting_clock.reset(before)
        if clock:
            clock.close()
        if timer:
            timer.cancel()


async def within(seconds: float, work: Callable[[], Awaitable[T]]) -> T:
    """Raises `TimeoutError` in time, even if the work blocks the loop or ignores its cancellation."""
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()

    def settle(value: object, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((value, error))

    async def watched() -> None:
        try:
            with interruptible(seconds, lambda: settle(None, _too_slow(seconds))):
                settle(await work(), None)
        except asyncio.CancelledError:  # Not by us, if the outcome is still open.
            settle(None, RuntimeError("it was cancelled"))
        except BaseException as error:  # Even `SystemExit`, which would stop the loop.
            settle(None, error)

    task = asyncio.create_task(watched())
    try:
        value, error = await outcome
    finally:
        if task.cancel() and (await asyncio.wait([task], timeout=_STALL_SECONDS))[1]:
            _left_behind.append(task)
    if error:
        raise error
    return value  # type: ignore[no-any-return]


def _too_slow(seconds: float) -> TimeoutError:
    return TimeoutError(f"it took more than {seconds:g} s")
