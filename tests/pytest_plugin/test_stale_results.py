"""A sweep knows the project's files that it ran, and a replay runs today's project."""

import json
import shutil
from pathlib import Path

import pytest

from tests.projects import ANSWER_IS_THERE, SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.results.bundles.plans import read_plans, write_plan

AGENT = "--tooltrace-agent=app.clerk:agent"
FILES = {
    "app/__init__.py": "",
    "app/clerk.py": """
        import os, subprocess
        from pathlib import Path

        ROOT = Path(__file__).parents[1]

        def agent(trial):
            from app import late, shared

            (ROOT / "prompts/each.txt").read_text(), (ROOT / ".env").read_text()
            count = ROOT / "count.txt"
            count.write_text(count.read_text() + " one more")
            (ROOT / "log.txt").read_text()
            subprocess.run(["sh", "-c", "echo one more >> log.txt"], cwd=ROOT)
            trial.call("write_file", path="answer.txt", content="42")
        """,
    "app/early.py": "from pathlib import Path\nPROMPT = (Path(__file__).parents[1] / 'prompts/once.txt').read_text()",
    "app/late.py": "",
    "app/shared.py": "from pathlib import Path\nPath('prompts/shared.txt').read_text()",
    "app/unrelated.py": "from pathlib import Path\nPath('prompts/unused.txt').read_text()",
    "conftest.py": """
        import app.early
        from tooltrace_pytest import register_scorer

        @register_scorer("fine")
        def fine():
            return True
        """,
    "unit/conftest.py": "",
    "unit/test_other.py": "from app import shared, unrelated\ndef test_it():\n    open('notes.txt').read()",
    **{f"prompts/{name}.txt": "Be brief." for name in ("once", "each", "shared", "unused")},
    **dict.fromkeys(("count.txt", "log.txt", "notes.txt", ".env"), "at first"),
}
USED = [
    *(f"app/{name}.py" for name in ("__init__", "clerk", "early", "late", "shared")),
    "conftest.py",
    *(f"prompts/{name}.txt" for name in ("each", "once", "shared")),
]


@pytest.fixture
def shop(project):
    for path, content in FILES.items():
        project.write(path, content)
    project.task(assertions=[ANSWER_IS_THERE, {"type": "fine"}])
    return project


def code_of(project):
    return read_plans(project.results_folder)[-1].code


def edit(project, path):
    file = project.root / path
    file.write_text(file.read_text() + "\n# edited\n")


def test_however_it_runs_a_sweep_knows_the_same_files(shop):
    digests = set()
    for start, *flags in (
        (shop.pytest, AGENT),
        (shop.sweep, AGENT, "-n1"),
        (shop.sweep, AGENT, "--tooltrace-executor=fresh"),
        (shop.cli, "benchmark", "--agent=app.clerk:agent"),
    ):
        run = start(*flags)
        assert (run.code, sorted(code_of(shop).files)) == (0, USED), run
        digests.add(code_of(shop).digest)
    edit(shop, "prompts/each.txt")
    shop.sweep(AGENT)
    assert len(digests) == 1
    assert code_of(shop).digest not in digests


def test_a_resume_is_refused_for_a_file_that_the_sweep_used_and_for_no_other(shop):
    assert shop.sweep(AGENT, "--tooltrace-runs=3").code == 0
    shutil.rmtree(shop.bundles()[0].path)
    for path in FILES.keys() - USED:
        edit(shop, path)
    for path in ("app/clerk.py", "prompts/each.txt", "conftest.py"):
        before = (shop.root / path).read_bytes()
        edit(shop, path)
        refused = shop.sweep("--tooltrace-resume")
        assert (refused.code, f": {path} changed since" in refused.err) == (4, True), refused
        (shop.root / path).write_bytes(before.replace(b"\n", b"\r\n"))
    assert shop.sweep("--tooltrace-resume").code == 0
    assert len(shop.bundles()) == 3


@pytest.mark.parametrize(
    "test",
    [
        "@pytest.mark.tooltrace\ndef test_it():\n    pass",
        "def test_it(run_tooltrace):\n    run_tooltrace('demo/answer')",
    ],
    ids=["a task", "a single trial"],
)
def test_a_prompt_read_on_import_counts_when_a_test_is_run_by_name(shop, test):
    shop.write("test_mine.py", f"import pytest, app.shared\n{test}")
    assert shop.pytest("test_mine.py::test_it").code == 0
    assert {"prompts/once.txt", "prompts/shared.txt"} <= code_of(shop).files.keys()


def test_a_python_test_is_part_of_the_code(shop):
    test = "import app.late\ndef test_it(run_tooltrace):\n    run_tooltrace('demo/answer')"
    shop.write("test_mine.py", test)
    assert shop.pytest().code == 0
    assert {"test_mine.py", "app/late.py", "conftest.py"} <= code_of(shop).files.keys()
    assert {"unit/test_other.py", "app/unrelated.py"}.isdisjoint(code_of(shop).files)


