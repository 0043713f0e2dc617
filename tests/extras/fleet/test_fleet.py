"""`tooltrace fleet`."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.machines import RUNS, TASKS, outcome_of, sweep_flags
from tests.projects import model, wait_until
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.extras.fleet import results
from tooltrace_pytest.extras.fleet.queue import Queue

SAMPLE = Path(__file__).parents[2] / "samples/queue-1"


@pytest.fixture
def queue(project):
    return Queue(project.root.parent / "the queue")


def fleet(checkout, command, queue, *arguments):
    return checkout.cli("fleet", command, "--queue", queue.folder, "--json", *arguments)


def start_worker(machines, queue, name, role=""):
    arguments = ["--queue", queue.folder, "--worker", name, "--concurrency=2", "--json"]
    return machines.add(role).start("tooltrace_pytest", "fleet", "work", *arguments)


def test_four_workers_give_the_serial_sweep_though_one_is_killed(project, machines, queue, serial_outcome):
    assert fleet(project, "enqueue", queue, *sweep_flags("--", lease=3600)).json["enqueued"] == TASKS * RUNS
    victim = start_worker(machines, queue, "victim", "victim")
    others = [start_worker(machines, queue, f"w{number}", "survivor") for number in range(3)]
    wait_until(lambda: len(machines.logged("hung")) == 2)
    machines.kill_midway(victim, lambda: len(queue.jobs("done")))
    os.utime(queue.worker_folder("victim") / "heartbeat", (0, 0))  # Its lease runs out.
    runs = [project.finish(each) for each in others]
    assert [each.code for each in runs] == [0, 0, 0], runs
    assert [sum(each.json[name] for each in runs) for name in ("completed", "taken_back")] == [TASKS * RUNS - 3, 2]
    status = fleet(project, "status", queue).json
    assert (status["pending"], status["claimed"], status["mergeable"]) == (0, 0, TASKS * RUNS)
    assert status["inventory"]["hardware"]["cpu_count"] == os.cpu_count()
    assert fleet(project, "collect", queue).code == 0
    assert outcome_of(project) == serial_outcome
    machines.assert_each_trial_ran_once()


def test_a_late_worker_cannot_double_a_result(project, machines, queue, serial_outcome):
    fleet(project, "enqueue", queue, *sweep_flags("--", lease=3600))
    late = start_worker(machines, queue, "late", "survivor")
    wait_until(lambda: len(queue.jobs("claimed")) == 2)
    os.utime(queue.worker_folder("late") / "heartbeat", (0, 0))
    assert fleet(project, "work", queue).json["completed"] == TASKS * RUNS
    (machines.log / "killed").touch()
    assert project.finish(late).json["late"] == 2
    fleet(project, "collect", queue)
    assert outcome_of(project) == serial_outcome

    # As if two copies of the queue had been worked apart, and then put together.
    shutil.copy(queue.folder / "queue.json", queue.folder / "done" / "0-0-0@late")
    run = fleet(project, "collect", queue, "--out=other")
    assert (run.code, "report different results for trial 0 of demo/t000" in run.err) == (5, True)
    assert not (project.root / "other").exists()


def test_a_stopped_worker_gives_its_claims_back_and_the_unfinished_queue_is_not_green(project, machines, queue):
    fleet(project, "enqueue", queue, *sweep_flags("--"))
    worker = start_worker(machines, queue, "one", "victim")
    wait_until(lambda: len(machines.logged("hung")) == 2)
    assert "the worker one is still running" in fleet(project, "work", queue, "--worker=one").err
    worker.send_signal(signal.SIGTERM)
    assert project.finish(worker).code == 130
    assert (len(queue.jobs("pending")), queue.jobs("claimed")) == (TASKS * RUNS - 3, [])
    run = fleet(project, "collect", queue)
    assert (run.code, "21 planned trials left no result" in run.err) == (5, True)
    assert fleet(project, "work", queue, "--worker=one").json["completed"] == TASKS * RUNS - 3


def test_a_job_that_kills_its_workers_costs_no_other(project, queue):
    project.tasks(3)
    project.write(
        "my_app.py",
        """
        import asyncio, os
        from tooltrace_pytest import shares_no_state

        @shares_no_state  # So that it takes its worker with it.
        async def agent(trial):
            if trial.task.id == "demo/t001":
                os._exit(1)
            await asyncio.sleep(0.05)
        """,
    )
    fleet(project, "enqueue", queue, "--agent=my_app:agent")
    assert [fleet(project, "work", queue, "--worker=one").code for _ in range(4)] == [1, 1, 1, 0]
    run = fleet(project, "collect", queue)
    assert (run.code, [each.task_id for each in project.results()]) == (5, ["demo/t000", "demo/t002"])
    assert "1 job abandoned" in run.err


def test_skips_and_the_gate_are_those_of_a_sweep(project, queue):
    project.task("demo/plain")
    project.task("demo/unscripted", metadata={"scripted_script": None})
    project.task("demo/demanding", requires_tools=["no-such-program"])
    enqueued = fleet(project, "enqueue", queue, "--runs=2").json
    assert (enqueued["enqueued"], [each["task_id"] for each in enqueued["skipped"]]) == (4, ["demo/unscripted"])
    worked = fleet(project, "work", queue).json
    assert (worked["completed"], worked["cannot_run_here"]) == (2, 2)
    run = fleet(project, "collect", queue)
    assert (run.code, len(run.json["skipped"]), len(run.json["results"])) == (0, 2, 2)

    gated = Queue(project.root / "gated")
    project.write("my_app.py", "def idle(trial): pass")
    fleet(project, "enqueue", gated, "--agent=my_app:idle", "--min-success-rate=0.5")
    assert [fleet(project, command, gated).code for command in ("work", "collect")] == [0, 5]


def test_what_cannot_work_is_refused(project, queue):
    project.task()
    with ScriptedServer([]) as server:
        secret = model(server, "--", headers={"Authorization": "Bearer made-up-but-long-enough"})
        assert "a queue stores none" in fleet(project, "enqueue", queue, *secret).err
        assert "is not a queue" in fleet(project, "work", queue).err
        fleet(project, "enqueue", queue, *model(server, "--", api_key_env="ABSENT_KEY"))
    assert "is not empty" in fleet(project, "enqueue", queue).err
    assert fleet(project, "work", queue, "--worker=../up").code == 2
    assert (fleet(project, "work", queue).code, len(queue.jobs("pending"))) == (4, 1)


@pytest.mark.parametrize(
    "name", ["pending/0-0-0@one", "pending/00-0-0", "claimed/0-0-0", "done/9-0-0@one", "abandoned"]
)
def test_a_damaged_queue_is_named(queue, name):
    shutil.copytree(SAMPLE, queue.folder, ignore=shutil.ignore_patterns("abandoned"))
    (queue.folder / name).parent.mkdir(exist_ok=True)
    (queue.folder / name).touch()
    with pytest.raises(BundleError, match=name):
        queue.jobs(name.partition("/")[0])


@pytest.mark.parametrize(("version", "message"), [("2", "needs a newer"), ('"1"', "queue_version: Input should be 1")])
def test_a_bad_header_names_its_cause(queue, version, message):
    queue.folder.mkdir()
    (queue.folder / "queue.json").write_text(f'{{"queue_version": {version}}}')
    with pytest.raises(BundleError, match=message):
        queue.jobs("pending")


@pytest.mark.parametrize("name", ["queue.json", "workers", "workers/one/heartbeat"])
def test_a_part_that_cannot_be_read_is_named(queue, name):
    shutil.copytree(SAMPLE, queue.folder)
    path = queue.folder / name
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to(path)  # A loop, since root could read a file that has no permissions.
    with pytest.raises(BundleError, match=f"cannot read .*{name}"):
        results.status(queue.folder)


def test_a_heartbeat_that_cannot_be_written_is_a_clear_error(queue):
    with pytest.raises(BundleError, match="cannot write"):
        queue.touch_heartbeat("one")


@pytest.mark.parametrize(("skew", "age", "is_alive"), [(10**6, 0, True), (-(10**6), 10**5, False)])
def test_status_judges_a_lease_by_the_folders_clock(queue, monkeypatch, skew, age, is_alive):
    shutil.copytree(SAMPLE, queue.folder)
    now = queue.touch_heartbeat("one")
    os.utime(queue.worker_folder("one") / "heartbeat", (now - age, now - age))
    monkeypatch.setattr("time.time", lambda: now + skew)
    assert [each.alive for each in results.status(queue.folder).workers] == [is_alive]


def test_a_reader_whose_clock_is_behind_sees_a_dead_worker_by_the_others_heartbeats(queue, monkeypatch):
    shutil.copytree(SAMPLE, queue.folder)
    queue.worker_folder("two").mkdir()
    now = max(map(queue.touch_heartbeat, ("one", "two")))
    os.utime(queue.worker_folder("one") / "heartbeat", (now - 10**5,) * 2)
    monkeypatch.setattr("time.time", lambda: now - 10**6)
    monkeypatch.setattr(Queue, "now", lambda self: None)  # As on a read-only mount.
    status = results.status(queue.folder)
    assert ([each.alive for each in status.workers], status.by_local_clock) == ([False, True], True)


def test_a_queue_of_version_1_opens(project):
    sample = Queue(SAMPLE)
    assert fleet(project, "status", sample).json["pending"] == 1
    assert fleet(project, "collect", sample).json["summary"]["overall"]["passed"] == 1
