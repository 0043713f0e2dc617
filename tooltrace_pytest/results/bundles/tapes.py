"""`tape.json`: a trial's requests to its models, and their replies."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple, Self

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.results.bundles.store import Bundle, parse

TAPE_FILE = "tape.json"
TAPE_VERSION = 2
AGENT = "agent"


class Exchange(NamedTuple):
    role: str
    request: str
    reply: str | None
    """None if it never came, or held a secret that cannot be put back. Without that it could score differently."""
    server: str = ""
    """Empty where it is not known."""
    seconds: float = 0.0
    """How long the reply took, or was waited for."""
    beside: tuple[int, ...] = ()
    """The positions of the earlier exchanges that were still in flight when it began."""
    is_unanswered: bool = False
    """The agent stopped waiting, or the trial ended first."""


class _StoredExchange(BaseModel, defer_build=True):
    """A request is stored as its change from the one before, or a long history would be stored many times."""

    role: str
    same_start: int
    same_end: int
    between: str
    reply: str | None
    server: str = ""
    seconds: float = Field(0.0, ge=0, allow_inf_nan=False)
    beside: tuple[int, ...] = ()
    is_unanswered: bool = False


class _Version(BaseModel, defer_build=True):
    tape_version: int


class TapeFile(_Version):
    exchanges: list[_StoredExchange]
    """In the order in which they began."""
    index: int | None = None
    """What the agent saw as `trial.index`."""
    calls: list[str] = []
    """A line for each tool call."""

    @classmethod
    def of(cls, exchanges: Iterable[Exchange], index: int | None = None, calls: Iterable[str] = ()) -> Self:
        stored, before = [], ""
        for each in exchanges:
            request = (fields := each._asdict()).pop("request")
            start = shared_start(before, request)
            end = shared_start(before[start:][::-1], request[start:][::-1])
            between = request[start : len(request) - end]
            stored.append(_StoredExchange(same_start=start, same_end=end, between=between, **fields))
            before = request
        return cls(tape_version=TAPE_VERSION, exchanges=stored, index=index, calls=list(calls))

    def whole_exchanges(self) -> list[Exchange]:
        exchanges, request = [], ""
        for each in self.exchanges:
            request = request[: each.same_start] + each.between + request[len(request) - each.same_end :]
            rest = {name: getattr(each, name) for name in Exchange._fields if name != "request"}
            exchanges.append(Exchange(request=request, **rest))
        return exchanges

    @property
    def lacks_a_reply(self) -> bool:
        return any(each.reply is None and not each.is_unanswered for each in self.exchanges)


def read_tape(bundle: Bundle) -> TapeFile | None:
    """None if it was not recorded. Raises `BundleError`."""
    if TAPE_FILE not in bundle.manifest.checksums:
        return None
    return parse_tape(f"{bundle.shown_path}: {TAPE_FILE}", bundle.read(TAPE_FILE))


def parse_tape(name: str, content: bytes) -> TapeFile:
    if (version := parse(_Version, name, content).tape_version) > TAPE_VERSION:
        raise BundleError(f"{name}: tape_version {version} needs a newer tooltrace-pytest")
    return parse(TapeFile, name, content)


def shared_start(one: str, other: str) -> int:
    """How many characters both start with."""
    return bisect_left(range(1, len(one) + 1), True, key=lambda length: not other.startswith(one[:length]))
