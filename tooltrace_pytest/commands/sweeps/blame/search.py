"""Finding the step after which a trial could no longer be won, from continuations of its prefixes.

A Bayesian bisection proposes the step. An exact test of the two rates around it then decides.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import exp, lgamma, log
from typing import NamedTuple

from tooltrace_pytest.results.blames import BlameVerdict, Rate
from tooltrace_pytest.results.stats.exact import Counts, fisher_p
from tooltrace_pytest.results.stats.intervals import wilson

Continue = Callable[[Sequence[int]], Sequence[tuple[int, bool]]]
"""Runs a continuation for each number of steps to keep. Gives that and the outcome, of those that were measured."""

_WINNABLE, _LOST = (2, 1), (0.3, 10)
"""Beta priors for the pass rate before the step, and after it."""
_SURE = 0.9
_ALPHA, _ALPHA_OF_EARLIER_FALL = 0.002, 0.005
_LEAST_AROUND, _LEAST_IF_NEVER_WON, _USUAL_CONTINUATIONS = 8, 16, 50
_MOST_LEFT_AFTER = 0.25
"""Of the pass rate before a step, for the trial to be lost at it."""
_LEAST_LEFT_BEFORE = 0.55
"""Of the pass rate at the start. If less was left before the step, earlier ones had done most of the harm."""


class _Tally(NamedTuple):
    passed: int
    n: int

    @property
    def rate(self) -> float:
        return self.passed / max(1, self.n)


class StepSearch:
    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._passed, self._ran = Counter[int](), Counter[int]()

    @property
    def rates(self) -> list[Rate]:
        return [Rate(after=kept, passed=self._passed[kept], n=n) for kept, n in sorted(self._ran.items())]

    def add(self, outcomes: Sequence[tuple[int, bool]]) -> None:
        for kept, passed in outcomes:
            self._ran[kept] += 1
            self._passed[kept] += passed

    def run(self, go_on: Continue) -> tuple[BlameVerdict, int | None]:
        while True:
            chances = self._chances()
            step = max(range(len(chances)), key=chances.__getitem__)
            if verdict := self._verdict(step, chances[step] >= _SURE):
                return verdict, step if verdict == "step" else None
            if not (outcomes := go_on(self._next(step, chances))):
                return "undecided", None
            self.add(outcomes)

    def _chances(self) -> list[float]:
        """That each step is the first after which it is lost. 0 is lost from the start, and the last is never lost."""
        passes = [0, *accumulate(self._passed[kept] for kept in range(self._steps + 1))]
        fails = [0, *accumulate(self._ran[kept] - self._passed[kept] for kept in range(self._steps + 1))]
        logs = [
            _log_evidence(won, lost, *_WINNABLE) + _log_evidence(passes[-1] - won, fails[-1] - lost, *_LOST)
            for won, lost in zip(passes, fails, strict=True)
        ]
        logs[0] += log(max(1, self._steps / 4))  # A trial that is too hard is as common as a few steps together.
        top = max(logs)
        whole = sum(exp(each - top) for each in logs)
        return [exp(each - top) / whole for each in logs]

    def _next(self, step: int, chances: Sequence[float]) -> list[int]:
        is_sure, is_between = chances[step] >= _SURE, 0 < step <= self._steps
        if is_sure and not is_between:
            return [min(step, self._steps)] * 4
        if is_sure:
            return [step - 1, step] * 2 + [0] * 2 * (self._ran[0] < max(_LEAST_AROUND, self._ran[step - 1] * 3 // 4))
        up_to = list(accumulate(chances))
        middle = min(range(self._steps + 1), key=lambda kept: abs(up_to[kept] - 0.5))
        return [middle] * 2 + [0] * 2 * (self._is_slow and self._ran[0] < _LEAST_IF_NEVER_WON)

    @property
    def _is_slow(self) -> bool:
        """One sharp fall would usually have been found by now."""
        return self._ran.total() >= _USUAL_CONTINUATIONS

    def _verdict(self, step: int, is_sure: bool) -> BlameVerdict | None:
        if step == 0 and not self._passed[0] and self._ran[0] >= _LEAST_IF_NEVER_WON:
            return "never_won"
        start, end = self._tally(0), self._tally(self._steps)
        if end.passed >= 2 and end.rate > _MOST_LEFT_AFTER:
            return "passes_again"
        if not 0 < step <= self._steps or start.n < _LEAST_AROUND:
            return None
        if self._is_slow and _has_fallen(start, self._just_before(step), _LEAST_LEFT_BEFORE, _ALPHA_OF_EARLIER_FALL):
            return "no_single_step"
        before, after = self._tally(step - 1), self._tally(step)
        if not is_sure or min(before.n, after.n) < _LEAST_AROUND:
            return None
        was_winnable = (wilson(*before) or (0, 0))[0] >= _LEAST_LEFT_BEFORE * start.rate
        return "step" if was_winnable and _has_fallen(before, after, _MOST_LEFT_AFTER, _ALPHA) else None

    def _tally(self, *kept: int) -> _Tally:
        return _Tally(sum(self._passed[each] for each in kept), sum(self._ran[each] for each in kept))

    def _just_before(self, step: int) -> _Tally:
        """Of as few of the steps before it as give enough continuations."""
        tallies = (self._tally(*range(first, step)) for first in range(step - 1, 0, -1))
        return next((each for each in tallies if each.n >= _LEAST_IF_NEVER_WON), _Tally(0, 0))


def _has_fallen(earlier: _Tally, later: _Tally, most_left: float, alpha: float) -> bool:
    counts = Counts(earlier.n - earlier.passed, earlier.n, later.n - later.passed, later.n)
    return later.n > 0 and later.rate <= most_left * earlier.rate and fisher_p(counts) <= alpha


def _log_evidence(passes: int, fails: int, a: float, b: float) -> float:
    return (
        lgamma(a + passes) + lgamma(b + fails) - lgamma(a + b + passes + fails) - lgamma(a) - lgamma(b) + lgamma(a + b)
    )
