"""`tooltrace demo`, which is the README's first command."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.docs.blocks import ROOT, blocks_of, shows
from tooltrace_pytest.commands.project.demo import PROJECT


def test_the_readme_shows_the_demo(project):
    project.env["PYTEST_ADDOPTS"] = "-k nothing"  # The caller's own, which must not reach the demo.
    run = project.cli("demo", "--json")
    assert (run.code, run.json["ok"]) == (0, True), run
    folder, steps = Path(run.json["dir"]), run.json["steps"]
    assert [step["exit_code"] for step in steps] == [0, 0, 0, 1]
    assert "26 of 30 trials passed" in steps[0]["output"]
    assert (folder.parent, (folder / "report.html").is_file()) == (project.temp, True)
    assert [file.name for file in project.root.iterdir()] == ["pytest.ini"]

    # Its tools' results are only text, so nobody saw whether a call failed.
    assert re.search(r"failed_tool_calls [ -]+not measured", steps[-1]["output"])
    report = json.loads(next(folder.glob("tooltrace-results/benchmark-*.json")).read_text())
    assert report["summary"]["overall"]["failed_tool_calls_mean"] is None

    test, red_build, _ = blocks_of(ROOT / "README.md")
    assert all(part in (folder / "test_support.py").read_text() for part in test.text.split("\n\n\n"))
    [command] = red_build.commands()
    assert command.line == steps[-1]["command"]
    assert shows(command.shown, steps[-1]["output"]), steps[-1]["output"]


def test_its_agent_knows_nothing_of_us():
    assert "tooltrace" not in (PROJECT / "support.py").read_text()


def test_it_leaves_a_project_alone(project):
    run = project.cli("demo", ".")
    assert (run.code, "is not empty" in run.err) == (2, True), run
    assert (project.root / "pytest.ini").read_text() == "[pytest]\n"


def test_a_step_that_goes_wrong_is_shown_and_ends_it(project):
    project.env["PYTEST_PLUGINS"] = "no_such_plugin"
    run = project.cli("demo", "new")
    assert (run.code, "no_such_plugin" in run.out, "# 2." in run.out) == (5, True, False), run


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_after_a_real_install(source, tmp_path):
    """It needs a package index. The git URL installs what is committed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST_"))}
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
        )
        [requirement] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", requirement], env=env, check=True)
    packages = json.loads(subprocess.check_output([*pip, "list", "--format=json"], env=env))
    print(len(packages), "packages")
    assert len(packages) < 50
    subprocess.run([tmp_path / "venv/bin/tooltrace", "demo", "demo"], cwd=tmp_path, env=env, check=True)
