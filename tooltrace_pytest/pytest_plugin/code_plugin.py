"""Telling the sweep's code from the rest of what pytest loads, such as unrelated tests and what they import."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.host.namespaces import module_file
from tooltrace_pytest.pytest_plugin.discovery import runs_trials
from tooltrace_pytest.pytest_plugin.file_watch import FileWatch
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.pytest_plugin.task_item import TaskItem


class CodePlugin:
    """A plugin for each process that runs items."""

    def __init__(self, config: pytest.Config, settings: Settings, watch: FileWatch) -> None:
        self._config = config
        self._watch = watch
        self._places: set[Path] = set()
        watch.ignore(settings.out)
        watch.use_names(" ".join(name.partition(":")[0] for name in settings.agents.values() if ":" in name))
        for label in settings.agents:
            self._use_program(settings.config_of(label))

    def use_items(self, items: Iterable[pytest.Item]) -> None:
        """Count the modules and conftests of those that run trials."""
        places = {item.path for item in items if _is_part_of_sweep(item)} - self._places
        if places and not self._places:
            self._watch.note_loaded_modules()
            for plugin in self._config.pluginmanager.get_plugins():
                if not str(file := module_file(plugin)).endswith("conftest.py"):
                    self._watch.use(file)
        self._places |= places
        near = {place if place.is_dir() else place.parent for place in places}  # An installed task's is the root.
        conftests = {folder / "conftest.py" for each in near for folder in (each, *each.parents)}
        loaded = {module_file(plugin) for plugin in self._config.pluginmanager.get_plugins()} if places else ()
        for file in (*conftests, *places):
            if file.suffix == ".py" and (file in places or str(file) in loaded):
                self._watch.use(file)

    def use_code(self, things: Iterable[object]) -> None:
        """Count the modules of an agent, tools and scorers."""
        for thing in things:
            if (name := getattr(thing, "__module__", "")) != "conftest":  # Every folder's may go by that name.
                self._watch.use(module_file(sys.modules.get(name)))

    def _use_program(self, config: Mapping[str, Any]) -> None:
        """What a program reads cannot be seen, so its files are those that its config names."""
        paths = config.get("paths")
        shared = [_expanded(str(each)) for each in paths] if isinstance(paths, list) else []
        words = re.findall(r"[^\s\"';=|&<>()]+", str(config.get("command", "")))
        for path in (*shared, *map(_expanded, words)):
            self._watch.use(path)
        for folder in shared:
            self._watch.use_scripts_in(folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._watch.is_in_trial = _is_part_of_sweep(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """Also for the test whose fixture has only just let this plugin in."""
        self._watch.is_in_trial = _is_part_of_sweep(item)
        self.use_items([item])


def _is_part_of_sweep(item: pytest.Item) -> bool:
    return bool(TaskItem.of(item)) or runs_trials(item)


def _expanded(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.path.expandvars(path))))
