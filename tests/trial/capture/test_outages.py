"""A provider's failures are never the agent's, whatever its SDK or its own code makes of them."""

import http.client
import itertools
import json
import random
import socket
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from tests.models.support import make_task
from tests.scripted_server import Response, delayed, error, sse, text
from tests.trial.capture.libraries import chat, hello, post
from tests.trial.capture.support import frames, shop_server, write_shop
from tooltrace_pytest import ProviderError
from tooltrace_pytest.models import silence
from tooltrace_pytest.trial.capture import trial_capture

MESSAGES = ("/messages", hello(max_tokens=9))
GEMINI = ("/models/small:generateContent?key=made-up-key-in-the-url", {"contents": []})
CONVERSE = ("/model/small/converse", {"messages": []})


def throttled(status):
    return Response([b'{"message": "Too many requests."}'], status, {"x-amzn-ErrorType": "ThrottlingException:http"})


def swallowing(path, body):
    return lambda trial: post(trial.config["base_url"] + path, body) and "Sorry."


@pytest.mark.parametrize(
    ("route", "failure", "is_rate_limit"),
    [
        (MESSAGES, sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}), True),
        (("/chat/completions", hello()), sse({"error": {"type": "server_error", "message": "Oops."}}), False),
        (("/responses", {"model": "m", "input": "Hi"}), sse({"type": "error", "code": "server_error"}), False),
        (CONVERSE, throttled(429), True),
        (CONVERSE, throttled(400), True),
        (CONVERSE, frames({"error": {"type": "throttlingException", "message": "Too many."}}), True),
    ],
)
def test_h5_a_failure_that_may_clear_errors_the_trial(relay, route, failure, is_rate_limit):
    played = relay(swallowing(*route), failure)
    assert (played.result.outcome, played.result.fault.party) == ("errored", "provider")
    assert [each["rate_limited"] for each in played.payloads("provider_retry")] == [is_rate_limit]


@pytest.mark.parametrize(
    ("route", "failure"),
    [
        (MESSAGES, error(400, "Your credit balance is too low.", type="invalid_request_error")),
        (MESSAGES, error(402, "Pay.", type="billing_error")),
        (MESSAGES, error(401, "Bad key made-up-key-in-the-code.")),
        (GEMINI, error(400, "API key not valid: made-up-key-in-the-url.", code=400)),
        (CONVERSE, Response([b'{"message": "The provided model identifier is invalid."}'], 400)),
    ],
)
def test_h5_a_failure_that_will_not_clear_stops_the_sweep(relay, route, failure):
    with pytest.raises(ProviderError, match=f"HTTP {failure.status}") as stopped:
        relay(swallowing(*route), failure)
    assert "made-up-key" not in str(stopped.value)


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        (hello(), "failed"),
        (hello(model="fallback"), "failed"),
        (hello("Something else."), "errored"),
        ({"messages": [{"role": "system", "content": "Be another agent."}, *hello()["messages"]]}, "errored"),
    ],
    ids=["retry", "fallback", "next-question", "another-agent"],
)
def test_only_an_answer_to_the_same_question_clears_a_failure(relay, second, outcome):
    result = relay(lambda trial: (chat(trial), chat(trial, second)), error(500), text("Hi")).result
    assert (result.outcome, result.usage.retries, result.usage.model_calls) == (outcome, 1, 1)


@pytest.mark.parametrize(
    ("failure", "label"),
    [(error(400, "Bad schema."), "request_rejected"), (error(400, "prompt is too long"), "context_overflow")],
)
def test_a_request_that_the_agent_got_wrong_is_graded(relay, failure, label):
    result = relay(chat, failure).result
    assert (result.outcome, result.anomalies) == ("failed", [label])


def ask_ollama(base_url, library="requests", **fields):
    """A call that escapes capture, whose errors the agent swallows."""
    with suppress(Exception):
        if library != "http.client":
            post(f"{base_url}/api/chat", hello(**fields), library)
            return
        with closing(http.client.HTTPConnection(urlsplit(base_url).netloc)) as connection:
            connection.request("POST", "/api/chat", json.dumps(hello()))
            connection.getresponse().read()


