"""The built-in agents."""

from tooltrace_pytest.api.agents import Agent


def pytest_tooltrace_agents() -> dict[str, type[Agent]]:
    from tooltrace_pytest.builtin.agents.models import MODEL_AGENTS
    from tooltrace_pytest.builtin.agents.scripted import ScriptedAgent

    return {"scripted": ScriptedAgent, **MODEL_AGENTS}
