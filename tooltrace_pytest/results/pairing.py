"""Pairing each trial that reused replies with the baseline's trial that they came from."""

from collections.abc import Iterator, Sequence

from tooltrace_pytest.api.results import Figures
from tooltrace_pytest.results.metrics import SCORES
from tooltrace_pytest.results.sides import EFFORTS, FAILED, PASSED, SAMPLED, Side, TaskRecord
from tooltrace_pytest.results.stats.samples import Overlap, Sample
from tooltrace_pytest.results.trial_metrics import TrialMetrics


def figures_of(trial: TrialMetrics) -> Figures:
    """What comparisons sample of a measured trial."""
    values = {name: trial.outcome == "passed" if name == "success" else getattr(trial, name) for name in SAMPLED}
    values |= {SCORES + name: value for name, value in trial.scores}
    return {name: float(value) for name, value in values.items() if value is not None}


def paired(baseline: Side, task: TaskRecord) -> TaskRecord:
    """The task with its pairing, if its trials followed those of this baseline for at least one reply.

    Where every first request differs, nothing ties the trials together, and all of the baseline's tell more.
    """
    links = [(trial, trial.reuse) for trial in task.trials if trial.reuse]
    if not links or any(link.baseline != baseline.signature for _, link in links):
        return task
    if not any(link.reused or not link.went_live for _, link in links):
        return task
    both = [(link.figures, figures_of(trial)) for trial, link in links if trial.measured]
    values: dict[str, list[tuple[float, float]]] = {}
    for old, new in both:
        before = dict(_by_sample(old))
        for name, value in _by_sample(new):
            if name in before:
                values.setdefault(name, []).append((before[name], value))
    unchanged: set[str] = set()
    if len(both) == task.planned and all(link.is_followed for _, link in links):
        unchanged = {name for pair in both for side in pair for name in side}
        unchanged = {name for name in unchanged if all(old.get(name) == new.get(name) for old, new in both)}
    overlaps = {name: Overlap.of(pairs) for name, pairs in values.items()}
    return task._replace(
        overlaps=overlaps, is_paired=True, unchanged=frozenset(unchanged if "success" in unchanged else ())
    )


def counterpart(old: TaskRecord, new: TaskRecord) -> TaskRecord:
    """The part of the baseline's record that a paired task ran again. Its other trials would only add noise."""
    if not new.is_paired:
        return old
    rows = [trial.reuse.figures for trial in new.trials if trial.reuse]
    columns: dict[str, list[float]] = {}
    for name, value in (each for row in rows for each in _by_sample(row)):
        columns.setdefault(name, []).append(value)
    samples = {name: Sample.of(values) for name, values in columns.items() if not name.startswith(FAILED)}
    return old._replace(planned=max(len(rows), min(old.planned, new.planned)), samples=samples)


def changes_in_success(trials: Sequence[TrialMetrics]) -> Iterator[tuple[TrialMetrics, int]]:
    """Each measured trial that has a pair, with 1 if it passes and the other failed, and -1 for the reverse."""
    for trial in trials:
        if trial.reuse and trial.measured:
            yield trial, (trial.outcome == "passed") - round(trial.reuse.figures["success"])


def _by_sample(figures: Figures) -> Iterator[tuple[str, float]]:
    """An effort counts among the trials of its outcome too."""
    outcome = PASSED if figures["success"] else FAILED
    for name, value in figures.items():
        yield name, value
        if name in EFFORTS:
            yield outcome + name, value
