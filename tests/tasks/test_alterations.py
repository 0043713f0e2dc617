from tooltrace_pytest.api.faults import fault_at
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.tasks.alterations import alteration
from tooltrace_pytest.tasks.variants import with_faults, without_tool

OWN = fault_at("timeout", "shell")
TASK = TaskDefinition(
    id="demo/a",
    category="demo",
    objective="Do it.",
    allowed_tools=["shell"],
    assertions=[{"type": "file_exists", "params": {"path": "a"}}],
    perturbations=[OWN],
)


def test_it_names_the_faults_and_tools_that_came_or_went():
    more = with_faults(TASK, [OWN, fault_at("lost_reply", "shell", 2)])
    assert alteration(TASK, more) == "with lost_reply:shell:2, timeout:shell"
    assert alteration(TASK, TASK.model_copy(update={"perturbations": []})) == "without timeout:shell"
    assert alteration(TASK, without_tool(TASK, "shell")) == "without shell"
    assert alteration(TASK, TASK) is None
