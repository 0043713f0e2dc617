"""Trials that passed in the baseline and fail on the very same replies. Either the code changed, or it is flaky.

Repeating such a trial tells which, and asks no model.
"""

from collections.abc import Sequence
from math import comb, log
from typing import Literal, NamedTuple

from tooltrace_pytest.results.pairing import changes_in_success
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_FIRST_REPEATS = 2
_GROWTH = 3
_SHARES = {1: 1 / 4, 2: 1 / 2}
"""Of a task's error, by its number of flips. With m of them otherwise, 2 to the power of -m."""


class FlipRuling(NamedTuple):
    verdict: Literal["regressed", "suspect", "flaky"]
    flips: Sequence[TrialMetrics]
    repeats: int
    """Those that went into the verdict."""
    wanted: tuple[int, ...] = ()
    """The positions of the baseline's trials to repeat next."""


def flips_among(trials: Sequence[TrialMetrics], change: int = -1) -> list[TrialMetrics]:
    """Those that now fail, or with a `change` of 1 now pass, and got no new reply."""
    return [t for t, own in changes_in_success(trials) if own == change and t.reuse and not t.reuse.went_live]


def runs_to_accuse(flips: int, pairs: int, alpha: float, most: int) -> int | None:
    """How often each flipped trial must fail, its first run included, for flaky code to be ruled out.

    Whatever the chance q that code passes on given replies, it passes once and then fails k times with a chance of at
    most k^k / (k + 1)^(k + 1).
    """
    share = log(_SHARES[flips]) if flips in _SHARES else -flips * log(2)
    allowed = (log(alpha) + share - log(comb(pairs, flips))) / flips
    return next((k for k in range(1, most + 1) if k * log(k) - (k + 1) * log(k + 1) <= allowed), None)


def rule_on_flips(
    trials: Sequence[TrialMetrics], repeats: Sequence[TrialMetrics], alpha: float, most_repeats: int
) -> FlipRuling | None:
    """`trials` are a task's planned ones. None if none flipped."""
    if not (flips := flips_among(trials)):
        return None
    most_each = most_repeats // len(flips)
    runs = runs_to_accuse(len(flips), sum(trial.reuse is not None for trial in trials), alpha, 1 + most_each)
    due = min(_FIRST_REPEATS, most_each) if runs is None else runs - 1
    if any(each.outcome == "passed" for each in repeats):
        return FlipRuling("flaky", flips, len(repeats))
    if len(failed := flips_among(repeats)) < len(repeats):  # One errored, or met something new.
        return FlipRuling("suspect", flips, len(failed))
    positions = [flip.reuse.trial for flip in flips if flip.reuse]
    done = [sum(bool(each.reuse and each.reuse.trial == position) for each in repeats) for position in positions]
    goal = min(due, max(_FIRST_REPEATS, _GROWTH * min(done)))
    wanted = tuple(position for position, own in zip(positions, done, strict=True) for _ in range(goal - own))
    return FlipRuling("suspect" if wanted or runs is None else "regressed", flips, len(repeats), wanted)
