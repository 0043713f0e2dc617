"""Lining up the calls of two trials of one task, which may have had different inputs."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple, Self

from tooltrace_pytest.api.results import ScoredAssertion
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.bundles.normalize import task_revision
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.steps import Call, calls_of

Relation = Literal["same", "own values", "differs"]

_WORD = re.compile(r"\d+\.\d+\b|\w+(?:-\w+)*")
_ESCAPE = re.compile(r"\\[ntr]")
# It holds the reference solution, which no agent sees and which a right agent need not follow.
_METADATA = re.compile(r"^metadata:.*?(?=^\w|\Z)", re.M | re.S)
_HEARD = {"task_start": ("prompt", "case", "drawn"), "user_turn": ("reply",), "model_input": ("message", "system")}
_OWN = "\0"
_LONGEST_ALIGNED = 1000


def words_of(value: object) -> set[str]:
    """Its words, numbers, dates and ids."""
    return set(_WORD.findall(_ESCAPE.sub(" ", as_text(value))))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


@dataclass(frozen=True, slots=True, eq=False)
class MadeCall:
    index: int
    tool: str
    args: Mapping[str, str]
    words: Mapping[str, set[str]]
    """Of each argument."""
    status: str
    is_injected: bool
    exact: Hashable
    """Equal for calls of one tool with equal arguments."""

    @classmethod
    def of(cls, index: int, call: Call) -> Self:
        given = call.args if isinstance(call.args, dict) else {"arguments": call.args}
        args, data = {name: as_text(value) for name, value in sorted(given.items())}, call.outcome.data
        words = {name: words_of(text) for name, text in args.items()}
        is_injected = isinstance(data, dict) and bool(data.get("injected"))
        tool, texts = as_text(call.tool), frozenset(name for name in given if isinstance(given[name], str))
        exact = tool, texts, tuple(args.items())
        return cls(index, tool, args, words, as_text(call.outcome.status), is_injected, exact)

    @property
    def all_words(self) -> set[str]:
        return set().union(*self.words.values())


@dataclass(eq=False)
class Conduct:
    """What a trial did, and what it had to go on."""

    calls: list[MadeCall]
    known_from: dict[str, int]
    """Each word of its task and of what it was told, with the first call that could have used it."""
    inputs: str = ""
    """Equal for trials that met the same task, drawn values included."""
    answer: str | None = None
    missed: Sequence[ScoredAssertion] = ()
    was_cut_short: bool = False
    """By a crash or a limit, which explains whatever it left undone."""
    alignments: "dict[Conduct, tuple[Pair, ...]]" = field(default_factory=dict, init=False, repr=False)
    """With each pass that it has been set beside."""

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        result, task = bundle.result, bundle.read("task.yaml").decode(errors="replace")
        conduct = cls.of_events(bundle.events, _METADATA.sub("", task))
        conduct.inputs = result.drawn_fingerprint or task_revision(result)
        conduct.answer = result.final_output
        conduct.missed = [each for each in bundle.scoring.each_assertion() if each.score != 1]
        conduct.was_cut_short = result.finish_reason not in ("finished", None)
        return conduct

    @classmethod
    def of_events(cls, events: Sequence[TraceEvent], task: str = "") -> Self:
        calls = [call for call, _ in calls_of(events)]
        heard: list[tuple[int, object]] = [(0, task)]
        heard += [(at + 1, [call.outcome.output, call.outcome.error]) for at, call in enumerate(calls)]
        made = 0
        for event in events:
            made += event.type == "tool_request"
            heard += [(made, event.payload.get(key, "")) for key in _HEARD.get(event.type, ())]
        latest_first = sorted(heard, key=lambda pair: -pair[0])
        known_from = {word: at for at, text in latest_first for word in words_of(text)}
        return cls([MadeCall.of(at, call) for at, call in enumerate(calls)], known_from)

    def knew(self, word: str, call: MadeCall) -> bool:
        return self.known_from.get(word, len(self.calls)) <= call.index


class Shapes:
    """Calls with each trial's own values blanked out: those that it was told, and another of them was not."""

    def __init__(self, trials: Sequence[Conduct]) -> None:
        self.shared = set(trials[0].known_from).intersection(*(each.known_from for each in trials[1:]))
        self._args = {call: self._blanked(call, trial) for trial in trials for call in trial.calls}

    def _blanked(self, call: MadeCall, trial: Conduct) -> dict[str, str]:
        own = {word for word in call.all_words - self.shared if trial.knew(word, call)}
        return {
            name: _WORD.sub(lambda word: _OWN if word[0] in own else word[0], text) if own & call.words[name] else text
            for name, text in call.args.items()
        }

    def args(self, call: MadeCall) -> Mapping[str, str]:
        return self._args[call]

    def of(self, call: MadeCall) -> Hashable:
        return call.tool, *self._args[call].items()


class Pair(NamedTuple):
    """Either call may be absent."""

    passing: int | None
    failing: int | None
    relation: Relation


def aligned(passing: Conduct, failing: Conduct) -> tuple[Pair, ...]:
    """Calls that differ only in their own values are lined up first, then calls of one tool, then the rest."""
    if passing not in failing.alignments:
        failing.alignments[passing] = _align(passing, failing)
    return failing.alignments[passing]


def _align(passing: Conduct, failing: Conduct) -> tuple[Pair, ...]:
    shapes = Shapes([passing, failing]) if passing.inputs == failing.inputs else None

    def relation(one: MadeCall | None, other: MadeCall | None) -> Relation:
        if not (one and other) or one.status != other.status:
            return "differs"
        return "same" if one.exact == other.exact else "own values" if is_alike(one, other) else "differs"

    def is_alike(one: MadeCall, other: MadeCall) -> bool:
        """A value that the trials share may still be each one's own draw, as a small number often is."""
        if (one.tool, one.args.keys()) != (other.tool, other.args.keys()):
            return False
        if shapes:
            return shapes.of(one) == shapes.of(other) and one.args != other.args
        ones, others = one.all_words, other.all_words
        return all(passing.knew(word, one) for word in ones - others) and all(
            failing.knew(word, other) for word in others - ones
        )

    keys: list[Callable[[MadeCall], Hashable]] = [lambda call: call.tool]
    if shapes:
        keys.insert(0, shapes.of)
    is_long = max(len(passing.calls), len(failing.calls)) > _LONGEST_ALIGNED
    pairs = _matched(passing.calls, failing.calls, [] if is_long else keys)
    return tuple(
        Pair(one.index if one else None, other.index if other else None, relation(one, other)) for one, other in pairs
    )


def _matched(
    left: Sequence[MadeCall], right: Sequence[MadeCall], keys: Sequence[Callable[[MadeCall], Hashable]]
) -> Iterator[tuple[MadeCall | None, MadeCall | None]]:
    if not (keys and left and right):
        yield from zip_longest(left, right)
        return
    ones, others = list(map(keys[0], left)), list(map(keys[0], right))
    start = next((at for at, (one, other) in enumerate(zip(ones, others, strict=False)) if one != other), None)
    start = min(len(left), len(right)) if start is None else start
    yield from zip(left[:start], right[:start], strict=True)
    left, right = left[start:], right[start:]
    for kind, *ends in SequenceMatcher(None, ones[start:], others[start:], autojunk=False).get_opcodes():
        yield from _matched(left[ends[0] : ends[1]], right[ends[2] : ends[3]], [] if kind == "equal" else keys[1:])
