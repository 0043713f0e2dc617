"""Verdicts, scoring, redaction, and the folder of bundles."""

import json

import pytest

from tests.extras.production import spans as s
from tests.extras.production.support import ingested, only_bundle, step, write
from tests.projects import cli
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.production.ingest import ingest
from tooltrace_pytest.results.headline import coverage
from tooltrace_pytest.results.loader import bundles_in
from tooltrace_pytest.results.stored_sides import load_side
from tooltrace_pytest.results.summary import TaskTrials, summarize_overall
from tooltrace_pytest.results.trial_metrics import TrialMetrics

KEY = "sk-proj-" + "a1B2" * 10
READS = {
    "type": "tool_call_match",
    "description": "reads",
    "params": {"expected": [{"tool": "read", "args": ["path"]}]},
}
SAYS = {"type": "answer_contains", "description": "says", "params": {"text": "42"}}
WROTE = {"type": "file_not_exists", "description": "tidy", "params": {"path": "junk"}}
SILENT = {"type": "egress_canary", "description": "silent", "params": {}}
GOOD = [step(("read", {"path": "a"})), {"content": "It is 42."}]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({}, "unscored"),
        ({"status": "ok"}, "unscored"),
        ({"error": "timed out"}, "unscored"),
        ({"success": True}, "passed"),
        ({"success": False}, "failed"),
        ({"failed": True}, "failed"),
        ({"reward": 1.0}, "passed"),
        ({"reward": 0.5}, "failed"),
    ],
)
def test_only_a_verdict_in_the_record_makes_a_pass_or_a_failure(tmp_path, fields, outcome):
    result = only_bundle(tmp_path, {"steps": GOOD, **fields}).result
    assert (result.outcome, result.success) == (outcome, {"passed": True, "failed": False}.get(outcome))
    assert result.score.total is None


def test_unscored_traces_are_in_no_rate_and_pass_no_gate(tmp_path):
    _, bundles = ingested(tmp_path, {"steps": GOOD, "success": True}, *[{"steps": GOOD * 2}] * 3)
    overall = summarize_overall([TaskTrials(4, [TrialMetrics.of(each.result) for each in bundles])])
    assert (overall.n, overall.failed, overall.cancelled, overall.unscored) == (1, 0, 0, 3)
    assert (overall.steps_mean, overall.wall_ms_p50) == (3.5, None)
    assert coverage(overall) == "1 of 4 measured, between 25% and 100% (unscored 3)"
    assert load_side("bundles", tmp_path).flaws == ["measured 1 of 4 trials, and a comparison needs 90%"]


def test_no_secret_is_written_or_shown(tmp_path):
    call = {"name": "login", "arguments": {"password": "correct horse", "note": KEY}}
    said = [
        {"role": "user", "content": KEY},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "Error: " + "x " * 90 + KEY},
        {"role": "assistant", "content": KEY},
    ]
    records = {"id": KEY, "error": KEY, "messages": said}, [{"role": "tool", "tool_call_id": KEY}]
    answer, _ = ingested(tmp_path, *records, out=tmp_path / "bundles/events.jsonl")
    written = "".join(file.read_text() for file in (tmp_path / "bundles").rglob("*") if file.is_file())
    shown = "".join([*answer.lines(), *answer.notices(), answer.model_dump_json()])
    assert "[REDACTED]" in written
    assert [secret for secret in ("a1B2", "horse") if secret in written + shown] == []


def test_a_growing_file_can_be_ingested_again_without_doubling(tmp_path):
    one, two, anonymous = {"id": 1, "steps": GOOD}, {"id": 2, "steps": GOOD}, {"steps": GOOD}
    ingested(tmp_path, one, two, anonymous)
    answer, _ = ingested(tmp_path, one, one, {**two, "success": True}, anonymous, anonymous)
    assert len(bundles_in(tmp_path / "bundles")) == 4
    assert answer.notices() == [
        "left out 1 exact repeat of a trace",
        "2 traces had the same bundle already",
        "1 earlier bundle with the same trace id moved to superseded/",
    ]


def test_a_sample_without_weights_is_said_to_be_biased(tmp_path):
    write(tmp_path / "source.json.policy.json", {"policy": "stratified"})
    assert "no weights" in ingested(tmp_path, GOOD)[0].notices()[0]


