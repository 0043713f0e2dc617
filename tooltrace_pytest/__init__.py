"""Measure how reliably a tool-using AI agent does its job.

The names below load on first use, because pytest imports this package in every run, related or not.
PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tooltrace_pytest import dsl, exceptions
    from tooltrace_pytest.api.agents import Agent, ModelTurn, Trial
    from tooltrace_pytest.api.errors import (
        AgentError,
        PluginError,
        PolicyViolation,
        ProviderError,
        SandboxError,
        TaskError,
        ToolCallFailed,
        ToolTraceError,
        TrialOver,
    )
    from tooltrace_pytest.api.packs import Environment, Pack
    from tooltrace_pytest.api.plugins import (
        ModelInfo,
        PluginMetadata,
        agent_registry,
        capable_of,
        register_scorer,
        scorer_registry,
        shares_no_state,
        tool_registry,
    )
    from tooltrace_pytest.api.python_tasks import TaskTrial
    from tooltrace_pytest.api.reports import Report, ReportedTrial, SweepSummary
    from tooltrace_pytest.api.results import EvalResult, Isolation, TokenUsage, UsageMetadata
    from tooltrace_pytest.api.sandboxes import CommandResult, RunningCommand, Sandbox, SandboxSetup
    from tooltrace_pytest.api.scorers import (
        CannotCheck,
        ScoreContext,
        ScorerOutcome,
        deterministic,
        non_deterministic,
        reads_trace,
    )
    from tooltrace_pytest.api.step_agents import AgentAction, AgentAdapter, AgentContext, AgentOutcome
    from tooltrace_pytest.api.tasks import Assertion, TaskDefinition
    from tooltrace_pytest.api.tools import Tool, ToolContext, ToolSpec, offered_to
    from tooltrace_pytest.api.traces import RecordedCall, ToolCall, ToolResult, TraceEvent
    from tooltrace_pytest.api.tracing import traced
    from tooltrace_pytest.api.workspace import WorkspacePath
    from tooltrace_pytest.builtin.mcp_tools import mcp_tools
    from tooltrace_pytest.pytest_plugin.cases import cases
    from tooltrace_pytest.pytest_plugin.installed_tasks import find_task, load_all_tasks
    from tooltrace_pytest.pytest_plugin.task_runner import TaskRunner
    from tooltrace_pytest.tasks.datasets import Case

__all__ = [
    "Agent",
    "AgentAction",
    "AgentAdapter",
    "AgentContext",
    "AgentError",
    "AgentOutcome",
    "Assertion",
    "CannotCheck",
    "Case",
    "CommandResult",
    "Environment",
    "EvalResult",
    "Isolation",
    "ModelInfo",
    "ModelTurn",
    "Pack",
    "PluginError",
    "PluginMetadata",
    "PolicyViolation",
    "ProviderError",
    "RecordedCall",
    "Report",
    "ReportedTrial",
    "RunningCommand",
    "Sandbox",
    "SandboxError",
    "SandboxSetup",
    "ScoreContext",
    "ScorerOutcome",
    "SweepSummary",
    "TaskDefinition",
    "TaskError",
    "TaskRunner",
    "TaskTrial",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolCallFailed",
    "ToolContext",
    "ToolResult",
    "ToolSpec",
    "ToolTraceError",
    "TraceEvent",
    "Trial",
    "TrialOver",
    "UsageMetadata",
    "WorkspacePath",
    "agent_registry",
    "capable_of",
    "cases",
    "deterministic",
    "dsl",
    "exceptions",
    "find_task",
    "load_all_tasks",
    "mcp_tools",
    "non_deterministic",
    "offered_to",
    "reads_trace",
    "register_scorer",
    "scorer_registry",
    "shares_no_state",
    "tool_registry",
    "traced",
]

# The lightest first: production code imports `traced`.
_API_MODULES = (
    "errors tracing plugins workspace tasks traces results sandboxes tools scorers agents step_agents reports"
    " python_tasks packs"
)
_ELSEWHERE = {
    "Case": "tasks.datasets",
    "TaskRunner": "pytest_plugin.task_runner",
    "cases": "pytest_plugin.cases",
    "find_task": "pytest_plugin.installed_tasks",
    "load_all_tasks": "pytest_plugin.installed_tasks",
    "mcp_tools": "builtin.mcp_tools",
}

if not TYPE_CHECKING:  # A type checker would accept any misspelt name if it saw this.

    def __getattr__(name):
        if name in ("dsl", "exceptions"):
            return import_module(f"{__name__}.{name}")
        if name in __all__:
            homes = [_ELSEWHERE[name]] if name in _ELSEWHERE else [f"api.{each}" for each in _API_MODULES.split()]
            for home in homes:
                if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
