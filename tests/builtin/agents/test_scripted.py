import pytest

from tests.builtin.scorers.trials import make_task
from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.builtin.agents.scripted import ScriptedAgent


@pytest.mark.parametrize(
    ("config", "answer"),
    [({}, "the reference"), ({"final_message": "mine"}, "mine"), ({"script": []}, "script complete")],
)
def test_the_config_wins_over_the_reference_answer(run_tooltrace, config, answer):
    task = make_task(
        assertions=[{"type": "answer_equals", "params": {"expected": answer}}],
        metadata={"scripted_script": [], "scripted_answer": "the reference"},
    )
    assert run_tooltrace(task, "scripted", config)[0].outcome == "passed"


def test_another_agents_config_is_refused():
    with pytest.raises(AgentError, match=r"model: unknown key; .* choose another agent"):
        ScriptedAgent({"model": "m"})
