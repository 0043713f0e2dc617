"""A workspace's policy and quotas, its audit log, and how long it keeps things."""

import json
from typing import Annotated

from pydantic import BaseModel, Field, StrictBool
from sqlalchemy import delete, select

from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.audit_and_events import audit_log, record
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.history import remove_sweeps
from tooltrace_pytest.extras.server.quotas import Quota, quota_of
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import AuditLog, Input, Policy, QuotaLimits, Timestamp, from_now
from tooltrace_pytest.extras.server.tables import Approval, Delivery, Event, Experiment, Sweep

router = guarded_router()


class Rules(BaseModel):
    workspace_id: str
    policy: Policy
    quota: Quota


class RuleChange(Input):
    """Only the keys that are given change."""

    policy: Policy = Policy()
    quota_limits: QuotaLimits = QuotaLimits()


class Retention(Input):
    days: Annotated[int, Field(ge=0, le=36_500)]
    dry_run: StrictBool = False


class Removed(BaseModel):
    experiments: int
    sweeps: int
    approvals: int
    deliveries: int
    events: int


class Removal(BaseModel):
    before: Timestamp
    dry_run: bool
    removed: Removed


def _rules(scope: Scope) -> Rules:
    return Rules(workspace_id=scope.workspace.id, policy=Policy(**scope.workspace.policy), quota=quota_of(scope))


@router.get("/policies", **needs(Right.READ))
def get_policies(caller: Caller) -> Rules:
    with caller.reading() as scope:
        return _rules(scope)


@router.patch("/policies", **needs(Right.ADMINISTER))
def change_policies(change: RuleChange, caller: Caller) -> Rules:
    given = change.model_dump(exclude_unset=True)
    with caller.changing() as scope:
        for part, values in given.items():
            setattr(scope.workspace, part, getattr(scope.workspace, part) | values)
        record(scope, "policy.changed", scope.workspace.id, json.dumps(given))
        return _rules(scope)


@router.get("/audit", **needs(Right.AUDIT))
def get_audit_log(caller: Caller, paging: Pagination) -> AuditLog:
    """Newest first."""
    with caller.reading() as scope:
        return audit_log(scope, paging.limit, paging.offset)


@router.post("/retention", **needs(Right.ADMINISTER))
def apply_retention(retention: Retention, caller: Caller, server: Server) -> Removal:
    """Removes what has been over for so many days. Never the audit log, users or baselines."""
    before = from_now(days=-retention.days)
    old = {
        Experiment: Experiment.finished_at < before,
        Sweep: Sweep.created_at < before,
        Approval: Approval.decided_at < before,
        Delivery: (Delivery.created_at < before) & (Delivery.status != "pending"),
        Event: Event.at < before,
    }
    with caller.changing() as scope:
        session = scope.session
        removed = {table.__tablename__: session.query(table).where(is_old).count() for table, is_old in old.items()}
        if not retention.dry_run:
            server.results.remove(scope, *session.scalars(select(Experiment.folder).where(old[Experiment])))
            remove_sweeps(scope, server.results, old.pop(Sweep))
            for table, is_old in old.items():
                session.execute(delete(table).where(is_old))
            record(scope, "retention.applied", scope.workspace.id, f"before {before}: {json.dumps(removed)}")
    return Removal(before=before, dry_run=retention.dry_run, removed=Removed(**removed))
