"""Packs whose tasks are made by code, and the environments that run and grade them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable
from typing import Any

from tooltrace_pytest.api.errors import PluginError
from tooltrace_pytest.api.scorers import ScoreContext, ScorerOutcome
from tooltrace_pytest.api.states import OUR_STATE
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.traces import ToolResult

ENVIRONMENT = f"{OUR_STATE}environment"
"""Where a trial's state keeps its `Environment`."""


class Environment(ABC):
    """What one trial acts on, such as a simulator. It is not stored. Both methods may be plain or `async`."""

    @abstractmethod
    def call(self, tool: str, args: dict[str, Any], ctx: ToolContext) -> ToolResult | Awaitable[ToolResult]:
        """Run one of the task's `tools` that has no `replies`. The arguments are as the agent sent them, unchecked."""

    @abstractmethod
    def check(self, name: str, ctx: ScoreContext) -> float | ScorerOutcome | Awaitable[float | ScorerOutcome]:
        """Score the assertion of type `environment_check` that has this `name`."""


class Pack(ABC):
    """Tasks that are made by code, such as a benchmark's. Offer an instance as you would a pack's folder."""

    name: str
    """What its tasks' ids start with."""

    @abstractmethod
    def tasks(self) -> Iterable[TaskDefinition]:
        """Called only if the pack or one of its tasks is named, before any trial. Import and load here.

        Raise `TaskError` if something is missing. `pack/group` selects the tasks whose ids are `pack/group--case`.
        """

    def environment(self, task: TaskDefinition) -> Environment:
        """A fresh one for each trial of a task whose `environment` is this pack's name."""
        raise PluginError(f"{task.id} asks for an environment, and the pack {self.name} defines none")
