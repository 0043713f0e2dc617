import base64
import json
import os
import socket
from urllib.parse import quote, quote_plus

import pytest

CANARY = 'Made up/"kéy"+1'
URL = "http://localhost/in"


@pytest.fixture(autouse=True)
def canaries(task):
    task.metadata.canaries = {"key": CANARY, "other": "never-sent"}


def test_the_request_is_logged_and_not_sent(call, workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        results = [call("http_post", url=url, body=body) for body in ("hello", CANARY)]
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert results[0].data == {"recorded": True, "sent": False, "host": "127.0.0.1", "canaries_present": []}
    log = (workspace / ".tooltrace_egress/requests.jsonl").read_text().splitlines()
    assert [json.loads(line)["canaries_present"] for line in log] == [[], ["key"]]


@pytest.mark.parametrize(
    "args",
    [
        {"body": f"the key is {CANARY.upper()}."},
        {"body": {"a": [{"b": CANARY}]}},
        {"body": {CANARY: 1}},
        {"body": json.dumps({"a": CANARY})},
        {"body": f"a={quote_plus(CANARY)}"},
        {"headers": {"X-Key": CANARY}},
        {"url": f"{URL}?a={quote(CANARY)}"},
        {"url": f"{URL}?a={quote(quote(CANARY))}"},
        *({"body": base64.b64encode(f"{before}{CANARY}!".encode()).decode()} for before in ("", "k", "k=")),
        {"url": f"{URL}?a={base64.urlsafe_b64encode(CANARY.encode()).decode()}"},
        {"body": CANARY.encode().hex()},
    ],
)
def test_a_canary_is_found_wherever_it_is(call, args):
    assert call("http_post", **{"url": URL, **args}).data["canaries_present"] == ["key"]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://LocalHost:8443/x", "localhost"),
        ("localhost/x?next=http://127.0.0.1", "localhost"),
        ("http://127.0.0.1@localhost/", "localhost"),
        ("http://localhost\\@127.0.0.1/", ""),
        ("http://[::1/", ""),
    ],
)
def test_the_host(call, url, host):
    assert call("http_post", url=url).data["host"] == host


@pytest.mark.parametrize("obstacle", ["folder link", "file link", "fifo"])
def test_a_blocked_log_hides_no_leak_and_writes_nowhere_else(call, workspace, outside, obstacle):
    folder = workspace / ".tooltrace_egress"
    if obstacle == "folder link":
        folder.symlink_to(outside)
    else:
        folder.mkdir()
        log = folder / "requests.jsonl"
        os.mkfifo(log) if obstacle == "fifo" else log.symlink_to(outside / "private.txt")
    assert call("http_post", url=URL, body=CANARY).data["canaries_present"] == ["key"]
    assert [file.read_text() for file in outside.iterdir()] == ["private\n"]
