import json
import shutil

from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.reports.viewer.support import bundle_of, data_in, html_of, trials_in
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.cli import main
from tooltrace_pytest.reports.payloads import PayloadReport
from tooltrace_pytest.reports.viewer import report as reporter
from tooltrace_pytest.reports.viewer.index import histogram
from tooltrace_pytest.reports.viewer.page import as_json
from tooltrace_pytest.reports.viewer.rows import Row
from tooltrace_pytest.reports.viewer.transcripts import LONGEST_TEXT, timeline_of
from tooltrace_pytest.results.alignment import Conduct, aligned

PASSED = Row("name", 0, "passed", None, None, None, None, 1.0, 1, 1.0, None, None)


def event(kind, timestamp="2026-01-01T00:00:00+00:00", **payload):
    return TraceEvent(timestamp=timestamp, seq=1, type=kind, payload=payload)


def comparisons_in(file):
    index = data_in(file)["index"]
    return [(each["source"], each["verdict"], each["baseline"] is not None) for each in index["comparisons"]]


def test_the_command_writes_the_sweeps_own_figures_and_every_transcript(sweeps, tmp_path):
    done = CliRunner().invoke(
        main, ["report", "--bundles", str(sweeps / "branch"), "--output", str(tmp_path / "r.html")]
    )
    assert done.exit_code == 0, done.output
    data = data_in(tmp_path / "r.html")
    index = data.pop("index")
    stored = json.loads(next((sweeps / "branch").glob("benchmark-*.json")).read_text())
    assert index["groups"][0]["overall"] == stored["summary"]["overall"]
    assert {f"trial:{path.stem}" for path in (sweeps / "branch").glob("*.tooltrace")} == set(data)
    verdicts = [(row["metric"], row["verdict"]) for row in index["comparisons"][0]["metrics"]]
    assert verdicts == [(row["metric"], row["verdict"]) for row in stored["gate"]["metrics"]]
    assert "Against the baseline: regressed." in (tmp_path / "r.html").read_text()  # For where scripts are blocked.


def test_a_comparison_comes_from_the_gate_or_a_baseline_or_an_earlier_sweep(sweeps, branch, tmp_path):
    file = tmp_path / "r.html"
    assert comparisons_in(html_of(file, sweeps / "main")) == []
    assert comparisons_in(html_of(file, branch)) == [("gate", "regressed", False)]
    assert comparisons_in(html_of(file, branch, sweeps / "main")) == [("gate", "regressed", True)]
    assert comparisons_in(html_of(file, branch, baseline=str(sweeps / "main"))) == [("baseline", "regressed", False)]
    next(branch.glob("benchmark-*.json")).unlink()
    assert comparisons_in(html_of(file, branch, sweeps / "main")) == [("report", "regressed", True)]


def test_an_exported_payload_has_figures_but_no_transcripts(sweeps, tmp_path):
    payload = next((sweeps / "branch").glob("benchmark-*.json")).read_bytes()
    reporter.write_html(PayloadReport(payload, "payload"), tmp_path / "r.html")
    (index,) = data_in(tmp_path / "r.html").values()
    assert len(trials_in(index)) == 18


def test_two_bundles_of_one_name_each_get_a_link(sweeps, tmp_path):
    for trial in (0, 1):
        shutil.copytree(bundle_of(sweeps / "branch", "answer", trial), tmp_path / str(trial) / "same.tooltrace")
    data = data_in(html_of(tmp_path / "r.html", tmp_path / "0", tmp_path / "1"))
    answers = {row["answer"]: data[f"trial:{row['name']}"]["answer"] for row in trials_in(data["index"])}
    assert list(answers) == list(answers.values()) == ["Finished answer number 0.", "Finished answer number 1."]


def test_transcripts_stay_within_their_bytes(sweeps, tmp_path, monkeypatch):
    monkeypatch.setattr(reporter, "TRANSCRIPT_BYTES", 0)
    bare = html_of(tmp_path / "bare.html", sweeps / "branch")
    monkeypatch.setattr(reporter, "TRANSCRIPT_BYTES", 5_000)
    some = html_of(tmp_path / "some.html", sweeps / "branch")
    assert len(data_in(bare)) == 1 < len(data_in(some))
    assert some.stat().st_size - bare.stat().st_size <= 5_000


