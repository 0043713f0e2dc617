"""The rows of a CSV, TSV, xlsx, JSON, JSON Lines or YAML file, each with its line."""

import csv
import datetime
import io
import json
import math
import re
import statistics
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import missing_extra
from tooltrace_pytest.api.strict_json import unique_keys
from tooltrace_pytest.api.text import clip, counted

Rows = Iterator[tuple[int, dict[str, Any]]]
_Cells = tuple[int, list[str]]

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_BLANK = re.compile(r"\s*")
_NUMERIC = re.compile(r"\s*-?[0-9][0-9.,]*\s*")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_HEADER_FIRST = "the first row must name every column, with no title above it"


class RowError(Exception):
    """A `line` of 0 stands for the whole file."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).lower()


def read_rows(path: Path) -> Rows:
    """Raises `RowError`. A table's cells are text, while JSON and YAML keep their types."""
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise RowError(0, f"a dataset's name ends in one of {', '.join(_READERS)}")
    try:
        if path.exists() and not path.is_file():
            raise RowError(0, "cannot be read: not a regular file")
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise RowError(0, f"cannot be read: {getattr(error, 'strerror', error)}") from None
    if not data.strip():
        raise RowError(1, "the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise RowError(1, "the file is a Git LFS pointer; run `git lfs pull`")
    if data.startswith(b"```"):
        raise RowError(1, "remove the Markdown code fence")
    return read(data)


def decoded(data: bytes) -> str:
    """With every line end as a line feed, so that a checkout on Windows has the same cases."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        raise RowError(line, 'the file is not UTF-8; save it as UTF-8, which Excel calls "CSV UTF-8"') from None


def separator_of(text: str) -> str:
    """Excel writes commas, semicolons or tabs, according to the user's country and choice."""

    def fit(separator: str) -> tuple[bool, int, int]:
        widths = []
        with suppress(RowError):
            for _, cells in islice(split_cells(text, separator), 20):
                widths.append(len(cells))
        widths = widths or [1]
        return min(widths) == max(widths) > 1, widths[0], statistics.median_low(widths)

    if declared := _SEPARATOR_LINE.match(text):
        return declared[1]
    fits = {separator: fit(separator) for separator in ",;\t"}
    # Where two fit every row, the comma is the one more likely to be inside the cells.
    return max("\t;," if any(even for even, _, _ in fits.values()) else ",;\t", key=fits.__getitem__)


def split_cells(text: str, separator: str) -> Iterator[_Cells]:
    """The rows that are not blank."""
    lines = io.StringIO(_SEPARATOR_LINE.sub("\n", text, 1) if _SEPARATOR_LINE.match(text) else text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise RowError(line, 'a quoted cell does not end at its closing quote; inside one, write " as ""') from None


def _delimited(data: bytes) -> Rows:
    text = decoded(data)
    separator = separator_of(text)
    rows = list(split_cells(text, separator))
    if not rows:
        return iter(())
    first, header = rows[0]
    named = max(index for index, name in enumerate(header, 1) if name.strip())
    for line, cells in rows[1:]:
        if len(cells) < named or any(map(str.strip, cells[len(header) :])):
            sizes = f"the row has {counted(len(cells), 'cell')}, but the header on line {first} has {named}"
            raise RowError(line, f"{sizes}; quote a cell that holds {separator!r} or a line break; {_HEADER_FIRST}")
    return _table(rows)


def _table(rows: list[_Cells]) -> Rows:
    """The first row names the columns."""
    (first, header), *body = rows
    names = [name.strip() for name in header]
    keys = [column_key(name) for name in names if name]
    if len(set(keys)) < len(keys):
        raise RowError(first, f"two columns are named {next(key for key in keys if keys.count(key) > 1)!r}")
    _refuse_units(body)
    _refuse_total(body)
    for line, cells in body:
        values = dict.fromkeys(filter(None, names), "")
        for index, cell in enumerate(cells):
            if index < len(names) and names[index]:
                values[names[index]] = unicodedata.normalize("NFC", cell if "\n" in cell else cell.strip())
            elif cell.strip() and not (index == 0 and cell.isdigit()):  # pandas and R number their rows there.
                found = f"column {index + 1} holds {clip(cell, 40)!r}, but has no name on line {first}"
                raise RowError(line, f"{found}; {_HEADER_FIRST}")
        yield line, values


def _refuse_units(body: list[_Cells]) -> None:
    """A first row that has only words, and only above columns of numbers."""
    if len(body) < 3:
        return
    (line, first), *rest = body
    filled = [index for index, cell in enumerate(first) if cell.strip()]
    if (
        not any(_NUMERIC.match(first[index]) for index in filled)
        and all(index < len(cells) and _NUMERIC.fullmatch(cells[index]) for _, cells in rest for index in filled)
        and any(cell.strip() for index, cell in enumerate(rest[0][1]) if index not in filled)
    ):
        raise RowError(line, "this row holds units, not a case; remove it, or give it an id")


def _refuse_total(body: list[_Cells]) -> None:
    if len(body) < 3 or not any(_TOTAL.fullmatch(cell.strip()) for cell in body[-1][1]):
        return
    for column in zip(*(cells for _, cells in body), strict=False):
        with suppress(ValueError):
            *parts, total = map(float, column)
            if total and math.isclose(sum(parts), total) and not all(map(str.strip, body[-1][1])):
                raise RowError(body[-1][0], "this row is a total of the others, not a case; remove it")


def _workbook(data: bytes) -> Rows:
    """The sheet named `cases`, or else the first."""
    try:
        import openpyxl
    except ImportError:
        raise RowError(0, str(missing_extra("an xlsx file", "'tooltrace-pytest[xlsx]'"))) from None

    def book(*, data_only: bool) -> Any:
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)

    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions that it does not know.
            sheet = _chosen_sheet(book(data_only=True).worksheets)
            rows = list(_sheet_cells(sheet, lambda: book(data_only=False)[sheet.title]))
    except RowError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise RowError(0, f"not a readable xlsx workbook ({clip(str(error), 100)})") from None
    return _table(rows) if rows else iter(())


def _chosen_sheet(sheets: list[Any]) -> Any:
    def width(sheet: Any) -> int:
        return max((sum(cell.value is not None for cell in row) for row in islice(_sheet_rows(sheet), 20)), default=0)

    if named := [sheet for sheet in sheets if column_key(sheet.title) == "cases"]:
        return named[0]
    first, *others = [sheet for sheet in sheets if sheet.sheet_state == "visible" and width(sheet)] or sheets
    if width(first) == 1 and (wider := [sheet.title for sheet in others if width(sheet) > 1]):
        raise RowError(0, f"the cases may be on the sheet {first.title!r} or {wider[0]!r}; name their sheet 'cases'")
    return first


def _sheet_rows(sheet: Any) -> Iterable[Any]:
    sheet.reset_dimensions()  # Some programs store a wrong size.
    rows: Iterable[Any] = sheet.iter_rows()
    return rows


def _sheet_cells(sheet: Any, with_formulas: Callable[[], Any]) -> Iterator[_Cells]:
    without_value = set()
    for line, row in enumerate(_sheet_rows(sheet), 1):
        for cell in row:
            if cell.data_type == "e":
                raise RowError(line, f"cell {cell.coordinate} holds the error {cell.value}")
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                without_value.add(cell.coordinate)
        if any(map(str.strip, cells := [_cell_text(cell.value, cell.number_format) for cell in row])):
            yield line, cells
    for cell in (cell for row in _sheet_rows(with_formulas()) for cell in row) if without_value else ():
        if cell.data_type == "f" and cell.coordinate in without_value:
            raise RowError(cell.row, f"the formula in {cell.coordinate} has no value; open the workbook and save it")


def _cell_text(value: Any, number_format: str | None) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() if number_format and not number_format.strip("0"):  # How Excel keeps a postcode's zeros.
            return str(value).zfill(len(number_format))
        case float():
            return f"{value:.15g}"  # Excel's precision, at which 0.1 + 0.2 is 0.3.
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return re.sub("(?:_x000D_|\r)\n?", "\n", str(value))


def _json_rows(data: bytes) -> Rows:
    """An array of objects, or one object after another: files of either kind go by either name."""
    text, decoder = decoded(data), json.JSONDecoder(object_pairs_hook=unique_keys)

    def after_blanks(position: int) -> int:
        return blanks.end() if (blanks := _BLANK.match(text, position)) else position

    line, counted_to, start = 1, 0, after_blanks(0)
    try:
        if is_array := text.startswith("[", start):
            json.loads(text)  # From here on, its commas and brackets are known to be in place.
            start = after_blanks(start + 1)
        while start < len(text) and not (is_array and text[start] == "]"):
            line, counted_to = line + text.count("\n", counted_to, start), start
            row, end = decoder.raw_decode(text, start)
            if not isinstance(row, dict):
                raise RowError(line, f"a case is an object of names and values; found {clip(text[start:end], 40)}")
            yield line, row
            start = after_blanks(after_blanks(end) + is_array)
    except json.JSONDecodeError as error:
        # A line that was cut short is noticed only on the next.
        line = error.lineno if is_array else line
        found = clip(text[error.pos : error.pos + 80].partition("\n")[0], 40)
        raise RowError(line, f"invalid JSON: {error.msg}" + f"; found {found!r}" * bool(found)) from None
    except ValueError as error:
        raise RowError(line, str(error)) from None


def _json_file(data: bytes) -> Rows:
    rows = list(_json_rows(data))
    if len(rows) == 1 and not decoded(data).lstrip().startswith("["):
        raise RowError(rows[0][0], "the file is one object, but a dataset is an array with an object for each case")
    return iter(rows)


def _yaml_rows(data: bytes) -> Rows:
    from tooltrace_pytest.tasks.document import AMBIGUOUS_WORDS, MAX_VALUES, DocumentError, parse_document

    try:
        root = parse_document(data, max(MAX_VALUES, len(data)))
    except DocumentError as error:
        raise RowError(error.line, str(error)) from None
    if not isinstance(root.content, list):
        raise RowError(root.line, "a dataset is a list, with '- ' before each case")
    for node in root.descendants():
        if node.inferred and str(node.content).lower() in AMBIGUOUS_WORDS:  # As in YAML 1.2, NO is Norway.
            node.inferred = False
    for row in root.items:
        if not row.keys:
            raise RowError(row.line, "a case is a mapping of names to values")
        for name, node in row.keys.items():
            if column_key(name) == "id" and isinstance(node.value(), float):  # 1.10 is not 1.1.
                node.inferred = False
        yield row.line, row.value()


_READERS: dict[str, Callable[[bytes], Rows]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _delimited),
    ".xlsx": _workbook,
    ".json": _json_file,
    **dict.fromkeys((".jsonl", ".ndjson"), _json_rows),
    **dict.fromkeys((".yaml", ".yml"), _yaml_rows),
}
