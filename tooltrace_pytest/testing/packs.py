"""The kit for packs."""

import pytest

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.packs import Pack
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.host.processes import missing_programs
from tooltrace_pytest.pytest_plugin.installed_tasks import task_files
from tooltrace_pytest.tasks.loader import load_tasks
from tooltrace_pytest.testing.harness import Example, ExampleAgent, Kit, KitHarness, expect, fail
from tooltrace_pytest.trial.agents import as_agent
from tooltrace_pytest.trial.plugins.packs import tasks_of


class PackKit(Kit):
    """`tooltrace task test --pack NAME` goes further, and tries to cheat each grader."""

    _kind = "packs"

    def test_its_tasks_load_cleanly(self, _harness: KitHarness) -> None:
        ids = [task.id for task in self._tasks(_harness)]
        for task_id in ids:
            expect(ids.count(task_id) == 1, f"two tasks have the id {task_id}")

    def test_each_reference_solution_passes(self, _harness: KitHarness) -> None:
        scripted = as_agent("scripted", _harness.registry.agent("scripted"), {})
        tasks = self._runnable(_harness)
        for task in tasks:
            expect(
                task.metadata.scripted_script is not None,
                f"{task.id} has no reference solution (metadata.scripted_script)",
            )
        for result, _ in _harness.run(scripted, tasks):
            expect(result.success, f"{result.task_id}: its reference solution must pass: {result.failure_detail}")

    def test_doing_nothing_fails(self, _harness: KitHarness) -> None:
        for ran in _harness.run(ExampleAgent(Example()), self._runnable(_harness)):
            task_id = ran.result.task_id
            expect(not ran.error, f"{task_id}: an agent that does nothing must get a verdict: {ran.error}")
            expect(not ran.result.success, f"{task_id}: an agent that does nothing passes; assert what must change")

    def _tasks(self, harness: KitHarness) -> list[TaskDefinition]:
        folder, tasks = self._registered(harness), []
        if isinstance(folder, Pack):
            try:
                return tasks_of(folder.name, folder)
            except TaskError as error:
                fail(str(error))
        for file in task_files(folder):
            try:
                loaded = load_tasks(file, harness.registry, file.name)
                tasks += [each.task.drawn(0) for each in loaded]
            except TaskError as error:
                fail(str(error))
            warnings = dict.fromkeys(diagnostic.at(file.name) for each in loaded for diagnostic in each.warnings)
            expect(not warnings, "\n".join(warnings))
        expect(tasks, f"there is no task file directly in {folder}; are the YAML files part of the wheel?")
        return tasks

    def _runnable(self, harness: KitHarness) -> list[TaskDefinition]:
        tasks = [task for task in self._tasks(harness) if not missing_programs(task)]
        if not tasks:
            pytest.skip("every task needs a program that is not installed")
        return tasks
