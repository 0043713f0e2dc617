"""Putting the project's globals back after a trial that had to run in pytest's own process."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseServer
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from tooltrace_pytest.host.namespaces import variables_of
from tooltrace_pytest.pytest_plugin.executors.inherited import project_modules

_MOST_OBJECTS = 200_000
_CONTAINERS = (dict, list, set, deque, bytearray)
_PLAIN_HOLDERS = (SimpleNamespace, BaseServer)  # People keep their own attributes on these.


@contextmanager
def restored_afterwards(root: Path, others: Iterable[object]) -> Iterator[None]:
    """The environment, the working folder, and the containers and own objects that its modules or `others` reach."""
    modules = project_modules(root)
    reached = list(_changeable(modules, others))
    saved = [(each, each.copy()) for each in reached if issubclass(type(each), _CONTAINERS)]
    classes = [(each, variables_of(each)) for each in reached if issubclass(type(each), type)]
    cells = [(each, each.cell_contents) for each in reached if type(each) is CellType]
    environment, folder = dict(os.environ), os.getcwd()
    try:
        yield
    finally:
        for name in project_modules(root).keys() - modules.keys():  # The next trial imports it afresh.
            sys.modules.pop(name, None)
        for container, content in saved:
            _refill(container, content)
        for kind, attributes in classes:
            for name, value in attributes.items():
                if vars(kind).get(name) is not value:
                    setattr(kind, name, value)
        for cell, value in cells:
            cell.cell_contents = value
        _refill(os.environ, environment)
        os.chdir(folder)


def _changeable(modules: dict[str, ModuleType], others: Iterable[object]) -> Iterator[Any]:
    """Containers, the project's classes, and the variables that its functions close over."""
    seen = set[int]()
    waiting: list[Any] = [*(object.__getattribute__(each, "__dict__") for each in modules.values()), *others]
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if issubclass(kind := type(value), _CONTAINERS):
            yield value
        if issubclass(kind, dict):
            waiting += [each for key, each in dict.copy(value).items() if not _is_dunder(key)]
        elif issubclass(kind, list | deque | tuple):
            waiting += value
        elif issubclass(kind, type):
            if value.__module__ in modules:
                yield value
                waiting += [each for name, each in variables_of(value).items() if not _is_dunder(name)]
        elif kind is FunctionType:
            waiting += (value.__closure__ or ()) if value.__module__ in modules else ()
        elif kind is CellType:
            with suppress(ValueError):  # It is empty.
                waiting.append(value.cell_contents)
                yield value
        elif (kind.__module__ in modules or issubclass(kind, _PLAIN_HOLDERS)) and hasattr(value, "__dict__"):
            waiting += [vars(value), kind]


def _is_dunder(key: object) -> bool:
    return isinstance(key, str) and key.startswith("__")


def _refill(container: Any, content: Any) -> None:
    if hasattr(container, "keys"):  # Never emptied, since other threads may be using a module.
        for key in set(container) - content.keys():
            container.pop(key, None)
        for key, value in content.items():
            container[key] = value
    else:
        container.clear()
        container.update(content) if isinstance(container, set) else container.extend(content)
