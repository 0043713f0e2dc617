"""The provider's faults: what is retried, what errors a trial and what stops the sweep."""

import errno
import json
import socket
import time
from email.utils import formatdate

import aiohappyeyeballs
import pytest

from tests.models.support import FINISH, WRITE, make_task
from tests.scripted_server import (
    DONE,
    Response,
    ScriptedServer,
    call,
    chunk,
    delayed,
    dropped,
    error,
    sse,
    text,
)
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.models import transport
from tooltrace_pytest.models.failures import http_failure

PASSING_FAULTS = {
    **{str(status): error(status) for status in (408, 409, 429, 500, 502, 503, 529)},
    "told to retry": error(400, headers={"x-should-retry": "true"}),
    "dropped": dropped(),
    "half a body": Response([b'{"choices": ['], drop=True),
    "html": Response([b"<html>Bad gateway</html>"], content_type="text/html"),
    "empty": Response(),
    "no choices": {"choices": []},
    "calls of no known shape": {"choices": [{"message": {"tool_calls": "read_file"}}]},
    "error in a 200": {"error": {"message": "upstream failed", "code": 502}},
    "error as finish reason": text("Hal", finish_reason="error"),
    "error in mid-stream": sse(chunk(content="Hal"), {"error": {"message": "upstream failed"}}, DONE),
    "error field in a stream": sse(chunk(content="Hal"), b'error: {"message": "no slot"}\n\n', DONE),
    "stream ends early": sse(chunk(tool_calls=[call("read_file", path="notes.txt")])),
    "stream drops": sse(chunk(content="Hal"), drop=True),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS.values(), ids=PASSING_FAULTS)
def test_a_passing_fault_is_retried_and_leaves_no_mark(play, fault):
    played = play(fault, WRITE, FINISH, stream=True)
    result = played.result
    assert (result.outcome, result.tool_calls, result.final_output) == ("passed", 1, "Done.")
    assert (result.usage.retries, result.usage.model_calls) == (1, 2)
    assert played.requests[0] == played.requests[1]


def test_b1_waiting_for_a_rate_limit_is_not_charged(play):
    limited = error(429, "Slow down.", {"Retry-After": "0.5"})
    started = time.monotonic()
    played = play(limited, limited, WRITE, FINISH, task=make_task(timeout_seconds=0.9))
    assert time.monotonic() - started >= 1
    assert (played.result.outcome, played.result.usage.retries) == ("passed", 2)
    for retry in played.payloads("provider_retry"):
        assert (retry["status"], retry["evidence"]) == (429, "HTTP 429: Slow down.")
        assert retry["wait_seconds"] == pytest.approx(0.5, abs=0.01)


def test_b1_failed_attempts_are_not_charged(play):
    hangs = [delayed(30, FINISH)] * 4
    result = play(*hangs, WRITE, FINISH, timeout_seconds=0.3, task=make_task(timeout_seconds=1)).result
    assert (result.outcome, result.usage.retries) == ("passed", 4)


def test_a_stream_times_out_on_silence_only(play):
    stalls = sse(chunk(content="a"), 30)
    trickles = sse(*[chunk(content="b"), 0.1] * 6, chunk("stop"), DONE, 30)
    result = play(stalls, trickles, stream=True, timeout_seconds=0.4).result
    assert (result.final_output, result.usage.retries) == ("bbbbbb", 1)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        *[({"retry-after": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf", "")],
    ],
)
def test_retry_after(headers, seconds):
    assert http_failure(429, headers, "").retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 100, usegmt=True)}
    assert http_failure(429, headers, "").retry_after == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (error(429, "No."), 4),
        (error(429, "No.", {"Retry-After": "3600"}), 1),
        (error(500, "No.", {"x-should-retry": "false"}), 1),
        (error(400, "No."), 1),
        (error(422, "No."), 1),
    ],
)
def test_b2_a_lasting_fault_errors_the_trial(play, fault, requests):
    played = play(fault, max_retries=3)
    result = played.result
    assert (result.outcome, result.success, result.fault.party) == ("errored", None, "provider")
    assert "No." in result.fault.evidence
    assert (len(played.requests), result.usage.retries) == (requests, requests - 1)


def test_b2_total_waiting_is_bounded(play):
    played = play(error(503, headers={"retry-after-ms": "200"}), max_retries=1000, max_wait_seconds=0.39)
    assert (played.result.outcome, len(played.requests)) == ("errored", 2)
    assert "max_wait_seconds" in played.result.fault.evidence


def test_an_oversized_reply_errors_the_trial(play, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1000)
    assert "larger than 1,000 bytes" in play(text("x" * 2000)).result.fault.evidence


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (error(429, "Pay up.", type="insufficient_quota"), "Pay up."),
        (error(401, "Wrong key."), "Wrong key."),
        (error(403, "Not for you."), "Not for you."),
        (error(404, "No such thing.", code="model_not_found"), "No such thing."),
        (error(400, "The model `gpt-0` does not exist."), "gpt-0"),
        (Response([b"404 page not found"], 404), "/v1/chat/completions: HTTP 404: 404 page not found"),
        ({"error": {"message": "Wrong key.", "code": 401}}, "Wrong key."),
        (Response(status=307, headers={"Location": "/elsewhere"}), "redirects are not followed"),
    ],
)
def test_b3_a_fault_that_would_hit_every_trial_stops_at_once(run_tooltrace, fault, message):
    with ScriptedServer([fault]) as server, pytest.raises(ToolTraceError, match=message) as raised:
        run_tooltrace(make_task(), "openai_compat", {"base_url": server.url})
    assert (raised.value.exit_code, len(server.requests)) == (4, 1)


def test_b3_a_server_that_is_not_running(run_tooltrace):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        config = {"base_url": f"http://127.0.0.1:{held.getsockname()[1]}", "backoff_seconds": 0.001}
        with pytest.raises(ToolTraceError, match="is the server running"):
            run_tooltrace(make_task(), "openai_compat", config)


@pytest.fixture
def break_connecting(monkeypatch):
    """From the call on, each new connection fails with the given error."""

    def break_connecting(os_error):
        async def connect(*_, **__):
            raise os_error

        monkeypatch.setattr(aiohappyeyeballs, "start_connection", connect)

    return break_connecting


def test_a_server_that_goes_away_errors_only_the_trial(play, break_connecting):
    def answer_once(_):
        break_connecting(ConnectionRefusedError(errno.ECONNREFUSED, "refused"))
        return Response([json.dumps(WRITE).encode()], headers={"Connection": "close"})

    result = play(answer_once, max_retries=4).result
    assert (result.outcome, result.usage.retries) == ("errored", 4)


@pytest.mark.parametrize(
    ("os_error", "message"),
    [
        (OSError(errno.EMFILE, "Too many open files"), "ulimit -n"),
        (socket.gaierror(socket.EAI_NONAME, "Name not known"), "Name not known"),
    ],
)
def test_b3_no_connection_can_be_made(play, break_connecting, os_error, message):
    break_connecting(os_error)
    with pytest.raises(ToolTraceError, match=message):
        play(FINISH)
