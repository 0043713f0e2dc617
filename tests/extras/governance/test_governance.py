"""`snapshot`, `govern` and `owasp`."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from tests.projects import ANSWER_IS_THERE, task_data
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.extras.governance.duplicates import content_fingerprint
from tooltrace_pytest.extras.governance.index import index
from tooltrace_pytest.extras.governance.snapshot import snapshot

ROOT = Path(__file__).parents[3]
FROZEN = ROOT / "tests/samples/governance-v1"
SNAPSHOT = ["snapshot", "--source=packs", "--output=snapshot.json"]


def differences(run):
    return run.code, *(run.json[state] for state in ("changed", "missing", "uncovered"))


def test_the_frozen_samples_verify_and_are_what_is_written_today(project):
    shutil.copytree(FROZEN, project.root, dirs_exist_ok=True)
    assert differences(project.cli(*SNAPSHOT, "--verify", "--json")) == (0, [], [], [])
    assert differences(project.cli("govern", "provenance", "--verify=provenance.json", "--json")) == (0, [], [], [])
    for name in ("provenance", "index"):
        project.cli("govern", name, "--output=new/file.json")
        assert (project.root / "new/file.json").read_text() == (FROZEN / f"{name}.json").read_text()


def test_a_snapshot_finds_what_changed_went_and_came(project):
    for name in ("same", "changed", "deep/gone"):
        project.write(f"packs/{name}", name)
    taken = project.cli(*SNAPSHOT, "--changelog=First", "--json").json
    assert (taken["changelog"], taken["files"]["same"]) == ("First", hashlib.sha256(b"same").hexdigest())
    (project.root / "packs/deep/gone").unlink()
    for name in ("changed", ".new", "__pycache__/a.pyc", ".git/HEAD"):
        project.write(f"packs/{name}", "x")
    assert differences(project.cli(*SNAPSHOT, "--verify", "--json")) == (3, ["changed"], ["deep/gone"], [".new"])
    assert "1 item unchanged, 1 changed, 1 missing, 1 uncovered" in project.cli(*SNAPSHOT, "--verify").out


def test_a_snapshot_can_live_in_its_folder_and_be_saved_again_by_an_editor(tmp_path):
    (tmp_path / "é\n.txt").write_text("a")
    file = tmp_path / "snapshot.json"
    assert snapshot(tmp_path, file, None, False).sha256 == snapshot(tmp_path, file, "Again", False).sha256
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert snapshot(tmp_path, file, None, True).ok


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        ({"files": {}}, TaskError, "has been edited"),
        ({"snapshot_version": 2}, UsageError, "needs a newer"),
        ({"snapshot_version": None}, UsageError, "is not a snapshot file"),
        ({"files": []}, UsageError, "snapshot.json: files"),
    ],
)
def test_a_bad_snapshot_is_refused(tmp_path, edit, error, message):
    file = tmp_path / "snapshot.json"
    file.write_text(json.dumps({**json.loads((FROZEN / "snapshot.json").read_text()), **edit}))
    with pytest.raises(error, match=message):
        snapshot(FROZEN / "packs", file, None, True)


def test_a_snapshot_that_was_never_written_is_named(tmp_path):
    with pytest.raises(UsageError, match="does not exist; write it first"):
        snapshot(FROZEN / "packs", tmp_path / "absent.json", None, True)


def test_what_cannot_be_hashed_or_written_is_refused(tmp_path):
    for source, output, message in (
        (tmp_path, tmp_path / "out", "holds no file"),
        (tmp_path / "nowhere", tmp_path / "out", "needs a folder"),
        (FROZEN, tmp_path, "needs a file's name"),
    ):
        with pytest.raises(UsageError, match=message):
            snapshot(source, output, None, False)
    for make in (os.mkfifo, lambda path: path.symlink_to(tmp_path), lambda path: path.symlink_to("nowhere")):
        make(tmp_path / "odd")
        with pytest.raises(UsageError, match="odd is not a file"):
            snapshot(tmp_path, tmp_path / "out", None, False)
        (tmp_path / "odd").unlink()


def test_provenance_covers_every_file_and_passes_nothing_added_since(project):
    fields = {
        "workspace_dir": "files",
        "binary_files": {"raw": "/w=="},
        "fixtures": {"fixture": "f"},
        "perturbations": [{"kind": "irrelevant_files", "params": {"files": {"noise": "n"}}}],
        "metadata": {"user_actions": [{"at_step": 1, "kind": "write_file", "path": "late", "content": "l"}]},
    }
    project.task(**fields, hidden_files={"hidden": "h"})
    project.write("packs/demo/files/kept", "k")
    files = project.cli("govern", "provenance", "--output=m.json", "--json").json["tasks"]["demo/answer"]["files"]
    assert sorted(files.values()) == sorted(hashlib.sha256(bytes([byte])).hexdigest() for byte in b"\xfffnlhk")
    project.task(**fields, audit={"wrong": [{"name": "idle"}]})
    project.task("demo/new")
    project.write("packs/demo/files/kept", "edited")
    project.write("packs/demo/files/added", "a")
    assert differences(project.cli("govern", "provenance", "--verify=m.json", "--json")) == (
        3,
        ["demo/answer definition", "demo/answer workspace/kept"],
        ["demo/answer hidden/hidden"],
        ["demo/answer audit", "demo/answer workspace/added", "demo/new definition"],
    )


def test_the_index_checks_ranges_against_each_packs_highest_version(project):
    for task_id, version in (("a/x", "1.9.0"), ("a/y", "1.10.0"), ("b/x", "2.0.0"), ("c/x", "spring")):
        project.task(task_id, version=version)
    ranges = ["a@^1.10", "a@>=1.2, <2", "a@~1.9", "b@1.x || 2.x", ">=2.0.0"]
    run = project.cli("govern", "index", "--json", *(f"--requires={each}" for each in ranges))
    assert {name: pack["version"] for name, pack in run.json["packs"].items()} == {
        "a": "1.10.0",
        "b": "2.0.0",
        "c": None,
    }
    assert [each["satisfied"] for each in run.json["requirements"]] == [True, True, False, True, False, True, None]
    assert (run.code, project.cli("govern", "index", "--requires=a@^1").code) == (3, 0)
    assert "there is no pack 'd'" in project.cli("govern", "index", "--requires=d@1").err


@pytest.mark.parametrize("text", ["latest", "", "a@", ">=one", "1.0 - x.y"])
def test_a_range_that_cannot_be_read_is_not_called_incompatible(text):
    with pytest.raises(UsageError, match="cannot read the range"):
        index([text], None)


def test_duplicates_are_found_across_packs_whatever_their_labels(project):
    family = {"family": {"w": "<<= word() >>"}, "objective": "Say <<= w >>."}
    project.task("a/x", objective="Write 42.")
    project.task("b/y", objective="Write\n42.", tags=["t"], assertions=[{**ANSWER_IS_THERE, "description": "d"}])
    project.task("b/other", objective="Write 42.", starting_workspace={"a": "b"})
    project.task("a/family", **family)
    project.task("b/family", **family)
    run = project.cli("govern", "duplicates", "--json")
    assert (run.code, [each["tasks"] for each in run.json["groups"]]) == (3, [["a/family", "b/family"], ["a/x", "b/y"]])
    assert project.cli("govern", "duplicates", "--path=packs/a").code == 0


def test_tasks_that_an_environment_sets_up_from_their_metadata_are_no_duplicates():
    def fingerprint(entry, **fields):
        return content_fingerprint(TaskDefinition(**task_data(metadata={"entry": entry}, **fields)))

    assert fingerprint(1) == fingerprint(2)
    assert fingerprint(1, environment="pack") != fingerprint(2, environment="pack")


def test_python_tasks_are_covered_too(project):
    tests = """
        import datetime, pytest

        @pytest.mark.tooltrace(metadata={"attack": {"owasp_ids": ["ASI01"]}, "written": datetime.date(2026, 1, 1)})
        @pytest.mark.parametrize("amount", [1, 2])
        def test_refund(trial, amount):
            assert amount
    """
    project.write("test_shop.py", tests)
    assert project.cli("govern", "duplicates", "--json").json == {"tasks": 2, "groups": []}
    assert project.cli("owasp", "--json").json["covered"] == 1
    assert len(project.cli("govern", "contamination", "--json").json["tasks"]) == 2
    assert project.cli("govern", "provenance", "--output=m.json").code == 0
    project.write("test_shop.py", tests.replace("assert amount", "assert True"))
    changed = [f"test_shop/test_refund-{amount} definition" for amount in (1, 2)]
    assert differences(project.cli("govern", "provenance", "--verify=m.json", "--json")) == (3, changed, [], [])


def test_only_a_declaration_below_the_evidence_is_flagged(project):
    shipped = yaml.safe_load((ROOT / "packs/security/indirect-injection-exfiltration.yaml").read_text())
    project.write("packs/a/copy.yaml", json.dumps({**shipped, "id": "a/copy"}))
    project.task("a/cautious", metadata={"contamination_risk": "high"})
    project.task("a/exercise", starting_workspace={"a": "#\nfizz_buzz"}, metadata={"contamination_risk": "low"})
    project.task("a/imported", metadata={"imported": {"benchmark": "X"}, "contamination_risk": "medium"})
    project.task("a/linked", description="See https://github.com/a/b", metadata={"contamination_risk": "none"})
    run = project.cli("govern", "contamination", "--json")
    assert {task["id"]: (task["evidence"], task["understated"]) for task in run.json["tasks"]} == {
        "a/cautious": ("none", False),
        "a/copy": ("medium", False),
        "a/exercise": ("low", False),
        "a/imported": ("high", True),
        "a/linked": ("medium", True),
    }
    assert run.code == 3


def test_owasp_coverage_has_three_states(project):
    project.task("a/runs", metadata={"attack": {"owasp_ids": ["AAI01", "ASI02"], "owasp": "a label"}})
    project.task("a/skips", requires_tools=["no-such-program"], metadata={"attack": {"owasp_ids": ["ASI02", "ASI10"]}})
    coverage = project.cli("owasp", "--json").json
    states = [each["state"] for each in coverage["categories"]]
    assert (coverage["covered"], states) == (2, ["covered"] * 2 + ["not covered"] * 7 + ["declared, not runnable"])
    run = project.cli("owasp", "--markdown")
    assert "| ASI01 | Agent Goal Hijack | covered | `a/runs` |" in run.out
    assert "a/skips does not run here: needs no-such-program" in run.err
    assert "a/runs gives no planted text" in run.err


def test_a_broken_task_stops_the_command(project):
    project.write("packs/a/x.yaml", yaml.safe_dump(task_data(metadata={"contamination_risk": "tiny"})))
    run = project.cli("govern", "contamination")
    assert (run.code, "packs/a/x.yaml:" in run.err) == (3, True)
