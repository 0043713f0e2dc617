"""How a sweep scales over workers, and what its coordinator costs. `python -m tests.benchmarks.clusters [ROW]...`"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from distributed import Client

from tests.machines import Machines, free_port
from tests.projects import Project

AGENT = """
    import asyncio, time

    async def agent(trial):
        await asyncio.sleep(trial.config["seconds"])
        await trial.acall("write_file", path="answer.txt", content="42")
    """
OWN_CPU = """
    import atexit, time

    atexit.register(lambda: open("cpu.txt", "w").write(str(time.process_time())))
    """


@contextmanager
def lab():
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "project")).mkdir()
        with closing(Project(root)) as project, closing(Machines(project)) as machines:
            project.patience = 600
            project.tasks(20)
            project.write("my_app.py", AGENT)
            project.write("conftest.py", OWN_CPU)
            yield project, machines


def sweep_flags(prefix, runs, seconds):
    config = json.dumps({"seconds": seconds})
    return [f"{prefix}agent=my_app:agent", f"{prefix}agent-config={config}", f"{prefix}runs={runs}"]


def on_xdist(project, machines, workers, each, runs, seconds):
    remote = [machines.socket_worker()[1] for _ in range(workers)]
    flags = ["--dist=load", *remote, f"--tooltrace-concurrency={workers * each}"]
    return lambda: project.pytest(*flags, *sweep_flags("--tooltrace-", runs, seconds), cold=True)


def on_dask(project, machines, workers, each, runs, seconds):
    port = free_port()
    loopback = ["--host=127.0.0.1", f"--port={port}", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    machines.add().start("dask", "scheduler", *loopback, stderr=subprocess.DEVNULL)
    for _ in range(workers):
        machines.dask_worker(f"tcp://127.0.0.1:{port}")
    with Client(f"tcp://127.0.0.1:{port}", timeout=60) as client:
        client.wait_for_workers(workers, timeout=60)
    flags = [f"--tooltrace-cluster=tcp://127.0.0.1:{port}", f"--tooltrace-concurrency={workers * each}"]
    return lambda: project.pytest(*flags, *sweep_flags("--tooltrace-", runs, seconds), cold=True)


def on_a_fleet(project, machines, workers, each, runs, seconds):
    queue = f"--queue={project.root.parent}/queue"
    checkouts = [machines.add() for _ in range(workers)]

    def run():
        project.cli("fleet", "enqueue", queue, *sweep_flags("--", runs, seconds), cold=True)
        started = [one.start("tooltrace_pytest", "fleet", "work", queue, f"--concurrency={each}") for one in checkouts]
        for process in started:
            process.communicate()
        return project.cli("fleet", "collect", queue, cold=True)

    return run


WAYS = {"xdist": on_xdist, "dask": on_dask, "fleet": on_a_fleet}


def measure(way, workers, each, runs, seconds):
    """Seconds from the first command to the last, and the CPU seconds of the controller's process."""
    with lab() as (project, machines):
        run = WAYS[way](project, machines, workers, each, runs, seconds)
        began = time.perf_counter()
        finished = run()
        took = time.perf_counter() - began
        assert (finished.code, project.overall()["passed"]) == (0, 20 * runs), finished
        return took, float((project.root / "cpu.txt").read_text())


def scaling(way):
    """160 trials of 5 s, 5 in flight on each worker."""
    one, four = (measure(way, workers, each=5, runs=8, seconds=5)[0] for workers in (1, 4))
    print(f"{way}: one worker {one:.1f} s, four {four:.1f} s: {one / four:.2f} times the throughput")


def cost(way):
    """What 4,000 more instant trials add to the controller's CPU."""
    few, many = (measure(way, 2, each=100, runs=runs, seconds=0)[1] for runs in (10, 210))
    print(f"{way}: {(many - few) / 4:.2f} ms of the controller's CPU for each trial")


if __name__ == "__main__":
    rows = sys.argv[1:] or [*(f"scaling:{way}" for way in WAYS), "cost:xdist", "cost:dask"]
    for row in rows:
        kind, way = row.split(":")
        {"scaling": scaling, "cost": cost}[kind](way)
