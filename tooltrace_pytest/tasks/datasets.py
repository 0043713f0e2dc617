"""A dataset file as cases: one for each row, with an id that does not depend on where the row is."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.text import clip, did_you_mean, printable
from tooltrace_pytest.tasks.dataset_formats import RowError, column_key, read_rows

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,3})?")


class MissingColumn(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Case(Mapping[str, Any]):
    """One row of a dataset: a read-only mapping from column names, in any letter case, to values."""

    __slots__ = ("_cells", "id", "place")

    id: str
    """The row's `id` column, or else a digest of its content."""
    place: str
    """Its file and line."""

    def __init__(self, values: Mapping[str, Any], place: str = "") -> None:
        self._cells = {column_key(name): (name, value) for name, value in values.items()}
        self.place = place
        self.id = _given_id(self.get("id")) or self._content_id()

    def __getitem__(self, column: str) -> Any:
        if (cell := self._cells.get(column_key(str(column)))) is None:
            hint = did_you_mean(str(column), self) or f"; it has {clip(', '.join(self), 200)}"
            raise MissingColumn(printable(f"the case at {self.place} has no column {column!r}{hint}"))
        return deepcopy(cell[1]) if isinstance(cell[1], list | dict) else cell[1]

    def __contains__(self, column: object) -> bool:
        return column_key(str(column)) in self._cells

    def get(self, column: str, default: Any = None) -> Any:
        return self[column] if column in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._cells.values())

    def __len__(self) -> int:
        return len(self._cells)

    def __repr__(self) -> str:
        return f"Case({self.content()})"

    def content(self) -> dict[str, Any]:
        """What a fingerprint covers: not the columns' order or letter case, nor empty cells. :meta private:"""
        return {key: value for key, (_, value) in sorted(self._cells.items()) if value != ""}

    def _content_id(self) -> str:
        cells = sorted((key, text) for key, (_, value) in self._cells.items() if (text := _canonical(value)))
        return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:10]


def read_cases(
    path: Path, shown_as: str | None = None, *, may_be_empty: bool = False, columns: Sequence[str] = ()
) -> list[Case]:
    """Raises `TaskError` with the file and line of the first problem. Each row must have `columns`."""
    shown_as = shown_as or str(path)
    cases: list[Case] = []
    lines: dict[str, int] = {}
    try:
        for line, values in read_rows(path):
            case = Case(values, f"{shown_as}:{line}")
            if not all(each in case for each in columns):
                raise RowError(
                    line, f"it needs the columns {' and '.join(columns)}, and has {clip(', '.join(case), 200)}"
                )
            _check(case, values, line, lines.get(case.id.lower()))
            lines[case.id.lower()] = line
            cases.append(case)
        if not (cases or may_be_empty):
            raise RowError(1, "there is no case in it")
    except RowError as error:
        place = f"{shown_as}:{error.line}" if error.line else shown_as
        raise TaskError(printable(f"{place}: {error}")) from None
    except RecursionError:
        raise TaskError(printable(f"{shown_as}: a value is nested too deeply")) from None
    return cases


def _check(case: Case, values: Mapping[str, Any], line: int, earlier_line: int | None) -> None:
    if len(case) < len(values):
        raise RowError(line, "two of its keys differ only in letter case or in spaces")
    if isinstance(case.get("id"), list | dict):
        raise RowError(line, "an id is text or a number")
    if earlier_line and _given_id(case.get("id")):
        raise RowError(line, f"the id {clip(case.id, 80)!r} is also that of line {earlier_line}")
    if earlier_line:
        raise RowError(line, f"the row repeats line {earlier_line}; remove it, or give the rows an id column")


def _given_id(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def _canonical(value: Any) -> str:
    """One spelling for what formats spell differently: 12.5 and "12.50", true and "TRUE", null and ""."""
    if isinstance(value, str) and value.startswith(("[", "{")):  # A table holds a list or a mapping as JSON.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, sort_keys=True, ensure_ascii=False)
    text = "" if value is None else unicodedata.normalize("NFC", str(value).strip().replace("\r\n", "\n"))
    if _NUMBER.fullmatch(text):
        return str(Decimal(text).as_integer_ratio())
    return text.lower() if text.lower() in ("true", "false") else text
