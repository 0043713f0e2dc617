"""The built-in sandboxes."""

from collections.abc import Callable

from tooltrace_pytest.api.sandboxes import Sandbox, SandboxSetup
from tooltrace_pytest.builtin.sandboxes.auto import AutoSandbox, isolated
from tooltrace_pytest.builtin.sandboxes.local import LocalSandbox


def pytest_tooltrace_sandboxes() -> dict[str, Callable[[SandboxSetup], Sandbox]]:
    return {
        "auto": AutoSandbox,
        "bubblewrap": lambda setup: isolated("bubblewrap")(setup),
        "landlock": lambda setup: isolated("landlock")(setup),
        "docker": lambda setup: isolated("docker")(setup),
        "podman": lambda setup: isolated("docker")(setup),
        "local": LocalSandbox,
    }
