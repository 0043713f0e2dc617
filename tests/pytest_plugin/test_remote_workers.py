"""xdist's `--tx`, with no shared disk."""

from tests.machines import outcome_of, sweep_flags
from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer


def test_socket_workers_give_the_serial_sweep_though_one_is_killed(project, machines, serial_outcome):
    (victim, first), (_, second) = machines.socket_worker("victim"), machines.socket_worker("survivor")
    project.env["LOG"] = str(machines.log)
    arguments = ["--dist=load", first, second, "--junitxml=junit.xml", *sweep_flags("--tooltrace-", concurrency=50)]
    sweep = project.start("pytest", *arguments)
    machines.kill_midway(victim, lambda: len(project.bundles()))
    run = project.finish(sweep)
    assert outcome_of(project) == serial_outcome, run
    machines.assert_each_trial_ran_once()
    assert "was lost, and replaced on this machine" in run.out
    assert project.junit_counts()["tests"] == 4
    assert "bundle: tooltrace-results/demo-t001-coin-" in run.out
    assert not any(checkout.results_folder.exists() for checkout in machines.checkouts)


def test_the_budget_resuming_and_replay_need_no_shared_disk_and_no_key_here(project, machines):
    project.write("test_one.py", "def test_one(run_tooltrace): assert run_tooltrace('demo/t000')[0].success")
    remote = ["--dist=load", machines.socket_worker(MODEL_KEY="made-up")[1]]
    with ScriptedServer(SOLVING_MODEL) as server:
        agent = model(server, price={"input": 100, "output": 0}, api_key_env="MODEL_KEY")
        project.sweep(*remote, *agent, "--tooltrace-runs=2", "--tooltrace-budget=0.06", "--tooltrace-record")
        assert (len(server.requests), len(project.bundles())) == (6, 3)
        run = project.sweep(*remote, "--tooltrace-resume", "--tooltrace-budget=1")
        assert (run.code, len(server.requests), project.overall()["passed"]) == (0, 18, 9), run
    assert project.sweep(*remote, "--tooltrace-replay").code == 0
    assert sum(bool(each.replay_of and each.success) for each in project.results()) == 9


def test_one_workers_skip_does_not_hide_a_task_that_another_ran(project):
    project.tasks(2)
    project.write(
        "conftest.py",
        """
        import os, pytest

        def pytest_itemcollected(item):
            if os.environ["PYTEST_XDIST_WORKER"] == "gw0":
                item.add_marker(pytest.mark.skip("no database"))
        """,
    )
    run = project.sweep("-n2")
    assert (len(project.report()["skipped"]), project.overall()["n"]) == (1, 1), run


def test_workers_with_different_tasks_are_refused(project, machines):
    workers = [machines.socket_worker()[1], machines.socket_worker()[1]]
    machines.checkouts[1].task("demo/t000", objective="Something else.")
    run = project.sweep("--dist=load", *workers, *sweep_flags("--tooltrace-"))
    assert run.code == 4
    assert "the workers' tasks differ" in run.err
