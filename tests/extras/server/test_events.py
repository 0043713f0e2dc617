"""Server-sent events, and webhooks to a receiver of the test's own."""

import hashlib
import hmac
import json
import math
import os

import pytest

from tests.extras.server.support import running
from tests.projects import wait_until
from tests.scripted_server import ScriptedServer, dropped, error
from tooltrace_pytest.extras.server import webhook_sender
from tooltrace_pytest.extras.server.routes import events


@pytest.fixture(autouse=True)
def _no_deadlines(monkeypatch):
    """On a slow machine, a keep-alive would come between two frames, and a slow receiver would get one more call."""
    monkeypatch.setattr(events, "_KEEPALIVE_SECONDS", math.inf)
    monkeypatch.setattr(webhook_sender, "_TIMEOUT_SECONDS", 600)


def frame(stream):
    return dict(line.decode().strip().split(": ", 1) for line in iter(stream.readline, b"\n"))


def test_a_stream_starts_from_now_and_resumes_without_a_gap(admin):
    with admin.open("GET", "events") as stream:
        assert stream.headers.get_content_type() == "text/event-stream"
        assert frame(stream) == {"id": "1"}
        first = admin.queue()
        heard = frame(stream)
    event = json.loads(heard["data"])
    assert (heard["id"], event["type"], event["id"], list(event)) == (
        "2",
        "experiment.queued",
        first,
        ["type", "id", "at"],
    )
    missed = [admin.queue(), admin.queue()]
    assert [event["id"] for event in admin.events(after=heard["id"])] == missed


def test_a_stream_ends_with_its_token_and_frees_its_place(server, admin, monkeypatch):
    monkeypatch.setattr(server.services.config.limits, "streams", 1)
    viewer = admin.colleague("viewer")
    with viewer.open("GET", "events") as stream:
        frame(stream)
        assert viewer.send("GET", "events?follow=false").status == 429
        viewer.token = admin.ok("POST", "users/viewer/token")["token"]
        admin.queue()
        assert stream.read() == b""
    wait_until(lambda: viewer.send("GET", "events?follow=false").status == 200)
    with admin.open("GET", "events") as stream:
        frame(stream)
    wait_until(lambda: admin.send("GET", "events?follow=false").status == 200, pause=0.1)


def test_only_the_operators_targets_can_be_subscribed(admin):
    for subscription in (
        {"id": "other"},
        {"id": "chat", "url": "http://127.0.0.1/"},
        {"id": "chat", "secret_env": "A"},
    ):
        assert admin.send("POST", "webhooks", subscription).status == 400
    admin.ok("POST", "webhooks", {"id": "chat"})
    assert "127.0.0.1" not in str([admin.get("webhooks"), admin.get("offers")])


def test_a_pattern_that_would_never_match_is_refused(admin):
    status, error = admin.send("POST", "webhooks", {"id": "chat", "events": ["experiment.complete"]}).refusal
    assert (status, "did you mean 'experiment.completed'?" in error, admin.listed("webhooks")) == (400, True, [])


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(webhook_sender, "RETRY_DELAYS", (0, 0, 0))


@pytest.mark.usefixtures("quick_retries")
def test_webhooks_outlast_a_restart_and_are_signed_retried_and_never_redirected(new_config):
    with (
        ScriptedServer([{}]) as elsewhere,
        ScriptedServer([error(500), dropped(), {}]) as shaky,
        ScriptedServer([error(307, headers={"Location": elsewhere.url})]) as moved,
    ):
        targets = {"shaky": shaky, "moved": moved, "withdrawn": elsewhere}
        hooks = {name: {"url": each.url, "secret_env": "TOOLTRACE_TEST_HOOK"} for name, each in targets.items()}
        with running(config := new_config(webhooks=hooks)) as server:
            admin = server.admin()
            for name in targets:
                admin.ok("POST", "webhooks", {"id": name, "events": ["user.*"]})
            admin.colleague("viewer")
            server.admin().colleague("viewer", "of-another-team")
        config.webhooks["withdrawn"].workspaces = []
        with running(config, working=True) as server:
            admin.port = server.port
            wait_until(lambda: not server.sql("SELECT id FROM deliveries WHERE status = 'pending'"), pause=0.1)
            deliveries = {name: admin.get(f"webhooks/{name}/deliveries")["deliveries"] for name in targets}
            assert b'tooltrace_webhook_deliveries{status="failed"} 2.0' in server.anyone.send("GET", "/metrics").body
    assert {name: (each["status"], each["attempts"], each["last_answer"]) for name, [each] in deliveries.items()} == {
        "shaky": ("delivered", 3, "200"),
        "moved": ("failed", 4, "307"),
        "withdrawn": ("failed", 4, "the operator has withdrawn this target"),
    }
    assert elsewhere.requests == []
    assert {each["X-ToolTrace-Delivery"] for each in shaky.headers} == {deliveries["shaky"][0]["id"]}
    body, headers = shaky.requests[-1], shaky.headers[-1]
    assert (body["type"], body["id"], body["workspace_id"]) == ("user.added", "viewer", admin.workspace)
    assert (body["webhook_version"], body) == (1, deliveries["shaky"][0]["body"])
    signed = f"{headers['X-ToolTrace-Timestamp']}.{json.dumps(body)}".encode()
    signature = hmac.new(os.environb[b"TOOLTRACE_TEST_HOOK"], signed, hashlib.sha256).hexdigest()
    assert headers["X-ToolTrace-Signature"] == f"sha256={signature}"
