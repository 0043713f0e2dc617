"""Classifying a task by its recent sweeps. This is only a description, and fails no build."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from tooltrace_pytest.extras.server.tables import TaskPoint
from tooltrace_pytest.results.stats.exact import Counts, fisher_p

State = Literal["broke", "worse", "failing", "flaky", "passing", "not measured"]
"""The most serious first."""
_ALPHA = 0.05


class Trend(NamedTuple):
    state: State
    since: TaskPoint | None = None
    """The first sweep in that state, if an earlier one was in another."""


def trend_of(points: Sequence[TaskPoint]) -> Trend:
    """`points` are oldest first."""
    if not (measured := [each for each in points if each.n]):
        return Trend("not measured")
    flips = [after for before, after in pairwise(measured) if bool(before.passed) != bool(after.passed)]
    if len(flips) <= 2 and all(each.passed in (0, each.n) for each in measured):
        since = flips[-1] if flips else None
        return Trend("passing" if measured[-1].passed else "broke" if since else "failing", since)
    start, is_worse = _last_change(measured)
    recent, since = measured[start:], measured[start] if start else None
    if all(each.passed == each.n for each in recent):
        return Trend("passing", since)
    if not any(each.passed for each in recent):
        return Trend("broke", since)
    return Trend("worse" if is_worse else "flaky", since)


def _last_change(points: Sequence[TaskPoint]) -> tuple[int, bool]:
    """Where the rate last moved beyond chance, and whether it fell. Else 0.

    Each split is tested in both directions, with a Bonferroni correction over all the tests.
    """
    tests = []
    for start in range(1, len(points)):
        (old_passed, old), (new_passed, new) = _sums(points[:start]), _sums(points[start:])
        tests.append((fisher_p(Counts(old - old_passed, old, new - new_passed, new)), start, True))
        tests.append((fisher_p(Counts(old_passed, old, new_passed, new)), start, False))
    if not tests or min(tests)[0] * len(tests) > _ALPHA:
        return 0, False
    _, start, is_worse = min(tests)
    later, is_later_worse = _last_change(points[start:])
    return (start + later, is_later_worse) if later else (start, is_worse)


def _sums(points: Sequence[TaskPoint]) -> tuple[int, int]:
    return sum(each.passed for each in points), sum(each.n for each in points)
