"""A request that goes out untouched. If it is a model call that we cannot read, an outage is noted all the same."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tooltrace_pytest.trial.crashes import is_unavailable, status_of

T = TypeVar("T")


class UnreadCall:
    """`on_end` gets the evidence of an outage, or None if the server answered."""

    def __init__(self, on_end: Callable[[str | None], None] | None = None) -> None:
        self._on_end = on_end

    def send(self, request: Callable[[], T]) -> T:
        with self.watching():
            return self._answered(request())

    async def asend(self, request: Callable[[], Awaitable[T]]) -> T:
        with self.watching():
            return self._answered(await request())

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if status_of(error):
                self._answered(error)
            elif self._on_end:
                self._on_end(f"no reply: {type(error).__name__}")  # Its text may quote a key.
            raise

    def _answered(self, response: T) -> T:
        if self._on_end:
            self._on_end(f"HTTP {status}" if is_unavailable(status := status_of(response)) else None)
        return response
