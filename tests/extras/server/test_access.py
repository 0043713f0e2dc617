"""Every route of the API, by every role, from its own workspace and from another."""

import hashlib
import re
from types import SimpleNamespace

import pytest
from sqlalchemy import delete, func, select, update

from tests.extras.server.support import BASELINE, SWEEP_ID, Client, archive_of, fill, running, sweep_files
from tooltrace_pytest.extras.server import rate_limit
from tooltrace_pytest.extras.server.access_control import GuardedPage, GuardedRoute, guarded_router
from tooltrace_pytest.extras.server.tables import Base, Sweep, User

ADMIN = {"admin"}
RUNNERS = {"runner", "service_account", "task_author", "reviewer", "admin"}
MEMBERS = RUNNERS | {"viewer", "auditor"}
ANYONE = MEMBERS | {"cookie", "no token", "unknown token", "expired token", "replaced token", "cookie as token"}

# Written from the manual, not from the routes. Those that change or remove something come after those that need it.
EXPECTED = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /metrics": ANYONE,
    "GET /openapi.json": ANYONE,
    "GET offers": MEMBERS,
    "GET workers": MEMBERS,
    "GET experiments": MEMBERS,
    "GET experiments/{experiment_id}": MEMBERS,
    "GET sweeps": MEMBERS,
    "GET sweeps/{sweep_id}": MEMBERS,
    "GET sweeps/{sweep_id}/report": MEMBERS,
    "GET sweeps/{sweep_id}/archive": MEMBERS,
    "GET baselines": MEMBERS,
    "GET baselines/{name}": MEMBERS,
    "GET baseline-archives/{name}": MEMBERS,
    "GET approvals": MEMBERS,
    "GET users": MEMBERS,
    "GET policies": MEMBERS,
    "GET events": MEMBERS,
    "GET webhooks": MEMBERS,
    "GET webhooks/{webhook_id}/deliveries": MEMBERS,
    "GET audit": {"auditor", "admin"},
    "GET export": ADMIN,
    "POST experiments": RUNNERS,
    "POST experiments/{experiment_id}/cancel": RUNNERS,
    "POST baselines": RUNNERS,
    "PUT baselines/{name}": RUNNERS,
    "PUT baseline-archives/{name}": RUNNERS,
    "POST approvals": RUNNERS,
    "POST task-proposals": {"task_author", "admin"},
    "POST approvals/{request_id}/reviews": {"reviewer", "admin"},
    "POST approvals/{request_id}/decide": ADMIN,
    "POST users": ADMIN,
    "POST auditor-grants": ADMIN,
    "POST users/{user_id}/token": ADMIN,
    "PATCH policies": ADMIN,
    "DELETE users/{user_id}": ADMIN,
    "DELETE baselines/{name}": ADMIN,
    "DELETE webhooks/{webhook_id}": ADMIN,
    "DELETE sweeps/{sweep_id}": ADMIN,
    "POST sweeps": RUNNERS,
    "POST webhooks": ADMIN,
    "POST retention": ADMIN,
    "POST import": ADMIN,
}
# With another workspace's ids, these would reach into it. `PUT` only makes a baseline of that name at home.
NAMING_AN_ID = {route for route in EXPECTED if "{" in route and not route.startswith("PUT")} | {"POST baselines"}
NAMING_THE_WORKSPACE = {"POST experiments", "POST approvals"}


def routes_of(app, pages=False):
    assert all(isinstance(route, GuardedRoute) for route in app.routes)
    routes = [route for route in app.routes if isinstance(route, GuardedPage) == pages]
    return {f"{verb} {each.path_format.removeprefix('/api/v1/')}" for each in routes for verb in each.methods}


def callers_in(server, admin):
    """Each one's headers."""
    tokens = {role: admin.colleague(role).token for role in sorted(MEMBERS)}
    tokens |= {f"{how} token": admin.colleague("admin", how).token for how in ("expired", "replaced")}
    server.sql("UPDATE users SET token_expires_at = '2020-01-01T00:00:00.000000+00:00' WHERE id = 'expired'")
    admin.ok("POST", "users/replaced/token")
    tokens |= {"unknown token": "ttk_" + "0" * 64, "cookie as token": admin.cookie()["Cookie"].partition("=")[2]}
    headers = {who: {"Authorization": f"Bearer {token}"} for who, token in tokens.items()}
    return {"no token": {}, "cookie": admin.cookie(), **headers}


def body_for(route, who, target, export):
    """One that would succeed, so that only access can refuse it."""
    plan = {name: content for name, content in sweep_files().items() if name.startswith("plan-")}
    new_id = who.replace(" ", "-").encode()
    return {
        "POST experiments": target.experiment_request(),
        "POST sweeps": archive_of(
            {f"plan-{new_id.decode()}.json": each.replace(SWEEP_ID.encode(), new_id) for each in plan.values()}
        ),
        "POST baselines": {"name": "next", "sweep_id": SWEEP_ID},
        "PUT baselines/{name}": BASELINE,
        "PUT baseline-archives/{name}": archive_of({"baseline.json": BASELINE}),
        "POST approvals": {"workspace_id": target.workspace, "action": "ship"},
        "POST task-proposals": {"task_pack": "demo", "yaml": "id: demo/new"},
        "POST approvals/{request_id}/reviews": {"recommend": True},
        "POST approvals/{request_id}/decide": {"approve": True},
        "POST users": {"id": "new", "role": "admin"},
        "POST auditor-grants": {"id": "guest"},
        "PATCH policies": {"quota_limits": {"runs": 500}},
        "POST webhooks": {"id": "chat"},
        "POST retention": {"days": 0},
        "POST import": export,
    }.get(route)


