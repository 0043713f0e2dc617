"""The blocks that need more than their page gives them. Each is marked with the name of its test."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack

import pytest
import yaml

from tests.components import require
from tests.docs import seeds
from tests.docs.blocks import DOCS, EXAMPLES, Block, shows
from tests.docs.running import follow, shell
from tests.docs.seeds import shown
from tests.projects import model
from tests.scripted_server import ScriptedServer, by_turn, text


def run_commands(page, phrase, project):
    follow(Block(page, "console", shown(page, phrase), None, None), project)


def answer_is(expected):
    return [{"type": "answer_equals", "params": {"expected": expected}}]


def passes(project, *arguments):
    run = project.sweep(*arguments)
    assert (run.code, [each.success for each in project.results()]) == (0, [True]), run


def test_the_quickstart_runs(project):
    seeds.copy(project, "quickstart")
    run = project.sweep("--tooltrace-agent=clerk", "--tooltrace-runs=5")
    assert run.code == 0, run
    assert project.junit_counts() == {"tests": 2, "failures": 0, "errors": 0, "skipped": 0}
    assert "6 of 6 trials passed" in run.out


def test_an_agent_class_checks_its_config(project):
    project.write("my_app.py", shown("agents.md", "class Clerk"))
    project.task(assertions=answer_is("Hello."))
    refused = project.cli("benchmark", "--agent=my_app:Clerk")
    assert (refused.code, "the config needs 'greeting'" in refused.err) == (4, True), refused
    passes(project, "--tooltrace-agent=my_app:Clerk", '--tooltrace-agent-config={"greeting": "Hello."}')


def test_a_fixture_builds_the_agent(project):
    yours = "import pytest\nsearch_index = pytest.fixture(scope='session', name='search_index')(lambda: 'Found.')\n"
    yours += "def make_agent(index): return lambda trial: index\n"
    project.write("conftest.py", yours + shown("agents.md", "def tooltrace_agent"))
    project.task(assertions=answer_is("Found."))
    passes(project)


def test_a_fixture_shares_one_more_folder(project, tmp_path):
    require(shutil.which("bwrap"), "bwrap is not on PATH")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/answer.txt").write_text("42")
    project.write("conftest.py", shown("isolation.md", "def tooltrace_sandbox").replace("/srv", str(tmp_path)))
    command = shlex.join(["cp", str(tmp_path / "data/answer.txt"), "."])
    project.task(metadata={"scripted_script": [{"tool": "shell", "args": {"command": command}}]})
    passes(project, "--tooltrace-sandbox=bubblewrap")


def test_a_typed_tool_keeps_state_and_is_executed_by_another(project):
    tools = shown("tools.md", "def refund(").replace("[refund]", "[refund, refund_all]")
    project.write("conftest.py", tools + shown("tools.md", "def refund_all("))
    project.task(
        allowed_tools=["refund", "refund_all"],
        assertions=[{"type": "state_equals", "params": {"path": "refunds", "equals": {"A7": 200, "A8": 100}}}],
        metadata={"scripted_script": [{"tool": "refund_all", "args": {"orders": ["A7", "A8", "A7"]}}]},
    )
    passes(project)


def test_an_mcp_servers_tools_are_offered(project):
    shutil.copy(EXAMPLES / "mcp-server/server.py", project.root)
    project.write("conftest.py", shown("tools.md", "import mcp_tools"))
    project.env["CRM_URL"] = "unused"
    project.task(
        allowed_tools=["crm_price"],
        assertions=[{"type": "no_failed_calls"}, {"type": "tools_used", "params": {"required": ["crm_price"]}}],
        metadata={"scripted_script": [{"tool": "crm_price", "args": {"cups": 2}}]},
    )
    passes(project)


def test_code_calls_the_tools(run_tooltrace):
    task = yaml.safe_load(shown("tools.md", "id: shop/refund"))
    task["allowed_tools"].append("run_code")
    task["state"]["orders"]["A8"] = {"status": "open"}
    script = [{"tool": "run_code", "args": {"code": shown("tools.md", "unpaid = ")}}]
    _, events, _ = run_tooltrace(task, agent_config={"script": script})
    *_, last = (event.payload for event in events if event.type == "tool_result")
    assert (last["error"], last["output"].strip()) == (None, "['A8']")


def test_a_model_without_tool_calling_is_understood(project):
    project.task(starting_workspace={"notes.txt": "42"}, assertions=answer_is("Done."))
    with ScriptedServer(by_turn(*map(text, shown("models.md", '"action"').splitlines()))) as server:
        passes(project, *model(server, tool_mode="prompt"))
    assert [(each.tool_calls, each.failed_tool_calls) for each in project.results()] == [(1, 0)]


def test_a_program_says_how_it_finished(project):
    line = shown("agents.md", '"state": "blocked"')
    project.task(
        starting_workspace={"line": line}, assertions=[{"type": "finished_as", "params": {"state": "blocked"}}]
    )
    config = json.dumps({"command": "cat line"})
    passes(project, "--tooltrace-agent=subprocess", f"--tooltrace-agent-config={config}", "--tooltrace-sandbox=local")


def test_a_replay_miss_reads_as_shown(project):
    with ExitStack() as stack:
        seeds.a_model(project, stack)
        passes(project, "--tooltrace-agent=openai_compat", "--tooltrace-agent-config=@model.json", "--tooltrace-record")
    task = project.root / "packs/support/raise-limit.yaml"
    task.write_text(task.read_text().replace("Raise", "Lift"))
    assert project.sweep("--tooltrace-replay").code == 1
    [evidence] = [each.fault.evidence for each in project.results() if each.replay_of]
    assert shows(shown("replay.md", "replay miss"), evidence), evidence


def test_a_folder_beside_a_task_is_its_workspace(project):
    task_file, code_file = shown("tasks.md", "fix-add/calc.py").split()
    task = yaml.safe_load(shown("tasks.md", "id: support/fix-add"))
    project.write(code_file, task.pop("starting_workspace")["calc.py"])
    project.write(task_file, yaml.safe_dump({**task, "workspace_dir": "fix-add"}))
    passes(project)


def test_init_writes_the_settings_shown(project):
    (project.root / "pytest.ini").unlink()
    seeds.an_agent_and_a_task(project)
    assert project.cli("init", "--agent=my_app:agent", "--no-ci", "--no-run").code == 0
    assert (project.root / "pytest.ini").read_text() == shown("ci.md", "[pytest]")


def test_a_sweep_is_signed_verified_and_written_up(project):
    require(shutil.which("cosign"), "cosign is not on PATH")
    seeds.a_sweep(project)
    project.env["COSIGN_PASSWORD"] = ""
    [make_key] = re.findall("`(cosign generate.*?)`", (DOCS / "evidence.md").read_text())
    assert shell(make_key, project).code == 0
    run_commands("evidence.md", "tooltrace sign", project)
    assert (project.root / "tooltrace-results/signed-index.json.sigstore.json").exists()
    assert (project.root / "dossier/dossier.md").exists()


def test_the_tutorials_package_runs_isolated(project):
    seeds.the_shop_plugin(project)
    run_commands("plugins.md", "--trust isolated", project)
    assert [(each.success, each.trust_profile) for each in project.results()] == [(True, "isolated")]


def test_the_dsl_builds_assertions(run_tooltrace):
    exec(shown("from-tooltrace-bench.md", "import dsl"), names := {})
    task = {"id": "demo/notes", "category": "demo", "objective": "Write notes.", "allowed_tools": ["write_file"]}
    script = [{"tool": "write_file", "args": {"path": "notes.txt", "content": "begun"}}]
    result, _, _ = run_tooltrace({**task, "assertions": names["assertions"]}, agent_config={"script": script})
    assert result.score.total == pytest.approx(1 / 3, abs=1e-3)
