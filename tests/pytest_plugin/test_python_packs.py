"""Packs that are made by code, and what they need of a task: a system prompt, turns, later tools and named scores."""

import json
import shlex
import sys

import pytest

from tests.projects import model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest import TaskDefinition
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.models.models import Model
from tooltrace_pytest.models.replies import FirstTurn

PACK = """
import os

from tooltrace_pytest import Environment, Pack, ScorerOutcome, TaskDefinition, ToolResult

NUMBER = {"properties": {"n": {"type": "integer"}}}


class Counter(Environment):
    total = 0

    def call(self, tool, args, ctx):
        self.total = self.total + int(args["n"]) if tool == "add" else self.total * int(args["n"])
        return ToolResult(output=f"{self.total} in turn {ctx.turn}")

    async def check(self, name, ctx):
        return ScorerOutcome(self.total == int(name), scores={"total": self.total, "pid": os.getpid()})


class Sums(Pack):
    name = "sums"

    def tasks(self):
        open("asked", "w").close()
        for name in ("small--1", "small--2", "large--1"):
            yield TaskDefinition(
                id=f"sums/{name}",
                system_prompt="Be exact.",
                objective="Add 1 and 2.",
                user={"replies": ["Double it."]},
                environment="sums",
                tools=[
                    {"name": "add", "parameters": NUMBER},
                    {"name": "times", "parameters": NUMBER, "shown_from_turn": 2},
                ],
                assertions=[{"type": "environment_check", "params": {"name": "6"}}],
                metadata={
                    "scripted_script": [
                        {"tool": "add", "args": {"n": 1}},
                        {"tool": "add", "args": {"n": "2"}, "same_step": True},
                        {"tool": "ask_user", "args": {"message": "3"}},
                        {"tool": "times", "args": {"n": 2}},
                    ]
                },
            )

    def environment(self, task):
        return Counter()


def pytest_tooltrace_packs():
    return [Sums()]
"""
ONE = "--tooltrace-task=sums/large--1"


@pytest.fixture
def sums(project):
    project.write("conftest.py", PACK)
    return project


def test_each_trial_has_a_fresh_environment_in_a_process_of_its_own(sums):
    finished = sums.sweep("--tooltrace-pack=sums", "--tooltrace-runs=2")
    results = sums.results()
    assert [each.outcome for each in results] == ["passed"] * 6, finished
    assert "score total: mean 6 over 6 trials" in finished.out
    assert len({each.scores["pid"] for each in results}) == 6
    assert [(each.source, each.parts) for each in results[0].plugins] == [("conftest.py", ["pack:sums"])]
    events = sums.bundles()[0].events
    assert [each.payload["step"] for each in events if each.type == "tool_request"] == [1, 1, 3]
    assert [each.payload["output"] for each in events if each.type == "tool_result"][1:] == [
        "3 in turn 1",
        "6 in turn 2",
    ]

    assert sums.cli("rescore", "tooltrace-results", "--out=again").code == 0
    assert [(each.outcome, each.scores["total"]) for each in sums.results(sums.root / "again")] == [("passed", 6)] * 6


def test_a_pack_that_shares_no_state_runs_on_the_shared_loop(sums):
    sums.write("conftest.py", PACK + "from tooltrace_pytest import shares_no_state\nshares_no_state(Sums)")
    assert sums.sweep("--tooltrace-pack=sums").code == 0
    assert len({each.scores["pid"] for each in sums.results()}) == 1


def test_its_tasks_are_made_only_when_named(sums):
    sums.task()
    assert sums.collected("-m", "tooltrace") == ["demo/answer[scripted]"]
    assert not (sums.root / "asked").exists()
    assert sums.collected("--tooltrace-task=sums/small") == ["sums/small--1[scripted]", "sums/small--2[scripted]"]
    assert "did you mean 'sums/large--1'" in sums.sweep("--tooltrace-task=sums/larg--1").text


def test_the_kit_the_authors_commands_and_a_python_test_take_it(sums):
    sums.write(
        "test_sums.py",
        """
        from tooltrace_pytest.testing import PackKit

        class TestSums(PackKit):
            name = "sums"

        def test_one(run_tooltrace):
            assert run_tooltrace("sums/small--2", "scripted")[0].success
        """,
    )
    assert "4 passed" in sums.pytest("test_sums.py").out
    for command in (["task", "test"], ["lint"], ["dry-run"]):
        finished = sums.cli(*command, "--task=sums/small--1")
        assert finished.code == 0, finished


def test_a_model_gets_the_system_prompt_apart_and_a_tool_in_its_turn(sums):
    script = by_turn(calls(call("add", n=3)), text("3"), calls(call("times", n=2)), text("6"))
    with ScriptedServer(script) as server:
        assert sums.sweep(ONE, *model(server, system_prompt="Be brief.")).code == 0
    assert [each["content"] for each in server.requests[0]["messages"]] == ["Be exact.\n\nBe brief.", "Add 1 and 2."]
    offered = [[tool["function"]["name"] for tool in each["tools"]] for each in server.requests]
    assert offered == [["add"], ["add"], ["add", "times"], ["add", "times"]]
    assert sums.results()[0].anomalies == []


