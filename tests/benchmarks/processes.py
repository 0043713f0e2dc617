"""What a process for each trial costs: for a plain agent, and for one on the OpenAI Agents SDK.

python -m tests.benchmarks.processes [plain] [sdk] [memory] [overlap]

The cost of a trial is what further trials add to the CPU time of the whole process tree.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.benchmarks.measure import FIXED, measure, write_project
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text

TASKS = 10
PLAIN = f"""
def agent(trial):
    trial.call("read_file", path="config.ini")
    trial.call("write_file", path="config.ini", content={FIXED!r})
"""
SDK = """
import os
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("stand-in", AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none"))

async def agent(trial):
    tools = [function_tool(tool, strict_mode=False) for tool in trial.tools]
    return (await Runner.run(Agent("clerk", model=model, tools=tools), trial.prompt)).final_output
"""
SLOW_TESTS = """
import sqlite3, time, pytest

@pytest.fixture
def db(tmp_path):
    yield (db := sqlite3.connect(tmp_path / "shop.db"))
    db.close()

@pytest.mark.tooltrace(runs=10)
@pytest.mark.parametrize("case", range(20))
def test_slow(db, case):
    time.sleep(1)
    assert db.execute("select 1").fetchone() == (1,)
"""
TIMER = """
import time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    started = time.perf_counter()
    yield
    print("took", time.perf_counter() - started)
    return True
"""
MODEL = by_turn(
    calls(call("read_file", path="config.ini")),
    calls(call("write_file", path="config.ini", content=FIXED)),
    text("Done."),
)


def command(folder, executor, runs, concurrency=8):
    options = {"agent": "my_app:agent", "executor": executor, "runs": runs, "concurrency": concurrency}
    options["out"] = tempfile.mkdtemp(dir=folder)
    plugins = ["--disable-plugin-autoload", "-ptooltrace_pytest.plugin"]
    return [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        *plugins,
        *(f"--tooltrace-{name}={value}" for name, value in options.items()),
    ]


def milliseconds_a_trial(folder, executor, few, many, repeats=3):
    def cpu(runs):
        return measure(command(folder, executor, runs), cwd=folder).cpu

    return statistics.median((cpu(many) - cpu(few)) / (many - few) / TASKS * 1000 for _ in range(repeats))


def plain(folder):
    (folder / "my_app.py").write_text(PLAIN)
    shared, forked = (milliseconds_a_trial(folder, executor, 2, 22) for executor in ("shared", "auto"))
    print(f"plain agent: {shared:.1f} ms on the shared loop, {forked:.1f} ms forked; {forked - shared:.1f} ms more")


def sdk(folder):
    (folder / "my_app.py").write_text(SDK)
    with ScriptedServer(MODEL) as server:
        os.environ["MODEL_URL"] = server.url
        forked, fresh = milliseconds_a_trial(folder, "auto", 2, 10), milliseconds_a_trial(folder, "fresh", 1, 2, 1)
    print(f"Agents SDK: {forked:.0f} ms forked, {fresh:.0f} ms in a fresh interpreter: 1/{fresh / forked:.1f}")


def memory(folder):
    async def slowly(request):
        await asyncio.sleep(3)
        return MODEL(request)

    (folder / "my_app.py").write_text(SDK)
    with ScriptedServer(slowly) as server:
        os.environ["MODEL_URL"], peak = server.url, 0
        with subprocess.Popen(command(folder, "auto", 10, 50), cwd=folder, stdout=subprocess.DEVNULL) as sweep:
            while sweep.poll() is None:
                with suppress(psutil.Error):
                    root = psutil.Process(sweep.pid)
                    peak = max(
                        peak, sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True)))
                    )
                time.sleep(1)
        assert sweep.returncode == 0
        print(f"Agents SDK: {server.peak_in_flight} in flight take {peak / 2**20:,.0f} MiB (proportional set size)")


def overlap(folder):
    (folder / "conftest.py").write_text(TIMER)
    (folder / "test_slow.py").write_text(SLOW_TESTS)
    sweep = [sys.executable, "-m", "pytest", "-m", "tooltrace", "test_slow.py", "--tooltrace-concurrency=50"]
    times = sorted(float(measure(sweep, cwd=folder).output.split("took ")[1].split()[0]) for _ in range(3))
    print(
        f"20 tests x 10 trials of 1 s, 50 at a time: {times[1]:.2f} s after collection, {times[1] / 4:.2f}x the ideal"
    )


if __name__ == "__main__":
    rows = {row.__name__: row for row in (plain, sdk, memory, overlap)}
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name), TASKS)
        for row in sys.argv[1:] or rows:
            rows[row](Path(name))
