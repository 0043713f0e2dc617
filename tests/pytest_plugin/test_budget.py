"""`--tooltrace-budget`, and limits on one trial."""

import asyncio
from collections import Counter

import pytest

from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer, call, calls

# Each reply has 100 prompt tokens, so a call costs one cent and a solved trial two.
A_CENT_A_CALL = {"input": 100, "output": 0}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_budget_is_shared_and_not_exceeded_by_trials_of_even_cost(project, workers):
    project.tasks(10)
    with ScriptedServer(SOLVING_MODEL) as server:
        run = project.sweep(
            *model(server, price=A_CENT_A_CALL), "--tooltrace-runs=5", "--tooltrace-budget=0.51", workers
        )
    assert len(server.requests) == 50
    assert run.code == 1
    assert "80% of the budget is spent" in run.err
    assert "budget $0.51: $0.50 spent" in run.out
    report = project.report()
    assert sum(report["budget"]["not_run"].values()) == report["summary"]["overall"]["cancelled"] == 25
    if workers == "-n0":  # In rounds, so no task is favoured.
        assert set(Counter(each.task_id for each in project.results()).values()) == {2, 3}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_the_overshoot_is_at_most_one_call_for_each_trial_in_flight(project, workers):
    project.tasks(12, max_steps=1000)

    async def script(request):
        """The first trial is cheap, so many are let in. They all loop."""
        await asyncio.sleep(0.002)
        return SOLVING_MODEL(request) if len(server.requests) <= 2 else calls(call("read_file", path="absent"))

    with ScriptedServer(script) as server:
        project.sweep(*model(server, price=A_CENT_A_CALL), "--tooltrace-budget=1", "--tooltrace-concurrency=6", workers)
    assert 100 <= len(server.requests) < 100 + 6
    outcomes = Counter(each.outcome for each in project.results())
    assert outcomes.pop("passed") == 1
    # A worker that is slow to start may find the budget gone before it has taken its places.
    assert outcomes.pop("cancelled") in ([6] if workers == "-n0" else range(1, 7))
    assert not outcomes


def test_the_budget_covers_the_sweep_across_resumes(project):
    project.tasks(10)
    with ScriptedServer(SOLVING_MODEL) as server:
        project.sweep(*model(server, price=A_CENT_A_CALL), "--tooltrace-budget=0.08")
        project.sweep("--tooltrace-resume")
        assert len(server.requests) == 8
        assert project.sweep("--tooltrace-resume", "--tooltrace-budget=0.2").code == 0
        assert len(server.requests) == 20


def test_a_budget_stops_the_sweep_once_a_hosted_model_has_no_price(project):
    project.tasks(3)
    with ScriptedServer(SOLVING_MODEL) as server:
        run = project.sweep(*model(server, provider="openai", model="unheard-of"), "--tooltrace-budget=5")
        assert len(server.requests) == 2, run
    assert (run.code, "the budget cannot be kept" in run.out) == (1, True), run


def test_unpriced_trials_are_not_counted_and_the_budget_says_so(project):
    project.tasks(3)
    with ScriptedServer(SOLVING_MODEL) as server:
        run = project.sweep(*model(server), "--tooltrace-budget=0.01")
    assert run.code == 0
    assert "nothing priced; 3 unpriced trials not counted against it" in run.out
    assert project.report()["budget"]["spent"] is None


@pytest.mark.parametrize(
    ("field", "option", "reason"),
    [
        ({"max_tokens": 300}, [], "token_limit"),
        ({"max_tokens": 10_000}, ["--tooltrace-max-tokens=300"], "token_limit"),
        ({"max_cost_usd": 0.025}, [], "cost_limit"),
        ({}, ["--tooltrace-max-cost=0.025"], "cost_limit"),
    ],
)
def test_a_trial_that_passes_its_own_limit_fails(project, field, option, reason):
    project.task(**field)
    with ScriptedServer([calls(call("write_file", path="notes.txt"))]) as server:
        project.sweep(*model(server, price=A_CENT_A_CALL), *option)
    [result] = project.results()
    assert (result.outcome, result.finish_reason, result.fault.party) == ("failed", reason, "agent")
    assert (len(server.requests), result.tool_calls) == (3, 2)


def test_shards_divide_the_budget_by_their_trials_and_a_resume_keeps_to_it(project):
    project.tasks(5)
    with ScriptedServer(SOLVING_MODEL) as server:
        flags = [*model(server, price=A_CENT_A_CALL), "--tooltrace-runs=4", "--tooltrace-budget=0.2"]
        for shard in range(2):
            project.sweep(*flags, f"--tooltrace-shard={shard}/2", f"--tooltrace-out=shard-{shard}")
        limits = [project.report(project.root / f"shard-{shard}")["budget"]["limit"] for shard in range(2)]
        assert (limits, len(server.requests)) == (pytest.approx([0.12, 0.08]), 20)

        merged = project.cli("merge", "shard-0", "shard-1", "--out=merged", "--json").json
        assert (merged["budget"]["limit"], merged["budget"]["spent"]) == pytest.approx((0.2, 0.2))
        assert merged["stopped"]["reason"] == "budget"
        assert project.cli("verify", "merged").code == 0
        for folder in ("shard-0", "merged"):
            project.sweep("--tooltrace-resume", f"--tooltrace-out={folder}")
        assert len(server.requests) == 20

        project.sweep("--tooltrace-resume", "--tooltrace-out=shard-1", "--tooltrace-budget=0.3")
        assert len(server.requests) == 24