@pytest.mark.parametrize("library", ["httpx2", "httpx2-async", "aiohttp", "requests", "urllib", "http.client"])
@pytest.mark.parametrize("is_listening", [True, False])
def test_an_outage_of_a_call_that_escapes_errors_the_trial(relay, library, is_listening):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = None if is_listening else f"http://127.0.0.1:{closed.getsockname()[1]}"
        played = relay(lambda trial: ask_ollama(url or trial.config["base_url"], library), error(503, "Busy."))
    assert (played.result.outcome, played.result.fault.party) == ("errored", "provider")
    assert f"/api/chat: {'HTTP 503' if is_listening else 'no reply'}" in played.result.fault.evidence


@pytest.mark.parametrize(
    ("status", "second", "is_errored"),
    [
        (429, lambda trial: ask_ollama(trial.config["base_url"], model="other"), False),
        (429, chat, False),
        (429, lambda trial: ask_ollama(trial.config["base_url"], text="Something else."), True),
        (400, lambda trial: None, False),
    ],
)
def test_a_call_that_escapes_is_graded_once_answered_or_if_it_was_wrong(relay, status, second, is_errored):
    played = relay(
        lambda trial: (ask_ollama(trial.config["base_url"]), second(trial)), error(status, "No."), text("Hi")
    )
    assert (played.result.outcome == "errored") == is_errored


def test_time_lost_to_retries_is_given_back_but_not_for_ever(relay):
    def agent(trial):
        while chat(trial)[0] != 200:
            time.sleep(0.3)
        time.sleep(0.6)

    task = make_task(timeout_seconds=1.5)
    assert relay(agent, *[error(503)] * 4, text("Hi"), task=task).result.finish_reason == "finished"
    result = relay(agent, error(503), task=make_task(timeout_seconds=0.4)).result
    assert (result.outcome, result.fault.party) == ("errored", "provider")


@pytest.mark.parametrize(("seconds", "ending"), [(1.6, ("failed", "timeout")), (3.5, ("errored", "error"))])
def test_a_silence_is_the_agents_time_only_if_a_reply_ends_it(relay, monkeypatch, seconds, ending):
    monkeypatch.setattr(silence, "SUSPECT_AFTER_SECONDS", 0.01)
    monkeypatch.setattr(trial_capture, "HUNG_AFTER_SECONDS", 2.4)
    result = relay(chat, delayed(seconds, text("Hi")), task=make_task(timeout_seconds=1.2)).result
    assert (result.outcome, result.finish_reason) == ending


RETRYING = """
import pytest, on_openai

on_openai.client.max_retries = {retries}

@pytest.mark.tooltrace(runs={runs})
@pytest.mark.parametrize("order", ["A7", "A8", "A9", "B1"])
def test_refund(trial, order):
    try:
        answer = on_openai.ask(f"Refund order {{order}}.", stream=order == "A8")
    except Exception:
        answer = "Sorry."
    assert "500 cents" in answer
"""


def stormy_sweep(project, is_failure, *, retries, runs):
    """The model gives up on one order in four. Returns the summary, and how many requests failed."""
    statuses, failures = itertools.cycle([429, 500, 503]), []

    def stormy(request):
        if is_failure():
            failures.append(request)
            return error(next(statuses), headers={"retry-after-ms": "1"})
        return text("No.") if "B1" in json.dumps(request) else None

    write_shop(project)
    project.write("test_shop.py", RETRYING.format(retries=retries, runs=runs))
    with shop_server(project, stormy):
        project.sweep()
    return project.overall(), len(failures)


def test_a_fifth_of_requests_failing_leaves_the_rate_as_it_was(project):
    overall, failures = stormy_sweep(project, itertools.cycle([1, 0, 0, 0, 0]).__next__, retries=10, runs=3)
    assert (overall["n"], overall["rate"], overall["behaviour"]["provider_retries"], failures) == (12, 0.75, 8, 8)


@pytest.mark.heavy
def test_a_trial_whose_sdk_gives_up_is_left_out_of_the_rate(project):
    rng = random.Random(0)
    overall, failures = stormy_sweep(project, lambda: rng.random() < 0.2, retries=2, runs=50)
    print(f"{overall['n']} of 200 trials graded, rate {overall['rate']}, {failures} requests failed")
    for result in project.results():
        assert result.outcome in ("errored", "failed" if "b1" in result.task_id else "passed")
    assert overall["rate"] == pytest.approx(0.75, abs=0.02)
    assert overall["n"] > 185
