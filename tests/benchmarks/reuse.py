"""What reuse saves, how often its gate is right, and how well `blame` finds a step.

    python -m tests.benchmarks.reuse [--seeds N] simulated | sweeps | blame-simulated | blame

`sweeps` and `blame` run the product against a seeded, flaky model server that counts requests, with a model agent and
with an unedited OpenAI Agents SDK agent. The simulations pass more seeds through the same playback, gate and search.
"""

import argparse
import re
import tempfile
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from math import sqrt
from pathlib import Path
from random import Random
from statistics import fmean, median, stdev

from tests.commands.sweeps.blame import worlds
from tests.projects import Project
from tests.results.paired_worlds import STEPS, Code, changed, gated
from tests.results.worlds import uneven_rates
from tests.scripted_server import ScriptedServer
from tests.trial.tapes.shop import AGENTS, CHANGES, Shop, flaky_model
from tooltrace_pytest.results.comparison_text import outcome

TASKS, RUNS = 20, 5
ALL = range(TASKS)


def _worse(codes, positions, step, kept):
    return [
        Code(code.rate, step, code.rate * kept) if position in positions else code
        for position, code in enumerate(codes)
    ]


def _flaky(works, positions=ALL):
    return lambda codes: (changed(codes, positions, works=works),) * 2


ROWS = {
    "no change": lambda codes: (codes, codes),
    "a tool is silently wrong in one task": lambda codes: (codes, changed(codes, {0}, works=0)),
    "a tool's output changes in 2 tasks, harmlessly": lambda codes: (codes, _worse(codes, {0, 1}, 1, 1)),
    "a tool's output changes in 2 tasks, and breaks them": lambda codes: (codes, _worse(codes, {0, 1}, 1, 0)),
    "a tool's output changes in every task, harmlessly": lambda codes: (codes, _worse(codes, ALL, 2, 1)),
    "a tool's output changes in every task, and costs 20 points": lambda codes: (codes, _worse(codes, ALL, 2, 0.75**2)),
    "the prompt changes, harmlessly": lambda codes: (codes, _worse(codes, ALL, 0, 1)),
    "the prompt changes, and costs 20 points": lambda codes: (codes, _worse(codes, ALL, 0, 0.75)),
    "no change, and every check fails 10% at random": _flaky(0.9),
    "no change, and every check fails 50% at random": _flaky(0.5),
    "no change, and every check fails 97% at random": _flaky(0.03),
}


def simulated(seeds):
    for name, change in ROWS.items():
        tally, errors = Counter(), []
        for seed in range(seeds):
            random = Random(f"{name} {seed}")
            before, now = change([Code(rate) for rate in uneven_rates(random, TASKS, 0.8, evenness=10)])
            comparison, planned, calls = gated(random, before, now, RUNS)
            live = gated(random, before, now, RUNS, reuse=False)[0]
            rate, truth = comparison.metrics[0], fmean(code.true_rate for code in now)
            errors.append(rate.current - truth)
            tally[outcome(comparison).status] += 1
            tally[f"{outcome(live).status} if live"] += 1
            tally["covered"] += (
                rate.delta_ci95[0] <= truth - fmean(code.true_rate for code in before) <= rate.delta_ci95[1]
            )
            tally["calls"] += planned / (TASKS * RUNS * STEPS)
            tally["with confirming"] += calls / (TASKS * RUNS * STEPS)
        columns = ("red", "green", "red if live", "green if live", "calls", "with confirming", "covered")
        shares = "; ".join(f"{each} {tally[each] / seeds:.1%}" for each in columns)
        print(f"{name}: {shares}; bias {_mean_and_error(errors)}", flush=True)


def _mean_and_error(values):
    return f"{fmean(values) * 100:+.2f} ± {stdev(values) / sqrt(len(values)) * 100:.2f} points"


@contextmanager
def _project():
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder) / "project").mkdir()
        with closing(Project(root)) as project:
            project.patience = 900
            yield project


def sweeps(seeds, agents=AGENTS):
    for agent in agents:
        rows = defaultdict(list)
        for seed in range(seeds):
            with _project() as project, ScriptedServer(flaky_model(seed)) as server:
                shop = Shop(project, server, agent, TASKS)
                whole = shop.record().calls
                for change in CHANGES:
                    shop.change(change)
                    finished = shop.reuse()
                    gate = finished.report["gate"]
                    named = [each for each in gate["task_verdicts"] if each["verdict"] == "regressed"]
                    rows[change].append(
                        {
                            "status": finished.report["verdict"]["status"],
                            "named": any(
                                re.search(r"a1\b.*(the right refund|assert \[)", f"{e['task_id']} {e['detail']}")
                                for e in named
                            ),
                            "calls": sum(each.reuse.live for each in shop.latest_results() if not each.confirmation)
                            / whole,
                            "with confirming": finished.calls / whole,
                            "error": gate["metrics"][0]["current"] - _TRUE_RATES.get(change, 0.85),
                        }
                    )
        for change, found in rows.items():
            calls = "; ".join(
                f"{name} at most {max(each[name] for each in found):.1%}" for name in ("calls", "with confirming")
            )
            statuses = dict(Counter(each["status"] for each in found))
            bias = _mean_and_error([each["error"] for each in found])
            named = f"task and assert named in {sum(each['named'] for each in found)}"
            print(f"{agent}, {change}: {statuses}; {named}; {calls}; bias {bias}", flush=True)


_TRUE_RATES = {"wrong amount": 0.85 * 19 / 20, "tool output": (0.85 * 18 + 0.5 * 2) / 20}


def _blame_row(name, found):
    exact, accused = sum(step == at for _, step, at, _ in found), sum(step is not None for _, step, _, _ in found)
    verdicts, usual = dict(Counter(each[0] for each in found)), median(each[3] for each in found)
    steps = f"accused {accused / len(found):.1%}" if "none" in name else f"exact {exact / len(found):.1%}"
    print(f"{name}: {steps}; median {usual:g} continuations; {verdicts}", flush=True)


def blame_simulated(seeds):
    for world in worlds.CHANCES:
        _blame_row(world, [worlds.simulated(world, seed) for seed in range(seeds)])


def blame(seeds, agents=AGENTS):
    for agent in agents:
        for name in ("one mistake", "none: every step costs a little"):
            found = []
            for seed in range(seeds):
                at = Random(seed).randrange(1, worlds.STEPS)
                planted = {at: "reckless"} if name == "one mistake" else dict.fromkeys(range(worlds.STEPS), "sloppy")
                with _project() as project, ScriptedServer(job := worlds.Job()) as server:
                    answer = project.cli("blame", job.failed_trial(project, server, planted, agent).path, "--json").json
                found.append((answer["blame"]["verdict"], answer["blame"]["step"], at, answer["trials"]))
            _blame_row(f"{agent}, {name}", found)


_PARTS = {
    "simulated": (simulated, 500),
    "sweeps": (sweeps, 5),
    "blame-simulated": (blame_simulated, 1000),
    "blame": (blame, 10),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=_PARTS)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--agent", choices=AGENTS, help="for sweeps and blame; default: both")
    options = parser.parse_args()
    run, seeds = _PARTS[options.part]
    run(options.seeds or seeds, *[[options.agent]] * bool(options.agent))


if __name__ == "__main__":
    main()
