"""What a trial did to its workspace: the changed files, and a diff for people to read."""

import base64
import difflib
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import exhaustion
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.api.workspace import Workspace, is_by_product
from tooltrace_pytest.results.bundles.redaction import Redactor

MAX_FILE_BYTES = 16 * 2**20
MAX_TOTAL_BYTES = 32 * 2**20
MAX_ENTRIES = 10_000
MAX_DEPTH = 100
_MAX_DIFF_LINES = 2_000  # difflib takes cubic time at worst.
_SHORT_TEXTS = 4_000
_UMASK = os.umask(0o022)  # It can be read only by setting it.
os.umask(_UMASK)
_LINE = re.compile(r".*\n|.+")  # `splitlines` would also split at form feeds and the like.


class Change(BaseModel):
    """One path as the agent left it."""

    kind: Literal["text", "base64", "link", "folder", "deleted", "omitted"]
    content: str = ""
    """The file, a link's target, or why the file was omitted."""
    executable: bool = False
    redacted: bool = False


class Changes(BaseModel):
    """`changes.json`. One file, so that nothing an agent wrote can be collected or imported from a bundle."""

    schema_version: int = 1
    complete: bool = True
    """False when the workspace had more entries or levels than the limits."""
    files: dict[str, Change] = Field(default_factory=dict)
    modes: dict[str, int] = Field(default_factory=dict)
    """The permissions of each file or folder, changed or not, whose permissions are not those of a new one."""

    def paths(self) -> list[str]:
        """The changed files that a person would count."""
        gone = _folders_of(path for path, change in self.files.items() if change.kind == "deleted")
        return [
            path
            for path, change in self.files.items()
            if change.kind != "folder"
            and not (change.kind == "deleted" and path in gone)
            and ".git" not in path.split("/")
        ]


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {path[:at] for path in paths if "/" in path for at, letter in enumerate(path) if letter == "/"}


def find_changes(
    files: Workspace, before: Mapping[str, bytes], executable: Collection[str], redactor: Redactor
) -> Changes:
    changes = Changes()
    present = set()
    folders = _folders_of(before)
    room = MAX_TOTAL_BYTES
    for count, (path, facts) in enumerate(files.walk()):
        if count >= MAX_ENTRIES or path.count("/") >= MAX_DEPTH:
            changes.complete = False
            return changes
        present.add(path)
        if is_by_product(path) and path not in before:
            continue
        if (mode := stat.S_IMODE(facts.st_mode)) not in _usual_modes(facts.st_mode):
            changes.modes[redactor.text(path)] = mode
        try:
            if stat.S_ISDIR(facts.st_mode):
                change = None if path in folders else Change(kind="folder")
            elif stat.S_ISLNK(facts.st_mode):
                change = _stored("link", files.read_link(path), redactor)
            else:
                content = files.read_bytes(path, max(min(room, MAX_FILE_BYTES), len(before.get(path, b""))))
                runs = bool(facts.st_mode & stat.S_IXUSR)
                if content == before.get(path) and runs == (path in executable):
                    continue
                room -= len(content)
                change = _stored_file(content, redactor)
                change.executable = runs
        except OSError as error:
            if exhaustion(error):
                raise
            change = Change(kind="omitted", content=error.strerror or "cannot be read")
        if change:
            changes.files[redactor.text(path)] = change
    for path in sorted((before.keys() | folders) - present):
        changes.files[redactor.text(path)] = Change(kind="deleted")
    return changes


def _usual_modes(mode: int) -> tuple[int, ...]:
    if stat.S_ISDIR(mode):
        return (0o777 & ~_UMASK,)
    return (0o666 & ~_UMASK, 0o777 & ~_UMASK) if stat.S_ISREG(mode) else (stat.S_IMODE(mode),)


def _stored_file(content: bytes, redactor: Redactor) -> Change:
    try:
        return _stored("text", content.decode(), redactor)
    except UnicodeDecodeError:
        clean = redactor.text(content.decode("latin-1")).encode("latin-1")
        return Change(kind="base64", content=base64.b64encode(clean).decode(), redacted=clean != content)


def _stored(kind: Literal["text", "link"], content: str, redactor: Redactor) -> Change:
    clean = redactor.text(content)
    return Change(kind=kind, content=clean, redacted=clean != content)


def render_diff(changes: Changes, before: Mapping[str, bytes], redactor: Redactor) -> str:
    """Unified style, for display only. Both sides are redacted whole, so no hunk shows part of a key."""
    lines: list[str] = []
    now_folders = [path for path, change in changes.files.items() if change.kind == "folder" and path in before]
    for path in (*now_folders, *changes.paths()):
        change, name = changes.files[path], printable(path).replace("\n", "\\n")
        lines += [
            f"--- {name if path in before or change.kind == 'deleted' else '/dev/null'}",
            f"+++ {'/dev/null' if change.kind in ('deleted', 'folder') else name}",
            *_body(change, redactor.text(before.get(path, b"").decode(errors="replace"))),
        ]
    return "".join(f"{line}\n" for line in lines)


def _body(change: Change, old_text: str) -> Iterator[str]:
    if change.kind in ("link", "omitted"):
        yield f"({'link to' if change.kind == 'link' else 'not kept:'} {change.content})"
    elif change.kind == "text" and change.content == old_text != "":
        yield "(only a secret or the mode changed)" if change.redacted else "(only the mode changed)"
    elif change.kind == "base64" or "\0" in change.content or "\0" in old_text:
        yield "(binary file)"
    else:
        is_short = len(old_text) + len(change.content) <= _SHORT_TEXTS
        yield from (_remembered_hunks if is_short else _hunks)(old_text, change.content)


def _hunks(old_text: str, new_text: str) -> tuple[str, ...]:
    old, new = _LINE.findall(old_text), _LINE.findall(new_text)
    if max(len(old), len(new)) > _MAX_DIFF_LINES:
        return (f"({len(old):,} lines before, {len(new):,} after: too long to compare here)",)
    lines = []
    for line in list(difflib.unified_diff(old, new))[2:]:
        lines.append(line.removesuffix("\n"))
        if old and new and not line.endswith("\n") and old[-1].endswith("\n") != new[-1].endswith("\n"):
            lines.append("\\ No newline at end of file")
    return tuple(lines)


_remembered_hunks = lru_cache(maxsize=128)(_hunks)  # A task's trials often make the same edit.
