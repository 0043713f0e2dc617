"""`tooltrace platforms`: the files, and each printed command run against a receiver of our own."""

import base64
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from atif import Trajectory
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.components import require
from tests.projects import cli
from tests.reports.support import SAMPLES, store
from tooltrace_pytest.api.traces import recorded_answer, recorded_calls
from tooltrace_pytest.results.bundles.store import Bundle


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    require(shutil.which("curl"), "curl is not installed")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def push(target, url, **keys):
    """Everything that is printed goes to the shell."""
    printed = cli("platforms", "--out=it's $(here)", f"--target={target}", f"--base-url={url}")
    assert printed.code == 0, printed
    return subprocess.run(["sh", "-c", printed.out], env={"PATH": os.environ["PATH"], **keys}, capture_output=True)


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request_in(body, kind="application/x-protobuf"):
    """OTLP's JSON is protobuf's own, but for hexadecimal ids."""

    def with_ids(fields):
        ids = {
            key: base64.urlsafe_b64encode(bytes.fromhex(fields[key])).decode() for key in fields if key.endswith("Id")
        }
        return fields | ids

    if kind == "application/json":
        return ParseDict(json.loads(body, object_hook=with_ids), ExportTraceServiceRequest())
    return ExportTraceServiceRequest.FromString(body)


def spans_in(*request):
    return [*request_in(*request).resource_spans[0].scope_spans[0].spans]


@pytest.mark.parametrize(
    ("target", "keys", "path", "kind", "headers"),
    [
        (
            "langfuse",
            {"LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"},
            "/api/public/otel/v1/traces",
            "json",
            {"Authorization": basic("pk", "sk"), "x-langfuse-ingestion-version": "4"},
        ),
        ("phoenix", {}, "/v1/traces", "x-protobuf", {"Authorization": None}),
        ("phoenix", {"PHOENIX_API_KEY": "k"}, "/v1/traces", "x-protobuf", {"Authorization": "Bearer k"}),
        ("datadog", {"DD_API_KEY": "k"}, "/v1/traces", "x-protobuf", {"dd-api-key": "k", "dd-otlp-source": "llmobs"}),
        ("honeycomb", {"HONEYCOMB_API_KEY": "k"}, "/v1/traces", "json", {"x-honeycomb-team": "k"}),
        (
            "grafana",
            {"GRAFANA_INSTANCE_ID": "1", "GRAFANA_TOKEN": "k"},
            "/v1/traces",
            "x-protobuf",
            {"Authorization": basic(1, "k")},
        ),
    ],
)
def test_the_printed_command_sends_what_the_platform_asks_for(results, receiver, target, keys, path, kind, headers):
    sent = push(target, f"{receiver.url}/base/", **keys)
    assert sent.returncode == 0, sent
    got_path, got_headers, body = receiver.received[0]
    assert (got_path, got_headers["Content-Type"]) == (f"/base{path}", f"application/{kind}")
    assert {name: got_headers[name] for name in headers} == headers
    spans = spans_in(body, f"application/{kind}")
    operations = [span.name.split()[0] for span in spans]
    assert [operations.count(each) for each in ("invoke_agent", "chat", "execute_tool")] == [12, 26, 24]
    assert {span.parent_span_id for span in spans} <= {b"", *(span.span_id for span in spans)}


def test_langfuse_gets_scores_on_its_traces_and_none_for_an_errored_trial(results, receiver):
    assert push("langfuse", receiver.url, LANGFUSE_PUBLIC_KEY="pk", LANGFUSE_SECRET_KEY="sk").returncode == 0
    (*_, traces), (path, headers, body) = receiver.received
    assert (path, headers["Authorization"]) == ("/api/public/scores", basic("pk", "sk"))
    scores = json.loads(body)
    assert {score["traceId"] for score in scores} < {
        span.trace_id.hex() for span in spans_in(traces, "application/json")
    }
    assert sorted(score["value"] for score in scores if score["dataType"] == "BOOLEAN") == [0] * 5 + [1] * 6
    assert len({score["id"] for score in scores}) == 11 * 3


def test_it_sends_nothing_and_writes_no_key(results, receiver, monkeypatch):
    monkeypatch.setenv("DD_API_KEY", "the-secret")
    printed = cli("platforms", "--out=out", "--target=datadog", f"--base-url={receiver.url}", "--json")
    assert (receiver.received, "the-secret" in printed.text) == ([], False)
    assert printed.json["targets"]["datadog"]["key_variables"] == ["DD_API_KEY"]


def test_the_command_fails_without_its_key_or_when_refused(results, receiver):
    unset = push("datadog", receiver.url)
    assert (unset.returncode != 0, b"DD_API_KEY" in unset.stderr, receiver.received) == (True, True, [])
    receiver.status = 401
    assert push("langfuse", receiver.url, LANGFUSE_PUBLIC_KEY="pk", LANGFUSE_SECRET_KEY="bad").returncode == 22
    assert len(receiver.received) == 1


