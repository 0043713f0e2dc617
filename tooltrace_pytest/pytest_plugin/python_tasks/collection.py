"""Making task items of the tests that are marked `tooltrace`."""

import os
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import product

import pytest

from tooltrace_pytest.api.errors import TaskError, ToolTraceError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.discovery import is_marked_test, runs_trials
from tooltrace_pytest.pytest_plugin.task_item import ITEM_PLUGIN, TESTS, TaskItem, keep_items
from tooltrace_pytest.pytest_plugin.worker import Worker
from tooltrace_pytest.results.bundles.cells import run_suffix
from tooltrace_pytest.results.bundles.plans import Entry


class PythonTasks:
    """A plugin for each process that collects."""

    def __init__(self, config: pytest.Config, worker: Worker) -> None:
        self._config = config
        self._worker = worker
        self._nodeids: dict[str, str] = {}

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        try:
            report.result = [each for node in report.result for each in self._expanded(node)]
        except ToolTraceError as error:
            return pytest.CollectReport(report.nodeid, "failed", self._worker.redactor.text(str(error)), [])
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """For the tests that a conftest has marked meanwhile."""
        try:
            items[:] = [each for item in items for each in self._expanded(item) if isinstance(each, pytest.Item)]
        except ToolTraceError as error:
            self._worker.refuse(error)
            items.clear()
        if self._config.getoption("tooltrace_audit"):  # A test has no reference solution to try its asserts with.
            keep_items(items, lambda item: not ((task := TaskItem.of(item)) and is_python_task(task.task)))

    def _expanded(self, node: pytest.Item | pytest.Collector) -> Iterable[pytest.Item | pytest.Collector]:
        if not isinstance(node, pytest.Function) or TaskItem.of(node) or not is_marked_test(node):
            return [node]
        try:
            return list(self._task_items(node))
        except TaskError as error:
            file, line, name = node.location
            raise TaskError(f"{file}:{(line or 0) + 1}: {name}: {error}") from None

    def _task_items(self, test: pytest.Function) -> Iterator[pytest.Item]:
        """One for each cell of the matrix, and for each agent if the test leaves the choice of agent to the sweep."""
        from tooltrace_pytest.pytest_plugin.python_tasks.definition import task_of
        from tooltrace_pytest.tasks.loader import refuse_typos

        worker, settings = self._worker, self._worker.settings
        task, runs = task_of(test)
        if (first := self._nodeids.setdefault(task.id, test.nodeid)) != test.nodeid:
            raise TaskError(f"its task id {task.id!r} is also that of {first}; give the marker an id")
        agents = (settings.agents if runs_trials(test) else None) or {TESTS: TESTS}
        registry = worker.registry_at(test.session, test.path.parent)
        refuse_typos(task, registry)
        wide = {each.argname for each in internals.fixtures_of(test) if each.scope != "function"}
        values = getattr(getattr(test, "callspec", None), "params", {})
        parameters = tuple((name, id(values[name])) for name in sorted(wide & values.keys()))
        for (name, agent), cell in product(agents.items(), settings.cells or [""]):
            label = name + cell
            item = internals.copy_of(test, f"[{name}]" * (len(agents) > 1) + cell) if cell or len(agents) > 1 else test
            entry = Entry(
                task_id=task.id,
                agent=label,
                fingerprint=task.fingerprint(),
                version=task.version,
                runs=settings.runs if runs is None or settings.trial is not None else runs,
                run_prefix=f"{settings.sweep_id}-{task.short_name}{run_suffix(cell)}",
                file=os.path.relpath(test.path, self._config.rootpath),
            )
            item.stash[TaskItem.KEY] = TaskItem(task, agent, label, entry, registry, parameters, cell)
            item.extra_keyword_matches.update(task.tags)
            set_up_shared = partial(internals.set_up_wider_fixtures, item, item)
            internals.replace_phases(item, set_up_shared, partial(_run, item))
            yield item


def _run(item: pytest.Item) -> None:
    __tracebackhide__ = True
    item.config.stash[ITEM_PLUGIN].run_python_task(item)
