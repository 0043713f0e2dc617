"""Reading, writing and listing the workspace's files."""

import os
import posixpath
import stat
from contextlib import suppress
from itertools import islice
from typing import Annotated

from pydantic import Field

from tooltrace_pytest.api.errors import PolicyViolation
from tooltrace_pytest.api.text import counted, head, printable
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.api.workspace import EGRESS_FOLDER, MAX_READ_BYTES, Workspace
from tooltrace_pytest.builtin.tools.results import failure, marked_as_cut

MAX_FILE_BYTES = 256 * 1024
MAX_ENTRIES = 1000


async def read_file(ctx: ToolContext, path: str) -> ToolResult:
    """Read a text file. Paths are relative to the workspace."""
    try:
        with ctx.files.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            text = file.read(min(size, MAX_FILE_BYTES + 1)).decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return failure(f"file not found: {path}")
    if truncated := size > MAX_FILE_BYTES:
        text = marked_as_cut(head(text, len(text) - 1), counted(size, "byte"))
    return ToolResult(output=text, data={"path": path, "bytes": size, "truncated": truncated})


async def write_file(ctx: ToolContext, path: str, content: str = "") -> ToolResult:
    """Create or overwrite a file, making its folders. Paths are relative to the workspace."""
    action = "created" if ctx.files.stat(path) is None else "overwrote"
    ctx.files.write(path, content)
    return ToolResult(
        output=f"{action} {posixpath.basename(path)} ({len(content)} chars)",
        data={"path": path, "action": action},
    )


async def patch_file(
    ctx: ToolContext,
    path: str,
    search: Annotated[str, Field(min_length=1)],
    replace: str = "",
    replace_all: bool = False,
) -> ToolResult:
    """Replace exact text in a file. `search` must occur once, unless `replace_all` is set."""
    try:
        content = ctx.files.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return failure(f"file not found: {path}")
    old, new = (text.encode(errors="backslashreplace") for text in (search, replace))
    # Models write LF whatever they read, which would never match here, or would mix the line ends.
    if _has_only_crlf(content) and b"\r" not in old + new:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")

    matches = content.count(old)
    if not matches:
        return failure(f"search text not found in {path}", matches=0)
    if matches > 1 and not replace_all:
        return failure(
            f"search text occurs {matches} times in {path}; make it longer or set replace_all",
            matches=matches,
        )
    if len(content) + matches * (len(new) - len(old)) > MAX_READ_BYTES:
        return failure(f"{path} would grow past {MAX_READ_BYTES:,} bytes", matches=matches)
    ctx.files.write(path, content.replace(old, new))
    return ToolResult(
        output=f"patched {path} ({counted(matches, 'replacement')})",
        data={"path": path, "replacements": matches},
    )


def _has_only_crlf(content: bytes) -> bool:
    return b"\r\n" in content and content.count(b"\r\n") == content.count(b"\n")


def list_directory(ctx: ToolContext, path: str = ".") -> ToolResult:
    """List one folder of the workspace."""
    try:
        found = ctx.files.list(path)
    except FileNotFoundError:
        return failure(f"directory not found: {path}")
    except NotADirectoryError:
        return failure(f"not a directory: {path}")
    found.pop(EGRESS_FOLDER, None)

    entries = []
    for name, facts in islice(found.items(), MAX_ENTRIES):
        kind = "dir" if _is_folder(ctx.files, posixpath.join(path, name), facts) else "file"
        entries.append({"name": printable(name), "type": kind, "size": facts.st_size if kind == "file" else 0})
    listing = "\n".join(f"{entry['type']} {entry['name']}" for entry in entries) or "(empty)"
    if truncated := len(found) > MAX_ENTRIES:
        listing = marked_as_cut(listing, f"{len(found):,} entries")
    return ToolResult(output=listing, data={"entries": entries, "total": len(found), "truncated": truncated})


def _is_folder(files: Workspace, path: str, facts: os.stat_result) -> bool:
    if stat.S_ISLNK(facts.st_mode):
        with suppress(PolicyViolation, OSError):
            facts = files.stat(path) or facts
    return stat.S_ISDIR(facts.st_mode)
