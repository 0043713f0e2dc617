"""The built-in sandboxes."""

from collections.abc import Callable

from tooltrace_pytest.api.sandboxes import Sandbox, SandboxSetup
from tooltrace_pytest.builtin.sandboxes.auto import AutoSandbox, sandbox_class
from tooltrace_pytest.builtin.sandboxes.local import LocalSandbox


def pytest_tooltrace_sandboxes() -> dict[str, Callable[[SandboxSetup], Sandbox]]:
    return {
        "auto": lambda setup: _container(setup) if setup.task.container else AutoSandbox(setup),
        "bubblewrap": lambda setup: sandbox_class("bubblewrap")(setup),
        "landlock": lambda setup: sandbox_class("landlock")(setup),
        "docker": _container,
        "podman": _container,
        "local": LocalSandbox,
    }


def _container(setup: SandboxSetup) -> Sandbox:
    if not setup.task.container:
        return sandbox_class("docker")(setup)
    from tooltrace_pytest.builtin.sandboxes.task_container import TaskContainerSandbox

    return TaskContainerSandbox(setup)
