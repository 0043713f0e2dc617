from statistics import fmean, stdev

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.extras.production.support import ingested, only_bundle, problems_of, step, write
from tests.extras.production.traffic import Traffic
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.production.drift import drift, drift_between
from tooltrace_pytest.extras.production.ingest import ingest
from tooltrace_pytest.extras.production.sampling.sample import sample
from tooltrace_pytest.extras.production.windows import Window
from tooltrace_pytest.results.bundles.store import write_bundle
from tooltrace_pytest.results.stats.samples import Sample
from tooltrace_pytest.results.stats.weights import WeightedMean
from tooltrace_pytest.results.stored_sides import load_side


def window(folder, name, *records, **options):
    (folder / name).mkdir()
    ingested(folder / name, *records, **options)
    return folder / name / "bundles"


def runs(count, steps=1, **fields):
    return [{"steps": [step("find")] * steps, **fields}] * count


def verdicts(answer):
    return {row.metric: row.verdict for row in answer.metrics}


@settings(max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30), st.sampled_from([1, 4, 100]))
def test_equal_weights_give_the_gate_s_own_sample(values, weight):
    found, plain = WeightedMean.of(values, [weight] * len(values), weight).as_sample(), Sample.of(values)
    assert found == pytest.approx(plain)


def test_the_weighted_rate_is_unbiased_and_its_interval_covers():
    world, chance = Traffic(5_000, errors=0.01, silent=0.2), np.random.default_rng(1)
    found = [world.window(chance).estimate_rate() for _ in range(300)]
    errors = [each.rate - world.rate for each in found]
    assert abs(fmean(errors)) < 3 * stdev(errors) / 300**0.5
    assert fmean(each.ci_low <= world.rate <= each.ci_high for each in found) >= 0.92


def test_false_alarms_are_rare_and_doubled_steps_are_caught():
    world, chance = Traffic(10_000, errors=0.005), np.random.default_rng(1)
    assert sum(drift_between(world.window(chance), world.window(chance)).drifted for _ in range(60)) <= 6
    for _ in range(5):
        answer = drift_between(world.window(chance), world._replace(slowness=2).window(chance))
        assert (answer.silent_decay, verdicts(answer)["steps"], answer.exit_code()) == (True, "regressed", 8)


def test_a_sample_that_caught_only_errors_rules_nothing_out():
    found = Traffic(100, errors=0.2).window(np.random.default_rng(0))
    [kept] = found.tasks.values()
    kept[:] = [run for run in kept if run.weight == 1]
    assert (found.estimate_rate().rate, found.estimate_rate().ci_high > 0.9) == (0, True)


def test_weights_travel_from_sample_through_ingest(tmp_path):
    traffic = [{"id": n, "steps": [step("find")], "success": n % 100 > 0, "error": n % 100 == 0} for n in range(3000)]
    answer = sample(write(tmp_path / "traffic.jsonl", *traffic), tmp_path / "kept.jsonl")
    ingest(tmp_path / "kept.jsonl", bundles=tmp_path / "bundles")
    found = drift(tmp_path / "bundles", objective=0.95)
    rate = found.current.estimate_rate
    assert 30 / answer.kept > 0.3
    assert rate.ci_low < 0.99 < rate.ci_high
    assert rate.rate == pytest.approx(0.99, abs=0.005)
    assert (found.current.traffic, found.error_budget.failures) == (30 + 100 * (answer.kept - 30), 30)
    assert "weighted sample" in load_side("bundles", tmp_path).flaws[0]


def test_spans_that_were_sampled_one_by_one_are_refused(tmp_path):
    span = {"trace_id": "t", "name": "x", "attributes": {}, "tooltrace_sampling": {}}
    answer, _ = ingested(tmp_path, *runs(1), span)
    assert "one trace a line" in dict(problems_of(answer))[2]


