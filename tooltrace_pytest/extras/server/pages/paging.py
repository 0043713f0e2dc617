"""Long lists, a page at a time."""

from collections.abc import Sequence
from typing import Annotated, Generic, NamedTuple, TypeVar

from fastapi import Query

T = TypeVar("T")
Offset = Annotated[int, Query(ge=0, le=2**31 - 1)]
ROWS = 50


class Page(NamedTuple, Generic[T]):
    rows: Sequence[T]
    previous: int | None
    next: int | None
    """The offsets of the previous and next pages."""


def page_of(rows: Sequence[T], offset: int, size: int = ROWS) -> Page[T]:
    """`rows` start at `offset`, and number more than `size` if there is a next page."""
    return Page(rows[:size], max(0, offset - size) if offset else None, offset + size if len(rows) > size else None)
