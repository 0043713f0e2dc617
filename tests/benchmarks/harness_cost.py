"""What the harness costs beside the floor and its peers, with each figure next to its target.

    python -m tests.benchmarks.harness_cost --python PY --inspect PY --pydantic-evals PY --pytest-repeat PY [ROW ...]

Each PY is the interpreter of an environment with only that harness: docs/performance.md says what to install.
A peer that is not given is left out. A run counts only if every trial passed and the server saw every request.
"""

import argparse
import json
import os
import re
import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harnesses.workload import CALLS_PER_TRIAL
from tests.benchmarks.measure import HARNESSES, measure, model_server, sweep_command, write_project

OURS, FLOOR = "tooltrace", "floor"
SCRIPTS = {FLOOR: "floor.py", "inspect": "with_inspect.py", "pydantic-evals": "with_pydantic_evals.py"}
PEERS = ("inspect", "pydantic-evals", "pytest-repeat")
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true", "LOGFIRE_SEND_TO_LOGFIRE": "false"}
NO_TESTS_COLLECTED = 5


class Bench:
    def __init__(self, options, folder):
        self.options = options
        self.folder = folder
        self.pythons = {OURS: options.python, FLOOR: options.python}
        self.pythons |= {peer: python for peer in PEERS if (python := getattr(options, peer.replace("-", "_")))}
        dropped = ("PYTHONDONTWRITEBYTECODE", "PYTEST_", "OPENAI_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | NO_TELEMETRY

    def scaled(self, size):
        return max(1, round(size * self.options.scale))

    def chosen(self, harnesses):
        return [name for name in harnesses if name in self.pythons and name in (self.options.only or harnesses)]

    def new_folder(self):
        """Kept to the end: ext4 is slow to make files just after deleting many, which would tax the next run."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def empty_project(self):
        project = self.new_folder()
        (project / "pytest.ini").write_text("[pytest]\nmarkers = tooltrace\n")
        return project

    def run(self, harness, server, tasks, runs, concurrency=100, *more, **how):
        """The harness's own agent, or for ours the built-in one. Returns the cost, and the most requests in flight."""
        if harness != OURS:
            return self._run_script(harness, server, tasks * runs, concurrency)
        if not (project := self.folder / f"{tasks}-tasks").exists():
            write_project(project, tasks)
        command = sweep_command(self.options.python, server, runs, concurrency, *more)
        return self._run_sweep(command, server, tasks * runs, cwd=project, **how)

    def run_sdk_agent(self, harness, server, trials, concurrency):
        if harness in SCRIPTS:
            return self._run_script(harness, server, trials, concurrency, "--sdk")
        project = self.empty_project()
        for name in ("workload.py", "sdk_agent.py", "sdk_task.py"):
            shutil.copy(HARNESSES / name, project)
        pytest = ["-m", "pytest", "-q", "sdk_task.py"]
        if harness == OURS:
            sweep = ["-m", "tooltrace", f"--tooltrace-runs={trials}", f"--tooltrace-concurrency={concurrency}"]
            command = [self.options.sdk_python or self.options.python, *pytest, *sweep]
            return self._run_sweep(command, server, trials, cwd=project)
        command = [self.pythons[harness], *pytest, f"--count={trials}", "-n", "auto"]
        return self._run_peer(command, server, trials, cwd=project)

    def _run_script(self, harness, server, trials, concurrency, *more):
        command = [self.pythons[harness], HARNESSES / SCRIPTS[harness], server.url, str(trials), str(concurrency)]
        return self._run_peer([*command, *more], server, trials, cwd=self.new_folder())

    def _run_peer(self, command, server, trials, **how):
        cost, in_flight = self._run_against(server, command, trials, **how)
        assert re.findall(r"(\d+) passed", cost.output) == [str(trials)], cost.output
        return cost, in_flight

    def _run_sweep(self, command, server, trials, **how):
        out = self.new_folder()
        cost, in_flight = self._run_against(server, [*command, f"--tooltrace-out={out}"], trials, **how)
        # One at a time, since a process's peak memory starts from that of the one which started it.
        bundles = (each.path for each in os.scandir(out) if each.name.endswith(".tooltrace"))
        results = (json.loads(Path(each, "result.json").read_bytes()) for each in bundles)
        assert sum(each["outcome"] == "passed" for each in results) == trials, cost.output
        return cost, in_flight

    def _run_against(self, server, command, trials, **how):
        cost = measure(command, env={**self.env, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}, **how)
        counts = server.take_counts()
        assert counts["requests"] == CALLS_PER_TRIAL * trials, (command, counts)
        return cost, counts["peak_in_flight"]

    def side_by_side(self, title, figure, harnesses, run, *, is_quick=False):
        """The harnesses take turns. Prints what each cost, and returns the medians of `figure`."""
        print(f"{title}, median (least to most)", flush=True)
        measured = {name: [] for name in self.chosen(harnesses)}
        for repeat in range(self.options.repeats * (3 if is_quick else 1)):
            for name in measured:
                if name not in PEERS or repeat < self.options.peer_repeats * (3 if is_quick else 1):
                    measured[name].append(run(name))
        medians = {}
        for name, runs in measured.items():
            costs, in_flight = zip(*runs, strict=True)
            values = sorted(getattr(cost, figure) for cost in costs)
            medians[name] = statistics.median(values)
            spread = f"({values[0]:.2f} to {values[-1]:.2f}, n={len(values)})"
            cpu, peak = statistics.median(cost.cpu for cost in costs), max(cost.megabytes for cost in costs)
            others = f"{cpu:6.2f} s of CPU, {peak:4.0f} MB in the largest process, {max(in_flight)} in flight"
            print(f"  {name:15}{medians[name]:7.2f} s {spread:24}{others}", flush=True)
        return medians

    def judge(self, what, ours, other, target):
        if ours is None or other is None:
            print(f"  => {what}: not measured; the target is at most {target:.3g}", flush=True)
            return
        verdict = (
            "not judged at this scale" if self.options.scale != 1 else "met" if ours <= target * other else "MISSED"
        )
        print(f"  => {what}: {ours / other:.3f}; the target is at most {target:.3g}: {verdict}", flush=True)

    def built_in_trials(self, title, figure, latency, tasks, runs, **how):
        with model_server(latency) as server:
            for name in self.chosen((FLOOR, OURS)):  # So that no measured run compiles bytecode.
                self.run(name, server, 1, 1)
            harnesses = (FLOOR, OURS, "inspect", "pydantic-evals")
            return self.side_by_side(title, figure, harnesses, lambda name: self.run(name, server, tasks, runs), **how)


def cpu(bench):
    tasks = bench.scaled(200)
    seconds = bench.built_in_trials(f"{tasks * 5:,} trials, no latency: CPU", "cpu", 0, tasks, 5)
    bench.judge("ours over the floor's", seconds.get(OURS), seconds.get(FLOOR), 1.75)


def wall(bench):
    tasks = bench.scaled(200)
    seconds = bench.built_in_trials(f"{tasks * 5:,} trials at 0.2 s a call: wall time", "wall", 0.2, tasks, 5)
    bench.judge("ours over the floor's", seconds.get(OURS), seconds.get(FLOOR), 1.12)


def cold(bench):
    seconds = bench.built_in_trials("1 trial from cold: CPU", "cpu", 0, 1, 1, is_quick=True)
    bench.judge("ours over Inspect's", seconds.get(OURS), seconds.get("inspect"), 1 / 7)


def tasks(bench):
    """Each run is the first in a new project."""
    python = bench.options.python
    listings, collections = [], []
    for _ in range(1 + 3 * bench.options.repeats):
        command = [python, "-m", "tooltrace_pytest", "tasks", "--pack", "builtin"]
        listings.append(measure(command, cwd=bench.empty_project(), env=bench.env))
        command = [python, "-m", "pytest", "--collect-only"]
        collections.append(measure(command, NO_TESTS_COLLECTED, cwd=bench.empty_project(), env=bench.env))
    (count,) = {int(re.search(r"(\d+) tasks\n", each.output)[1]) for each in listings}
    assert count > 100, listings[0].output
    # The first of each compiled bytecode.
    ours, empty = (statistics.median(cost.cpu for cost in costs[1:]) for costs in (listings, collections))
    print(f"Listing the {count} built-in tasks: CPU, median of {len(listings) - 1}")
    print(f"  tooltrace tasks {ours:.2f} s, pytest --collect-only of an empty project {empty:.2f} s")
    bench.judge("ours over pytest's", ours, empty, 2)


def memory(bench):
    print("Peak memory, in one run of each")
    peaks = []
    with model_server() as server:
        for tasks in map(bench.scaled, (100, 1000)):
            cost, _ = bench.run(OURS, server, tasks, 100)
            peaks.append(cost.megabytes)
            per_trial = cost.cpu / (tasks * 100) * 1000
            print(f"  {tasks:,} tasks x 100: {cost.megabytes:.0f} MB, {per_trial:.2f} ms of CPU a trial", flush=True)
    bench.judge("the larger over the smaller", peaks[1], peaks[0], 1.3)


def sdk(bench):
    trials = bench.scaled(200)
    with model_server() as server:  # So that no measured run compiles bytecode, as pytest does for its plugins.
        for name in bench.chosen((OURS, "pytest-repeat")):
            bench.run_sdk_agent(name, server, 1, 1)
    with model_server(1) as server:
        seconds = bench.side_by_side(
            f"{trials} trials of an OpenAI Agents SDK agent at 1 s a call, 50 in flight: wall time",
            "wall",
            (OURS, *PEERS),
            lambda name: bench.run_sdk_agent(name, server, trials, 50),
        )
    bench.judge("ours over pytest-repeat's", seconds.get(OURS), seconds.get("pytest-repeat"), 0.1)


def in_flight(bench):
    def lower_the_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    tasks = bench.scaled(200)
    with model_server(0.2) as server:
        for workers in ("-n0", "-n2"):
            _, peak = bench.run(OURS, server, tasks, 5, 100, workers)
            print(f"{tasks} tasks x 5, concurrency 100, {workers}: {peak} in flight")
    with model_server(3) as server:
        cost, peak = bench.run(OURS, server, tasks, 5, 1000, preexec_fn=lower_the_limit)
        print(f"concurrency 1,000, soft limit 1,024 files: {peak:,} in flight, {cost.megabytes:.0f} MB")


def unrelated(bench):
    project = bench.empty_project()
    (project / "test_plain.py").write_text("def test_plain():\n    assert 1 + 1 == 2\n")
    python = bench.options.python
    # Every side blocks a plugin, so that only the name differs.
    sides = {"on": (python, "absent"), "switched off": (python, "tooltrace")}
    if bench.options.without:  # pytest reads an installed plugin's list of files even when it is switched off.
        sides["not installed"] = bench.options.without, "absent"
    cpu = {side: [] for side in sides}
    for _ in range(max(2, bench.scaled(20 * bench.options.repeats))):
        for side, (python, blocked) in sides.items():
            command = [python, "-m", "pytest", "-q", "-p", f"no:{blocked}"]
            cpu[side].append(measure(command, cwd=project, env=bench.env).cpu * 1000)
    on = cpu.pop("on")
    print(f"An unrelated run: {statistics.median(on):.0f} ms of CPU, {len(on)} times; the target is to add 10 at most")
    for side, without in cpu.items():
        low, middle, high = statistics.quantiles(one - other for one, other in zip(on, without, strict=True))
        quickest = statistics.mean(sorted(on)[:5]) - statistics.mean(sorted(without)[:5])  # Noise only adds.
        print(f"  more than {side}: {middle:.1f} ms (quartiles {low:.1f}, {high:.1f}); quickest five {quickest:.1f} ms")


TABLE = {row.__name__: row for row in (cpu, wall, cold, tasks, memory, sdk)}
ROWS = TABLE | {row.__name__: row for row in (in_flight, unrelated)}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: the first {len(TABLE)})")
    python = {"metavar": "PY", "type": os.path.abspath}
    parser.add_argument("--python", **python, default=sys.executable, help="for ours and the floor")
    parser.add_argument("--sdk-python", **python, help="like --python, with openai-agents (default: --python)")
    parser.add_argument("--without", **python, help="like --python, with tooltrace-pytest uninstalled")
    for peer in PEERS:
        parser.add_argument(f"--{peer}", **python)
    parser.add_argument("--only", action="append", choices=(OURS, FLOOR, *PEERS), help="run just this harness")
    parser.add_argument("--repeats", type=int, default=3, help="(default: 3; thrice that for cold and tasks)")
    parser.add_argument("--peer-repeats", type=int, default=1, help="the same for the peers (default: 1)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials, for a quick check")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for row in options.rows or TABLE:
            ROWS[row](bench)


if __name__ == "__main__":
    main()
