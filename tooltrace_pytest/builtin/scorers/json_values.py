"""Reading and showing JSON."""

import json
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator

from tooltrace_pytest.api.states import ABSENT
from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.builtin.scorers.outcomes import UncheckableOutput, excerpt
from tooltrace_pytest.builtin.scorers.reading import read_text

MAX_DEPTH = 100


def _as_json(value: Any) -> Any:
    """YAML also has dates, and numbers as keys. JSON would hold both as text."""
    return json.loads(json.dumps(value, allow_nan=False, default=str))


Json = Annotated[Any, AfterValidator(_as_json)]


def read_json(files: Workspace, path: str) -> Any:
    text = read_text(files, path)
    try:
        return parse_json(text)
    except ValueError as error:
        raise UncheckableOutput(f"{path} cannot be read as JSON", expected="valid JSON", found=str(error)) from None


def parse_json(text: str) -> Any:
    """Raises `ValueError` unless it is standard JSON, and shallow enough for any check to recurse through."""
    with suppress(RecursionError):
        if _is_shallow(document := STRICT_JSON.decode(text)):
            return document
    raise ValueError(f"more than {MAX_DEPTH} levels of nesting")


def _is_shallow(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return True
        level = [inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)]
    return False


def canonical(value: Any) -> str:
    """JSON text that is the same for equal values."""
    return json.dumps(_with_whole_numbers(value), sort_keys=True, ensure_ascii=False)


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def shown(value: Any) -> str:
    if value is ABSENT:
        return "no such key"
    try:
        return excerpt(json.dumps(value, ensure_ascii=False, default=repr, skipkeys=True))
    except (RecursionError, ValueError):  # A call's arguments have no limit on depth or digits.
        return "a value too large to show"


def dotted(pointer: str | None) -> tuple[str, ...]:
    path = (pointer or "").strip("/")
    return tuple(path.split(".")) if path else ()


def at(keys: tuple[str, ...]) -> str:
    return f" at {'.'.join(keys)}" if keys else ""
