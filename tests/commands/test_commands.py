"""The commands, through real processes."""

import json
import os
import sys

import pytest
import yaml

from tests.projects import SOLVING_MODEL, cli, model, task_data
from tests.reports.support import SAMPLES
from tests.scripted_server import ScriptedServer, error

IDLE = ["--agent=scripted", '--agent-config={"script": []}']


def test_run_prints_json_alone_even_when_the_project_is_noisy(project):
    project.task()
    project.write("conftest.py", "import os\nprint('noise')\nos.write(1, b'noise')")
    project.write("pytest.ini", "[pytest]\naddopts = -s -x -m slow -k nothing\ntooltrace_runs = 5")
    run = project.cli("run", "--task", "demo/answer", "--out", "my results", "--json")
    assert (run.code, run.json["result"]["success"]) == (0, True)
    assert "+42" in run.json["diff"]
    assert [bundle.path.name for bundle in project.bundles(project.root / "my results")] == [run.json["bundle"]]


def test_run_exits_5_and_explains_a_failure(project):
    project.task()
    run = project.cli("run", "--task=demo/answer", *IDLE)
    assert run.code == 5
    assert "demo/answer with scripted: failed, score 0" in run.out
    assert "missed: file_contains#0" in run.out


def test_run_reports_a_skip(project):
    project.task(requires_tools=["no-such-program"])
    run = project.cli("run", "--task=demo/answer", "--json")
    assert (run.code, run.json["skipped"], run.json["missing_tools"]) == (0, True, ["no-such-program"])


def test_built_in_tasks_run_when_named_or_when_the_project_has_none(project):
    assert "file-editing/fix-config-typo" in [task["id"] for task in project.cli("tasks", "--json").json]
    project.task()
    assert [task["id"] for task in project.cli("tasks", "--json").json] == ["demo/answer"]
    assert project.cli("run", "--task=file-editing/fix-config-typo").code == 0


def test_benchmark_has_the_formats_keys(project):
    project.tasks(5)
    project.write("test_plain.py", "raise SystemExit('only tasks are collected')")
    with ScriptedServer(SOLVING_MODEL) as server:
        run = project.cli("benchmark", *model(server, "--"), "--runs=2", "--limit=3", "--shuffle", "--seed=7", "--json")
    assert run.code == 0
    assert {"run_id", "created_at", "config", "compatibility_key", "results", "summary"} < run.json.keys()
    assert (run.json["config"]["runs_per_task"], len(run.json["results"])) == (2, 6)
    assert run.json["summary"]["overall"]["cost"]["total_tokens"] == 12 * 120
    selection = run.json["selection"]
    assert sorted(selection.pop("task_ids")) == sorted(run.json["summary"]["per_task"])
    assert selection == {
        "policy": "seeded_shuffle",
        "seed": 7,
        "requested_limit": 3,
        "available": 5,
        "selected": 3,
        "is_subset": True,
    }
    assert "a subset: the first 3 of 5 tasks, shuffled with seed 7" in run.err
    assert run.json == project.report()


def test_benchmark_takes_tasks_by_id_and_can_leave_out_results(project):
    project.tasks(4)
    run = project.cli("benchmark", "--task=demo/t001,demo/t003", "--summary", "--json")
    assert (list(run.json["summary"]["per_task"]), "results" in run.json) == (["demo/t001", "demo/t003"], False)


def test_tasks_outside_the_project_still_get_its_plugins(project, tmp_path):
    project.write("conftest.py", "def mine(): return True\ndef pytest_tooltrace_scorers(): return [mine]")
    (tmp_path / "else where").mkdir()
    (tmp_path / "else where/a.yaml").write_text(yaml.safe_dump(task_data(assertions=[{"type": "mine"}])))
    assert project.cli("run", "--task=demo/answer", "--path", tmp_path / "else where").code == 0


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (IDLE, 0, ""),
        ([*IDLE, "--min-success-rate=0.5"], 5, "under the minimum of 50%"),
        (["--runs=many"], 2, "--runs: should be a valid integer"),
        (["--min-success-rate=50", *IDLE], 2, "less than or equal to 1"),
        (["--agent-config=@absent.json"], 2, "cannot read the agent config absent.json"),
        (["--resume"], 2, "there is no sweep to resume"),
        (["--task=demo/other"], 3, "there is no task 'demo/other'"),
        (["--path=absent"], 3, "there is no file or folder"),
        (["--pack=file-editting"], 3, "did you mean 'file-editing'?"),
        (["--agent=nobody"], 4, "unknown agent 'nobody'"),
        (["--agent=openai_compat"], 4, "'base_url' is required"),
        (["--out=pytest.ini/x"], 2, "pytest.ini/x: a file is where a folder must be"),
    ],
)
def test_exit_codes(project, arguments, code, message):
    project.task()
    run = project.cli("benchmark", "--json", *arguments)
    assert (run.code, type(run.json)) == (code, dict)
    assert message in run.err
    assert len(run.err.splitlines()) == bool(message)