def test_a_model_without_native_calls_is_told_of_the_later_tool(sums):
    with ScriptedServer([text('{"action": "finish", "message": "3"}')]) as server:
        sums.sweep(ONE, *model(server, tool_mode="prompt"))
    first, second = (each["messages"] for each in server.requests)
    assert "times" not in json.dumps(first)
    assert second[-1]["content"].startswith("- times:")


@pytest.mark.parametrize("adapter", ["openai_compat", "openai_responses", "anthropic", "gemini"])
def test_each_format_offers_later_tools_as_it_would_have_at_first(adapter):
    tools = [ToolSpec(name, "", {"type": "object"}) for name in ("add", "times")]
    start = Model(adapter, {"model": "m", "base_url": "http://127.0.0.1:1"}).start_conversation
    conversation = start(FirstTurn(None, "Hi", (), tools[:1]))
    conversation.offer(tools)
    assert conversation.request() == start(FirstTurn(None, "Hi", (), tools)).request()


def test_a_program_gets_the_system_prompt_and_the_later_tool(sums):
    program = """
import json
def say(**message):
    print(json.dumps(message), flush=True)
    return json.loads(input())
task = json.loads(input())
first, second = say(type="tool_request", tool="add", args={"n": 3}), say(type="agent_message", message="3")
say(type="tool_request", tool=second["tools"][1]["name"], args={"n": 2})
print(json.dumps({"type": "finish", "message": repr((task["prompt"], len(task["tools"]), "tools" in first))}))
"""
    config = json.dumps({"command": shlex.join([sys.executable, "-c", program])})
    finished = sums.sweep(ONE, "--tooltrace-agent=streaming", f"--tooltrace-agent-config={config}")
    assert finished.code == 0, finished
    assert sums.results()[0].final_output == repr(("Be exact.\n\nAdd 1 and 2.", 1, False))


def test_a_step_style_agent_gets_the_system_prompt(sums):
    sums.write(
        "mine.py",
        """
        from tooltrace_pytest import AgentAction, AgentAdapter, AgentOutcome

        class Echo(AgentAdapter):
            def initialize(self, ctx):
                self.told = ctx.description
            def act(self, step, observations):
                return AgentAction(kind="finish")
            def finalize(self):
                return AgentOutcome(final_output=self.told)
        """,
    )
    sums.sweep(ONE, "--tooltrace-agent=mine:Echo")
    assert sums.results()[0].final_output == "Be exact."
    assert sums.cli("verify", sums.bundles()[0].path).code == 0


def test_an_agent_that_never_reads_its_tools_again_is_labelled(sums):
    sums.write("mine.py", "def agent(trial):\n    trial.tools\n    return trial.converse(lambda message: 'No.')")
    sums.sweep(ONE, "--tooltrace-agent=mine:agent")
    assert "tools_not_shown" in sums.results()[0].anomalies


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('open("asked", "w").close()', "import absent", "the pack sums could not make its tasks: ModuleNotFoundError"),
        ('id=f"sums/', 'id=f"other/', "whose id must start with sums/"),
        ('"small--2"', '"small--1"', "two tasks the id sums/small--1"),
        ('environment="sums"', 'environment="sum"', "unknown environment 'sum'; did you mean 'sums'?"),
        ("return Counter()", "return 1 / 0", "the pack sums made no environment: ZeroDivisionError"),
        ('"pid": os.getpid()', '"pid": float("nan")', "named scores are finite numbers"),
    ],
)
def test_a_broken_pack_is_named_and_never_blamed_on_the_agent(project, old, new, message):
    project.write("conftest.py", PACK.replace(old, new))
    finished = project.sweep("--tooltrace-pack=sums")
    assert finished.code != 0
    assert message in finished.text
    assert {each.outcome for each in project.results()} <= {"errored"}


def test_a_tool_needs_replies_or_an_environment():
    with pytest.raises(ValueError, match="add needs 'replies'"):
        TaskDefinition(id="a/b", objective="Add.", tools=[{"name": "add"}], assertions=[{"type": "draft"}])


def test_a_project_keeps_a_pack_that_has_a_benchmarks_name(project):
    project.write("mine/one.yaml", project.task("agentdojo/one").read_text())
    (project.root / "packs/agentdojo/one.yaml").unlink()
    project.write(
        "conftest.py", "def pytest_tooltrace_packs(config):\n    return {'agentdojo': config.rootpath / 'mine'}"
    )
    assert project.collected("--tooltrace-pack=agentdojo") == ["agentdojo/one[scripted]"]
