"""Programs in whole sweeps: refusal, budget and replay."""

import json
import os

from tests.builtin.programs.test_subprocess import relaying
from tests.projects import SOLVING_MODEL
from tests.scripted_server import ScriptedServer, call, calls

LOCAL = "--tooltrace-sandbox=local"


def program(config):
    return ["--tooltrace-agent=subprocess", f"--tooltrace-agent-config={json.dumps(config)}"]


def test_with_no_isolation_it_runs_only_when_allowed(project, tmp_path):
    project.task()
    project.write("bin/bwrap", "#!/bin/sh\nexit 1").chmod(0o755)
    project.env["PATH"] = f"{project.root / 'bin'}{os.pathsep}{project.env['PATH']}"
    project.write(
        "conftest.py", "from tooltrace_pytest.builtin.sandboxes import landlock as l; l.landlock_version = int"
    )
    flags = program({"command": f"touch {tmp_path}/ran; echo 42 > answer.txt"})
    refused = project.sweep(*flags)
    assert (refused.code != 0, (tmp_path / "ran").exists()) == (True, False)
    assert "no sandbox can isolate" in refused.text
    assert "--tooltrace-sandbox local" in refused.text
    assert project.sweep(*flags, LOCAL).code == 0


def test_the_budget_stops_a_program(project):
    project.task(max_steps=1000)
    with ScriptedServer([calls(call("read_file", path="absent"))]) as server:
        run = project.sweep(
            *program(relaying(server, price={"input": 100, "output": 0})), LOCAL, "--tooltrace-budget=0.1"
        )
    assert (len(server.requests), project.results()[0].outcome) == (10, "cancelled")
    assert (run.code, project.results()[0].usage.cost_usd) == (1, 0.1)


def test_a_replay_needs_no_server_and_no_key(project):
    project.task()
    project.env["REAL_KEY"] = "made-up-key-of-the-provider"
    with ScriptedServer(SOLVING_MODEL) as server:
        flags = program(relaying(server, api_key_env="REAL_KEY"))
        assert project.sweep(*flags, LOCAL, "--tooltrace-record", "--tooltrace-runs=2").code == 0
    del project.env["REAL_KEY"]
    replay = project.sweep(*flags, LOCAL, "--tooltrace-replay")
    figures = [(each.outcome, each.tool_calls, each.usage.tokens.total_tokens) for each in project.results()]
    assert figures == [("passed", 1, 240)] * 4, replay
    assert sum(bool(each.replay_of) for each in project.results()) == 2


def test_both_are_listed(project):
    listed = {each["name"]: each for each in project.cli("agents", "--json").json["agents"]}
    for name in ("subprocess", "streaming"):
        assert (listed[name]["source"], listed[name]["vision"]) == ("built-in", False)
        assert "files in its workspace" in listed[name]["vision_note"]
