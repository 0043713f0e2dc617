"""The events that go out on the event stream and by webhook."""

from typing import Literal

from pydantic import AliasChoices, Field

from tooltrace_pytest.extras.server.schemas import Timestamp, View

EventType = Literal[
    "experiment.queued",
    "experiment.started",
    "experiment.progress",
    "experiment.cancelling",
    "experiment.completed",
    "experiment.failed",
    "experiment.cancelled",
    "sweep.uploaded",
    "sweep.removed",
    "baseline.published",
    "baseline.removed",
    "approval.requested",
    "approval.reviewed",
    "approval.approved",
    "approval.rejected",
    "approval.superseded",
    "user.added",
    "user.removed",
    "auditor.granted",
    "token.issued",
    "webhook.added",
    "webhook.removed",
    "policy.changed",
    "retention.applied",
    "workspace.imported",
]


class EventView(View):
    type: EventType
    id: str = Field(validation_alias=AliasChoices("id", "subject"), description="Of the thing that it happened to.")
    at: Timestamp


class WebhookPayload(EventView):
    webhook_version: Literal[1] = 1
    workspace_id: str
    seq: int
