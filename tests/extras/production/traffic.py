"""Simulated traffic. Failures are longer and dearer than successes, and some of them look clean."""

from typing import NamedTuple

import numpy as np

from tooltrace_pytest.extras.production.sampling.policy import LONG_STEPS, Policy
from tooltrace_pytest.extras.production.windows import Run, Window
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_BLANK = TrialMetrics(**{**dict.fromkeys(TrialMetrics._fields), "replayed": False})


class Traffic(NamedTuple):
    size: int
    errors: float = 0.03
    silent: float = 0.05
    """The share of the rest that fail with no error."""
    slowness: int = 1
    policy: str = "stratified"

    @property
    def rate(self):
        return (1 - self.errors) * (1 - self.silent)

    def traces(self, chance):
        """Arrays: whether each had an error, whether it passed, and its steps. `chance` is numpy's."""
        has_error = chance.random(self.size) < self.errors
        passed = ~has_error & (chance.random(self.size) >= self.silent)
        return has_error, passed, self.slowness * (2 + chance.exponential(np.where(passed, 5, 10)).astype(int))

    def window(self, chance):
        """As sampling and ingesting would leave it, without the files."""
        policy, window = Policy.of(self.policy, None, 0), Window()
        rates, largest = policy.rates, policy.sampling("clean").largest_weight
        has_error, passed, steps = self.traces(chance)
        rate = np.where(has_error, rates["errored"], np.where(steps > LONG_STEPS, rates["long"], rates["clean"]))
        kept = chance.random(self.size) < rate
        work, size = steps[kept] / self.slowness, kept.sum()  # Only the steps change, so only they can raise the alarm.
        columns = (
            1 / rate[kept],
            np.where(passed[kept], "passed", "failed"),
            steps[kept],
            has_error[kept] + chance.exponential(0.5, size).astype(int),
            (work * chance.lognormal(6, 0.6, size)).astype(int),
            work * chance.lognormal(6, 0.9, size),
        )
        for weight, outcome, count, failed, tokens, ms in zip(*(each.tolist() for each in columns), strict=True):
            metrics = _BLANK._replace(
                outcome=outcome, steps=count, failed_tool_calls=failed, total_tokens=tokens, wall_ms=ms
            )
            window.tasks["ingested/external", ""].append(Run(metrics, weight, largest))
        return window
