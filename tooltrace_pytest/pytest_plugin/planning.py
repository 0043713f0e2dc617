"""The plan: limits, shuffles, shards and resumption. Fixed at collection, and alike in every worker."""

from collections.abc import Collection, Generator

import pytest

from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.host.garbage import keep_what_is_loaded
from tooltrace_pytest.host.processes import missing_programs
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.discovery import given_arguments, pack_roots, path_of, runs_trials
from tooltrace_pytest.pytest_plugin.experiments import Experiment
from tooltrace_pytest.pytest_plugin.json_options import absolute
from tooltrace_pytest.pytest_plugin.launch import FoundTask, given_plugin, session_result
from tooltrace_pytest.pytest_plugin.matrix import matrix_notes
from tooltrace_pytest.pytest_plugin.results_folder import new_plan
from tooltrace_pytest.pytest_plugin.scope import scope_of
from tooltrace_pytest.pytest_plugin.task_item import SCRIPTED, TESTS, TaskItem, keep_items, task_ids
from tooltrace_pytest.pytest_plugin.worker import Worker
from tooltrace_pytest.results.bundles.plans import Entry, Plan, Selection, TaskLocations
from tooltrace_pytest.tasks.selection import choose, shard_of
from tooltrace_pytest.trial.agents import why_not_given


