"""`tooltrace govern index`: each pack's tasks and version."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from semantic_version import NpmSpec, SimpleSpec, Version, validate

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.governance.collection import collect_all
from tooltrace_pytest.extras.governance.records import digest_of, write_record
from tooltrace_pytest.pytest_plugin.launch import Option


class IndexedTask(BaseModel):
    version: str
    fingerprint: str


class Pack(BaseModel):
    version: str | None
    """The highest of its tasks'. None if one of those is not a semantic version."""
    sha256: str
    tasks: dict[str, IndexedTask]


class Requirement(BaseModel):
    pack: str
    range: str
    satisfied: bool | None
    """None when the pack has no version."""
    detail: str


class Index(Answer):
    index_version: Literal[1] = 1
    packs: dict[str, Pack]
    requirements: list[Requirement]

    def lines(self) -> Iterator[str]:
        rows = [
            (name, pack.version or "unknown", str(len(pack.tasks)), pack.sha256[:12])
            for name, pack in self.packs.items()
        ]
        yield from table([("pack", "version", "tasks", "sha256"), *rows])
        yield from (each.detail for each in self.requirements)

    def exit_code(self) -> int:
        return 0 if all(each.satisfied for each in self.requirements) else TaskError.exit_code


def index(requires: Sequence[str], output: Path | None, **options: Option) -> Index:
    wanted = [(name, text, _range(text)) for name, _, text in (each.rpartition("@") for each in requires)]
    tasks = [found.task for found in collect_all(options)[0]]
    packs = {name: _pack(list(each)) for name, each in groupby(tasks, lambda task: task.id.partition("/")[0])}
    for name in sorted({name for name, *_ in wanted if name} - packs.keys()):
        raise TaskError(f"there is no pack {name!r}{did_you_mean(name, packs)}")
    if output:
        write_record(output, Index(packs=packs, requirements=[]))
    checked = [
        _check(each, packs[each], text, spec) for name, text, spec in wanted for each in packs if name in ("", each)
    ]
    return Index(packs=packs, requirements=checked)


def _range(text: str) -> NpmSpec | SimpleSpec:
    for syntax in (NpmSpec, SimpleSpec) if text.strip() else ():
        with suppress(ValueError, AttributeError):  # The library raises the second for some hyphen ranges.
            return syntax(text.strip() if syntax is NpmSpec else text.replace(" ", ""))
    raise UsageError(f"cannot read the range {text!r}, so nothing was checked; write one like ^1.2 or '>=1.2,<2'")


def _pack(tasks: list[TaskDefinition]) -> Pack:
    versions = [task.version for task in tasks]
    indexed = {task.id: IndexedTask(version=task.version, fingerprint=task.fingerprint()) for task in tasks}
    return Pack(
        version=max(versions, key=Version) if all(map(validate, versions)) else None,
        sha256=digest_of({task_id: task.fingerprint for task_id, task in indexed.items()}),
        tasks=indexed,
    )


def _check(name: str, pack: Pack, text: str, spec: NpmSpec | SimpleSpec) -> Requirement:
    if pack.version is None:
        task_id, task = next((task_id, task) for task_id, task in pack.tasks.items() if not validate(task.version))
        detail = f"cannot tell whether {name} satisfies {text}: {task_id} has the version {task.version!r}, not X.Y.Z"
        return Requirement(pack=name, range=text, satisfied=None, detail=detail)
    satisfied = Version(pack.version) in spec
    detail = f"{name} {pack.version} {'satisfies' if satisfied else 'does not satisfy'} {text}"
    return Requirement(pack=name, range=text, satisfied=satisfied, detail=detail)
