"""How often the weighted rate and `drift` are right, on simulated traffic whose truth is known.

Usage: python -m tests.benchmarks.drift_simulation [WINDOWS [ROW...]]
"""

import sys
from statistics import fmean, stdev

import numpy as np

from tests.extras.production.traffic import Traffic
from tooltrace_pytest.extras.production.drift import drift_between

WORLDS = {
    "2,000 traces, stratified": Traffic(2_000),
    "10,000 traces, stratified": Traffic(10_000),
    "50,000 traces, stratified": Traffic(50_000),
    "10,000, no silent failures": Traffic(10_000, silent=0),
    "10,000, 40% failing": Traffic(10_000, errors=0.2, silent=0.25),
    "10,000, uniform 1%": Traffic(10_000, policy="uniform"),
    "200, all kept": Traffic(200, policy="all"),
}


def main(windows=1000, *rows):
    print(f"{'traffic':<28}   true unweighted              bias  covers  false alarms  doubled steps")
    for name, world in [list(WORLDS.items())[row] for row in rows] or WORLDS.items():
        chance = np.random.default_rng(list(name.encode()))
        errors, plain, covered, alarms, caught = [], [], 0, 0, 0
        for _ in range(windows):
            old, new, slow = world.window(chance), world.window(chance), world._replace(slowness=2).window(chance)
            found = old.estimate_rate()
            errors.append(found.rate - world.rate)
            plain.append(fmean(run.metrics.outcome == "passed" for run in old.runs))
            covered += found.ci_low <= world.rate <= found.ci_high
            alarms += drift_between(old, new).drifted
            caught += drift_between(old, slow).silent_decay
        bias = f"{fmean(errors):+.4f} ± {1.96 * stdev(errors) / windows**0.5:.4f}"
        shares = f"{covered / windows:8.1%}{alarms / windows:14.1%}{caught / windows:15.1%}"
        print(f"{name:<28}{world.rate:7.3f}{fmean(plain):11.3f}{bias:>18}{shares}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
