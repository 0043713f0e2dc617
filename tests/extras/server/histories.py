"""Sweeps for the history: a few that really ran, and any number that are only rows."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.projects import SOLVING_MODEL, Project, model
from tests.scripted_server import ScriptedServer, text
from tooltrace_pytest.extras.server.history import add_sweep
from tooltrace_pytest.extras.server.schemas import Rate, utc_timestamp
from tooltrace_pytest.extras.server.tables import Sweep, TaskPoint
from tooltrace_pytest.results.stats.intervals import wilson

PRICE = {"input": 10, "output": 50}
"""A reply of the scripted server then costs $0.002, and a pass takes two."""


def answer(request):
    """The model `small` fails the second task once it is hot."""
    is_lost = request["model"] == "small" and request.get("temperature") == 1 and "demo/t001" in json.dumps(request)
    return text("I give up.") if is_lost else SOLVING_MODEL(request)


def real_sweeps(root):
    """The project's folder. It holds a results folder for each sweep, and the baseline `main`."""
    root.mkdir()
    with closing(Project(root)) as project, ScriptedServer(answer) as provider:
        project.tasks(2, allowed_tools=["write_file"])

        def run(out, code, *flags, **config):
            agent = model(provider, "--", **{"model": "small", "price": PRICE, **config})
            finished = project.cli("benchmark", *agent, f"--out={out}", "--runs=5", *flags)
            assert finished.code == code, finished

        run("good", 0, "--record")
        assert project.cli("baseline", "--name=main", "--from=good").code == 0
        run("regressed", 8, "--baseline=main", temperature=1)
        run("stopped", 8, "--baseline=main", "--sequential", "--runs=20", temperature=1)
        run("large", 0, "--runs=1", model="large")
        run("two", 5, "--runs=1", "--matrix=temperature=0,1", "--min-success-rate=0.9")
    return root


def id_of(folder):
    [plan] = folder.glob("plan-*.json")
    return plan.stem.removeprefix("plan-")


def add_rows(scope, number, label, passes, *, runs=5, agent="my_app:agent", model="small", cost=0.01):
    """A sweep with no files, an hour after the one before. `passes` is by task."""
    passed, n = sum(passes.values()), runs * len(passes)
    low, high = wilson(passed, n)
    verdict = {"status": "green" if all(passes.values()) else "red", "reasons": [f"{passed} of {n} trials passed"]}
    counts = {"tasks": len(passes), "planned": n, "n": n, "passed": passed, "errored": 0}
    figures = {"rate": passed / n, "ci_low": low, "ci_high": high, "cost_per_trial": cost, "verdict": verdict}
    rate = Rate(agent=agent, model=model, scripted=False, replayed=False, **counts, **figures)
    sweep = Sweep(id=f"s{number}", label=label, rates=[rate.model_dump()], problems=[], verdict=verdict)
    sweep.ran_at = utc_timestamp(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number))
    sweep.commit, sweep.created_by, sweep.folder = f"{number:08}".ljust(40, "a"), "ci", f"no-files-{number}"
    tasks = [
        TaskPoint(task_id=task, fingerprint="f", planned=runs, n=runs, passed=own, cost_per_trial=cost)
        for task, own in passes.items()
    ]
    add_sweep(scope, sweep, {agent: tasks})
