"""The test of `sdk_agent.py`, for tooltrace-pytest and for pytest-repeat alike."""

import pytest
from agents import Runner
from sdk_agent import agent
from workload import BROKEN, FILE, PROMPT, is_fixed


@pytest.mark.tooltrace
def test_fixes_the_typo(tmp_path):
    (tmp_path / FILE).write_text(BROKEN)
    Runner.run_sync(agent, PROMPT, context=tmp_path)
    assert is_fixed(tmp_path)
