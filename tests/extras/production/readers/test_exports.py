"""What tracing back ends and agent frameworks export."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.extras.production import spans as s
from tests.extras.production.support import calls_of, ingested, only_bundle, problems_of, write
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.extras.production.ingest import ingest
from tooltrace_pytest.results.bundles.store import Bundle

# Written by `messages_to_dict` of langchain-core 1.9.8, for the run in spans.py.
LANGCHAIN = [json.loads(line) for line in Path(__file__).with_name("langchain_messages.jsonl").read_text().splitlines()]


def events_of(bundle):
    """Without the times, or the format's name."""
    return [(event.type, event.payload) for event in bundle.events]


@pytest.mark.parametrize("wrap", [lambda r: {"batches": r["resourceSpans"]}, lambda r: {"trace": r}], ids=["v1", "v2"])
def test_tempo_gives_what_otlp_gives_with_ids_in_hex(tmp_path, wrap):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    export = s.export(s.spans_of_the_run())
    expected = events_of(only_bundle(tmp_path, export))
    bundle = only_bundle(tmp_path, wrap(MessageToDict(TracesData.FromString(s.as_protobuf(export)))))
    assert (events_of(bundle), bundle.result.ingested.trace_id) == (expected, s.TRACE_ID)


def as_jaeger(spans):
    """By OpenTelemetry's rules for the transformation to Jaeger."""

    def plain(value):
        [(kind, inner)] = value.items()
        if kind == "arrayValue":
            return [plain(each) for each in inner["values"]]
        if kind == "kvlistValue":
            return {each["key"]: plain(each["value"]) for each in inner["values"]}
        return int(inner) if kind == "intValue" else inner

    def tags(attributes, **more):
        values = {each["key"]: plain(each["value"]) for each in attributes} | more
        kinds = {int: "int64", bool: "bool"}
        return [
            {"key": k, "type": kinds.get(type(v), "string"), "value": json.dumps(v) if type(v) in (list, dict) else v}
            for k, v in values.items()
        ]

    def span(each):
        start, end = (int(each[key]) // 1000 for key in ("startTimeUnixNano", "endTimeUnixNano"))
        status = each["status"] and {"error": True, "otel.status_description": each["status"]["message"]}
        parent = {"refType": "CHILD_OF", "traceID": each["traceId"], "spanID": each["parentSpanId"]}
        return {
            "traceID": each["traceId"],
            "spanID": each["spanId"],
            "operationName": each["name"],
            "startTime": start,
            "duration": end - start,
            "processID": "p1",
            "warnings": None,
            "references": [parent] if each["parentSpanId"] else [],
            "tags": tags(each["attributes"], **status),
            "logs": [{"timestamp": start, "fields": tags(e["attributes"], event=e["name"])} for e in each["events"]],
        }

    return {"traceID": spans[0]["traceId"], "spans": [*map(span, spans)], "processes": {"p1": {"serviceName": "shop"}}}


@pytest.mark.parametrize(
    "convention", [(s.genai_current, s.genai_tool), (s.message_events, None), (s.openinference, None)]
)
def test_jaeger_gives_what_otlp_gives(tmp_path, convention):
    spans = s.spans_of_the_run(*convention)
    spans[1]["attributes"] += s.key_values({"gen_ai.response.finish_reasons": ["tool_calls"]})
    expected = events_of(only_bundle(tmp_path, s.export(spans)))
    for record in ({"data": [as_jaeger(spans)], "total": 0, "errors": None}, as_jaeger(spans)):
        bundle = only_bundle(tmp_path, record, format="jaeger")
        assert (events_of(bundle), bundle.result.ingested.format, bundle.result.wall_ms) == (expected, "jaeger", 3000)
    assert events_of(only_bundle(tmp_path, {"result": s.export(spans)})) == expected


def test_a_bad_span_of_jaegers_spoils_only_its_own_trace(tmp_path):
    good, bad = (as_jaeger(s.spans_of_the_run(trace_id=f"{number:032x}")) for number in (1, 2))
    bad["spans"][2]["startTime"] = "noon"
    answer, bundles = ingested(tmp_path, {"data": [good, bad]})
    assert [each.result.anomalies for each in bundles] == [[], ["incomplete_trace"]]
    assert problems_of(answer)[0][1].startswith("trace 1, span 2: startTime")


@pytest.mark.parametrize(
    "dump",
    [
        lambda each: each,
        lambda each: each["data"],
        lambda each: {"lc": 1, "type": "constructor", "id": ["langchain"], "kwargs": each["data"]},
    ],
    ids=["messages_to_dict", "model_dump", "dumpd"],
)
def test_langchains_messages(tmp_path, dump):
    for record in ([*map(dump, LANGCHAIN)], {"messages": [*map(dump, LANGCHAIN)]}):
        bundle = only_bundle(tmp_path, record)
        result, tokens = bundle.result, bundle.result.usage.tokens
        assert calls_of(bundle) == s.CALLS
        assert (result.steps, result.final_output, bundle.events[0].payload["prompt"]) == (3, s.ANSWER, s.PROMPT)
        assert (tokens.total_tokens, tokens.cached_prompt_tokens, result.usage.models) == (330, 128, ["m"])
        assert result.ingested.format == "langchain"


def test_the_agents_sdks_input_list(tmp_path):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    @function_tool
    def find(order: int) -> str:
        return {7: "in Leeds", 8: "in York"}[order]

    @function_tool(timeout=0.01)
    async def slow() -> str:
        return await asyncio.sleep(60)

    async def run(url):
        async with AsyncOpenAI(base_url=url, api_key="unused") as client:
            agent = Agent("a", model=OpenAIChatCompletionsModel("m", client), tools=[find, slow])
            return (await Runner.run(agent, s.PROMPT, run_config=RunConfig(tracing_disabled=True))).to_input_list()

    replies = calls(call("find", order=9), call("slow")), calls(call("find", order=7), call("find", order=8))
    with ScriptedServer(by_turn(*replies, text(s.ANSWER))) as server:
        bundle = only_bundle(tmp_path, asyncio.run(run(server.url)))
    result = bundle.result
    assert calls_of(bundle) == [("find", {"order": 9}, "error", ""), ("slow", {}, "error", ""), *s.CALLS[1:]]
    assert [each.step for each in recorded_calls(bundle.events)] == [1, 1, 2, 2]
    assert (result.steps, result.final_output, bundle.events[0].payload["prompt"]) == (3, s.ANSWER, s.PROMPT)
    assert (result.ingested.format, result.usage.tokens) == ("openai-responses", None)


def test_a_reply_of_several_items_is_one_model_call_and_hosted_tools_hold_their_results(tmp_path):
    def said(words):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words}]}

    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
        {"type": "mcp_list_tools", "id": "l", "server_label": "crm", "tools": []},
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        said("Running it."),
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "x"}},
        {"type": "mcp_call", "id": "m", "name": "price", "server_label": "crm", "arguments": "{}", "error": "down"},
        said("Done."),
    ]
    bundle = only_bundle(tmp_path, items)
    assert calls_of(bundle) == [
        ("sql", {"input": "select 1"}, "ok", "1"),
        ("web_search", {"query": "x"}, "ok", ""),
        ("price", {}, "error", ""),
    ]
    turns = [event.payload for event in bundle.events if event.type == "model_turn"]
    assert (turns, bundle.result.final_output) == ([{"text": "Running it.", "reasoning": "Hm."}, {}], "Done.")


