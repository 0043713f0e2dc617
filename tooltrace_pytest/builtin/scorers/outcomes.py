"""Building the built-in scorers' outcomes and their messages."""

import functools
import inspect
from collections.abc import Collection
from itertools import islice
from typing import Any, cast

from tooltrace_pytest.api.scorers import Scorer, ScorerOutcome
from tooltrace_pytest.api.text import clip, printable

EXCERPT_CHARACTERS = 200
_EXPLANATION_CHARACTERS = 2000
_LISTED = 5


def hit(detail: str) -> ScorerOutcome:
    return ScorerOutcome(1.0, detail)


def miss(detail: str, *, expected: str, found: str, score: float = 0.0) -> ScorerOutcome:
    return ScorerOutcome(score, _fit(detail), _fit(expected), _fit(found))


def _fit(text: str) -> str:
    return printable(clip(text, _EXPLANATION_CHARACTERS))


class UncheckableOutput(Exception):
    """The agent left something that cannot be checked at all."""

    def __init__(self, detail: str, *, expected: str, found: str) -> None:
        super().__init__(detail)
        self.outcome = miss(detail, expected=expected, found=found)


def uncheckable_scores_zero(scorer: Scorer) -> Scorer:
    """Make `UncheckableOutput` the agent's failure. Any other exception leaves the trial unmeasured."""

    @functools.wraps(scorer)
    def plain(*args: Any, **kwargs: Any) -> object:
        try:
            return scorer(*args, **kwargs)
        except UncheckableOutput as error:
            return error.outcome

    @functools.wraps(scorer)
    async def awaited(*args: Any, **kwargs: Any) -> object:
        try:
            return await cast(Any, scorer(*args, **kwargs))
        except UncheckableOutput as error:
            return error.outcome

    return cast(Scorer, awaited if inspect.iscoroutinefunction(scorer) else plain)


def share(part: int, whole: int) -> float:
    """A partial score, to 4 decimals. Rounding never makes it a pass."""
    return min(round(part / whole, 4), 0.9999)


def excerpt(text: str) -> str:
    return clip(text, EXCERPT_CHARACTERS)


def quoted(text: str) -> str:
    return repr(excerpt(text))


def listed(items: Collection[str], separator: str = ", ") -> str:
    """The first few of `items`, and how many more there are."""
    first = separator.join(map(excerpt, islice(items, _LISTED)))
    return first if len(items) <= _LISTED else f"{first} and {len(items) - _LISTED:,} more"
