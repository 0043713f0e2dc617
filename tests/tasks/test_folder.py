import os

import pytest

from tests.tasks.support import load, refusal, task_with
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.tasks.folder import MAX_FILES
from tooltrace_pytest.tasks.limits import MAX_BYTES

TASK = task_with("workspace_dir: start\n")


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "pack/start").mkdir(parents=True)
    (tmp_path / "private").write_text("private")
    return tmp_path / "pack"


@pytest.fixture
def start(pack):
    return Workspace(pack / "start")


def test_the_folder_is_taken_byte_for_byte_without_by_products(pack, start):
    files = {"src/a.py": b"\xef\xbb\xbfa\r\n", "logo.png": b"\x89PNG", ".gitignore": b"*"}
    for path, content in {**files, ".git/HEAD": b"", "src/__pycache__/a.pyc": b"", ".DS_Store": b""}.items():
        start.write(path, content)
    start.write("run.sh", "true", mode=0o777)
    (start.root / "again.png").symlink_to("logo.png")
    task = load(pack, TASK + "starting_workspace: {extra: more}").task
    assert task.starting_files() == {**files, "run.sh": b"true", "again.png": b"\x89PNG", "extra": b"more"}
    assert (task.executable_files, task.workspace_dir) == (["run.sh"], None)


def test_the_fingerprint_covers_the_folder(pack, start):
    start.write("a", "one")
    first = load(pack, TASK).task.fingerprint()
    assert first == load(pack, task_with("starting_workspace: {a: one}")).task.fingerprint()
    start.write("a", "two")
    assert load(pack, TASK).task.fingerprint() != first


def test_a_missing_folder_is_named(pack):
    message = refusal(pack, task_with("workspace_dir: other"))
    assert message == "task.yaml:8: workspace_dir: there is no folder 'other' beside the task"


def test_the_task_file_cannot_get_into_its_own_workspace(pack):
    (pack / "here").symlink_to(".")
    (pack / "above").symlink_to("..")
    assert "names the workspace itself" in refusal(pack, task_with("workspace_dir: ."))
    for name in ("here", "above"):
        assert "must be inside the task's folder" in refusal(pack, task_with(f"workspace_dir: {name}"))


@pytest.mark.parametrize("target", ["../../private", "../task.yaml", ".."])
def test_a_link_out_of_the_folder_is_refused(pack, start, target):
    (start.root / "link").symlink_to(target)
    assert "start/link: 'link' links to a place outside" in refusal(pack, TASK)


def test_a_pipe_is_refused_without_waiting(pack, start):
    os.mkfifo(start.root / "pipe")
    assert refusal(pack, TASK) == "task.yaml:8: workspace_dir: start/pipe: not a regular file"


def test_a_clash_with_the_task_file_is_refused(pack, start):
    start.write("a", "")
    assert "'a' is both in the folder and in the task file" in refusal(pack, TASK + "starting_workspace: {a: x}")
    assert "'a' is used as both a file and a folder" in refusal(pack, TASK + "starting_workspace: {a/b: x}")


@pytest.mark.parametrize(("count", "size"), [(MAX_FILES + 1, 0), (2, MAX_BYTES // 2 + 1)])
def test_a_folder_past_a_limit_is_refused(pack, start, count, size):
    start.write("0", bytes(size))
    for number in range(1, count):
        os.link(start.root / "0", start.root / str(number))
    assert "over the limit of 2,000 files or 16 MiB" in refusal(pack, TASK)
