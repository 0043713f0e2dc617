"""What a task item carries."""

import pickle
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, cast

import pytest

from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.trial.plugins.registry import Registry

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.items import ItemPlugin

SCRIPTED = "scripted"
TESTS = "tests"
"""The agent of a Python task, which is whatever the test calls."""
AGENT_PARAMETER = "tooltrace_agent_name"
ITEM_PLUGIN: "pytest.StashKey[ItemPlugin]" = pytest.StashKey()
"""In the config's stash, unless the session only collects."""


@dataclass(slots=True)
class TaskItem:
    KEY: ClassVar[pytest.StashKey["TaskItem"]] = pytest.StashKey()

    _task: TaskDefinition | bytes
    agent_name: str
    """What the `tooltrace_agent` factory is asked for."""
    label: str
    """The user's name for that agent with its config. The entry's adds any fixture parameters."""
    entry: Entry
    registry: Registry
    fixture_parameters: tuple[tuple[str, int], ...]
    cell: str = ""
    """The name of its cell of the matrix, in which its label ends."""

    @property
    def task(self) -> TaskDefinition:
        if isinstance(self._task, bytes):
            self._task = cast(TaskDefinition, pickle.loads(zlib.decompress(self._task)))
        return self._task

    def put_task_away(self) -> None:
        """Until it is next asked for. pytest keeps its items to the end, and this is a tenth of the size."""
        if type(self._task) is TaskDefinition and not is_python_task(self._task):
            with suppress(Exception):  # A Python pack may have put anything in it.
                self._task = zlib.compress(pickle.dumps(self._task))

    @classmethod
    def of(cls, item: pytest.Item) -> "TaskItem | None":
        return item.stash.get(cls.KEY, None)


def default_agent_name(fixture_names: Iterable[str]) -> str:
    """With no agent chosen: the reference solutions, unless `tooltrace_agent` has been replaced."""
    return SCRIPTED if "_tooltrace_named_agents" in fixture_names else "custom"


def task_ids(items: Iterable[pytest.Item]) -> set[str]:
    return {slot.task.id for item in items if (slot := TaskItem.of(item))}


def keep_items(items: list[pytest.Item], wanted: Callable[[pytest.Item], bool]) -> None:
    if dropped := [item for item in items if not wanted(item)]:
        dropped[0].config.hook.pytest_deselected(items=dropped)
        items[:] = filter(wanted, items)