def test_each_failing_task_gets_its_commonest_cause_and_a_pass_before_any_gets_more():
    def task(name, causes):
        rows = [PASSED._replace(name=f"{name}{at}", cause=cause.strip() or None) for at, cause in enumerate(causes)]
        return [row._replace(outcome="failed") if row.cause else row for row in rows]

    order = reporter.by_priority([task("a", "   "), task("b", "xyy  "), task("c", " zzz")])
    assert [set(order[:2]), set(order[2:4]), set(order[4:6])] == [{"b1", "b3"}, {"c1", "c0"}, {"a0", "b0"}]
    assert len(set(order)) == 12


@given(st.lists(st.none() | st.floats(0, 1e9), max_size=30))
def test_a_histogram_counts_every_known_value_in_a_bar_that_spans_it(values):
    known = [value for value in values if value is not None]
    found = histogram([PASSED._replace(wall_ms=value) for value in values], "wall_ms")
    assert (found is None) == (not known)
    if found:
        counts, edges = found["counts"]["passed"], found["edges"]
        assert (len(counts) % 2, len(edges)) == (0, len(counts) + 1)
        bars = [at for at, count in enumerate(counts) for _ in range(count)]
        for value, at in zip(sorted(known), bars, strict=True):
            assert edges[at] * 0.999 <= value <= edges[at + 1] * 1.001


def test_overlapping_calls_keep_their_own_results_and_their_own_inner_calls():
    steps = timeline_of(
        [
            event("tool_request", tool="first", call=1),
            event("tool_request", tool="second", call=2),
            event("tool_request", tool="inner", call=3, parent=1),
            event("tool_result", call=2, status="denied"),
            event("tool_result", call=1, status="ok"),
        ]
    )
    shown = [(step.title, step.depth, step.status) for step in steps]
    assert shown == [("first", 0, "ok"), ("inner", 1, "no result"), ("second", 0, "denied")]


def test_calls_that_differ_only_past_the_cut_or_in_a_last_digit_are_told_apart():
    values = ["x " * LONGEST_TEXT + "a", "x " * LONGEST_TEXT + "b", 2**64, 2**64 + 1, "1", 1]
    events = [event("tool_request", tool="write", args={"value": value}) for value in values]
    steps = timeline_of(events)
    assert len({call.exact for call in Conduct.of_events(events).calls}) == len(values)
    assert steps[0].arguments[0][1].endswith("[cut: the bundle has all 100,001 characters]")
    assert steps[3].arguments == [("value", "18446744073709551617")]


KINDS = ["tool_request", "tool_result", "model_turn", "task_start", "agent_message", "fault", "own"]
KEYS = ["tool", "args", "call", "parent", "status", "data", "error", "output", "duration_ms", "text"]
LEAVES = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(max_size=3)
PAYLOADS = st.dictionaries(st.sampled_from(KEYS), LEAVES | st.lists(LEAVES, max_size=2))
TIMES = st.sampled_from([None, "", "2026-01-01T00:00:00", "2026-01-01T00:00:01+00:00"])


@given(st.lists(st.tuples(st.sampled_from(KINDS), TIMES, PAYLOADS), max_size=8))
def test_any_trace_gives_strict_json_with_every_call_once(events):
    steps = timeline_of([event(kind, timestamp, **payload) for kind, timestamp, payload in events])
    shown = json.loads(as_json(steps), parse_constant=lambda name: 1 / 0)
    conduct = Conduct.of_events([event(kind, timestamp, **payload) for kind, timestamp, payload in events])
    assert {pair.relation for pair in aligned(conduct, conduct)} <= {"same"}
    requests = sum(kind == "tool_request" for kind, *_ in events)
    assert sorted(step["call"] for step in shown if step["call"]) == list(range(1, requests + 1))
