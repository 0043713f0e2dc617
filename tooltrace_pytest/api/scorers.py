"""What a scorer is given, and what it answers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from tooltrace_pytest.api.results import FinishState, Judgement
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.traces import RecordedCall, ToolResult
from tooltrace_pytest.api.workspace import Workspace

Scorer = TypeVar("Scorer", bound=Callable[..., Any])


class CannotCheck(Exception):
    """What a scorer would need is not there, through no fault of the agent. The trial is not measured."""


def reads_trace(scorer: Scorer) -> Scorer:
    """Mark a scorer that judges `calls`, so that it is never passed by a trace with calls missing."""
    scorer.reads_trace = True  # type: ignore[attr-defined]
    return scorer


def deterministic(scorer: Scorer) -> Scorer:
    """Declare that a scorer gives the same trial the same score. One that declares nothing is taken to."""
    scorer.deterministic = True  # type: ignore[attr-defined]
    return scorer


def non_deterministic(scorer: Scorer) -> Scorer:
    """Declare that a scorer's answer may vary. It is reported among the `judgements`, and never decides a pass."""
    scorer.deterministic = False  # type: ignore[attr-defined]
    return scorer


@dataclass(frozen=True, slots=True)
class ScorerOutcome:
    """A score from 0 to 1. `expected` and `found` explain a miss. A bool or a number will do too."""

    score: float
    detail: str = ""
    expected: str | None = None
    found: str | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    """Figures to report by name, as with `trial.score`. They decide no pass."""


@dataclass(frozen=True, slots=True)
class ScoreContext:
    """A finished trial, before redaction. A scorer gets it by declaring a parameter of this type.

    The scorer's other parameters are the assertion's `params`.
    """

    task: TaskDefinition
    files: Workspace
    sandbox: Sandbox
    calls: list[RecordedCall] = field(default_factory=list)
    answer: str | None = None
    """The agent's last word."""
    state: dict[str, Any] = field(default_factory=dict)
    """What the trial's tools left in `ToolContext.state`."""
    finish_state: FinishState | None = None
    """What the agent said of its own work, if it did."""
    ask_tool: Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]] | None = None
    """Runs any tool on the trial's state, untraced and unfaulted. None when a stored trial is graded again."""
    reply_steps: list[int] = field(default_factory=list)
    """For each reply of the simulated user, the step of the last call before it, or 0."""
    ask_judge: Callable[[str, str | None], Awaitable[Judgement]] | None = None
    """Asks the judge if a text, or else the trial's record, meets a criterion. None for a stored trial."""

    @property
    def workspace(self) -> Path:
        return self.files.root
