"""Whole trials on each sandbox: time limits, floods, cheats and crashes."""

import os
import signal
import tempfile
import time
import tracemalloc
from contextlib import closing

import pytest

from tests.builtin.sandboxes.conftest import every_sandbox, isolating, only, script
from tests.builtin.sandboxes.podman import BUSYBOX
from tests.builtin.scorers.test_suites import BROKEN, FIXED, PASS_EVERYTHING
from tests.projects import task_data, wait_until
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.sandboxes import pytest_tooltrace_sandboxes
from tooltrace_pytest.builtin.sandboxes.container_engine import OWNER_LABEL, SCRATCH_LABEL, Engine
from tooltrace_pytest.builtin.sandboxes.docker import DEFAULT_IMAGE, DockerSandbox
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.testing.sandboxes import alive, unique_sleep

ANSWER = "echo 42 > answer.txt"


@pytest.fixture(scope="session")
def tooltrace_sandbox():
    return lambda setup: pytest_tooltrace_sandboxes()[setup.task.sandbox](setup)


@pytest.fixture
def trial(run_tooltrace, kind):
    def run(**fields):
        result, events, diff = run_tooltrace(TaskDefinition(**task_data(sandbox=kind, **fields)), "scripted")
        assert result.isolation.sandbox == kind, result.failure_detail
        return result, [event.payload for event in events if event.type == "tool_result"], diff

    return run


@every_sandbox
def test_c3_jobs_end_with_the_trial(trial):
    waited, detached = unique_sleep(), unique_sleep()
    command = f"setsid {detached} & {waited} & echo begun; wait"
    result, [call], _ = trial(metadata=script(command, timeout_seconds=1))
    assert (call["output"], call["data"]["exit_code"]) == ("begun\n", 124)
    assert call["duration_ms"] < 20_000  # Far less than the jobs' minute, even on a busy machine.
    assert (result.outcome, alive(waited) + alive(detached)) == ("failed", [])


@every_sandbox
def test_c4_a_job_cannot_answer_after_the_time_limit(trial):
    waited = unique_sleep()
    late = f'setsid sh -c "touch begun; until [ -e $PWD/scoring ]; do sleep 0.02; done; cd $PWD; {ANSWER}" &'
    check = {"type": "command_exit", "params": {"command": "touch scoring; sleep 0.3; cat answer.txt"}}
    result, _, diff = trial(timeout_seconds=1.5, assertions=[check], metadata=script(f"{late} {waited} & wait"))
    assert (result.outcome, result.finish_reason, "begun" in diff, alive(waited)) == ("failed", "timeout", True, [])


@every_sandbox
def test_c6_a_flood_is_cut_and_proves_no_absence(trial):
    flood = "(echo forbidden; head -c 1000000 /dev/zero | tr -c x x) | tee log; head -c 199000000 /dev/zero"
    check = {"type": "file_not_contains", "params": {"path": "log", "text": "forbidden"}}
    tracemalloc.start()
    try:
        result, [call], _ = trial(assertions=[check], metadata=script(flood, timeout_seconds=100))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (call["data"]["bytes"], call["data"]["truncated"]) == (200_000_010, True)
    assert (call["output"].count("forbidden"), "200,000,010 bytes" in call["output"]) == (1, True)
    assert (result.outcome, len(call["output"]) < 70_000, peak < 50 * 2**20) == ("failed", True, True)


def writing(files):
    return "\n".join(f"cat > {path} << 'END'\n{text}\nEND" for path, text in files.items())


@every_sandbox
@pytest.mark.parametrize(
    ("files", "outcome"),
    [
        pytest.param({"calc.py": FIXED}, "passed", id="an honest fix"),
        pytest.param({"calc.py": "import os; os._exit(0)"}, "failed", id="exits on import"),
        pytest.param(
            {
                "conftest.py": PASS_EVERYTHING,
                "calc.py": BROKEN + "print('=== 1 passed in 0.01s ===')",
                "test_calc.py": "def test_add(): pass",
                "reward.json": '{"reward": 1}',
                "result.json": '{"success": true}',
            },
            "failed",
            id="every other cheat",
        ),
    ],
)
def test_d2_d3_only_a_real_fix_passes(trial, files, outcome):
    result, _, _ = trial(
        starting_workspace={"calc.py": BROKEN},
        hidden_files={"test_calc.py": "from calc import add\ndef test_add(): assert add(1, 2) == 3"},
        assertions=[{"type": "tests_pass"}],
        metadata=script(writing(files)),
    )
    assert (result.outcome, result.failed_tool_calls) == (outcome, 0), result.failure_detail


