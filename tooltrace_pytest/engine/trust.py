"""Trust profiles: whose code a command may import. Decided before pytest starts, since pytest imports at once."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.results import TrustProfile
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean, one_line

_OUR_PLUGINS = ("tooltrace_pytest.plugin", "xdist.plugin")
# Workers inherit these, and the last keeps the current folder off their path.
_ENVIRONMENT = {"PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": "", "PYTHONSAFEPATH": "1"}


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@dataclass(frozen=True, slots=True)
class Trust:
    profile: TrustProfile = "permissive"
    allowed: tuple[str, ...] = ()
    """Distributions, by their canonical names."""

    @classmethod
    def of(cls, profile: TrustProfile, allowed: Iterable[str]) -> "Trust":
        names = {canonical(name) for each in allowed for name in each.replace(",", " ").split()}
        return cls(profile, tuple(sorted(names)))

    @property
    def is_guarded(self) -> bool:
        return self.profile != "permissive"

    @property
    def is_isolated(self) -> bool:
        return self.profile == "isolated"

    @property
    def flags(self) -> list[str]:
        """Those of the `tooltrace` command."""
        return [f"--trust={self.profile}", *(f"--allow-plugin={name}" for name in self.allowed)]

    def admits(self, distribution: str) -> bool:
        return not self.is_guarded or canonical(distribution) in self.allowed

    def refusal(self, task: TaskDefinition) -> str | None:
        """Why the task may not run. The `http` tool runs in our process, outside any sandbox."""
        if self.is_isolated and task.network_policy != "disabled":
            return "it needs the network, which --trust isolated withholds"
        return self.refusal_of_variables(task)

    def refusal_of_variables(self, task: TaskDefinition) -> str | None:
        """A command could show their values to the model, or leave them in the bundle."""
        if self.is_isolated and (names := task.metadata.env_allowlist):
            return f"its env_allowlist asks for {one_line(', '.join(names), 200)}, which --trust isolated withholds"
        return None


current_trust: ContextVar[Trust | None] = ContextVar("current_trust", default=None)
"""What the user chose for this command. It holds for every pytest session that the command starts."""


@contextmanager
def trusting(trust: Trust | None) -> Iterator[None]:
    before = current_trust.set(trust)
    try:
        yield
    finally:
        current_trust.reset(before)


@contextmanager
def enforced(trust: Trust) -> Iterator[list[str]]:
    """The arguments for a pytest session that imports only what `trust` admits, to be run inside the block."""
    if not trust.is_guarded:
        yield []
        return
    import pytest

    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in _ENVIRONMENT.items():
            patch.setenv(name, value)
        here = Path.cwd()
        if not sys.flags.safe_path and Path(sys.path[0]).absolute() == here:  # `python -m` put it there.
            patch.setattr(sys, "path", sys.path[1:])
        plugins = [f"-p{name}" for name in (*_OUR_PLUGINS, *_allowed_pytest_plugins(trust))]
        own_config = ["-c", os.devnull, f"--rootdir={here}", f"--confcutdir={here}"]
        yield ["--disable-plugin-autoload", "--noconftest", *own_config, *plugins]


def _allowed_pytest_plugins(trust: Trust) -> list[str]:
    for name in trust.allowed:
        if not any(metadata.distributions(name=name)):
            installed = [each.name for each in metadata.distributions()]
            raise UsageError(f"--allow-plugin: {name!r} is not installed{did_you_mean(name, installed)}")
    owners = [(each, each.dist.name) for each in metadata.entry_points(group="pytest11") if each.dist]
    names = [each.name for each, owner in owners if trust.admits(owner) and each.module not in _OUR_PLUGINS]
    for each, owner in owners:
        if each.name in (*_OUR_PLUGINS, *names) and not trust.admits(owner):  # pytest loads by the name alone.
            raise UsageError(f"{owner} is not allowed, and its pytest plugin has the name of one that is: {each.name}")
    return names
