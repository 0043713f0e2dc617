"""What workers and the coordinator say to each other. Between processes a message is its type's name and JSON."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar, dataclass_transform

from pydantic import ConfigDict, TypeAdapter

from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.results.bundles.plans import Entry, Plan
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.trial_metrics import TrialMetrics

Encoded = tuple[str, bytes]
_T = TypeVar("_T")


@dataclass_transform()
def _message(kind: type[_T]) -> type[_T]:
    """A dataclass with only `__init__`. Making the rest, for all of them, would slow every start."""
    return dataclass(eq=False, repr=False)(kind)


class Message:
    """A `ticket` pairs a request with its answers. A `key` names an entry of the plan."""

    __slots__ = ()
    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


# From a worker.


@_message
class Hello(Message):
    pass


@_message
class Planned(Message):
    plan: Plan
    task_items: dict[int, str]
    """The key of each task item, by its position in the collection."""


@_message
class EntryAdded(Message):
    entry: Entry


@_message
class Skipped(Message):
    key: str
    reason: str
    only_if_dealt: bool = False
    """It holds only if this worker is dealt the item: another machine may be able to run it."""


@_message
class MayStart(Message):
    ticket: int
    key: str
    index: int
    in_own_process: bool


@_message
class Spent(Message):
    usd: float


@_message
class MayContinue(Message):
    """Answered after any stop that the spending so far has caused."""

    ticket: int


@_message
class Disturbed(Message):
    """Trials that overlap now cannot be trusted, and must run again."""

    note: str
    one_at_a_time: bool = False
    cancels: bool = False
    """Whether they are stopped now, and not left to finish."""


@_message
class Finished(Message):
    """Also withdraws a trial that has not been admitted."""

    ticket: int
    metrics: TrialMetrics | None


@_message
class UsedFiles(Message):
    """The project's, each with its digest, or with None if a trial wrote it."""

    files: list[tuple[str, str | None]]


@_message
class ItemFailed(Message):
    pass


@_message
class Note(Message):
    text: str


@_message
class AskKept(Message):
    ticket: int
    wanted: list[tuple[str, list[int]]]


@_message
class AskRuling(Message):
    """What the baseline gate makes of an entry whose trials have all finished."""

    ticket: int
    key: str


@_message
class AskRecording(Message):
    """The baseline's trial at this position, for the entry's task and agent."""

    ticket: int
    key: str
    position: int


@_message
class AskBundle(Message):
    ticket: int
    source: Literal["out", "replay_from"]
    name: str


@_message
class StoreBundle(Message):
    key: str
    index: int
    files: dict[str, bytes]


@_message
class SetAside(Message):
    name: str


Question = AskKept | AskRuling | AskRecording | AskBundle
"""The worker is blocked until it hears."""

# From either.


@_message
class Stopped(Message):
    stop: Stop


# From the coordinator.


@_message
class Welcome(Message):
    settings: Settings


@_message
class Refused(Message):
    reason: str


@_message
class Dealt(Message):
    """The positions of the items that this worker may start ahead of their turn."""

    positions: list[int]


@_message
class Go(Message):
    ticket: int


@_message
class Cancel(Message):
    ticket: int


@_message
class Counted(Message):
    """The answer to `Finished`, for a trial in its own process. One that does not count runs again."""

    ticket: int
    counts: bool


@_message
class Kept(Message):
    ticket: int
    trials: list[dict[int, TrialMetrics]]


@_message
class Ruled(Message):
    ticket: int
    verdict: str | None = None
    """That of a `TaskVerdict`. None if the task did not look worse."""
    detail: str = ""
    confirm: tuple[int, ...] = ()
    """The indices of trials to run before asking again."""
    follows: tuple[tuple[int, int, bool], ...] = ()
    """Under reuse: each one's index, the baseline's trial that it follows, and whether it is a repeat."""


@_message
class RecordingCopy(Message):
    ticket: int
    recording: str | None
    """As JSON."""


@_message
class BundleCopy(Message):
    ticket: int
    shown_path: str
    files: dict[str, bytes] | None


@_message
class Unanswered(Message):
    """The question stopped the sweep."""

    ticket: int


def encode(message: Message) -> Encoded:
    name = type(message).__name__
    return name, _adapter(name).dump_json(message)


def decode(encoded: Encoded) -> Message:
    return _adapter(encoded[0]).validate_json(encoded[1])


@cache
def _adapter(name: str) -> TypeAdapter[Message]:
    kind: Any = globals()[name]
    return TypeAdapter(kind)
