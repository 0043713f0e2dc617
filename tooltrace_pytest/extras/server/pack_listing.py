"""Run as a program: the tasks of one pack, with all that decides how many trials an experiment on them has."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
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


class PackListing(Answer):
    tasks: list[OfferedTask]


class _Collected:
    def __init__(self) -> None:
        self.tasks: list[OfferedTask] = []

    def pytest_collection_finish(self, session: "pytest.Session") -> None:
        from tooltrace_pytest.pytest_plugin.python_tasks.definition import task_of
        from tooltrace_pytest.pytest_plugin.task_item import TaskItem

        for item in session.items:
            if slot := TaskItem.of(item):
                is_python = slot.entry.is_python_task
                runs = task_of(item)[1] if is_python else None  # type: ignore[arg-type]
                tools = slot.task.allowed_tools
                self.tasks.append(OfferedTask(id=slot.task.id, allowed_tools=tools, is_python=is_python, runs=runs))


@command("")
@task_sources
@trust_choice
def main(**options: Any) -> PackListing:
    from tooltrace_pytest.pytest_plugin.launch import WithPythonTasks, require_valid_tasks, run_pytest

    plugins = [collected := _Collected(), WithPythonTasks()]
    require_valid_tasks(run_pytest({**options, "agent": "scripted"}, ["--collect-only", "-qq"], plugins=plugins))
    copies, tasks = Counter(task.id for task in collected.tasks), {task.id: task for task in collected.tasks}
    return PackListing(tasks=[tasks[name].model_copy(update={"copies": copies[name]}) for name in sorted(tasks)])


if __name__ == "__main__":
    main()
