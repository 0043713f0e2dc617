"""Following a log through its rotations.

A log is known by its first trace, not by its name or inode: that alone survives a rename, a copy and gzip.
"""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.extras.production.sampling.blocks import Block, is_one_document, parse_line, read_blocks, stripped
from tooltrace_pytest.extras.production.sampling.cursor import Cursor, LogPosition
from tooltrace_pytest.extras.production.sampling.line_sampler import id_of
from tooltrace_pytest.results.bundles.records import Refusal


class NewLines(NamedTuple):
    file: Path
    first_number: int
    lines: list[bytes]


class _FirstTrace(NamedTuple):
    offset: int
    line: bytes

    @property
    def key(self) -> str:
        return _digest(stripped(self.line))


class LogFollower:
    """Moves the cursor's positions past each block before handing it over. The caller saves the two together."""

    def __init__(self, source: Path, cursor: Cursor, out: Path) -> None:
        self._source, self._cursor, self._out = source.resolve(), cursor, out.resolve()
        self._shown_source = source
        self._found: set[str] = set()
        self.warnings: list[str] = []
        self.waiting_bytes = 0

    def new_lines(self) -> Iterator[NewLines]:
        cursor, was_live = self._cursor, self._cursor.live
        with ExitStack() as stack:
            live = None
            # Opened first, so that a rotation from here on shows the log twice rather than not at all.
            with suppress(FileNotFoundError):
                live = stack.enter_context(self._source.open("rb"))
            rotated = self._rotated()
            if cursor.settled_ns is None:  # What was rotated before the first pass is history.
                cursor.settled_ns = max((status.st_mtime_ns for _, status in rotated), default=0)
            for path, status in rotated:
                yield from self._from_rotated(path, status)
            if live:
                yield from self._from_live(live)
        if was_live and was_live not in self._found:
            cursor.live = None if cursor.live == was_live else cursor.live
            self.warnings.append(
                f"{self._shown_source} was rotated and its old file is not beside it, so any traces that were added "
                "to that after the last pass were not seen"
            )
        cursor.forget_old_positions()

    def _rotated(self) -> list[tuple[Path, os.stat_result]]:
        """Oldest first. `log-2.jsonl` is not one of them: it may be another worker's."""
        stem, suffix = re.escape(self._source.stem), re.escape(self._source.suffix)
        stamp, date = r"\d[\d._:TZ-]*", r"\d{4}-?\d\d-?"
        names = rf"{stem}(?:{suffix}[._-](?:{stamp}|old)|(?:\.\d+|[._-]{date}{stamp}){suffix})(?:\.gz)?"
        inodes = {position.inode for position in self._cursor.marks.values()}
        found = []
        for entry in os.scandir(self._source.parent):
            path, is_named = Path(entry.path), re.fullmatch(names, entry.name)
            if (is_named or entry.inode() in inodes) and path not in (self._source, self._out):
                with suppress(FileNotFoundError):
                    if entry.is_file() and (is_named or self._has_position(path)):
                        found.append((path, entry.stat()))
        return sorted(found, key=lambda each: (each[1].st_mtime_ns, each[0].suffix == ".gz"))

    def _has_position(self, path: Path) -> bool:
        """An inode is used again once its file is deleted, so it is only a hint."""
        with path.open("rb") as file:
            return (first := _first_trace(file)) is not None and first.key in self._cursor.marks

    def _from_rotated(self, path: Path, status: os.stat_result) -> Iterator[NewLines]:
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                first = _first_trace(file)
                if first and (first.key in self._cursor.marks or status.st_mtime_ns > (self._cursor.settled_ns or 0)):
                    yield from self._from_old_log(path, file, self._position_of(first, status), status)
        except FileNotFoundError:
            pass  # It was rotated again just now. The next pass finds it.
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.warnings.append(f"{path} is cut short or damaged; the next pass tries it again")

    def _from_old_log(
        self, path: Path, file: BufferedIOBase, position: LogPosition, status: os.stat_result
    ) -> Iterator[NewLines]:
        # A copy can be shorter than the position, if the original was read between the copy and the truncation.
        if position.exhausted != (version := f"{status.st_size}:{status.st_mtime_ns}") and _seek(file, position):
            for block in read_blocks(file, is_growing=True):
                yield _advance(path, position, block)
            if unfinished := file.tell() - position.offset:
                self.warnings.append(
                    f"{path}:{position.line}: it was rotated with {unfinished:,} bytes of a line unfinished"
                )
            position.exhausted = version

    def _from_live(self, file: BufferedReader) -> Iterator[NewLines]:
        path, status = self._shown_source, os.fstat(file.fileno())
        if is_one_document(file.peek()):
            raise TaskError(f"{path}: online needs one JSON object a line; `sample` reads a list or indented JSON")
        first = _first_trace(file)
        self._cursor.live = first and first.key
        # With no trace in it, reading it twice does no harm.
        position = self._position_of(first, status) if first else LogPosition()
        if not _seek(file, position) and _still_starts_with(file, first):
            raise TaskError(
                f"{path} starts as it did, but has been rewritten before line {position.line:,}, so what is new cannot "
                "be told. Put it back, or begin afresh with another --state"
            )
        for block in read_blocks(file, is_growing=True):
            if not _still_starts_with(file, first) or (first is None and any(map(_is_trace, block.lines))):
                return  # It was truncated under us, or has only now begun. The next pass sees to either.
            yield _advance(path, position, block)
        self.waiting_bytes = max(0, file.tell() - position.offset)

    def _position_of(self, first: _FirstTrace, status: os.stat_result) -> LogPosition:
        self._found.add(first.key)
        position = self._cursor.marks.setdefault(first.key, LogPosition())
        position.inode, position.modified_ns = status.st_ino, max(position.modified_ns, status.st_mtime_ns)
        return position


def _first_trace(file: BufferedIOBase) -> _FirstTrace | None:
    for block in read_blocks(file, is_growing=True):
        for index, line in enumerate(block.lines):
            if _is_trace(line):
                return _FirstTrace(block.start + sum(len(each) + 1 for each in block.lines[:index]), line)
    return None


def _is_trace(line: bytes) -> bool:
    try:
        return id_of(parse_line(line)) is not None
    except Refusal:
        return False


def _still_starts_with(file: BufferedReader, first: _FirstTrace | None) -> bool:
    return first is None or os.pread(file.fileno(), len(first.line), first.offset) == first.line


def _seek(file: BufferedIOBase, position: LogPosition) -> bool:
    """Go to the position, and say whether the bytes before it are still those that were read."""
    file.seek(position.offset - position.ending_bytes)
    return _digest(file.read(position.ending_bytes)) == position.ending or not position.offset


def _advance(path: Path, position: LogPosition, block: Block) -> NewLines:
    """Move the position past a block, and return its lines."""
    new = NewLines(path, position.line, block.lines)
    if block.end > position.offset:
        position.offset, position.line = block.end, position.line + len(block.lines) - 1
        position.ending, position.ending_bytes = _digest(block.ending), len(block.ending)
    return new


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
