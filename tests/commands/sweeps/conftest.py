import secrets

import pytest

from tests.trial.conftest import plug_in  # noqa: F401
from tests.trial.faults.support import SHOP
from tooltrace_pytest import TaskDefinition
from tooltrace_pytest.pytest_plugin.executors.shared_loop import SharedLoopExecutor
from tooltrace_pytest.pytest_plugin.experiment_runner import SessionExperimentRunner
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.trial.agents import as_agent


@pytest.fixture
def runner_for(request, run_tooltrace, tooltrace_sandbox, tmp_path):
    """What a command gets from its pytest session, made in this one."""

    def runner_for(agent, task=SHOP, runs=5):
        task = task if isinstance(task, TaskDefinition) else TaskDefinition.model_validate(task)
        worker = request.config.stash[WORKER]
        registry = worker.registry_at(request.session, request.path.parent)
        entry = Entry(task_id=task.id, agent="tried", fingerprint="", runs=1, run_prefix=secrets.token_hex(6))
        jobs = worker.jobs(task, registry, "tried", as_agent("tried", agent, {}), {}, tooltrace_sandbox)
        runner = SessionExperimentRunner(request.node, entry, jobs, SharedLoopExecutor(worker.loop.watch))
        runner.runs, runner.seed, runner.packs = runs, 1, tmp_path
        return runner

    return runner_for
