"""Workers on loopback, each with a checkout of its own, and one sweep whose results do not depend on where it runs."""

import os
import shutil
import signal
import socket
from collections import Counter
from contextlib import closing

import pytest

from tests.projects import Project, wait_until

TASKS, RUNS = 4, 6
SWEEP = {"agent": "coin", "runs": RUNS, "seed": 7}
CONFTEST = """
    import asyncio, os, pathlib, random

    LOG = pathlib.Path(os.environ["LOG"]) if "LOG" in os.environ else None

    def log(name, trial):
        with open(LOG / name, "a") as file:
            file.write(f"{trial.task.id} {trial.index}\\n")

    async def coin(trial):
        with open("begun", "ab", 0) as begun:  # In this machine's checkout.
            count = begun.write(b".") and begun.tell()
        if os.environ.get("ROLE") == "victim" and count > 3:
            log("hung", trial)
            await asyncio.sleep(600)
        while os.environ.get("ROLE") == "survivor" and not (LOG / "killed").exists():
            await asyncio.sleep(0.01)
        answer = "42" if random.Random(trial.seed).random() < 0.6 else "41"
        await trial.acall("write_file", path="answer.txt", content=answer)
        if LOG:
            log("ran", trial)

    def pytest_tooltrace_agents():
        return [coin]
    """


def sweep_flags(prefix, **more):
    return [f"{prefix}{name}={value}" for name, value in (SWEEP | more).items()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def outcome_of(project):
    """What must be the same wherever the sweep ran."""
    assert (verified := project.cli("verify", project.results_folder)).code == 0, verified
    trials = [(each.task_id, each.trial, each.seed, each.outcome, each.steps) for each in project.results()]
    totals = {name: project.overall()[name] for name in ("planned", "n", "passed", "rate", "ci_low", "pass_hat_k")}
    return sorted(trials), totals


class Machines:
    """A "victim" hangs after three trials. A "survivor" waits until the victim has been killed."""

    def __init__(self, project):
        self.project = project
        self.log = project.root.parent / "log"
        self.log.mkdir()
        self.checkouts = []

    def add(self, role="", **env):
        root = self.project.root.parent / f"machine {len(self.checkouts)}"
        shutil.copytree(self.project.root, root, ignore=shutil.ignore_patterns("tooltrace-results"))
        self.checkouts.append(checkout := Project(root))
        checkout.env |= {"LOG": str(self.log), "ROLE": role, **env}
        return checkout

    def socket_worker(self, role="", **env):
        """Its process, and the flag that names it."""
        checkout, port = self.add(role, PYTHONUNBUFFERED="1", **env), free_port()
        process = checkout.start("execnet.script.socketserver", f"127.0.0.1:{port}")
        assert "Accept loop" in process.stdout.readline()
        return process, f"--tx=socket=127.0.0.1:{port}//chdir={checkout.root}"

    def dask_worker(self, address, role="", **env):
        loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        return self.add(role, **env).start("dask", "worker", address, "--nthreads=1", "--no-nanny", *loopback)

    def logged(self, name):
        return (self.log / name).read_text().splitlines() if (self.log / name).exists() else []

    def kill_midway(self, victim, stored):
        """Once it has finished three trials, which `stored` counts, and has another in flight."""
        wait_until(lambda: self.logged("hung") and stored() >= 3)
        os.killpg(victim.pid, signal.SIGKILL)
        victim.communicate()
        (self.log / "killed").touch()

    def assert_each_trial_ran_once(self):
        assert list(Counter(self.logged("ran")).values()) == [1] * TASKS * RUNS

    def close(self):
        for checkout in self.checkouts:
            checkout.close()


def _set_up(project):
    project.tasks(TASKS)
    project.write("conftest.py", CONFTEST)


@pytest.fixture(scope="session")
def serial_outcome(tmp_path_factory):
    """That of the sweep on one machine, one trial at a time."""
    project = Project(tmp_path_factory.mktemp("serial"))
    _set_up(project)
    project.sweep(*sweep_flags("--tooltrace-", concurrency=1))
    assert 0 < project.overall()["passed"] < project.overall()["n"]
    return outcome_of(project)


@pytest.fixture
def machines(project):
    _set_up(project)
    with closing(Machines(project)) as machines:
        yield machines
