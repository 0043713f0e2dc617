"""A converted task as a file: proven to load before it is written, and never over another file unasked."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from tooltrace_pytest.api.errors import TaskError, cannot_write
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.scorers import pytest_tooltrace_scorers
from tooltrace_pytest.builtin.tools import pytest_tooltrace_tools
from tooltrace_pytest.bundles.records import Refusal
from tooltrace_pytest.bundles.task_file import as_yaml
from tooltrace_pytest.engine.tools.registered import RegisteredTool, adapt_tool
from tooltrace_pytest.engine.typed_functions import TypedFunction
from tooltrace_pytest.tasks.loader import load_task


class Proofreader:
    """Loads tasks as `validate` does, knowing the built-in names, so that no conftest has to run."""

    def __init__(self, scratch: Path) -> None:
        self._file = scratch / "task.yaml"

    @cached_property
    def scorers(self) -> dict[str, TypedFunction]:
        return {each.__name__: TypedFunction(each.__name__, each, ScoreContext) for each in pytest_tooltrace_scorers()}

    @cached_property
    def tools(self) -> dict[str, RegisteredTool]:
        named = {getattr(each, "name", each.__name__): each for each in pytest_tooltrace_tools()}
        return {name: adapt_tool(name, tool) for name, tool in named.items()}

    def scorer_parameters(self, name: str) -> type[BaseModel]:
        return self.scorers[name].parameters

    def tool_parameters(self, name: str) -> type[BaseModel] | None:
        return self.tools[name].parameters if name in self.tools else None

    def checked(self, fields: dict[str, Any]) -> tuple[TaskDefinition, bytes]:
        try:
            json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise Refusal("it holds NaN, an infinite number or half a Unicode character") from None
        self._file.unlink(missing_ok=True)
        self._file.write_bytes(content := as_yaml(fields))
        try:
            return load_task(self._file, self, "task").task, content
        except TaskError as error:
            raise Refusal(f"it makes no valid task: {str(error).splitlines()[0].partition(': ')[2]}") from None


def write_task(file: Path, content: bytes, *, force: bool) -> Literal["new", "replaced", "unchanged"]:
    try:
        if was_there := os.path.lexists(file):
            if file.is_file() and not file.is_symlink() and file.read_bytes() == content:
                return "unchanged"
            if not force:
                raise Refusal(f"{file} exists and differs; --force replaces it")
        file.parent.mkdir(parents=True, exist_ok=True)
        # Whole or not at all, and in a link's place, not through it.
        partial = file.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(file, error) from None
    return "replaced" if was_there else "new"
