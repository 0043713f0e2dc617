"""Applying a sampling policy to log lines. Every line of the traffic passes here, so the loop is kept flat."""

from collections.abc import Collection, Iterable
from hashlib import sha256
from math import ceil
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.extras.production.sampling.blocks import parse_line, stripped
from tooltrace_pytest.extras.production.sampling.policy import LONG_STEPS, STRATA, Policy, Stratum
from tooltrace_pytest.extras.production.traces import SAMPLING_KEY
from tooltrace_pytest.results.bundles.records import Refusal

_ERRORED, _LONG, _CLEAN, _NO_ID = range(len(STRATA))


def id_of(record: dict[str, Any]) -> Any:
    found = record.get("trace_id") or record.get("id")
    return None if found == "" else found


class LineSampler:
    def __init__(self, policy: Policy, *, keeps_unnamed: bool, seen: Collection[str] = ()) -> None:
        """`seen` are ids to pass over."""
        self.problems = Problems()
        self.skipped = 0
        """Lines with no id, where those are not kept."""
        self._keeps_unnamed, self._seen = keeps_unnamed, seen
        self._salt = f"{policy.seed}:"
        # A digest sorts before its bound just when its first 8 bytes, over 2**64, are below the rate.
        self._bounds = [ceil(rate * 2**64).to_bytes(8) if rate < 1 else None for rate in map(policy.rate, STRATA)]
        self._weight_suffixes = [to_json({SAMPLING_KEY: policy.sampling(name)})[1:] + b"\n" for name in STRATA]
        self._population, self._kept = [0] * len(STRATA), [0] * len(STRATA)

    def strata(self) -> dict[str, Stratum]:
        counts = zip(STRATA, self._population, self._kept, strict=True)
        return {name: Stratum(population=population, kept=kept) for name, population, kept in counts}

    def kept_lines(self, file: Path, numbered_lines: Iterable[tuple[int, bytes]]) -> bytes:
        """Those that are kept, each as it was written but for one more key, which holds its weight."""
        kept = []
        salt, bounds, population, seen = self._salt, self._bounds, self._population, self._seen
        for number, line in numbered_lines:
            try:
                record = from_json(line)
            except ValueError:
                record = None
            if type(record) is not dict or SAMPLING_KEY in record:
                record = self._parse_or_refuse(file, number, line)
                if record is None:
                    continue
            get = record.get
            name = get("trace_id") or id_of(record)
            if name is None:
                if not self._keeps_unnamed:
                    self.skipped += 1
                    continue
                stratum = _NO_ID
            elif seen and str(name) in seen:
                continue
            elif get("error") or get("failed") or get("status") == "error":
                stratum = _ERRORED
            else:
                steps = get("steps")
                count = steps if type(steps) is int else _count(steps)
                stratum = _LONG if count > LONG_STEPS else _CLEAN
            population[stratum] += 1
            bound = bounds[stratum]
            if bound is None or sha256(f"{salt}{name}".encode("utf-8", "surrogatepass")).digest() < bound:
                self._kept[stratum] += 1
                kept += [stripped(line)[:-1].rstrip(), b"," if record else b"", self._weight_suffixes[stratum]]
        return b"".join(kept)

    def _parse_or_refuse(self, file: Path, number: int, line: bytes) -> dict[str, Any] | None:
        if stripped(line):
            with self.problems.catching(file, number):
                if SAMPLING_KEY in (record := parse_line(line)):
                    raise Refusal("it was sampled already, and a second weight would be wrong; sample the traffic")
                return record
        return None


def _count(steps: Any) -> float:
    if isinstance(steps, str):
        return float(steps) if steps.strip().isdecimal() else 0
    return len(steps) if isinstance(steps, list) else steps if isinstance(steps, float) else 0
