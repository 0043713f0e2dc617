"""`tooltrace upload`, `tooltrace publish` and a baseline's address, and where their token may go."""

import http.server
import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from tests.commands.test_json import assert_as_the_reference_says
from tests.extras.server.histories import PRICE, answer, id_of
from tests.extras.server.support import BASELINE, archive_of, by_default_on
from tests.projects import model
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.cli import main
from tooltrace_pytest.results.team_server import TeamServer, fetched_baseline

TOKEN = "ttk_" + "5e" * 32
pytestmark = pytest.mark.usefixtures("in_a_copy")


@pytest.fixture
def in_a_copy(sweeps, project, monkeypatch):
    for name in ("packs", "tooltrace-baselines"):
        shutil.copytree(sweeps / name, project.root / name)
    monkeypatch.chdir(project.root)
    for name in ("GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "GIT_COMMIT"):
        monkeypatch.delenv(name, raising=False)
    fetched_baseline.cache_clear()


@pytest.fixture
def name_server(project, monkeypatch):
    def name(address, token=TOKEN):
        for variable, value in {"TOOLTRACE_SERVER": address, "TOOLTRACE_SERVER_TOKEN": token}.items():
            monkeypatch.setenv(variable, value)
            project.env[variable] = value
        return address

    return name


@pytest.fixture
def address(server, admin, name_server):
    return name_server(f"http://127.0.0.1:{server.port}", admin.colleague("service_account", "ci").token)


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@contextmanager
def stand_in(status, body=b"", **headers):
    """Yields its address, and the headers of each request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_GET

    # A thread for each connection, since a browser opens some ahead of need and leaves them idle.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        heard = []
        (thread := threading.Thread(target=listener.serve_forever, args=(0.01,))).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", heard
        finally:
            listener.shutdown()
            thread.join()


@by_default_on("sqlite")
def test_upload_prints_the_link_and_records_the_commit_that_ran(admin, address, sweeps, project, monkeypatch):
    def git(*arguments):
        return subprocess.check_output(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments])

    git("init", "-q")
    git("commit", "--allow-empty", "-m", "Ran")
    ran = git("rev-parse", "HEAD").decode()[:8]
    assert project.cli("benchmark").code == 0
    git("commit", "--allow-empty", "-m", "Later")
    monkeypatch.setenv("GITHUB_SHA", "c1" * 20)
    assert_as_the_reference_says(["upload"], uploaded := json.loads(command("upload", "--json").stdout))
    assert uploaded["commit"] == ran
    run = command("upload", sweeps / "regressed", "--label=pr")
    assert (run.exit_code, run.stdout) == (0, f"{address}/sweeps/{id_of(sweeps / 'regressed')}/\n")
    assert "as pr at c1c1c1c1c1c1; its verdict is red: against the baseline" in run.stderr
    admin.page(run.stdout.strip().removeprefix(address))
    command("upload", sweeps / "large", "--commit=v1.2")
    assert [each["commit"] for each in admin.listed("sweeps")] == ["v1.2", "c1" * 20, ran]


@by_default_on("sqlite")
def test_a_refusal_prints_the_servers_reason(server, admin, address, sweeps, name_server):
    def refusal(*arguments):
        run = command(*arguments)
        assert (run.exit_code, run.stdout) == (2, "")
        return run.stderr

    assert "query.label: takes 1 to 200 letters" in refusal("upload", sweeps / "good", "--label=a b")
    assert "holds no plan-*.json" in refusal("upload", sweeps / "packs")
    assert "did you mean 'main'?" in refusal("publish", "mian")
    command("upload", sweeps / "good")
    assert "answered 409: sweep" in refusal("upload", sweeps / "good")
    with open("tooltrace-baselines/main.replies.jsonl.gz", "wb") as large, open("/dev/urandom", "rb") as noise:
        large.write(noise.read(2**23))  # More than a socket holds, so the refusal comes before it is sent.
    name_server(address, admin.colleague("viewer").token)
    assert "answered 403: the role viewer does not have the right to run" in refusal("publish")
    name_server(address)
    assert "TOOLTRACE_SERVER_TOKEN is unknown there, or has expired" in refusal("publish")


@by_default_on("sqlite")
def test_publishing_and_fetching_both_say_that_an_approval_is_waiting(admin, address, project):
    run = command("publish")
    [request] = admin.listed("approvals")
    assert (run.exit_code, run.stdout) == (0, f"{address}/baselines/main\n")
    assert f"waiting for an admin's approval, and no gate uses it until then: {address}/approvals/apr-" in run.stderr
    waiting = f"the baseline 'main' is waiting for an admin's approval, as the request {request['request_id']}"
    assert admin.send("GET", "baselines/main").refusal == (404, waiting)
    with pytest.raises(UsageError, match=waiting):
        fetched_baseline(run.stdout.strip())
    admin.ok("POST", f"approvals/{request['request_id']}/decide", {"approve": False})
    assert admin.send("GET", "baselines/main").refusal == (404, "there is no baseline 'main': root rejected it")


@by_default_on("sqlite")
def test_replies_go_with_their_baseline_and_count_against_the_quota(server, admin, address, project):
    def publish(replies, approve):
        file.write_bytes(replies) if replies else file.unlink()
        published = json.loads(command("publish", "release/1", "--from=main", "--json").stdout)
        assert_as_the_reference_says(["publish"], published)
        request = published["request_id"]
        admin.ok("POST", f"approvals/{request}/decide", {"approve": approve})
        fetched_baseline.cache_clear()
        fetched = fetched_baseline(f"{address}/api/v1/baselines/release/1")
        assert fetched.read_bytes() == (project.root / "tooltrace-baselines/main.json").read_bytes()
        beside = [each.read_bytes() for each in fetched.parent.glob(f"{fetched.stem}.replies.jsonl.gz")]
        return beside, admin.get("policies")["quota"]["used"]["storage_bytes"], len({*results.iterdir()} - before)

    file, results = project.root / "tooltrace-baselines/main.replies.jsonl.gz", server.services.config.data / "results"
    before = {*results.iterdir()}
    assert publish(b"first", approve=True) == ([b"first"], 5, 1)
    assert publish(b"rejected", approve=False) == ([b"first"], 5, 1)
    assert publish(b"second", approve=True) == ([b"second"], 6, 1)
    assert publish(None, approve=True) == ([], 0, 0)
    admin.ok("PATCH", "policies", {"quota_limits": {"storage_bytes": 3}})
    file.write_bytes(b"more")
    assert "over the storage_bytes quota" in command("publish").stderr
    for files in ({}, {"baseline.json": BASELINE, ".env": b""}, {"baseline.json/a": b""}):
        assert "must hold baseline.json" in admin.send("PUT", "baseline-archives/a", archive_of(files)).refusal[1]


@by_default_on("sqlite")
@pytest.mark.parametrize("workers", [pytest.param(0, marks=pytest.mark.heavy), 2])
def test_a_gate_fetches_its_baseline_once_and_no_trial_gets_the_token(server, admin, address, project, workers):
    admin.set_policy(publication_requires_approval=False)
    command("publish")
    project.write(
        "test_environment.py",
        """
        import os, pytest

        @pytest.mark.tooltrace
        def test_has_no_token():
            assert "TOOLTRACE_SERVER" in os.environ and "TOOLTRACE_SERVER_TOKEN" not in os.environ
        """,
    )

    def fetches():
        lines = server.anyone.send("GET", "/metrics").body.decode().splitlines()
        route = 'requests_total{method="GET",route="/api/v1/baseline-archives/'
        return sum(float(line.split()[-1]) for line in lines if route in line)

    before = fetches()
    with ScriptedServer(answer) as provider:
        flags = [*model(provider, model="small", temperature=1, price=PRICE), "--tooltrace-runs=5", f"-n{workers}"]
        run = project.sweep(*flags, f"--tooltrace-baseline={address}/baselines/main")
    assert (run.code, "1 task regressed: demo/t001" in run.out, fetches() - before) == (1, True, 1), run
    assert {each.outcome for each in project.results() if "token" in each.task_id} == {"passed"}
    [plan] = project.results_folder.glob("plan-*.json")
    assert json.loads(plan.read_text())["gate"]["baseline"] == f"{address}/baselines/main"
    written = [file.read_bytes() for file in project.root.rglob("*") if file.is_file()]
    assert not any(project.env["TOOLTRACE_SERVER_TOKEN"].encode() in each for each in (*written, run.text.encode()))


@by_default_on("sqlite")
@pytest.mark.parametrize("source", ["published", pytest.param("a stored sweep", marks=pytest.mark.heavy)])
def test_a_gate_reuses_the_replies_of_a_baseline_on_the_server(server, admin, address, sweeps, project, source):
    admin.set_policy(publication_requires_approval=False)
    if source == "published":
        assert "with its recorded replies, is published" in command("publish").stderr
    else:
        admin.visitor().submit("/baselines", name="main", sweep_id=admin.upload(sweeps / "good").json["id"])
    shutil.rmtree("tooltrace-baselines")
    with ScriptedServer(answer) as provider:
        flags = [*model(provider, model="small", price=PRICE), "--tooltrace-runs=5", "--tooltrace-reuse"]
        run = project.sweep(*flags, f"--tooltrace-baseline={address}/baselines/main")
    assert (run.code, project.overall()["passed"], len(provider.requests)) == (0, 10, 0), run


def test_the_token_goes_to_no_address_but_the_one_named_for_it(name_server, project):
    with stand_in(404) as (named, at_named), stand_in(404) as (other, at_other):
        name_server(f"{named}/team")
        for address in (
            f"{other}/team/baselines/main",
            f"{named}/baselines/main",
            f"{named}/team-b/baselines/main",
            f"{named}/team/baselines/../../other",
            f"{named}/team/baselines/%2e%2e/%2e%2e/other",
            f"{named}/team/baselines/main?token={TOKEN}",
            f"{named}@{other.removeprefix('http://')}/team/baselines/main",
        ):
            with pytest.raises(UsageError) as raised:
                fetched_baseline(address)
            assert TOKEN not in str(raised.value)
        project.write("pytest.ini", f"[pytest]\ntooltrace_baseline = {other}/team/baselines/main")
        run = project.sweep()
        assert (run.code, "the server that TOOLTRACE_SERVER names for the token" in run.err) == (4, True), run
        assert (at_named, at_other) == ([], [])


def test_the_token_follows_no_redirect_and_takes_no_proxy_in_the_clear(name_server, monkeypatch):
    with stand_in(200) as (other, at_other), stand_in(307, Location=f"{other}/") as (named, at_named):
        for variable, value in {"http_proxy": other, "https_proxy": other, "all_proxy": other, "no_proxy": ""}.items():
            monkeypatch.setenv(variable, value)
        with pytest.raises(UsageError, match="a redirect, which the token does not follow"):
            fetched_baseline(f"{name_server(named)}/baselines/main")
        assert "a redirect" in command("publish").stderr
    assert ([each["Authorization"] for each in at_named], at_other) == ([f"Bearer {TOKEN}"] * 2, [])


@pytest.mark.parametrize(
    ("address", "token", "reason"),
    [
        ("", TOKEN, "set TOOLTRACE_SERVER to the team server's address"),
        ("http://team.invalid", TOKEN, "must start with https://"),
        ("http://127.0.0.1.invalid", TOKEN, "must start with https://"),
        ("team.invalid", TOKEN, "must be a URL"),
        ("https://me:hunter2@team.invalid", TOKEN, "takes no login"),
        ("https://team.invalid", "", "set TOOLTRACE_SERVER_TOKEN"),
        ("https://team.invalid", "sk-hunter2", "holds no token of a team server"),
    ],
)
def test_a_server_that_is_badly_named_is_refused_before_any_request(name_server, address, token, reason):
    name_server(address, token)
    with pytest.raises(UsageError, match=reason) as raised:
        TeamServer()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "body", "shown"),
    [
        (400, json.dumps({"error": f"\x1b[2J\n{TOKEN}"}).encode(), r"answered 400: \x1b[2J\n[REDACTED]"),
        (502, b"<html>", "answered 502: Bad Gateway. That is no answer of a team server"),
        (200, b"<html>", "sent no whole baseline"),
        (200, archive_of({"../baseline.json": BASELINE}), "sent no whole baseline"),
        (200, archive_of({"baseline.json": BASELINE})[:-200], "sent no whole baseline"),
    ],
    ids=["control characters", "a proxy's page", "a page", "another name", "cut short"],
)
def test_an_odd_answer_is_shown_as_text(name_server, status, body, shown):
    with stand_in(status, body) as (address, _), pytest.raises(ToolTraceError) as raised:
        fetched_baseline(f"{name_server(address)}/baselines/main")
    assert shown in str(raised.value)


@by_default_on("sqlite")
def test_the_commands_need_none_of_the_servers_packages(server, admin, address, sweeps):
    script = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic"]))
        from tooltrace_pytest.cli import main

        for arguments in (["upload", "{sweeps}/good"], ["publish"]):
            try:
                main(arguments)
            except SystemExit as ended:
                assert not ended.code
        """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, len(admin.listed("sweeps")), len(admin.listed("approvals"))) == (0, 1, 1), run.stderr
