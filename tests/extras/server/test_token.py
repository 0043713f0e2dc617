"""Nothing that we import, fork or start inherits the team server's token."""

import os
import sys

import pytest
from click.testing import CliRunner

from tooltrace_pytest.cli import main

VARIABLE, TOKEN = "TOOLTRACE_SERVER_TOKEN", "ttk_" + "5e" * 32
APP = """
    import os
    from pathlib import Path

    AT_IMPORT, SEEN = dict(os.environ), Path(__file__).with_name("seen")

    def agent(trial):
        places = {"at import": AT_IMPORT, "in the trial": dict(os.environ), "shell": trial.call("shell", command="env")}
        if trial.config.get("as_ps_shows"):
            import psutil

            places |= {"ps": psutil.Process().environ(), "ps of the parent": psutil.Process().parent().environ()}
        SEEN.mkdir()
        for name, variables in places.items():
            (SEEN / name).write_text(str(variables))
        trial.call("write_file", path="answer.txt", content="42")
"""


@pytest.fixture
def project(project):
    project.env |= {VARIABLE: TOKEN, "HARMLESS": "inherited"}
    project.write("app.py", APP)
    project.write("conftest.py", "import app")
    project.task(metadata={"env_allowlist": [VARIABLE, "HARMLESS"]})
    return project


def assert_only_the_token_is_missing(project, run, places):
    seen = {file.name: file.read_text() for file in (project.root / "seen").iterdir()}
    assert sorted(name for name, text in seen.items() if "inherited" in text) == sorted(places)
    holders = [file.name for file in project.root.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]
    assert (run.code, holders, TOKEN in run.text) == (0, [], False), run


@pytest.mark.skipif(sys.platform != "linux", reason="checked only where /proc shows a process's environment")
def test_no_agent_or_command_of_a_sweep_gets_the_token(project):
    flags = ["--tooltrace-agent=app:agent", '--tooltrace-agent-config={"as_ps_shows": true}']
    run = project.sweep(*flags, "--tooltrace-sandbox=local", "--tooltrace-report=report.html", cold=True)
    assert_only_the_token_is_missing(project, run, ["at import", "in the trial", "shell", "ps", "ps of the parent"])


def test_nor_does_an_agent_that_an_ordinary_test_runs(project):
    project.write("pytest.ini", "[pytest]\ntooltrace_sandbox = local")
    project.write("test_one.py", "def test_one(run_tooltrace):\n    run_tooltrace('demo/answer', 'app:agent')")
    assert_only_the_token_is_missing(project, project.pytest(), ["at import", "in the trial", "shell"])


def test_a_token_that_a_conftest_sets_reaches_no_trial(project):
    del project.env[VARIABLE]
    project.write("conftest.py", f"import os, app\nos.environ['{VARIABLE}'] = '{TOKEN[::-1]}'[::-1]")
    run = project.cli("benchmark", "--agent=app:agent", "--sandbox=local")
    assert_only_the_token_is_missing(project, run, ["at import", "in the trial", "shell"])


def test_a_probed_server_does_not_get_it_and_the_caller_gets_it_back(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, TOKEN)
    monkeypatch.setenv("HARMLESS", "inherited")
    CliRunner().invoke(main, ["mcp-conformance", "--", "sh", "-c", f"env > {tmp_path}/seen"])
    seen = (tmp_path / "seen").read_text()
    assert ("inherited" in seen, TOKEN in seen, os.environ[VARIABLE]) == (True, False, TOKEN)
