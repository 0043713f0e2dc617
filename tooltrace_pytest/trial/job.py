"""What running a trial takes, and the one place where that is put together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.host.scratch import ScratchSpace
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.tasks.selection import trial_seed
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.prepared_task import PreparedTask
from tooltrace_pytest.trial.tools.toolset import Toolset

if TYPE_CHECKING:
    from tooltrace_pytest.results.recordings import Recording


class Meter(Protocol):
    """The sweep's budget, as a trial meets it."""

    def spend(self, usd: float) -> None: ...

    async def settle(self) -> None:
        """Return once any stop that the spending so far has caused is in force."""

    def settle_blocking(self) -> None:
        """The same, for code that is holding up the trial's loop."""


@dataclass(frozen=True, slots=True)
class SweepContext:
    """What all the trials of one process share."""

    sweep_id: str
    seed: int
    out: Path
    scratch: ScratchSpace
    redactor: Redactor
    image: str | None = None
    private_paths: tuple[Path, ...] = ()
    max_tokens: int | None = None
    max_cost: float | None = None
    meter: Meter | None = None
    judge_model: Mapping[str, Any] | None = None
    user_model: Mapping[str, Any] | None = None
    record: bool = False
    reuse: bool = False
    skip_waits: bool = False
    varies: Sequence[str] = ()
    root: Path | None = None
    sandbox: str | None = None
    run_code: bool = False
    allow_network: bool = False
    public_keys: Sequence[str] = ()
    has_process_to_itself: bool = False


@dataclass(frozen=True, slots=True)
class TrialRequest:
    """Which trial to run. It holds only data, so it can be sent to another process."""

    entry: Entry
    index: int = 0
    replays: Bundle | None = None
    """The recorded trial to play back."""
    time_limit: float = math.inf
    """In seconds, from pytest-timeout."""
    stands_for: int | None = None
    """The index of another sweep's trial that this one runs again, with that trial's seed."""
    # An experiment gives each trial a task and a seed of its own.
    task: TaskDefinition | None = None
    sweep_seed: int | None = None
    variant_of: str | None = None
    alteration: str | None = None
    follows: "Recording | None" = None
    """The trial whose seed it takes, and whose replies it reuses as far as it can."""
    is_repeat: bool = False
    rerun: str | None = None
    """The command that runs it again."""

    @property
    def shown_index(self) -> int:
        if self.follows and self.follows.tape.index is not None:
            return self.follows.tape.index
        return self.index if self.stands_for is None else self.stands_for


@dataclass(slots=True)
class Job:
    """One trial, ready to run."""

    sweep: SweepContext
    request: TrialRequest
    seed: int
    prepared: PreparedTask
    agent: Agent
    agent_config: Mapping[str, Any]
    make_sandbox: SandboxFactory
    toolset: Toolset
    is_built_in: bool = False
    """It is known that only our own code runs in it, apart from any commands."""

    @property
    def time_limit(self) -> float:
        return min(self.prepared.task.timeout_seconds, self.request.time_limit)

    @property
    def run_id(self) -> str:
        return self.request.entry.run_id(self.request.index)


@dataclass(slots=True)
class JobFactory:
    """Makes the jobs of one agent at one task. `folder` holds the task's file."""

    sweep: SweepContext
    task: TaskDefinition
    registry: Registry
    agent_name: str
    agent: Agent
    agent_config: Mapping[str, Any]
    make_sandbox: SandboxFactory
    folder: Path | None = None
    withheld_variables: Sequence[str] = ()
    has_user_code: bool = True
    fingerprint: str | None = None
    """That of `task`, if it is known already."""
    _latest: tuple[PreparedTask, Toolset] | None = field(default=None, repr=False)

    def job(self, request: TrialRequest | None = None) -> Job:
        """Without a request, a trial that belongs to no plan."""
        sweep, task = self.sweep, self.task
        if request is None:
            name, fingerprint = self.agent_name, task.fingerprint()
            prefix = sweep.sweep_id
            request = TrialRequest(
                Entry(task_id=task.id, agent=name, fingerprint=fingerprint, runs=1, run_prefix=prefix)
            )
        sweep_seed = sweep.seed if request.sweep_seed is None else request.sweep_seed
        seed = (
            request.follows.seed
            if request.follows
            else trial_seed(sweep_seed, request.entry.task_id, request.shown_index)
        )
        task = request.task or task.drawn(seed)
        if not (self._latest and self._latest[0].as_written is task):
            choices: dict[str, Any] = {"only_code": sweep.run_code, "sandbox": sweep.sandbox, "folder": self.folder}
            prepared = PreparedTask(task, self.registry, sweep.redactor, self.withheld_variables)
            if task is self.task and self.fingerprint:
                prepared.fingerprint = self.fingerprint
            task = prepared.task
            self._latest = prepared, Toolset(task, self.registry, self.agent_name, self.agent.provider, **choices)
        prepared, toolset = self._latest
        has_others_code = self.has_user_code or request.task or toolset.plugins or prepared.pack
        is_ours = self.agent.acts_through_tools and not has_others_code
        return Job(sweep, request, seed, prepared, self.agent, self.agent_config, self.make_sandbox, toolset, is_ours)

    def forget(self) -> None:
        """A large sweep cannot hold every task's files twice."""
        self._latest = None
