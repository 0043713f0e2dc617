"""Task files as pytest items: one for each task and agent."""

import gc
import os
import re
import types
import warnings
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.api.errors import TaskError, ToolTraceError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.host.garbage import share_field_names
from tooltrace_pytest.host.processes import missing_programs
from tooltrace_pytest.pytest_plugin.launch import session_result
from tooltrace_pytest.pytest_plugin.settings import agents_in_ini
from tooltrace_pytest.pytest_plugin.task_item import (
    AGENT_PARAMETER,
    ITEM_PLUGIN,
    SCRIPTED,
    TaskItem,
    default_agent_name,
)
from tooltrace_pytest.pytest_plugin.worker import WORKER, AgentFactory
from tooltrace_pytest.results.bundles.cells import cell_in, run_suffix
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.bundles.store import shown_path
from tooltrace_pytest.trial.frameworks import watch_frameworks
from tooltrace_pytest.trial.plugins.registry import Registry

# Markers that change how a test runs. A tag of such a name stays a keyword.
_ACTIVE_MARKERS = {
    "anyio",
    "asyncio",
    "trio",
    "flaky",
    "forked",
    "no_cover",
    "tryfirst",
    "trylast",
    "xdist_group",
}
_TASKS_BETWEEN_COLLECTIONS = 256


class TaskWarning(UserWarning):
    """Something in a task file is ignored or ambiguous."""


def _run_task(
    request: pytest.FixtureRequest,
    tooltrace_agent_name: str,
    tooltrace_agent: AgentFactory,
    tooltrace_sandbox: Any,
) -> None:
    __tracebackhide__ = True
    request.config.stash[ITEM_PLUGIN].run(request.node, tooltrace_agent, tooltrace_sandbox)


def _audit_task(request: pytest.FixtureRequest, tooltrace_agent_name: str, tooltrace_sandbox: Any) -> None:
    from tooltrace_pytest.pytest_plugin.audit.plugin import audit_item

    audit_item(request.node, tooltrace_sandbox)


