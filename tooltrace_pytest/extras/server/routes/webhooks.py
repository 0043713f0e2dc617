"""Subscribing the operator's webhook targets to a workspace's events."""

from fnmatch import fnmatchcase
from typing import Annotated, get_args

from fastapi import APIRouter, Header, Response
from pydantic import AfterValidator, BaseModel, Field, Json

from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.config import offered
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.event_types import EventType, WebhookPayload
from tooltrace_pytest.extras.server.name_rules import Name
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import DeliveryStatus, Input, ShortText, Timestamp, View
from tooltrace_pytest.extras.server.tables import Delivery, Webhook

router = guarded_router()
outgoing = APIRouter()
"""Only describes the call that the server makes."""


def _matches_an_event_type(pattern: str) -> str:
    if not any(fnmatchcase(kind, pattern) for kind in get_args(EventType)):
        raise ValueError(f"no type of event matches {pattern!r}{did_you_mean(pattern, get_args(EventType))}")
    return pattern


class Subscription(Input):
    id: Name = Field(description="One of the operator's targets.")
    events: list[Annotated[ShortText, AfterValidator(_matches_an_event_type)]] = Field(
        ["*"], min_length=1, max_length=50
    )


class WebhookView(View):
    id: str
    events: list[str]
    created_at: Timestamp


class DeliveryView(View):
    id: str
    body: Json[WebhookPayload]
    status: DeliveryStatus
    attempts: int
    last_answer: str | None
    created_at: Timestamp


class Webhooks(BaseModel):
    webhooks: list[WebhookView]


class Deliveries(BaseModel):
    deliveries: list[DeliveryView]


@outgoing.post(
    "event", operation_id="event", response_class=Response, responses={"default": {"description": "Tried again"}}
)
def event(
    payload: WebhookPayload,
    delivery: Annotated[str, Header(alias="X-ToolTrace-Delivery")],
    timestamp: Annotated[int, Header(alias="X-ToolTrace-Timestamp")],
    signature: Annotated[str, Header(alias="X-ToolTrace-Signature")],
) -> None:
    """The signature is `sha256=` and the hex HMAC of the timestamp, a dot and the body."""


@router.get("/webhooks", **needs(Right.READ))
def list_webhooks(caller: Caller, paging: Pagination) -> Webhooks:
    with caller.reading() as scope:
        return Webhooks(webhooks=WebhookView.each(scope.newest(Webhook, **paging.model_dump())))


@router.post("/webhooks", status_code=201, **needs(Right.ADMINISTER))
def add_webhook(subscription: Subscription, caller: Caller, server: Server) -> WebhookView:
    """`events` are patterns of event types, such as `experiment.*`. They replace the target's earlier ones."""
    if subscription.id not in (targets := offered(server.config.webhooks, caller.user.workspace_id)):
        raise ApiError(400, f"no webhook target matches; this workspace is offered: {', '.join(targets) or 'none'}")
    with caller.changing() as scope:
        record(scope, "webhook.added", subscription.id, " ".join(subscription.events))
        webhook = scope.find(Webhook, subscription.id) or Webhook(id=subscription.id)
        webhook.events = subscription.events
        scope.add(webhook)
        return WebhookView.model_validate(webhook)


@router.get("/webhooks/{webhook_id}/deliveries", **needs(Right.READ))
def list_deliveries(webhook_id: str, caller: Caller, paging: Pagination) -> Deliveries:
    with caller.reading() as scope:
        own = Delivery.webhook_id == scope.get(Webhook, webhook_id).id
        return Deliveries(deliveries=DeliveryView.each(scope.newest(Delivery, own, **paging.model_dump())))


@router.delete("/webhooks/{webhook_id}", status_code=204, **needs(Right.ADMINISTER))
def remove_webhook(webhook_id: str, caller: Caller) -> None:
    with caller.changing() as scope:
        scope.session.delete(scope.get(Webhook, webhook_id))
        record(scope, "webhook.removed", webhook_id)
