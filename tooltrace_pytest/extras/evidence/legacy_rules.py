"""The assertions of release 0.1.0 in today's terms, to confirm the scores that it stored.

It compared text character by character, found a number inside a longer one, and had no matchers.
"""

from typing import Any

from tooltrace_pytest.api.tasks import Assertion
from tooltrace_pytest.builtin.scorers.shapes import TYPES

WHAT_CHANGED = "this release compares text as it reads, matches only whole numbers and reads `$` keys as matchers"
_VALUES = {
    "answer_contains": ("text",),
    "answer_equals": ("expected",),
    "state_equals": ("equals",),
    "api_state": ("equals",),
    "json_equals": ("expected",),
}
_LISTS = {
    "answer_contains": ("all_of", "none_of"),
    "tool_call_match": ("expected",),
    "forbidden_calls": ("calls", "expected"),
}


def with_legacy_rule(assertion: Assertion) -> Assertion | None:
    """The assertion that grades today as this one did in 0.1.0. None if its rule has not changed."""
    kind, params = assertion.type, dict(assertion.params)
    if kind not in _VALUES and kind not in _LISTS:
        return None
    for key in params.keys() & _VALUES.get(kind, ()):
        params[key] = _exactly(params[key])
    for key in params.keys() & _LISTS.get(kind, ()):
        if isinstance(params[key], list):
            params[key] = list(map(_exactly if kind == "answer_contains" else _shape, params[key]))
    params.pop("any_of", None)  # It was an unknown key, and ignored.
    return assertion.model_copy(update={"params": params})


def _exactly(value: Any) -> Any:
    return None if value is None else {"$exactly": value}


def _shape(shape: Any) -> Any:
    if not (isinstance(shape, dict) and isinstance(shape.get("args"), dict)):
        return shape
    return {**shape, "args": {name: _constraint(each) for name, each in shape["args"].items()}}


def _constraint(constraint: Any) -> Any:
    match constraint:
        case str(word) if word in TYPES:
            return constraint
        case {"type": str(word), **rest} if word in TYPES and rest.keys() <= {"equals"}:
            return {"type": word, **{key: _exactly(each) for key, each in rest.items()}}
    return _exactly(constraint)
