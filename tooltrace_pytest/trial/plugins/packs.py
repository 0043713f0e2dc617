"""Calling a `Pack`, so that whatever goes wrong in it is an error which names it."""

import pkgutil
from collections import Counter
from dataclasses import dataclass
from functools import cache

from tooltrace_pytest.api.errors import PluginError, TaskError, ToolTraceError
from tooltrace_pytest.api.packs import Environment, Pack
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.trial.crashes import describe_crash


@dataclass(frozen=True, slots=True)
class PackReference:
    """A pack of ours that is not imported yet. It gives way to anyone else's of its name."""

    name: str
    target: str


@cache
def resolved(reference: PackReference) -> Pack:
    pack: Pack = pkgutil.resolve_name(reference.target)()
    return pack


def tasks_of(name: str, pack: Pack) -> list[TaskDefinition]:
    try:
        tasks = list(pack.tasks())
    except ToolTraceError:
        raise
    except (Exception, SystemExit) as error:
        raise TaskError(f"the pack {name} could not make its tasks: {describe_crash(error)}") from error
    for task in tasks:
        if not isinstance(task, TaskDefinition):
            raise TaskError(f"the pack {name} must give a TaskDefinition for each task, not {type(task).__name__}")
        if not task.id.startswith(f"{name}/"):
            raise TaskError(f"the pack {name} gives the task {task.id}, whose id must start with {name}/")
    if twice := [task_id for task_id, count in Counter(task.id for task in tasks).items() if count > 1]:
        raise TaskError(f"the pack {name} gives two tasks the id {twice[0]}")
    if not tasks:
        raise TaskError(f"the pack {name} gives no task")
    return tasks


def environment_of(pack: Pack, task: TaskDefinition) -> Environment:
    try:
        environment: object = pack.environment(task)
    except ToolTraceError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the pack {task.environment} made no environment: {describe_crash(error)}") from error
    if not isinstance(environment, Environment):
        raise PluginError(f"the pack {task.environment} must make an Environment, not {type(environment).__name__}")
    return environment
