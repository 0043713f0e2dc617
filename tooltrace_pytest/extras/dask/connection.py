"""The controller's end of Dask: it submits batches, and passes their messages to and from the coordinator."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import execnet
from distributed import Client, Event, Future, Queue

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.extras.dask.relay import CONTROLLER_TIMEOUT_SECONDS, run_batch
from tooltrace_pytest.pytest_plugin.coordinator import Coordinator
from tooltrace_pytest.pytest_plugin.messages import Message, Skipped, decode, encode
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.results.stops import Stop

_RETRIES = 2
_PAUSE_SECONDS = 0.01
_WORKER_CHECK_SECONDS = 1


Indices = dict[str, list[int]]
"""Trials, by the key of their entry."""


@dataclass(frozen=True, slots=True)
class BatchInput:
    assignment: bytes
    """The first message to the batch's process: our version, its options and its trials."""
    settings: Settings


@dataclass(slots=True)
class _Batch:
    trials: Indices
    settings: Settings
    skipped: set[str] = field(default_factory=set)
    """The entries that its latest attempt skipped."""
    suspects: set[str] = field(default_factory=set)
    """The entries that had trials in flight when its latest attempt ended."""


@dataclass(slots=True)
class _Attempt:
    """One run of a batch on a worker. Dask may retry a batch."""

    batch_number: int
    worker_address: str
    queue: Queue
    unsent: list[bytes] = field(default_factory=list)
    last_sent: float = 0


