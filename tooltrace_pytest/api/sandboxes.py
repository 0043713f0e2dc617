"""Where a trial's commands run."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.tasks import TaskDefinition

BUILT_IMAGES = "localhost/tooltrace-build"
"""The repository of the images that `tooltrace import --build` makes. They are never pulled."""
MAX_OUTPUT_BYTES = 64 * 1024
MAX_LINE_BYTES = 16 * 2**20
TIMED_OUT = 124
CANNOT_START = 127


@dataclass(frozen=True, slots=True)
class CommandResult:
    """How a command ended. Each stream keeps its start, up to the limit that was asked for."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    output_bytes: int = 0
    """The true size of both streams."""
    truncated: bool = False
    timed_out: bool = False


@dataclass(frozen=True, slots=True)
class SandboxSetup:
    """What a sandbox is made for. The folders exist already and are removed after `stop`."""

    task: TaskDefinition
    workspace: Path
    fixtures: Path | None
    """The task's fixtures, which commands expect at `../fixtures`."""
    scratch: Path
    """This sweep's own temporary folder, which holds every trial's workspace."""
    image: str | None = None
    """The task's container image, else the sweep's."""
    scripted: bool = False
    """The commands come from a script that a person chose, not from a model."""
    shared_paths: Sequence[Path] = ()
    """Files or folders of the host that commands can read at the same path, such as an agent's install."""
    host_ports: Sequence[int] = ()
    """TCP ports of our own loopback servers, which commands reach at 127.0.0.1 even with no network."""
    network: bool = False
    """The user has granted commands the host's network."""
    private_paths: Sequence[Path] = ()
    """The project, its packs and its results: to hide even where they lie inside a folder that commands need."""
    waiting: Callable[[], AbstractContextManager[object]] = field(default=nullcontext, compare=False, repr=False)
    """Stops the trial's clock, for work that is not the agent's, such as pulling an image."""
    allow_network: bool = False
    """The user lets a task's `container` have the network that it asks for."""


class RunningCommand(Protocol):
    """A program that is talked to while it runs. `Sandbox.stop` ends it; `asyncio.timeout` bounds any wait."""

    async def write(self, data: bytes) -> None:
        """Send to its stdin. Does nothing once that is closed, at either end."""

    async def readline(self) -> bytes:
        """The next line of its stdout, newline included, or b"" at the end. Raises `ValueError` past `max_line`."""

    def close_input(self) -> None: ...

    async def wait(self) -> CommandResult:
        """How it ended, with the start of its stderr. Its stdout is only for `readline`."""


class Sandbox(ABC):
    """Runs the commands of one trial; its scorers get a fresh one.

    Making one must cost nothing, since many trials run no command.
    """

    python: str = sys.executable
    """How to start Python inside."""
    cuts_network: bool = False
    """Commands reach no network but what the setup grants. `--trust isolated` takes no other sandbox."""

    def __init__(self, setup: SandboxSetup) -> None:
        self.setup = setup

    @abstractmethod
    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
    ) -> CommandResult:
        """Run a program in the workspace with no input, adding `env` to its few inherited variables.

        Exit code 124 is a timeout and 127 a program that cannot start. Raises `SandboxError`
        when the sandbox itself is at fault.
        """

    async def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, max_line: int = MAX_LINE_BYTES
    ) -> RunningCommand:
        """Like `run`, but return at once, with stdin open. Only agents that stream need it."""
        raise SandboxError(f"{type(self).__name__} cannot talk to a running command")

    @abstractmethod
    async def stop(self) -> None:
        """End every process that was started, and wait until they are gone. May be called twice."""

    @abstractmethod
    def isolation(self) -> Isolation:
        """What this sandbox enforces for this task, and what it does not."""


@dataclass(frozen=True, slots=True)
class VerifierRun:
    """What a container's /tests/test.sh left."""

    command: CommandResult | None
    """None if it was not run, because of `links_to_tests`."""
    logs: Mapping[str, bytes] = field(default_factory=dict)
    """The reward files and the end of its output, by their names in /logs/verifier."""
    links_to_tests: Sequence[str] = ()
    """Paths that the tests name, which the agent linked to the verifier's own files."""


class TaskContainer(Sandbox):
    """The one sandbox of a task with a `container`. `stop` ends only the commands that are still running."""

    @abstractmethod
    async def prepare(self) -> None:
        """Raises `SandboxError` if it could not start, before the agent is paid for."""

    @abstractmethod
    def grant(self, *, shared_paths: Sequence[Path], host_ports: Sequence[int], network: bool) -> None:
        """Add to the setup, for an agent's own program."""

    @abstractmethod
    async def verify(self) -> VerifierRun: ...

    @abstractmethod
    async def remove(self) -> None:
        """End every process, and discard the files."""


SandboxFactory = Callable[[SandboxSetup], Sandbox]


def sandbox_name(chosen: str | None, of_task: str | None) -> str:
    return chosen if chosen and chosen != "auto" else of_task or "auto"