@pytest.mark.parametrize(("status", "code"), [(401, 4), (503, 5)])
def test_benchmark_is_not_green_when_nothing_was_measured(project, status, code):
    project.task()
    with ScriptedServer([error(status)]) as server:
        assert project.cli("benchmark", *model(server, "--", max_retries=0)).code == code


def test_a_config_file_as_windows_saves_it(project):
    project.task()
    config = json.dumps({"final_message": "héllo"}, indent=2, ensure_ascii=False)
    for encoding in ("utf-8-sig", "utf-16"):
        (project.root / "config.json").write_text(config, encoding=encoding, newline="\r\n")
        run = project.cli("run", "--task=demo/answer", "--agent-config=@config.json", "--json")
        assert run.json["result"]["final_output"] == "héllo"


def test_tasks_says_what_cannot_run_here(project):
    image = {"path": "a.png", "media_type": "image/png", "content_base64": "AAAA"}
    project.task("demo/image", category="vision", attachments=[image])
    project.task("demo/tool", requires_tools=["no-such-program"])

    def runnable(*arguments):
        return {task["id"]: task["runnable_here"] for task in project.cli("tasks", "--json", *arguments).json}

    assert runnable() == runnable("--agent=openai_compat") == {"demo/image": True, "demo/tool": False}
    assert runnable("--agent=scripted", "--category=Vision") == {"demo/image": False}
    assert project.cli("tasks", "--agent=nobody").code == 4


def test_validate_reports_every_broken_file(project):
    project.task()
    assert project.cli("validate").out == "1 valid task, 0 errors, 0 warnings\n"
    project.write("packs/demo/empty.yaml", "")
    project.task("demo/typo", assertions=[{"type": "file_exist"}])
    run = project.cli("validate", "--path=packs/demo", "--json")
    assert (run.code, run.json["ok"], run.json["valid"]) == (3, False, ["demo/answer"])
    assert run.json["errors"] == [
        "packs/demo/empty.yaml:1: the file is empty",
        "packs/demo/typo.yaml:9: unknown assertion type 'file_exist'; did you mean 'file_exists'?",
    ]
    assert project.cli("benchmark").code == 3
    (project.root / "nothing").mkdir()
    assert project.cli("validate", "--path=nothing").code == 3


def test_trace_shows_filters_and_verifies(project):
    project.task()
    project.cli("run", "--task=demo/answer")
    [bundle] = project.bundles()
    shown = project.cli("trace", bundle.path, "--assertions").out
    assert 'write_file(path="answer.txt", content="42")' in shown
    assert "passed: file_contains#0" in shown
    events = project.cli("trace", bundle.path, "--filter=WRITE_FILE", "--limit=1", "--json").json["events"]
    assert [event["type"] for event in events] == ["tool_request"]
    assert project.cli("trace", project.results_folder).code == 2

    (bundle.path / "workspace.diff").write_text("forged")
    run = project.cli("trace", bundle.path)
    assert (run.code, run.out) == (5, "")
    assert "workspace.diff does not match its checksum" in run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("verfy", "No such command 'verfy'"),
        ("--nope", "No such option"),
        ("fleet wrk", "No such command 'wrk'"),
        ("fleet work", "Missing option '--queue'"),
        ("cost --bundle x", "--bundles"),
        ("merge absent", "does not exist"),
        ("evidence --out d --framework eu", "'eu-ai-act'"),
    ],
)
def test_a_mistyped_command_line_is_one_line_and_one_json_value(words, message):
    run = cli(*words.split(), "--json")
    assert (run.code, run.json["exit_code"], run.err) == (2, 2, f"error: {run.json['error']}\n")
    assert message in run.err
    assert cli(*words.split()).out == ""


def test_no_arguments_show_the_help():
    assert "Read results:" in cli().text
    assert "enqueue" in cli("fleet").text


def test_a_command_says_why_trials_errored(project):
    project.task(assertions=[{"type": "broken", "params": {}}])
    project.write("conftest.py", "def broken(): return 1 / 0\ndef pytest_tooltrace_scorers(): return [broken]")
    run = project.cli("benchmark", "--runs=2")
    cause = "demo/answer: broken: ZeroDivisionError: division by zero (at conftest.py:1"
    assert (run.code, run.err.count(cause)) == (5, 1), run


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always UTF-8")
def test_json_can_name_a_file_whose_name_is_not_utf8(tmp_path):
    file = tmp_path / os.fsdecode(b"caf\xe9.md")
    run = cli("report", "--bundles", SAMPLES / "format-1", "--format=md", "--output", file, "--json")
    assert (run.code, run.json["files"], file.exists()) == (0, {"md": str(file)}, True), run