class TaskFile(pytest.Module):
    """A module with a generated test function for each task, so that fixtures and their parameters apply as usual.

    Of a dataset's tasks, it makes only those that are `wanted`, if any are.
    """

    def __init__(self, *, source: Path, installed: bool = False, wanted: Container[str] = (), **details: Any) -> None:
        super().__init__(**details)
        self.source = source
        self.installed = installed
        self.wanted = wanted
        self.written_id = ""

    def _getobj(self) -> types.ModuleType:
        return types.ModuleType(__name__)

    def istestfunction(self, obj: object, name: str) -> bool:
        return obj in (_run_task, _audit_task)

    def collect(self) -> Iterable[pytest.Item]:
        worker = self.config.stash[WORKER]
        try:
            registry = worker.registry_at(self.session, self.path if self.installed else self.path.parent)
            tasks = self._load(registry)
        except ToolTraceError as error:
            raise self.CollectError(worker.redactor.text(str(error))) from None
        # pytest leaves cycles behind for each test, and what is left at the end of collection is kept for good.
        if len(worker.task_files) % _TASKS_BETWEEN_COLLECTIONS < len(tasks) < len(worker.task_files) and gc.isenabled():
            gc.collect(0)
        for task_id, task in tasks.items():
            share_field_names(task, task.metadata, task.audit, task.resource_limits, *task.assertions)
            setattr(self.obj, task_id, _audit_task if self.config.getoption("tooltrace_audit") else _run_task)
        self.obj.pytest_generate_tests = self._one_item_per_agent
        items = [item for item in super().collect() if isinstance(item, pytest.Function)]
        file = None if self.installed else os.path.relpath(self.source, self.config.rootpath)
        fingerprints = {task_id: task.fingerprint() for task_id, task in tasks.items()}
        for item in items:
            task = tasks[item.originalname]
            label = str(item.callspec.params[AGENT_PARAMETER])
            agent = label.removesuffix(cell := cell_in(label, worker.settings.cells))
            parameters = tuple(each for each in item.callspec.indices.items() if each[0] != AGENT_PARAMETER)
            entry = Entry(
                task_id=task.id,
                agent=item.callspec.id if parameters else label,
                fingerprint=fingerprints[task.id],
                version=task.version,
                runs=worker.settings.runs,
                run_prefix=f"{worker.settings.sweep_id}-{task.short_name}{run_suffix(cell)}",
                file=file,
            )
            item.stash[TaskItem.KEY] = TaskItem(
                task, worker.settings.agents.get(agent, agent), label, entry, registry, parameters, cell
            )
            item.reportinfo = lambda item=item: (self.source, 0, item.name)  # type: ignore[method-assign,misc]
            self._label(item, task)
        return items

    def _load(self, registry: Registry) -> dict[str, TaskDefinition]:
        from tooltrace_pytest.tasks.loader import OWN_TOOL_HINT, load_tasks

        worker, shown = self.config.stash[WORKER], shown_path(self.source)
        try:
            loaded = load_tasks(self.source, registry, shown, self.wanted)
        except TaskError:  # What looks like a misspelt tool may be one of the agent's.
            self._import_agents(registry)
            loaded = load_tasks(self.source, registry, shown, self.wanted)
        may_have_own_tools = False
        if any(each.warnings and not registry.tools.keys() >= set(each.task.named_tools) for each in loaded):
            may_have_own_tools = self._import_agents(registry)
            loaded = load_tasks(self.source, registry, shown, self.wanted)
        for each in loaded:
            self.written_id = each.written_id
            first = worker.task_files.setdefault((each.task.id, self.installed), self.source)
            if first != self.source:
                raise TaskError(f"{shown}:{each.id_line}: the id {each.task.id!r} is also that of {shown_path(first)}")
        for remark in dict.fromkeys(remark for each in loaded for remark in each.warnings):
            if may_have_own_tools and remark.message.endswith(OWN_TOOL_HINT):  # It may make them as it runs.
                continue
            session_result(self.config).warnings.append(worker.redactor.text(remark.at(shown)))
            warnings.warn_explicit(worker.redactor.text(remark.message), TaskWarning, shown, remark.line)
        return {each.task.id: each.task for each in loaded}

    def _import_agents(self, registry: Registry) -> bool:
        """Their modules may hold tools. The ini file's count even for a command that runs no agent.

        Returns whether any of them runs code that could have tools of its own.
        """
        settings, agents = self.config.stash[WORKER].settings, []
        for name in (*settings.agents.values(), *agents_in_ini(self.config)):
            with suppress(ToolTraceError):  # It is reported if the agent is to run here.
                agents.append(registry.agent(name))
        watch_frameworks()
        return not all(getattr(agent, "acts_through_tools", False) for agent in agents)

    def _one_item_per_agent(self, metafunc: pytest.Metafunc) -> None:
        settings, default = self.config.stash[WORKER].settings, default_agent_name(metafunc.fixturenames)
        labels = [
            label + cell
            for label, agent in (settings.agents or {default: default}).items()
            for cell in (settings.cells if settings.cells and agent != SCRIPTED else [""])
        ]
        metafunc.parametrize(AGENT_PARAMETER, ["audit"] if metafunc.function is _audit_task else labels)

    def _label(self, item: pytest.Item, task: TaskDefinition) -> None:
        item.add_marker(pytest.mark.tooltrace(id=task.id, category=task.category, difficulty=task.difficulty))
        for tag in task.tags:
            item.add_marker(pytest.mark.tooltrace(tag=tag))
        for label in (task.category, task.difficulty, *task.tags):
            item.extra_keyword_matches.add(label)
            if marker := _marker_for(self.config, label):
                item.add_marker(marker)
        settings = self.config.stash[WORKER].settings
        if not settings.cluster and (missing := missing_programs(task, settings.sandbox, settings.image)):
            item.add_marker(pytest.mark.skip(reason=f"needs {', '.join(missing)} on PATH"))


class PackTasks(TaskFile):
    """The tasks of a `Pack` that share what their ids have before any `--`."""

    def __init__(self, *, tasks: Iterable[TaskDefinition], written_id: str, **details: Any) -> None:
        super().__init__(**details)
        self.written_id = written_id
        self._tasks = {task.id: task for task in tasks}

    def _load(self, registry: Registry) -> dict[str, TaskDefinition]:
        self.config.stash[WORKER].task_files.update({(task_id, True): self.source for task_id in self._tasks})
        return self._tasks


def _marker_for(config: pytest.Config, label: str) -> str | None:
    """A plain marker for a label, unless a plugin gives that name a meaning."""
    name = re.sub(r"[^\w.+-]+", "_", label).lstrip("_")
    known = config.stash.setdefault(_MARKERS, {})
    if name not in known:
        declared = [line.partition(":")[0].strip() for line in config.getini("markers")]
        takes_arguments = any(each.startswith(f"{name}(") for each in declared)
        known[name] = bool(name) and not takes_arguments and name not in _ACTIVE_MARKERS
        if known[name] and name not in declared:
            config.addinivalue_line("markers", f"{name}: a task's category, difficulty or tag")
    return name if known[name] else None


_MARKERS = pytest.StashKey[dict[str, bool]]()
