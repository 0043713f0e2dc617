"""Multiple-testing corrections over metrics, sequential looks and tasks."""

from collections.abc import Sequence
from functools import lru_cache
from math import acos, exp, pi, sqrt

from tooltrace_pytest.results.stats.distributions import normal_tail, solve
from tooltrace_pytest.results.stats.intervals import Z_95

ALPHA = 0.05
SUITE_ALPHA = 0.03
TASKS_ALPHA = ALPHA - SUITE_ALPHA
"""A gate's chance of a false alarm is split between the suite's means and the verdicts on single tasks."""
FLIPS_ALPHA = 0.01
"""Where replies were reused, this much of the suite's part goes to results that flip on the same replies."""


@lru_cache(maxsize=256)
def critical_value(tests: float = 1, looks: int = 1) -> float:
    """A z that chance exceeds, in any of the tests at any of the looks, at most 5% of the time.

    Looks come after equal rounds. The chance of ever being above z is at most that of starting above it
    plus that of crossing it between each two looks, which the angle between them bounds. A baseline's
    error is common to all looks and only narrows the angles. Never under the z of a 95% interval.
    """
    length = sum(acos(sqrt((look - 1) / look)) for look in range(2, looks + 1))
    least = solve(lambda z: normal_tail(z) + length * exp(-z * z / 2) / (2 * pi) <= ALPHA / tests, 0, 10)
    return max(Z_95, least)


def holm(p_values: Sequence[float]) -> set[int]:
    """The indexes of the tests that stay significant after Holm's correction."""
    standing: set[int] = set()
    for position in sorted(range(len(p_values)), key=p_values.__getitem__):
        if p_values[position] > ALPHA / (len(p_values) - len(standing)):
            break
        standing.add(position)
    return standing
