import json

import pytest

from tests.extras.evidence.support import as_tooltrace_bench, bundle_of, copy_of, edit, reseal, rewrite_task
from tests.projects import SOLVING_MODEL, cli
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.sandboxes import auto
from tooltrace_pytest.extras.evidence.rerun_safety import restricted_task
from tooltrace_pytest.results.bundles.store import Bundle


@pytest.fixture
def copy(original, tmp_path):
    return lambda task, index=0: copy_of(bundle_of(original, task, index), tmp_path / "theirs")


def reproduce(bundle, *flags, code=0):
    answer = cli("reproduce", bundle, *flags, "--json")
    assert answer.code == code, answer
    return answer.json


@pytest.mark.parametrize(("task", "outcome"), [("flaky", "failed"), ("busy", "passed"), ("drawn", "passed")])
def test_a_replay_reports_agreement_and_not_success(copy, tmp_path, task, outcome):
    (tmp_path / "conftest.py").write_text("raise SystemExit('a replay loads no conftest')")
    answer = reproduce(copy(task, 1), "--out", "again")
    assert (answer["method"], answer["agrees"], answer["outcome"], answer["differences"]) == (
        "replay",
        True,
        outcome,
        [],
    )
    again = Bundle(tmp_path / answer["new_bundle"]).result
    assert (again.scripted, again.finish_state, again.usage.model_calls) == (True, "done", None)
    assert cli("verify", "again").code == 0


def test_a_bundle_of_tooltrace_bench_is_replayed_too(copy):
    answer = reproduce(as_tooltrace_bench(copy("answer")))
    assert (answer["agrees"], "only names were compared" in answer["caveats"][0]) == (True, True)


def test_a_replay_shows_files_that_the_calls_did_not_make(copy):
    edit((bundle := copy("answer")) / "changes.json", lambda c: c["files"]["answer.txt"].update(content="42, by hand"))
    reseal(bundle)
    assert reproduce(bundle, code=5)["differences"] == ["answer.txt ends up different"]


def test_nothing_runs_from_a_bundle_that_fails_or_with_no_rerun(copy):
    answer = reproduce(bundle := copy("shell"), "--no-rerun")
    assert (answer["verified"], answer["agrees"], len(answer["commands"])) == (True, None, 2)
    (bundle / "workspace.diff").write_text("")
    answer = reproduce(bundle, "--allow-commands", code=5)
    assert (answer["verified"], answer["method"]) == (False, None)


def test_commands_run_only_when_allowed_after_they_are_shown(copy, tmp_path):
    refused = cli("reproduce", bundle := copy("shell"), "--out", "again")
    assert (refused.code, (tmp_path / "again").exists()) == (2, False)
    allowed = cli("reproduce", bundle, "--allow-commands")
    assert allowed.code == 0, allowed
    for shown in (refused.err, allowed.err):
        assert "42$EVIDENCE_SETTING" in shown
        assert "grep -qx 42 answer.txt" in shown
    assert cli("reproduce", bundle, "--allow-commands", "--sandbox", "local").code == 2


def test_a_task_gets_no_variable_no_network_and_no_way_out_of_the_sandbox(copy, tmp_path, monkeypatch):
    def reach_out(task):
        task.update(sandbox="local", network_policy="allowlisted", metadata={"env_allowlist": ["EVIDENCE_SETTING"]})
        task["assertions"][0]["params"]["command"] += f"; touch {tmp_path}/sprung; true"

    monkeypatch.setenv("EVIDENCE_SETTING", "mine")
    rewrite_task(bundle := copy("shell"), reach_out)
    answer = reproduce(bundle, "--allow-commands")
    assert (answer["same_end_state"], len(answer["caveats"])) == (True, 2)
    monkeypatch.setattr(auto, "STRONGEST_FIRST", ())  # As on a machine that has no sandbox.
    assert "no sandbox can isolate" in cli("reproduce", bundle, "--allow-commands").text
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("container", [{"network": True}, {"verifier": {"network": True}}])
def test_a_tasks_container_gets_no_network_either(container):
    fields = {"image": "busybox", "allowed_tools": ["shell"], "assertions": [{"type": "verifier_reward"}]}
    task, caveats = restricted_task(TaskDefinition(id="a/b", objective="Go.", container=container, **fields))
    assert (task.container.needs_network, caveats) == (False, ["the task's network access was withheld"])


