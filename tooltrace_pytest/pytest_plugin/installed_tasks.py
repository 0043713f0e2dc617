"""The tasks of the installed packs, for Python code that has no pytest session at hand."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

import pytest

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.pytest_plugin.discovery import ids_in, is_dataset, written_ids
from tooltrace_pytest.pytest_plugin.entry_points import BUILTIN_PLUGINS, EntryPointBridge
from tooltrace_pytest.tasks.loader import load_tasks
from tooltrace_pytest.trial.plugins.packs import tasks_of
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.plugins.trust import Trust, current_trust


def load_all_tasks(extra_dirs: Iterable[str | Path] | None = None) -> list[TaskDefinition]:
    """Those of the built-in packs, the `tooltrace.task_packs` entry points and `extra_dirs`, by id.

    A task in one of `extra_dirs` replaces an installed task of its id. Those of a `Pack` are left out.
    """
    registry = _registry()
    tasks = [each.task for file in _files(registry, extra_dirs) for each in load_tasks(file, registry)]
    return sorted({task.id: task for task in reversed(tasks)}.values(), key=lambda task: task.id)


def find_task(task_id: str, extra_dirs: Iterable[str | Path] | None = None) -> TaskDefinition:
    """One of `load_all_tasks`, or of a `Pack`. Raises `TaskError` if there is none."""
    registry = _registry()
    return task_among(task_id, _files(registry, extra_dirs), registry)


def task_among(task_id: str, files: Iterable[Path], registry: Registry) -> TaskDefinition:
    usual_ids = {file: f"{file.parent.name}/{file.stem}" for file in files}
    for file in usual_ids:
        if ids_in(file) & written_ids([task_id]) and not is_dataset(file):
            for each in load_tasks(file, registry, wanted={task_id}):
                if each.task.id == task_id:
                    return each.task
                if each.written_id == task_id:
                    raise TaskError(f"{task_id} makes a task of each case; name one, such as {each.task.id}")
    name = task_id.partition("/")[0]
    made = (
        {task.id: task for task in tasks_of(name, registry.python_pack(name))} if name in registry.python_packs else {}
    )
    if task_id in made:
        return made[task_id]
    raise TaskError(f"there is no task {task_id!r}{did_you_mean(task_id, [*usual_ids.values(), *made])}")


def task_files(pack: Path) -> list[Path]:
    return sorted(file for file in pack.glob("[!.]*.y*ml") if not is_dataset(file))


def _files(registry: Registry, extra_dirs: Iterable[str | Path] | None) -> Iterator[Path]:
    for pack in (*map(Path, extra_dirs or ()), *registry.packs.values()):
        if not pack.is_dir():
            raise TaskError(f"there is no folder of tasks at {pack}")
        yield from task_files(pack)


def _registry() -> Registry:
    return builtin_registry(EntryPointBridge(current_trust.get() or Trust(), Path.cwd()))


def builtin_registry(bridge: EntryPointBridge | None = None) -> Registry:
    """With no conftest, and without `bridge`, no code but ours."""
    manager = pytest.PytestPluginManager()
    for plugin in filter(None, (*map(import_module, BUILTIN_PLUGINS), bridge)):
        manager.register(plugin)
    return Registry(None, [manager.hook], bridge)
