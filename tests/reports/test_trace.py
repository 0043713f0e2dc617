"""`tooltrace trace`."""

import random
import re
from pathlib import Path

import pytest

from tests.projects import cli
from tests.reports.support import SAMPLES, trace_text
from tooltrace_pytest.api.text import printable


def test_a_fault_and_a_nested_call_are_shown_with_their_times(results):
    shown = cli("trace", next(results.glob("*good-0.*"))).out
    assert "3 steps, 3 calls (1 failed)" in shown
    assert re.search(
        r"FAULT    tool_failure injected, into #1 write_file\n.*ERROR    #1 write_file, [\d.]+ ms, an inj", shown
    )
    assert re.search(r"\n +\d\.\d{3}s  call     #2 run_code\(.*\n.*  call         #3 write_file\(path=", shown)
    assert "120 tokens" in shown
    assert "first token after" in shown


def test_an_agents_text_cannot_move_the_cursor_or_pass_for_a_line_of_ours(results):
    bundle = next(results.glob("*hostile-0.*"))
    shown = cli("trace", bundle, "--full", "--assertions").out
    assert printable(shown) == shown
    assert "│ \\x1b[2J" in shown
    assert not [line for line in shown.splitlines() if line.startswith(("# heading", "```"))]
    assert "MISSED: file_contains#0\n  expected: " in shown
    assert "--full shows all" in cli("trace", bundle).out


def test_a_filter_keeps_numbers_and_depths(results):
    bundle = next(results.glob("*good-0.*"))
    finished = cli("trace", bundle, "--filter=CREATED", "--limit=1")
    assert re.search(r"  ok           #3 write_file.*\n.*\n1 of \d+ events shown", finished.out), finished
    assert [event["type"] for event in cli("trace", bundle, "--limit=1", "--json").json["events"]] == ["task_start"]


def test_a_file_of_events_gives_the_same_timeline_however_it_was_saved(results):
    bundle = next(results.glob("*flaky-1.*"))
    text = (bundle / "trace.jsonl").read_text()
    Path("events.jsonl").write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    timelines = [cli("trace", path, "--assertions").out.split("\n\n") for path in (bundle, "events.jsonl")]
    assert timelines[0][1] == timelines[1][1]
    assert "no checksums" in timelines[1][0]
    assert timelines[1][2].startswith("MISSED: file_contains#0")
    assert cli("trace", "events.jsonl", "--json").json["checksums_ok"] is None


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"\n", "holds no events"), (b'\n{"seq": 1}', "events:2: timestamp"), (b"[", "events:1"), (b"\xff", "not UTF-8")],
)
def test_a_bad_file_is_refused_with_its_line(here, content, words):
    Path("events").write_bytes(content)
    finished = cli("trace", "events")
    assert (finished.code, words in finished.err) == (2, True), finished


KINDS = """task_start model_turn tool_request tool_result agent_message user_turn fault anomaly provider_retry
    workspace_diff validation task_end own"""
KEYS = """tool args call parent status data tokens duration_ms text message kind anomaly changed_paths score_total
    components details outcome success failure_reason output"""
VALUES = [None, True, 0, 1, 2.5, "ok", "\x1b[2J\n", [], ["a", [1]], {}, {"injected": True}, {"total_tokens": "a"}]


@pytest.mark.parametrize("timed", [True, False])
def test_any_payload_can_be_shown(here, timed):
    choose = random.Random(1).choice
    events = [(choose(KINDS.split()), {key: choose(VALUES) for key in KEYS.split()}) for _ in range(1000)]
    Path("any.jsonl").write_text(trace_text(events, timed=timed))
    finished = cli("trace", "any.jsonl", "--assertions")
    assert finished.code == 0
    assert len([line for line in finished.out.split("\n\n")[1].splitlines() if "│" not in line]) == len(events)


@pytest.mark.parametrize("command", ["trace", "promote-trace --task-id=demo/a"])
def test_a_frozen_file_of_events_opens_and_a_newer_one_is_refused(here, command):
    (frozen,) = SAMPLES.glob("format-1/*/trace.jsonl")
    assert "write_file" in cli(*command.split(), frozen).out
    Path("newer").write_text(frozen.read_text().replace('"schema_version":1', '"schema_version":2'))
    assert "newer:1: schema_version 2 needs a newer" in cli(*command.split(), "newer").err
