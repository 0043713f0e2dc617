"""A scripted model that plays each task's ground truth."""

from importlib.util import find_spec

from tests.components import require
from tests.scripted_server import call, calls, text
from tooltrace_pytest.builtin.agents.scripted import script_of


def need(package):
    require(find_spec(package), "run: pip install --no-deps -r tests/extras/benchmarks/requirements.txt")


def ground_truth_model(tasks):
    """It tells the task by the user's first message."""
    scripts = {}
    for task in tasks:
        replies = scripts[task.objective.strip()] = []
        for step in script_of(task.metadata.scripted_script):
            is_speech = step[0].tool == "ask_user"
            replies.append(text("Done.") if is_speech else calls(*(call(each.tool, **each.args) for each in step)))
        replies.append(text(task.metadata.scripted_answer or "Done."))

    def script(request):
        asked = next(each["content"] for each in request["messages"] if each["role"] == "user")
        replies = scripts[(asked if isinstance(asked, str) else asked[0]["text"]).strip()]
        return replies[sum(each["role"] == "assistant" for each in request["messages"])]

    return script
