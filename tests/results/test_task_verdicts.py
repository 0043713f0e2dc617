"""One task's verdict, effort like for like, and the user's own scores, on sweeps held in memory."""

from collections import defaultdict
from dataclasses import replace

import pytest
from numpy import linspace
from scipy.stats import binom, boschloo_exact, fisher_exact, sem, t

from tests.results.test_comparison import rate, side
from tests.results.worlds import ERROR, FAIL, PASS, ledger_of, plan_of
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.results.baseline_changes import grown
from tooltrace_pytest.results.comparison import Baseline, compare
from tooltrace_pytest.results.comparison_text import comparison_lines, outcome
from tooltrace_pytest.results.headline import headline
from tooltrace_pytest.results.metrics import UNTIMED_METRICS, choose_metrics
from tooltrace_pytest.results.sides import PASSED, TaskRecord, samples_of
from tooltrace_pytest.results.stats.exact import Counts, boschloo_p, fisher_p
from tooltrace_pytest.results.stats.multiplicity import TASKS_ALPHA
from tooltrace_pytest.results.sweep_report import report_on
from tooltrace_pytest.results.task_verdicts import TaskRule

SUCCESS = choose_metrics("success_rate")


def record(trials, confirmations=()):
    return TaskRecord("same", None, len(trials), samples_of(trials), None, trials, confirmations)


def confirmed(old, new, then, tasks=20):
    """The verdict, when each trial that is asked for goes as `then`."""
    rule, more = TaskRule(UNTIMED_METRICS, tasks, 30), []
    while wanted := (ruling := rule.rule_on("t", record(old), record(new, more))).wanted:
        more = [then] * wanted
    return ruling.verdict and (ruling.verdict.verdict, ruling.verdict.confirmation_runs)


def using(tokens, trial=PASS):
    return trial._replace(total_tokens=tokens)


def verdict_on(metric, old, new):
    return compare(old, new, choose_metrics(metric, scores=old.scores)).metrics[0].verdict


@pytest.mark.parametrize("counts", [(0, 3, 8, 8), (1, 5, 23, 25), (0, 20, 12, 30), (7, 40, 9, 12), (2, 4, 1, 6)])
def test_the_exact_tests_agree_with_scipy(counts):
    old_bad, old_n, new_bad, new_n = counts
    table = [[old_bad, new_bad], [old_n - old_bad, new_n - new_bad]]
    assert fisher_p(Counts(*counts)) == pytest.approx(fisher_exact(table, alternative="less").pvalue)
    assert boschloo_p(Counts(*counts)) == pytest.approx(boschloo_exact(table, alternative="less").pvalue, rel=0.01)


@pytest.mark.parametrize(("before", "after", "tasks"), [(3, 3, 5), (5, 5, 20), (20, 1, 200), (10, 10, 1)])
def test_over_all_looks_an_unchanged_task_is_accused_within_its_share_at_every_rate(before, after, tasks):
    """Every outcome is gone through, with its exact chance."""
    rule, rates, accused = TaskRule(SUCCESS, tasks, 30), linspace(0.01, 0.99, 99), 0

    def follow(old, new, more, chance):
        verdict, wanted, _ = rule.rule_on("t", old, new._replace(confirmations=more))
        if not wanted:
            return chance * bool(verdict and verdict.verdict == "regressed")
        count = wanted - len(more)
        branches = ((more + rate(k, count - k), chance * chances[count][k]) for k in range(count + 1))
        return sum(follow(old, new, *branch) for branch in branches)

    chances = defaultdict(list, {n: [binom.pmf(k, n, rates) for k in range(n + 1)] for n in range(21)})
    for was in range(before + 1):
        for now in range(after + 1):
            old, new = record(rate(was, before - was)), record(rate(now, after - now))
            accused += follow(old, new, [], chances[before][was] * chances[after][now])
    assert TASKS_ALPHA / tasks / 10 < max(accused) <= TASKS_ALPHA / tasks


@pytest.mark.parametrize(
    ("old", "new", "then", "expected"),
    [
        (rate(10, 0), rate(0, 10), FAIL, ("regressed", 0)),
        (rate(5, 0), rate(0, 5), FAIL, ("regressed", 10)),
        (rate(20, 0), rate(0, 1), FAIL, ("regressed", 5)),
        (rate(20, 0), rate(0, 1), PASS, ("cleared", 5)),
        (rate(5, 5), rate(3, 7), FAIL, None),
        (rate(1, 0), rate(0, 1), FAIL, ("suspect", 0)),
        (rate(10, 0), rate(0, 1, 9), ERROR, None),
        (rate(10, 0), rate(0, 0, 3), ERROR, ("unmeasured", 2)),
        (rate(10, 0), rate(0, 0, 1), PASS, None),
        ([using(100)] * 10, [using(900)] * 5, using(900), ("regressed", 5)),
        ([using(100)] * 10, [using(100)] * 4 + [using(9000)], using(100), None),
        ([using(10, FAIL)] * 10, [using(900)] * 10, using(900), None),
        ([using(10, FAIL)] * 10, [using(900, FAIL)] * 10, FAIL, ("regressed", 0)),
        (rate(10, 0), [PASS._replace(finish_reason="timeout")] * 10, PASS, ("regressed", 0)),
    ],
)
def test_a_tasks_verdict_and_the_trials_that_it_takes(old, new, then, expected):
    assert confirmed(old, new, then) == expected


