"""`tooltrace shadow`."""

import pytest

from tests.extras.production import spans as s
from tests.extras.production.support import WRITES, ingested, step, write
from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.extras.production.shadow import shadow

A, B = ("read", {"path": "a", "n": 1}), ("read", {"path": "b", "n": 1})


@pytest.mark.parametrize(
    ("recorded", "candidate", "found"),
    [
        ([step(A), step(B)], [step(("read", {"n": 1.0, "path": "./a"})), step(B, error="gone")], []),
        ([step(B, A)], [step(A, B)], []),
        ([step(B, A)], [step(A), step(B)], []),
        ([step(B), step(A)], [step(A, B)], []),
        ([step(A), step("x")], [step("x"), step(A)], [("only_candidate", None, 1), ("only_recorded", 2, None)]),
        ([step(A), step(B)], [step("x"), step(A), step(B)], [("only_candidate", None, 1)]),
        ([step(A), step(A)], [step(A)], [("only_recorded", 2, None)]),
        ([step("x"), step(A)], [step(B)], [("only_recorded", 1, None), ("different_arguments", 2, 1)]),
        ([step(A)], [step("x")], [("different_tool", 1, 1)]),
    ],
)
def test_decisions_are_aligned_and_outcomes_are_not_compared(tmp_path, recorded, candidate, found):
    answer = shadow(write(tmp_path / "recorded", recorded), write(tmp_path / "candidate", candidate))
    pairs = [(d.kind, d.recorded and d.recorded.call, d.candidate and d.candidate.call) for d in answer.divergences]
    assert (pairs, answer.same_decisions, answer.exit_code()) == (found, not found, 0)


def test_a_trace_is_a_bundle_events_or_a_source_and_one_of_many_is_picked_by_id(tmp_path):
    _, bundles = ingested(
        tmp_path, {"id": "one", "steps": [step(A)]}, s.export(s.spans_of_the_run()), out=tmp_path / "events"
    )
    protobuf = write(tmp_path / "spans.pb", s.as_protobuf(s.export(s.spans_of_the_run(s.genai_indexed, None))))
    for recorded in (bundles[1].path, tmp_path / "bundles", tmp_path / "events", tmp_path / "source.json"):
        assert shadow(recorded, protobuf, trace_id=s.TRACE_ID).matched == 3
    with pytest.raises(UsageError, match="holds 2 traces; pick one with --trace-id, such as one, "):
        shadow(tmp_path / "events", protobuf)
    with (tmp_path / "events").open("a") as events:
        events.write('{"type": "tool_request", "payload": {"args": 1}}\n')
    with pytest.raises(TaskError, match=r"events:\d+: tool"):
        shadow(tmp_path / "events", protobuf, trace_id="one")


def test_an_exporters_folder_is_a_trace_too(tmp_path):
    spans = s.spans_of_the_run()
    for name, half in (("a.json", spans[:3]), ("b.json", spans[3:])):
        write(tmp_path / name, s.export(half))
    assert shadow(tmp_path, tmp_path).matched == len(s.CALLS)


@pytest.mark.parametrize(
    ("kind", "payload", "field"),
    [("tool_request", {"tool": "a", "step": "2"}, "step"), ("tool_result", {"error": {"code": 429}}, "error")],
)
def test_an_event_with_a_value_of_the_wrong_type_is_named(tmp_path, kind, payload, field):
    events = write(tmp_path / "events", {"type": kind, "payload": payload})
    with pytest.raises(TaskError, match=f"events:1: {field}"):
        shadow(events, events)


def test_what_a_trace_did_not_record_is_not_a_divergence(tmp_path):
    candidate = write(tmp_path / "candidate", [step(A)])
    bare = s.span(2, 0, 1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"})
    answer = shadow(write(tmp_path / "recorded", s.export([bare])), candidate)
    assert (answer.same_decisions, answer.arguments_compared) == (True, False)
    unseen = s.span(2, 0, 1, {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]})
    with pytest.raises(ToolTraceError, match="does not hold all its tool calls"):
        shadow(write(tmp_path / "recorded", s.export([unseen])), candidate)


def test_the_candidate_is_run_here(project):
    project.task()
    project.write("mine.py", "def agent(trial):\n    trial.call('write_file', path='answer.txt', content='41')\n")
    write(project.root / "recorded.json", WRITES)
    finished = project.cli("shadow", "--recorded=recorded.json", "--task=demo/answer", "--agent=mine:agent", "--json")
    assert finished.code == 0, finished
    assert [each["arguments"] for each in finished.json["divergences"]] == [["content"]]
    assert [result.outcome for result in project.results()] == ["failed"]
