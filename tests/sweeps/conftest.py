import secrets

import pytest

from tests.engine.conftest import plug_in  # noqa: F401
from tests.engine.faults.support import SHOP
from tooltrace_pytest import TaskDefinition
from tooltrace_pytest.bundles.plans import Entry
from tooltrace_pytest.session.experiments import SessionLab
from tooltrace_pytest.session.runner import RUNNER
from tooltrace_pytest.session.slots import Slot


@pytest.fixture
def lab_for(request, run_tooltrace, tooltrace_sandbox, tmp_path):
    """What a command gets from its pytest session, made in this one."""

    def lab_for(agent, task=SHOP, runs=5):
        task = task if isinstance(task, TaskDefinition) else TaskDefinition.model_validate(task)
        registry = request.config.stash[RUNNER].registry_at(request.session, request.path.parent)
        entry = Entry(task_id=task.id, agent="tried", fingerprint="", runs=1, run_prefix=secrets.token_hex(6))
        slot = Slot(task, "tried", "tried", entry, registry, ())
        lab = SessionLab(request.node, slot, lambda *_: agent, tooltrace_sandbox)
        lab.runs, lab.seed, lab.packs = runs, 1, tmp_path
        return lab

    return lab_for
