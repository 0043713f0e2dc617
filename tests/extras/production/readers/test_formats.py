"""Every format gives the calls that were made, each with its own result."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.extras.production import spans as s
from tests.extras.production.support import calls_of, ingested, lines, only_bundle, problems_of, step, write
from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.extras.production.ingest import ingest

INSTRUMENTATIONS = [
    (s.genai_current, s.genai_tool),
    (s.genai_current, None),
    (s.genai_indexed, None),
    (s.genai_indexed, s.traceloop_tool),
    (s.content_events, None),
    (s.message_events, None),
    (s.openinference, s.openinference_tool),
    (s.openinference, None),
]
ATIF = {
    "schema_version": "ATIF-v1.7",
    "session_id": "s1",
    "agent": {"name": "clerk", "version": "1"},
    "steps": [
        {"source": "agent", "message": "From the last session.", "is_copied_context": True},
        {"source": "user", "message": [{"type": "text", "text": "Look."}], "timestamp": "2026-01-01T01:00:00+01:00"},
        {
            "source": "agent",
            "message": "",
            "timestamp": "2026-01-01T00:00:02Z",
            "tool_calls": [{"tool_call_id": name, "function_name": name, "arguments": {}} for name in ("a", "b", "c")],
            "observation": {
                "results": [
                    {"source_call_id": "c", "content": "no", "extra": {"is_error": True}},
                    {"content": "from b", "extra": {"status": {"http": 200}}},
                    {"source_call_id": "a", "content": "from a", "subagent_trajectory_ref": [{"trajectory_id": "sub"}]},
                ]
            },
        },
    ],
    "subagent_trajectories": [
        {
            "trajectory_id": "sub",
            "agent": {"name": "helper"},
            "steps": [
                {
                    "source": "agent",
                    "tool_calls": [{"tool_call_id": "a", "function_name": "inner", "arguments": {}}],
                    "observation": {"results": [{"source_call_id": "a", "content": "from inner"}]},
                }
            ],
        }
    ],
    "final_metrics": {"total_prompt_tokens": 30, "total_completion_tokens": 4, "total_cost_usd": 0.5},
}
FLAT = [
    {"name": "chat", "attributes": {"gen_ai.system": "openai"}},
    {
        "name": "x",
        "attributes": {
            "gen_ai.tool.name": "a",
            "gen_ai.tool.call.arguments": '{"n": 1}',
            "gen_ai.tool.call.result": "",
        },
    },
    {"name": "y", "attributes": {"gen_ai.tool.name": "b", "gen_ai.tool.call.arguments": {"n": 2}}},
]
SAMPLES = {
    "otlp": [s.export(s.spans_of_the_run())],
    "messages": [{"id": 1, "messages": s.messages()}, s.messages()],
    "loose messages": s.messages(),
    "steps": [{"steps": [step("a"), step("b", error="no")]}],
    "flat": FLAT,
    "atif": [ATIF],
}


@pytest.mark.parametrize(("model_span", "tool_span"), INSTRUMENTATIONS)
def test_every_convention_gives_the_same_run(tmp_path, model_span, tool_span):
    bundle = only_bundle(tmp_path, s.export(s.spans_of_the_run(model_span, tool_span)[::-1]))
    result, tokens = bundle.result, bundle.result.usage.tokens
    assert calls_of(bundle) == s.CALLS
    assert [call.step for call in recorded_calls(bundle.events)] == [1, 2, 2]
    assert (tokens.prompt_tokens, tokens.completion_tokens, tokens.cached_prompt_tokens) == (300, 30, 128)
    assert (result.steps, result.final_output, bundle.events[0].payload["prompt"]) == (3, s.ANSWER, s.PROMPT)
    assert (result.started_at, result.wall_ms, result.model_ms) == ("2026-01-01T00:00:00.000000+00:00", 3000, 1200)
    assert (result.tool_ms, result.anomalies, result.agent) == (150 if tool_span else None, [], "shop")


@settings(max_examples=15, deadline=None)
@given(st.randoms(use_true_random=False))
def test_traces_may_be_shuffled_together_over_lines_with_spans_sent_twice(chance):
    ids = [f"{number:032x}" for number in (1, 2, 3)]
    spans = [each for id_ in ids for each in s.spans_of_the_run(*chance.choice(INSTRUMENTATIONS), id_)]
    spans += chance.sample(spans, 3)
    chance.shuffle(spans)
    with tempfile.TemporaryDirectory() as folder:
        answer, bundles = ingested(Path(folder), *(s.export(spans[start::4]) for start in range(4)))
        assert sorted(row.trace_id for row in answer.traces) == ids
        assert [(calls_of(each), each.result.usage.tokens.total_tokens) for each in bundles] == [(s.CALLS, 330)] * 3


def test_protobuf_gives_the_bundle_that_json_gives(tmp_path):
    spans = s.spans_of_the_run()
    expected = only_bundle(tmp_path, s.export(spans)).read("trace.jsonl")
    halves = [s.as_protobuf(s.export(half)) for half in (spans[:3], spans[3:])]
    for content in (b"".join(halves), b"".join(len(half).to_bytes(4) + half for half in halves)):
        assert only_bundle(tmp_path, content).read("trace.jsonl") == expected
    with pytest.raises(TaskError, match="not a whole OTLP"):
        ingested(tmp_path, halves[0][:-9])


def test_messages_sent_as_log_records_join_their_spans(tmp_path):
    spans, logs = s.spans_of_the_run(s.message_events, None), []
    for span in spans:
        for event in span.pop("events"):
            body = {"kvlistValue": {"values": event["attributes"]}}
            logs.append(
                {"traceId": span["traceId"], "spanId": span["spanId"], "eventName": event["name"], "body": body}
            )
    bundle = only_bundle(tmp_path, s.export(spans), {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]})
    assert calls_of(bundle) == s.CALLS


def test_a_request_that_two_libraries_record_counts_once_and_a_failed_one_is_a_retry(tmp_path):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 1}
    failed = s.span(3, 1, 2, {"gen_ai.operation.name": "chat"}, parent=2, error="429")
    spans = [s.span(1, 0, 9, {}), s.span(2, 0, 8, chat), failed, s.span(4, 3, 7, chat, parent=2)]
    usage = only_bundle(tmp_path, s.export(spans)).result.usage
    assert (usage.model_calls, usage.tokens.total_tokens, usage.retries) == (1, 6, 1)


def test_an_operation_of_another_name_is_a_model_s_unless_it_is_an_agent_s(tmp_path):
    usage = {"gen_ai.usage.input_tokens": 5, "gen_ai.usage.output_tokens": 1}
    names = ("invoke_agent", "responses", "embeddings")
    spans = [s.span(n, n, 9, {"gen_ai.operation.name": name, **usage}) for n, name in enumerate(names, 2)]
    assert only_bundle(tmp_path, s.export(spans)).result.usage.model_calls == 1


def test_a_call_inside_a_call_is_inner_unless_it_is_the_same_one(tmp_path):
    outer, inner = s.genai_tool("c1", {"n": 1}, "outer"), s.genai_tool("c2", {"n": 2}, "inner")
    spans = [s.span(4, 0, 1, inner, parent=3), s.span(3, 0, 2, outer, parent=2), s.span(2, 0, 3, outer)]
    bundle = only_bundle(tmp_path, s.export(spans))
    assert [(call.output, call.parent) for call in recorded_calls(bundle.events)] == [("outer", None), ("inner", 1)]
    assert (bundle.result.steps, bundle.result.tool_ms) == (1, 3)


def test_traffic_with_no_model_in_it_is_left_out_and_a_failed_root_is_a_crash(tmp_path):
    run = [s.span(1, 0, 3000, {}, error="boom"), *s.spans_of_the_run()[1:]]
    answer, [bundle] = ingested(tmp_path, s.export([*run, s.span(1, 0, 1, {"url.path": "/"}, trace_id="ab" * 16)]))
    assert (bundle.result.outcome, bundle.result.finish_reason, bundle.result.finish_detail) == (
        "unscored",
        "error",
        "boom",
    )
    assert answer.notices() == ["left out 1 trace in which no model or tool has a part"]


def test_messages_pair_by_order_when_ids_repeat_and_have_no_times_or_tokens(tmp_path):
    bundle = only_bundle(tmp_path, s.messages())
    result = bundle.result
    assert calls_of(bundle) == s.CALLS
    assert (result.wall_ms, result.tool_ms, result.started_at, result.usage.tokens) == (None,) * 4
    assert {event.timestamp for event in bundle.events} == {None}


def test_a_result_goes_to_the_latest_call_with_its_id(tmp_path):
    asked = [
        {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": name, "arguments": "{"}}]}
        for name in "ab"
    ]
    bundle = only_bundle(tmp_path, [*asked, {"role": "tool", "tool_call_id": "x", "content": "Errors: none"}])
    assert calls_of(bundle) == [("a", {}, "error", ""), ("b", {}, "ok", "Errors: none")]
    assert (bundle.result.anomalies, bundle.events[2].payload["raw"]) == (["result_not_recorded"], "{")


@pytest.mark.parametrize(
    "wrap", [lambda parts, key: [parts], lambda parts, key: parts, lambda parts, key: [{key: parts}]]
)
def test_the_flat_forms_are_read_as_a_list_as_lines_and_under_their_key(tmp_path, wrap):
    answer, [bundle] = ingested(tmp_path, *wrap(FLAT, "spans"), format="otel-spans")
    assert calls_of(bundle) == [("a", {"n": 1}, "ok", ""), ("b", {"n": 2}, "error", "")]
    assert (answer.agent, answer.counts["agent_message"], answer.failure_rule) == ("openai", 1, "tool_error")
    both = {
        "tool_calls": [{"name": "a", "arguments": {"n": 1}}, {"function": {"name": "b", "arguments": '{"n": 2}'}}],
        "tool_results": [{"tool": "b", "error": "no"}, {"tool": "a"}],
    }
    bundle = only_bundle(tmp_path, *wrap([both, {"content": "Done."}], "steps"), format="openai-steps")
    assert calls_of(bundle) == [("a", {"n": 1}, "ok", ""), ("b", {"n": 2}, "error", "")]
    assert (bundle.result.steps, bundle.result.final_output) == (2, "Done.")


def test_atif_keeps_sub_agents_totals_and_times(tmp_path):
    bundle = only_bundle(tmp_path, ATIF)
    calls = [(call.tool, call.error or call.output, call.parent) for call in recorded_calls(bundle.events)]
    assert calls == [("a", "from a", None), ("inner", "from inner", 1), ("b", "from b", None), ("c", "no", None)]
    result = bundle.result
    assert (result.steps, result.failed_tool_calls, result.wall_ms, result.agent) == (1, 1, 2000, "clerk")
    assert (result.usage.tokens.total_tokens, result.usage.cost_usd) == (34, 0.5)


def test_each_bad_record_is_named_by_its_line_and_the_rest_are_kept(tmp_path):
    spans = s.spans_of_the_run()
    spans[1]["startTimeUnixNano"] = "noon"
    records = [
        s.messages(),
        '[{"role": "us',
        s.messages(),
        "",
        {"what": 1},
        {**ATIF, "schema_version": "ATIF-v2.0"},
        s.export(spans),
        7,
    ]
    answer, bundles = ingested(tmp_path, *records)
    found = dict(problems_of(answer))
    assert sorted(found) == [2, 5, 6, 7, 8]
    assert found[7] == "resourceSpans[0], span 1: startTimeUnixNano: must be a time in ISO 8601, or a number since 1970"
    assert [each.result.anomalies for each in bundles] == [[], [], ["incomplete_trace"]]
    assert answer.exit_code() == 3


def test_another_format_than_the_one_named_is_refused(tmp_path):
    with pytest.raises(TaskError, match=r"source\.json:1: it looks like atif, not otlp"):
        ingested(tmp_path, ATIF, format="otlp")


@pytest.mark.parametrize("name", SAMPLES)
def test_files_as_people_save_them_give_the_same_events(tmp_path, name):
    def events(text):
        answer = ingest(write(tmp_path / "source", text.encode()), out=tmp_path / "out.jsonl")
        return answer.refused.count, (tmp_path / "out.jsonl").read_bytes()

    plain, indented = lines(*SAMPLES[name]), lines(*(json.dumps(each, indent=2) for each in SAMPLES[name]))
    variants = [
        "\ufeff" + plain,
        plain.replace("\n", "\r\n"),
        "\n" + plain.replace("\n", "\n \n"),
        plain[:-1],
        indented,
    ]
    expected = events(plain)
    assert expected[0] == 0
    assert [events(each) for each in variants] == [expected] * len(variants)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=150, deadline=None)
@given(st.sampled_from(list(SAMPLES)), st.randoms(use_true_random=False))
def test_no_value_in_any_place_is_more_than_a_bad_record(name, chance):
    records = json.loads(json.dumps(SAMPLES[name]))
    odd = [None, -1, 10**30, float("nan"), True, "", "x\ud800", "[1]", [], [None], {}, {"a": {}}, {"intValue": []}]
    for holder, key in chance.sample(list(places(records)), 2):
        holder[key] = chance.choice(odd)
    with tempfile.TemporaryDirectory() as folder:
        answer, bundles = ingested(Path(folder), {"id": "sound", "steps": [step("a")]}, *map(json.dumps, records))
        assert json.loads(b"".join(answer.json_chunks()))["traces"][0]["trace_id"] == "sound"
        assert all(bundle.result.tool_calls == len(calls_of(bundle)) for bundle in bundles)


def test_one_fault_in_several_records_of_a_line_is_said_once(tmp_path):
    with pytest.raises(TaskError) as refused:
        ingested(tmp_path, FLAT, format="openai-steps")
    assert str(refused.value).count("it looks like otel-spans") == 1
