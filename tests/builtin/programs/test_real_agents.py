"""The manual's recipes, with the real programs, in a sandbox whose only interface is its own loopback."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.components import require
from tests.models.formats import RESPONSES
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.api.traces import recorded_calls

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = DOCS / "examples/programs"
KEY = "made-up-key-of-the-provider"


def test_the_manual_shows_the_recipe_as_it_is():
    assert (EXAMPLES / "mini-swe-agent.json").read_text() in (DOCS / "agents.md").read_text()


@pytest.fixture
def solve(project):
    def solve(recipe, location, replies, **task):
        require(os.environ.get(location) and shutil.which("bwrap"), f"needs bwrap, and {location} to be set")
        project.task(starting_workspace={"notes.txt": "The answer is 42."}, timeout_seconds=140, **task)
        project.env["OPENAI_API_KEY"] = KEY
        config = json.loads((EXAMPLES / recipe).read_text())
        with ScriptedServer(replies) as server:
            config["model"]["base_url"] = server.url
            flags = ["agent=subprocess", f"agent-config={json.dumps(config)}", "sandbox=bubblewrap"]
            run = project.sweep(*(f"--tooltrace-{flag}" for flag in flags))
        (bundle,) = project.bundles()
        result = bundle.result
        assert (run.code, result.outcome, result.finish_reason) == (0, "passed", "finished"), result.finish_detail
        assert (result.isolation.agent_sandboxed, "network" in result.isolation.enforced) == (True, True)
        assert result.usage.model_calls == result.steps == len(server.requests) == len(replies)
        assert result.usage.tokens.total_tokens == 120 * len(replies)
        assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
        assert KEY not in json.dumps(server.requests)
        return result, recorded_calls(bundle.events)

    return solve


@pytest.mark.heavy
def test_mini_swe_agent(solve):
    commands = ["cat notes.txt; printenv OPENAI_API_KEY", "echo 42 > answer.txt"]
    commands.append("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    replies = [RESPONSES.reply(RESPONSES.call("bash", f"c{at}", command=each)) for at, each in enumerate(commands)]
    result, made = solve("mini-swe-agent.json", "MINI_VENV", replies)
    assert [(each.tool, each.args["command"], each.status) for each in made] == [("bash", c, "ok") for c in commands]
    assert "The answer is 42." in made[0].output
    assert result.anomalies == ["observed_calls"]


@pytest.mark.heavy
def test_codex(solve):
    def write(call_id):
        return {**RESPONSES.call("write_file", call_id, path="answer.txt", content="42"), "namespace": "mcp__task"}

    look = RESPONSES.call("exec_command", "c1", cmd="cat notes.txt; printenv OPENAI_API_KEY")
    items = [look, write("c2"), write("c3"), RESPONSES.text("Done.")]
    fault = {"kind": "tool_failure", "params": {"tool": "write_file"}}
    replies = [RESPONSES.streamed(RESPONSES.reply(item)) for item in items]
    result, made = solve("codex.json", "CODEX_PREFIX", replies, perturbations=[fault])
    statuses = [(each.tool, each.status) for each in made]
    assert statuses == [("exec_command", "ok"), ("write_file", "error"), ("write_file", "ok")]
    assert "The answer is 42." in made[0].output
    assert (result.recovered, result.final_output.strip()) == (True, "Done.")
