import json

import pytest

from tooltrace_pytest.results.bundles.plans import read_plans
from tooltrace_pytest.results.sweeps import stored_verdicts

AGENT = """
def agent(trial):
    trial.call("write_file", path="answer.txt", content=trial.config["says"])
"""


def run(project, says, *flags):
    config = json.dumps({"by_agent": {"a": {"says": "42"}, "b": {"says": says}}})
    agents = ["--tooltrace-agent=a=mine:agent,b=mine:agent", f"--tooltrace-agent-config={config}"]
    return project.sweep(*agents, "--tooltrace-runs=6", *flags)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "1 task failed: demo/answer"),
        (["--tooltrace-min-success-rate=0.5"], "the success rate of 0% is under the minimum of 50%"),
        (["--tooltrace-baseline=main"], "against the baseline, success_rate: regressed"),
    ],
)
def test_only_the_agent_that_made_a_build_red_is_red(project, flags, reason):
    project.write("mine.py", AGENT)
    project.task()
    if "--tooltrace-baseline=main" in flags:
        assert run(project, "42", "--tooltrace-out=main").code == 0
    assert run(project, "41", *flags).code == 1
    (plan,) = read_plans(project.results_folder)
    verdicts = stored_verdicts(project.results_folder, plan)
    assert (verdicts["b"].status, verdicts["b"].reasons[0]) == ("red", reason)
    assert verdicts["a"].status == ("undecided" if "--tooltrace-baseline=main" in flags else "green")
