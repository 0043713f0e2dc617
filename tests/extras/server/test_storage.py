"""Migrations, the frozen samples, and moving a workspace. Never edit a sample: add one for a new version."""

import io
import json
import sqlite3
import tarfile
import tomllib
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect

from tests.extras.server.support import BASELINE, SAMPLES, SWEEP_ID, archive_of, fill, running, sweep_files
from tests.surface.test_samples import leaves
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.extras.server.config import Config, read_config
from tooltrace_pytest.extras.server.database import database_url, open_database
from tooltrace_pytest.extras.server.server_commands import add_admin, data_folder_lock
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


def statements_in(file):
    return file.read_text().split(";\n")[:-1]


def restored(config, statements):
    config.data.mkdir()
    with (engine := create_engine(database_url(config))).begin() as connection:
        for statement in statements:
            connection.connection.cursor().execute(statement)
    engine.dispose()
    return config


def test_the_sweeps_of_the_first_release_regain_the_verdicts_that_their_files_hold(new_config):
    """That release's own server stored these rows and files. Each label is what became of its sweep."""
    schema = [each for each in statements_in(FROZEN / "database.sql") if "INSERT" not in each or "alembic" in each]
    config = restored(new_config(), [*schema, *statements_in(SAMPLES / "server-0.1.0/rows.sql")])
    with running(config) as server:  # Its files are not back yet.
        assert server.admin("support").page("/").text.count("its files hold no verdict") == 4
    with tarfile.open(SAMPLES / "server-0.1.0/results.tar.gz") as results:
        results.extractall(config.data, filter="data")
    with running(config) as server:
        admin = server.admin("support")
        sweeps = {each["label"]: each for each in admin.listed("sweeps")}
        found = {name: (each["verdict"] or {}).get("status") for name, each in sweeps.items()}
        assert found == {"plain": None, "regressed": "red", "undecided": "undecided", "green": "green"}
        assert "against the baseline, success_rate: regressed" in sweeps["regressed"]["problems"]
        assert [rate["passed"] for each in sweeps.values() for rate in each["rates"]] == [1, 2, 0, 6]
        history = admin.page("/").text
        assert ("green · sample:agent · large" in history, history.count("Its tasks")) == (True, 4)
        assert "demo/answer passing" in admin.page("/tasks").text
        assert [each["status"] for each in admin.listed("approvals")] == ["pending", "approved", "superseded"]
        assert admin.get("audit")["chain_verified"]
        assert server.sql("SELECT id FROM sweeps WHERE NOT is_indexed") == []


def test_the_frozen_database_opens_with_all_that_it_held(new_config):
    config = restored(new_config(), statements_in(FROZEN / "database.sql"))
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


def test_server_admin_does_not_migrate_the_database_of_an_older_server_that_runs(tmp_path):
    (file := tmp_path / "tooltrace-server.toml").touch()
    config = restored(read_config(file), statements_in(FROZEN / "database.sql"))
    with data_folder_lock(config), pytest.raises(UsageError, match="stop it, since its database must be upgraded"):
        add_admin(file, "support", "root")
    with closing(sqlite3.connect(config.data / "server.db")) as database:
        assert database.execute("SELECT version_num FROM alembic_version").fetchall() == [("0001",)]
    add_admin(file, "support", "root")
    with data_folder_lock(config):  # Now nothing must change, so a running server is no obstacle.
        assert add_admin(file, "support", "root").role == "admin"


def test_the_data_folder_of_the_second_schema_opens_with_its_history_and_replies(tmp_path):
    with tarfile.open(SAMPLES / "server-0.2.0/data.tar.gz") as data:
        data.extractall(tmp_path, filter="data")
    with running(Config(data=tmp_path / "data")) as server:
        admin = server.admin("support")
        assert_has_the_models_schema(server.services.database.engine)
        assert admin.get("audit")["chain_verified"]
        assert [each["verdict"]["status"] for each in admin.listed("sweeps")] == ["green"]
        assert "reused its baseline's replies" in admin.page("/").text
        assert "demo/answer passing" in admin.page("/tasks").text
        sent = admin.send("GET", "baseline-archives/main").body
    with tarfile.open(fileobj=io.BytesIO(sent)) as now, tarfile.open(SAMPLES / "server-0.2.0/baseline.tar.gz") as then:
        assert now.getnames() == then.getnames() == ["baseline.json", "baseline.replies.jsonl.gz"]
        assert now.extractfile(now.getnames()[1]).read() == then.extractfile(then.getnames()[1]).read()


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


def test_an_imported_request_that_was_superseded_cannot_be_decided(admin):
    [request] = (export := frozen_export())["approvals"]
    request.update(superseded_by="apr-newer", payload={})
    admin.ok("POST", "import", export)
    assert admin.send("POST", f"approvals/{request['request_id']}/decide", {"approve": True}).status == 409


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
