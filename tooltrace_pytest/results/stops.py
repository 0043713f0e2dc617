"""Why a sweep ended early."""

from typing import Literal

from pydantic import BaseModel

from tooltrace_pytest.api.errors import ToolTraceError, error_with_code

StopReason = Literal["interrupted", "maxfail", "budget", "decided", "fatal"]


class Stop(BaseModel):
    """Why a sweep ended early."""

    reason: StopReason
    message: str
    exit_code: int = 5

    @property
    def is_unplanned(self) -> bool:
        """Not a budget, a gate or `-x` doing what it was asked to."""
        return self.reason in ("fatal", "interrupted")

    def as_error(self) -> ToolTraceError:
        return error_with_code(self.exit_code, self.message)
