"""`blame-<bundle>.json`: what `tooltrace blame` found of the bundle beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import counted, one_line, percent
from tooltrace_pytest.results.bundles.store import SUFFIX, parse, replace_file
from tooltrace_pytest.results.stats.intervals import wilson

BlameVerdict = Literal["step", "never_won", "passes_again", "no_single_step", "undecided"]
_WIDTH = 300
_HEADLINES = {
    "never_won": "no single step is to blame: the agent hardly ever passes this trial, even from the start",
    "passes_again": "no step is to blame: the same replies can pass, so a tool or a check varies or has changed",
    "no_single_step": "no single step is to blame: the chance of passing fell over several",
    "undecided": "undecided: it had to stop before any step was shown to be to blame",
}


class Rate(BaseModel):
    """Of the continuations that reused the first `after` replies."""

    after: int
    passed: int = Field(ge=0)
    n: int = Field(ge=1)

    def __str__(self) -> str:
        interval = " to ".join(map(percent, wilson(self.passed, self.n) or ()))
        return f"{self.passed:,} of {self.n:,} passed ({interval})"


class Alternative(BaseModel):
    did: str
    trials: int


class Blame(BaseModel):
    """A step is one reply of the agent's model, counted from 1."""

    blame_version: Literal[1] = 1
    bundle: str
    verdict: BlameVerdict
    step: int | None
    steps: int
    rates: list[Rate]
    did: str | None = None
    """What the trial did at that step."""
    instead: list[Alternative] = []
    """What the continuations that passed did there, commonest first."""

    def findings(self) -> Iterator[str]:
        rates = {rate.after: rate for rate in self.rates}
        if self.step is None:
            yield _HEADLINES[self.verdict]
        else:
            yield f"step {self.step} of {self.steps} lost the trial: {one_line(self.did or '', _WIDTH)}"
            yield f"  going on from before it, {rates.get(self.step - 1)}"
            yield f"  going on from after it, {rates.get(self.step)}"
            yield "what those that passed did instead:"
            yield from (f"  {counted(each.trials, 'trial')}: {one_line(each.did, _WIDTH)}" for each in self.instead)
        if self.rates:
            yield "passes, by the steps kept: " + ", ".join(f"{r.after}: {r.passed}/{r.n}" for r in self.rates)


def blame_path(bundle: Path) -> Path:
    return bundle.with_name(f"blame-{bundle.name.removesuffix(SUFFIX)}.json")


def write_blame(bundle: Path, blame: Blame) -> None:
    replace_file(blame_path(bundle), [blame.model_dump_json(indent=2).encode(), b"\n"])


def stored_blame(bundle: Path) -> Blame | None:
    """Raises `BundleError` if it is damaged."""
    path = blame_path(bundle)
    try:
        return parse(Blame, str(path), path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}") from None
