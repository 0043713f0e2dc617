"""`tooltrace sample`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field
from pydantic_core import to_json

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import counted, percent
from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.extras.production.sampling.blocks import is_one_document, read_blocks
from tooltrace_pytest.extras.production.sampling.line_sampler import LineSampler
from tooltrace_pytest.extras.production.sampling.policy import Policy, PolicyName, Stratum, totals
from tooltrace_pytest.extras.production.traces import POLICY_SUFFIX
from tooltrace_pytest.results.bundles.store import make_folder, replace_file


class PolicyFile(BaseModel):
    """`OUT.policy.json`."""

    schema_version: Literal[1] = 1
    policy: PolicyName
    policy_fingerprint: str
    seed: int
    rates: dict[str, float]
    population: int
    kept: int
    realised_rate: float
    strata: dict[str, Stratum]


class SampleAnswer(PolicyFile, Answer):
    out: str | None
    refused: Problems
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        kept = f"kept {self.kept:,} of {counted(self.population, 'trace')} ({percent(self.realised_rate)})"
        yield f"{kept}: {self.policy}, seed {self.seed}"
        yield from Policy(name=self.policy, seed=self.seed, rates=self.rates).table(self.strata)
        if self.policy == "stratified":
            yield "The sample favours failures on purpose. `ingest` keeps each weight, and `drift` corrects by it."
        yield (
            f"traces in {self.out}, policy in {self.out}{POLICY_SUFFIX}"
            if self.out
            else "nothing was written: give --out"
        )

    def notices(self) -> list[str]:
        return [*self.refused.lines(), *self.warnings]

    def exit_code(self) -> int:
        return self.refused.exit_code()


def sample(
    source: Path, out: Path | None = None, policy: PolicyName = "stratified", rate: float | None = None, seed: int = 0
) -> SampleAnswer:
    chosen = Policy.of(policy, rate, seed)
    sampler = LineSampler(chosen, keeps_unnamed=True)
    if out is None:
        for _ in _kept(source, sampler):
            pass
    elif out.resolve() == source.resolve():
        raise UsageError(f"--out would overwrite {source}")
    else:
        make_folder(out.parent)
        replace_file(out, _kept(source, sampler))
    strata = sampler.strata()
    population, kept = totals(strata)
    stored = PolicyFile(
        policy=policy,
        policy_fingerprint=chosen.fingerprint,
        seed=seed,
        rates=chosen.rates,
        population=population,
        kept=kept,
        realised_rate=kept / population,
        strata=strata,
    )
    if out:
        replace_file(out.with_name(f"{out.name}{POLICY_SUFFIX}"), [to_json(stored, indent=2), b"\n"])
    unnamed = strata["no_id"].population
    warnings = [
        *chosen.warnings(rate),
        *[f"kept all {counted(unnamed, 'line')} with no trace_id or id"] * bool(unnamed),
    ]
    return SampleAnswer(**vars(stored), out=out and str(out), refused=sampler.problems, warnings=warnings)


def _kept(source: Path, sampler: LineSampler) -> Iterator[bytes]:
    try:
        with source.open("rb") as file:
            if is_one_document(file.peek()):
                for line, content in sampler.problems.valid_records(source):
                    yield sampler.kept_lines(source, [(line, json.dumps(content).encode())])
            else:
                number = 1
                for block in read_blocks(file, is_growing=False):
                    yield sampler.kept_lines(source, enumerate(block.lines, number))
                    number += len(block.lines) - 1
    except OSError as error:
        raise TaskError(f"{source}: cannot be read: {error.strerror}") from None
    if not any(each.population for each in sampler.strata().values()):
        raise sampler.problems.no_trace_error(source)
