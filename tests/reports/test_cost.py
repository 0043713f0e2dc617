"""`tooltrace cost`."""

import json

import pytest

from tests.projects import cli
from tests.reports.support import store


def costs(*flags):
    (sweep,) = cli("cost", "--json", *flags).json["sweeps"]
    return sweep


def test_the_money_of_a_real_sweep_is_found_by_task_and_by_ending(results, mixed_sweep):
    sweep = costs("--forecast-tasks=30", "--forecast-runs=10")
    assert (
        sweep["total"]["cost_usd"]
        == pytest.approx(mixed_sweep.overall()["cost"]["cost_usd"])
        == pytest.approx(26 * 0.02)
    )
    by_task = [(name, each["cost_usd"], each["priced_trials"]) for name, each in sweep["by_task"].items()]
    assert by_task == [
        ("demo/good", pytest.approx(0.24), 4),
        ("demo/flaky", pytest.approx(0.16), 4),
        ("demo/hostile", pytest.approx(0.12), 3),
    ]
    assert sweep["by_ending"]["passed"]["cost_usd"] == pytest.approx(0.32)
    assert sweep["by_ending"]["errored: provider"]["cost_usd"] is None
    assert sweep["cost_per_success_usd"] == pytest.approx(0.52 / 6)
    forecast = sweep["forecast"]
    assert [forecast[key] for key in ("cheapest_usd", "cost_usd", "dearest_usd")] == pytest.approx([12, 14, 18])
    assert sweep["human"] is None
    shown = cli("cost", "--forecast-runs=100", "--human-baseline=5").out
    assert "forecast for 3 tasks at 100 runs each: $14.00" in shown
    assert "against a person at $5.00 a task: cheaper" in shown


@pytest.mark.parametrize(
    ("passed", "baseline", "verdict"),
    [(10, 4, "cheaper"), (10, 2.1, "inconclusive"), (10, 1.2, "dearer"), (0, 4, "dearer"), (0, 1000, "inconclusive")],
)
def test_the_verdict_counts_failures_and_chance(here, passed, baseline, verdict):
    for number in range(20):
        store(outcome="passed" if number < passed else "failed", usage={"cost_usd": 1})
    sweep = costs(f"--human-baseline={baseline}")
    assert (sweep["human"]["verdict"], sweep["cost_per_success_usd"]) == (verdict, 2 if passed else None)


def test_a_trial_without_a_price_is_not_free(here):
    store()
    sweep = costs("--forecast-tasks=5", "--human-baseline=1")
    assert (sweep["total"]["cost_usd"], sweep["forecast"]["cost_usd"]) == (None, None)
    store(usage={"provider_cost_reported": 3, "currency": "USD"}, judge_usage={"cost_usd": 1}, by_tooltrace_bench=True)
    store(usage={"provider_cost_reported": 500, "currency": "JPY"}, by_tooltrace_bench=True)
    sweep = costs("--forecast-tasks=5", "--forecast-runs=1", "--human-baseline=100")
    assert (sweep["total"]["cost_per_trial_usd"], sweep["forecast"]["cost_usd"]) == (3, 20)
    assert (sweep["human"]["verdict"], sweep["cost_per_success_usd"]) == ("not_measured", None)
    assert "leave out 2 trials with no price" in cli("cost").out


def test_every_report_sees_the_dollars_that_tooltrace_bench_stored(here):
    store(usage={"provider_cost_reported": 3, "currency": "usd"}, by_tooltrace_bench=True)
    [summary] = json.loads(cli("report", "--json").out)["summaries"]
    assert summary["overall"]["cost"]["cost_usd"] == costs()["total"]["cost_usd"] == 3


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "inf"])
def test_a_baseline_must_be_an_amount(here, amount):
    store()
    assert cli("cost", f"--human-baseline={amount}").code == 2
