"""Whether a request is the recorded one, apart from values that are new in every run; and if not, where it differs."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from tooltrace_pytest.api.results import Divergence
from tooltrace_pytest.results.bundles.tapes import shared_start

KINDS = {
    "uuid": r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b",
    "time": r"(?:\d{4}-\d\d-\d\d[T ])?(?<![\d:])\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?(?!\d)",
    "date": r"\d{4}-\d\d-\d\d",
    "epoch": r"\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b",
    "hex": r"(?<![0-9a-zA-Z])[0-9a-f]{7,}(?![0-9a-zA-Z])",
    "tempfile": r"(?<=/)tmp[a-z0-9_]{8}\b",
}
"""What a user can declare by name."""
OF_GIT = ("hex", r"\b\w{3} \w{3} \d\d? \d\d:\d\d:\d\d \d{4} [+-]\d{4}")
"""A new commit has the time in its date, and so in its hash."""
_ALWAYS = (
    r"(?<![\w.-])(?:/[\w.-]+)*?/pytest-of-[^/\s]+/pytest-\d+(?:/popen-gw\d+)?",
    r"\b(?:passed|failed|errors?|skipped|deselected|warnings?|ran|tests?) in \d+\.\d+s",
    r" at 0x[0-9a-f]{9,}>",
)
_WORD = re.compile(r"\w[\w.:+-]*\w")
_SHORTEST_CARRIED = 4
_AROUND = 400

Values = list[tuple[str, str]]


def patterns_of(declared: Sequence[str]) -> list[re.Pattern[str]]:
    """Raises `re.error`. The user's own come first, and `time` before the `date` that it may start with."""
    own = [each for each in declared if each not in KINDS]
    return [re.compile(each) for each in (*own, *_ALWAYS, *(KINDS[name] for name in KINDS if name in declared))]


class Request:
    """A request's text, as its JSON values."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def values(self) -> Values:
        try:
            return list(_values("", json.loads(self.text)))
        except (ValueError, RecursionError):
            return [("the text", self.text)]


class Matcher:
    def __init__(self, declared: Sequence[str]) -> None:
        self._declared = declared
        self._patterns = patterns_of(declared)

    def renamed(self, recorded: Request, asked: Request) -> dict[str, str] | None:
        """Each varying value of the recorded request, with what it is now. None if they differ in anything else."""
        if len(recorded.values) != len(asked.values):
            return None
        renamed: dict[str, str] = {}
        for (old_path, old), (path, new) in zip(recorded.values, asked.values, strict=True):
            if (old_path, old) != (path, new):
                (old_rest, olds), (rest, news) = self._masked(old), self._masked(new)
                if (old_path, old_rest) != (path, rest) or len(olds) != len(news):
                    return None
                for was, now in zip(olds, news, strict=True):
                    words = zip(_WORD.findall(was), _WORD.findall(now), strict=False)
                    renamed = dict([(was, now), *words]) | renamed
        return {was: now for was, now in renamed.items() if was != now and len(was) >= _SHORTEST_CARRIED}

    def masked(self, text: str) -> str:
        return self._masked(text)[0]

    def divergence(self, role: str, number: int, candidates: Sequence[Request], asked: Request) -> Divergence:
        """From the recorded request that agrees with it for longest."""
        if not candidates:
            return Divergence(role=role, request=number, where="", recorded=None, now=None)
        recorded = max(candidates, key=lambda each: shared_start(each.text, asked.text))
        where, was, now = self._first_difference(recorded, asked)
        start = max(0, shared_start(was or "", now or "") - _AROUND)
        was, now = (text and text[start : start + 2 * _AROUND] for text in (was, now))
        return Divergence(
            role=role, request=number, where=where, recorded=was, now=now, varies=self._kinds(recorded, asked)
        )

    def _first_difference(self, recorded: Request, asked: Request) -> tuple[str, str | None, str | None]:
        old_paths, new_paths = ({path for path, _ in each.values} for each in (recorded, asked))
        for old, new in zip_longest(recorded.values, asked.values):
            if old and new and old[0] == new[0]:
                if old != new and self.masked(old[1]) != self.masked(new[1]):
                    return old[0], old[1], new[1]
            elif old and new and new[0] in old_paths and old[0] in new_paths:
                return "the order of its keys", old[0], new[0]
            elif new and new[0] not in old_paths:
                return new[0], None, new[1]
            else:
                path, value = old or new
                return path, value, None
        return "the text", recorded.text, asked.text

    def _kinds(self, recorded: Request, asked: Request) -> str | None:
        """The fewest that would make the two match."""

        def match(kinds: Sequence[str]) -> bool:
            return Matcher([*self._declared, *kinds]).renamed(recorded, asked) is not None

        if not match(kinds := list(KINDS)):
            return None
        for kind in reversed(KINDS):
            if match(fewer := [each for each in kinds if each != kind]):
                kinds = fewer
        return " ".join(kinds) or None

    def _masked(self, text: str) -> tuple[str, list[str]]:
        found: list[str] = []

        def mask(match: re.Match[str]) -> str:
            found.append(match[0])
            return "\0" * bool(match[0])

        for pattern in self._patterns:
            text = pattern.sub(mask, text)
        return text, [each for each in found if each]


def with_todays_values(reply: str, renamed: dict[str, str]) -> str:
    """A reply that repeats an id or a time from its request must repeat today's."""
    if not (present := sorted((each for each in renamed if each in reply), key=len, reverse=True)):
        return reply
    # The reply is JSON, so a new value must need no escape, and an old one may follow an escaped line end.
    plain = [each for each in present if json.dumps(renamed[each])[1:-1] == renamed[each]] or ["\0"]
    alone = rf"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?=\W))(?:{'|'.join(map(re.escape, plain))})(?![0-9A-Za-z])"
    return re.sub(alone, lambda found: renamed.get(found[0], found[0]), reply)


def _values(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _values(f"{path}.{key}".removeprefix("."), each)
    elif isinstance(value, list) and value:
        for position, each in enumerate(value):
            yield from _values(f"{path}[{position}]", each)
    else:
        yield path or "the text", value if isinstance(value, str) else json.dumps(value)
