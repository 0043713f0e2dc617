"""The packs of other people's benchmarks, by name. Nothing of one is imported until it is asked for."""

from tooltrace_pytest.trial.plugins.packs import PackReference

_HOME = "tooltrace_pytest.extras.benchmarks"


def pytest_tooltrace_packs() -> list[PackReference]:
    return [
        PackReference("agentdojo", f"{_HOME}.agentdojo:AgentDojo"),
        PackReference("agentdojo-attacks", f"{_HOME}.agentdojo:AgentDojoAttacks"),
        PackReference("bfcl-multi-turn", f"{_HOME}.bfcl:BfclMultiTurn"),
    ]
