"""Asking for approval, advising and deciding."""

from pydantic import BaseModel, Field, JsonValue, StrictBool

from tooltrace_pytest.extras.server import approvals
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.approvals import ADD_TASK, Advice, create_request
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import Name
from tooltrace_pytest.extras.server.publishing import PUBLISH
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import ApprovalView, Input, ShortText, TaskProposal
from tooltrace_pytest.extras.server.tables import Approval
from tooltrace_pytest.tasks.document import DocumentError, parse_document

router = guarded_router()


class Asking(Input):
    workspace_id: Name
    action: ShortText
    payload: dict[str, JsonValue] = Field(default={})


class Decision(Input):
    approve: StrictBool


class Approvals(BaseModel):
    approvals: list[ApprovalView]


@router.post("/approvals", status_code=201, **needs(Right.RUN))
def request_approval(asking: Asking, caller: Caller) -> ApprovalView:
    """For an action of your own. The server keeps the decision, and does nothing else with it."""
    with caller.changing(asking.workspace_id) as scope:
        if asking.action in (PUBLISH, ADD_TASK):
            raise ApiError(400, f"the action {asking.action} is asked for through its own route")
        return ApprovalView.model_validate(create_request(scope, asking.action, asking.payload))


@router.post("/task-proposals", status_code=201, **needs(Right.AUTHOR))
def propose_task(proposal: TaskProposal, caller: Caller) -> ApprovalView:
    """Puts a task's file up for review. It runs only if the operator adds it to a pack."""
    try:
        parse_document(proposal.yaml.encode())
    except DocumentError as error:
        raise ApiError(400, f"yaml, line {error.line}: {error}") from None
    with caller.changing() as scope:
        return ApprovalView.model_validate(create_request(scope, ADD_TASK, proposal.model_dump()))


@router.get("/approvals", **needs(Right.READ))
def list_approvals(caller: Caller, paging: Pagination) -> Approvals:
    with caller.reading() as scope:
        return Approvals(approvals=ApprovalView.each(scope.newest(Approval, **paging.model_dump())))


@router.post("/approvals/{request_id}/reviews", status_code=201, **needs(Right.REVIEW))
def review_approval(request_id: str, advice: Advice, caller: Caller) -> ApprovalView:
    """In place of your earlier review of it."""
    with caller.changing() as scope:
        return ApprovalView.model_validate(approvals.review(scope, request_id, advice))


@router.post("/approvals/{request_id}/decide", **needs(Right.ADMINISTER))
def decide_approval(request_id: str, decision: Decision, caller: Caller, server: Server) -> ApprovalView:
    """Approving a baseline supersedes the older requests for its name."""
    with caller.changing() as scope:
        return ApprovalView.model_validate(approvals.decide(scope, server.results, request_id, decision.approve))
