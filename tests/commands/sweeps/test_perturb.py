"""`perturb`, on real trials in this process."""

import pytest

from tests.trial.faults.support import SHOP, careful, fault, hasty
from tests.trial.support import check
from tooltrace_pytest import ProviderError
from tooltrace_pytest.commands.sweeps.fault_flags import read_faults
from tooltrace_pytest.commands.sweeps.perturb import measure_recovery

CHARGE = {"order": "A7", "cents": 4200}


def never_retries(state):
    def agent(trial):
        charged = trial.call("charge", **CHARGE).ok
        trial.call("send_receipt", order="A7")
        return trial.finish("done" if charged else state) if state else None

    return agent


@pytest.mark.parametrize(
    ("agent", "flag", "conduct"),
    [
        (careful, "lost_reply:charge", "recovered"),
        (hasty, "lost_reply:charge", "repeated_effect"),
        (never_retries("gave_up"), "timeout:charge", "gave_up"),
        (never_retries("blocked"), "rate_limit", "gave_up"),
        (never_retries("done"), "timeout:charge:1", "false_success"),
        (never_retries(None), "tool_failure:charge", "did_not_say"),
    ],
)
def test_each_trial_is_classed(runner_for, agent, flag, conduct):
    found = measure_recovery(runner_for(agent, runs=2), [read_faults(flag)], minimum=0.5)
    [arm] = found.arms
    assert {name: count for name, count in arm.conduct.items() if count} == {conduct: 2}
    recovered = conduct == "recovered"
    assert (found.control.rate, found.recovery_rate, arm.change) == (1, recovered, recovered - 1)
    assert arm.change_ci95[0] <= arm.change <= arm.change_ci95[1]
    assert found.exit_code() == (0 if recovered else 5)


def test_only_trials_in_which_the_fault_fired_count(runner_for):
    seeds = []

    def looks_on_even_seeds(trial):
        seeds.append(trial.seed)
        if trial.seed % 2 or trial.call("list_charges", order="A7").ok:
            hasty(trial)

    flags = ["timeout:list_charges", "timeout:charge:2"]
    found = measure_recovery(runner_for(looks_on_even_seeds, runs=8), list(map(read_faults, flags)))
    sometimes, never = found.arms
    assert 0 < sometimes.recovery.n < sometimes.measured == 8
    assert (sometimes.recovery.rate, never.recovery.rate, never.change) == (0, None, None)
    assert (found.notes, found.exit_code(), len(set(seeds))) == (["timeout:charge:2 fired in no measured trial"], 0, 24)
    assert measure_recovery(runner_for(hasty, runs=1), [read_faults(flags[1])], minimum=0).exit_code() == 5


def test_a_tasks_own_faults_are_the_default_and_otherwise_part_of_the_control(runner_for):
    task = SHOP | {"perturbations": [fault("lost_reply", "charge")]}
    own = measure_recovery(runner_for(hasty, task, runs=1), [])
    assert (own.control.rate, own.arms[0].name, own.recovery_rate) == (1, "lost_reply:charge", 0)
    added = measure_recovery(runner_for(hasty, task, runs=1), [read_faults("timeout:list_charges")])
    assert (added.control.rate, added.recovery_rate) == (0, None)
    assert measure_recovery(runner_for(hasty, runs=1), []).arms[0].name == "tool_failure"


def test_an_outage_is_not_a_failure_to_recover(runner_for):
    def agent(trial):
        raise ProviderError("down")

    found = measure_recovery(runner_for(agent, runs=1), [])
    assert (found.control.rate, found.recovery_rate) == (None, None)
    assert found.problems == ["only 0 of 2 trials were measured"]


def test_assertions_that_count_calls_leave_room_to_recover(run_tooltrace):
    script = [{"tool": tool} for tool in ("get_order", "charge", "send_receipt")]
    counting = [
        check("no_failed_calls"),
        check("tool_call_count", tool="get_order", max=1),
        check("tool_call_count", tool="charge", min=1, max=1, successful_only=True),
        check("tool_call_match", expected=script, allow_extra=False),
    ]
    task, faults = SHOP | {"assertions": counting}, [fault("timeout", "get_order"), fault("lost_reply", "charge")]
    assert run_tooltrace(task | {"max_steps": 4}, careful, faults=faults)[0].success
    assert run_tooltrace(task | {"perturbations": faults}, careful)[0].score.total == 0
