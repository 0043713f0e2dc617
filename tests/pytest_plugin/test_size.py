"""Large traces, a full disk, and secrets, through whole sweeps."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.benchmarks.measure import measure
from tests.components import require
from tests.projects import model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, error

BULKY_AGENT = """
    async def agent(trial):
        trial.record("thought", text=f"{trial.seed:019} " * 10_000)
        await trial.acall("write_file", path="answer.txt", content="42")
"""


def test_c5_memory_does_not_grow_with_traces(project):
    project.tasks(20)
    project.write("my_app.py", BULKY_AGENT)
    # The peak of each process, since the larger would hide the other's growth.
    project.write(
        "conftest.py",
        """
        import resource

        def pytest_unconfigure(config):
            with open("worker" if hasattr(config, "workerinput") else "controller", "w") as file:
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=file)
        """,
    )
    per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    peaks = []
    for runs in (10, 100):
        flags = ["--tooltrace-agent=my_app:agent", f"--tooltrace-runs={runs}", "-n1"]
        # Through a shell, since a child's peak starts at its parent's size.
        command = shlex.join([sys.executable, "-m", "pytest", *flags]) + " && true"
        measure(["sh", "-c", command], cwd=project.root, env=project.env)
        assert len(project.bundles()[0].read("trace.jsonl")) > 200_000
        assert project.overall()["passed"] == 20 * runs
        shutil.rmtree(project.results_folder)
        peaks.append([int((project.root / name).read_text()) / per_megabyte for name in ("controller", "worker")])
    print("peak MB of the controller and the worker, at 200 and 2,000 trials:", peaks)
    assert max(large - small for small, large in zip(*peaks, strict=True)) < 50, peaks


def test_a_really_full_disk_is_a_clear_error_and_the_sweep_resumes_elsewhere(project):
    require(shutil.which("bwrap") and not subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"]).returncode, "bwrap")
    project.tasks(20)
    small = project.root / "small"
    small.mkdir()
    sweep = shlex.join([sys.executable, "-m", "tooltrace_pytest", "benchmark", "--out=small"])
    command = ["bwrap", "--dev-bind", "/", "/", "--size", "200000", "--tmpfs", small, "sh", "-c"]
    command.append(f"{sweep}; code=$?; cp -r small tooltrace-results; exit $code")
    run = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert run.returncode == 5, run
    assert "No space left on device; free some space" in run.stderr
    assert "Traceback" not in run.stdout + run.stderr
    finished = [bundle for bundle in project.bundles() if bundle.result.outcome != "cancelled"]
    kept = {bundle.path.name: (bundle.verify(), bundle.manifest) for bundle in finished}
    assert 0 < len(kept) < 20
    assert project.cli("benchmark", "--resume").code == 0
    after = {bundle.path.name: (bundle.verify(), bundle.manifest) for bundle in project.bundles()}
    assert (len(after), {name: after[name] for name in kept}) == (20, kept)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_c8_a_key_reaches_no_file_and_no_terminal(project, workers):
    keys = {place: f"madeUp{place}7Q4xZ9pLm2Vb8Nc3" for place in ("Header", "Userinfo", "Query", "Output")}
    project.env |= {"MODEL_KEY": keys["Header"], "OTHER_TOKEN": keys["Output"]}
    # The key, over and over, so that one of them lies across any cut.
    flood = call("shell", command="yes $OTHER_TOKEN | head -c 3000000")
    project.task(metadata={"env_allowlist": ["OTHER_TOKEN"]})
    with ScriptedServer(by_turn(calls(flood), error(401, f"bad key in {json.dumps(keys)}"))) as server:
        url = server.url.replace("//", f"//user:{keys['Userinfo']}@") + f"?key={keys['Query']}"
        flags = model(server, base_url=url, api_key_env="MODEL_KEY")
        run = project.sweep(*flags, "--tooltrace-sandbox=local", "-rA", "-v", workers)
    assert run.code != 0
    assert "bad key in" in run.text
    (bundle,) = project.bundles()
    assert bundle.read("trace.jsonl").count(b"[REDACTED]") > 100
    written = [file.read_text(errors="replace") for file in project.root.rglob("*") if file.is_file()]
    for fragment in ("madeUp", "7Q4xZ9", "Vb8Nc3"):
        assert not [text for text in (run.text, *written) if fragment in text]


def test_tasks_that_a_large_sweep_puts_away_run_as_they_were_written(project):
    project.tasks(4)
    project.sweep("--tooltrace-runs=2")
    as_written = {bundle.result.task_id: bundle.read("task.yaml") for bundle in project.bundles()}
    shutil.rmtree(project.results_folder)
    project.write(
        "conftest.py",
        """
        from tooltrace_pytest.pytest_plugin import items
        from tooltrace_pytest.pytest_plugin.task_item import TaskItem

        items._TASKS_KEPT_READY = 1

        def pytest_sessionfinish(session):
            print("put away:", sum(isinstance(TaskItem.of(item)._task, bytes) for item in session.items))
        """,
    )
    assert "put away: 4" in project.sweep("--tooltrace-runs=2").text
    assert project.overall()["passed"] == 8
    assert {bundle.result.task_id: bundle.read("task.yaml") for bundle in project.bundles()} == as_written