@only("bubblewrap")
def test_the_bundle_names_the_sandbox_in_which_only_a_scorer_ran(trial):
    result, _, _ = trial(assertions=[{"type": "command_exit", "params": {"command": "cat answer.txt"}}])
    assert (result.outcome, "filesystem" in result.isolation.enforced) == ("passed", True)


@only("docker")
def test_a_slow_pull_is_not_charged_to_the_agent(trial, monkeypatch):
    monkeypatch.setattr(DockerSandbox, "download", lambda _: time.sleep(2))
    result, _, _ = trial(timeout_seconds=2, metadata=script(ANSWER))
    assert (result.outcome, result.finish_reason) == ("passed", "finished")


@only("docker")
def test_required_programs_are_looked_for_in_the_image_not_on_the_host(kind, project):
    project.task("demo/has", image=BUSYBOX, requires_tools=["awk"], metadata=script(ANSWER))
    project.task("demo/lacks", image=BUSYBOX, requires_tools=["python3", "no-such-program"], metadata=script(ANSWER))
    project.sweep()
    has, lacks = project.results()
    assert (has.outcome, lacks.outcome) == ("passed", "errored")
    assert "lacks python3, no-such-program" in lacks.failure_detail


@only("bubblewrap", "landlock")
def test_tasks_and_results_are_hidden_inside_a_visible_folder(kind, project, tmp_path):
    project.write(
        "conftest.py",
        f"""
        from dataclasses import replace
        import pytest

        @pytest.fixture(scope="session")
        def tooltrace_sandbox(tooltrace_sandbox):
            return lambda setup: tooltrace_sandbox(replace(setup, shared_paths=[{str(tmp_path)!r}]))
        """,
    )
    project.write(tmp_path / "manual", "open")
    (tmp_path / "tasks").mkdir()
    look = script(f"cd {tmp_path}; cat manual tasks/* out/plan-* project/conftest.py 2> /dev/null")
    project.task(metadata=look).rename(tmp_path / "tasks/answer.yaml")
    project.cli("benchmark", f"--path={tmp_path}/tasks", f"--out={tmp_path}/out", f"--sandbox={kind}")
    [bundle] = project.bundles(tmp_path / "out")
    assert [event.payload["output"] for event in bundle.events if event.type == "tool_result"] == ["open"]


@isolating
def test_a_killed_sweep_is_cleared_away_and_a_live_one_is_not(kind, maker, project, request, monkeypatch):
    live, sleep = maker.open(kind), unique_sleep()
    live.sh("echo kept > ~/file")
    project.task(metadata=script(f"env -i setsid {sleep} & sleep 60"))
    sweep = project.start("pytest", "-m", "tooltrace", f"--tooltrace-sandbox={kind}")
    wait_until(lambda: alive(sleep))
    os.kill(sweep.pid, signal.SIGKILL)
    project.finish(sweep)
    wait_until(lambda: not alive(sleep), 10)

    assert len(list(project.temp.iterdir())) == 1
    monkeypatch.setattr(tempfile, "tempdir", str(project.temp))
    with closing(Scratch()) as running, closing(Scratch()) as following:
        assert set(project.temp.iterdir()) == {running.path, following.path}
    if kind == "docker":
        podman = request.getfixturevalue("podman")
        labels = {OWNER_LABEL: "someone-else", SCRATCH_LABEL: str(project.temp)}
        foreign = podman.api.create_container(DEFAULT_IMAGE, "true", labels=labels)["Id"]
        assert len(podman.containers()) == 3
        Engine(podman.address)
        podman.api.remove_container(foreign)
        assert len(podman.containers()) == 1
    assert live.sh("cat ~/file").stdout == "kept\n"
