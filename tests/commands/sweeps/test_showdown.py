"""`tooltrace showdown`, and several configs of one agent."""

import json

import pytest

from tests.projects import SOLVING_MODEL
from tests.scripted_server import ScriptedServer, text

PRICE = {"input": 1, "output": 2}


def test_two_models_on_one_adapter_meet_in_turns(project):
    project.tasks(10)
    asked = []

    def reply(request):
        asked.append(request["model"])
        return SOLVING_MODEL(request) if asked[-1] == "large" else text("No idea.")

    with ScriptedServer(reply) as server:
        by_agent = {"small": {"model": "small"}, "large": {"model": "large"}}
        config = json.dumps({"base_url": server.url, "price": PRICE, "by_agent": by_agent})
        flags = ["--agents=small=openai_compat,large=openai_compat", f"--agent-config={config}", "--runs=3"]
        run = project.cli("showdown", *flags, "--concurrency=1", "--json")
    assert run.code == 0, run
    assert asked == ["small", "large", "large"] * 30
    first, second = run.json["standings"]
    assert (run.json["verdict"], first["agent"], first["success_rate"]) == ("ranked", "large", 1)
    assert (second["agent"], second["success_rate"], second["cost_per_success"]) == ("small", 0, None)
    assert first["cost_per_run"] > second["cost_per_run"] > 0
    assert {(each.agent, each.agent_config["model"]) for each in project.results()} == {
        ("small", "small"),
        ("large", "large"),
    }


def test_equal_agents_are_not_ranked(project):
    project.tasks(4)
    run = project.cli("showdown", "--agents=a=scripted,b=scripted", "--runs=10", "-n2")
    assert run.code == 0, run
    assert "not distinguishable at this sample size" in run.out
    assert len(project.bundles()) == 80


@pytest.mark.parametrize(
    ("agents", "config", "message"),
    [
        ("scripted,scripted", {}, "two or more agents"),
        ("a=scripted,a=ollama", {}, "the same label"),
        ("a/b=scripted,c=scripted", {}, "LABEL=NAME"),
        ("old=scripted,new=scripted", {"by_agent": {"nwe": {}}}, "'nwe', which is not one of the agents"),
        ("a=scripted,b=scripted", {"by_agent": ["a"]}, "a JSON object for each"),
    ],
)
def test_a_line_up_that_makes_no_sense_is_refused(project, agents, config, message):
    project.task()
    run = project.cli("showdown", f"--agents={agents}", f"--agent-config={json.dumps(config)}")
    assert run.code == 2, run
    assert message in run.err


def test_a_test_that_calls_its_own_agent_is_left_out(project):
    project.task()
    project.write("test_own.py", "import pytest\n@pytest.mark.tooltrace\ndef test_own(): pass")
    run = project.cli("showdown", "--agents=one=scripted,two=scripted", "--runs=1", "--json")
    assert run.code == 0, run
    assert [each["agent"] for each in run.json["standings"]] == ["one", "two"]
    assert run.json["left_out"] == ["test_own/test_own"]
