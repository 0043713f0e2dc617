"""Effort like for like: a pass is compared with a pass of the same task, and a failure with a failure."""

from collections.abc import Sequence
from typing import NamedTuple

from tooltrace_pytest.results.sides import FAILED, PASSED, TaskRecord
from tooltrace_pytest.results.stats.samples import Sample

Pairs = Sequence[tuple[TaskRecord, TaskRecord]]
"""Each task in the baseline, and now."""

# With a greater rise in success, failures and whole tasks are left out: the agent gets further than it did.
_MOST_RISE_FOR_FAILURES = 0.10
_MOST_RISE_FOR_WHOLE_TASKS = 0.05


class Strata(NamedTuple):
    """Each is a part of a task that both sides have trials of."""

    passes: Pairs
    others: Pairs
    """Failures, and whole tasks whose passes a baseline of version 1 did not keep apart."""


def by_outcome(pairs: Pairs, field: str) -> Strata:
    passes, failures, unsplit = [], [], []
    for old, new in pairs:
        if not (old.knows_its_passes and new.knows_its_passes):
            unsplit.append((old, new))
            continue
        if has_passes := bool(old.passed and new.passed):
            passes.append((_passes(old, field), _passes(new, field)))
        if old.passed < old.measured and new.passed < new.measured:
            failures.append((_failures(old, field, has_passes), _failures(new, field, has_passes)))
    rise = _rise_in_success(pairs)
    return Strata(passes, failures * (rise < _MOST_RISE_FOR_FAILURES) + unsplit * (rise < _MOST_RISE_FOR_WHOLE_TASKS))


def _passes(task: TaskRecord, field: str) -> TaskRecord:
    """An errored trial might have passed, so it stays as a missing one."""
    return _part(task, PASSED, task.planned - task.measured + task.passed, field, task.of_passes(field))


def _failures(task: TaskRecord, field: str, has_passes: bool) -> TaskRecord:
    every, passes = task.samples.get(field), task.of_passes(field)
    planned = (task.measured if has_passes else task.planned) - task.passed
    return _part(task, FAILED, planned, field, every.without(passes) if every and passes else every)


def _part(task: TaskRecord, outcome: str, planned: int, field: str, sample: Sample | None) -> TaskRecord:
    overlap = task.overlaps.get(outcome + field)
    return TaskRecord(
        None, None, planned, {field: sample} if sample else {}, overlaps={field: overlap} if overlap else {}
    )


def _rise_in_success(pairs: Pairs) -> float:
    measured = [(old, new) for old, new in pairs if old.measured and new.measured]
    return sum(new.passed / new.measured - old.passed / old.measured for old, new in measured) / max(1, len(measured))