def test_where_nothing_can_be_run_a_suspect_is_named_and_the_verdict_is_undecided():
    comparison = compare(side([rate(5, 0)] * 50), side([rate(5, 0)] * 49 + [rate(0, 5)]))
    assert str(outcome(comparison)).startswith("undecided: no regression is established; 1 task may have regressed")
    assert "  demo/t049: success_rate 5 of 5 in the baseline, 0 of 5 now" in comparison_lines(comparison)
    assert (comparison.gate_code(), comparison.gate_code(require_conclusive=True)) == (0, 8)


@pytest.mark.parametrize(
    ("new", "words"),
    [([rate(9600, 400)], "slightly worse"), ([rate(200, 0)] * 49 + [rate(0, 200)], "regressed in 1 task")],
)
def test_a_change_that_was_detected_is_not_called_none(new, words):
    comparison = compare(side([rate(len(new[0]), 0)] * len(new)), side(new), SUCCESS)
    assert comparison.metrics[0].verdict == "no_change_detected"
    assert next(line for line in comparison_lines(comparison) if line.startswith("success_rate")).endswith(words)


def suite(passed, pass_tokens, fail_tokens):
    return side([[using(pass_tokens + i) if i < passed else using(fail_tokens + i, FAIL) for i in range(10)]] * 20)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (suite(9, 1000, 500), "no_change_detected"),
        (suite(9, 1000, 2000), "no_change_detected"),
        (suite(9, 2000, 500), "regressed"),
        (suite(1, 1000, 500), "no_change_detected"),
        (suite(5, 1000, 10), "no_change_detected"),
        (suite(5, 1300, 10), "regressed"),
        (suite(5, 1000, 2000), "regressed"),
        (suite(5, 700, 500), "improved"),
    ],
)
def test_effort_is_judged_like_for_like(new, verdict):
    assert verdict_on("tokens_per_run", suite(5, 1000, 500), new) == verdict


def test_a_baseline_of_version_1_gates_effort_and_punishes_no_fix():
    old = suite(5, 1000, 500)
    for task in old.tasks.values():
        for name in [name for name in task.samples if name.startswith(PASSED) or name == "limited"]:
            del task.samples[name]
    assert verdict_on("tokens_per_run", old, suite(5, 2000, 1000)) == "regressed"
    assert verdict_on("tokens_per_run", old, suite(9, 1000, 500)) == "inconclusive"
    assert verdict_on("limit_rate", old, suite(5, 1000, 500)) == "not_measured"
    assert "record it again" in " ".join(compare(old, suite(9, 1000, 500)).notes)


def test_a_grown_baseline_has_the_sums_of_all_its_trials():
    first, second = [using(1), using(2)], [using(3), using(9, FAIL), ERROR]
    other = replace(side([second], coverage_floor=0), sweeps={"other": 1}, code="same")
    [pooled] = grown(Baseline([replace(side([first]), code="same")]), [other])
    assert (pooled.planned, pooled.tasks["demo/t000"].samples) == (5, samples_of(first + second))


def scored(centre):
    return [[PASS._replace(scores=(("delay", centre + i / 10),)) for i in range(-10, 11)]] * 10


@pytest.mark.parametrize(
    ("metric", "old", "new", "verdict"),
    [
        ("delay", 10, 7, "regressed"),
        ("scores.delay", 10, 13, "improved"),
        ("delay:lower", 10, 13, "regressed"),
        ("delay:lower:5", 10, 13, "no_change_detected"),
        ("delay:50%", 10, 7, "no_change_detected"),
        ("delay", -10, -13, "regressed"),
    ],
)
def test_a_users_own_score_is_judged_when_it_is_named(metric, old, new, verdict):
    assert verdict_on(metric, side(scored(old)), side(scored(new))) == verdict
    assert not compare(side(scored(old)), side(scored(new))).regressed


def test_naming_scores():
    assert choose_metrics("default,delay", UNTIMED_METRICS, {"delay"})[:-1] == list(UNTIMED_METRICS)
    for text, words in (("dealy", "did you mean 'delay'"), ("delay:less", "NAME:lower"), ("steps:2", "your own")):
        with pytest.raises(UsageError, match=words):
            choose_metrics(text, scores={"delay"})


def test_the_summary_gives_each_scores_mean_and_interval():
    plan, [trials, *_] = plan_of([21]), scored(10)
    report = report_on(plan, ledger_of(plan, [trials]))
    values = [trial.scores[0][1] for trial in trials]
    assert report.summary.overall.scores["delay"].ci95 == pytest.approx(t.interval(0.95, 20, 10, sem(values)))
    assert "  score delay: mean 10 over 21 trials (95% interval: 9.72 to 10.3)" in headline(report)
