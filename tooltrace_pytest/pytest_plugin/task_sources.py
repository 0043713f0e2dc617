"""Where a run's tasks come from: the project's folders, the paths given, and installed packs."""

import os
from collections.abc import Collection, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.api.errors import TaskError, ToolTraceError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.builtin import library
from tooltrace_pytest.builtin.library_index import indexed_tasks
from tooltrace_pytest.host.processes import missing_programs
from tooltrace_pytest.pytest_plugin import discovery
from tooltrace_pytest.pytest_plugin.collection import PackTasks, TaskFile
from tooltrace_pytest.pytest_plugin.launch import IndexedTasks, WithPythonTasks, given_plugin
from tooltrace_pytest.pytest_plugin.task_item import TaskItem, keep_items, task_ids
from tooltrace_pytest.pytest_plugin.worker import Worker
from tooltrace_pytest.results.bundles.store import shown_path
from tooltrace_pytest.trial.plugins.packs import tasks_of
from tooltrace_pytest.trial.plugins.registry import Registry

_SMOKE = "smoke"
"""As a pack's name, the built-in tasks with this tag."""


class TaskSources:
    """A plugin for each process that collects."""

    def __init__(self, config: pytest.Config, worker: Worker) -> None:
        self._config = config
        self._worker = worker
        self._settings = worker.settings
        self._launched = config.getoption("tooltrace_launched")
        given = discovery.given_arguments(config)
        self._given_paths = [each for each in given if not discovery.is_task_id(config, each)]
        self._tasks_only = self._launched or (bool(given) and not self._given_paths)
        packs = [root for root in discovery.pack_roots(config) if root.exists()]
        self._roots = self._settings.path or ([] if self._given_paths else packs)
        self._places = [*self._roots, *(discovery.path_of(config, each) for each in self._given_paths)]
        self._wanted = set(self._settings.task)
        self._wanted_in_files = discovery.written_ids(self._wanted)
        self._seen: list[Path] = []
        self._test_files: set[Path] = set()
        self._is_searching = False
        self._own_in_index: set[str] = set()
        only_reads_tasks = any(
            config.getoption(name, False) for name in ("collectonly", "setuponly", "tooltrace_audit")
        )
        wants_tests = not (self._launched and only_reads_tasks) or given_plugin(config, WithPythonTasks) is not None
        self._takes_tests = wants_tests and not self._settings.trusted.is_guarded

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Lead pytest to the tasks, wherever `testpaths` or the current folder would take it."""
        config = self._config
        arguments = [] if self._tasks_only else self._given_paths or config.args
        walked = [discovery.path_of(config, each) for each in arguments if "::" not in each]
        unreached = [root for root in self._roots if not any(_walk_reaches(start, root) for start in walked)]
        if self._tasks_only and self._takes_tests:
            marked = self._marked_files()
            inside = [each for each in marked if not self._settings.path or any(map(each.is_relative_to, self._roots))]
            self._test_files = {*inside, *(each for each in self._roots if each.suffix == ".py")}
            unreached += sorted(
                each for each in self._test_files if not any(_walk_reaches(root, each) for root in self._roots)
            )
        config.args = [*arguments, *map(str, unreached)] or [str(config.rootpath)]

    def _marked_files(self) -> list[Path]:
        self._is_searching = True  # Our own hook would hide them all.
        try:
            return list(discovery.files_of_marked_tests(self._config))
        finally:
            self._is_searching = False

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if (
            self._tasks_only
            and not self._is_searching
            and collection_path not in self._test_files
            and (not (self._roots or self._test_files) or collection_path.suffix == ".py")
        ):
            return True
        return True if collection_path == self._settings.out != self._config.rootpath else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> TaskFile | None:
        if not discovery.is_yaml(file_path) or not any(map(file_path.is_relative_to, self._places)):
            return None
        # In a folder that was named as a pack, every YAML file is meant as a task.
        named = {file_path, file_path.parent} & set(self._settings.path) - {self._config.rootpath}
        if not discovery.is_dataset(file_path) if named else discovery.is_task_file(self._config, file_path):
            self._seen += [file_path] * bool(self._wanted)
            if self._may_be_wanted(file_path) and not self._list_from_index(parent.session, [file_path], None):
                return TaskFile.from_parent(parent, path=file_path, source=file_path, wanted=self._wanted)
        return None

    def _may_be_wanted(self, file: Path) -> bool:
        return not self._wanted or not self._wanted_in_files.isdisjoint(discovery.ids_in(file))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        """Before `-k`, `-m` and `--lf` choose."""
        if self._tasks_only:
            items[:] = [
                each
                for each in items
                if (task := TaskItem.of(each)) and (self._takes_tests or not is_python_task(task.task))
            ]
        try:
            if not session.testsfailed:
                self._add_installed(session, items)
        except ToolTraceError as error:
            self._worker.refuse(error)
            items.clear()
        yield

    def _add_installed(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        settings, own = self._settings, task_ids(items) | self._own_in_index
        if settings.path and not (own or self._seen):
            raise TaskError(f"there is no task file in {', '.join(map(shown_path, settings.path))}")
        registry = self._worker.registry_at(session, self._config.rootpath)
        packs = registry.packs
        missing = self._wanted - _selectors(items)
        names = self._named_packs(registry, project_has_tasks=bool(own))
        chosen = dict(_files_of({name: packs[name] for name in names}))
        chosen = {file: pack for file, pack in chosen.items() if self._may_be_wanted(file)}
        if missing:  # An id need not be that of its file. Only likely files are loaded, since families are slow to.
            everywhere, likely_ids = dict(_files_of(packs)), discovery.written_ids(missing)
            chosen |= {file: pack for file, pack in everywhere.items() if likely_ids & discovery.ids_in(file)}
        indexed = self._list_from_index(session, chosen, own)
        installed = list(self._items_of(session, {file: pack for file, pack in chosen.items() if file not in indexed}))
        named = {*settings.pack, *(task_id.partition("/")[0] for task_id in missing - _selectors(installed))}
        made = {name: tasks_of(name, registry.python_pack(name)) for name in registry.python_packs if name in named}
        for name, tasks in made.items():
            installed += self._items_of_pack(session, name, tasks)
        if _SMOKE in settings.pack and _SMOKE not in packs:
            ours = _files_of({folder.name: folder for folder in library.pytest_tooltrace_packs()})
            likely = {file: pack for file, pack in ours if file not in chosen and _SMOKE in file.read_text("utf-8")}
            installed += [
                item for item in self._items_of(session, likely) if _SMOKE in item.stash[TaskItem.KEY].task.tags
            ]
        for task_id in sorted(missing - _selectors(installed)):
            known = own.union(*map(discovery.ids_in, self._seen))
            known |= {f"{pack}/{file.stem}" for file, pack in everywhere.items()}
            known |= {task.id for tasks in made.values() for task in tasks}
            hint = did_you_mean(task_id, known - {task_id})
            if not (hint or self._takes_tests) and self._marked_files():
                hint = " in a task file, and this command takes no Python task"
            raise TaskError(f"there is no task {task_id!r}{hint}")
        files = self._worker.task_files
        for task_id in sorted(own & task_ids(installed)):
            if not files[task_id, True].exists() or not files[task_id, False].samefile(files[task_id, True]):
                self._worker.coordinator.note(f"the project's {task_id} replaces the installed task of that id")
        items += [item for item in installed if (slot := TaskItem.of(item)) and slot.task.id not in own]
        if self._wanted:
            keep_items(items, lambda item: not TaskItem.of(item) or not self._wanted.isdisjoint(_selectors([item])))

    def _list_from_index(self, session: pytest.Session, files: Collection[Path], own: set[str] | None) -> set[Path]:
        """Returns the files that need not be loaded: none, if the project could drop a task or make one invalid.

        `own` has the ids of the project's tasks, and is None if the files are among those, as in our own checkout.
        """
        config, settings = self._config, self._settings
        if (listing := given_plugin(config, IndexedTasks)) is None:
            return set()
        choosers = (each.plugin_name for each in config.hook.pytest_collection_modifyitems.get_hookimpls())
        if (
            any((settings.task, settings.limit, settings.shard, settings.resumed, settings.replayed))
            or any(each.endswith("conftest.py") for each in choosers)
            or not (tasks := indexed_tasks(files))
            or not self._worker.registry_at(
                session, min(files).parent if own is None else config.rootpath
            ).keeps_built_ins()
        ):
            return set()
        # Of two files with one id, the second is loaded, and so refused.
        known = self._worker.task_files
        first = {file for file, task in tasks.items() if known.setdefault((task.id, own is not None), file) == file}
        listing.found += [
            (
                task,
                missing_programs(task, settings.sandbox, settings.image),
                os.path.relpath(file, config.rootpath) if own is None else None,
            )
            for file, task in tasks.items()
            if file in first and task.id not in (own or ())
        ]
        self._own_in_index |= {tasks[file].id for file in first if own is None}
        return first

    def _named_packs(self, registry: Registry, *, project_has_tasks: bool) -> list[str]:
        """Those that are folders."""
        packs = registry.packs
        asked = [name for name in self._settings.pack if name != _SMOKE or name in packs]
        if self._launched and not (self._settings.pack or project_has_tasks or self._settings.task):
            asked = ["builtin"]
        ours = [folder.name for folder in library.pytest_tooltrace_packs()]
        for name in asked:
            if name not in registry.parts("packs") and name != "builtin":
                hint = did_you_mean(name, ["builtin", _SMOKE, *registry.parts("packs")])
                raise TaskError(self._worker.bridge.why_absent("packs", name) or f"unknown pack {name!r}{hint}")
        return [each for name in asked for each in (ours if name == "builtin" else [name]) if each in packs]

    def _items_of(self, session: pytest.Session, packs_by_file: dict[Path, str]) -> Iterator[pytest.Item]:
        """Attached to the project's root, so that they get its conftest, and the same ids on every machine."""
        for file, pack in packs_by_file.items():
            nodeid = f"installed-packs/{pack}/{file.name}"
            place: dict[str, Any] = {"path": self._config.rootpath, "name": nodeid, "nodeid": nodeid}
            place |= {"installed": True, "wanted": self._wanted}
            try:
                yield from TaskFile.from_parent(session, source=file, **place).collect()
            except pytest.Collector.CollectError as error:
                raise TaskError(str(error)) from None

    def _items_of_pack(self, session: pytest.Session, name: str, tasks: list[TaskDefinition]) -> Iterator[pytest.Item]:
        groups: dict[str, list[TaskDefinition]] = {}
        for task in tasks:
            group = task.id.partition("--")[0]
            if not self._wanted or not self._wanted.isdisjoint((task.id, group)):
                groups.setdefault(group, []).append(task)
        root = self._config.rootpath
        for group, members in groups.items():
            nodeid = f"installed-packs/{group}"
            place: dict[str, Any] = {"path": root, "name": nodeid, "nodeid": nodeid, "source": root / f"<{name}>"}
            yield from PackTasks.from_parent(
                session, tasks=members, written_id=group, installed=True, **place
            ).collect()


def _files_of(packs: dict[str, Path]) -> Iterator[tuple[Path, str]]:
    for name, folder in packs.items():
        if not folder.is_dir():
            raise TaskError(f"the pack {name!r} is registered at {folder}, which is not a folder")
        files = sorted(filter(discovery.is_yaml, folder.iterdir()))
        yield from ((file, name) for file in files if not discovery.is_dataset(file))


def _selectors(items: Sequence[pytest.Item]) -> set[str]:
    """The ids that select these items: each task's own, and the one that a dataset's tasks share."""
    return task_ids(items) | {item.parent.written_id for item in items if isinstance(item.parent, TaskFile)}


def _walk_reaches(start: Path, root: Path) -> bool:
    return root.is_relative_to(start) and not any(part.startswith(".") for part in root.relative_to(start).parts)