def reply(tokens, **fields):
    metrics = {"prompt_tokens": tokens, "completion_tokens": 0, "cost_usd": tokens / 1000}
    return {"source": "agent", "message": f"Used {tokens}.", "metrics": metrics, **fields}


def refers(path, **result):
    return {"results": [{"subagent_trajectory_ref": [{"trajectory_path": path}], **result}]}


def trajectory(*steps, total=None, **fields):
    totals = total and {"total_prompt_tokens": total, "total_completion_tokens": 0, "total_cost_usd": total / 1000}
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    agent = {"name": "a", "version": "1"}
    return {"schema_version": "ATIF-v1.7", "agent": agent, "steps": numbered, "final_metrics": totals, **fields}


def test_atif_follows_sub_agents_and_continuations_into_other_files_once(tmp_path):
    from atif import Trajectory

    task = {"tool_call_id": "t", "function_name": "task", "arguments": {}}
    user = {"source": "user", "message": "Go."}
    files = {
        "trajectory.json": trajectory(
            user,
            reply(1, tool_calls=[task], observation=refers("sub.json", source_call_id="t", content="ok")),
            {"source": "system", "message": "Summarised.", "observation": refers("summary.json")},
            continued_trajectory_ref="cont.json",
        ),
        "sub.json": trajectory(reply(10)),
        "summary.json": trajectory(reply(1, is_copied_context=True), user, reply(100)),
        "cont.json": trajectory({**user, "is_copied_context": True}, reply(1000, observation=refers("sub.json"))),
    }
    (folder := tmp_path / "agent").mkdir()
    for name, content in files.items():
        Trajectory.model_validate(content)
        write(folder / name, content)
    for source in (folder, folder / "trajectory.json"):
        [row] = ingest(source, bundles=tmp_path / "out").traces
        bundle = Bundle(tmp_path / "out" / row.bundle)
        result = bundle.result
        assert (row.tokens.total_tokens, row.model_calls, row.steps, row.tool_calls) == (1111, 4, 2, 1)
        assert (result.usage.cost_usd, result.final_output, row.anomalies) == (1.111, "Used 1000.", [])
        assert "user_turn" not in [event.type for event in bundle.events]


@pytest.mark.parametrize("path", ["gone.json", "../outside.json", "https://example.invalid/sub.json"])
@pytest.mark.parametrize(("total", "tokens"), [(2_428_633, 2_428_633), (230_994, None), (None, None)])
def test_without_a_sub_agents_file_tokens_are_the_stated_total_or_unknown(tmp_path, path, total, tokens):
    write(tmp_path / "outside.json", trajectory(reply(5)))
    (tmp_path / "agent").mkdir()
    answer, [bundle] = ingested(tmp_path / "agent", trajectory(reply(230_994, observation=refers(path)), total=total))
    usage = bundle.result.usage
    assert (usage.tokens and usage.tokens.total_tokens, usage.cost_usd) == (tokens, tokens and tokens / 1000)
    assert usage.model_calls is None
    assert any(notice.startswith("trajectory_not_found in 1 trace") for notice in answer.notices())


def test_atifs_totals_count_where_they_exceed_its_steps(tmp_path):
    assert only_bundle(tmp_path, trajectory(reply(5), total=50)).result.usage.tokens.total_tokens == 50
