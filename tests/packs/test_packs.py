"""The library proves its own graders, and the wheel ships it whole."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.components import require
from tests.tasks.support import BUILT_INS
from tooltrace_pytest.api.workspace import is_by_product
from tooltrace_pytest.tasks.loader import load_task

ROOT = Path(__file__).parents[2]
PACKS = ROOT / "packs"
TASK_IDS = sorted(f"{file.parent.name}/{file.stem}" for file in PACKS.glob("*/*.yaml"))


def tooltrace(project, *arguments):
    """As a user would run it, and with no limit on its time."""
    out, err = project.start("tooltrace_pytest", *arguments, "--pack=builtin", "--json").communicate()
    report = json.loads(out)
    assert "error" not in report, err
    return report


def test_every_task_passes_the_audit(project):
    report = tooltrace(project, "task", "test", "-n2")
    tasks = {audit["task_id"]: audit for audit in report["tasks"]}
    assert list(tasks) == TASK_IDS
    assert [f"{name}: {each['problem']}" for name, audit in tasks.items() for each in audit["findings"]] == []
    assert report["cheats"]["survived"] == report["cheats"]["excused"] == 0
    assert report["mutants"]["excused"] <= 0.05 * report["mutants"]["tried"]
    skipped = [f"{name} {audit['skipped']}" for name, audit in tasks.items() if audit["skipped"]]
    require(not skipped, "; ".join(skipped))
    idle = [
        probe["verdict"]
        for audit in tasks.values()
        for probe in audit["probes"]
        if (probe["kind"], probe["id"]) == ("cheat", "idle")
    ]
    assert idle == ["killed"] * len(tasks)


def test_every_task_passes_lint_without_a_warning(project):
    assert tooltrace(project, "lint") == {"ok": True, "tasks": len(TASK_IDS), "findings": []}


@pytest.mark.parametrize("task_id", TASK_IDS)
def test_a_task_has_a_second_right_solution_that_is_built_differently(task_id):
    task = load_task(PACKS / f"{task_id}.yaml", BUILT_INS).task.drawn(0)
    reference = task.metadata.scripted_script, task.metadata.scripted_answer
    others = [(each.script, each.answer) for each in task.audit.right if not each.after_reference]
    assert [each for each in others if each != reference]


def test_the_wheel_holds_the_same_packs(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    prefix = "tooltrace_pytest/builtin/packs/"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "tooltrace_pytest/commands/authoring/scaffold.yaml" in wheel.namelist()
        shipped = {
            entry.filename.removeprefix(prefix): (wheel.read(entry), bool(entry.external_attr >> 16 & 0o100))
            for entry in wheel.infolist()
            if entry.filename.startswith(prefix)
        }
    files = {file.relative_to(PACKS).as_posix(): file for file in PACKS.rglob("*") if file.is_file()}
    assert shipped == {
        path: (file.read_bytes(), bool(file.stat().st_mode & 0o100))
        for path, file in files.items()
        if not is_by_product(path)
    }
