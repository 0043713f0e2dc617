"""The change in a suite's mean. Tasks are strata: each is compared with itself."""

from collections.abc import Sequence
from itertools import repeat
from math import hypot, inf, sqrt
from typing import Literal, NamedTuple, Self

from tooltrace_pytest.results.stats.distributions import t_critical
from tooltrace_pytest.results.stats.samples import Overlap, Sample

Scale = Literal["share", "count", "amount"]
"""From 0 to 1; a whole number; any size. Only a user's own score can be negative."""


class Difference(NamedTuple):
    scale: Scale
    before: float
    after: float
    variance: float
    degrees: float
    before_trials: float
    """As many equally weighted trials would be as precise. So for `after_trials`."""
    after_trials: float

    @classmethod
    def of(
        cls,
        pairs: Sequence[tuple[Sample, Sample]],
        scale: Scale,
        *,
        by_size: bool = False,
        overlaps: Sequence[Overlap | None] = (),
    ) -> Self:
        """With `by_size` a pair weighs by its numbers of values, as in Cochran's test, and not as much as any other.

        `overlaps` has an item for each pair, which is None unless its trials are paired too.
        """
        whole = before = after = before_weight = after_weight = variance = unsteadiness = 0.0
        unrepeated = []
        for (old, new), overlap in zip(pairs, overlaps or repeat(None), strict=False):
            weight = old.n * new.n / (old.n + new.n) if by_size else 1.0
            old_mean, new_mean, old_share, new_share = old.mean, new.mean, weight**2 / old.n, weight**2 / new.n
            whole += weight
            before += weight * old_mean
            after += weight * new_mean
            before_weight += old_share
            after_weight += new_share
            if old.n == 1 or new.n == 1:
                unrepeated.append(weight * (new_mean - old_mean))
            elif overlap:
                apart = old.variance * old_share + new.variance * new_share
                variance += (part := max(0.0, apart - 2 * weight**2 * overlap.covariance(old, new)))
                unsteadiness += part**2 / (min(old.n, new.n) - 1)
            else:
                old_part, new_part = old.variance * old_share, new.variance * new_share
                variance += old_part + new_part
                unsteadiness += old_part**2 / (old.n - 1) + new_part**2 / (new.n - 1)
        if unrepeated:
            part = _variance_of_sum(unrepeated)
            variance += part
            unsteadiness += part**2 / max(1, len(unrepeated) - 1)
        degrees = variance**2 / unsteadiness if unsteadiness else inf  # Welch and Satterthwaite's.
        trials = whole**2 / before_weight, whole**2 / after_weight
        return cls(scale, before / whole, after / whole, variance / whole**2, degrees, *trials)

    @property
    def delta(self) -> float:
        return self.after - self.before

    def interval(self, z: float) -> tuple[float, float]:
        """The error that the trials show, combined with the error that so few trials could hide."""
        shown = (z if self.scale == "share" else t_critical(z, self.degrees)) * sqrt(self.variance)
        before_down, before_up = self._hidden(self.before, self.before_trials, z)
        after_down, after_up = self._hidden(self.after, self.after_trials, z)
        low, high = self.delta - hypot(shown, before_up, after_down), self.delta + hypot(shown, before_down, after_up)
        return (max(low, -1.0), min(high, 1.0)) if self.scale == "share" else (low, high)

    def _hidden(self, mean: float, trials: float, z: float) -> tuple[float, float]:
        """How far a kind of trial that never came up could pull a mean down, and up."""
        share = unseen_share(trials, z)
        if self.scale == "share":
            return share * mean, share * (1 - mean)
        size, change = abs(mean), abs(self.delta)
        return share * min(size, change), share * max(size, change, self.scale == "count")

    def with_trials(self, trials: float) -> Self:
        """What so many trials on each side would show, if the means and the spread stayed as they are."""
        growth = trials * (1 / self.before_trials + 1 / self.after_trials) / 2
        return self._replace(
            variance=self.variance / growth, degrees=self.degrees * growth, before_trials=trials, after_trials=trials
        )


def unseen_share(trials: float, z: float) -> float:
    """Wilson's upper bound on the rate of something that did not happen once in so many trials."""
    return z * z / (trials + z * z)


def _variance_of_sum(changes: Sequence[float]) -> float:
    """Without repeats, chance cannot be told from tasks that changed by different amounts, so both count."""
    if len(changes) == 1:
        return changes[0] ** 2
    centre = sum(changes) / len(changes)
    return sum((change - centre) ** 2 for change in changes) * len(changes) / (len(changes) - 1)
