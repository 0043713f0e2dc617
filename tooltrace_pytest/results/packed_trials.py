"""A task's finished trials by column, in a fraction of the memory that they take as rows."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from itertools import repeat
from operator import itemgetter
from typing import Any

from tooltrace_pytest.results.trial_metrics import TrialMetrics

FEWEST_WORTH_PACKING = 16
_POSITIONS = {field: position for position, field in enumerate(TrialMetrics._fields)}


class PackedTrials(Mapping[int, TrialMetrics]):
    """By index, from 0. A field that is alike in all of them is held once."""

    __slots__ = ("_count", "_first", "_varying")

    def __init__(self, trials: Sequence[TrialMetrics]) -> None:
        self._count, self._first = len(trials), trials[0]
        self._varying: dict[int, Sequence[Any] | _Thousandths] = {}
        for position, values in enumerate(zip(*trials, strict=True)):
            kinds = set(map(type, values))  # To keep 0 apart from 0.0.
            if len(kinds) > 1 or values.count(values[0]) < len(values):
                self._varying[position] = _compact(values, kinds)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._count))

    def __getitem__(self, index: int) -> TrialMetrics:
        if not 0 <= index < self._count:
            raise KeyError(index)
        row = list(self._first)
        for position, values in self._varying.items():
            row[position] = values[index]
        return TrialMetrics._make(row)

    def values(self) -> "_Rows":
        return _Rows(self)

    def at_position(self, position: int) -> Iterable[Any]:
        return self._varying.get(position) or repeat(self._first[position], self._count)


class _Rows(ValuesView[TrialMetrics]):
    def __init__(self, packed: PackedTrials) -> None:
        super().__init__(packed)
        self.packed = packed

    def __iter__(self) -> Iterator[TrialMetrics]:
        return map(TrialMetrics._make, zip(*map(self.packed.at_position, _POSITIONS.values()), strict=True))


def column(trials: Iterable[TrialMetrics], field: str) -> Iterable[Any]:
    """One field of each. Packed trials are not unpacked for it."""
    position = _POSITIONS[field]
    return trials.packed.at_position(position) if type(trials) is _Rows else map(itemgetter(position), trials)


class _Thousandths:
    """Times are stored to three decimals, which fit in half of a float."""

    __slots__ = ("_counts",)

    def __init__(self, values: Iterable[float]) -> None:
        self._counts = array("I", [round(value * 1000) for value in values])

    def __getitem__(self, index: int) -> float:
        return self._counts[index] / 1000

    def __iter__(self) -> Iterator[float]:
        return (count / 1000 for count in self._counts)


def _compact(values: tuple[Any, ...], kinds: set[type]) -> Sequence[Any] | _Thousandths:
    if kinds == {float}:
        fits = all(0 < value < 4e6 and round(value * 1000) / 1000 == value for value in values)
        return _Thousandths(values) if fits else array("d", values)
    if kinds == {int} and 0 <= min(values) <= max(values) < 2**32:
        return array("I", values)
    return values
