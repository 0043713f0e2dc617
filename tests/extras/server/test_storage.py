"""Migrations, the frozen samples, and moving a workspace. Never edit a sample: add one for a new version."""

import json
import tomllib
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect

from tests.extras.server.support import BASELINE, SAMPLES, SWEEP_ID, archive_of, fill, running, sweep_files
from tests.surface.test_samples import leaves
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.extras.server.config import read_config
from tooltrace_pytest.extras.server.database import database_url, open_database
from tooltrace_pytest.extras.server.tables import Base

FROZEN = SAMPLES / "server-v1"
KINDS = ("experiments", "sweeps", "baselines", "approvals")


def frozen_export():
    return json.loads((FROZEN / "export.json").read_text())


def assert_has_the_models_schema(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        for name, table in Base.metadata.tables.items():  # Alembic does not compare these.
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )


def test_the_migrations_give_the_models_schema(server):
    assert_has_the_models_schema(server.services.database.engine)


def test_the_frozen_database_opens_with_all_that_it_held(new_config):
    (config := new_config()).data.mkdir()
    with (engine := create_engine(database_url(config))).begin() as connection:
        for statement in (FROZEN / "database.sql").read_text().split(";\n")[:-1]:
            connection.connection.cursor().execute(statement)
    engine.dispose()
    with running(config) as server:
        assert_has_the_models_schema(server.services.database.engine)
        admin, then = server.admin("support"), frozen_export()
        assert admin.get("audit")["chain_verified"]
        now = admin.get("export")
        assert all(set(leaves(then[kind], "")) <= set(leaves(now[kind], "")) for kind in (*KINDS, "audit", "policy"))
        assert admin.events()[0]["type"] == "token.issued"
        bodies = [each["body"] for each in admin.get("webhooks/chat/deliveries")["deliveries"]]
        assert json.loads((FROZEN / "webhook.json").read_text()) in bodies
        server.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ToolTraceError, match="needs a newer tooltrace-pytest"), closing(open_database(config)):
        pass


def test_the_frozen_config_is_read_whole():
    written = tomllib.loads((file := FROZEN / "tooltrace-server.toml").read_text())
    for table, key in ((written, "data"), (written["packs"]["own"], "path")):
        table[key] = str((FROZEN / table[key]).resolve())
    assert read_config(file).model_dump(mode="json", exclude_unset=True, exclude_none=True) == written


def test_the_frozen_export_imports_once_and_exports_the_same(server, admin):
    then = frozen_export()
    assert admin.ok("POST", "import", then)["added"] == {"users": 1, **dict.fromkeys(KINDS, 1)}
    assert set(admin.ok("POST", "import", then)["added"].values()) == {0}
    assert admin.send("GET", "baselines/only-here").body == BASELINE
    assert {user["id"]: bool(user["token_expires_at"]) for user in admin.listed("users")} == {"root": 1, "only-here": 0}
    assert admin.send("GET", f"sweeps/{SWEEP_ID}/report").status == 404
    now = admin.get("export")
    assert then["audit_head"] in now["audit"][1]["detail"]
    assert {key for key, _ in leaves(then, "")} <= {key for key, _ in leaves(now, "")}
    then["sweeps"][0]["has_files"] = False
    assert all(set(leaves(then[kind], "")) <= set(leaves(now[kind], "")) for kind in (*KINDS, "policy"))
    assert admin.ok("POST", "sweeps", archive_of(sweep_files()))["has_files"]


def test_an_export_holds_no_token_and_nothing_unfinished(admin):
    fill(admin)
    export = admin.get("export")
    assert (export["experiments"], export["approvals"]) == ([], [])
    assert "token_hash" not in str(export)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda export: export.update(export_version=2), "export_version 2 needs a newer"),
        (lambda export: export["audit"][1].update(actor="other"), "audit chain is broken at entry 2"),
        (lambda export: export["experiments"][0].update(status="queued"), "experiments.0.status"),
        (lambda export: export["baselines"][0].update(content="{}"), "neither a baseline"),
        (lambda export: export["sweeps"][0].update(id="../other"), "sweeps.0.id"),
        (lambda export: export["sweeps"][0].update(ran_at="2030-13-01"), "sweeps.0.ran_at"),
    ],
)
def test_a_spoilt_export_imports_nothing(admin, spoil, reason):
    spoil(export := frozen_export())
    status, error = admin.send("POST", "import", export).refusal
    assert (status, reason in error) == (400, True)
    assert len(admin.listed("users")) == 1
