"""The verifier's copies of tasks, to compare with a bundle's. They are parsed, and nothing is imported."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.library import pytest_tooltrace_packs
from tooltrace_pytest.builtin.tools import pytest_tooltrace_tools
from tooltrace_pytest.extras.evidence.stored_task import BUILTIN_SCORERS, StoredTask, read_task
from tooltrace_pytest.pytest_plugin.discovery import is_dataset
from tooltrace_pytest.pytest_plugin.installed_tasks import task_files
from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor
from tooltrace_pytest.results.bundles.store import shown_path
from tooltrace_pytest.results.bundles.task_file import dump_task
from tooltrace_pytest.tasks.loader import load_task, load_tasks
from tooltrace_pytest.trial.tools.registered import adapt_tool


class _AnyParams(BaseModel, extra="allow"):
    pass


class _AnyName(list[str]):
    def __contains__(self, name: object) -> bool:
        return True


class _PermissiveNames:
    """The loader's `KnownNames`, accepting any scorer or tool, so that no plugin has to be imported."""

    scorers = tools = _AnyName()
    refuses_typos = False

    def __init__(self) -> None:
        self._tools = {getattr(each, "name", each.__name__): each for each in pytest_tooltrace_tools()}
        self._parameters: dict[str, type[BaseModel] | None] = {}

    def scorer_parameters(self, name: str) -> type[BaseModel]:
        return BUILTIN_SCORERS[name].parameters if name in BUILTIN_SCORERS else _AnyParams

    def tool_parameters(self, name: str) -> type[BaseModel] | None:
        if name not in self._parameters:
            self._parameters[name] = adapt_tool(name, self._tools[name]).parameters if name in self._tools else None
        return self._parameters[name]

    def tool_schema(self, name: str) -> None:
        return None


class Comparison(NamedTuple):
    changed: list[str]
    """The fields in which a stored task differs."""
    redacted: list[str]
    """Those that differ only where the author's machine redacted something that ours would not."""
    depends_on_release: bool
    """The copy is built in or was drawn, so another release may have had another."""


class PublishedTasks:
    """The tasks under `paths`, with the built-in ones as a fallback."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._known_names = _PermissiveNames()
        self._known: dict[str, tuple[TaskDefinition, str] | None] = {}
        for file in (file for path in paths for file in _task_files(path)):
            for each in load_tasks(file, self._known_names, shown_path(file)):
                self._known[each.task.id] = each.task, each.task.fingerprint()
        self._given = set(self._known)
        self._differing_fields = lru_cache(maxsize=16)(self._compare_fields)

    def compare(self, stored: StoredTask, seed: int | None) -> Comparison | None:
        """None if there is no copy of this version to compare with."""
        found = self._find(stored.task.id)
        if found is None or found[0].version != stored.task.version:
            return None
        published, fingerprint = found
        is_family = bool(published.family)
        differing = (
            ([], []) if fingerprint == stored.fingerprint else self._differing_fields(stored, (seed or 0) * is_family)
        )
        return Comparison(*differing, depends_on_release=is_family or published.id not in self._given)

    def _compare_fields(self, stored: StoredTask, seed: int) -> tuple[list[str], list[str]]:
        found = self._find(stored.task.id)
        assert found
        drawn = found[0].drawn(seed)
        if drawn.fingerprint() == stored.fingerprint:
            return [], []
        redacted, whole, kept = (
            each.model_dump() for each in (read_task(dump_task(drawn, self._redactor)), drawn, stored.task)
        )
        differing = [name for name in kept if kept[name] not in (redacted[name], whole[name])]
        redacted_fields = [
            name for name in differing if stored.is_redacted and _is_redaction_of(whole[name], kept[name])
        ]
        return [name for name in differing if name not in redacted_fields], redacted_fields

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor()

    @cached_property
    def _builtin_files(self) -> dict[str, Path]:
        return {f"{pack.name}/{file.stem}": file for pack in pytest_tooltrace_packs() for file in pack.glob("*.yaml")}

    def _find(self, task_id: str) -> tuple[TaskDefinition, str] | None:
        if task_id not in self._known:
            file = self._builtin_files.get(task_id)
            task = load_task(file, self._known_names).task if file else None
            self._known[task_id] = (task, task.fingerprint()) if task else None
        return self._known[task_id]


def _is_redaction_of(whole: Any, kept: Any) -> bool:
    if isinstance(whole, dict) and isinstance(kept, dict):
        whole, kept = ([list(pair) for pair in each.items()] for each in (whole, kept))
    if isinstance(whole, list) and isinstance(kept, list):
        return len(whole) == len(kept) and all(map(_is_redaction_of, whole, kept))
    if not (isinstance(whole, str) and isinstance(kept, str) and REDACTED in kept):
        return bool(whole == kept)
    first, *middle, last = kept.split(REDACTED)
    rest = whole.removeprefix(first)
    for part in filter(None, middle):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return whole.startswith(first) and rest.endswith(last)


def _task_files(path: Path) -> list[Path]:
    """A task file, a pack, or a folder of packs."""
    if path.is_file():
        return [] if is_dataset(path) else [path]
    files = task_files(path) or [file for pack in sorted(path.glob("*")) for file in task_files(pack)]
    if not files:
        raise TaskError(f"there is no task file in {shown_path(path)}")
    return files
