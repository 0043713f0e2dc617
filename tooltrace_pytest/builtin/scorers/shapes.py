"""Patterns that describe tool calls."""

import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field

from tooltrace_pytest.api.scorers import CannotCheck
from tooltrace_pytest.api.states import ABSENT
from tooltrace_pytest.api.text import misspelling_of
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.builtin.scorers.json_values import shown
from tooltrace_pytest.builtin.scorers.matchers import AS_READ, MATCHER_KEYS, Difference, Expected, is_matcher
from tooltrace_pytest.builtin.scorers.params import Params

TYPES: dict[str, Callable[[Any], bool]] = {
    "string": lambda value: isinstance(value, str),
    "number": lambda value: isinstance(value, int | float) and not isinstance(value, bool),
    "integer": lambda value: TYPES["number"](value) and value % 1 == 0,
    "boolean": lambda value: isinstance(value, bool),
    "array": lambda value: isinstance(value, list),
    "object": lambda value: isinstance(value, dict),
}
_PATH_NAME_ENDINGS = ("path", "file", "filename", "file_name", "dir", "directory", "folder")


class CallShape(Params):
    """What a call must look like. A part that is left out matches anything."""

    tool: str | None = None
    args: dict[str, Expected] | list[str] = Field(default_factory=list)
    """Names that must be present, or names with a constraint each."""
    forbidden_args: list[str] = Field(default_factory=list)

    def matches(self, call: RecordedCall) -> bool:
        return self.tool in (None, call.tool) and next(self.differences(call), None) is None

    def differences(self, call: RecordedCall) -> Iterator[Difference]:
        """In the call's arguments."""
        for name in self.args:
            constraint = self.args[name] if isinstance(self.args, dict) else ABSENT
            if name not in call.args:
                yield Difference((name,), "any value" if constraint is ABSENT else shown(constraint), shown(ABSENT))
            elif constraint is not ABSENT:
                yield from _unmet(name, call.args[name], constraint)
        for name in self.forbidden_args:
            if name in call.args:
                yield Difference((name,), shown(ABSENT), shown(call.args[name]))

    def __str__(self) -> str:
        arguments = _arguments(self.args) if isinstance(self.args, dict) else self.args
        parts = [*arguments, *(f"no {name}" for name in self.forbidden_args)]
        return f"{self.tool or 'any tool'}({', '.join(parts) or '…'})"


def described(call: RecordedCall) -> str:
    try:
        return f"{call.tool}({', '.join(_arguments(call.args))})"
    except CannotCheck:  # An ingested trace may lack them.
        return f"{call.tool}(…)"


def plain_path(path: str) -> str:
    """One spelling for `x`, `./x` and `a/../x`."""
    return posixpath.normpath(path) if path else path


def plain_argument(name: str, value: Any) -> Any:
    return plain_path(value) if isinstance(value, str) and name.lower().endswith(_PATH_NAME_ENDINGS) else value


def _arguments(args: dict[str, Any]) -> list[str]:
    return [f"{name}={shown(value)}" for name, value in args.items()]


def _unmet(name: str, value: Any, constraint: Any) -> Iterator[Difference]:
    word, literals = None, [constraint]
    match constraint:
        case str(given) if given in TYPES:
            word, literals = given, []
        case {"type": str(given), **rest} if given in TYPES and rest.keys() <= {"equals"}:
            word, literals = given, list(rest.values())
    if word and not TYPES[word](value):
        yield Difference((name,), f"any {word}", shown(value))
    for literal in literals:
        yield from AS_READ.differences(_with_plain_paths(name, literal), plain_argument(name, value), (name,))


def _with_plain_paths(name: str, expected: Any) -> Any:
    match expected:
        case {"$one_of": list(choices)}:
            return {"$one_of": [_with_plain_paths(name, each) for each in choices]}
        case {"$exactly": literal}:
            return {"$exactly": plain_argument(name, literal)}
    return plain_argument(name, expected)


def refuse_near_constraints(shapes: list[CallShape]) -> list[CallShape]:
    """A misspelt constraint is data that no call equals, so a shape that forbids it would forbid nothing."""
    for name, given in (each for shape in shapes if isinstance(shape.args, dict) for each in shape.args.items()):
        if not isinstance(given, dict) or not given or is_matcher(given):
            continue
        names_a_type = any(isinstance(each, str) and each in TYPES for each in given.values())
        meant = [misspelling_of(key, {"type", "equals"} if names_a_type else MATCHER_KEYS) for key in given]
        if all(meant) and meant != list(given):
            raise ValueError(
                f"{name}: did you mean {' and '.join(map(str, meant))}? If it is data, put it under $exactly"
            )
    return shapes
