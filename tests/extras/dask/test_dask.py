"""`--cluster`, on a real Dask scheduler and workers."""

import signal
import subprocess
from queue import SimpleQueue

import pytest
import yaml
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

from tests.machines import free_port, outcome_of, sweep_flags
from tests.projects import SOLVING_MODEL, model, task_data, wait_until
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.extras.dask import relay
from tooltrace_pytest.extras.dask.relay import CONTROLLER_TIMEOUT_SECONDS, run_batch
from tooltrace_pytest.extras.dask.sweep import in_waves


@pytest.fixture
def scheduler(machines):
    """Its address."""
    port = free_port()
    loopback = ["--host=127.0.0.1", f"--port={port}", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    machines.add().start("dask", "scheduler", *loopback, stderr=subprocess.DEVNULL)
    return f"tcp://127.0.0.1:{port}"


def wait_for_workers(address, count):
    with Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=60)


def test_a_cluster_gives_the_serial_sweep_though_a_worker_is_killed(project, machines, scheduler, serial_outcome):
    victim, _ = machines.dask_worker(scheduler, "victim"), machines.dask_worker(scheduler, "survivor")
    wait_for_workers(scheduler, 2)
    arguments = sweep_flags("--", concurrency=50, cluster=scheduler, junitxml="junit.xml")
    sweep = project.start("tooltrace_pytest", "benchmark", *arguments)
    machines.kill_midway(victim, lambda: len(project.bundles()))
    run = project.finish(sweep)
    assert run.code == 0, run
    assert outcome_of(project) == serial_outcome
    machines.assert_each_trial_ran_once()
    assert "a Dask worker was lost" in run.err
    assert project.junit_counts()["tests"] == 4
    assert not any(checkout.results_folder.exists() for checkout in machines.checkouts)


def test_budgets_keys_interrupts_and_changed_tasks(project, machines, scheduler):
    """In one test, since a cluster takes seconds to start."""
    machines.dask_worker(scheduler, "victim", MODEL_KEY="made-up")
    wait_for_workers(scheduler, 1)
    cluster = f"--tooltrace-cluster={scheduler}"
    with ScriptedServer(SOLVING_MODEL) as server:
        agent = model(server, price={"input": 100, "output": 0}, api_key_env="MODEL_KEY")
        project.sweep(cluster, *agent, "--tooltrace-runs=2", "--tooltrace-budget=0.06")
        assert (len(server.requests), project.report()["stopped"]["reason"]) == (6, "budget")
        run = project.sweep(cluster, "--tooltrace-resume", "--tooltrace-budget=1")
        assert (run.code, len(server.requests), project.overall()["passed"]) == (0, 16, 8), run

    sweep = project.start("tooltrace_pytest", "benchmark", *sweep_flags("--", cluster=scheduler, concurrency=2))
    wait_until(lambda: len(machines.logged("hung")) == 2)
    sweep.send_signal(signal.SIGTERM)
    assert project.finish(sweep).code == 130
    assert (project.overall()["n"], project.overall()["cancelled"]) == (3, 21)

    project.task("demo/t000", objective="Something else.")
    run = project.cli("benchmark", *sweep_flags("--", cluster=scheduler))
    assert (run.code, "demo/t000 is not as planned" in run.err) == (3, True), run

    project.task("demo/t000")
    (machines.log / "hung").unlink()
    sweep = project.start("tooltrace_pytest", "benchmark", *sweep_flags("--", cluster=scheduler))
    wait_until(lambda: machines.logged("hung"))
    machines.checkouts[0].close()  # The scheduler's.
    run = project.finish(sweep)
    assert (run.code, "the Dask cluster was lost" in run.err) == (5, True), run


TROUBLE = """
    import asyncio, os, pathlib, signal

    import pytest

    if "LOG" not in os.environ:
        from tooltrace_pytest.extras.dask import connection

        connection._RETRIES = 0  # Each would start one more process.

    from tooltrace_pytest import shares_no_state

    def is_first_to(act):
        mark = pathlib.Path(os.environ["LOG"], act)
        return not mark.exists() and not mark.touch()

    @shares_no_state  # So that it takes its batch's process with it.
    async def troubled(trial):
        if trial.task.id == "demo/t000" and is_first_to("leave"):
            os.kill(os.getpid(), signal.SIGTERM)  # As when its machine is taken away.
            await asyncio.sleep(600)
        if trial.task.id == "demo/t001":
            os._exit(1)

    def pytest_tooltrace_agents():
        return [troubled]

    def pytest_itemcollected(item):
        if item.name == "demo/t003[scripted]" and "LOG" in os.environ and is_first_to("skip"):
            item.add_marker(pytest.mark.skip("no database"))
    """


