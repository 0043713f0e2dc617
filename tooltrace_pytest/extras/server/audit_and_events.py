"""The audit log, events and webhook deliveries. Each is a row, committed with the change that it records."""

import hashlib
import json
from collections.abc import Iterable
from fnmatch import fnmatchcase

from sqlalchemy import select

from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.event_types import EventType, WebhookPayload
from tooltrace_pytest.extras.server.schemas import AuditLog, AuditView
from tooltrace_pytest.extras.server.tables import AuditEntry, Delivery, Event, Webhook, new_id
from tooltrace_pytest.host.facts import timestamp


def record(scope: Scope, action: EventType, subject: str, detail: str = "") -> None:
    """Add an audit entry and emit an event."""
    audit(scope, action, subject, detail)
    emit_event(scope, action, subject)


def audit(scope: Scope, action: str, subject: str, detail: str = "") -> None:
    workspace = scope.workspace
    workspace.audit_length += 1
    entry = AuditEntry(
        seq=workspace.audit_length,
        at=timestamp(),
        actor=scope.actor,
        action=action,
        subject=subject,
        detail=detail,
        previous_hash=workspace.audit_head,
    )
    entry.hash = workspace.audit_head = _hash(workspace.id, entry)
    scope.add(entry)


def emit_event(scope: Scope, kind: EventType, subject: str) -> None:
    """Numbered under the workspace's lock, so a reader who has seen one event has seen all before it."""
    scope.workspace.last_event += 1
    scope.add(event := Event(seq=scope.workspace.last_event, type=kind, subject=subject, at=timestamp()))
    body = json.dumps(WebhookPayload.model_validate(event).model_dump())
    for webhook in scope.newest(Webhook):
        if any(fnmatchcase(kind, pattern) for pattern in webhook.events):
            scope.add(Delivery(id=new_id("dlv"), webhook_id=webhook.id, body=body))


def audit_log(scope: Scope, limit: int, offset: int) -> AuditLog:
    """Newest first."""
    head = scope.workspace.audit_head
    broken_at = first_broken_entry(scope.workspace.id, all_audit_entries(scope), head)
    newest = select(AuditEntry).order_by(AuditEntry.seq.desc()).limit(limit).offset(offset)
    entries = AuditView.each(scope.session.scalars(newest))
    return AuditLog(entries=entries, limit=limit, chain_verified=not broken_at, broken_at=broken_at, head=head)


def all_audit_entries(scope: Scope) -> Iterable[AuditEntry]:
    return scope.session.scalars(select(AuditEntry).order_by(AuditEntry.seq).execution_options(yield_per=1000))


def first_broken_entry(workspace_id: str, entries: Iterable[AuditEntry | AuditView], head: str) -> int | None:
    """The number of the first entry that is missing or not as it was written, given the newest one's hash."""
    previous, length, broken = "", 0, None
    for length, entry in enumerate(entries, 1):
        if (entry.seq, entry.previous_hash, entry.hash) != (length, previous, _hash(workspace_id, entry)):
            broken = broken or length
        previous = entry.hash
    return broken or (None if previous == head else length + 1)


def _hash(workspace_id: str, entry: AuditEntry | AuditView) -> str:
    text = [entry.seq, entry.at, entry.actor, entry.action, entry.subject, entry.detail]
    return hashlib.sha256(json.dumps([entry.previous_hash, workspace_id, *text]).encode()).hexdigest()
