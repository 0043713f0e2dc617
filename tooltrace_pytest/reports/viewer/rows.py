"""What the index keeps of each trial."""

import sys
from typing import NamedTuple, Self

from tooltrace_pytest.api.text import one_line, printable
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.results.bundles.store import SUFFIX


class Row(NamedTuple):
    name: str
    number: int | None
    outcome: str
    reason: str | None
    """The heading of its cause."""
    cause: str | None
    kind: str | None
    """Equal for causes that are counted together. None where that is the cause's own text."""
    answer: str | None
    score: float | None
    steps: int
    wall_ms: float | None
    total_tokens: int | None
    cost_usd: float | None
    # The page is not given these.
    seed: int | None = None
    run_id: str | None = None
    """Kept only for a pass."""
    paired_run_id: str | None = None
    """That of the baseline's trial whose replies it reused."""

    @classmethod
    def of(cls, trial: StoredTrial) -> Self:
        result, cause = trial.result, trial.cause
        return cls(
            printable(trial.name.removesuffix(SUFFIX)),
            result.trial,
            sys.intern(result.outcome),
            _short(cause and cause.heading),
            _short(cause and cause.text),
            _short(cause.kind, 2000) if cause and cause.kind != cause.text else None,
            _short(result.final_output),
            result.score.total,
            result.steps,
            result.wall_ms,
            result.usage.tokens.total_tokens if result.usage.tokens else None,
            result.usage.cost_usd,
            seed=result.seed,
            run_id=result.run_id if result.success else None,
            paired_run_id=result.reuse.run_id if result.reuse else None,
        )


COLUMNS = (*Row._fields[: Row._fields.index("seed")], "embedded")


def _short(text: str | None, limit: int = 200) -> str | None:
    return sys.intern(one_line(text[: 2 * limit], limit)) if text else None
