"""95% intervals, and plain summaries of a sample. Each is None where the sample cannot support it."""

from array import array
from collections.abc import Iterable, Sequence
from heapq import merge
from itertools import islice
from math import fsum, sqrt

from tooltrace_pytest.results.stats.distributions import t_critical

Z_95 = 1.959963984540054
_PART = 4096


def wilson(passed: int, measured: int) -> tuple[float, float] | None:
    """Wilson's score interval for a rate."""
    if not measured:
        return None
    centre = (passed + Z_95**2 / 2) / (measured + Z_95**2)
    spread = Z_95 * sqrt(passed * (measured - passed) / measured + Z_95**2 / 4) / (measured + Z_95**2)
    return (centre - spread if passed else 0.0), (centre + spread if passed < measured else 1.0)


def mean(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def percentile(values: Sequence[float], fraction: float) -> float | None:
    """By linear interpolation between the two nearest values."""
    if not values:
        return None
    position = fraction * (len(values) - 1)
    below = int(position)
    nearest = list(islice(_in_order(values), below, below + 2))
    return nearest[0] + (nearest[-1] - nearest[0]) * (position - below)


def _in_order(values: Sequence[float]) -> Iterable[float]:
    """A long array is sorted in parts, since as a list it would take four times the memory."""
    if len(values) <= _PART:
        return sorted(values)
    return merge(*(array("d", sorted(values[start : start + _PART])) for start in range(0, len(values), _PART)))


def t_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for a mean. Values that are all alike show nothing of their spread."""
    if len(set(values)) < 2:
        return None
    centre, degrees = fsum(values) / len(values), len(values) - 1
    spread = t_critical(Z_95, degrees) * sqrt(fsum((value - centre) ** 2 for value in values) / degrees / len(values))
    return centre - spread, centre + spread


def mean_interval(values: Sequence[float], *, at_least: int = 30) -> tuple[float, float] | None:
    """The normal interval for the mean of values that cannot be negative. Too narrow for small samples."""
    if len(values) < at_least:
        return None
    centre = fsum(values) / len(values)
    spread = Z_95 * sqrt(fsum((value - centre) ** 2 for value in values) / (len(values) - 1) / len(values))
    return max(0.0, centre - spread), centre + spread
