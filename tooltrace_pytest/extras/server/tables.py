"""The database's schema. A change here needs a migration in `migrations/versions`."""

import secrets
from typing import Any

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, ForeignKeyConstraint, Index, MetaData, Text, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from tooltrace_pytest.extras.server.rights import Role
from tooltrace_pytest.host.facts import timestamp


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(8)}"


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(referred_table_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {str: Text, int: BigInteger, dict[str, Any]: JSON, list[Any]: JSON}  # noqa: RUF012


class Workspace(Base):
    """Its row is the lock that each change to the workspace holds."""

    __tablename__ = "workspaces"
    id: Mapped[str] = mapped_column(primary_key=True)
    policy: Mapped[dict[str, Any]]
    quota_limits: Mapped[dict[str, Any]]
    runs_used: Mapped[int] = mapped_column(default=0)
    day: Mapped[str] = mapped_column(default="")
    runs_that_day: Mapped[int] = mapped_column(default=0)
    last_event: Mapped[int] = mapped_column(default=0)
    audit_length: Mapped[int] = mapped_column(default=0)
    audit_head: Mapped[str] = mapped_column(default="")


class WorkspaceRow(Base):
    """A row that belongs to a workspace. A `Scope` sees only its own workspace's."""

    __abstract__ = True
    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), primary_key=True, sort_order=-2)


class RowWithId(WorkspaceRow):
    __abstract__ = True
    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-1)
    created_at: Mapped[str] = mapped_column(default=timestamp)


class User(RowWithId):
    __tablename__ = "users"
    role: Mapped[Role] = mapped_column(Text)
    token_hash: Mapped[str | None] = mapped_column(unique=True)
    token_expires_at: Mapped[str | None]


class SignIn(RowWithId):
    """A browser's session, whose id is its cookie's hash. It ends with the token that was used to sign in."""

    __tablename__ = "sign_ins"
    token_hash: Mapped[str]
    expires_at: Mapped[str]


class UsedForm(RowWithId):
    """A form that has been acted on. Sending it again only leads to the same page."""

    __tablename__ = "used_forms"
    __table_args__ = (Index("ix_used_forms_by_age", "workspace_id", "created_at"),)
    location: Mapped[str]
    salt: Mapped[str]
    """A token that the form issued is derived from this and the browser's cookie, which is not stored."""


class Experiment(RowWithId):
    __tablename__ = "experiments"
    __table_args__ = (Index("ix_experiments_by_age", "workspace_id", "created_at"),)
    status: Mapped[str] = mapped_column(index=True)
    order: Mapped[dict[str, Any]] = mapped_column("ordered")
    progress: Mapped[dict[str, Any]]
    folder: Mapped[str | None]
    sweep_id: Mapped[str | None]
    error: Mapped[str | None]
    created_by: Mapped[str]
    finished_at: Mapped[str | None]


class Sweep(RowWithId):
    __tablename__ = "sweeps"
    __table_args__ = (Index("ix_sweeps_by_age", "workspace_id", "created_at"),)
    label: Mapped[str]
    rates: Mapped[list[Any]]
    problems: Mapped[list[Any]]
    folder: Mapped[str | None]
    """None if only its figures were imported."""
    bytes: Mapped[int] = mapped_column(default=0)
    ran_at: Mapped[str]
    created_by: Mapped[str]
    verdict: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    commit: Mapped[str | None] = mapped_column("commit_id")
    is_indexed: Mapped[bool] = mapped_column(server_default=false())
    """False for one that release 0.1.0 stored, until its files have been read for the history."""

    @property
    def has_files(self) -> bool:
        return self.folder is not None


class Series(WorkspaceRow):
    """The sweeps of one label, agent and model, whose rates are comparable."""

    __tablename__ = "series"
    __table_args__ = (Index("ix_series_by_age", "workspace_id", "last_ran_at"),)
    id: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str]
    agent: Mapped[str]
    model: Mapped[str | None]
    last_ran_at: Mapped[str]


def _sweep_foreign_key() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["workspace_id", "sweep_id"], ["sweeps.workspace_id", "sweeps.id"], ondelete="CASCADE")


class Point(WorkspaceRow):
    """One agent's part of a sweep. It repeats what the history shows, so that a page need not read the sweep."""

    __tablename__ = "points"
    __table_args__ = (_sweep_foreign_key(), Index("ix_points_by_series", "workspace_id", "series_id", "ran_at"))
    sweep_id: Mapped[str] = mapped_column(primary_key=True)
    series_id: Mapped[str] = mapped_column(primary_key=True)
    ran_at: Mapped[str]
    commit: Mapped[str | None] = mapped_column("commit_id")
    has_files: Mapped[bool]
    rate: Mapped[dict[str, Any]]


class TaskPoint(WorkspaceRow):
    """One task's part of a point."""

    __tablename__ = "task_points"
    __table_args__ = (
        _sweep_foreign_key(),
        Index("ix_task_points_by_task", "workspace_id", "series_id", "task_id", "ran_at", "passed"),
    )
    sweep_id: Mapped[str] = mapped_column(primary_key=True)
    series_id: Mapped[str] = mapped_column(primary_key=True)
    task_id: Mapped[str] = mapped_column(primary_key=True)
    ran_at: Mapped[str]
    fingerprint: Mapped[str]
    planned: Mapped[int]
    n: Mapped[int]
    passed: Mapped[int]
    cost_per_trial: Mapped[float | None] = mapped_column(Double)


class RowWithReplies(RowWithId):
    __abstract__ = True
    replies: Mapped[str | None]
    """The folder, among the results, of a baseline's recorded replies."""
    replies_bytes: Mapped[int] = mapped_column(server_default="0")

    @property
    def has_replies(self) -> bool:
        return self.replies is not None


class Baseline(RowWithReplies):
    __tablename__ = "baselines"
    agent: Mapped[str]
    tasks: Mapped[int]
    runs: Mapped[int]
    content: Mapped[str] = mapped_column(deferred=True)
    created_by: Mapped[str]


class Approval(RowWithReplies):
    __tablename__ = "approvals"
    action: Mapped[str]
    payload: Mapped[dict[str, Any]]
    baseline: Mapped[str | None] = mapped_column(deferred=True)
    """The file that approving it publishes."""
    status: Mapped[str] = mapped_column(default="pending")
    reviews: Mapped[list[Any]] = mapped_column(default=list)
    created_by: Mapped[str]
    decided_by: Mapped[str | None]
    decided_at: Mapped[str | None]
    superseded_by: Mapped[str | None]


class Webhook(RowWithId):
    """A subscription. Its id is the name of one of the operator's targets."""

    __tablename__ = "webhooks"
    events: Mapped[list[Any]]


class Delivery(RowWithId):
    __tablename__ = "deliveries"
    __table_args__ = (
        ForeignKeyConstraint(
            ["workspace_id", "webhook_id"], ["webhooks.workspace_id", "webhooks.id"], ondelete="CASCADE"
        ),
    )
    webhook_id: Mapped[str]
    body: Mapped[str]
    status: Mapped[str] = mapped_column(default="pending", index=True)
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[str] = mapped_column(default=timestamp)
    last_answer: Mapped[str | None]


class Event(WorkspaceRow):
    __tablename__ = "events"
    seq: Mapped[int] = mapped_column(primary_key=True)
    type: Mapped[str]
    subject: Mapped[str]
    at: Mapped[str]


class AuditEntry(WorkspaceRow):
    __tablename__ = "audit_entries"
    seq: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[str]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]
    previous_hash: Mapped[str]
    hash: Mapped[str]