def test_a_crash_on_a_worker_costs_only_its_task_and_a_skip_on_one_stops_the_sweep(project, machines, scheduler):
    project.write("conftest.py", TROUBLE)
    machines.dask_worker(scheduler)
    benchmark = ["benchmark", f"--cluster={scheduler}", "--concurrency=1"]
    run = project.cli(*benchmark, "--agent=troubled", "--task=demo/t000,demo/t001")
    assert [(each.task_id, each.outcome) for each in project.results()] == [("demo/t000", "failed")], run
    assert (run.code, "Dask gave up a batch of demo/t001" in run.err) == (5, True), run

    with Client(scheduler, set_as_default=False) as client:  # A batch that starts as its sweep ends.
        assert (
            client.submit(run_batch, "a-sweep-that-is-over", 0, b"").result(timeout=CONTROLLER_TIMEOUT_SECONDS / 2)
            is None
        )

    run = project.cli(*benchmark, "--task=demo/t002,demo/t003", "--runs=13")  # Two waves.
    assert (run.code, "demo/t003 ran on one, and another skipped it (no database)" in run.err) == (3, True), run


@pytest.mark.parametrize("assignment_bytes", [1, 2**24], ids=["sent", "more than the socket holds"])
def test_a_batch_that_cannot_start_says_why_without_the_workers_secrets(monkeypatch, assignment_bytes):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-but-long-enough")
    program = "import os, sys; sys.exit('noise ' * 900 + 'no such module, with ' + os.environ['SHOP_API_KEY'])"
    monkeypatch.setattr(relay, "_PROGRAM", program)
    with pytest.raises(RuntimeError, match=r"^exit code 1: .{1,250} no such module, with \[REDACTED\]$"):
        relay._run_process(bytes(assignment_bytes), "attempt", SimpleQueue(), SimpleQueue())


def test_an_address_that_is_no_scheduler_is_one_clear_line(project):
    project.task()
    run = project.cli("benchmark", "--cluster=nonsense://127.0.0.1:1")
    assert (run.code, len(run.err.splitlines())) == (2, 1)
    assert "no Dask scheduler answers at" in run.err


@given(st.integers(0, 300), st.integers(1, 50), st.integers(0, 9))
def test_batches_hold_each_trial_once(trials, wave_size, workers):
    batches = list(in_waves(range(trials), wave_size, workers))
    assert all(batches)
    assert sorted(trial for batch in batches for trial in batch) == list(range(trials))


def test_workers_run_the_rows_of_a_dataset(project, machines, scheduler):
    project.write("more/rows.csv", "id,word\none,apple\ntwo,berry\n")
    project.write("more/echo.yaml", yaml.safe_dump(task_data("shop/echo", cases="rows.csv", name="<<= case.word >>")))
    machines.dask_worker(scheduler)
    wait_for_workers(scheduler, 1)
    run = project.cli("benchmark", "--path=more", "--agent=scripted", "--runs=1", f"--cluster={scheduler}")
    passed = sorted(result.task_id for result in project.results() if result.success)
    assert passed == ["shop/echo--one", "shop/echo--two"], run


def test_a_cluster_runs_every_cell_of_a_matrix(project, machines, scheduler):
    machines.dask_worker(scheduler)
    wait_for_workers(scheduler, 1)
    run = project.cli("benchmark", *sweep_flags("--", cluster=scheduler, runs=1, matrix="style=kind,curt"), "--json")
    cells = [(cell["values"]["style"], cell["n"]) for cell in run.json["matrices"][0]["cells"]]
    assert cells == [("kind", 4), ("curt", 4)], run
    assert all(f"[style:{each.agent_config['style']}]" in each.agent for each in project.results())
    assert len(machines.logged("ran")) == 8


def test_a_task_that_regressed_fails_its_item_on_its_planned_trials(project, machines, scheduler):
    project.write("idle.py", "def agent(trial): pass")
    project.write("busy.py", "def agent(trial): trial.call('write_file', path='answer.txt', content='42')")
    project.cli("benchmark", "--agent=busy:agent", "--runs=5", "--limit=1")
    assert project.cli("baseline", "--name=main").code == 0
    machines.dask_worker(scheduler)
    wait_for_workers(scheduler, 1)
    gated = ["--agent=idle:agent", "--runs=5", "--limit=1", "--baseline=main", "--junitxml=junit.xml", "--json"]
    run = project.cli("benchmark", *gated, f"--cluster={scheduler}")
    assert (run.code, run.json["gate"]["confirmation_runs"]) == (8, 0), run
    assert "demo/t000: regressed" in project.junit().find("testcase/failure").text
