"""What repeated trials of one task say about k further trials."""

from collections.abc import Callable, Sequence
from math import comb, fsum

Counts = tuple[int, int]
"""Trials passed, and trials measured."""


def pass_at_k(passed: int, measured: int, k: int) -> float | None:
    """The unbiased estimate that at least one of k trials passes. None with fewer than k trials."""
    all_fail = pass_hat_k(measured - passed, measured, k)
    return None if all_fail is None else 1 - all_fail


def pass_hat_k(passed: int, measured: int, k: int) -> float | None:
    """The unbiased estimate that all of k trials pass. None with fewer than k trials."""
    return comb(passed, k) / comb(measured, k) if k <= measured else None


def mean_over_tasks(estimate: Callable[[int, int, int], float | None], tasks: Sequence[Counts], k: int) -> float | None:
    """None unless every task has k trials: leaving some out would describe a different suite."""
    if len(tasks) == 1:
        return estimate(*tasks[0], k)
    known = {counts: estimate(*counts, k) for counts in set(tasks)}
    values = [value for counts in tasks if (value := known[counts]) is not None]
    return fsum(values) / len(values) if values and len(values) == len(tasks) else None


def variance_split(tasks: Sequence[Counts]) -> tuple[float, float] | None:
    """The variance of an outcome within a task and between tasks, by one-way analysis of variance.

    None without two tasks and some repeats.
    """
    total = sum(measured for _, measured in tasks)
    if len(tasks) < 2 or total == len(tasks):
        return None
    rate = sum(passed for passed, _ in tasks) / total
    within = fsum(passed * (1 - passed / measured) for passed, measured in tasks) / (total - len(tasks))
    among = fsum(measured * (passed / measured - rate) ** 2 for passed, measured in tasks) / (len(tasks) - 1)
    typical_size = (total - sum(measured**2 for _, measured in tasks) / total) / (len(tasks) - 1)
    return within, max(0.0, (among - within) / typical_size)
