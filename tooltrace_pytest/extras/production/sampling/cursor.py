"""`online-cursor.json`: how far each log has been read, and under which policy. Its size is bounded."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.production.sampling.policy import Policy, Stratum
from tooltrace_pytest.results.bundles.store import replace_file

CURSOR_FILE = "online-cursor.json"
CURSOR_VERSION = 2
"""ToolTrace Bench's, which lists every id that it has seen, counts as the first."""
_MAX_POSITIONS = 8


class LogPosition(BaseModel):
    """The place reached in one log, under whatever name it now has."""

    offset: int = 0
    line: int = 1
    ending: str = ""
    """A digest of the `ending_bytes` just before the offset."""
    ending_bytes: int = 0
    inode: int = 0
    modified_ns: int = 0
    exhausted: str | None = None
    """The size and time of a rotated file that has been read to its end."""


class PendingOutput(BaseModel):
    """Kept lines that may not all have reached the output."""

    out: str
    inode: int
    offset: int
    lines: str


class Window(BaseModel):
    """A stretch of the traffic that was sampled in one way."""

    number: int
    started_at: str
    policy: Policy
    framework_version: str
    strata: dict[str, Stratum] = {}


class Cursor(BaseModel):
    cursor_version: int = CURSOR_VERSION
    policy_fingerprint: str | None = None
    window: Window | None = None
    marks: dict[str, LogPosition] = {}
    """By a digest of each log's first trace."""
    settled_ns: int | None = None
    """A rotated log that has no position, and has not changed since this time, is not to be read."""
    live: str | None = None
    """The key in `marks` of the log that was last being written."""
    pending: PendingOutput | None = None
    seen: list[str] = []
    """From a cursor of the first version, until one pass has ended."""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            stored: Any = json.loads(path.read_bytes())
            if "cursor_version" not in stored:
                return cls(policy_fingerprint=stored.get("policy_fingerprint"), seen=[*map(str, stored["seen"])])
            if stored["cursor_version"] > CURSOR_VERSION:
                raise UsageError(f"{path}: cursor_version {stored['cursor_version']} needs a newer tooltrace-pytest")
            return cls.model_validate(stored)
        except FileNotFoundError:
            return None
        except (ValidationError, ValueError, LookupError, TypeError, AttributeError):
            raise UsageError(f"{path} is damaged. Without it, the whole source would be sampled again") from None

    def write(self, path: Path) -> None:
        replace_file(path, [self.model_dump_json(indent=2).encode(), b"\n"])

    def forget_old_positions(self) -> None:
        by_age = sorted(self.marks, key=lambda key: (key == self.live, self.marks[key].modified_ns))
        for key in by_age[:-_MAX_POSITIONS]:
            self.settled_ns = max(self.settled_ns or 0, self.marks.pop(key).modified_ns)
