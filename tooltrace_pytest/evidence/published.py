"""The reader's own copies of tasks, to hold a bundle's copy against. They are parsed, and nothing is imported."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.library import pytest_tooltrace_packs
from tooltrace_pytest.builtin.tools import pytest_tooltrace_tools
from tooltrace_pytest.bundles.redaction import Redactor
from tooltrace_pytest.bundles.store import shown_path
from tooltrace_pytest.bundles.task_file import dump_task
from tooltrace_pytest.engine.tools.registered import adapt_tool
from tooltrace_pytest.evidence.stored_task import BUILTIN_SCORERS, StoredTask, read_task
from tooltrace_pytest.tasks.loader import load_task


class _AnyParams(BaseModel, extra="allow"):
    pass


class _AnyName(list[str]):
    def __contains__(self, name: object) -> bool:
        return True


class _Vocabulary:
    """Takes a plugin's scorers and tools on trust."""

    scorers = tools = _AnyName()
    _tools = {getattr(each, "name", each.__name__): each for each in pytest_tooltrace_tools()}  # noqa: RUF012

    def scorer_parameters(self, name: str) -> type[BaseModel]:
        return BUILTIN_SCORERS[name].parameters if name in BUILTIN_SCORERS else _AnyParams

    def tool_parameters(self, name: str) -> type[BaseModel] | None:
        if name not in self._parameters:
            self._parameters[name] = adapt_tool(name, self._tools[name]).parameters if name in self._tools else None
        return self._parameters[name]

    def __init__(self) -> None:
        self._parameters: dict[str, type[BaseModel] | None] = {}


class PublishedTasks:
    """Those under `paths`, and else the built-in ones."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._vocabulary = _Vocabulary()
        self._known: dict[str, tuple[TaskDefinition, str] | None] = {}
        for file in (file for path in paths for file in _task_files(path)):
            task = load_task(file, self._vocabulary, shown_path(file)).task
            self._known[task.id] = task, task.fingerprint()

    def differences(self, stored: StoredTask, seed: int | None) -> list[str] | None:
        """The fields that were changed. None if there is no copy of this version to compare with."""
        found = self._find(stored.task.id)
        if found is None or found[0].version != stored.task.version:
            return None
        published, fingerprint = found
        if fingerprint == stored.fingerprint:
            return []
        key = f"{fingerprint} {seed}" if published.family else fingerprint
        if key not in stored.differs_from:
            drawn = published.drawn(seed or 0)
            same = drawn.fingerprint() == stored.fingerprint
            ours = stored.task if same else read_task(dump_task(drawn, self._redactor))
            stored.differs_from[key] = [name for name, value in ours if value != getattr(stored.task, name)]
        return stored.differs_from[key]

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor()

    @cached_property
    def _builtin_files(self) -> dict[str, Path]:
        return {f"{pack.name}/{file.stem}": file for pack in pytest_tooltrace_packs() for file in pack.glob("*.yaml")}

    def _find(self, task_id: str) -> tuple[TaskDefinition, str] | None:
        if task_id not in self._known:
            file = self._builtin_files.get(task_id)
            task = load_task(file, self._vocabulary).task if file else None
            self._known[task_id] = (task, task.fingerprint()) if task else None
        return self._known[task_id]


def _task_files(path: Path) -> Iterator[Path]:
    """A task file, a pack, or a folder of packs."""
    files = [path] if path.is_file() else sorted([*path.glob("*.y*ml")] or [*path.glob("*/*.y*ml")])
    if not files:
        raise TaskError(f"there is no task file in {shown_path(path)}")
    yield from files
