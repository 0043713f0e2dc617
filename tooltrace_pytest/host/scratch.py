"""The temporary folder that holds one process's workspaces."""

import fcntl
import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.host.processes import end_processes_of

_PREFIX = "tooltrace-scratch-"
_IN_USE = "in-use"


class ScratchSpace:
    """Numbered folders in `folder`. `path` is the whole scratch folder, which sandboxes hide."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path = path
        self.folder = folder
        self._numbers = itertools.count(1)
        self.spare_workspaces: list[tuple[Workspace, set[str]]] = []
        """Each alone in its numbered folder, with the names of the files left in it. Making and removing is slow."""

    def new_folder(self) -> Path:
        folder = self.folder / str(next(self._numbers))
        folder.mkdir(exist_ok=True)
        return folder


class Scratch(ScratchSpace):
    """Locked for as long as its process lives, so a later run can tell an abandoned one and clear it."""

    def __init__(self) -> None:
        _clear_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / _IN_USE).touch()
        super().__init__(self.path, self.path)

    def close(self) -> None:
        remove_tree(self.path)
        os.close(self._lock)


def is_in_use(scratch: Path) -> bool:
    """Whether the process that made a scratch folder still lives."""
    try:
        descriptor = os.open(scratch, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).resolve().glob(f"{_PREFIX}*"):
        with suppress(OSError, SandboxError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                # The marker is made after the lock is taken, so a folder still being set up is left alone.
                if os.fstat(descriptor).st_uid == os.getuid() and (folder / _IN_USE).exists():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    end_processes_of(folder)
                    remove_tree(folder)
            finally:
                os.close(descriptor)


def remove_tree(folder: Path) -> None:
    """Remove a folder, even one whose contents an agent made read-only or absurdly deep."""
    try:
        _remove(str(folder), None)
    except (OSError, RecursionError):
        _flatten(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _remove(name: str, parent: int | None) -> None:
    """As `shutil.rmtree` does, never following a link, in half the system calls."""
    empty_folder(name, parent)
    os.rmdir(name, dir_fd=parent)


def empty_folder(name: str | Path, parent: int | None = None, *, keep: Container[str] = ()) -> set[str]:
    """Regular files that are named in `keep` stay. Returns their names."""
    descriptor, kept = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent), set()
    try:
        for entry in list(os.scandir(descriptor)):
            if entry.name in keep and entry.is_file(follow_symlinks=False):
                kept.add(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                _remove(entry.name, descriptor)
            else:
                os.unlink(entry.name, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    return kept


def _flatten(top: Path) -> None:
    names = (f".flattened-{number}" for number in itertools.count())
    folders = [top]
    while folders:
        folder = folders.pop()
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, stat.S_IRWXU)
                    folders.append(Path(entry).rename(top / next(names)))
