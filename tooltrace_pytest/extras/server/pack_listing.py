"""Run as a program: the tasks of one pack, with all that decides how many trials an experiment on them has."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.commands.options import task_sources, trust_choice
from tooltrace_pytest.commands.wrapper import command

if TYPE_CHECKING:
    import pytest


class OfferedTask(BaseModel):
    id: str
    allowed_tools: list[str]
    is_python: bool = False
    runs: int | None = Field(default=None, description="A Python task's own number, which wins over an experiment's.")
    copies: int = Field(default=1, description="One for each parameter of the project's fixtures.")
    own_agents: int = Field(default=1, description="The project's agents that run it if an experiment names none.")


class PackListing(Answer):
    tasks: list[OfferedTask]


class _ListingPlugin:
    def __init__(self) -> None:
        self.tasks: list[OfferedTask] = []
        self.in_addopts: list[str] = []
        """The options that multiply trials, and that an experiment's flags would add to and not replace."""

    def pytest_collection_finish(self, session: "pytest.Session") -> None:
        from tooltrace_pytest.pytest_plugin.python_tasks.definition import task_of
        from tooltrace_pytest.pytest_plugin.task_item import TaskItem

        self.in_addopts = [name for name in ("agent", "matrix") if session.config.getoption(f"tooltrace_{name}")]
        by_id: dict[str, list[pytest.Item]] = defaultdict(list)
        for item in session.items:
            if task_item := TaskItem.of(item):
                by_id[task_item.task.id].append(item)
        for task_id, items in sorted(by_id.items()):
            first, agents = items[0].stash[TaskItem.KEY], {each.stash[TaskItem.KEY].label for each in items}
            task = OfferedTask(
                id=task_id,
                allowed_tools=first.task.allowed_tools,
                is_python=first.entry.is_python_task,
                runs=task_of(items[0])[1] if first.entry.is_python_task else None,  # type: ignore[arg-type]
                copies=math.ceil(len(items) / len(agents)),
                own_agents=len(agents),
            )
            self.tasks.append(task)


@command("")
@task_sources
@trust_choice
def main(**options: Any) -> PackListing:
    from tooltrace_pytest.pytest_plugin.launch import collect_tasks, require_valid_tasks

    require_valid_tasks(collect_tasks(options, with_python=True, plugins=[listing := _ListingPlugin()]))
    for name in listing.in_addopts:
        raise UsageError(
            f"its addopts gives --tooltrace-{name}, which would add trials to every experiment; "
            f"use the ini key tooltrace_{name}"
        )
    return PackListing(tasks=listing.tasks)


if __name__ == "__main__":
    main()
