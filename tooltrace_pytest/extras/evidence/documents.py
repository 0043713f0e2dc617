"""A document that can be written as Markdown or HTML. Plain strings are trusted; wrap other text in `Quoted`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from tooltrace_pytest.api.text import code_span, markdown_table, one_line

_MOST_RANGES = 12


class Quoted(NamedTuple):
    text: str


class Link(NamedTuple):
    text: str
    target: str


class Anchor(NamedTuple):
    text: str
    name: str


class Mark(NamedTuple):
    """Bold text. In HTML its tone, `good`, `mixed`, `bad` or `plain`, gives it a colour."""

    text: str
    tone: str = "plain"


Span = str | Quoted | Link | Anchor | Mark
Line = list[Span]


@dataclass
class Block:
    kind: str
    """`h2`, `h3`, `text`, `notice`, `list` or `table`."""
    lines: Sequence[Line] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[Line]] = ()


@dataclass
class Document:
    title: str
    blocks: list[Block] = field(default_factory=list)

    def add(self, kind: str, *spans: Span) -> None:
        self.blocks.append(Block(kind, [list(spans)]))

    def add_list(self, items: Sequence[Line]) -> None:
        self.blocks.append(Block("list", items) if items else Block("text", [["None."]]))

    def add_table(self, headings: Sequence[str], rows: Sequence[Sequence[Line | Span]]) -> None:
        cells = [[cell if isinstance(cell, list) else [cell] for cell in row] for row in rows]
        self.blocks.append(Block("table", headings=headings, rows=cells) if rows else Block("text", [["None."]]))

    def html(self) -> str:
        templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
        templates.filters["kind"] = lambda span: type(span).__name__
        return templates.get_template("document.html").render(document=self)

    def markdown(self) -> str:
        return "\n\n".join([f"# {self.title}", *map(_markdown_block, self.blocks)]) + "\n"


def quoted(text: object, limit: int = 300) -> Quoted:
    return Quoted(one_line(str(text), limit))


def file_link(text: str, file: Path, folder: Path) -> Link:
    """A link to `file`, relative to the document's `folder`."""
    return Link(text, "./" + quote(os.path.relpath(file, folder), errors="surrogateescape"))


def trial_links(numbers: Sequence[int]) -> Line:
    """Links to the trials' rows. Consecutive numbers share one link."""
    ranges = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    line: Line = []
    for first, *rest in ranges[:_MOST_RANGES]:
        line += [", ", Link(f"T{first}" + (f"\N{EN DASH}T{rest[-1]}" if rest else ""), f"#t{first}")]
    if left := sum(map(len, ranges[_MOST_RANGES:])):
        line.append(f" and {left:,} more, which the JSON lists")
    return line[1:]


def _markdown_block(block: Block) -> str:
    if block.kind == "table":
        return "\n".join(markdown_table(block.headings, (map(_markdown, row) for row in block.rows)))
    start = {"h2": "## ", "h3": "### ", "notice": "> ", "list": "- ", "text": ""}[block.kind]
    return "\n".join(start + _markdown(line) for line in block.lines)


def _markdown(line: Line) -> str:
    return "".join(_markdown_spans(line))


def _markdown_spans(line: Line) -> Iterator[str]:
    for span in line:
        match span:
            case Quoted(text):
                yield code_span(text)
            case Link(text, target):
                yield f"[{text}]({target})"
            case Anchor(text, name):
                yield f'<a id="{name}"></a>{text}'
            case Mark(text, _):
                yield f"**{text}**"
            case _:
                yield span
