"""A workspace's records as one JSON document, to keep or to take to another server."""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, field_validator

from tooltrace_pytest.extras.server import publishing
from tooltrace_pytest.extras.server.access_control import Caller, Server, guarded_router, needs
from tooltrace_pytest.extras.server.audit_and_events import all_audit_entries, audit, first_broken_entry, record
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.history import add_sweep
from tooltrace_pytest.extras.server.name_rules import Name
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import (
    UNFINISHED,
    ApprovalView,
    AuditView,
    BaselineView,
    Ending,
    ExperimentView,
    Policy,
    QuotaLimits,
    SweepView,
    Timestamp,
    UserView,
)
from tooltrace_pytest.extras.server.tables import Approval, Baseline, Experiment, RowWithId, Sweep, User
from tooltrace_pytest.host.facts import timestamp

MAX_IMPORT_BYTES = 2**26
router = guarded_router()


class EndedExperiment(ExperimentView):
    status: Ending
    finished_at: Timestamp


class DecidedApproval(ApprovalView):
    status: Literal["approved", "rejected"]

    @field_validator("status", mode="before")
    @classmethod
    def _superseded_as_rejected(cls, status: object) -> object:
        return "rejected" if status == "superseded" else status


class WholeBaseline(BaselineView):
    content: str


class Export(BaseModel):
    """Holds no token, and nothing unfinished: importing it lets nobody in and starts nothing."""

    export_version: Literal[1]
    workspace_id: Name
    exported_at: Timestamp
    policy: Policy
    quota_limits: QuotaLimits
    users: list[UserView]
    experiments: list[EndedExperiment]
    sweeps: list[SweepView]
    baselines: list[WholeBaseline]
    approvals: list[DecidedApproval]
    audit: list[AuditView]
    audit_head: str


class Added(BaseModel):
    users: int
    experiments: int
    sweeps: int
    baselines: int
    approvals: int


class Imported(BaseModel):
    added: Added


@router.get("/export", **needs(Right.ADMINISTER))
def export_workspace(caller: Caller) -> Export:
    with caller.changing() as scope:
        audit(scope, "workspace.exported", scope.workspace.id)
    with caller.reading() as scope:
        return Export(
            export_version=1,
            workspace_id=scope.workspace.id,
            exported_at=timestamp(),
            policy=Policy(**scope.workspace.policy),
            quota_limits=QuotaLimits(**scope.workspace.quota_limits),
            users=UserView.each(scope.newest(User)),
            experiments=EndedExperiment.each(scope.newest(Experiment, Experiment.status.not_in(UNFINISHED))),
            sweeps=SweepView.each(scope.newest(Sweep)),
            baselines=WholeBaseline.each(scope.newest(Baseline)),
            approvals=DecidedApproval.each(scope.newest(Approval, Approval.status != "pending")),
            audit=AuditView.each(all_audit_entries(scope)),
            audit_head=scope.workspace.audit_head,
        )


@router.post("/import", **needs(Right.ADMINISTER, max_json_bytes=MAX_IMPORT_BYTES))
def import_workspace(export: Export, caller: Caller, server: Server) -> Imported:
    """Into the caller's workspace. It takes the policy and quotas, and adds the records whose ids are new."""
    if broken_at := first_broken_entry(export.workspace_id, export.audit, export.audit_head):
        raise ApiError(400, f"the export's audit chain is broken at entry {broken_at}")
    baselines = [publishing.from_file(each.name, each.content.encode(), server.results) for each in export.baselines]
    for baseline, stored in zip(baselines, export.baselines, strict=True):
        baseline.created_by, baseline.created_at = stored.created_by, stored.created_at
    rows: dict[str, Sequence[RowWithId]] = {
        "users": [User(**each.model_dump(exclude={"token_expires_at"})) for each in export.users],
        "experiments": [Experiment(**each.model_dump()) for each in export.experiments],
        "sweeps": [Sweep(**each.model_dump(exclude={"has_files"})) for each in export.sweeps],
        "baselines": baselines,
        "approvals": [
            Approval(id=each.request_id, **each.model_dump(exclude={"request_id"})) for each in export.approvals
        ],
    }
    with caller.changing() as scope:
        scope.workspace.policy = export.policy.model_dump()
        scope.workspace.quota_limits = export.quota_limits.model_dump()
        added = {kind: sum(_add_if_new(scope, row) for row in each) for kind, each in rows.items()}
        detail = f"{json.dumps(added)}, with audit head {export.audit_head}"
        record(scope, "workspace.imported", export.workspace_id, detail)
    return Imported(added=Added(**added))


def _add_if_new(scope: Scope, row: RowWithId) -> bool:
    if scope.find(type(row), row.id):
        return False
    if isinstance(row, Approval) and row.superseded_by:
        row.status = "superseded"
    if isinstance(row, Sweep):
        add_sweep(scope, row)
    else:
        scope.add(row)
    return True
