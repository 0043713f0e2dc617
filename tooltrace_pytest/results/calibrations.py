"""`tooltrace-calibration.json`: which judges have been measured against labels, and how well they did."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import counted, one_line, percent
from tooltrace_pytest.results.bundles.store import parse, replace_file
from tooltrace_pytest.results.stats.intervals import wilson
from tooltrace_pytest.results.sweep_report import Ledger

CALIBRATION_FILE = "tooltrace-calibration.json"


class Proportion(BaseModel, defer_build=True):
    """The rate and Wilson's 95% interval are null where there is nothing to count."""

    count: int
    of: int
    rate: float | None
    ci95: tuple[float, float] | None

    @classmethod
    def from_counts(cls, count: int, of: int) -> "Proportion":
        return cls(count=count, of=of, rate=count / of if of else None, ci95=wilson(count, of))

    def __str__(self) -> str:
        if self.rate is None or self.ci95 is None:
            return "not measured, since no label is of that kind"
        return f"{self.count:,} of {self.of:,}, {percent(self.rate)} ({' to '.join(map(percent, self.ci95))})"


class JudgeAccuracy(BaseModel, defer_build=True):
    model: str
    prompt: str
    criteria: list[str]
    """A digest of each criterion in the trials that were sampled from."""
    measured_at: str
    agreement: Proportion
    false_pass: Proportion
    """Of the trials that are labelled as bad, those that the judge passed."""
    false_fail: Proportion
    """Of the trials that are labelled as good, those that the judge failed."""


class Calibrations(BaseModel, defer_build=True):
    calibration_version: Literal[1] = 1
    judges: list[JudgeAccuracy] = []


def read_calibrations(root: Path) -> Calibrations:
    try:
        content = (root / CALIBRATION_FILE).read_bytes()
    except FileNotFoundError:
        return Calibrations()
    except OSError as error:
        raise BundleError(f"{CALIBRATION_FILE}: {error.strerror}") from None
    return parse(Calibrations, CALIBRATION_FILE, content)


def record_calibration(root: Path, new: JudgeAccuracy) -> None:
    """It replaces any earlier measurement of the same judge that it covers."""
    stored = read_calibrations(root)
    kept = [
        old
        for old in stored.judges
        if (old.model, old.prompt) != (new.model, new.prompt) or set(old.criteria) - set(new.criteria)
    ]
    replace_file(root / CALIBRATION_FILE, [Calibrations(judges=[*kept, new]).model_dump_json(indent=2).encode(), b"\n"])


def judge_notes(ledger: Ledger, root: Path) -> Iterator[str]:
    """For a summary: whether each judge that decided in these trials has been measured."""
    trials = (trial for of_entry in ledger.values() for trial in of_entry.values())
    criteria: dict[tuple[str, str], set[str]] = {}
    for model, prompt, criterion in (each for trial in trials for each in trial.judged_by):
        criteria.setdefault((model, prompt), set()).add(criterion)
    try:
        stored = read_calibrations(root).judges if criteria else []
    except BundleError as error:
        stored = []
        yield str(error)
    for (model, prompt), used in sorted(criteria.items()):
        judge = f"the judge {one_line(model, 80)}"
        fitting = [each for each in stored if (each.model, each.prompt) == (model, prompt) and used & {*each.criteria}]
        if unmeasured := used.difference(*(each.criteria for each in fitting)):
            where = f" on {len(unmeasured):,} of its {len(used):,} criteria" if fitting else ""
            yield f"{judge} has not been measured{where}, so the rate may be off; see `tooltrace calibrate`"
        for each in fitting[-3:]:
            yield (
                f"{judge} was measured on {counted(each.agreement.of, 'label')} ({each.measured_at[:10]}). "
                f"Bad trials passed: {each.false_pass}. Good trials failed: {each.false_fail}"
            )
