"""The API's error responses."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.results.bundles.store import shown_path

QuotaName = Literal["runs", "runs_per_day", "storage_bytes"]


class Error(BaseModel):
    error: str
    violations: list[str] | None = Field(default=None, description="Only when the policy forbids an experiment.")
    quota: QuotaName | None = Field(default=None, description="Only when a quota would be exceeded.")


class ApiError(Exception):
    """Raised anywhere under a route. It rolls the transaction back, and the caller gets an `Error`."""

    audited_as: str | None = None
    """The action under which the audit log keeps this refusal, though the transaction is rolled back."""

    def __init__(self, status: int, error: str, headers: Mapping[str, str] | None = None, **more: Any) -> None:
        super().__init__(error)
        self.status = status
        self.headers = headers
        self.body = Error(error=one_line(error, 1000), **more)


@contextmanager
def as_bad_request(*folders: Path) -> Iterator[None]:
    """Turns an error in the uploaded files in `folders` into a 400 that names none of the server's paths."""
    try:
        yield
    except (ArithmeticError, ValueError) as error:
        raise ApiError(400, f"the results hold figures that cannot be summed up: {error}") from None
    except (BundleError, UsageError) as error:
        text = str(error)
        for spelling in (*map(str, folders), *map(shown_path, folders)):
            text = text.replace(f"{spelling}/", "").replace(spelling, "the upload")
        raise ApiError(400, text) from None
