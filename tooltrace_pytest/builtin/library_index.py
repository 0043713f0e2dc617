"""What a listing shows of the built-in tasks, stored so that it need not compile and draw every family.

An entry goes by a digest of its file's name and content. A file that has been edited has none, and is loaded.
`python -m tests.surface` writes the index.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tooltrace_pytest.tasks.folder import read_folder

INDEX = Path(__file__).with_suffix(".json")


class IndexedTask(NamedTuple):
    """The fields that a listing needs. No seed changes them."""

    id: str
    version: str
    name: str
    category: str
    difficulty: str
    tags: list[str]
    allowed_tools: list[str]
    requires_tools: list[str]
    sandbox: str | None
    image: str | None
    draft_needs: str | None


def key_of(file: Path) -> str:
    """The name counts, since it may give the task its id. So does a folder of that name, as its `workspace_dir`."""
    digest = hashlib.sha256(ascii(file.parts[-2:]).encode() + file.read_bytes())
    if file.with_suffix("").is_dir():
        text, binary, _ = read_folder(file.stem, file)
        digest.update(json.dumps([text, binary], sort_keys=True).encode())
    return digest.hexdigest()[:32]


@cache
def _index() -> dict[str, dict[str, Any]]:
    return dict(json.loads(INDEX.read_bytes()))


def indexed_tasks(files: Iterable[Path]) -> dict[Path, IndexedTask]:
    """Those of the files that are as they were when the index was written."""
    index, found = _index(), {}
    for file in files:
        with suppress(OSError, ValueError):  # Loading it will say what is wrong.
            if fields := file.is_file() and index.get(key_of(file)):
                found[file] = IndexedTask(**fields)
    return found