def test_a_rerun_uses_the_users_agent_and_says_where_it_differs(author, copy):
    config = json.dumps({"script": [{"tool": "write_file", "args": {"path": "answer.txt", "content": "42"}}]})
    flags = ("--agent", "scripted", "--agent-config", config, "--trust", "guarded", "--allow-commands")
    differences = reproduce(copy("flaky", 1), *flags, code=5)["differences"]
    assert "it was failed, and is now" not in str(differences)
    assert "'the answer is there' scored 0.0, and now scores 1.0" in differences
    own = author.cli("reproduce", copy("answer"), "--agent", "mine:agent", "--allow-commands", "--json")
    assert (own.code, own.json["method"], own.json["agrees"], own.json["caveats"]) == (0, "rerun", True, []), own


def test_a_rerun_is_one_trial_whatever_shard_the_ini_file_runs(project, copy):
    project.write("pytest.ini", "[pytest]\ntooltrace_shard = 1/2\n")
    project.write("idle.py", "def agent(trial): pass")
    answer = project.cli("reproduce", copy("answer"), "--agent=idle:agent", "--allow-commands", "--json")
    assert (answer.code, answer.json["outcome"]) == (5, "failed"), answer


def as_run_by(bundle, agent, config):
    edit(bundle / "result.json", lambda result: result.update(agent=agent, agent_config=config))
    edit(bundle / "trace.jsonl", lambda events: events[0]["payload"].update(agent=agent))
    reseal(bundle)
    return bundle


def test_no_key_goes_where_only_the_bundle_says(copy, monkeypatch):
    monkeypatch.setenv("MY_MODEL_KEY", "made-up-" + "0123456789")
    flags = ("--accept-agent", "--allow-commands", "--trust", "guarded")
    with ScriptedServer(SOLVING_MODEL) as theirs, ScriptedServer(SOLVING_MODEL) as mine:
        config = {"base_url": theirs.url, "api_key_env": "MY_MODEL_KEY", "model": "their-choice"}
        bundle = as_run_by(copy("shell", 1), "openai_compat", config)
        assert reproduce(bundle, "--allow-commands")["method"] == "replay"
        assert "never taken from a bundle: base_url, api_key_env" in reproduce(bundle, *flags, code=2)["error"]
        own = json.dumps({"base_url": mine.url, "api_key_env": "MY_MODEL_KEY"})
        assert reproduce(bundle, *flags, "--agent-config", own)["agrees"]
        assert (len(theirs.requests), mine.requests[0]["model"]) == (0, "their-choice")


@pytest.mark.parametrize(
    ("agent", "config", "said"),
    [("mine:agent", {}, "code to import"), ("subprocess", {"command": "true"}, "never taken from a bundle: command")],
)
def test_accepting_a_bundles_agent_imports_and_starts_nothing_that_it_names(copy, agent, config, said):
    assert (
        said
        in reproduce(as_run_by(copy("answer"), agent, config), "--accept-agent", "--allow-commands", code=2)["error"]
    )


def test_a_tool_that_is_missing_here_is_no_disagreement(project):
    project.task(allowed_tools=["ping"])
    project.write(
        "conftest.py", "def ping() -> str:\n  'Ping.'\n  return 'pong'\npytest_tooltrace_tools = lambda: [ping]"
    )
    project.write("app.py", "def agent(trial): trial.call('ping')")
    project.cli("benchmark", "--agent=app:agent")
    [bundle] = (project.root / "tooltrace-results").glob("*.tooltrace")
    refused = project.cli("reproduce", bundle, "--allow-commands")
    assert (refused.code, "lacks these tools: ping" in refused.err) == (3, True), refused
    assert project.cli("reproduce", bundle, "--allow-commands", "--trust=permissive").code == 0
