"""A trial's folders and sandbox, from set-up to removal."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from tooltrace_pytest.api.errors import SandboxError, exhaustion
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxFactory, SandboxSetup
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.host.scratch import ScratchSpace, empty_folder, remove_tree
from tooltrace_pytest.trial.faults.files import disturb_workspace
from tooltrace_pytest.trial.plugins.sandboxes import guarded_sandbox
from tooltrace_pytest.trial.prepared_task import PreparedTask

MAX_COPY_BYTES = 256 * 2**20
MAX_COPY_ENTRIES = 20_000
MAX_COPY_DEPTH = 100


class TrialFolder:
    """`workspace/`, with `fixtures/` beside it."""

    def __init__(self, task: TaskDefinition, scratch: ScratchSpace) -> None:
        self._task = task
        self._scratch = scratch
        self._left_over: set[str] | None
        """The files of an earlier trial, which `fill` replaces. None in a new folder."""
        try:
            self.files, self._left_over = scratch.spare_workspaces.pop()
        except IndexError:
            self.files, self._left_over = Workspace(scratch.new_folder() / "workspace"), None
        self.before: dict[str, bytes] = {}
        """The workspace as the agent first sees it."""
        self.executable: set[str] = set()
        self.fired_faults: list[int] = []

    @property
    def _path(self) -> Path:
        return self.files.root.parent

    def fill(self, prepared: PreparedTask) -> None:
        task = self._task
        self.before, self.executable = prepared.files, set(task.executable_files)
        if self._left_over is None:
            self.files.root.mkdir()
        for path in self._left_over or ():
            if path not in prepared.files or path in self.executable:  # Only a new file takes a mode.
                self.files.remove(path)
        for path, content in prepared.files.items():
            self.files.write(path, content, mode=0o777 if path in self.executable else 0o666)
        if task.fixtures:
            fixtures = Workspace(self._path / "fixtures")
            fixtures.root.mkdir()
            for path, text in task.fixtures.items():
                fixtures.write(path, text)
        self.fired_faults = disturb_workspace(task, self.files, step=1)
        if self.fired_faults:
            self.take_stock()

    def take_stock(self) -> None:
        """Whatever is in the workspace now is not the agent's doing."""
        found = {path: facts.st_mode for path, facts in self.files.walk() if stat.S_ISREG(facts.st_mode)}
        self.before = {path: self.files.read_bytes(path) for path in found}
        self.executable = {path for path, mode in found.items() if mode & stat.S_IXUSR}

    def open_sandbox(
        self, make_sandbox: SandboxFactory, *, image: str | None, scripted: bool, **grants: Any
    ) -> Sandbox:
        fixtures = self._path / "fixtures" if self._task.fixtures else None
        setup = SandboxSetup(
            self._task, self.files.root, fixtures, self._scratch.path, self._task.image or image, scripted, **grants
        )
        return guarded_sandbox(make_sandbox, setup)

    def reclaim(self) -> None:
        """Make the workspace a readable folder again, so that wrecking it cannot dodge a verdict."""
        _make_folder(self._path)
        _make_folder(self.files.root)

    def replace_with_copy(self, *, elsewhere: bool) -> None:
        """Cut off whatever may still hold the workspace open, and with `elsewhere`, whatever knows its path.

        In place, the links and scripts in which the agent wrote that path keep working.
        """
        original = self._scratch.new_folder()
        self._path.rename(original)
        if elsewhere:
            self.files = Workspace(self._scratch.new_folder() / "workspace")
        if _is_too_large_to_copy(Workspace(original)):
            original.rename(self._path)
            return
        with suppress(shutil.Error):  # Raised at the end, for files that the agent made unreadable.
            shutil.copytree(original, self._path, symlinks=True, dirs_exist_ok=True, copy_function=_copy_file)
        remove_tree(original)

    def reveal_hidden_files(self) -> None:
        """Write them over whatever the agent put in their way."""
        for path, text in self._task.hidden_files.items():
            for folder in reversed(PurePosixPath(path).parents[:-1]):
                _make_folder(self.files.root / folder)
            target = self.files.root / path
            remove_tree(target) if target.is_dir() and not target.is_symlink() else target.unlink(missing_ok=True)
            self.files.write(path, text, mode=0o777 if path in self._task.executable_files else 0o666)

    def remove(self) -> None:
        remove_tree(self._path)

    def recycle(self) -> None:
        """In place of `remove`, if nothing but our own file access has touched it. Another trial fills it again."""
        try:
            left_over = empty_folder(self.files.root, keep=() if self.executable else self.before)
        except (OSError, RecursionError):
            self.remove()
        else:
            self.remove() if self._task.fixtures else self._scratch.spare_workspaces.append((self.files, left_over))


def _is_too_large_to_copy(files: Workspace) -> bool:
    size = 0
    for count, (path, facts) in enumerate(files.walk()):
        size += facts.st_size
        if size > MAX_COPY_BYTES or count > MAX_COPY_ENTRIES or path.count("/") > MAX_COPY_DEPTH:
            return True
    return False


def _copy_file(source: str, target: str) -> None:
    try:
        if stat.S_ISREG(os.lstat(source).st_mode):
            shutil.copy2(source, target)
    except OSError as error:
        if shortage := exhaustion(error):
            raise SandboxError(shortage) from error
        raise


def _make_folder(path: Path) -> None:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        path.mkdir()
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        path.mkdir()
    elif mode & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(mode | stat.S_IRWXU)
