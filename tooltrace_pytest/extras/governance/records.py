"""Writing, reading and verifying snapshots and provenance manifests."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.results.bundles.json_files import read_json
from tooltrace_pytest.results.bundles.store import write_file

Record = TypeVar("Record", bound=Answer)


def digest_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def write_record(path: Path, record: Answer) -> None:
    if path.exists() and not path.is_file():
        raise UsageError(f"--output needs a file's name; {path} is not one")
    write_file(path, b"".join(record.json_chunks()))


def read_record(shape: type[Record], path: Path, kind: str) -> Record:
    if not path.exists():
        raise UsageError(f"{path} does not exist; write it first, with --output and no --verify")
    if read_json(dict[str, Any], path).get(f"{kind}_version") is None:
        raise UsageError(f"{path} is not a {kind} file: it has no {kind}_version")
    return read_json(shape, path)


class Verification(Answer):
    ok: bool
    unchanged: int
    changed: list[str]
    missing: list[str]
    uncovered: list[str]
    """Added since the record was written."""

    @classmethod
    def of(cls, recorded: Mapping[str, str], found: Mapping[str, str]) -> Self:
        both = recorded.keys() & found.keys()
        changed = sorted(name for name in both if recorded[name] != found[name])
        return cls(
            ok=recorded == found,
            unchanged=len(both) - len(changed),
            changed=changed,
            missing=sorted(recorded.keys() - both),
            uncovered=sorted(found.keys() - both),
        )

    def lines(self) -> Iterator[str]:
        groups = {"changed": self.changed, "missing": self.missing, "uncovered": self.uncovered}
        yield from (f"{state}: {one_line(name, 300)}" for state, names in groups.items() for name in names)
        faults = [f"{len(names):,} {state}" for state, names in groups.items() if names]
        yield ", ".join([f"{counted(self.unchanged, 'item')} unchanged", *faults])

    def exit_code(self) -> int:
        return 0 if self.ok else TaskError.exit_code
