"""Every error of ours. Those that a plugin raises are also in `tooltrace_pytest` itself."""

from tooltrace_pytest.api.errors import (
    AgentError,
    BundleError,
    PluginError,
    PolicyViolation,
    ProviderError,
    SandboxError,
    TaskError,
    ToolTraceError,
    UsageError,
)

__all__ = [
    "AgentError",
    "BundleError",
    "PluginError",
    "PolicyViolation",
    "ProviderError",
    "SandboxError",
    "TaskError",
    "ToolTraceError",
    "UsageError",
]
