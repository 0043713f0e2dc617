"""File access that cannot leave a workspace, whatever the agent has planted in it."""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from io import DEFAULT_BUFFER_SIZE
from itertools import accumulate
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import AfterValidator

from tooltrace_pytest.api.errors import PolicyViolation, exhaustion

EGRESS_FOLDER = ".tooltrace_egress"
MAX_READ_BYTES = 16 * 2**20
MAX_PATH_LENGTH = 4096
_CACHE_FOLDERS = frozenset({"__pycache__", ".pytest_cache"})
# The surrogates left out stand for the bytes of a name that is not UTF-8.
_IN_NO_FILE_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK: opening a FIFO would otherwise wait for its other end.
_FILE = os.O_NOFOLLOW | os.O_NONBLOCK


def relative_path(path: str) -> str:
    """The plain spelling of a path inside a workspace. Raises `ValueError` for any other path."""
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"a path is over the limit of {MAX_PATH_LENGTH:,} characters")
    if not path or _IN_NO_FILE_NAME.search(path):
        raise ValueError(f"{path!r} is not a path")
    plain = posixpath.normpath(path)
    first = plain.partition("/")[0]
    if first in ("", ".."):
        raise ValueError(f"{path!r} is outside the workspace; use a relative path")
    if first.lower() == EGRESS_FOLDER:
        raise ValueError(f"{EGRESS_FOLDER}/ is reserved")
    return plain


WorkspacePath = Annotated[str, AfterValidator(relative_path)]
"""A scorer's parameter of this type is checked when the task loads."""


