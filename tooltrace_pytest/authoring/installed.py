"""The tasks of the installed packs, for Python code that has no pytest session at hand."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import pytest

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.engine.plugins.entry_points import EntryPointBridge
from tooltrace_pytest.engine.registry import BUILTIN_PLUGINS, Registry
from tooltrace_pytest.engine.trust import Trust, current_trust
from tooltrace_pytest.tasks.loader import load_task


def load_all_tasks() -> list[TaskDefinition]:
    """Those of the built-in packs and of the `tooltrace.task_packs` entry points, by id."""
    registry = _registry()
    return sorted((load_task(file, registry).task for file in _files(registry)), key=lambda task: task.id)


def find_task(task_id: str) -> TaskDefinition:
    """One of `load_all_tasks`. Raises `TaskError` if there is none."""
    registry = _registry()
    usual_ids = {file: f"{file.parent.name}/{file.stem}" for file in _files(registry)}
    for file in sorted(usual_ids, key=lambda file: usual_ids[file] != task_id):
        if task_id.encode() in file.read_bytes() and (task := load_task(file, registry).task).id == task_id:
            return task
    raise TaskError(f"there is no installed task {task_id!r}{did_you_mean(task_id, usual_ids.values())}")


def task_files(pack: Path) -> list[Path]:
    return sorted(pack.glob("[!.]*.y*ml"))


def _files(registry: Registry) -> Iterator[Path]:
    return (file for pack in registry.packs.values() for file in task_files(pack))


def _registry() -> Registry:
    manager, bridge = pytest.PytestPluginManager(), EntryPointBridge(current_trust.get() or Trust(), Path.cwd())
    for plugin in (*map(import_module, BUILTIN_PLUGINS), bridge):
        manager.register(plugin)
    return Registry(None, [manager.hook], bridge)
