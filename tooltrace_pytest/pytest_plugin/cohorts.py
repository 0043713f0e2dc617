"""Which items' trials can overlap, and which executor runs them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pytest

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.executors.base import Executor
from tooltrace_pytest.pytest_plugin.executors.shared_fixtures import SharedFixtures, is_users
from tooltrace_pytest.pytest_plugin.executors.shared_loop import SharedLoopExecutor
from tooltrace_pytest.pytest_plugin.task_item import TESTS, TaskItem
from tooltrace_pytest.pytest_plugin.worker import HOOK_SECONDS, AgentFactory, Worker
from tooltrace_pytest.trial.clock import InterruptingWatch, within
from tooltrace_pytest.trial.job import JobFactory
from tooltrace_pytest.trial.user_code import may_share_state, user_code

_FACTORIES = {"tooltrace_agent", "tooltrace_sandbox"}
_NODES: dict[str, type[pytest.Collector]] = {"package": pytest.Package, "module": pytest.Module, "class": pytest.Class}
_MARKERS_IN_FORCE = ("timeout", "filterwarnings")


class _Needs(NamedTuple):
    same: object
    """What every item of its cohort must have too."""
    nodes: frozenset[object]
    """The packages, modules and classes that its wider fixtures belong to."""


_NEEDS = pytest.StashKey[_Needs]()


def needs_of(item: pytest.Item) -> _Needs | None:
    """None for an item that is no task."""
    if _NEEDS not in item.stash and (task := TaskItem.of(item)):
        nodes: set[object] = set()
        for each in filter(is_users, internals.fixtures_of(item)):
            if each.scope in _NODES:
                nodes.add(item.getparent(_NODES[each.scope]) or item)
            if each.scope != "function" and ".py" in each.baseid:  # Only the tests beside it can see it.
                nodes.update(node for node in item.listchain() if node.nodeid == each.baseid)
        markers = repr([item.get_closest_marker(name) for name in _MARKERS_IN_FORCE])
        same = task.registry, task.fixture_parameters, markers, is_python_task(task.task)
        item.stash[_NEEDS] = _Needs(same, frozenset(nodes))
    return item.stash.get(_NEEDS, None)


def _sharing_fixtures(items: Iterable[pytest.Item]) -> Iterator[pytest.Item]:
    """The first items, for as long as all of them would get the same instances of their wider fixtures."""
    first, required, common = None, set[object](), None
    for item in items:
        if not (needs := needs_of(item)):
            return
        first, common = first or needs, {*item.listchain()} & common if common else {*item.listchain()}
        required |= needs.nodes
        if needs.same != first.same or not required <= common:
            return
        yield item


class Cohorts:
    """Holds the agents and executors of the cohort in progress."""

    def __init__(self, config: pytest.Config, worker: Worker) -> None:
        self.fixtures = SharedFixtures()
        self._config = config
        self._worker = worker
        self._agents: dict[tuple[AgentFactory, str, object], Agent] = {}
        self._jobs: dict[pytest.Item, JobFactory] = {}
        self._on_shared_loop: set[int] = set()
        self._executors: list[Executor] = []

    def items_from(self, first: pytest.Item) -> list[pytest.Item]:
        """`first`, and the items of its cohort that this process is sure to run next."""
        ahead = first.session.items
        if hasattr(self._config, "workerinput"):
            ahead = [ahead[position] for position in self._worker.coordinator.dealt or ()]
        if not self._worker.settings.look_ahead or first not in ahead:
            return [first]
        following = _sharing_fixtures(ahead[ahead.index(first) :])
        return [item for item in following if item is first or not _may_not_run(item)]

    def jobs(
        self, item: pytest.Item, make_agent: AgentFactory, make_sandbox: SandboxFactory, *, in_own_process: bool = False
    ) -> JobFactory:
        task, worker = item.stash[TaskItem.KEY], self._worker
        key, config = (make_agent, task.label, needs_of(item)), worker.settings.config_of(task.label)
        # One that has run on the shared loop may hold connections that belong to it.
        if key not in self._agents or (in_own_process and id(self._agents[key]) in self._on_shared_loop):
            self._agents[key] = worker.make_agent(make_agent, task.agent_name, config)
        agent, jobs = self._agents[key], self._jobs.get(item)
        if not (jobs and jobs.agent is agent and jobs.make_sandbox == make_sandbox):
            jobs = self._jobs[item] = worker.jobs(
                task.task, task.registry, task.agent_name, agent, config, make_sandbox
            )
            jobs.fingerprint = task.entry.fingerprint
        return jobs

    def test_jobs(self, item: pytest.Item) -> JobFactory:
        """Those of a Python task. Its marker's limits win over the options."""
        if item not in self._jobs:
            from tooltrace_pytest.pytest_plugin.python_tasks.agent import TestAsAgent

            task, worker = item.stash[TaskItem.KEY], self._worker
            worker.redactor.learn_environment()  # A fixture may have just set a key.
            agent = TestAsAgent(item, config := worker.settings.config_of(task.label))
            jobs = self._jobs[item] = worker.jobs(task.task, task.registry, TESTS, agent, config, worker.named_sandbox)
            max_tokens, max_cost = (
                task.task.max_tokens or jobs.sweep.max_tokens,
                task.task.max_cost_usd or jobs.sweep.max_cost,
            )
            jobs.sweep = replace(jobs.sweep, max_tokens=max_tokens, max_cost=max_cost)
        return self._jobs[item]

    def executors(self, items: Sequence[pytest.Item], jobs: Sequence[JobFactory]) -> list[Executor]:
        """One for each of the first items: those that can start now. Call during the first item's call."""
        if is_python_task(jobs[0].task):
            return [self._processes(items, jobs)] * len(items)
        worker, own_fixtures = self._worker, function_fixtures(items[0])
        apart = [worker.settings.executor != "shared" and may_share_state(each) for each in jobs]
        if own_fixtures and (any(apart) or (own_fixtures & _FACTORIES and worker.settings.executor != "shared")):
            apart = [True] * len(jobs)  # Those of the first item are about to be torn down.
        elif own_fixtures and len(items) > 1 and (own_fixtures & _FACTORIES or any(map(user_code, jobs))):
            # Threads would keep going between two items, while such a fixture is torn down.
            names = ", ".join(sorted(own_fixtures & _FACTORIES or own_fixtures))
            worker.coordinator.note(
                f"tasks ran one at a time; give these fixtures session scope to overlap them: {names}"
            )
            apart = apart[:1]
        shared = SharedLoopExecutor(worker.loop.watch)
        processes = (
            self._processes(items, [each for each, is_apart in zip(jobs, apart, strict=False) if is_apart])
            if any(apart)
            else shared
        )
        self._on_shared_loop.update(id(each.agent) for each, is_apart in zip(jobs, apart, strict=False) if not is_apart)
        return [processes if is_apart else shared for is_apart in apart]

    def forget(self, item: pytest.Item) -> None:
        self._jobs.pop(item, None)

    def close_executors(self) -> None:
        self._jobs.clear()
        while self._executors:
            self._executors.pop().close()

    def close_agents(self) -> None:
        self._on_shared_loop.clear()
        while self._agents:
            # Their trials are stored, and nothing here could change them.
            with suppress(Exception), InterruptingWatch(self._worker.loop.loop):
                self._worker.loop.drive(within(HOOK_SECONDS, self._agents.popitem()[1].aclose))

    def _processes(self, items: Sequence[pytest.Item], jobs: Sequence[JobFactory]) -> Executor:
        from tooltrace_pytest.pytest_plugin.executors.process import ProcessExecutor

        internals.tear_down_to_parent_of(items[0])  # Each trial sets up function-scoped fixtures of its own.
        self._executors.append(ProcessExecutor(items, jobs, self.fixtures))
        return self._executors[-1]


def function_fixtures(item: pytest.Item) -> set[str]:
    """The names of the user's function-scoped fixtures that the item has."""
    return {each.argname for each in internals.fixtures_of(item) if each.scope == "function" and is_users(each)}


def has_own_factory(item: pytest.Item) -> bool:
    """Whether its agent or sandbox comes from a fixture that no other item shares."""
    return not _FACTORIES.isdisjoint(function_fixtures(item))


def _may_not_run(item: pytest.Item) -> bool:
    """Such an item starts its own trials if its turn comes."""
    return any(
        marker.name in ("skip", "skipif") or (marker.name == "xfail" and not marker.kwargs.get("run", True))
        for marker in item.iter_markers()
    )
