"""The event loop that trials run on. It turns only while pytest waits for it."""

import asyncio
import contextvars
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from tooltrace_pytest.host.cpu import monotonic
from tooltrace_pytest.host.threads import DaemonExecutor, off_loop, run_into, running_loop
from tooltrace_pytest.trial.clock import LoopWatch

T = TypeVar("T")

lent_main_thread: contextvars.ContextVar["TrialLoop | None"] = contextvars.ContextVar("lent_main_thread", default=None)
"""Set for a trial that has the main thread to itself."""


class TrialLoop:
    """Never installed as the thread's current loop, so other plugins' loops are left alone.

    The thread that drives it can run a plain function, while a second thread turns the loop.
    """

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.time = monotonic  # type: ignore[method-assign]
        self.loop.set_default_executor(DaemonExecutor())
        self.watch = LoopWatch(self.loop)
        self._thread = threading.get_ident()
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_free = True
        self._is_waiting = False
        self._lock = threading.Lock()
        self._abandoned: set[Future[Any]] = set()

    def drive(self, work: Awaitable[T]) -> T:
        future = asyncio.ensure_future(work, loop=self.loop)
        future.add_done_callback(self._stop)
        with _relaying_interrupts(self.loop):
            while not future.done():  # Work that was interrupted stops the loop too, whenever it ends.
                self.loop.run_forever()
                self._run_calls()
        return future.result()

    async def call_on_own_thread(self, function: Callable[[], T]) -> T:
        """On the driving thread if that is free, else in a new one: queueing could deadlock."""
        outcome: Future[T] = Future()
        with self._lock:
            if is_free := self._is_free:
                self._is_free = False
                outcome.set_running_or_notify_cancel()
                self._calls.put(partial(self._call, partial(contextvars.copy_context().run, function), outcome))
                if not self._is_waiting:
                    self.loop.stop()
        if not is_free:
            return await off_loop(function)
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            self._abandoned.add(outcome)
            raise

    def wait_for(self, start: Callable[[], Future[T]]) -> T:
        """From a plain function. On the driving thread, it runs the plain functions that the work needs."""
        if threading.get_ident() != self._thread or running_loop():
            return start().result()
        was_waiting, self._is_waiting, self._is_free = self._is_waiting, True, True
        try:
            (future := start()).add_done_callback(lambda _: self._calls.put(None))
            while True:
                with self._lock:
                    if future.done() and self._calls.empty():
                        self._is_free = False
                        return future.result()
                if call := self._calls.get():
                    call()
        finally:
            self._is_waiting, self._is_free = was_waiting, False

    def is_stuck(self) -> bool:
        """Whether the driving thread is still in a function that nothing waits for."""
        return not all(each.done() for each in list(self._abandoned))

    def close(self) -> None:
        """Unlike `asyncio.run`, do not wait long for what an agent left running."""
        if leftovers := [task for task in asyncio.all_tasks(self.loop) if task.cancel()]:
            self.drive(asyncio.wait(leftovers, timeout=1))
        self.watch.close()
        self.loop.close()

    def _call(self, function: Callable[[], T], outcome: Future[T]) -> None:
        """The loop is back on this thread before the caller hears, so that `async` code goes on here."""

        def call() -> T:
            try:
                with nullcontext() if self._is_waiting else self._turning_elsewhere():
                    return function()
            finally:
                self._is_free = True

        run_into(outcome, call)

    def _run_calls(self) -> None:
        while not self._calls.empty():
            if call := self._calls.get():
                call()

    @contextmanager
    def _turning_elsewhere(self) -> Iterator[None]:
        is_wanted_back = threading.Event()

        def turn() -> None:
            while not is_wanted_back.is_set():
                with suppress(KeyboardInterrupt):  # `drive` raises it.
                    self.loop.run_forever()

        (thread := threading.Thread(target=turn, daemon=True)).start()
        try:
            yield
        finally:
            is_wanted_back.set()
            self.loop.call_soon_threadsafe(self.loop.stop)
            thread.join()

    def _stop(self, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            future.exception()  # Otherwise asyncio would print that of interrupted work.
        self.loop.stop()


def next_stage() -> Awaitable[None]:
    """Let the other trials catch up. A short stretch of code, run for many in a row, stays in the CPU's caches."""
    return asyncio.sleep(0)


async def call_plain(function: Callable[[], T]) -> T:
    """Run a plain function of the user's without holding up the loop."""
    loop = lent_main_thread.get()
    return await (loop.call_on_own_thread(function) if loop and loop.loop is running_loop() else off_loop(function))


def wait_in_plain(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Run `work` on the loop, and block the plain function that asks for it."""
    start, lender = partial(asyncio.run_coroutine_threadsafe, work, loop), lent_main_thread.get()
    return lender.wait_for(start) if lender else start().result()


@contextmanager
def _relaying_interrupts(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """A `KeyboardInterrupt` lands in whichever trial is running, which may catch it. So the loop raises it again."""
    repeats: list[asyncio.Handle] = []

    def relay(handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            repeats.append(loop.call_soon_threadsafe(_interrupt))
            raise

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    try:
        for number, handler in handlers.items():
            signal.signal(number, partial(relay, handler))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for repeat in repeats:
            repeat.cancel()
    if repeats:
        _interrupt()


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt
