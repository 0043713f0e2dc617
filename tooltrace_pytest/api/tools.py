"""What a tool is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tooltrace_pytest.api.results import FinishState
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.api.workspace import Workspace

AnyTool = TypeVar("AnyTool")


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """What a model is told about a tool. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolHost(Protocol):
    """The trial, as a tool sees it."""

    @property
    def run_id(self) -> str: ...

    @property
    def tool_specs(self) -> Sequence[ToolSpec]:
        """The tools that `execute` will run: those that the task allows, for this agent and its provider."""

    @property
    def known_tools(self) -> Collection[str]:
        """The name of every tool, allowed or not."""

    async def execute(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        """Run another tool, traced under the call in progress. It counts against `max_inner_calls`."""

    def execute_blocking(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        """`execute`, from a plain function."""

    async def ask_user(self, message: str) -> str | None:
        """The simulated user's reply, or None when they have no more to say."""

    def finish(self, state: FinishState, answer: str | None = None) -> None:
        """End the trial once the call in progress returns."""

    def waiting(self) -> AbstractContextManager[None]:
        """Stop the trial's clock during a wait that is not the agent's doing."""

    def at_end(self, release: Callable[[], Awaitable[object]]) -> None:
        """Await this after scoring, however the trial ends."""


@dataclass(slots=True)
class ToolContext:
    """The trial that a call belongs to. A tool gets it by declaring a parameter of this type."""

    task: TaskDefinition
    files: Workspace
    sandbox: Sandbox
    step: int = 1
    state: dict[str, Any] = field(default_factory=dict)
    """A fresh copy of the task's `state` in each trial. Shared by its tools, call hooks and scorers."""
    turn: int = 1
    """How many messages the user has sent, the first included."""
    trial: ToolHost = field(init=False, repr=False)

    @property
    def workspace(self) -> Path:
        return self.files.root

    @property
    def network_policy(self) -> str:
        return self.task.network_policy

    @property
    def http_allowlist(self) -> list[str]:
        return self.task.metadata.http_allowlist

    @property
    def env_allowlist(self) -> list[str]:
        return self.task.metadata.env_allowlist

    @property
    def canaries(self) -> dict[str, str]:
        return self.task.metadata.canary_values


class Tool(ABC):
    """A tool with a hand-written schema. Most tools are plain typed functions instead."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None

    def describe(self, others: Sequence[ToolSpec]) -> str:
        """The description for one task, given its other tools."""
        return self.description

    @abstractmethod
    def run(self, args: dict[str, Any], ctx: ToolContext) -> ToolResult | Awaitable[ToolResult]:
        """Do the work. The method may be plain or `async`."""


def offered_to(*, agents: Collection[str] = (), providers: Collection[str] = ()) -> Callable[[AnyTool], AnyTool]:
    """Keep a tool for these agents, by name, or these model providers. Others do not see it, and are denied."""

    def restrict(tool: AnyTool) -> AnyTool:
        tool.offered_to = (agents, providers)  # type: ignore[attr-defined]
        return tool

    return restrict