def test_behaviour_is_watched_without_verdicts_and_in_both_directions(tmp_path):
    short, long = window(tmp_path, "short", *runs(20, 3)), window(tmp_path, "long", *runs(20, 6))
    worse, better = drift(long, short, 0.9), drift(short, long)
    unmeasured = dict.fromkeys(["success_rate", "tokens_per_run", "wall_ms"], "not_measured")
    assert verdicts(worse) == {"steps": "regressed", "failed_tool_calls": "no_change_detected", **unmeasured}
    assert next(worse.lines()) == "silent_decay: steps worsened, and the success rate does not show it"
    assert (worse.error_budget.remaining, worse.error_budget.exhausted, worse.current.estimate_rate.rate) == (None,) * 3
    assert (better.drifted, better.silent_decay, better.exit_code(), drift(short, short).drifted) == (
        True,
        False,
        0,
        False,
    )


def test_a_fall_in_success_is_not_silent(tmp_path):
    answer = drift(window(tmp_path, "b", *runs(15, 6, success=False)), window(tmp_path, "a", *runs(15, success=True)))
    assert (verdicts(answer)["success_rate"], answer.regressed, answer.silent_decay) == ("regressed", True, False)


def test_failures_alone_having_verdicts_is_no_rate_of_zero(tmp_path):
    folder = window(tmp_path, "a", *runs(4, success=False), *runs(16))
    answer = drift(folder, folder, 0.75)
    rate = answer.current.estimate_rate
    assert (rate.rate, rate.rate_low, rate.rate_high, answer.metrics[0].current) == (None, 0, 0.8, None)
    assert answer.error_budget.line().endswith("4 used, 1 left, if none of the 16 without a verdict failed")


@pytest.mark.parametrize(("objective", "remaining", "code"), [(0.8, 1, 0), (0.9, 0, 0), (0.95, -0.5, 8)])
def test_an_objective_is_a_budget_of_failures(tmp_path, objective, remaining, code):
    answer = drift(window(tmp_path, "a", *runs(9, success=True), *runs(1, success=False)), objective=objective)
    assert (answer.error_budget.remaining, answer.exit_code(), answer.drifted) == (remaining, code, None)


def test_a_damaged_bundle_is_named_and_other_tasks_are_refused(tmp_path):
    folder = window(tmp_path, "a", *runs(3))
    (damaged := next(folder.iterdir())).joinpath("result.json").write_text("{}")
    answer = drift(folder)
    assert (answer.current.runs, damaged.name in answer.notices()[0], answer.exit_code()) == (2, True, 5)
    with pytest.raises(UsageError, match="no task is the same"):
        drift_between(Window.read(folder), Window.read(window(tmp_path, "b", *runs(3), task_id="other/task")))


def test_an_experiments_faulted_trials_are_no_part_of_a_window(project):
    project.task()
    project.cli("perturb", "--task=demo/answer", "--perturbation=tool_failure:write_file", "--runs=3")
    found = Window.read(project.results_folder)
    assert (len(found.runs), found.left_out, found.estimate_rate().rate) == (3, 3, 1)


def test_a_run_that_is_left_out_adds_no_agent_to_the_window(tmp_path):
    variant = {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "other"},
        "steps": [{"source": "agent", "message": "Done."}],
        "extra": {"tooltrace": {"variant_of": "demo/answer", "alteration": "a fault"}},
    }
    found = Window.read(window(tmp_path, "a", *runs(2), variant))
    assert (found.agents, found.left_out) == ({"external"}, 1)


def test_a_window_of_only_the_gates_reruns_is_refused(tmp_path):
    original = only_bundle(tmp_path, *runs(1))
    files = {name: original.read(name) for name in original.manifest.checksums}
    files["result.json"] = original.result.model_copy(update={"confirmation": True}).model_dump_json().encode()
    write_bundle(tmp_path, "rerun.tooltrace", files, "2026-01-01T00:00:00Z")
    with pytest.raises(UsageError, match="no ordinary run"):
        drift(tmp_path)
