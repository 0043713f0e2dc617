"""One task's values of one metric, reduced to what comparisons need."""

from collections.abc import Sequence
from math import sqrt
from operator import mul
from typing import NamedTuple, Self


class Sample(NamedTuple):
    n: int
    total: float
    squares: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(len(values), sum(values), sum(map(mul, values, values)), min(values), max(values))

    def without(self, part: "Sample") -> "Sample | None":
        """The rest, whose extremes are known only to lie within these."""
        sums = self.n - part.n, max(0.0, self.total - part.total), max(0.0, self.squares - part.squares)
        return Sample(*sums, self.low, self.high) if self.n > part.n else None

    def pooled(self, other: "Sample") -> "Sample":
        sums = self.n + other.n, self.total + other.total, self.squares + other.squares
        return Sample(*sums, min(self.low, other.low), max(self.high, other.high))

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def variance(self) -> float:
        """Unbiased. Needs two values."""
        return max(0.0, self.squares - self.total * self.total / self.n) / (self.n - 1)


class Overlap(NamedTuple):
    """The sums over the trials that have a value on both sides of a pairing."""

    n: int
    old_total: float
    new_total: float
    products: float

    @classmethod
    def of(cls, pairs: Sequence[tuple[float, float]]) -> Self:
        old, new = zip(*pairs, strict=True)
        return cls(len(pairs), sum(old), sum(new), sum(map(mul, old, new)))

    def covariance(self, old: Sample, new: Sample) -> float:
        """Of the two means. Each sample needs two values."""
        spread = self.products - old.mean * self.new_total - new.mean * self.old_total + self.n * old.mean * new.mean
        return spread / sqrt(old.n * (old.n - 1) * new.n * (new.n - 1))


def filled(sample: Sample | None, size: int, value: float) -> Sample:
    """The sample brought up to `size` values, each missing one taken to be `value`."""
    n, total, squares, low, high = sample or (0, 0, 0, value, value)
    if sample and n >= size:
        return sample
    missing = size - n
    return Sample(size, total + missing * value, squares + missing * value**2, min(low, value), max(high, value))
