"""The socket between a Dask worker's relay and its batch's process."""

import os
import socket
from contextlib import suppress
from multiprocessing.connection import Connection


def shut_down(connection: Connection, *, keep_reading: bool) -> None:
    """Unlike closing, it wakes a thread that is reading, and the other end sees it at once."""
    with suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as copy:
        copy.shutdown(socket.SHUT_WR if keep_reading else socket.SHUT_RDWR)
