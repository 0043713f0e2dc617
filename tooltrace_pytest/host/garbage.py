"""Keeping Python's cycle collector off the hot path. At its defaults it takes a sixth of a sweep's CPU."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel

_YOUNG_OBJECTS = 150_000  # More than 100 trials in flight hold, or each wave of them would be scanned.
_BYTES_BETWEEN_COLLECTIONS = 8 * 2**20
_uncollected_bytes = 0


def collect_less_often() -> Callable[[], None]:
    """Returns a function that restores the thresholds."""
    before = gc.get_threshold()
    if before[0]:  # 0 means that the user has switched it off.
        gc.set_threshold(max(before[0], _YOUNG_OBJECTS), *before[1:])
    return lambda: gc.set_threshold(*before)


@contextmanager
def loading_for_good() -> Iterator[None]:
    """For imports, in which a collection would go through everything and find next to nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        keep_what_is_loaded()
        if was_enabled:
            gc.enable()


def keep_what_is_loaded() -> None:
    """Spare the collector the modules and items so far, which live as long as the process."""
    gc.freeze()


def share_field_names(*models: "BaseModel") -> None:
    """Each model has a set of the fields that it was given, which can be half of its size. Equal sets become one.

    Assigning to a field then counts as giving it to them all, which only `exclude_unset` can tell.
    """
    for model in models:
        object.__setattr__(model, "__pydantic_fields_set__", _one_set(type(model), frozenset(model.model_fields_set)))


@lru_cache(maxsize=256)
def _one_set(kind: type, names: frozenset[str]) -> set[str]:
    return set(names)


def let_go_of(size: int) -> None:
    """The collector counts objects, so left to itself it would let a few huge texts in cycles pile up."""
    global _uncollected_bytes
    _uncollected_bytes += size
    if _uncollected_bytes > _BYTES_BETWEEN_COLLECTIONS and gc.isenabled():
        _uncollected_bytes = 0
        gc.collect()
