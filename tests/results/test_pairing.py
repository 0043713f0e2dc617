"""The gate on trials that are paired with the baseline's."""

from math import comb, sqrt
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from tests.results.paired_worlds import Code, changed, gated
from tooltrace_pytest.results.comparison_text import outcome
from tooltrace_pytest.results.flips import runs_to_accuse
from tooltrace_pytest.results.stats.differences import Difference
from tooltrace_pytest.results.stats.samples import Overlap, Sample


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_the_paired_variance_is_that_of_a_paired_t_test(seed, n):
    random = Random(seed)
    pairs = [(old := random.gauss(10, 3), old + random.gauss(1, 1)) for _ in range(n)]
    old, new = map(Sample.of, zip(*pairs, strict=True))
    difference = Difference.of([(old, new)], "amount", overlaps=[Overlap.of(pairs)])
    expected = ttest_rel(*reversed([*zip(*pairs, strict=True)]))
    assert (difference.delta / sqrt(difference.variance), difference.degrees) == pytest.approx(
        (expected.statistic, n - 1)
    )


@pytest.mark.parametrize(("tasks", "runs", "baseline_runs"), [(1, 1, 1), (1, 3, 3), (3, 2, 20), (20, 5, 5)])
def test_an_unchanged_agent_is_cleared_for_certain(tasks, runs, baseline_runs):
    for seed in range(10):
        comparison, _, calls = gated(Random(seed), *[[Code(0.6)] * tasks] * 2, runs, baseline_runs)
        assert (outcome(comparison).status, calls, comparison.confirmation_runs) == ("green", 0, 0)


@pytest.mark.parametrize("pairs", [1, 2, 5, 10, 20])
def test_flaky_code_is_accused_no_more_often_than_stated_whatever_its_rate(pairs):
    alpha = 0.01 / 20
    needed = {flips: runs_to_accuse(flips, pairs, alpha, 1 + 150 // flips) for flips in range(1, pairs + 1)}

    def chance(rate):
        flip = rate * (1 - rate)
        return sum(
            comb(pairs, flips) * (rate * (1 - rate) ** runs) ** flips * (1 - flip) ** (pairs - flips)
            for flips, runs in needed.items()
            if runs
        )

    assert max(chance(step / 1000) for step in range(1, 1000)) <= alpha
    assert pairs == 1 or needed[pairs]


def test_two_flips_are_red_and_one_is_a_suspect_and_neither_asks_a_model():
    seen = set()
    for seed in range(25):
        before = [Code(0.3)] * 20
        comparison, _, calls = gated(Random(seed), before, changed(before, {0}, works=0))
        flips = sum(each.trials for each in comparison.reuse.flipped) if comparison.reuse else 0
        expected = {0: [], 1: ["suspect"]}.get(flips, ["regressed"])
        assert ([each.verdict for each in comparison.task_verdicts], calls) == (expected, 0)
        seen.add(min(flips, 2))
    assert seen == {0, 1, 2}


def test_a_large_baselines_other_recordings_confirm_for_nothing():
    before = [Code(1.0)] * 20
    comparison, _, calls = gated(Random(0), before, changed(before, {3}, works=0), runs=1, baseline_runs=20)
    assert ([(each.task_id, each.verdict) for each in comparison.task_verdicts], calls) == (
        [("demo/t003", "regressed")],
        0,
    )


def test_a_task_that_the_change_reached_and_broke_is_confirmed_live():
    before = [Code(1.0)] * 20
    comparison, planned, calls = gated(Random(0), before, changed(before, {0}, changed_from=2, new_rate=0))
    assert (outcome(comparison).status, planned, calls > planned) == ("red", 10, True)


def test_a_broken_task_with_too_poor_a_baseline_to_accuse_it_keeps_the_build_from_green():
    before, suspects = [Code(0.5), *[Code(1.0)] * 39], 0
    for seed in range(12):
        comparison, _, _ = gated(Random(seed), before, changed(before, {0}, changed_from=1, new_rate=0))
        if comparison.metrics[0].delta < -1.5 / 200:
            assert outcome(comparison).status != "green"
            suspects += comparison.task_verdicts[0].verdict == "suspect"
    assert suspects


def test_where_every_first_request_differs_the_comparison_is_that_of_a_live_sweep():
    before = [Code(0.8)] * 5
    now = changed(before, range(5), changed_from=0, new_rate=0.5)
    with_reuse, live = (gated(Random(1), before, now, 3, 10, reuse=reuse)[0] for reuse in (True, False))
    assert with_reuse.model_dump(exclude={"reuse"}) == live.model_dump()