class Workspace:
    """A trial's folder.

    Links are followed only while they stay inside; a path that leaves raises `PolicyViolation`.
    Only regular files open. Other failures are the usual `OSError`s.
    """

    def __init__(self, root: Path) -> None:
        self.root: Path = root
        self._root = str(root)

    def open(self, path: str) -> BinaryIO:
        """Open a file for reading."""
        return open(self._open_file(path, os.O_RDONLY)[0], "rb", buffering=DEFAULT_BUFFER_SIZE)

    def read_bytes(self, path: str, limit: int = MAX_READ_BYTES) -> bytes:
        """A whole file. One over `limit` bytes raises `OSError`, so no check runs on a part of it."""
        descriptor, size = self._open_file(path, os.O_RDONLY)
        try:
            if size > limit:
                raise OSError(errno.EFBIG, f"file has {size:,} bytes, over the limit of {limit:,}", path)
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def read_text(self, path: str) -> str:
        """A whole file as UTF-8 with LF line ends. Invalid bytes become U+FFFD."""
        return self.read_bytes(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def read_link(self, path: str) -> str:
        """Where a link points, wherever that is."""
        with self._parent(path, follow=False) as (folder, name):
            return os.readlink(name, dir_fd=folder)

    def write(self, path: str, content: str | bytes, *, append: bool = False, mode: int = 0o666) -> None:
        """Write a file, making its folders. `mode` applies to a new file."""
        data = memoryview(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        descriptor, old_size = self._open_file(path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else 0), mode)
        try:
            size = len(data)
            while data:
                data = data[os.write(descriptor, data) :]
            # Not O_TRUNC: ext4 flushes a file that was emptied and rewritten as soon as it closes.
            if not append and old_size > size:
                os.ftruncate(descriptor, size)
        finally:
            os.close(descriptor)

    def stat(self, path: str, *, follow: bool = True) -> os.stat_result | None:
        """Facts about whatever is at `path`, or None when nothing is."""
        if follow and "/" not in path:  # Then only a link needs resolving, and one look tells.
            facts = self.stat(path, follow=False)
            if not (facts and stat.S_ISLNK(facts.st_mode)):
                return facts
        try:
            with self._parent(path, follow=follow) as (folder, name):
                return os.lstat(name, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, path: str = ".") -> dict[str, os.stat_result]:
        """One folder's entries in name order. Links are described, not followed."""
        return self._entries(self._resolve(_checked(path), True), path)

    def _entries(self, resolved: str, path: str) -> dict[str, os.stat_result]:
        if resolved == ".":
            folder = _open_root(self._root)
        else:
            with _Descent(self._root, resolved, path) as (parent, name):
                folder = os.open(name, _FOLDER, dir_fd=parent)
        try:
            entries = {}
            for name in sorted(os.listdir(folder)):
                with suppress(FileNotFoundError):
                    entries[name] = os.lstat(name, dir_fd=folder)
            return entries
        finally:
            os.close(folder)

    def walk(self, path: str = ".") -> Iterator[tuple[str, os.stat_result]]:
        """Every entry below a folder, by its path in the workspace. Links are never entered."""
        top = _checked(path)
        folders = [(top, self._resolve(top, True))]
        while folders:
            folder, resolved = folders.pop()
            try:
                entries = self._entries(resolved, folder)
            except OSError as error:
                if folder == top or exhaustion(error):
                    raise
                continue
            below = []
            for name, facts in entries.items():
                entry, place = _joined(folder, name), _joined(resolved, name)
                if place.lower() != EGRESS_FOLDER:
                    yield entry, facts
                    if stat.S_ISDIR(facts.st_mode):
                        below.append((entry, place))
            folders += reversed(below)

    def remove(self, path: str) -> None:
        """Remove a file or a link, if it is there."""
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(path, follow=False) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def move(self, source: str, target: str) -> None:
        """Rename a file or folder, making the target's folders."""
        with self._parent(source, follow=False) as (old_folder, old_name):
            os.lstat(old_name, dir_fd=old_folder)  # A missing source must leave no new folders behind.
            with self._parent(target, follow=False, create=True) as (new_folder, new_name):
                os.rename(old_name, new_name, src_dir_fd=old_folder, dst_dir_fd=new_folder)

    def _open_file(self, path: str, flags: int, mode: int = 0o666) -> tuple[int, int]:
        """The descriptor, and the file's size."""
        plain, create = _checked(path), bool(flags & os.O_CREAT)
        try:  # Most paths hold no link, and opening without following any is the cheapest way to learn that.
            with _Descent(self._root, plain, path, create=create) as (folder, name):
                descriptor = os.open(name, flags | _FILE, mode, dir_fd=folder)
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                raise
            with self._parent(path, create=create) as (folder, name):
                descriptor = os.open(name, flags | _FILE, mode, dir_fd=folder)
        if not stat.S_ISREG((facts := os.fstat(descriptor)).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "not a regular file", path)
        return descriptor, facts.st_size

    def _parent(self, path: str, *, follow: bool = True, create: bool = False) -> "_Descent":
        """The open folder that holds `path`, and its name there.

        Links are resolved first and each folder is then opened without following any, so a
        link that a running command swaps in between the two makes the open fail.
        """
        return _Descent(self._root, self._resolve(_checked(path), follow), path, create=create)

    def _resolve(self, path: str, follow: bool) -> str:
        if not follow:
            folder, name = posixpath.split(path)
            return f"{self._resolve(folder, True)}/{name}" if folder else name
        parts = () if path == "." else accumulate(path.split("/"), _joined)
        if not any(os.path.islink(f"{self._root}/{part}") for part in parts):
            return path
        try:
            resolved = os.path.relpath(os.path.realpath(f"{self._root}/{path}"), os.path.realpath(self._root))
        except RecursionError:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path) from None
        try:
            return relative_path(resolved)
        except ValueError:
            raise PolicyViolation(f"{path!r} links to a place outside the workspace") from None


class _Descent:
    """Opens each folder on the way to `resolved` without following a link. Errors name `path`."""

    def __init__(self, root: str, resolved: str, path: str, *, create: bool = False) -> None:
        *folders, self._name = resolved.split("/")
        self._path = path
        self._folder = _open_root(root)
        try:
            for folder in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=self._folder)
                above, self._folder = self._folder, os.open(folder, _FOLDER, dir_fd=self._folder)
                os.close(above)
        except BaseException as error:
            self.__exit__(None, error)
            raise

    def __enter__(self) -> tuple[int, str]:
        return self._folder, self._name

    def __exit__(self, _: object, error: BaseException | None, __: object = None) -> None:
        os.close(self._folder)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, self._path) from None


def _open_root(root: str) -> int:
    try:
        return os.open(root, _FOLDER)
    except OSError as error:
        raise OSError(error.errno, error.strerror, ".") from None


def _joined(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


@lru_cache(maxsize=256)
def _checked(path: str) -> str:
    if len(path) > MAX_PATH_LENGTH:  # A mistake, where the other refusals count as violations.
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    try:
        return relative_path(path)
    except ValueError as error:
        raise PolicyViolation(str(error)) from None


def is_by_product(path: str) -> bool:
    """Whether Python or a file manager leaves this path behind, so that it is no one's work."""
    return path.endswith((".pyc", ".DS_Store")) or not _CACHE_FOLDERS.isdisjoint(path.split("/"))
