"""Requests that reviewers advise on and an admin decides."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool

from tooltrace_pytest.extras.server import publishing
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.publishing import PUBLISH, Draft
from tooltrace_pytest.extras.server.quotas import require_quota
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.schemas import Input, Review
from tooltrace_pytest.extras.server.tables import Approval, Baseline, new_id
from tooltrace_pytest.host.facts import timestamp

ADD_TASK = "add_task"


class Advice(Input):
    recommend: StrictBool
    comment: Annotated[str, Field(max_length=10_000)] = ""


class Publication(BaseModel):
    name: str
    status: Literal["published", "pending"]
    request_id: str | None = None
    """The approval that a pending one waits for."""


def create_request(scope: Scope, action: str, payload: dict[str, Any]) -> Approval:
    scope.add(approval := Approval(id=new_id("apr"), action=action, payload=payload, created_by=scope.actor))
    record(scope, "approval.requested", approval.id, action)
    return approval


def publish_or_request(scope: Scope, results: ResultStore, draft: Draft) -> Publication:
    """Publishes the baseline, or requests approval if the policy requires it."""
    baseline, name = draft.baseline, draft.baseline.id
    baseline.replies, baseline.replies_bytes = None, 0
    if draft.replies:
        require_quota(scope, storage_bytes=(size := draft.replies.stat().st_size))
        baseline.replies, baseline.replies_bytes = publishing.store_replies(results, draft.replies), size
    if not scope.workspace.policy["publication_requires_approval"]:
        _supersede(scope, results, pending_requests(scope, name), None)
        publishing.publish(scope, results, baseline, scope.actor)
        return Publication(name=name, status="published")
    approval = create_request(scope, PUBLISH, publishing.proposal_of(baseline).model_dump())
    approval.baseline = baseline.content
    approval.replies, approval.replies_bytes = baseline.replies, baseline.replies_bytes
    return Publication(name=name, status="pending", request_id=approval.id)


def pending_requests(scope: Scope, name: str) -> list[Approval]:
    """The pending requests to publish a baseline of this name, newest first."""
    pending = scope.newest(Approval, Approval.action == PUBLISH, Approval.status == "pending")
    return [each for each in pending if each.payload["name"] == name]


def published_baseline(scope: Scope, name: str) -> Baseline:
    """Raises 404 if there is none, saying whether a request for it is pending or was rejected."""
    if baseline := scope.find(Baseline, name):
        return baseline
    for approval in pending_requests(scope, name)[:1]:
        raise ApiError(404, f"the baseline {name!r} is waiting for an admin's approval, as the request {approval.id}")
    of_name = (Approval.action == PUBLISH) & (Approval.payload["name"].as_string() == name)
    for approval in scope.newest(Approval, of_name, limit=1):
        if approval.status == "rejected":
            raise ApiError(404, f"there is no baseline {name!r}: {approval.decided_by} rejected it")
    raise ApiError(404, f"there is no baseline {name!r}{publishing.similar_name_hint(scope, name)}")


def review(scope: Scope, request_id: str, advice: Advice) -> Approval:
    approval = _pending(scope, request_id)
    others = [each for each in approval.reviews if each["reviewer"] != scope.actor]
    approval.reviews = [*others, Review(reviewer=scope.actor, at=timestamp(), **advice.model_dump()).model_dump()]
    record(scope, "approval.reviewed", approval.id, "for" if advice.recommend else "against")
    return approval


def decide(scope: Scope, results: ResultStore, request_id: str, approve: bool) -> Approval:
    """Approving a baseline supersedes the older requests for its name, which could otherwise replace it."""
    approval = _pending(scope, request_id)
    record(scope, "approval.approved" if approve else "approval.rejected", approval.id, approval.action)
    if approve and approval.baseline:
        baseline = publishing.from_file(approval.payload["name"], approval.baseline.encode(), results)
        baseline.replies, baseline.replies_bytes, approval.replies = approval.replies, approval.replies_bytes, None
        publishing.publish(scope, results, baseline, approval.created_by)
        older = [each for each in pending_requests(scope, baseline.id) if each.created_at < approval.created_at]
        _supersede(scope, results, older, approval.id)
    _close(scope, results, approval, "approved" if approve else "rejected")
    return approval


def _pending(scope: Scope, request_id: str) -> Approval:
    if (approval := scope.get(Approval, request_id)).status == "superseded":
        raise ApiError(409, "the request was superseded: a newer baseline of its name is published")
    if approval.status != "pending":
        raise ApiError(409, f"the request was already {approval.status}")
    return approval


def _supersede(scope: Scope, results: ResultStore, older: Sequence[Approval], by: str | None) -> None:
    for approval in older:
        approval.superseded_by = by
        _close(scope, results, approval, "superseded")
        record(scope, "approval.superseded", approval.id, f"by {by or 'one that needed no approval'}")


def _close(scope: Scope, results: ResultStore, approval: Approval, status: str) -> None:
    results.remove(scope, approval.replies)
    approval.status, approval.decided_by, approval.decided_at = status, scope.actor, timestamp()
    approval.baseline, approval.replies, approval.replies_bytes = None, None, 0
