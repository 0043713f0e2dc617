"""The task that a test marked `tooltrace` stands for."""

import hashlib
import inspect
import json
import re
import textwrap
from collections.abc import Mapping, Set
from functools import cache
from pathlib import PurePath
from typing import Any

import pytest
from pydantic import TypeAdapter, ValidationError

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.python_tasks import TEST_PASSED
from tooltrace_pytest.api.tasks import TaskDefinition, TaskInputs
from tooltrace_pytest.api.text import did_you_mean, first_problem
from tooltrace_pytest.pytest_plugin.settings import Runs
from tooltrace_pytest.tasks.case_faults import case_faults
from tooltrace_pytest.tasks.datasets import Case
from tooltrace_pytest.tasks.variants import with_faults

# No limit of ours should end a test that passed before it was marked.
_DEFAULTS = {"category": "python", "timeout_seconds": 600, "max_steps": 1000}
_KEYS = {*TaskDefinition.model_fields, "runs"} - {"family", "cases", "workspace_dir", "audit", "schema_version"}
_LONGEST_PACK, _LONGEST_NAME = 30, 49


def task_of(item: pytest.Function) -> tuple[TaskDefinition, int | None]:
    """The task, and its own number of trials. The marker that is closest to the test wins."""
    given: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("tooltrace"))):
        if marker.args:
            raise TaskError("the tooltrace marker takes keywords alone, such as runs=10")
        given |= marker.kwargs
    for key in sorted(given.keys() - _KEYS):
        raise TaskError(f"the tooltrace marker has no {key!r}{did_you_mean(key, _KEYS)}")
    runs, parameters = given.pop("runs", None), getattr(getattr(item, "callspec", None), "params", {})
    about = {"source": _source(inspect.unwrap(item.function)), "parameters": _stable(parameters)}
    try:
        task = TaskDefinition.model_validate(
            {
                **_DEFAULTS,
                "objective": inspect.getdoc(item.function) or item.originalname,
                **given,
                "id": _task_id(item, given.get("id")),
                "assertions": [{"type": TEST_PASSED, "description": "the test passes"}, *given.get("assertions", ())],
                "metadata": {**given.get("metadata", {}), "python_test": about},
            }
        )
    except ValidationError as failure:
        raise TaskError(f"the tooltrace marker: {first_problem(failure.errors())}") from None
    rows = {name: row for name, row in parameters.items() if isinstance(row, Case)}
    task = with_faults(task, [each for row in rows.values() for each in case_faults(row)])
    cells = {f"{name}." * (len(rows) > 1) + column: row[column] for name, row in rows.items() for column in row}
    task.filled_from(
        TaskInputs(case=cells | {name: _stable(parameters[name]) for name in parameters if name not in rows})
    )
    try:
        return task, runs if runs is None else _runs().validate_python(runs)
    except ValidationError as failure:
        raise TaskError(f"the tooltrace marker: runs: {first_problem(failure.errors())}") from None


@cache
def _runs() -> TypeAdapter[int]:
    return TypeAdapter(Runs)


def _task_id(item: pytest.Function, chosen: str | None) -> str:
    """From the node id alone, so that no other test's coming or going can change it."""
    file, _, name = item.nodeid.partition("::")
    name, _, parameters = name.partition("[")
    pack, _, name = (
        chosen or f"{file.removesuffix('.py').replace('/', '.')}/{name.replace('::', '.')}".lower()
    ).partition("/")
    name += f"-{parameters[:-1]}" if parameters else ""
    return f"{_slug(pack, _LONGEST_PACK)}/{_slug(name, _LONGEST_NAME)}"


def _slug(text: str, longest: int) -> str:
    """A hash stands for whatever an id cannot hold."""
    plain = re.sub(r"[^a-z0-9._-]+", "-", text.lower()).lstrip("._-")
    if plain == text and len(plain) <= longest:
        return plain
    return f"{plain[: longest - 9].rstrip('-')}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}".lstrip(
        "-"
    )


@cache
def _source(function: Any) -> str:
    """Without the decorators, so that another `runs` is no edit of the task."""
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        return ""
    return source[found.start() :] if (found := re.search(r"(?m)^(async )?def ", source)) else source


def _stable(value: object, depth: int = 0) -> object:
    """As data that is alike in every process. An object's `repr` may hold its address, so it is only named."""
    value = value.content() if isinstance(value, Case) else value
    if depth < 20 and isinstance(value, Mapping):
        return {str(_stable(key, depth + 1)): _stable(each, depth + 1) for key, each in value.items()}
    if depth < 20 and isinstance(value, list | tuple | Set):
        members = [_stable(each, depth + 1) for each in value]
        return sorted(members, key=json.dumps) if isinstance(value, Set) else members
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float | bytes):
        return repr(value)
    if isinstance(value, PurePath):
        return value.name
    return value if value is None or type(value) in (int, bool) else type(value).__name__
