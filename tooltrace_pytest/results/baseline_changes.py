"""Changing a baseline without running all of it again: taking in some tasks, or adding trials to those it has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.results.comparison import Baseline, is_same_task, listed, setting_changes
from tooltrace_pytest.results.metrics import ALL_METRICS
from tooltrace_pytest.results.sides import PASSED, SANDBOX_USED, Side, TaskRecord
from tooltrace_pytest.results.stats.samples import Sample

_MOST_RECORDINGS = 20
"""Of one task. A baseline that grows every night would otherwise outgrow its repository."""


def updated(baseline: Baseline, sweep: Sequence[Side], root: Path, *, force: bool) -> list[Side]:
    """With the sweep's tasks taken in, and without those that are gone or were skipped.

    Unless `force`, a task that is unchanged keeps its record if that has more trials than the sweep gave it.
    """

    def exists(file: str) -> bool:
        return (root / file.partition("::")[0]).exists()

    files = [task.file for side in sweep for task in side.tasks.values() if task.file]
    is_the_project = bool(files) and all(map(exists, files))

    def remaining(old: Side, new: Side | None) -> dict[str, TaskRecord]:
        return {
            task_id: task
            for task_id, task in old.tasks.items()
            if not any(task_id in side.skipped for side in ([new] if new else sweep))
            and not all(side.has_lost(task_id, task) for side in sweep)
            and not (is_the_project and task.file and not exists(task.file))
        }

    sides = []
    for old, new in _paired(baseline, sweep):
        if old and new:
            sides.append(_taken_in(replace(old, tasks=remaining(old, new)), new, force=force))
        elif side := new or (old and replace(old, tasks=remaining(old, None))):
            sides.append(side)
    return [side for side in sides if side.tasks]


def grown(baseline: Baseline, sweep: Sequence[Side]) -> list[Side]:
    """With the sweep's trials added. A task that is new or edited starts from the sweep's."""
    return [_pooled(old, new) if old and new else side for old, new in _paired(baseline, sweep) if (side := old or new)]


def _paired(baseline: Baseline, sweep: Sequence[Side]) -> list[tuple[Side | None, Side | None]]:
    pairs = [(old if old and old.tasks else None, new) for old, new in zip(baseline.match(sweep), sweep, strict=True)]
    return [*pairs, *((old, None) for old in baseline.sides if not any(old is each for each, _ in pairs))]


def _taken_in(old: Side, new: Side, *, force: bool) -> Side:
    differs = _what_differs(old, new)

    def is_kept(task_id: str, task: TaskRecord) -> bool:
        if (now := new.tasks.get(task_id)) is None:
            return True
        return not (force or differs) and is_same_task(task, now) and task.measured > now.measured

    if not (kept := {task_id: task for task_id, task in old.tasks.items() if is_kept(task_id, task)}):
        return new
    if differs and (not force or old.scripted != new.scripted):
        raise UsageError(
            f"the baseline would be a mixture: this sweep differs from it in {differs}, and did not run "
            f"{listed(sorted(kept))}. Run every task, or give --force if that does not affect them"
        )
    sweeps, code = old.sweeps and old.sweeps | new.sweeps, new.code if new.code == old.code else None
    return replace(new, tasks=new.tasks | kept, sweeps=sweeps, code=code)


def _pooled(old: Side, new: Side) -> Side:
    if any(trial.reuse for task in new.tasks.values() for trial in task.trials):
        raise UsageError("this sweep reused a baseline's trials, which would count twice; add one that ran live")
    if not (old.sweeps and new.sweeps):
        which = "this sweep has no plan" if old.sweeps else "the baseline does not say which sweeps it holds"
        raise UsageError(f"{which}, so a trial might count twice; record the baseline again without --add")
    if differs := _what_differs(old, new):
        raise UsageError(f"this sweep differs from the baseline in {differs}; record the baseline again without --add")
    if new.code is None or new.code != old.code:
        raise UsageError(
            "this sweep is not known to have run the same code and prompts as all of the baseline; "
            "record the baseline again without --add"
        )
    for sweep_id, seed in new.sweeps.items():
        if sweep_id in old.sweeps:
            raise UsageError(f"the baseline already holds sweep {sweep_id}")
        if seed in old.sweeps.values():
            raise UsageError(
                f"the baseline holds a sweep of seed {seed}, which this may only repeat; give another --seed"
            )
    tasks = dict(old.tasks)
    for task_id, task in new.tasks.items():
        earlier = tasks.get(task_id)
        tasks[task_id] = _pooled_task(earlier, task) if earlier and is_same_task(earlier, task) else task
    return replace(new, tasks=tasks, sweeps=old.sweeps | new.sweeps)


def _pooled_task(old: TaskRecord, new: TaskRecord) -> TaskRecord:
    efforts = [metric.field for metric in ALL_METRICS if metric.is_effort]
    has_failures = old.passed + new.passed < old.measured + new.measured
    samples: dict[str, Sample] = {}
    for task in (old, new):
        passes = {PASSED + name: each for name in efforts if has_failures and (each := task.of_passes(name))}
        for name, sample in (task.samples | passes).items():
            samples[name] = sample.pooled(samples[name]) if name in samples else sample
    shift = new.planned if new.recordings else 0  # The newest replies are the first to be reused.
    older = [each.model_copy(update={"position": shift + each.position}) for each in old.recordings]
    recordings = [each for each in (*new.recordings, *older) if each.position < max(_MOST_RECORDINGS, new.planned)]
    return TaskRecord(new.fingerprint, new.version, old.planned + new.planned, samples, new.file, recordings=recordings)


def _what_differs(old: Side, new: Side) -> str:
    """Which sandboxes were used follows from which tasks ran."""
    names = [change.what for change in setting_changes(old, new) if change.what != SANDBOX_USED]
    return listed(names + ["its compatibility key"] * (old.compatibility_key != new.compatibility_key))
