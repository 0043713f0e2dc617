"""Labelling a sample for `tooltrace calibrate`: its file, and the page that fills it in."""

import csv
import hashlib
import io
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import did_you_mean, one_line
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.reports.csv_report import text_cell
from tooltrace_pytest.reports.viewer.page import as_json, packed, page_chunks
from tooltrace_pytest.reports.viewer.transcripts import transcript_to_label
from tooltrace_pytest.results.alignment import as_text
from tooltrace_pytest.results.bundles.store import SUFFIX, replace_file
from tooltrace_pytest.tasks.datasets import Case, read_cases

WORDS = {True: "pass", False: "fail", None: ""}
_MEANINGS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "good", "1"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "bad", "0"), False),
}
_LONGEST_CELL = 30_000  # Under a spreadsheet's limit.


def read_label_rows(file: Path) -> list[Case]:
    try:
        return read_cases(file, columns=("id", "label"))
    except TaskError as error:
        raise UsageError(str(error)) from None


def label_of(row: Case) -> bool | None:
    """None if it has no label yet."""
    word = "" if row["label"] is None else str(row["label"]).strip().lower().removesuffix(".0")
    if word and word not in _MEANINGS:
        hint = did_you_mean(word, ("pass", "fail"))
        raise UsageError(f"{row.place}: a label is pass or fail, not {one_line(word, 40)!r}{hint}")
    return _MEANINGS.get(word)


def csv_line(cells: Iterable[object]) -> str:
    """No spreadsheet runs any of them as a formula."""
    csv.writer(line := io.StringIO()).writerow(text_cell(as_text(cell), _LONGEST_CELL) for cell in cells)
    return line.getvalue()


def write_label_page(destination: Path, file: Path, folder: Path) -> None:
    """One that works offline, and saves the same file with the labels filled in."""
    rows = read_label_rows(file)
    index = _index(file, rows)
    # The page only chooses among these lines, so the file that it saves is as safe as this one.
    index["labelling"] |= {"header": csv_line(rows[0]), "lines": [_lines(row) for row in rows]}
    transcripts = (packed(f"trial:{row.id}", transcript_to_label(folder / f"{row.id}{SUFFIX}")) for row in rows)
    replace_file(destination, page_chunks([f"{len(rows):,} trials to label."], packed("index", index), transcripts))


def _lines(row: Case) -> dict[str, str]:
    return {word: csv_line(_with_label(row, word)) for word in WORDS.values()}


def _with_label(row: Mapping[str, Any], word: str) -> list[object]:
    return [word if column.strip().lower() == "label" else row[column] for column in row]


def _index(file: Path, rows: Sequence[Case]) -> dict[str, Any]:
    sample = hashlib.sha256("\n".join(row.id for row in rows).encode()).hexdigest()[:16]
    items = [{"name": row.id, "label": WORDS[label_of(row)]} for row in rows]
    return {"framework_version": FRAMEWORK_VERSION, "labelling": {"file": file.name, "sample": sample, "items": items}}


class LabelSite:
    """The labelling page over a file that `calibrate` wrote. Each label goes straight into it."""

    def __init__(self, file: Path, folder: Path) -> None:
        if file.suffix.lower() != ".csv" or not file.is_file():
            raise UsageError(f"--labels takes the CSV file that `tooltrace calibrate` wrote, and {file} is not one")
        self._file, self._folder, self._lock = file, folder, threading.Lock()
        for row in read_label_rows(file):
            if label_of(row) is None and self._bundle(row.id) is None:
                raise UsageError(f"{row.place}: {folder} has no trial {one_line(row.id, 200)!r}; give its --dir")

    def page(self) -> bytes:
        return b"".join(page_chunks())

    def index(self) -> bytes:
        return as_json(_index(self._file, read_label_rows(self._file)))

    def trial(self, name: str) -> bytes | None:
        path = self._bundle(name)
        return as_json(transcript_to_label(path)) if path else None

    def label(self, name: str, word: str) -> bool:
        """False if the file has no such row. It is read again first, so that edits by hand are kept."""
        with self._lock:
            rows = read_label_rows(self._file)
            if not any(row.id == name for row in rows):
                return False
            cells = (_with_label(row, word) if row.id == name else row.values() for row in rows)
            replace_file(self._file, ["".join(map(csv_line, [rows[0], *cells])).encode("utf-8-sig")])
            return True

    def _bundle(self, name: str) -> Path | None:
        path = self._folder / f"{name}{SUFFIX}"
        return None if "/" in name or name.startswith(".") or os.path.islink(path) or not os.path.isdir(path) else path
