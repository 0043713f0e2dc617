import pytest

from tests.builtin.sandboxes.conftest import kind, maker, podman  # noqa: F401
from tests.models.conftest import Played, _no_proxy  # noqa: F401
from tests.models.support import make_task
from tooltrace_pytest.builtin import sandboxes


@pytest.fixture(scope="session")
def tooltrace_sandbox():
    """The task's, and none where a test is not about isolation."""
    return lambda setup: sandboxes.pytest_tooltrace_sandboxes()[setup.task.sandbox or "local"](setup)


@pytest.fixture
def launch(run_tooltrace):
    def launch(command, task=None, agent="subprocess", **config):
        result, events, _ = run_tooltrace(make_task(**task or {}), agent, {"command": command, **config})
        return Played(result, events, [])

    return launch