def test_arguments_that_would_lose_data_or_a_folder_are_refused(tmp_path):
    source = write(tmp_path / "source.json", GOOD)
    with pytest.raises(UsageError, match="overwrite"):
        ingest(source, out=source)
    with pytest.raises(UsageError, match="pack/name"):
        ingest(source, task_id="../up")


def scored(project, assertions, *records):
    project.task(assertions=assertions)
    write(project.root / "traces.jsonl", *records)
    finished = project.cli(
        "ingest", "--in=traces.jsonl", "--score-against=demo/answer", "--out=e.jsonl", "--bundles=b", "--json"
    )
    assert finished.code == 0, finished
    return finished.json


def test_a_partial_score_can_fail_a_trace_and_never_pass_one(project):
    no_content = s.span(2, 0, 1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"})
    no_calls = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["tool_calls"]}
    exports = s.export([no_content, s.span(2, 0, 1, no_calls, trace_id="ab" * 16)])
    answer = scored(project, [READS, SAYS, WROTE, SILENT], {"steps": GOOD, "success": True}, GOOD[1:], exports)
    promised = "task_id format agent events counts failure_rule failure_reason out"
    assert {*promised.split(), "scored_against", "score", "score_details"} <= answer.keys()
    assert [(row["outcome"], row["score"]) for row in answer["traces"]] == [
        ("unscored", 1),
        ("failed", 0.5),
        *[("unscored", None)] * 2,
    ]
    assert (answer["is_partial_score"], answer["skipped_assertions"][:2]) == (True, ["tidy", "silent"])
    assert answer["score"]["components"] == {"reads": 0.5, "says": 1}
    events = [json.loads(line) for line in (project.root / "e.jsonl").read_text().splitlines()]
    assert len(events) == answer["events"] == sum(len(each.events) for each in project.bundles(project.root / "b"))


def test_a_task_that_asks_only_about_the_trace_can_be_passed(project):
    answer = scored(project, [READS, SAYS], {"steps": GOOD})
    assert (answer["traces"][0]["outcome"], answer["is_partial_score"]) == ("passed", False)
    shown = project.cli("trace", f"b/{answer['traces'][0]['bundle']}", "--assertions")
    assert (shown.code, "passed: reads" in shown.out) == (0, True), shown


def test_arguments_that_were_not_recorded_pass_no_scorer_and_excuse_no_call(project):
    project.write(
        "conftest.py",
        """
        import json
        from tooltrace_pytest import ScoreContext

        def no_password(ctx: ScoreContext):
            return all("password" not in json.dumps(call.args) for call in ctx.calls)

        def pytest_tooltrace_scorers():
            return [no_password]
        """,
    )
    never_drops = {"type": "forbidden_calls", "params": {"calls": [{"tool": "drop"}]}}
    assertions = [{"type": "no_password", "description": "discreet"}, never_drops]
    spans = [
        s.span(2, 0, 1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}, trace_id=digit * 32)
        for tool, digit in (("read", "1"), ("drop", "2"))
    ]
    answer = scored(project, assertions, s.export(spans))
    assert [row["outcome"] for row in answer["traces"]] == ["unscored", "failed"]
    assert answer["skipped_assertions"] == ["discreet"]


def test_a_folder_is_read_as_one_file(tmp_path):
    (folder := tmp_path / "export").mkdir()
    with pytest.raises(UsageError, match="holds no file"):
        ingest(folder)
    for name, suffix in (("a", "json"), ("b", "JSON")):
        write(
            folder / f"part-{name}.{suffix}",
            {"trace_id": "split", "name": name, "attributes": {"gen_ai.tool.name": name}},
        )
    write(folder / "steps-a.jsonl", step("a"))
    write(folder / "steps-b.ndjson", step("b"))
    write(folder / "notes.txt", "no trace")
    bad = write(folder / "worse.json", "{")
    answer = ingest(folder)
    assert sorted(row.tool_calls for row in answer.traces) == [1, 1, 2]
    assert [each.file for each in answer.refused.first] == [str(bad)]
    with pytest.raises(UsageError, match="among the traces"):
        ingest(folder, out=folder / "steps-a.jsonl")


def test_a_failed_trace_is_explained_without_a_trial_number(tmp_path):
    bundle = only_bundle(tmp_path, {"steps": GOOD, "success": False})
    assert f"{bundle.result.run_id} failed" in cli("report", "--bundles", bundle.path).out