def test_json_and_protobuf_say_the_same_each_time(results):
    for out in ("one", "two"):
        assert cli("platforms", f"--out={out}").code == 0
    text = Path("one/otlp-json/part-00001.json").read_text()
    assert request_in(text, "application/json") == request_in(Path("two/otlp-protobuf/part-00001.pb").read_bytes())
    span = json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    assert (len(span["traceId"]), len(span["spanId"]), type(span["startTimeUnixNano"])) == (32, 16, str)


def test_a_large_sweep_goes_in_parts_and_none_is_left_from_the_last_export(here):
    call = [("tool_request", {"tool": "read", "args": {}}), ("tool_result", {"status": "ok", "output": "x " * 15_000})]
    large, small = store(events=call * 70), store()
    assert cli("platforms", "--out=out", "--target=phoenix").code == 0
    parts = [path.read_bytes() for path in Path("out/otlp-protobuf").iterdir()]
    assert (max(map(len, parts)) < 1_000_000, sum(len(spans_in(part)) for part in parts)) == (True, 72)
    shutil.rmtree(large)
    assert cli("platforms", "--out=out", "--target=phoenix", "--bundles", small).code == 0
    assert [len(spans_in(path.read_bytes())) for path in Path("out/otlp-protobuf").iterdir()] == [1]


def test_trajectories_pass_the_formats_own_validator(results):
    store(timed=False)
    assert cli("platforms", "--out=out", "--target=atif").code == 0
    trajectories = [Trajectory.model_validate_json(path.read_bytes()) for path in Path("out/atif").iterdir()]
    assert len(trajectories) == 13
    assert sum(each.final_metrics.total_prompt_tokens or 0 for each in trajectories) == 2600
    assert sum(bool(each.subagent_trajectories) for each in trajectories) == 4


def test_the_trajectory_of_an_empty_trace_says_so(here):
    store()
    assert cli("platforms", "--out=out", "--target=atif").code == 0
    (path,) = Path("out/atif").iterdir()
    assert [step["message"] for step in json.loads(path.read_text())["steps"]] == ["Nothing was recorded."]


def test_todays_runs_hold_all_that_the_frozen_ones_do(here):
    assert cli("platforms", "--out=out", "--target=mlflow", "--bundles", SAMPLES / "format-1").code == 0
    (old,), (new,) = (
        json.loads(path.read_text())["runs"] for path in (SAMPLES / "runs-v1.json", Path("out/runs/runs.json"))
    )
    assert old.keys() <= new.keys()
    assert all(old[part].items() <= new[part].items() for part in ("params", "metrics", "tables"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--target=fenix"], "did you mean 'phoenix'"),
        (["--base-url=http://127.0.0.1"], "name that one"),
        (["--target=phoenix", "--base-url=localhost:6006"], "takes http(s)://"),
        (["--target=phoenix", "--base-url=http://me:hunter22@127.0.0.1"], "no credentials"),
        (["--target=phoenix", "--base-url=http://127.0.0.1/?key=hunter22"], "no credentials"),
    ],
)
def test_bad_flags_are_refused(here, flags, words):
    finished = cli("platforms", "--out=out", *flags)
    assert (finished.code, words in finished.err, "hunter22" in finished.text) == (2, True, False), finished


texts = st.text(max_size=12) | st.sampled_from(["Error: not one", '{"a": 1}', "[]", "null", " "])
arguments = st.dictionaries(
    st.text(max_size=3), st.recursive(st.none() | st.integers(-9, 2**60) | texts, st.lists, max_leaves=3), max_size=2
)
endings = st.tuples(st.just("ok"), texts, st.none()) | st.tuples(
    st.sampled_from(["error", "denied"]), st.sampled_from(["", "some output"]), texts.filter(bool)
)


def calls_with(inner):
    names, ids = st.sampled_from(["read", "write file", "é"]), st.sampled_from([None, "same", "call_2"])
    return st.lists(st.tuples(names, ids, arguments, endings, inner), max_size=3)


steps = st.lists(st.tuples(st.booleans(), calls_with(calls_with(calls_with(st.just([]))))), min_size=1, max_size=3)


def events_of(steps):
    """The calls of one step overlap, and end in reverse order."""
    events, requests = [("task_start", {"prompt": "Do it."})], []

    def run(calls, step, parent):
        first = len(requests) + 1
        requests.extend(calls)
        for number, (tool, call_id, args, *_) in enumerate(calls, first):
            request = {"tool": tool, "id": call_id, "args": args, "call": number, "step": step, "parent": parent}
            events.append(("tool_request", request))
        for number, (*_, (status, output, error), inner) in reversed([*enumerate(calls, first)]):
            run(inner, step, number)
            events.append(("tool_result", {"call": number, "status": status, "output": output, "error": error}))

    for step, (has_model, calls) in enumerate(steps, 1):
        events += [("model_turn", {"tokens": {"prompt_tokens": step, "completion_tokens": 1}})] * has_model
        run(calls, step, None)
    return events


def tree(calls, parent=None):
    return [
        (call.tool, call.args, call.status, call.output, call.error, tree(calls, number))
        for number, call in enumerate(calls, 1)
        if call.parent == parent
    ]


