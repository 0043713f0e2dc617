"""Adding a case to a dataset, in the form that the file already has."""

import csv
import io
import json
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.results.bundles.store import write_file
from tooltrace_pytest.tasks.dataset_formats import column_key, decoded, separator_of, split_cells
from tooltrace_pytest.tasks.datasets import Case, read_cases

_TABLES = (".csv", ".tsv", ".txt")
_WRITABLE = (*_TABLES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def existing_cases(path: Path) -> list[Case]:
    """Empty for a file that is new or has only its header."""
    if path.suffix.lower() not in _WRITABLE:
        raise UsageError(f"a row can be added only to a file that ends in {', '.join(_WRITABLE)}; save {path} as CSV")
    return read_cases(path, may_be_empty=True) if path.exists() and path.read_bytes().strip() else []


def append_case(path: Path, values: Mapping[str, Any]) -> Case:
    """The file changes only if it then reads as the old cases and the new one."""
    before, old = existing_cases(path), path.read_bytes() if path.exists() else b""
    text = _with_row(decoded(old).rstrip("\n"), path.suffix.lower(), values)
    encoding = json.detect_encoding(old)
    newline = "\r\n" if "\r\n" in old.decode(encoding) else "\n"
    content = text.replace("\n", newline).encode(encoding, errors="backslashreplace")
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_bytes(content)
        try:
            *kept, added = read_cases(copy, str(path))
        except TaskError as error:
            raise UsageError(f"the row was not added, since it would give {error}") from None
    if list(map(repr, kept)) != list(map(repr, before)):
        raise UsageError(f"the row was not added, since it would change how the others in {path} are read")
    write_file(path.resolve(), content)
    return added


def _with_row(text: str, suffix: str, values: Mapping[str, Any]) -> str:
    if suffix in _TABLES:
        return _table_with_row(text, separator_of(text) if text else "," if suffix == ".csv" else "\t", values)
    if suffix in (".yaml", ".yml"):
        indent = next((line.partition("-")[0] for line in text.splitlines() if line.lstrip().startswith("- ")), "")
        quoted = yaml.safe_dump([dict(values)], sort_keys=False, allow_unicode=True, width=2**30)
        return f"{text}\n{textwrap.indent(quoted, indent)}".lstrip("\n")
    row = json.dumps(values, ensure_ascii=False)
    if text.lstrip().startswith("[") or (suffix == ".json" and not text.strip()):
        start = text.rstrip().removesuffix("]").rstrip() or "["
        return f"{start}{'' if start.endswith('[') else ','}\n  {row}\n]\n"
    return f"{text}\n{row}\n".lstrip("\n")


def _table_with_row(text: str, separator: str, values: Mapping[str, Any]) -> str:
    header, *body = [cells for _, cells in split_cells(text, separator)] or [[]]
    new = [name for name in values if column_key(name) not in map(column_key, header)]
    by_key = {column_key(name): str(value) for name, value in values.items()}
    row = [by_key.get(column_key(name), "") for name in (*header, *new)]
    if new:  # Every row gains an empty cell, which changes no id or fingerprint.
        text = text.partition("\n")[0] if text.lstrip('"').lower().startswith("sep=") else ""
    rows = [header + new, *((cells + [""] * len(row))[: len(row)] for cells in body), row] if new else [row]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    # Excel would run a cell such as =A1. After a space it is text, and reading drops the space.
    writer.writerows([*rows[:-1], [f" {cell}" if cell.startswith(tuple("=+-@")) else cell for cell in row]])
    return f"{text}\n{out.getvalue()}".lstrip("\n")
