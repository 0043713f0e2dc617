"""Trust profiles: whose code a command may import. Decided before pytest starts, since pytest imports at once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tooltrace_pytest.api.results import TrustProfile
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import one_line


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
        if self.is_isolated and (
            task.network_policy != "disabled" or (task.container and task.container.needs_network)
        ):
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