class DaskConnection:
    """One thread sends and receives, so no message of an attempt is handled after it has been dropped."""

    def __init__(self, address: str, coordinator: Coordinator, input_of: Callable[[Indices], BatchInput]) -> None:
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler answers at {address}: {one_line(str(error), 200)}") from None
        self._coordinator = coordinator
        self._inbox = Queue(f"tooltrace-{secrets.token_hex(6)}", client=self._client)
        self._accepting = Event(self._inbox.name, client=self._client)
        """Set while a batch that starts should run."""
        self._input_of = input_of
        self._batches: list[_Batch] = []
        self._not_skipped: set[str] = set()
        self._skipped: set[str] = set()
        self._futures: dict[int, Future] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.finished = threading.Event()

    @property
    def worker_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def start(self, batches: Iterable[Indices]) -> None:
        self._accepting.set()
        for trials in batches:
            self._submit(trials)
        self._thread.start()

    def _submit(self, trials: Indices) -> None:
        number, given, inbox = len(self._batches), self._input_of(trials), self._inbox.name
        self._batches.append(_Batch(trials, given.settings))
        how: dict[str, Any] = {"key": f"{inbox}-{number}", "priority": -number, "retries": _RETRIES}
        self._futures[number] = self._client.submit(run_batch, inbox, number, given.assignment, **how)

    def close(self) -> None:
        try:
            if self._thread.is_alive():
                self.finished.wait()
        finally:
            self._inbox.close()
            self._client.close()

    def _run(self) -> None:
        try:
            next_check = time.monotonic()
            while self._futures or self._attempts:
                # Before the inbox is read, since a batch has sent everything by the time that it is done.
                done = [number for number, future in self._futures.items() if future.done()]
                if stopping := bool(self._coordinator.stopped):
                    self._accepting.clear()
                self._poll_inbox()
                for number in done:
                    self._finish(number)
                if time.monotonic() > next_check:
                    self._drop_lost_workers()
                    next_check = time.monotonic() + _WORKER_CHECK_SECONDS
                if stopping:
                    self._cancel_unstarted_batches()
                self._send_queued()
            self._accepting.clear()  # The scheduler keeps an event for as long as it is set.
        except Exception as error:
            message = f"the Dask cluster was lost: {one_line(repr(error), 200)}; resume the sweep once it is back"
            self._coordinator.stop(Stop(reason="fatal", message=message))
        finally:
            self.finished.set()

    def _poll_inbox(self) -> None:
        """By polling, since the scheduler logs a traceback for every wait that times out."""
        events = self._inbox.get(batch=True)
        for event in events:
            self._handle_event(*event)
        if not events:
            time.sleep(_PAUSE_SECONDS)

    def _handle_event(self, kind: str, name: str, *details: Any) -> None:
        if kind == "began":
            number, address = details
            for earlier in [name for name, attempt in self._attempts.items() if attempt.batch_number == number]:
                self._drop(earlier)
            self._batches[number].skipped.clear()
            self._attempts[name] = _Attempt(number, address, Queue(name, client=self._client))
        elif kind == "said" and (attempt := self._attempts.get(name)):
            batch = self._batches[attempt.batch_number]
            for frame in details[0]:
                encoded: Any = execnet.loads(frame)
                if isinstance(message := decode(encoded), Skipped):
                    batch.skipped.add(message.key)
                    self._skipped.add(message.key)
                self._coordinator.receive(name, partial(self._queue_message, attempt), message, batch.settings)
        elif kind == "ended" and name in self._attempts:
            self._drop(name)

    def _queue_message(self, attempt: _Attempt, message: Message) -> None:
        with self._lock:
            attempt.unsent.append(execnet.dumps(encode(message)))

    def _send_queued(self) -> None:
        for attempt in self._attempts.values():
            with self._lock:
                frames, attempt.unsent = attempt.unsent, []
            if frames or time.monotonic() - attempt.last_sent > CONTROLLER_TIMEOUT_SECONDS / 6:
                attempt.queue.put(frames)
                attempt.last_sent = time.monotonic()

    def _drop(self, name: str) -> None:
        attempt, in_flight = self._attempts.pop(name), self._coordinator.lose(name)
        attempt.queue.close()
        self._batches[attempt.batch_number].suspects = set(in_flight)
        if in_flight:
            note = f"a Dask worker was lost with {counted(len(in_flight), 'trial')} in flight; its batch was retried"
            self._coordinator.note(note)

    def _drop_lost_workers(self) -> None:
        """Their concurrency slots must be freed now: the retry may wait behind batches that need them."""
        present = self._client.nthreads()
        for name in list(self._attempts):
            if self._attempts[name].worker_address not in present:
                self._drop(name)

    def _finish(self, number: int) -> None:
        future, batch = self._futures.pop(number), self._batches[number]
        if future.status == "cancelled":
            raise ConnectionError("a batch was cancelled")
        if future.status != "error":
            self._stop_if_skips_differ(batch)
        elif batch.suspects and len(batch.trials) > 1 and not self._coordinator.stopped:
            self._split(batch)
        else:
            what = self._task_of(*batch.trials) if len(batch.trials) == 1 else counted(len(batch.trials), "task")
            cause = one_line(str(future.exception()), 300)
            self._coordinator.note(f"Dask gave up a batch of {what}: {cause}")

    def _split(self, batch: _Batch) -> None:
        """Each suspect runs alone, so that a task that kills its process costs no other task its trials."""
        if rest := {key: indices for key, indices in batch.trials.items() if key not in batch.suspects}:
            self._submit(rest)
        for key in sorted(batch.suspects):
            self._submit({key: batch.trials[key]})

    def _stop_if_skips_differ(self, batch: _Batch) -> None:
        """A skip takes the whole task out of the totals, and would hide its failures on another worker."""
        self._not_skipped |= batch.trials.keys() - batch.skipped
        if key := min(self._skipped & self._not_skipped, default=None):
            reason = self._coordinator.folder.why_skipped(key)
            message = f"the workers differ: {self._task_of(key)} ran on one, and another skipped it ({reason})"
            self._coordinator.stop(Stop(reason="fatal", message=message, exit_code=TaskError.exit_code))

    def _task_of(self, key: str) -> str:
        return self._coordinator.folder.entries[key].task_id

    def _cancel_unstarted_batches(self) -> None:
        running = {attempt.batch_number for attempt in self._attempts.values()}
        if waiting := [self._futures.pop(number) for number in self._futures.keys() - running]:
            self._client.cancel(waiting)
