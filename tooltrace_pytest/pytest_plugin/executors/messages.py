"""What a trial's process and the process that started it say to each other."""

from dataclasses import dataclass
from pathlib import Path

from tooltrace_pytest.api.results import Party
from tooltrace_pytest.trial.job import TrialRequest

# To the trial.


@dataclass(slots=True)
class Start:
    nodeid: str
    request: TrialRequest
    folder: Path
    """Its own part of the scratch folder."""
    may_debug: bool
    is_first: bool
    """The others wait for its `Footprint`, so that the template can import what it needed."""
    parallel_databases: list[str]
    servers: dict[int | str, int]
    """The descriptors of those in pytest's process, by port or path."""


@dataclass(slots=True)
class AbortTrial:
    hurry: bool


@dataclass(slots=True)
class Continue:
    pass


# From the trial.


@dataclass(slots=True)
class Stage:
    """Whose code runs next, and so who is to blame if the process is lost."""

    party: Party


@dataclass(slots=True)
class Deadline:
    """When the process should be killed, unless it speaks again."""

    seconds: float
    pid: int
    waited_for_cpu: float


@dataclass(slots=True)
class Recorded:
    when: str
    kind: str
    payload: str
    """As JSON, so that nothing of the agent's is ever unpickled."""


@dataclass(slots=True)
class Spent:
    usd: float


@dataclass(slots=True)
class MayContinue:
    pass


@dataclass(slots=True)
class Contended:
    """It waited for a file, port or database that another trial was using."""

    resource: str
    database_kind: str | None
    is_deadlock: bool = False
    may_time_out: bool = False
    """It waits on a thread or an event loop, while a driver's own timeout may be running."""


@dataclass(slots=True)
class UsedInherited:
    """It tried to use a connection or a server that belongs to pytest's process."""

    descriptor: int
    what: str
    is_server: bool = False


@dataclass(slots=True)
class UsedFile:
    """One of the project's, with no digest if the trial wrote it."""

    path: str
    digest: str | None


@dataclass(slots=True)
class Printed:
    stream: str
    text: str


@dataclass(slots=True)
class FixtureFailed:
    explanation: str


@dataclass(slots=True)
class Debugged:
    has_quit: bool


@dataclass(slots=True)
class Footprint:
    """What the process added to its template."""

    memory: int
    modules: list[str]
    """Those that it imported, and as `module:name` the pydantic models that it built."""
