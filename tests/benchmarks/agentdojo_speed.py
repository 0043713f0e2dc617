"""Times a suite of AgentDojo under its own runner and under ours, both with default settings.

Usage: python -m tests.benchmarks.agentdojo_speed [SUITE ...]
One scripted server plays the ground truth to both, with 0.2 s of latency.
It needs tests/extras/benchmarks/requirements.txt.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measure import measure
from tests.extras.benchmarks.support import ground_truth_model
from tests.scripted_server import ScriptedServer, delayed
from tooltrace_pytest.extras.benchmarks.agentdojo import AgentDojo

LATENCY = 0.2
ITS_MODEL = "--model=GPT_4O_2024_05_13"  # Its default, as click now needs it spelt.
ITS_COMMAND = f"""
import runpy
runpy.run_path({str(Path(__file__).with_name("upstream_runners.py"))!r})["stand_in_for_agentdojos_imports"]()
runpy.run_module("agentdojo.scripts.benchmark", run_name="__main__")
"""


def compare(suite, folder):
    tasks = [task for task in AgentDojo().tasks() if task.category == suite]
    reply = ground_truth_model(tasks)
    (folder / "pytest.ini").write_text("[pytest]\n")
    with ScriptedServer(lambda request: delayed(LATENCY, reply(request))) as server:
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "unused", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env |= {"PYTEST_PLUGINS": "tooltrace_pytest.plugin,xdist.plugin"}

        def ours(*more):
            config = json.dumps({"base_url": server.url, "model": "stand-in"})
            options = ["agent=openai_compat", f"agent-config={config}", f"task=agentdojo/{suite}", *more]
            command = [sys.executable, "-m", "pytest", "-m", "tooltrace", *(f"--tooltrace-{each}" for each in options)]
            return measure(command, cwd=folder, env=env)  # It raises unless every trial passes.

        theirs = measure([sys.executable, "-c", ITS_COMMAND, "--suite", suite, ITS_MODEL], cwd=folder, env=env)
        assert "Average utility: 100.00%" in theirs.output, theirs.output[-2000:]
        requests = len(server.requests)
        default = ours()
        assert len(server.requests) == 2 * requests
        wide, thrice = ours("concurrency=64"), ours("concurrency=64", "runs=3")
    print(f"{suite}: {len(tasks)} tasks, {requests} requests")
    for name, cost in (("its runner", theirs), ("ours", default), ("ours, 64 at once", wide)):
        each = f"{cost.cpu / len(tasks) * 1000:.0f} ms of CPU a trial, start-up included"
        print(f"  {name}: {cost.wall:.1f} s, {cost.wall / theirs.wall:.2f} of its runner's; {each}")
    print(f"  ours, each further trial: {(thrice.cpu - wide.cpu) / len(tasks) / 2 * 1000:.0f} ms of CPU", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["workspace"]:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
