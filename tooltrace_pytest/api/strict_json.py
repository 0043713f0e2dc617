"""Refusing what Python's JSON reader lets through: numbers that are not finite, and repeated keys."""

import json
import math
from collections import Counter
from typing import Any


class RepeatedKey(ValueError):
    pass


def finite_number(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal} is not a finite number")
    return number


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. Readers disagree on which of two values counts, so neither does."""
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(f"the key {key!r} is given twice")
    return members


STRICT_JSON = json.JSONDecoder(parse_constant=finite_number, parse_float=finite_number)
"""It allows repeated keys, as the programs that a model's call or a server's reply is meant for do."""
