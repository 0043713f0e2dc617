"""A process's connection to the coordinator: a direct call, or a channel."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.coordinator import INTERRUPTED, Coordinator
from tooltrace_pytest.pytest_plugin.messages import Encoded, Message, decode, encode
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.trial_metrics import TrialMetrics


class CoordinatorClient:
    """Also the `Meter` of the trials that run in this process. Until it is connected, it sends nothing."""

    settings: Settings

    def __init__(self) -> None:
        self.stopped: Stop | None = None
        self.dealt: list[int] | None = None
        """Under xdist, the positions of the items that this worker may start ahead of their turn."""
        self.is_remote = False
        """Whether the results folder is on another machine."""
        self.aborters: dict[int, Callable[[bool], None]] = {}
        """By ticket, how to abort each trial. It is called on any thread, and told whether to hurry."""
        self.send: Callable[[Message], None] = _drop
        self._tickets = itertools.count(1)
        self._admissions: dict[int, asyncio.Future[bool]] = {}
        self._countings: dict[int, asyncio.Future[bool]] = {}
        self._questions: dict[int, SimpleQueue[Any]] = {}
        self._is_cut = False
        self._greeted = threading.Event()
        self._refusal: str | None = None

    def connect(self, coordinator: Coordinator) -> None:
        self.settings = coordinator.settings
        self.send = lambda message: coordinator.receive("main", self._deliver, message)

    def connect_by(self, channel: Any, own_checkout: Path | None) -> None:
        """`own_checkout` is the project's root on a machine that shares no disk with the controller."""

        def send(message: Message) -> None:
            with suppress(OSError):  # The controller is gone; the end marker stops us.
                channel.send(encode(message))

        def receive(encoded: Encoded | None) -> None:
            self._deliver(decode(encoded)) if encoded else self._cut()

        self.send = send
        channel.setcallback(receive, endmarker=None)
        send(messages.Hello())
        self._greeted.wait()
        if not hasattr(self, "settings"):
            raise UsageError(self._refusal or "the controller went away")
        if own_checkout:
            self.settings, self.is_remote = self.settings.moved_to(own_checkout), True

    def disconnect(self) -> None:
        """In a forked process, whose channel is its parent's."""
        self.send, self._is_cut = _drop, True

    def note(self, text: str) -> None:
        self.send(messages.Note(printable(text)))

    def stop(self, stop: Stop) -> None:
        self.send(messages.Stopped(stop))

    def stop_with_pytest(self) -> None:
        self.stop(Stop(reason="maxfail", message="pytest stopped early"))

    def new_ticket(self) -> int:
        return next(self._tickets)

    def ask(self, question: messages.Question) -> Any:
        """Block until the coordinator answers. None if the sweep stops instead."""
        answers = self._questions[question.ticket] = SimpleQueue()
        try:
            self.send(question)
            return None if self._is_cut else answers.get()
        finally:
            del self._questions[question.ticket]

    def kept(self, wanted: Sequence[tuple[Entry, Sequence[int]]]) -> list[dict[int, TrialMetrics]]:
        """For each entry, those of its trials that were measured before."""
        answer = self.ask(messages.AskKept(self.new_ticket(), [(entry.key, list(each)) for entry, each in wanted]))
        return answer.trials if answer else [{} for _ in wanted]

    async def admit(self, request: messages.MayStart | messages.MayContinue) -> bool:
        """Wait for the coordinator's leave. False once the sweep has stopped."""
        answer = self._admissions[request.ticket] = asyncio.get_running_loop().create_future()
        try:
            if not self.stopped:
                self.send(request)
                await answer
        finally:
            del self._admissions[request.ticket]
        return not self.stopped

    def will_count(self, ticket: int) -> asyncio.Future[bool]:
        """For a trial in its own process. Call before sending `Finished`."""
        answer = self._countings[ticket] = asyncio.get_running_loop().create_future()
        if self._is_cut:
            answer.set_result(True)
        return answer

    def spend(self, usd: float) -> None:
        self.send(messages.Spent(usd))

    def settle_blocking(self) -> None:
        """Nothing can be heard while the shared loop is held up, which code that runs on it must not do."""

    async def settle(self) -> None:
        await self.admit(messages.MayContinue(self.new_ticket()))

    def _deliver(self, message: Message) -> None:
        match message:
            case messages.Go(ticket) if answer := self._admissions.get(ticket):
                _wake(answer, True)
            case messages.Counted(ticket, counts) if answer := self._countings.pop(ticket, None):
                _wake(answer, counts)
            case messages.Cancel(ticket) if abort := self.aborters.get(ticket):
                abort(True)
            case messages.Stopped(stop):
                self.stopped = stop
                for abort in list(self.aborters.values()):
                    abort(stop.reason != "budget")
                for answer in list(self._admissions.values()):
                    _wake(answer, False)
                self._greeted.set()
            case (
                messages.Kept(ticket)
                | messages.Ruled(ticket)
                | messages.RecordingCopy(ticket)
                | messages.BundleCopy(ticket)
                | messages.Unanswered(ticket)
            ):
                self._questions[ticket].put(None if isinstance(message, messages.Unanswered) else message)
            case messages.Dealt(positions):
                self.dealt = [*(self.dealt or ()), *positions]
            case messages.Welcome(settings):
                self.settings = settings
                self._greeted.set()
            case messages.Refused(reason):
                self._refusal = reason
                self._greeted.set()

    def _cut(self) -> None:
        self._is_cut = True
        self._deliver(messages.Stopped(INTERRUPTED))
        for answers in list(self._questions.values()):
            answers.put(None)
        for answer in list(self._countings.values()):
            _wake(answer, True)


def _drop(message: Message) -> None:
    pass


def _wake(answer: asyncio.Future[bool], value: bool) -> None:
    def wake() -> None:
        if not answer.done():
            answer.set_result(value)

    loop = answer.get_loop()
    with suppress(RuntimeError):  # Its loop has closed.
        wake() if running_loop() is loop else loop.call_soon_threadsafe(wake)
