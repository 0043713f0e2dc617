"""What an executor is given, and what it gives back."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import pytest

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.pytest_plugin.output import Output
from tooltrace_pytest.trial.job import JobFactory, TrialRequest

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.executors.item_run import ItemRun

ITEM_RUN: "pytest.StashKey[ItemRun]" = pytest.StashKey()
"""In the config's stash while this process is running a trial's item."""


class Abort:
    """A request to end a trial early, which may come before the trial listens for it."""

    def __init__(self) -> None:
        self.is_requested = False
        self._hurry = False
        self._listener: Callable[[bool], None] | None = None

    def request(self, hurry: bool) -> None:
        self.is_requested, self._hurry = True, hurry
        if self._listener:
            self._listener(hurry)

    def listen(self, listener: Callable[[bool], None]) -> None:
        self._listener = listener
        if self.is_requested:
            listener(self._hurry)


@dataclass(slots=True)
class PendingTrial:
    nodeid: str
    jobs: JobFactory
    request: TrialRequest
    output: Output = field(default_factory=Output)


@dataclass(slots=True)
class TrialOutcome:
    result: EvalResult
    files: dict[str, bytes]
    """Those of its bundle, which the worker stores."""
    fatal: ToolTraceError | None = None
    """An error that would befall every trial alike."""
    crash: BaseException | None = None
    """What the agent raised, if it ran in this process."""


class TrialSkipped(Exception):
    """A fixture, the test or the agent skipped the task, once the trial had begun."""

    def __init__(self, reason: str, is_xfail: bool) -> None:
        super().__init__(reason, is_xfail)
        self.reason = reason
        self.is_xfail = is_xfail


class Executor(Protocol):
    in_own_process: bool

    def place(self) -> AbstractAsyncContextManager[object]:
        """Held from before a trial asks to start until it has ended."""

    async def run(self, trial: PendingTrial, abort: Abort) -> TrialOutcome: ...

    def close(self) -> None:
        """Once no trial is in flight, and before the fixtures are torn down."""
