"""What a check found, and how findings are shown."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.text import clip, code_span, first_few, markdown_table, one_line

Level = Literal["required", "recommended"]
Status = Literal["passed", "failed", "not_run", "not_applicable"]


class Finding(BaseModel):
    check: str
    level: Level
    status: Status
    rule: str
    clause: str
    revision: str
    detail: str | None = None

    @property
    def is_violation(self) -> bool:
        return self.status == "failed" and self.level == "required"

    def lines(self) -> Iterator[str]:
        if self.status == "failed":
            yield f"{'FAILED' if self.is_violation else 'warning'} {self.check} ({self.level}): {self.detail}"
            yield f"  {self.rule}"
            yield f"  {self.clause}"
        elif self.status == "not_run":
            yield f"not run {self.check} ({self.level}): {self.detail}"


class ProbeAnswer(Answer):
    """The base of the probes' answers. `is_ok` decides the exit code."""

    def is_ok(self) -> bool:
        raise NotImplementedError

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return self.is_ok()

    def exit_code(self) -> int:
        return 0 if self.ok else 5


def tally(findings: Iterable[Finding]) -> str:
    counts = Counter(
        f"{each.level} failed" if each.status == "failed" else each.status.replace("_", " ") for each in findings
    )
    kinds = ("passed", "required failed", "recommended failed", "not run", "not applicable")
    return ", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind] or kind == "passed")


def quoted(value: Any) -> str:
    """Someone else's JSON, short enough for a message."""
    try:
        return clip(json.dumps(value), 200)
    except RecursionError:
        return "a deeply nested value"


def short_list(items: Iterable[str]) -> str:
    """The first five that differ, and a count of the rest."""
    return "; ".join(first_few(list(dict.fromkeys(items)), 5))


def table_lines(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]], *, markdown: bool) -> Iterable[str]:
    """The cells are someone else's text, so in Markdown none may become a link, a mention or HTML."""
    return (
        markdown_table(headings, (map(_markdown_cell, row) for row in rows)) if markdown else table([headings, *rows])
    )


def _markdown_cell(cell: str) -> str:
    text = one_line(cell, 600)
    if re.fullmatch(r"[\w ,%-]*", text) and not re.search(r"\b_", text):
        return text
    return code_span(text)
