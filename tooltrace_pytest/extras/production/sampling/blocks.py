"""A JSON Lines file in blocks of whole lines, in memory that does not depend on its size."""

import json
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any, NamedTuple

from tooltrace_pytest.results.bundles.records import Refusal

MAX_LINE_BYTES = 8 * 2**20
_BLOCK_BYTES = 2**20
_ENDING_BYTES = 256
_TOO_LONG = b"\0too long"


class Block(NamedTuple):
    lines: list[bytes]
    """The last is what follows the last newline, and is mostly empty."""
    start: int
    end: int
    ending: bytes
    """The last few bytes before the end."""


def read_blocks(file: BufferedIOBase, *, is_growing: bool) -> Iterator[Block]:
    """Of a file that is growing, an unfinished last line is left for later."""
    while content := file.read(_BLOCK_BYTES):
        # A writer that does not append leaves a hole where its file was truncated.
        if not (content := content.lstrip(b"\0")):
            continue
        start = file.tell() - len(content)
        content += file.readline(MAX_LINE_BYTES) if content[-1:] != b"\n" else b""
        lines = content.split(b"\n")
        last_start = len(content) - len(lines[-1])
        if len(lines[-1]) >= MAX_LINE_BYTES:
            while (rest := file.readline(_BLOCK_BYTES)) and not rest.endswith(b"\n"):
                pass
            if rest:
                yield Block([*lines[:-1], _TOO_LONG, b""], start, file.tell(), rest[-_ENDING_BYTES:])
                continue
            lines[-1] = _TOO_LONG
        if lines[-1] and is_growing and not _is_complete(lines[-1]):
            yield Block([*lines[:-1], b""], start, start + last_start, content[:last_start][-_ENDING_BYTES:])
            return
        yield Block(lines, start, file.tell(), content[-_ENDING_BYTES:])


def stripped(line: bytes) -> bytes:
    """Without white space or a BOM."""
    return line.strip().removeprefix(b"\xef\xbb\xbf").strip()


def parse_line(line: bytes) -> dict[str, Any]:
    if line == _TOO_LONG:
        raise Refusal(f"the line is over the limit of {MAX_LINE_BYTES // 2**20} MiB")
    try:
        record = json.loads(stripped(line).decode())
    except json.JSONDecodeError as error:
        raise Refusal(f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except UnicodeDecodeError:
        raise Refusal("not UTF-8 text") from None
    except (ValueError, RecursionError):
        raise Refusal("it is nested too deeply, or has too long a number") from None
    if not isinstance(record, dict):
        raise Refusal("a record must be a JSON object")
    return record


def is_one_document(start: bytes) -> bool:
    """Whether a file that starts so is a JSON list, or indented JSON, and not JSON Lines."""
    line = stripped(stripped(start).partition(b"\n")[0])
    return line.startswith(b"[") or (line == b"{" and b"\n" in stripped(start))


def _is_complete(line: bytes) -> bool:
    """An object that parses can have nothing more to come but its newline."""
    try:
        parse_line(line)
    except Refusal:
        return False
    return True
