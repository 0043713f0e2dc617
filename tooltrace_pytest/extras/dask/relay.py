"""What runs in a Dask worker: it starts a batch's process, and carries its messages through Dask's queues.

Messages stay bytes here, so that a worker imports neither pytest nor the project.
"""

import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import IO

from distributed import Event, Queue, get_client, get_worker

from tooltrace_pytest.api.text import tail
from tooltrace_pytest.extras.dask.pipes import shut_down
from tooltrace_pytest.results.bundles.redaction import Redactor

CONTROLLER_TIMEOUT_SECONDS = 60
"""A controller that is silent for this long is taken to be gone."""
_MOST_BYTES_AT_ONCE = 4 * 2**20
_PROGRAM = "from tooltrace_pytest.extras.dask.batch import main; main()"


def run_batch(inbox: str, number: int, assignment: bytes) -> None:
    """Each attempt has a name of its own, which is also that of the queue that it listens to."""
    client, attempt, address = get_client(), f"{inbox}-{secrets.token_hex(6)}", get_worker().address
    with (
        closing(Queue(inbox, client=client)) as to_controller,
        closing(Queue(attempt, client=client)) as from_controller,
    ):
        to_controller.put(("began", attempt, number, address))
        try:
            # Checked second: the controller reads its inbox again after it clears this, so it misses no batch.
            if Event(inbox, client=client).is_set():
                _run_process(assignment, attempt, to_controller, from_controller)
        finally:
            to_controller.put(("ended", attempt))


def _run_process(assignment: bytes, attempt: str, to_controller: Queue, from_controller: Queue) -> None:
    ours, theirs = Pipe()
    with tempfile.TemporaryFile() as output, ours:
        with theirs:
            command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())]
            # Not a `ProcessTree`: it stays in the worker's process group, so that it dies with that.
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        listener = threading.Thread(target=_forward_to_process, args=(from_controller, ours), daemon=True)
        with suppress(OSError):  # It has died already, and its output says why.
            ours.send_bytes(assignment)
        listener.start()
        try:
            while frames := _frames_from(ours):
                to_controller.put(("said", attempt, frames))
        finally:
            shut_down(ours, keep_reading=True)
            process.wait()
            from_controller.put(None)
            listener.join()
        if process.returncode:
            raise RuntimeError(f"exit code {process.returncode}: {_last_output(output)}")


def _last_output(output: IO[bytes]) -> str:
    """The end, where a traceback names its cause. It is redacted here, since only this machine knows its secrets."""
    output.seek(max(0, output.tell() - 2**16))
    return tail(" ".join(Redactor().text(output.read().decode(errors="replace")).split()), 250)


def _frames_from(connection: Connection) -> list[bytes]:
    """Wait for one, and add those that are ready. Empty once the process has ended."""
    frames: list[bytes] = []
    with suppress(EOFError, OSError):
        while not frames or (connection.poll() and sum(map(len, frames)) < _MOST_BYTES_AT_ONCE):
            frames.append(connection.recv_bytes())
    return frames


def _forward_to_process(queue: Queue, connection: Connection) -> None:
    with suppress(OSError):  # Also a timeout, and a scheduler that has gone.
        while (frames := queue.get(timeout=CONTROLLER_TIMEOUT_SECONDS)) is not None:
            for frame in frames:
                connection.send_bytes(frame)
    shut_down(connection, keep_reading=True)  # The process then cancels its trials and ends.
