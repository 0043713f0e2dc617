"""Looking into JSON-like data, such as a trial's state. Private."""

from collections.abc import Iterable, Mapping
from typing import Any

ABSENT: Any = object()
OUR_STATE = "tooltrace."
"""What the keys that we keep in a trial's state begin with."""


def without_ours(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if not str(key).startswith(OUR_STATE)}


def value_at(value: Any, keys: Iterable[str]) -> Any:
    """Digits index lists, and also find a key that is a number."""
    for key in keys:
        number = int(key) if key.isdecimal() and len(key) < 20 else None
        if isinstance(value, list | tuple) and number is not None and number < len(value):
            value = value[number]
        elif isinstance(value, Mapping):
            value = value.get(key, ABSENT if number is None else value.get(number, ABSENT))
        else:
            return ABSENT
    return value


def same_json(one: Any, other: Any) -> bool:
    """Here 3 equals 3.0, and true does not equal 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
