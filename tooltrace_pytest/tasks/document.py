"""A YAML file as a tree that remembers each value's line and spelling.

The tree is built from parser events, so nesting and alias expansion are refused before they cost anything.
"""

import re
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tooltrace_pytest.tasks.limits import MAX_BYTES

MAX_VALUES = 100_000
MAX_DEPTH = 50

AMBIGUOUS_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, **AMBIGUOUS_WORDS}
# Narrower than YAML 1.1, which reads 0123 as 83, 12:30 as 750 and 2026-01-02 as a date.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
_TEXT_TAGS = {"!", "tag:yaml.org,2002:str"}
_TOO_DEEP = f"nesting is over the limit of {MAX_DEPTH} levels"


class DocumentError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class Node:
    line: int
    content: "str | list[Node] | dict[str, Node]"
    inferred: bool = False
    """An unquoted scalar, whose type comes from its spelling."""
    literal: bool = False
    """A block after `|`, whose lines are those that follow `line`."""

    def value(self) -> Any:
        content = self.content
        if isinstance(content, dict):
            return {key: child.value() for key, child in content.items()}
        if isinstance(content, list):
            return [child.value() for child in content]
        if not self.inferred:
            return content
        if content.lower() in _WORDS:
            return _WORDS[content.lower()]
        if _INTEGER.fullmatch(content):
            return int(content)
        return float(content) if _DECIMAL.fullmatch(content) else content

    @property
    def keys(self) -> "dict[str, Node]":
        return self.content if isinstance(self.content, dict) else {}

    @property
    def items(self) -> "list[Node]":
        return self.content if isinstance(self.content, list) else []

    def follow(self, location: Sequence[str | int]) -> "tuple[Node, str]":
        """The deepest node on a path, and its name. Parts that are not in the file are passed over."""
        node, name = self, ""
        for part in location:
            if isinstance(part, int) and part < len(node.items):
                node, name = node.items[part], f"{name}[{part}]"
            elif isinstance(part, str) and part in node.keys:
                node, name = node.keys[part], f"{name}.{part}"
        return node, name.lstrip(".")

    def descendants(self) -> "Iterator[Node]":
        yield self
        for child in (*self.keys.values(), *self.items):
            yield from child.descendants()


def read_document(path: Path) -> Node:
    """Raises `DocumentError` for bad YAML, a repeated key, or a file past a limit."""
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise DocumentError(1, "cannot be read: not a regular file")
        with open(path, "rb") as file:
            data = file.read(min(facts.st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise DocumentError(1, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise DocumentError(1, f"the file is over the limit of {MAX_BYTES // 2**20} MiB")
    return parse_document(data)


def parse_document(data: bytes, max_values: int = MAX_VALUES) -> Node:
    try:
        return _Builder(yaml.parse(data, yaml.CSafeLoader), max_values).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # Some versions of libyaml read ahead to a limit of their own.
            raise DocumentError(line, _TOO_DEEP) from None
        start = f" ({error.context} at line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = _likely_fix(data.splitlines()[:line], str(error.problem))
        raise DocumentError(line, f"invalid YAML: {error.problem}{start}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise DocumentError(line, f"{error.reason}; save the file as UTF-8 text") from None
    except UnicodeDecodeError:
        raise DocumentError(1, "invalid YAML: a tag has a % escape that is not UTF-8") from None


def _likely_fix(lines: list[bytes], problem: str) -> str:
    """For a syntax error that was noticed on the last of `lines`."""
    last = b"".join(lines[-1:])
    if b"\t" in last:
        return "; indent with spaces, not tabs"
    if b"```" in last:
        return "; remove the Markdown code fence"
    if any("\N{NO-BREAK SPACE}".encode() in line for line in lines[-2:]):
        return "; replace the no-break space on this line or the one before with a plain space"
    if problem.startswith("mapping values are not allowed"):
        return "; check the indentation, and quote a value that holds ': '"
    return ""


def _shared(text: str) -> str:
    """Keys and names recur in every task of a sweep."""
    return sys.intern(text) if len(text) <= 20 and text.isidentifier() else text


class _Builder:
    def __init__(self, events: Iterator[Any], max_values: int) -> None:
        self._events = events
        self._max_values = max_values
        self._anchors: dict[str, Node] = {}
        self._values = self._characters = 0

    def document(self) -> Node:
        documents = [
            self._node(next(self._events), depth=1)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        filled = [document for document in documents if document.content]
        if not filled:
            raise DocumentError(1, "the file is empty")
        if len(filled) > 1:
            raise DocumentError(filled[1].line, "a second YAML document starts here; keep one task per file")
        return filled[0]

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DocumentError(line, f"the alias *{event.anchor} has no finished anchor before it")
            return self._copy(self._anchors[event.anchor], line, depth)
        if event.tag and event.tag not in _PLAIN_TAGS | _TEXT_TAGS:
            raise DocumentError(line, f"the YAML tag {event.tag} is not supported")
        self._count(line, depth, getattr(event, "value", ""))
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, _shared(event.value), event.tag in _PLAIN_TAGS if event.tag else not event.style)
            node.literal = event.style == "|"
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(line, list(self._children(depth)))
        else:
            node = Node(line, self._mapping(depth))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        children = self._children(depth)
        for key, value in zip(children, children, strict=False):
            if not isinstance(key.content, str):
                raise DocumentError(key.line, "a key must be text; quote a value that starts with { or [")
            if key.content in own:
                first = own[key.content].line
                raise DocumentError(key.line, f"duplicate key {key.content!r}, first at line {first}")
            if key.content == "<<" and key.inferred:
                for source in value.items or [value]:
                    if not isinstance(source.content, dict):
                        raise DocumentError(key.line, "<< merges a mapping or a list of them, as in `<<: *name`")
                    merged = source.keys | merged
            else:
                value.line = key.line
                own[key.content] = value
        return merged | own

    def _copy(self, node: Node, line: int, depth: int) -> Node:
        content = node.content
        self._count(line, depth, content if isinstance(content, str) else "".join(node.keys))
        if isinstance(content, dict):
            content = {key: self._copy(child, line, depth + 1) for key, child in content.items()}
        elif isinstance(content, list):
            content = [self._copy(child, line, depth + 1) for child in content]
        return Node(line, content, node.inferred)

    def _count(self, line: int, depth: int, text: str) -> None:
        self._values += 1
        self._characters += len(text)
        if depth > MAX_DEPTH:
            raise DocumentError(line, _TOO_DEEP)
        if self._values > self._max_values or self._characters > MAX_BYTES:
            limits = f"{self._max_values:,} values or {MAX_BYTES // 2**20} MiB"
            raise DocumentError(line, f"the file is over the limit of {limits}, with any aliases expanded")
