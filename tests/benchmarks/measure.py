"""Measuring a whole process tree, and the scripted model that every harness is run against."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.benchmarks.harnesses.workload import BROKEN, FILE, FIXED, MODEL, PROMPT

HARNESSES = Path(__file__).with_name("harnesses")


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    """The peak of the largest process."""
    output: str


def measure(command, exit_code=0, **options):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        raise RuntimeError(f"{command} exited {process.returncode}:\n{output[-3000:]}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, kilobytes / 1024, output)


class ModelServer(NamedTuple):
    url: str

    def take_counts(self):
        """The `requests` and the `peak_in_flight` since this was last called."""
        with urllib.request.urlopen(self.url.replace("/v1", "/counts")) as reply:
            return json.load(reply)


@contextmanager
def model_server(latency=0):
    command = [sys.executable, "-B", HARNESSES / "model_server.py", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ModelServer(server.stdout.readline().strip())
        finally:
            server.kill()


def write_project(folder, tasks, padding=""):
    """The shared workload as task files. `padding` fattens each trial's trace."""
    (folder / "packs/bench").mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\n")
    for number in range(tasks):
        task = {
            "id": f"bench/t{number:04}",
            "category": "bench",
            "objective": PROMPT,
            "allowed_tools": ["read_file", "write_file"],
            "starting_workspace": {FILE: BROKEN + padding},
            "assertions": [{"type": "data_equals", "params": {"path": FILE, "expected": FIXED}}],
        }
        (folder / f"packs/bench/t{number:04}.yaml").write_text(yaml.safe_dump(task))


def sweep_command(python, server, runs, concurrency, *more):
    config = json.dumps({"base_url": server.url, "model": MODEL})
    options = ["agent=openai_compat", f"agent-config={config}", f"runs={runs}", f"concurrency={concurrency}"]
    return [python, "-m", "pytest", "-m", "tooltrace", "-q", *(f"--tooltrace-{each}" for each in options), *more]
