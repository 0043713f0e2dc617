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

from distributed import Event, Queue, get_client, get_worker

from tooltrace_pytest.extras.dask.pipes import shut_down

CONTROLLER_TIMEOUT_SECONDS = 60
"""A controller that has said nothing for so long is gone."""
_MOST_BYTES_AT_ONCE = 4 * 2**20
_PROGRAM = "from tooltrace_pytest.extras.dask.batch import main; main()"


def run_batch(inbox: str, number: int, assignment: bytes) -> None:
    """Each attempt has a name of its own, which is also that of the queue that it listens to."""
    client, attempt, address = get_client(), f"{inbox}-{secrets.token_hex(6)}", get_worker().address
    with closing(Queue(inbox, client=client)) as up, closing(Queue(attempt, client=client)) as down:
        up.put(("began", attempt, number, address))
        try:
            # Asked second: the controller reads its inbox once more after it clears this, so one of us hears the other.
            if Event(inbox, client=client).is_set():
                _run_process(assignment, attempt, up, down)
        finally:
            up.put(("ended", attempt))


def _run_process(assignment: bytes, attempt: str, up: Queue, down: Queue) -> None:
    ours, theirs = Pipe()
    with tempfile.TemporaryFile() as output, ours:
        with theirs:
            command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())]
            # Not a `ProcessTree`: it stays in the worker's process group, so that it dies with that.
            process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        listener = threading.Thread(target=_forward_to_process, args=(down, ours), daemon=True)
        try:
            ours.send_bytes(assignment)
            listener.start()
            while frames := _frames_from(ours):
                up.put(("said", attempt, frames))
        finally:
            shut_down(ours, keep_reading=True)
            process.wait()
            down.put(None)
            listener.join()
        if process.returncode:
            output.seek(max(0, output.tell() - 2000))
            raise RuntimeError(f"exit code {process.returncode}: {output.read().decode(errors='replace')}")


def _frames_from(connection: Connection) -> list[bytes]:
    """Wait for one, and add those that are ready. None are left once the process has ended."""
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
