"""Which recorded reply answers a request, and what is said when none does."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltrace_pytest.models.endpoint import server_of
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.tapes import TAPE_FILE, parse_tape
from tooltrace_pytest.trial.tapes.stored_text import StoredText
from tooltrace_pytest.trial.tapes.tape import Tape

UUIDS = "0b9f6c1e-52a4-4d0c-9e77-1f2a3b4c5d6e", "7c1d2e3f-aaaa-4bbb-8ccc-0123456789ab"


def request(*messages):
    return json.dumps({"messages": [{"content": each} for each in messages]}).encode()


def new_tape(follows=None, varies=(), root="/srv/then"):
    stored = follows and parse_tape(TAPE_FILE, follows.files()[TAPE_FILE])
    return Tape(StoredText({"project": Path(root)}, Redactor()), varies, follows=stored)


def ask(tape, asked, live="live", server="a.example/v1", role="agent"):
    if found := tape.recall(asked, role, server=server):
        return found.reply
    tape.keep(asked, live, role)
    return live


def recorded(*requests):
    tape = new_tape()
    for number, each in enumerate(requests):
        ask(tape, each, f"reply {number}")
    return tape


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.lists(st.sampled_from("abcd"), max_size=8))
def test_a_reply_is_given_once_and_only_for_its_own_request(before, now):
    tape = new_tape(recorded(*map(request, before)))
    replies = [ask(tape, request(each)) for each in now]
    reused = [(int(reply.split()[1]), each) for reply, each in zip(replies, now, strict=True) if reply != "live"]
    assert [before[number] for number, _ in reused] == [each for _, each in reused]
    assert len(set(reused)) == len(reused) == tape.reused
    assert (tape.playback.divergence is None) == ("live" not in replies)


@given(st.permutations(range(5)))
def test_requests_may_come_in_any_order(order):
    tape = new_tape(recorded(*(request(str(number)) for number in range(5))))
    assert [ask(tape, request(str(number))) for number in order] == [f"reply {number}" for number in order]


def test_nothing_that_came_after_a_reply_that_is_not_had_is_reused():
    tape = new_tape(recorded(request("1"), request("2"), request("3")))
    assert [ask(tape, request(each)) for each in ("1", "two", "3")] == ["reply 0", "live", "live"]
    assert (tape.playback.divergence.request, tape.playback.divergence.where) == (2, "messages[0].content")


def test_a_parallel_conversation_and_another_role_go_on_being_reused():
    before, (one, other) = new_tape(), map(request, "ab")
    assert [before.recall(one), before.recall(other)] == [None, None]
    before.keep(other, "to b")
    before.keep(one, "to a")
    ask(before, request("grade"), "PASS", role="judge")
    tape = new_tape(before)
    assert [ask(tape, request("A")), ask(tape, other), ask(tape, request("grade"), role="judge")] == [
        "live",
        "to b",
        "PASS",
    ]


def test_equal_requests_keep_the_order_in_which_they_were_asked_and_not_that_of_the_quickest_reply():
    before, (one, other) = new_tape(), map(request, "aa")
    before.recall(one), before.recall(other)
    before.keep(other, "quick")
    before.keep(one, "slow")
    assert ask(new_tape(before), request("a")) == "slow"


def test_another_server_is_another_model():
    tape = new_tape(recorded(request("1")))
    assert ask(tape, request("1"), server="b.example/v1") == "live"
    assert (tape.playback.divergence.where, tape.playback.divergence.now) == ("server", "b.example/v1")


@pytest.mark.parametrize(
    ("was", "now", "kinds"),
    [
        (*UUIDS, "uuid"),
        ("2026-01-02T03:04:05.123+00:00", "2027-11-12T13:14:15.9+00:00", "time"),
        ("2026-01-02", "2026-01-03", "date"),
        ("1767225600.25", "1767225999.5", "epoch"),
        ("9fceb02d0ae5", "a1b2c3d4e5f6", "hex"),
        ("/tmp/tmpk2_x81ab/out", "/tmp/tmp0qq9z7ce/out", "tempfile"),
        ("TICKET-4821", "TICKET-77", None),
    ],
)
def test_what_varies_is_named_and_once_declared_is_overlooked_and_carried_into_the_reply(was, now, kinds):
    ask(before := new_tape(), request(f"It is\n{was}."), json.dumps({"call": f"get\n{was}"}))
    assert ask(tape := new_tape(before), request(f"It is\n{now}.")) == "live"
    assert tape.playback.divergence.varies == kinds
    declared = [kinds or r"TICKET-\d+"]
    assert json.loads(ask(new_tape(before, declared), request(f"It is\n{now}."))) == {"call": f"get\n{now}"}
    assert ask(new_tape(before, declared), request(f"It was\n{now}.")) == "live"


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("/srv/then/data.csv", "/srv/now/data.csv"),
        ("/tmp/pytest-of-ann/pytest-3/db0/x", "/var/t/pytest-of-ci/pytest-0/popen-gw1/db0/x"),
        ("2 passed in 0.03s", "2 passed in 1.40s"),
        ("<Cart object at 0x7f3a12bc40d0>", "<Cart object at 0x7f99aa001e50>"),
    ],
)
def test_our_own_and_pytests_varying_text_needs_no_declaration(was, now):
    ask(before := new_tape(), request(f"See {was}"), f"Open {was}")
    assert ask(new_tape(before, root="/srv/now"), request(f"See {now}")) == f"Open {now}"


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("2 passed in 0.03s", "1 passed in 0.03s"),
        ("/tmp/tmp_invoice.csv", "/tmp/tmp_payment.csv"),
        ("<section .text at 0x08004000>", "<section .text at 0x20000000>"),
    ],
)
def test_a_real_difference_that_looks_like_varying_text_goes_live(was, now):
    assert ask(new_tape(recorded(request(was))), request(now)) == "live"


def test_keys_in_another_order_are_named_as_that():
    assert ask(tape := new_tape(recorded(b'{"a": 1, "b": 2}')), b'{"b": 2, "a": 1}') == "live"
    assert tape.playback.divergence.where == "the order of its keys"


@pytest.mark.parametrize(
    ("url", "headers", "is_same"),
    [
        (
            "http://127.0.0.1:2/v1?key=other",
            {"Authorization": "Bearer other", "X-Stainless-Package-Version": "2"},
            True,
        ),
        ("http://localhost:1/v1?api-version=2", {}, False),
        ("http://localhost:1/v1", {"azureml-model-deployment": "small"}, False),
        ("http://localhost:1/v1", {"Anthropic-Beta": "context-1m"}, False),
        ("http://gpu-2:1/v1", {}, False),
    ],
)
def test_a_server_is_told_by_whatever_may_choose_its_model(url, headers, is_same):
    assert (server_of(url, headers) == server_of("http://localhost:1/v1", {})) == is_same
