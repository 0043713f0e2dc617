"""The history's rows, used forms, baselines' replies and superseded requests.

The sweeps' own files are read afterwards, by `history.index_older_sweeps`.
"""

import hashlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _create(table: str, keys: list[str], *columns: sa.Column[Any], of_a_sweep: bool = False) -> None:
    cascade = sa.ForeignKeyConstraint(
        ["workspace_id", "sweep_id"], ["sweeps.workspace_id", "sweeps.id"], f"fk_{table}_sweeps", ondelete="CASCADE"
    )
    op.create_table(
        table,
        *map(_text, ["workspace_id", *keys]),
        *columns,
        *[cascade] * of_a_sweep,
        sa.ForeignKeyConstraint(["workspace_id"], ["workspaces.id"], name=f"fk_{table}_workspaces"),
        sa.PrimaryKeyConstraint("workspace_id", *keys, name=f"pk_{table}"),
    )


def _text(name: str, nullable: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), nullable=nullable)


def upgrade() -> None:
    op.add_column("sweeps", sa.Column("verdict", sa.JSON()))
    op.add_column("sweeps", _text("commit_id", nullable=True))
    op.add_column("sweeps", sa.Column("is_indexed", sa.Boolean(), nullable=False, server_default=sa.false()))
    for table in ("baselines", "approvals"):
        op.add_column(table, _text("replies", nullable=True))
        op.add_column(table, sa.Column("replies_bytes", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("approvals", _text("superseded_by", nullable=True))

    _create("used_forms", ["id"], _text("created_at"), _text("location"), _text("salt"))
    _create("series", ["id"], _text("label"), _text("agent"), _text("model", nullable=True), _text("last_ran_at"))
    _create(
        "points",
        ["sweep_id", "series_id"],
        _text("ran_at"),
        _text("commit_id", nullable=True),
        sa.Column("has_files", sa.Boolean(), nullable=False),
        sa.Column("rate", sa.JSON(), nullable=False),
        of_a_sweep=True,
    )
    _create(
        "task_points",
        ["sweep_id", "series_id", "task_id"],
        _text("ran_at"),
        _text("fingerprint"),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("planned", "n", "passed")),
        sa.Column("cost_per_trial", sa.Double()),
        of_a_sweep=True,
    )
    for table in ("used_forms", "experiments", "sweeps"):
        op.create_index(f"ix_{table}_by_age", table, ["workspace_id", "created_at"])
    op.create_index("ix_series_by_age", "series", ["workspace_id", "last_ran_at"])
    op.create_index("ix_points_by_series", "points", ["workspace_id", "series_id", "ran_at"])
    op.create_index(
        "ix_task_points_by_task", "task_points", ["workspace_id", "series_id", "task_id", "ran_at", "passed"]
    )

    op.execute("DELETE FROM sign_ins")  # Their users were told that the browser could change nothing.
    _supersede_older_requests(op.get_bind())


def _supersede_older_requests(connection: sa.Connection) -> None:
    """Those that wait though a newer baseline of their name is published."""
    asked = sa.text(
        "SELECT workspace_id, id, status, created_at, payload FROM approvals WHERE action = 'publish_baseline'"
        " ORDER BY created_at"
    )
    requests = connection.execute(asked.columns(payload=sa.JSON)).all()
    supersede = sa.text(
        "UPDATE approvals SET status = 'superseded', baseline = NULL, superseded_by = :newer, decided_at = :at"
        " WHERE workspace_id = :workspace AND id = :id"
    )
    for current in connection.execute(sa.text("SELECT workspace_id, id, created_at, content FROM baselines")).all():
        own = [each for each in requests if (each.workspace_id, each.payload.get("name")) == current[:2]]
        digest = hashlib.sha256(current.content.encode()).hexdigest()
        sources = [each for each in own if each.status == "approved" and each.payload.get("sha256") == digest]
        newer, asked_at = (sources[-1].id, sources[-1].created_at) if sources else (None, current.created_at)
        for each in own:
            if each.status == "pending" and each.created_at < asked_at:
                values = {"newer": newer, "at": current.created_at, "workspace": each.workspace_id, "id": each.id}
                connection.execute(supersede, values)