def rows_of(server, workspace):
    with server.services.database.unscoped() as session:
        return {
            name: session.execute(
                table.select()
                .where(table.c.get("workspace_id", table.c.get("id")) == workspace)
                .order_by(*table.primary_key)
            ).all()
            for name, table in Base.metadata.tables.items()
        }


def test_the_table_lists_exactly_the_apps_routes(server):
    assert routes_of(server.app) == set(EXPECTED)


def test_a_route_that_declares_no_right_cannot_be_added():
    with pytest.raises(TypeError, match="/api/v1/secrets must declare its right"):
        guarded_router().get("/secrets")(lambda: None)


@pytest.mark.parametrize("at_home", [True, False], ids=["own workspace", "another workspace"])
def test_no_caller_gets_beyond_its_role_or_its_workspace(server, at_home):
    target = server.admin()
    ids, home = fill(target), target if at_home else server.admin()
    callers, export = callers_in(server, home), server.admin().get("export")
    before, found, wanted = rows_of(server, target.workspace), {}, {}
    for route in sorted(routes_of(server.app), key=list(EXPECTED).index):
        verb, path = route.format(**ids).split()
        for who, headers in callers.items():
            body = body_for(route, who, target, export)
            headers = {**headers, "Last-Event-ID": "0"}
            reply = server.anyone.send(verb, path + "?follow=false" * (path == "events"), body, headers)
            found[route, who] = "ok" if reply.status < 300 else reply.status
            if who not in EXPECTED[route]:
                wanted[route, who] = 403 if who in MEMBERS else 401
            elif not at_home and route in NAMING_AN_ID | NAMING_THE_WORKSPACE:
                wanted[route, who] = 404 if route in NAMING_AN_ID else 403
            else:
                wanted[route, who] = "ok"
            if not at_home and found[route, who] == "ok" and verb == "GET":
                theirs = [ids["experiment_id"], ids["request_id"], SWEEP_ID, "only-here", f'"{target.workspace}"']
                assert [word for word in theirs if word.encode() in reply.body] == [], (route, who)
    assert found == wanted
    assert len(found) == len(EXPECTED) * len(ANYONE)
    assert (rows_of(server, target.workspace) == before) is not at_home


def test_a_query_that_forgets_the_workspace_still_stays_inside_it(server):
    other, own = server.admin(), server.admin()
    fill(other)
    before = rows_of(server, other.workspace)
    with server.services.database.changing(own.workspace, "root") as scope:
        assert scope.session.scalars(select(User.workspace_id)).all() == [own.workspace]
        assert scope.session.scalar(select(func.sum(Sweep.bytes))) is None
        assert scope.session.query(Sweep).count() == 0
        assert scope.session.execute(update(User).values(role="viewer")).rowcount == 1
        assert scope.session.execute(delete(Sweep)).rowcount == 0
    assert rows_of(server, other.workspace) == before


def test_a_token_is_stored_only_as_its_hash(server, admin):
    cookie = admin.cookie()["Cookie"].partition("=")[2]
    stored = str(rows_of(server, admin.workspace))
    assert re.fullmatch("ttk_[0-9a-f]{64}", admin.token)
    assert hashlib.sha256(admin.token.encode()).hexdigest() in stored
    assert admin.token[4:] not in stored
    assert cookie not in stored


def test_a_removed_user_is_out_and_an_admin_cannot_remove_itself(admin):
    viewer = admin.colleague("viewer")
    assert admin.send("POST", "users", {"id": "viewer", "role": "admin"}).status == 409
    admin.ok("DELETE", "users/viewer")
    assert viewer.send("GET", "users").status == 401
    assert admin.send("DELETE", "users/root").status == 409


def test_a_caller_is_known_before_its_body_is_looked_at(server, admin):
    assert server.anyone.send("POST", "experiments", b"{").status == 401
    assert admin.colleague("viewer").send("POST", "experiments", b"{").status == 403


def test_one_callers_flood_does_not_stop_another(new_config, monkeypatch):
    monkeypatch.setattr(rate_limit, "time", clock := SimpleNamespace(monotonic=lambda: 1000))
    with running(new_config(limits={"requests_per_minute": 5})) as server:
        assert server.anyone.send("GET", "/readyz").json == {"ready": False}
        assert server.anyone.send("GET", "/readyz").status == 503
        for flooder, usual in ((server.admin(), 200), (Client(server.port, "ttk_guess"), 401)):
            replies = [flooder.send("GET", "users") for _ in range(7)]
            assert [(each.status, each.headers["Retry-After"]) for each in replies] == [(usual, None)] * 5 + [
                (429, "60")
            ] * 2
        assert server.admin().send("GET", "users").status == 200
        assert server.anyone.get("/readyz") == {"ready": True}
        clock.monotonic = lambda: 1060
        assert flooder.send("GET", "users").status == usual
