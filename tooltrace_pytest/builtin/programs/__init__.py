"""Agents that are programs of their own."""

from tooltrace_pytest.api.agents import Agent


def pytest_tooltrace_agents() -> dict[str, type[Agent]]:
    from tooltrace_pytest.builtin.programs.streaming import StreamingAgent
    from tooltrace_pytest.builtin.programs.subprocess_agent import SubprocessAgent

    return {"subprocess": SubprocessAgent, "streaming": StreamingAgent}
