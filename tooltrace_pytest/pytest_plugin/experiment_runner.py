"""An experiment's trials, inside the task's own item, so that they get its conftests and fixtures."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pytest

from tooltrace_pytest.api.errors import ToolTraceError, UsageError, error_with_code
from tooltrace_pytest.api.tasks import OWN_TOOLS, TaskDefinition
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.api.tracing import traced_names
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.budget import Budget
from tooltrace_pytest.pytest_plugin.cohorts import Cohorts
from tooltrace_pytest.pytest_plugin.discovery import pack_roots
from tooltrace_pytest.pytest_plugin.executors.base import Executor, PendingTrial
from tooltrace_pytest.pytest_plugin.experiments import Experiment, Variant, as_written
from tooltrace_pytest.pytest_plugin.launch import session_result
from tooltrace_pytest.pytest_plugin.pool import Pool, refuse_for, run_trial
from tooltrace_pytest.pytest_plugin.task_item import SCRIPTED, TaskItem
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.tasks.alterations import alteration
from tooltrace_pytest.tasks.selection import trial_seed
from tooltrace_pytest.trial.job import JobFactory, TrialRequest
from tooltrace_pytest.trial.tools.own_tools import CURE

if TYPE_CHECKING:
    from tooltrace_pytest.results.recordings import Recording

_TRIALS_TO_LEARN_TOOLS = 3


def run_experiment_in(
    item: pytest.Item, experiment: Experiment[object], cohorts: Cohorts, jobs_of: Callable[[pytest.Item], JobFactory]
) -> None:
    config, worker, task = item.config, item.config.stash[WORKER], item.stash[TaskItem.KEY]
    try:
        if len(item.session.items) > 1:
            raise UsageError("this command takes one agent, and no fixture with several parameters")
        if worker.settings.sandbox:
            task.registry.sandbox(worker.settings.sandbox)
        jobs, entry = jobs_of(item), task.entry
        if reason := worker.skip_reason(jobs):
            pytest.skip(reason)
        (executor,) = cohorts.executors([item], [jobs])
        runner = SessionExperimentRunner(item, entry, jobs, executor)
        if OWN_TOOLS in jobs.task.allowed_tools and not experiment.original:
            runner.name_own_tools()
        experiment.found = experiment.work(runner)
    except ToolTraceError as error:
        session_result(config).error = error_with_code(error.exit_code, worker.redactor.text(str(error)))


class SessionExperimentRunner:
    """Implements `ExperimentRunner`. The plan lists its trials one by one as they come, like those of a Python test."""

    def __init__(self, item: pytest.Item, entry: Entry, jobs: JobFactory, executor: Executor) -> None:
        worker = self._worker = item.config.stash[WORKER]
        settings, root = worker.settings, item.config.rootpath
        self.task = jobs.task
        self.file = root / entry.file if entry.file else None
        self.packs = next(iter(pack_roots(item.config)), root / "packs")
        self.agent_name = entry.agent
        self.runs, self.seed, self.started = settings.runs, settings.seed, 0
        self.coverage_floor = settings.coverage_floor
        self._entry, self._nodeid, self._jobs, self._executor = entry, item.nodeid, jobs, executor
        self._budget = Budget(settings.budget) if settings.budget else None

    def name_own_tools(self) -> None:
        """An experiment faults and removes tools by name. Some, such as an MCP server's, show only in a trial."""
        task, [bundles] = self.task, self.run([as_written], _TRIALS_TO_LEARN_TOOLS)
        calls = [call for bundle in bundles for call in recorded_calls(bundle.events)]
        called = {call.tool for call in calls if not call.data.keys() & {"invalid", "handoff", "answer", "denied"}}
        own = sorted(filter(task.allows_own_tool, {*traced_names, *called} - {*task.allowed_tools}))
        if not (own or task.named_tools):
            raise UsageError(f"{task.id} has no tool to alter; {CURE}")
        self.task = task.model_copy(update={"allowed_tools": [*task.allowed_tools, *own]})
        self._entry = self._entry.model_copy(update={"fingerprint": self.task.fingerprint()})

    def run(self, variants: Sequence[Variant], runs: int) -> list[list[Bundle]]:
        return self._run(variants, runs, self._jobs, self.agent_name)

    def follow(self, recordings: Sequence["Recording"]) -> list[Bundle | None]:
        def request(recording: "Recording") -> TrialRequest:
            return replace(
                self._request(as_written, self._entry.fingerprint, self.agent_name), task=None, follows=recording
            )

        return self._run_each([partial(request, each) for each in recordings], self._jobs)

    def run_reference(self, task: TaskDefinition) -> list[Bundle]:
        jobs = self._worker.reference_jobs(replace(self._jobs, task=task))
        return [] if self._worker.skip_reason(jobs) else self._run([lambda _: task], 1, jobs, SCRIPTED)[0]

    def affordable(self) -> int | None:
        budget = self._budget
        if self._worker.coordinator.stopped:
            return 0
        return int((budget.limit - budget.spent) / budget.dearest + 1e-9) if budget and budget.dearest else None

    def _run(self, variants: Sequence[Variant], runs: int, jobs: JobFactory, agent: str) -> list[list[Bundle]]:
        arms = [partial(self._request, variant, variant(self.task).fingerprint(), agent) for variant in variants]
        bundles = self._run_each(arms * runs, jobs)
        return [list(filter(None, bundles[arm :: len(arms)])) for arm in range(len(arms))]

    def _run_each(self, requests: Sequence[Callable[[], TrialRequest]], jobs: JobFactory) -> list[Bundle | None]:
        worker, pool = self._worker, Pool(self._worker)
        measured: list[Bundle | None] = [None] * len(requests)

        async def run(position: int, free_place: Callable[[], None]) -> None:
            try:
                if not worker.coordinator.stopped:
                    trial = PendingTrial(self._nodeid, jobs, requests[position]())
                    measured[position] = await self._trial(trial, free_place)
            except Exception as error:
                refuse_for(worker, error)

        pool.submit((partial(run, position) for position in range(len(requests))), len(requests))
        pool.drain()
        if (stop := worker.coordinator.stopped) and stop.reason != "budget":
            raise stop.as_error()
        return measured

    def _request(self, variant: Variant, fingerprint: str, agent: str) -> TrialRequest:
        self.started += 1
        planned, seed = self._entry, trial_seed(self.seed, self.task.id, self.started)
        task = variant(written := self.task.drawn(trial_seed(seed, self.task.id, 0)))
        own = {"agent": agent, "fingerprint": fingerprint, "run_prefix": f"{planned.run_prefix}-{self.started}"}
        entry = planned.model_copy(
            update={**own, "task_id": task.id, "runs": 1, "test": self._nodeid, "experiment": True}
        )
        altered = None if fingerprint == planned.fingerprint else planned.fingerprint
        changes = altered and alteration(written, task)
        return TrialRequest(entry, task=task, sweep_seed=seed, variant_of=altered, alteration=changes)

    async def _trial(self, trial: PendingTrial, free_place: Callable[[], None]) -> Bundle | None:
        worker, entry = self._worker, trial.request.entry
        worker.coordinator.send(messages.EntryAdded(entry))
        if not (ran := await run_trial(worker, self._executor, trial, free_place)):
            self.started -= 1
            return None
        if self._budget:
            self._budget.spent += ran.metrics.whole_cost_usd or 0
            self._budget.learn(ran.metrics.whole_cost_usd)
        return worker.bundles.bundle(entry.bundle_name(0)) if ran.metrics.measured else None