def round_trip(bundle, folder):
    """What comes back from each of the three forms."""
    assert cli("platforms", "--bundles", bundle, "--out", folder / "out").code == 0
    for form in ("otlp-json", "otlp-protobuf", "atif"):
        (file,) = (folder / "out" / form).iterdir()
        ingested = cli("ingest", "--in", file, "--bundles", folder / form)
        assert ingested.code == 0, ingested
        yield Bundle(next((folder / form).glob("*.tooltrace")))


@settings(max_examples=40)
@given(steps, st.booleans())
def test_export_then_ingest_gives_the_same_calls(tmp_path_factory, steps, timed):
    folder = tmp_path_factory.mktemp("trip")
    bundle = Bundle(store(folder, events=events_of(steps), timed=timed))
    for ingested in round_trip(bundle.path, folder):
        assert tree(recorded_calls(ingested.events)) == tree(recorded_calls(bundle.events))


@pytest.mark.parametrize("task", ["good", "flaky", "hostile"])
def test_a_real_trial_comes_back_with_its_calls_tokens_and_verdict(results, here, task):
    bundle = Bundle(next(results.glob(f"*{task}-1.*")))
    for ingested in round_trip(bundle.path, here):
        assert tree(recorded_calls(ingested.events)) == tree(recorded_calls(bundle.events))
        assert ingested.result.usage.tokens == bundle.result.usage.tokens
        assert (ingested.result.outcome, ingested.result.final_output) == (
            bundle.result.outcome,
            bundle.result.final_output,
        )


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("answer", [None, "Done.", "A long answer. " * 200], ids=["none", "short", "long"])
def test_a_trial_comes_back_with_its_task_prompt_steps_and_answer(here, has_model, answer):
    events = [
        ("task_start", {"prompt": "Do it."}),
        *[("model_turn", {})] * has_model,
        *(("tool_request", {"tool": tool, "args": {}, "step": 1}) for tool in "ab"),
        *(("tool_result", {"call": number, "status": "ok"}) for number in (1, 2)),
        *[("model_turn", {"text": answer})] * has_model,
        *[("agent_message", {"message": (answer or "")[:500], "whole_message": answer})] * bool(answer),
    ]
    own = {"task_id": "shop/own", "steps": 2, "scripted": True, "variant_of": "f", "alteration": "x", "replay_of": "r"}
    bundle = store(events=events, **own, final_output=answer and answer[:2000])
    for ingested in round_trip(bundle, here):
        result = ingested.result
        assert result.model_dump(include=set(own)) == own
        assert (ingested.events[0].payload["prompt"], recorded_answer(ingested.events)) == ("Do it.", answer)
        assert result.usage.model_calls == (2 if has_model else None)
    assert cli("ingest", "--in=out/atif", "--task-id=shop/other", "--json").json["task_id"] == "shop/other"


def test_without_the_extra_it_does_all_that_it_can_and_says_what_it_left_out(here, monkeypatch):
    store()
    monkeypatch.setitem(sys.modules, ExportTraceServiceRequest.__module__, None)
    finished = cli("platforms", "--out=out", "--json")
    assert (finished.code, [*finished.json["left_out"]]) == (0, ["phoenix", "datadog", "grafana"])
    assert [*finished.json["targets"]] == ["langfuse", "honeycomb", "mlflow", "wandb", "atif"]
    assert "left out phoenix, datadog, grafana: OTLP in protobuf needs" in finished.err
    assert sorted(os.listdir("out")) == ["atif", "langfuse-scores", "otlp-json", "runs"]
    named = cli("platforms", "--out=named", "--target=phoenix")
    assert (named.code, "pip install" in named.err, Path("named").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("agent", "config", "model", "provider"),
    [
        ("anthropic", {}, "m", "anthropic"),
        ("gemini", {}, "m", "gcp.gemini"),
        ("openai_compat", {}, "m", "openai"),
        ("openai_compat", {"provider": "groq"}, "m", "groq"),
        ("mine", {}, "claude-x", "anthropic"),
        ("mine", {}, None, "unknown"),
    ],
)
def test_the_agents_span_and_each_model_calls_name_a_provider(here, agent, config, model, provider):
    store(events=[("model_turn", {"model": model})], agent=agent, agent_config=config)
    assert cli("platforms", "--out=out").code == 0
    spans = spans_in(Path("out/otlp-protobuf/part-00001.pb").read_bytes())
    names = [
        each.value.string_value for span in spans for each in span.attributes if each.key == "gen_ai.provider.name"
    ]
    assert names == [provider, provider]


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T00:00:00Z"])
def test_a_time_or_a_count_that_otlp_cannot_hold_is_left_out(here, time):
    store(started_at=time, finished_at=time, steps=2**63)
    assert cli("platforms", "--out=out").code == 0
    [span] = spans_in(Path("out/otlp-protobuf/part-00001.pb").read_bytes())
    values = {each.key: each.value for each in span.attributes}
    assert (values["tooltrace.times_known"].bool_value, "tooltrace.steps" in values) == (False, False)
    assert span.start_time_unix_nano == span.end_time_unix_nano
