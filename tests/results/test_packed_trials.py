"""Packed trials read just as the rows that they were made from."""

import json
import random
import tracemalloc
from array import array

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.results.worlds import PLAIN
from tooltrace_pytest.results.packed_trials import FEWEST_WORTH_PACKING, PackedTrials
from tooltrace_pytest.results.stats.intervals import percentile
from tooltrace_pytest.results.summary import TaskTrials, summarize_overall

trials = st.builds(
    PLAIN._replace,
    outcome=st.sampled_from(["passed", "failed", "errored", "cancelled", "unscored"]),
    wall_ms=st.floats(0, 1e9),
    tool_ms=st.floats(0, 5e6).map(lambda value: round(value, 3)),
    cost_usd=st.sampled_from([0, 0.0, 0.25, None]),
    steps=st.sampled_from([0, 3, 2**40]),
    total_tokens=st.integers(0, 2**32),
    anomalies=st.sampled_from([(), ("truncated",)]),
    scores=st.sampled_from([(), (("tone", 0.5),)]),
    owasp_ids=st.sampled_from([None, ("LLM01",)]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(st.lists(trials, min_size=1, max_size=4), min_size=1, max_size=3))
def test_rows_and_summaries_are_unchanged(tasks):
    packed = [PackedTrials(rows) for rows in tasks]
    for rows, each in zip(tasks, packed, strict=True):
        assert repr(list(each.values())) == repr(rows)
        assert repr(dict(each)) == repr(dict(enumerate(rows)))
        assert (-1 in each, len(rows) in each) == (False, False)
    from_columns = summarize_overall([TaskTrials(5, each.values()) for each in packed])
    assert from_columns == summarize_overall([TaskTrials(5, rows) for rows in tasks])


def test_a_trial_takes_little_more_than_the_numbers_that_vary():
    rows = [PLAIN._replace(wall_ms=n / 3, model_ms=n / 7, total_tokens=1000 + n) for n in range(1000)]
    tracemalloc.start()
    packed = PackedTrials(rows)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 30 * len(packed)


def test_a_sweep_that_is_large_enough_to_pack_stores_the_same_report_as_its_bundles_give(project):
    project.tasks(2)
    project.pytest(f"--tooltrace-runs={FEWEST_WORTH_PACKING}", "--tooltrace-agent=scripted")
    [path] = project.results_folder.glob("benchmark-*.json")
    report = json.loads(text := path.read_text())
    results = report.pop("results")
    assert text.startswith(json.dumps(report, indent=2).removesuffix("\n}"))
    assert report["summary"]["overall"]["passed"] == len(results) == 2 * FEWEST_WORTH_PACKING
    for task, summary in report["summary"]["per_task"].items():
        times = sorted(each["wall_ms"] for each in results if each["task_id"] == task)
        assert times[len(times) // 2 - 1] <= summary["wall_ms_p50"] <= times[len(times) // 2]
    assert len(report["summary"]["per_task"]) == 2


def test_a_percentile_of_more_values_than_are_sorted_at_once():
    values = array("d", random.Random(0).sample(range(10_001), 10_001))
    assert [percentile(values, each) for each in (0, 0.5, 0.95, 1)] == [0, 5_000, 9_500, 10_000]
    assert percentile(values, 0.00005) == 0.5
