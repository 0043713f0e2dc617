"""Seeing an agent's tools where its framework runs them. Nothing here imports a framework before the user does."""

import pkgutil
from functools import cache, partial
from types import ModuleType

# The module whose import wakes the support, the function that installs it, and the framework's name.
_FRAMEWORKS = (
    ("agents", "openai_agents:install", "the OpenAI Agents SDK"),
    ("pydantic_ai", "pydantic_ai:install", "pydantic-ai"),
    ("langchain_core.tools.base", "langchain:install", "LangChain"),
    ("langchain.agents.structured_output", "langchain:install_for_answers", "LangChain"),
    ("google.adk.runners", "adk:install", "Google's ADK"),
    ("mcp.client.session", "mcp_client:install", "the MCP SDK"),
)
framework_tool_names: set[str] = set()
"""The part of `traced_names` that came from a framework."""
unsupported: list[str] = []
"""For each imported framework that we could not patch, why."""


@cache
def watch_frameworks() -> None:
    """Patch each framework now or when it is imported. Outside a trial, the patches pass every call on."""
    from wrapt import register_post_import_hook

    for module, support, name in _FRAMEWORKS:
        register_post_import_hook(partial(_patch, support, name), module)


def _patch(support: str, name: str, module: ModuleType) -> None:
    if module.__name__ == "agents" and not hasattr(module, "set_default_openai_key"):
        return  # Many projects have a package of their own by that name.
    try:
        pkgutil.resolve_name(f"{__name__}.{support}")()
    except (ImportError, AttributeError) as error:
        cure = "use a version that docs/existing-agents.md lists, or mark the tools with @traced"
        unsupported.append(f"the tools of this version of {name} cannot be seen ({error}); {cure}")
