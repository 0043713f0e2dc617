"""Which traces are kept, and how many each then stands for."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Literal, Self

from pydantic import BaseModel

from tooltrace_pytest.api.answers import table
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.results import Sampling
from tooltrace_pytest.api.text import percent

PolicyName = Literal["stratified", "uniform", "all"]
STRATA = ("errored", "long", "clean", "no_id")
LONG_STEPS = 25
_STRATIFIED = {"errored": 1.0, "long": 0.25, "clean": 0.01}
_UNIFORM_RATE = 0.01
_LEAST_RATE = 1e-9


class Stratum(BaseModel):
    population: int = 0
    kept: int = 0


def totals(strata: Mapping[str, Stratum]) -> tuple[int, int]:
    """How many traces there were, and how many were kept."""
    return sum(each.population for each in strata.values()), sum(each.kept for each in strata.values())


class Policy(BaseModel, frozen=True):
    name: PolicyName
    seed: int
    rates: dict[str, float]

    @classmethod
    def of(cls, name: PolicyName, rate: float | None, seed: int) -> Self:
        if rate is not None and not _LEAST_RATE <= rate <= 1:
            raise UsageError(f"--rate is a share above 0 and at most 1, such as 0.05; found {rate:g}")
        same = 1.0 if name == "all" else rate or _UNIFORM_RATE
        return cls(
            name=name, seed=seed, rates=_STRATIFIED if name == "stratified" else dict.fromkeys(_STRATIFIED, same)
        )

    @property
    def fingerprint(self) -> str:
        described = json.dumps([self.name, self.seed, self.rates, LONG_STEPS], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def rate(self, stratum: str) -> float:
        return self.rates.get(stratum, 1.0)

    def sampling(self, stratum: str) -> Sampling:
        weight, largest = 1 / self.rate(stratum), 1 / min(self.rates.values()) if stratum in self.rates else 1
        return Sampling(weight=weight, largest_weight=largest, stratum=stratum, policy=self.fingerprint)

    def warnings(self, rate: float | None) -> list[str]:
        return [f"--rate is for the uniform policy, and {self.name} ignores it"] * bool(rate and self.name != "uniform")

    def table(self, strata: Mapping[str, Stratum]) -> Iterator[str]:
        rows = [
            (name, f"{each.population:,}", percent(self.rate(name)), f"{each.kept:,}", f"{1 / self.rate(name):g}")
            for name, each in strata.items()
            if each.population
        ]
        yield from table([("stratum", "traces", "rate", "kept", "weight"), *rows]) if rows else ()
