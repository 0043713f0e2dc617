"""`tooltrace snapshot`: the hash of every file in a folder."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.api.workspace import is_by_product
from tooltrace_pytest.extras.governance.records import Verification, digest_of, read_record, write_record
from tooltrace_pytest.host.facts import timestamp


class Snapshot(Answer):
    snapshot_version: Literal[1] = 1
    created_at: str
    changelog: str
    sha256: str
    """The digest of `files`, which identifies this state of the folder."""
    files: dict[str, str]

    def lines(self) -> Iterator[str]:
        yield f"{counted(len(self.files), 'file')}, sha256 {self.sha256}"


def snapshot(source: Path, output: Path, changelog: str | None, verify: bool) -> Snapshot | Verification:
    if not source.is_dir():
        raise UsageError(f"--source needs a folder; {source} is not one")
    if verify and changelog is not None:
        raise UsageError("--verify writes nothing, so it takes no --changelog")
    if verify:
        recorded = read_record(Snapshot, output, "snapshot")
        if digest_of(recorded.files) != recorded.sha256:
            raise TaskError(f"{output} has been edited: its files do not give its sha256")
        return Verification.of(recorded.files, _hashes(source, output))
    if not (files := _hashes(source, output)):
        raise UsageError(f"{source} holds no file")
    taken = Snapshot(
        created_at=timestamp(), changelog=_escape_non_utf8(changelog or ""), sha256=digest_of(files), files=files
    )
    write_record(output, taken)
    return taken


def _hashes(source: Path, output: Path) -> dict[str, str]:
    source, output = source.resolve(), output.resolve()
    try:
        files = {
            _escape_non_utf8(path.relative_to(source).as_posix()): path for path in _files(source) if path != output
        }
        return {name: _hash(files[name]) for name in sorted(files)}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name != ".git" and not is_by_product(path.name):
            yield from _files(path) if path.is_dir() and not path.is_symlink() else [path]


def _hash(path: Path) -> str:
    """A link to a file counts as that file, as it does when tasks load."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file or a link to one, so a snapshot cannot vouch for it")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _escape_non_utf8(name: str) -> str:
    """A name or an argument need not be UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
