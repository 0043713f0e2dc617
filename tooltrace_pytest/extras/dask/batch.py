"""A program: the pytest process that runs one batch in a worker's checkout. `relay.py` starts it."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import execnet

from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.dask.pipes import shut_down
from tooltrace_pytest.pytest_plugin.coordinator import INTERRUPTED, fatal
from tooltrace_pytest.pytest_plugin.launch import require_valid_tasks, run_pytest
from tooltrace_pytest.pytest_plugin.messages import Encoded, Stopped, encode
from tooltrace_pytest.pytest_plugin.trial_filter import TrialFilter
from tooltrace_pytest.results.bundles.plans import Entry

_INTERRUPTED = encode(Stopped(INTERRUPTED))


class _Channel:
    """The part of an execnet channel that `CoordinatorClient` uses."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self.is_disconnected = False

    def send(self, message: Encoded) -> None:
        if message == _INTERRUPTED:
            self._disconnect()  # This machine is going away. The sweep goes on without it.
            return
        with self._sending, suppress(OSError):  # The relay is gone, which `listen` finds too.
            self._connection.send_bytes(execnet.dumps(message))

    def _disconnect(self) -> None:
        """The trials that are cancelled from here on go unreported, and so are run again."""
        self.is_disconnected = True
        shut_down(self._connection, keep_reading=False)

    def receive(self) -> Any:
        return execnet.loads(self._connection.recv_bytes())

    def setcallback(self, deliver: Callable[[Encoded | None], None], endmarker: None) -> None:
        def listen() -> None:
            with suppress(EOFError, OSError):
                while True:
                    deliver(self.receive())
            self._disconnect()
            deliver(endmarker)

        threading.Thread(target=listen, daemon=True).start()


class Assignment(TrialFilter):
    """Limits this process to the trials of its batch."""

    def __init__(self, channel: _Channel, trials: dict[str, list[int]]) -> None:
        self.channel = channel
        self._trials = trials

    def indices(self, entry: Entry) -> Sequence[int]:
        return self._trials.get(entry.key, ())


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)  # An agent's stray child would keep the socket open after we end.
    channel = _Channel(Connection(descriptor))
    version, options, trials = channel.receive()
    try:
        if version != FRAMEWORK_VERSION:
            raise UsageError(f"it has tooltrace-pytest {FRAMEWORK_VERSION}, and the sweep needs {version}")
        require_valid_tasks(run_pytest(options, ["--numprocesses=0"], plugins=[Assignment(channel, trials)]))
    except ToolTraceError as error:
        channel.send(encode(Stopped(fatal(error, f"on a Dask worker: {error}"))))
    except KeyboardInterrupt:
        channel.is_disconnected = True
    if channel.is_disconnected:
        sys.exit("interrupted")  # If the sweep goes on, Dask runs the rest of the batch again.
