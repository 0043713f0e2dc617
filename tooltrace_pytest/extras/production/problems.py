"""Collecting the unusable records of a file while the rest are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.text import first_problem, one_line
from tooltrace_pytest.results.bundles.records import Refusal, read_records
from tooltrace_pytest.results.bundles.redaction import Redactor

_MOST_LISTED = 100


class Problem(BaseModel):
    file: str
    line: int | None
    """None in a binary file."""
    problem: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.problem}"


class Problems(BaseModel):
    count: int = 0
    first: list[Problem] = []

    def add(self, file: Path, line: int | None, problem: str) -> None:
        self.count += 1
        if len(self.first) < _MOST_LISTED:
            self.first.append(Problem(file=str(file), line=line, problem=one_line(Redactor().text(problem), 300)))

    @contextmanager
    def catching(self, file: Path, line: int | None, part: str = "") -> Iterator[None]:
        """If the block refuses the record, or the named part of it, note that and go on."""
        try:
            yield
        except (Refusal, ValidationError, RecursionError) as error:
            self.add(file, line, ": ".join(filter(None, (part, _reason(error)))))

    def valid_records(self, file: Path) -> Iterator[tuple[int, Any]]:
        """The line and content of each record that is valid JSON. The others are noted."""
        for record in read_records(file):
            if record.problem:
                self.add(file, record.line, record.problem)
            else:
                yield record.line, record.content

    def no_trace_error(self, source: Path, remark: str = "") -> TaskError:
        return TaskError("\n".join([f"{source} holds no trace that can be read{remark}", *list(self.lines())[:5]]))

    def lines(self) -> Iterator[str]:
        yield from dict.fromkeys(map(str, self.first))  # A list on one line may hold many records.
        if self.count > len(self.first):
            yield f"and {self.count - len(self.first):,} more bad records"

    def exit_code(self) -> int:
        return TaskError.exit_code if self.count else 0


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return first_problem(error.errors())
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
