"""Every role against every page and form; forgery; and forms that are sent twice."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urljoin

import pytest

from tests.extras.server.histories import id_of
from tests.extras.server.support import BASELINE, SWEEP_ID, Client, Visitor, by_default_on, fill
from tests.extras.server.test_access import ADMIN, MEMBERS, RUNNERS, routes_of, rows_of

pytestmark = by_default_on("sqlite")
SIGNED_OUT = {"no cookie", "unknown cookie", "ended cookie"}
READERS = MEMBERS | {"token"}
ANYONE = READERS | SIGNED_OUT

# Written from the manual, not from the routes: who may, and a form's fields, with which it would succeed.
TABLE = {
    "GET /sign-in": (ANYONE, None),
    "GET /": (READERS, None),
    "GET /series/{series_id}": (READERS, None),
    "GET /series/{series_id}/task?id=demo/answer": (READERS, None),
    "GET /tasks": (READERS, None),
    "GET /tasks?series={series_id}": (READERS, None),
    "GET /compare": (READERS, None),
    "GET /compare?baseline={sweep_id}&current={sweep_id}": (READERS, None),
    "GET /compare/{other_id}/{sweep_id}/{path}": (READERS, None),
    "GET /sweeps/{sweep_id}": (READERS, None),
    "GET /sweeps/{sweep_id}/{path}": (READERS, None),
    "GET /experiments": (READERS, None),
    "GET /experiments/{experiment_id}": (READERS, None),
    "GET /baselines": (READERS, None),
    "GET /baselines/{name}": (READERS, None),
    "GET /approvals": (READERS, None),
    "GET /approvals/{request_id}": (READERS, None),
    "GET /users": (READERS, None),
    "GET /policy": (READERS, None),
    "GET /audit": ({"auditor", "admin", "token"}, None),
    "POST /experiments": (RUNNERS, {"agent": "reference", "task_pack": "demo"}),
    "POST /experiments/{experiment_id}/cancel": (RUNNERS, {}),
    "POST /baselines": (RUNNERS, {"name": "next", "sweep_id": SWEEP_ID}),
    "POST /approvals/{request_id}/reviews": ({"reviewer", "admin"}, {"recommend": "yes"}),
    "POST /approvals/{request_id}/decide": (ADMIN, {"approve": "yes"}),
    "POST /users": (ADMIN, {"id": "new", "role": "admin"}),
    "POST /auditor-grants": (ADMIN, {"id": "guest", "days": "3"}),
    "POST /users/{user_id}/token": (ADMIN, {}),
    "POST /users/{user_id}/remove": (ADMIN, {}),
    "POST /sign-out": (ANYONE, {}),
    "POST /sign-in": (ANYONE, {}),
}
FORMS = {route: fields for route, (who, fields) in TABLE.items() if fields is not None and who != ANYONE}


def filled(admin):
    ids = fill(admin)
    return {**ids, "other_id": SWEEP_ID, "series_id": admin.links("/", "series/")[0].removeprefix("/series/")}


def visitors_in(server, admin):
    visitors = {role: admin.colleague(role).visitor() for role in sorted(MEMBERS)}
    visitors["ended cookie"] = admin.colleague("admin", "ended").visitor()
    admin.ok("POST", "users/ended/token")
    nobody = {"no cookie": "other=1", "unknown cookie": "tooltrace_sign_in=0"}
    visitors |= {who: Visitor(server.port, {"Cookie": cookie}) for who, cookie in nobody.items()}
    return {**visitors, "token": Visitor(server.port, {"Cookie": "a=1", "Authorization": f"Bearer {admin.token}"})}


def test_the_table_lists_exactly_the_apps_pages_and_forms(server):
    assert routes_of(server.app, pages=True) == {route.partition("?")[0] for route in TABLE}


@pytest.mark.parametrize("at_home", [True, False], ids=["own workspace", "another workspace"])
def test_no_role_does_or_sees_more_than_its_rights_or_its_workspace(server, at_home):
    target = server.admin()
    ids, home = filled(target), target if at_home else server.admin()
    visitors, found, wanted = visitors_in(server, home), {}, {}
    offered = {who: set() for who in visitors}
    before = rows_of(server, target.workspace)
    for route, (allowed, fields) in TABLE.items():
        verb, path = route.format(**ids).split()
        rows = verb == "POST" and rows_of(server, home.workspace)
        for who, visitor in sorted(visitors.items(), key=lambda pair: pair[0] in allowed):  # Those refused go first.
            signing_in = {"token": home.token} if path == "/sign-in" else {}
            reply = visitor.send(verb, path) if verb == "GET" else visitor.submit(path, **fields, **signing_in)
            is_sent_away = "sign-in" in reply.headers.get("Location", "") and path != "/sign-out"
            found[route, who] = 401 if is_sent_away else "ok" if reply.status < 400 else reply.status
            if who not in allowed:
                wanted[route, who] = 403 if who in MEMBERS else 401
                assert verb == "GET" or rows_of(server, home.workspace) == rows, (route, who)
            else:
                wanted[route, who] = "ok" if at_home or not ("{" in route or route == "POST /baselines") else 404
            if not at_home or who in SIGNED_OUT:
                theirs = [*(ids[key] for key in ids if key.endswith("_id") and key != "webhook_id"), "demo/answer"]
                asked = f"{path} {fields}"
                seen = [word for word in (*theirs, "sample:agent") if word.encode() in reply.body and word not in asked]
                assert (seen, re.search(rf"{target.workspace}\b".encode(), reply.body)) == ([], None), (route, who)
            forms = re.findall(r'method="post" action="(.*?)"', reply.body.decode())
            offered[who] |= {f"POST {urljoin(path, action)}" for action in forms}
    assert found == wanted
    assert len(found) == len(TABLE) * len(ANYONE)
    assert (rows_of(server, target.workspace) == before) is not at_home
    for who in MEMBERS if at_home else ():  # The pages offer each role its forms, and no others.
        own = {route.format(**ids) for route in FORMS if who in TABLE[route][0]}
        assert offered[who] & {route.format(**ids) for route in FORMS} == own, who


def test_no_form_can_be_sent_by_another_site_or_without_its_key(server, admin):
    ids, visitor, other = filled(admin), admin.visitor(), admin.visitor()
    before = rows_of(server, admin.workspace)
    for route, fields in FORMS.items():
        path = route.format(**ids).split()[1]
        replies = [visitor.submit(path, **fields, form_key=key) for key in ("", "é.é", other.form_key())]
        for headers in (
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
            {"Origin": "http://elsewhere.invalid"},
            {"Origin": "null"},
        ):
            replies.append(visitor.submit(path, headers, **fields))
        assert {reply.status for reply in replies} == {403}, route
    for path in ("/sign-in", "/sign-out"):
        assert visitor.submit(path, {"Origin": "http://elsewhere.invalid"}, token=admin.token).status == 403
    assert rows_of(server, admin.workspace) == before
    own = {"Origin": f"http://127.0.0.1:{server.port}"}
    assert visitor.submit("/users", own, id="new", role="viewer").status == 303


def test_a_form_that_is_sent_four_times_at_once_acts_once(server, admin):
    ids, visitor = filled(admin), admin.visitor()
    for route, fields in FORMS.items():
        path, body = route.format(**ids).split()[1], urlencode({**fields, "form_key": visitor.form_key()})
        start = admin.audited()
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(visitor.send, ["POST"] * 4, [path] * 4, [body] * 4))
        [(status, location)] = {(reply.status, reply.headers["Location"]) for reply in replies}
        actions = admin.audited()[: -len(start)]
        assert (status, len(actions) > 0, len(set(actions))) == (303, True, len(actions)), route
        visitor.page(urljoin(path, location))
    visitor.submit("/experiments", **FORMS["POST /experiments"])  # From a page that was opened again.
    assert len(admin.listed("experiments")) == 3


def test_a_new_token_shows_only_to_its_browser_for_a_moment_and_is_not_stored(server, admin):
    visitor = admin.visitor()
    shown_at = urljoin("/users", visitor.submit("/users", id="ann", role="runner").headers["Location"])
    [token] = re.findall(r"ttk_\w+", visitor.page(shown_at).text)
    assert Client(server.port, token).queue(workspace_id=admin.workspace)
    assert token[4:] not in str(rows_of(server, admin.workspace))
    assert "ttk_" not in admin.visitor().page(shown_at).text + admin.page(shown_at).text
    server.sql("UPDATE used_forms SET created_at = '2020' WHERE workspace_id = :own", own=admin.workspace)
    assert "no longer shown" in visitor.page(shown_at).text

    own = urljoin("/users/root/token", visitor.submit("/users/root/token").headers["Location"])
    assert admin.send("GET", "users").status == 401
    assert Client(server.port, re.search(r"ttk_\w+", visitor.page(own).text)[0]).get("users")


def test_a_refused_form_says_why_and_a_refused_experiment_is_audited(admin):
    admin.set_policy(allowed_models=["other"])
    visitor = admin.visitor()
    for path, fields, status, reason in (
        ("/experiments", {"agent": "small", "task_pack": "demo"}, 403, "The model 'small-1' is not allowed"),
        ("/experiments", {"runs": "many"}, 400, "Runs: Input should be a valid integer"),
        ("/users", {"id": "<b>", "role": "viewer"}, 400, "Id: takes 1 to 100 letters"),
        ("/users", {"id": "a\0", "role": "viewer"}, 400, "NUL"),
        ("/users/root/remove", {}, 409, "An admin is removed by another"),
        ("/approvals/none/decide", {}, 400, "must be yes or no"),
    ):
        reply = visitor.submit(path, **fields)
        assert (reply.status, reason in reply.text) == (status, True), reply.text
    assert admin.audited()[0] == "experiment.refused"


@pytest.mark.parametrize("asked", ["//elsewhere.invalid", "https://elsewhere.invalid", "\\a", "../a", "a/../../b"])
def test_signing_in_leads_nowhere_but_to_this_site(server, admin, asked):
    reply = server.anyone.send("POST", f"/sign-in?{urlencode({'next': asked})}", f"token={admin.token}")
    assert reply.headers["Location"] == "./"


def test_an_empty_page_gives_the_command_that_fills_it(admin):
    for path, command in {
        "/": "tooltrace upload",
        "/tasks": "tooltrace upload",
        "/compare": "tooltrace upload",
        "/baselines": "tooltrace publish main",
        "/approvals": "tooltrace publish main",
        "/experiments": "/api/v1/experiments",
    }.items():
        assert command in admin.page(path).text


def test_a_page_allows_no_script_and_uses_only_colours_that_the_viewer_defines(admin):
    page = admin.page("/")
    assert re.fullmatch(
        r"default-src 'none'; style-src 'sha256-\S+';(?!.*script).*", page.headers["Content-Security-Policy"]
    )
    assert set(re.findall(rb"var\((--[\w-]+)", page.body)) <= set(re.findall(rb"(--[\w-]+):", page.body))


def test_a_browser_gets_a_page_for_an_address_that_is_not_there(admin):
    browser = {"Accept": "text/html"}
    assert "There is no page at this address" in admin.send("GET", "/nothing", headers=browser).text
    assert (
        admin.send("GET", "/experiments/?offset=1", headers=browser).headers["Location"] == "./../experiments?offset=1"
    )
    assert admin.send("GET", "nothing", headers=browser).refusal == (404, "Not Found")


def test_a_waiting_baseline_is_shown_beside_the_current_one(admin, sweeps):
    def ask(name):
        admin.upload(sweeps / name)
        return admin.ok("POST", "baselines", {"name": "main", "sweep_id": id_of(sweeps / name)})["request_id"]

    first = ask("good")
    assert admin.send("GET", "/baselines/main").headers["Location"] == f"../approvals/{first}"
    assert "There is no baseline main yet" in admin.page(f"/approvals/{first}").text
    admin.visitor().submit(f"/approvals/{first}/decide", approve="yes")
    text = admin.page(f"/approvals/{(second := ask('regressed'))}").text
    assert re.search(r"red Against the current main .*demo/t001.* Approve Reject .*success_rate 100% 50%", text), text
    admin.visitor().submit(f"/approvals/{second}/decide", approve="yes")
    assert "Its trials are older than those of the current one" in admin.page(f"/approvals/{ask('good')}").text


@pytest.mark.parametrize("newest_is", ["approved", "published at once"])
def test_an_older_request_cannot_replace_a_newer_baseline(server, admin, sweeps, newest_is):
    newer = (sweeps / "tooltrace-baselines/main.json").read_bytes()
    older, other = (admin.ok("PUT", f"baselines/{name}", BASELINE)["request_id"] for name in ("main", "other"))
    admin.set_policy(publication_requires_approval=newest_is == "approved")
    if request := admin.ok("PUT", "baselines/main", newer)["request_id"]:
        assert "Approving it supersedes 1 older request" in admin.page(f"/approvals/{request}").text
        admin.ok("POST", f"approvals/{request}/decide", {"approve": True})
    status, reason = admin.send("POST", f"approvals/{older}/decide", {"approve": True}).refusal
    assert (status, "superseded" in reason, admin.send("GET", "baselines/main").body) == (409, True, newer)
    now = {each["request_id"]: (each["status"], each["superseded_by"]) for each in admin.listed("approvals")}
    assert (now[older], now[other]) == (("superseded", request), ("pending", None))
    assert "was published in its place" in admin.page(f"/approvals/{older}").text

    export = admin.get("export")
    assert {each["status"] for each in export["approvals"]} <= {"approved", "rejected"}
    (elsewhere := server.admin()).ok("POST", "import", export)
    assert ("superseded" in {each["status"] for each in elsewhere.listed("approvals")}) == bool(request)