def test_a_programs_files_are_those_that_its_config_names(project):
    project.task()
    script = project.write("bin/agent.sh", "echo 42 > answer.txt")
    project.write("lib/helper.js", "")
    config = json.dumps({"command": f"sh {script}", "paths": ["lib"]})
    project.sweep("--tooltrace-agent=subprocess", f"--tooltrace-agent-config={config}", "--tooltrace-sandbox=local")
    assert sorted(code_of(project).files) == ["bin/agent.sh", "lib/helper.js"]


def test_a_prompt_that_is_edited_during_a_sweep_makes_it_red_and_no_baseline(shop):
    editor = "os.spawnlp(os.P_WAIT, 'sh', 'sh', '-c', 'echo x >> prompts/each.txt')"  # Unseen, as a person is.
    shop.write("conftest.py", f"import os\ndef pytest_tooltrace_trial_finished():\n    {editor}")
    solves = "trial.call('write_file', path='answer.txt', content='42')"
    shop.write("app/clerk.py", f"def agent(trial):\n    open('prompts/each.txt').read()\n    {solves}")
    shop.task()
    run = shop.sweep(AGENT, "--tooltrace-runs=4", "--tooltrace-concurrency=1")
    assert (run.code, "several versions of prompts/each.txt" in run.out) == (1, True), run
    refused = shop.cli("baseline", "--name", "main")
    assert (refused.code, "several versions of prompts/each.txt" in refused.err) == (2, True), refused


def test_shards_and_sweeps_of_other_code_are_not_joined(shop):
    shop.task("demo/second")
    for shard in range(2):
        shop.sweep(AGENT, f"--tooltrace-shard={shard}/2", f"--tooltrace-out=shard-{shard}")
        shop.sweep(AGENT, f"--tooltrace-seed={shard + 1}")
        edit(shop, "app/late.py")
    for words in (("merge", "shard-0", "shard-1"), ("baseline", "--name=main", "--from=tooltrace-results@all")):
        refused = shop.cli(*words)
        assert (refused.code, "several versions of app/late.py" in refused.err) == (2, True), refused


def record(project, *flags):
    with ScriptedServer(SOLVING_MODEL) as server:
        project.write("model.json", json.dumps({"base_url": server.url, "system_prompt": "Be brief."}))
        assert project.sweep("--tooltrace-record", *flags).code == 0
    assert project.sweep("--tooltrace-replay").code == 0


FROM_FILE = ("--tooltrace-agent=openai_compat", "--tooltrace-agent-config=@model.json")


@pytest.mark.parametrize("flags", [FROM_FILE, ()], ids=["file", "ini"])
def test_a_replay_uses_todays_config(project, flags):
    project.task()
    if not flags:
        project.write("pytest.ini", "[pytest]\ntooltrace_agent=openai_compat\ntooltrace_agent_config=@model.json")
    record(project, *flags)
    project.write("model.json", (project.root / "model.json").read_text().replace("brief", "chatty"))
    run = project.sweep("--tooltrace-replay")
    assert (run.code, "replay miss" in run.out) == (1, True), run
    assert project.overall()["errored_by"] == {"recording": 1}


@pytest.mark.parametrize(("choice", "code"), [((), 1), (("packs/demo",), 1), (("-k", "answer"), 0)])
def test_a_task_with_no_recording_is_red_unless_the_recorded_ones_were_picked(project, choice, code):
    project.task()
    if choice:
        project.task("other/left-out")
    record(project, *FROM_FILE, *choice)
    project.task("demo/added")
    run = project.sweep("--tooltrace-replay")
    assert (run.code, "has no recording" in run.out, "left-out" in run.out) == (code, bool(code), False), run


def test_one_miss_among_many_trials_is_red_under_any_floor(project):
    project.task()
    with ScriptedServer(SOLVING_MODEL) as server:
        project.sweep(*model(server), "--tooltrace-record", "--tooltrace-runs=20")
    shutil.rmtree(project.bundles()[0].path)
    for gate in ((), ("--tooltrace-min-success-rate=0.5",)):
        run = project.sweep("--tooltrace-replay", *gate)
        assert (run.code, "1 trial could not be replayed" in run.out) == (1, True), run


def test_a_replay_of_one_folder_leaves_marked_tests_elsewhere_alone(project):
    project.task()
    project.write("test_it.py", "import pytest\n@pytest.mark.tooltrace\ndef test_it(trial):\n    pass")
    record(project, *FROM_FILE, "packs")
    assert {each.task_id for each in project.results()} == {"demo/answer"}


def test_a_sweep_of_the_first_release_resumes_with_a_note_and_stores_no_more_of_its_config(project):
    shutil.copytree(Path(__file__).parents[1] / "samples/release-0.1.0", project.root, dirs_exist_ok=True)
    folder = project.root / "shard-1"
    [plan] = read_plans(folder)
    plan.conditions.agent_config = {"style": "terse"}
    write_plan(folder, plan)
    shutil.rmtree(project.bundles(folder)[0].path)
    run = project.sweep("--tooltrace-resume", "--tooltrace-out=shard-1")
    assert (run.code, "does not say which code it ran" in run.out) == (0, True), run
    assert "withheld" in project.results(folder)[0].agent_config["style"]
