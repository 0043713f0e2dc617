"""Pickled messages over a socket, between a trial's process and its parent."""

import asyncio
import pickle
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

_LENGTH = struct.Struct("!Q")
_CHUNK_BYTES = 2**16


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._buffer = bytearray()
        self._sending = threading.RLock()
        self._stop_listening: Callable[[], object] = lambda: None

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        with self._sending, suppress(ConnectionError):  # The other end's death is noticed by whoever reads.
            self._socket.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self) -> object:
        """Block for one message, and read nothing past it."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def listen(
        self, loop: asyncio.AbstractEventLoop, deliver: Callable[[object], None], on_end: Callable[[], object]
    ) -> None:
        def read() -> None:
            if not self.drain(deliver):
                self._stop_listening()
                on_end()

        descriptor = self._socket.fileno()
        loop.add_reader(descriptor, read)
        self._stop_listening = lambda: loop.remove_reader(descriptor)

    def wait(self, deliver: Callable[[object], None]) -> bool:
        """`drain`, once something has arrived."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        poller.poll()
        return self.drain(deliver)

    def drain(self, deliver: Callable[[object], None]) -> bool:
        """Deliver the whole messages that have arrived. False once the other end has closed."""
        buffer = self._buffer
        try:
            while chunk := self._socket.recv(_CHUNK_BYTES, socket.MSG_DONTWAIT):
                buffer += chunk
                while len(buffer) >= _LENGTH.size and len(buffer) >= (
                    end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
                ):
                    message = pickle.loads(buffer[_LENGTH.size : end])
                    del buffer[:end]
                    deliver(message)
        except BlockingIOError:
            return True
        except ConnectionError:
            pass
        return False

    def close(self) -> None:
        self._stop_listening()
        self._socket.close()

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self._socket.recv(size - len(data))):
                raise EOFError
            data += chunk
        return bytes(data)