class PlanningPlugin:
    """A plugin for each process that collects."""

    def __init__(self, config: pytest.Config, worker: Worker) -> None:
        self._config = config
        self._worker = worker
        self._settings = worker.settings
        self._will_run = not any(
            config.getoption(name, False) for name in ("collectonly", "setuponly", "tooltrace_audit")
        )
        self._plan: Plan | None = None
        self._is_narrowed = False
        self._deselected: list[pytest.Item] = []
        self._planned_trials = 0
        """Of all shards."""

    def pytest_deselected(self, items: Collection[pytest.Item]) -> None:
        self._is_narrowed |= any(map(TaskItem.of, items))
        self._deselected += items

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        """After `-k`, `-m` and `--lf` have chosen."""
        yield
        if session.testsfailed and self._will_run and not self._config.getoption("continue_on_collection_errors"):
            # pytest would stop here by itself, but under xdist it goes on, and would pay for the rest.
            keep_items(items, lambda item: not TaskItem.of(item))
        elif not self._worker.refused:
            try:
                resumed = self._settings.resumed
                self._plan = self._resume(resumed, items) if resumed else self._select(items)
                self._shard_python_tests(self._plan, items)
            except ToolTraceError as error:
                self._worker.refuse(error)
                items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        keep_what_is_loaded()
        for absence in self._worker.bridge.failed:
            self._worker.coordinator.note(self._worker.redactor.text(str(absence)))
        self._note_code(session.items)
        slots = {position: slot for position, item in enumerate(session.items) if (slot := TaskItem.of(item))}
        if self._config.getoption("tooltrace_launched"):
            launch = session_result(self._config)
            launch.registry = self._worker.registry_at(session, self._config.rootpath)
            launch.plan, launch.tasks = self._plan, self._found(slots.values())
        if given_plugin(self._config, Experiment):  # It plans its trials as it goes.
            return
        if self._plan and self._will_run and (slots or self._plan.selection.selected):
            keys = {position: slot.entry.key for position, slot in slots.items()}
            self._worker.coordinator.send(messages.Planned(self._plan, keys))
            for position, key in keys.items():  # Known now, so that a round need not wait for their turn.
                if marker := session.items[position].get_closest_marker("skip"):
                    reason = marker.kwargs.get("reason") or next(iter(marker.args), "unconditional skip")
                    self._worker.coordinator.send(
                        messages.Skipped(key, str(reason), hasattr(self._config, "workerinput"))
                    )
        elif self._plan and not self._worker.task_files and not session.items:
            self._worker.coordinator.note("no tasks: put task files in packs/, or add --tooltrace-pack builtin")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if all(map(TaskItem.of, session.items)):  # Otherwise pytest's last collection may find a test's leaks.
            keep_what_is_loaded()

    def _note_code(self, items: list[pytest.Item]) -> None:
        self._worker.code.use_items(items)
        if self._plan and self._plan.code:
            for path, digest in self._worker.file_watch.take():
                self._plan.code.add(path, digest) if digest else self._plan.code.drop(path)
                if digest is None:  # The coordinator must know too, before a trial reads it.
                    self._worker.file_watch.relay((path, None))
        elif self._plan:
            self._worker.coordinator.note("the sweep's plan does not say which code it ran, so that was not checked")

    def _task_locations(self, entries: list[Entry]) -> TaskLocations | None:
        config, settings = self._config, self._settings
        arguments, root = given_arguments(config), config.rootpath
        is_picked = settings.task or settings.limit or settings.shard or config.getoption("lf", False)
        if is_picked or self._is_narrowed or any("::" in each for each in arguments):
            return None
        files = {absolute(root, entry.file) for entry in entries if entry.file and arguments}
        given = [path_of(config, each) for each in arguments]
        paths = settings.path or [path for path in given if any(file.is_relative_to(path) for file in files)]
        if not settings.path:  # Of a folder above the project's task folders, only those count.
            paths = [each for path in paths for each in [r for r in pack_roots(config) if path in r.parents] or [path]]
        if (given and not paths) or not all(path.is_relative_to(root) for path in paths):
            return None
        return TaskLocations(paths=[str(path.relative_to(root)) for path in paths], packs=settings.pack)

    def _found(self, slots: Collection[TaskItem]) -> list[FoundTask]:
        def refusal(slot: TaskItem) -> str | None:
            if self._will_run or not self._settings.agent or slot.agent_name == TESTS:
                return None
            source = slot.registry.agent(slot.agent_name)
            return why_not_given(slot.task, slot.registry.scorers, source, self._settings.config_of(slot.label))

        try:
            place = self._settings.sandbox, self._settings.image
            return [
                FoundTask(
                    slot.task,
                    slot.entry.file,
                    missing_programs(slot.task, *place),
                    refusal(slot),
                    slot.registry,
                    self._worker.withheld_variables(slot.task),
                )
                for slot in slots
            ]
        except ToolTraceError as error:
            self._worker.refuse(error)
            return []

    def _select(self, items: list[pytest.Item]) -> Plan:
        settings = self._settings
        if settings.replayed and settings.path:
            self._leave_out_tests_elsewhere(settings.replayed, items)
        slots = [slot for item in items if (slot := TaskItem.of(item))]
        by_default = not settings.agent and any(slot.agent_name == SCRIPTED for slot in slots)
        if by_default and settings.is_gated:
            raise UsageError("a gate needs an agent: with none chosen, only the reference solutions run")
        seed = settings.seed if settings.shuffle else None
        available = task_ids(items)
        chosen = choose(available, limit=settings.limit, shuffle_seed=seed)
        rank = {task_id: position for position, task_id in enumerate(chosen)}
        here = set(shard_of(chosen, *settings.shard) if settings.shard else chosen)
        keep_items(items, lambda item: not (slot := TaskItem.of(item)) or slot.task.id in here)
        if settings.shuffle:
            items.sort(key=lambda item: rank[each.task.id] if (each := TaskItem.of(item)) else -1)
        entries = [slot.entry for slot in slots if slot.task.id in rank]
        if not settings.judge_model and any(slot.task.judges for slot in slots if slot.task.id in here):
            self._worker.coordinator.note("tasks' judges were not asked; choose a model with --tooltrace-judge-model")
        for note in matrix_notes(items) if settings.matrix else ():
            self._worker.coordinator.note(note)
        selection = Selection.of(chosen, len(available), limit=settings.limit, seed=seed)
        for slot in slots:
            slot.entry.min_pass_rate = self._floor_of(slot)
        plan = new_plan(settings, selection, entries, [entry for entry in entries if entry.task_id in here])
        plan.scope = scope_of(self._config, settings, self._deselected, chosen)
        plan.task_locations, self._planned_trials = self._task_locations(entries), sum(each.runs for each in entries)
        return plan

    def _leave_out_tests_elsewhere(self, recorded: Plan, items: list[pytest.Item]) -> None:
        """pytest collects marked tests all over the project, and the recording may be of one folder."""
        known = {entry.task_id for entry in recorded.entries}

        def is_wanted(item: pytest.Item) -> bool:
            if (slot := TaskItem.of(item)) is None or item.path.suffix != ".py" or slot.task.id in known:
                return True
            return any(map(item.path.is_relative_to, self._settings.path))

        keep_items(items, is_wanted)

    def _floor_of(self, slot: TaskItem) -> float | None:
        return self._settings.min_pass_rate if slot.task.min_pass_rate is None else slot.task.min_pass_rate

    def _resume(self, plan: Plan, items: list[pytest.Item]) -> Plan:
        slots = {(slot.task.id, slot.entry.agent): slot for item in items if (slot := TaskItem.of(item))}
        entries = {
            (entry.task_id, entry.agent): entry.model_copy(update={"skipped": None})
            for entry in plan.entries
            if not entry.test
        }
        for pair, entry in entries.items():
            slot = slots.get(pair)
            if slot is None or slot.entry.fingerprint != entry.fingerprint:
                if self._worker.trial_filter.is_partial:
                    raise TaskError(f"the task {entry.task_id} is not as planned; give each worker the same checkout")
                what = "has changed since it ran" if slot else "is not selected now"
                raise TaskError(f"cannot resume sweep {plan.sweep_id}: the task {entry.task_id} {what}")
            if (floor := self._floor_of(slot)) is not None:
                entry.min_pass_rate = floor
            slot.entry = entry
        keep_items(items, lambda item: not (slot := TaskItem.of(item)) or (slot.task.id, slot.entry.agent) in entries)
        gates = self._settings.model_dump(include={"budget", "min_success_rate", "coverage_floor"})
        return plan.model_copy(update={"entries": list(entries.values()), "gate": self._settings.gate, **gates})

    def _shard_python_tests(self, plan: Plan, items: list[pytest.Item]) -> None:
        """Those that run trials, which every shard would otherwise pay for."""
        if shard := self._settings.shard:
            paying = [item.nodeid for item in items if runs_trials(item) and not TaskItem.of(item)]
            elsewhere = set(paying) - set(shard_of(paying, *shard))
            keep_items(items, lambda item: item.nodeid not in elsewhere)
            if not self._settings.resumed:  # How many trials such a test runs is not known, so it counts as one.
                own = sum(entry.runs for entry in plan.entries) + len(paying) - len(elsewhere)
                plan.budget_share = own / max(1, self._planned_trials + len(paying))
