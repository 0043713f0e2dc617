"""Which tools one agent gets for one task, and what it is told of them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tooltrace_pytest.api.results import PluginUse
from tooltrace_pytest.api.sandboxes import sandbox_name
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.trial.plugins.provenance import credits
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.tools.registered import RegisteredTool, adapt_tool

RUN_CODE = "run_code"


class Toolset:
    """With `only_code`, the agent is shown `run_code` alone, and reaches the task's tools through it."""

    def __init__(
        self,
        task: TaskDefinition,
        registry: Registry,
        agent: str,
        provider: str | None,
        *,
        only_code: bool = False,
        sandbox: str | None = None,
        folder: Path | None = None,
    ) -> None:
        """`sandbox` is the sweep's choice, and `folder` holds the task's file."""
        self._task = task
        self._registry = registry
        self._agent = agent
        self._sandbox = sandbox
        self._folder = folder
        self._only_code = only_code
        self.known = {**registry.tools, **_declared_tools(task)} if task.tools else registry.tools
        self.added = RUN_CODE if only_code and RUN_CODE not in task.allowed_tools else None
        """A tool that the task did not ask for, whose own calls its assertions must not see."""
        names = dict.fromkeys(filter(None, (*task.allowed_tools, self.added)))
        self.allowed = [name for name in names if _is_offered(self.known.get(name), agent, provider)]

    @cached_property
    def specs(self) -> list[ToolSpec]:
        descriptions = self._task.tool_descriptions
        tools = [self.known[name] for name in self.allowed if name in self.known]
        plain = [
            replace(each.spec, description=descriptions.get(each.spec.name, each.spec.description)) for each in tools
        ]
        return [
            spec
            if spec.name in descriptions
            else replace(spec, description=tool.describe([other for other in plain if other is not spec]))
            for tool, spec in zip(tools, plain, strict=True)
        ]

    @cached_property
    def plugins(self) -> list[PluginUse]:
        """Those that take part in each trial of this agent at this task."""
        task, registry = self._task, self._registry
        used = {
            "agents": [self._agent],
            "models": [self._agent],
            "tools": set(self.allowed) - {each.name for each in task.tools},
            "scorers": {each.type for each in task.assertions},
            "sandboxes": [sandbox_name(self._sandbox, task.sandbox)],
            "packs": [name for name, folder in registry.packs.items() if folder == self._folder]
            + [name for name in registry.python_packs if name in (task.environment, task.id.partition("/")[0])],
        }
        return credits(registry, used)

    @cached_property
    def shown(self) -> list[ToolSpec]:
        return [spec for spec in self.specs if spec.name == RUN_CODE or not self._only_code]

    def in_turn(self, specs: list[ToolSpec], turn: int) -> list[ToolSpec]:
        """Without the tools that come with a later message from the user."""
        later = {each.name for each in self._task.tools if each.shown_from_turn > turn}
        return [spec for spec in specs if spec.name not in later] if later else specs


def _declared_tools(task: TaskDefinition) -> dict[str, RegisteredTool]:
    from tooltrace_pytest.trial.tools.canned import CannedTool
    from tooltrace_pytest.trial.tools.environment import EnvironmentTool

    return {
        each.name: adapt_tool(each.name, CannedTool(each)) if each.replies else EnvironmentTool(each)
        for each in task.tools
    }


def _is_offered(tool: RegisteredTool | None, agent: str, provider: str | None) -> bool:
    agents, providers = tool.offered_to if tool else ((), ())
    return (not agents or agent in agents) and (not providers or provider in providers)
