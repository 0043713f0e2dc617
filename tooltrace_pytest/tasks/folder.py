"""Taking a task's workspace from a folder beside its file."""

import base64
import os
import stat
from pathlib import Path, PurePosixPath

from tooltrace_pytest.api.errors import PolicyViolation
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.workspace import Workspace, is_by_product
from tooltrace_pytest.tasks.limits import MAX_BYTES

MAX_FILES = 2_000
Folder = tuple[dict[str, str], dict[str, str], list[str]]
"""Text files, binary files, and those that can be run."""


def read_folder(name: str, task_file: Path) -> Folder:
    """Raises `ValueError` when it is missing, too large, or leads elsewhere, and `OSError` when it is unreadable."""
    folder = task_file.parent / name
    if not os.path.isdir(folder):
        raise ValueError(f"there is no folder {name!r} beside the task")
    if task_file.parent.resolve() not in folder.resolve().parents:
        raise ValueError(f"{name!r} must be inside the task's folder, but links elsewhere")
    text: dict[str, str] = {}
    binary: dict[str, str] = {}
    executable: list[str] = []
    size = 0
    files = Workspace(folder.resolve())
    for path, facts in files.walk():
        if is_by_product(path) or ".git" in PurePosixPath(path).parts:
            continue
        try:
            if stat.S_ISDIR(facts.st_mode):
                files.list(path)  # A walk passes over a folder that it cannot read.
                continue
            content = files.read_bytes(path)
        except (OSError, PolicyViolation) as error:
            raise ValueError(f"{name}/{path}: {getattr(error, 'strerror', error)}") from None
        size += len(content)
        if size > MAX_BYTES or len(text) + len(binary) >= MAX_FILES:
            raise ValueError(f"{name!r} is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB")
        try:
            text[path] = content.decode()
        except UnicodeDecodeError:
            binary[path] = base64.b64encode(content).decode()
        if (folder / path).stat().st_mode & stat.S_IXUSR:
            executable.append(path)
    return text, binary, executable


def with_folder_inlined(task: TaskDefinition, folder: Folder) -> TaskDefinition:
    """The task holding its folder's files, so that its fingerprint and bundles cover them."""
    text, binary, executable = folder
    if twice := {*text, *binary} & {*task.starting_workspace, *task.binary_files}:
        raise ValueError(f"{min(twice)!r} is both in the folder and in the task file")
    inlined = {
        "workspace_dir": None,
        "starting_workspace": text | task.starting_workspace,
        "binary_files": binary | task.binary_files,
        "executable_files": executable + task.executable_files,
    }
    return TaskDefinition.model_validate({**dict(task), **inlined})
