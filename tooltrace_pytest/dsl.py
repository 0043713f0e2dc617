"""Assertions for a task that is written in Python: one builder for each built-in type, under the type's name.

dsl.file_contains("notes.txt", text="done", weight=2, description="the note is there")
"""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.tasks import Assertion
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.builtin.scorers import pytest_tooltrace_scorers
from tooltrace_pytest.engine.typed_functions import TypedFunction

_SCORERS = {each.__name__: TypedFunction(each.__name__, each, ScoreContext) for each in pytest_tooltrace_scorers()}
__all__ = list(_SCORERS)


def __getattr__(kind: str) -> Callable[..., Assertion]:
    if kind not in _SCORERS:
        raise AttributeError(f"there is no built-in assertion type {kind!r}{did_you_mean(kind, _SCORERS)}")
    model = _SCORERS[kind].parameters
    names = [field.alias or name for name, field in model.model_fields.items()]
    spellings = [getattr(field.validation_alias, "choices", ()) for field in model.model_fields.values()]
    known = [*names, *(str(each) for choices in spellings for each in choices)]

    def build(*values: Any, weight: float = 1.0, description: str = "", **named: Any) -> Assertion:
        if len(values) > len(names) or named.keys() & names[: len(values)]:
            raise TaskError(f"{kind} takes each of {', '.join(names)} once, in that order or by name")
        for name in named.keys() - known:
            raise TaskError(f"{kind} has no param {name!r}{did_you_mean(name, known)}")
        params = to_jsonable_python(dict(zip(names, values, strict=False)) | named)
        try:
            model.model_validate(params)
            return Assertion(type=kind, params=params, weight=weight, description=description)
        except ValidationError as failure:
            error = failure.errors()[0]
            raise TaskError(": ".join([kind, *map(str, error["loc"]), error["msg"]])) from None

    build.__name__, build.__doc__ = kind, _SCORERS[kind].function.__doc__
    return build
