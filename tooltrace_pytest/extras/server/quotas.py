"""A workspace's quotas. They are charged under its lock, in the transaction that stores the experiment or sweep."""

from pydantic import BaseModel
from sqlalchemy import func, select

from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.schemas import QuotaLimits
from tooltrace_pytest.extras.server.tables import Approval, Baseline, Sweep
from tooltrace_pytest.host.facts import timestamp


class Allowed(QuotaLimits):
    runs_per_day: int


class Used(BaseModel):
    runs: int
    runs_per_day: int
    storage_bytes: int


class Quota(BaseModel):
    limits: Allowed
    used: Used


def quota_of(scope: Scope) -> Quota:
    workspace, sizes = scope.workspace, (Sweep.bytes, Baseline.replies_bytes, Approval.replies_bytes)
    return Quota(
        limits=Allowed(**workspace.quota_limits, runs_per_day=workspace.policy["max_runs_per_day"]),
        used=Used(
            runs=workspace.runs_used,
            runs_per_day=workspace.runs_that_day if workspace.day == _today() else 0,
            storage_bytes=sum(scope.session.scalar(select(func.sum(size))) or 0 for size in sizes),
        ),
    )


def require_quota(scope: Scope, **wanted: int) -> Quota:
    quota = quota_of(scope)
    for name, amount in wanted.items():
        used, limit = getattr(quota.used, name), getattr(quota.limits, name)
        if limit is not None and used + amount > limit:
            text = f"{used:,} of {limit:,} are used, and this needs {amount:,}"
            raise ApiError(429, f"over the {name} quota: {text}", quota=name)
    return quota


def charge_runs(scope: Scope, trials: int) -> None:
    """Counts the trials, or raises 429. The results' size is not known yet, so storage need only have some room."""
    require_quota(scope, runs=trials, runs_per_day=trials, storage_bytes=1)
    count_runs(scope, trials)


def count_runs(scope: Scope, trials: int) -> None:
    """Adds them to the quotas' use, whether or not they fit."""
    workspace, today = scope.workspace, _today()
    workspace.runs_used += trials
    workspace.day, workspace.runs_that_day = today, (workspace.runs_that_day if workspace.day == today else 0) + trials


def _today() -> str:
    return timestamp()[:10]
