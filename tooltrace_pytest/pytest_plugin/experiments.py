"""Commands that run variants of one task, and choose later trials by what earlier ones showed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import pytest

from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.pytest_plugin.launch import Option, SessionResult, require_valid_tasks, run_pytest
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.bundles.store import Bundle

if TYPE_CHECKING:
    from tooltrace_pytest.results.recordings import Recording

T = TypeVar("T")
Variant = Callable[[TaskDefinition], TaskDefinition]
"""Of a family, it changes each trial's draw."""


class ExperimentRunner(Protocol):
    """Every trial has a seed of its own, counts against the sweep's budget and leaves a bundle."""

    task: TaskDefinition
    file: Path | None
    """None for a task from an installed pack."""
    packs: Path
    """Where the project keeps its tasks."""
    agent_name: str
    runs: int
    seed: int
    coverage_floor: float
    started: int
    """The trials so far, measured or not."""

    def run(self, variants: Sequence[Variant], runs: int) -> list[list[Bundle]]:
        """Each variant's measured trials, taken in rounds. Raises if the sweep stops, unless for its budget."""

    def follow(self, recordings: Sequence["Recording"]) -> list[Bundle | None]:
        """A trial of the task as it is for each, on its seed and its replies. None for one that was not measured."""

    def run_reference(self, task: TaskDefinition) -> list[Bundle]:
        """One trial of the task's reference solution, if it can be measured."""

    def affordable(self) -> int | None:
        """How many more trials the budget allows, if each costs as much as the dearest. None without a bound."""


def as_written(task: TaskDefinition) -> TaskDefinition:
    return task


class Original(NamedTuple):
    """A stored trial that an experiment goes on from, under the same conditions."""

    folder: Path
    plan: Plan | None
    task_id: str
    agent: str


@dataclass(eq=False)
class Experiment(Generic[T]):
    """A plugin whose `work` the session does in place of the task's own trials."""

    work: Callable[[ExperimentRunner], T]
    original: Original | None = None
    found: T | None = None
    failure: BaseException | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if isinstance(report.longrepr, tuple):
            self.failure = TaskError(f"the task is skipped: {report.longrepr[2].removeprefix('Skipped: ')}")
        elif report.failed:
            self.failure = ToolTraceError(report.longreprtext)

    def pytest_keyboard_interrupt(self) -> None:
        self.failure = KeyboardInterrupt()


def run_experiment(
    options: Mapping[str, Option], work: Callable[[ExperimentRunner], T], original: Original | None = None
) -> tuple[T, SessionResult]:
    if len(str(options["task"]).replace(",", " ").split()) != 1:
        raise UsageError("--task takes the id of one task")
    experiment = Experiment(work, original)
    alone = [f"--override-ini=tooltrace_{name}=" for name in ("resume", "replay", "shard", "cluster")]
    launch = run_pytest(options, [*alone, "--numprocesses=0"], plugins=[experiment])
    require_valid_tasks(launch)
    if experiment.failure or experiment.found is None:
        raise experiment.failure or TaskError("no task was selected")
    return experiment.found, launch
