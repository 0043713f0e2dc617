"""What each role may do."""

from enum import StrEnum
from typing import Literal

Role = Literal["viewer", "auditor", "runner", "service_account", "task_author", "reviewer", "admin"]


class Right(StrEnum):
    OPEN = "open"
    """Needs no token."""
    READ = "read"
    AUDIT = "audit"
    RUN = "run"
    AUTHOR = "author"
    REVIEW = "review"
    ADMINISTER = "administer"


_READING = frozenset({Right.READ})
_RUNNING = _READING | {Right.RUN}
RIGHTS: dict[Role, frozenset[Right]] = {
    "viewer": _READING,
    "auditor": _READING | {Right.AUDIT},
    "runner": _RUNNING,
    "service_account": _RUNNING,
    "task_author": _RUNNING | {Right.AUTHOR},
    "reviewer": _RUNNING | {Right.REVIEW},
    "admin": frozenset(Right),
}
