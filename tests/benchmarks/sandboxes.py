"""What isolation costs, and what it leaves behind. Containers run on a Podman service of this script's own.

python -m tests.benchmarks.sandboxes [ROW ...]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measure import measure
from tests.builtin.sandboxes.conftest import script
from tests.builtin.sandboxes.podman import podman_service
from tests.projects import Project
from tooltrace_pytest.testing.sandboxes import alive, unique_sleep

THREE_COMMANDS = script("echo 42 > answer.txt", "cat answer.txt", "ls")
MOST_ADDED_MS = 60
MOST_SECONDS = 3


def sweep(project, sandbox, runs, concurrency=1):
    """Its cost and its trials' results."""
    out = Path(tempfile.mkdtemp(dir=project.root))
    options = [f"--sandbox={sandbox}", f"--runs={runs}", f"--concurrency={concurrency}", f"--out={out}"]
    cost = measure([sys.executable, "-m", "tooltrace_pytest", "benchmark", *options], cwd=project.root, env=project.env)
    results = project.results(out)
    assert [result.isolation.sandbox for result in results] == [sandbox] * runs, cost.output
    return cost, results


def overhead(project, runs=40, repeats=7):
    """By the whole process's time, so that closing the sandbox and copying the workspace count too."""
    project.task(metadata=THREE_COMMANDS)
    times = {"local": [], "bubblewrap": [], "landlock": []}
    for _ in range(repeats):
        for sandbox, measured in times.items():
            (one, _), (many, results) = (sweep(project, sandbox, count) for count in (1, runs + 1))
            assert all(result.success and not result.failed_tool_calls for result in results)
            measured.append((many.wall - one.wall) / runs * 1000)
    middle = {sandbox: statistics.median(measured) for sandbox, measured in times.items()}
    print(f"A trial of three commands, median (least to most) of {repeats} sweeps of {runs}:")
    for sandbox, measured in times.items():
        added = middle[sandbox] - middle["local"]
        print(f"  {sandbox:10} {middle[sandbox]:5.1f} ms ({min(measured):.1f} to {max(measured):.1f}), {added:+.1f} ms")
    assert middle["bubblewrap"] - middle["local"] <= MOST_ADDED_MS


def containers(project, runs=200, concurrency=8):
    project.task(metadata=THREE_COMMANDS)
    with podman_service() as podman:
        project.env["DOCKER_HOST"] = podman.address
        cost, results = sweep(project, "docker", runs, concurrency)
        passed, left = sum(bool(result.success) for result in results), len(podman.containers())
        print(f"{passed} of {runs} container trials passed in {cost.wall:.0f} s at concurrency {concurrency}")
        print(f"  {left} containers and {len(list(project.temp.iterdir()))} temporary folders left")
        assert (passed, left) == (runs, 0)


def time_limit(project):
    waited, detached = unique_sleep(), unique_sleep()
    project.task(timeout_seconds=1, metadata=script(f"setsid {detached} & {waited} & wait"))
    print("A trial whose jobs outlast its limit of 1 s, from set-up to clean-up:")
    with podman_service() as podman:
        project.env["DOCKER_HOST"] = podman.address
        for sandbox in ("local", "bubblewrap", "landlock", "docker"):
            (one, _), (many, results) = (sweep(project, sandbox, count) for count in (1, 4))
            seconds = (many.wall - one.wall) / 3
            print(f"  {sandbox:10} {seconds:.2f} s")
            assert {result.finish_reason for result in results} == {"timeout"}
            assert (seconds < MOST_SECONDS, alive(waited) + alive(detached)) == (True, [])


ROWS = {row.__name__: row for row in (overhead, containers, time_limit)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    for row in parser.parse_args().rows or ROWS:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "project").mkdir()
            ROWS[row](Project(Path(folder, "project")))
