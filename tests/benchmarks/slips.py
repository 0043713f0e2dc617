"""How often "Beside a pass" marks the one slip that was planted in a trial, over the built-in tasks.

The agent rewords its messages and reads files twice at random, in passes too. Every trial has a seed of its own, so
no pass of a family has a failure's inputs. Each failure is set beside the passes that the viewer would choose.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.benchmarks.measure import measure
from tests.reports.viewer.one_slip import KINDS, planned
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.viewer.index import Extract, Index
from tooltrace_pytest.reports.viewer.pairs import conduct_at
from tooltrace_pytest.results.slips import find_slip

CONFIG = {"clean": 3, "kinds": [*KINDS, "swap"], "varies": True}
OUTCOMES = ("the slip", "nothing", "another omission", "a correct call")


def judged(marked, slip):
    """A call that was skipped must be named, and a stop marked where it happened."""
    if marked is None:
        return "nothing"
    if not marked.is_left_out:
        return "the slip" if marked.at == slip.at and slip.kind not in ("skip", "stop") else "a correct call"
    is_right = {"skip": marked.tool == slip.tool, "stop": marked.at == slip.at}.get(slip.kind)
    return "the slip" if is_right else "another omission"


def outcomes(folder, most_passes=(None,)):
    """By the most passes to compare with, and the kind of slip."""
    index, failed, found = Index(), [], defaultdict(Counter)
    for trial in StoredReport.of([folder]).trials():
        index.add(extract := Extract.of(trial), trial.result, trial.sweep_id, trial.agent)
        if trial.result.outcome == "failed":
            config = trial.result.agent_config
            script = [(step["tool"], step.get("args", {})) for step in trial.task["metadata"]["scripted_script"]]
            assert trial.result.trial >= config["clean"], f"{trial.name} failed without a slip"
            failed.append((extract.row.name, planned(script, trial.result.seed, config["kinds"], config["varies"])[1]))
    for name, slip in failed:
        failing, passes = conduct_at(index.path_of(name)), [conduct_at(each.path) for each in index.passes_for(name)]
        for most in most_passes:
            found[most, slip.kind][judged(find_slip(failing, passes[:most]), slip)] += 1
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=14)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the sweep stays for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        if not (folder / "out").exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "pytest.ini").write_text(f"[pytest]\npythonpath = {Path(__file__).parents[2]}\n")
            agent = ["--agent=tests.reports.viewer.one_slip:OneSlip", f"--agent-config={json.dumps(CONFIG)}"]
            flags = ["--public-keys=kinds", "--pack=builtin", f"--runs={options.runs}", f"--seed={options.seed}"]
            measure([sys.executable, "-m", "tooltrace_pytest", "benchmark", *agent, *flags, "--out=out"], cwd=folder)
        found = outcomes(folder / "out", (None, 1))
    print("passes", "slip", "failures", *OUTCOMES, sep=" | ")
    for most in (None, 1):
        for name, kinds in {**{kind: [kind] for kind in CONFIG["kinds"]}, "all but swap": set(KINDS)}.items():
            own = sum((found[most, kind] for kind in kinds), Counter())
            shares = (f"{own[each]} ({own[each] / max(1, own.total()):.1%})" for each in OUTCOMES)
            print(most or "3 to 5", name, own.total(), *shares, sep=" | ")


if __name__ == "__main__":
    main()
