"""What a reader is taken to have when they start on each page."""

import json
import shutil
import zipfile
from contextlib import chdir

from hatchling.build import build_wheel

from tests.docs.blocks import DOCS, EXAMPLES, blocks_of
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tests.trial.capture.support import shop_server
from tooltrace_pytest.commands.project.demo import PROJECT as DEMO

_MY_APP = '''
def agent(trial):
    """Plays the reference solution, so that it passes whichever task a page gives it."""
    for step in trial.task.metadata.scripted_script:
        trial.call(step.tool, **step.args)
    return trial.task.metadata.scripted_answer
'''
_COPY_NOTES = {
    "starting_workspace": {"notes.txt": "42"},
    "assertions": [{"type": "data_equals", "params": {"path": "answer.txt", "expected": "42"}}],
}


def shown(page, phrase):
    """The text of the one block of a page that holds this phrase."""
    [block] = [block for block in blocks_of(DOCS / page) if phrase in block.text]
    return block.text


def copy(project, example):
    shutil.copytree(EXAMPLES / example, project.root, dirs_exist_ok=True)


def an_agent_and_a_task(project):
    project.write("my_app.py", _MY_APP)
    project.write("packs/support/raise-limit.yaml", shown("tasks.md", "id: support/raise-limit"))


def a_sweep(project):
    an_agent_and_a_task(project)
    assert project.cli("benchmark", "--agent=my_app:agent", "--runs=10").code == 0


def a_baseline(project):
    a_sweep(project)
    assert project.cli("baseline", "--name=main").code == 0


def a_model(project, stack):
    an_agent_and_a_task(project)
    script = by_turn(calls(call("patch_file", path="app.ini", search="mb = 10", replace="mb = 50")), text("Done."))
    project.write("model.json", json.dumps({"base_url": stack.enter_context(ScriptedServer(script)).url}))


def the_demo(project):
    shutil.copytree(DEMO, project.root, dirs_exist_ok=True)


def the_shop_plugin(project):
    with chdir(EXAMPLES / "tooltrace-shop"):
        wheel = project.temp / build_wheel(str(project.temp))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(project.temp / "site")
    project.env["PYTHONPATH"] = str(project.temp / "site")


def seed(page, project, stack):
    match page:
        case "tasks.md":
            project.write("my_app.py", _MY_APP)
        case "agents.md":
            project.task("demo/copy", **_COPY_NOTES)
        case "existing-agents.md":
            stack.enter_context(shop_server(project))
        case "python-tasks.md" | "running.md" | "gates.md":
            the_demo(project)
        case "ci.md":
            the_demo(project)
            assert (project.sweep("--tooltrace-record").code, project.cli("baseline", "--name=main").code) == (0, 0)
        case "users-and-judges.md":
            judge = stack.enter_context(ScriptedServer(by_turn(text("It apologises.\nVERDICT: PASS"))))
            project.write("judge.json", json.dumps({"base_url": judge.url}))
        case "reports.md":
            a_baseline(project)
            project.write("more/retry-write.yaml", shown("tasks.md", "id: support/retry-write"))
            project.write("pytest.ini", "[pytest]\ntooltrace_packs = packs more\n")
        case "viewer.md":
            a_sweep(project)
        case "replay.md" | "reuse.md":
            a_model(project, stack)
        case "faults.md":
            copy(project, "double-charge")
        case "plugins.md":
            copy(project, "quickstart")
        case "probes.md":
            copy(project, "mcp-server")
        case _:
            an_agent_and_a_task(project)
            project.env["QUEUE"] = str(project.temp / "queue")
