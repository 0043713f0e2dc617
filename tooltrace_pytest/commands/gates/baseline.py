"""`tooltrace baseline`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.results import baselines
from tooltrace_pytest.results.baseline_changes import grown, updated
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.comparison import REGRESSION_EXIT, Baseline, SweepComparison, listed
from tooltrace_pytest.results.comparison_text import comparison_lines
from tooltrace_pytest.results.metrics import UNTIMED_METRICS
from tooltrace_pytest.results.recordings import add_replies, write_replies
from tooltrace_pytest.results.sides import Side
from tooltrace_pytest.results.stored_sides import is_bundle, load_sides

_LATEST = f"{RESULTS_FOLDER}@latest"


class BaselineAnswer(Answer):
    baseline: str
    bundle: str | None
    """The absolute path of the bundle or folder given as `--bundle`."""
    file: str
    sweep_id: str | None
    agent: str
    tasks: int
    trials: int
    scripted: bool
    added: list[str] = Field(default_factory=list)
    """The tasks that an earlier baseline of this name lacked."""
    dropped: list[str] = Field(default_factory=list)
    replies_file: str | None = None
    """The model's replies, for `--reuse`. None unless a sweep of the baseline was recorded."""
    replies_bytes: int | None = None
    without_replies: list[str] = Field(default_factory=list)
    """The tasks that this file lacks, which will run live."""
    refused_for: SweepComparison | None = None
    """Set if the sweep is worse than the baseline that it would change. Then nothing was written."""

    def lines(self) -> Iterator[str]:
        if self.refused_for:
            yield from comparison_lines(self.refused_for)
            return
        sweep = f" in sweep {self.sweep_id}" if self.sweep_id else ""
        what = f"{counted(self.trials, 'trial')} of {counted(self.tasks, 'task')} by {self.agent}{sweep}"
        yield f"baseline {self.baseline}: {what}, recorded in {self.file}"
        if self.replies_bytes:
            yield f"the model's replies, for reuse: {self.replies_file} ({self.replies_bytes / 1000:,.1f} kB)"
        lacking = "no whole recording of", self.without_replies
        for verb, names in (("added", self.added), ("dropped", self.dropped), lacking):
            if names:
                yield f"{verb} {counted(len(names), 'task')}: {listed(names, 20)}"

    def notices(self) -> list[str]:
        if self.refused_for:
            return [f"this sweep is worse than the baseline {self.baseline}, which is unchanged; --force accepts it"]
        return ["only scripts ran, so no agent can be compared with this baseline"] * self.scripted

    def exit_code(self) -> int:
        return REGRESSION_EXIT if self.refused_for else 0


def record(name: str, source: str | None, bundle: Path | None, update: bool, add: bool, force: bool) -> BaselineAnswer:
    root = Path()
    if source is not None and bundle:
        raise UsageError("give --from or --bundle, not both")
    if update + add + bool(bundle) > 1:
        raise UsageError("give only one of --update, --add and --bundle")
    if source is None and not bundle and not (root / RESULTS_FOLDER).is_dir():
        raise UsageError(f"there is no {RESULTS_FOLDER} folder here; run a sweep, or give --from")
    path = bundle.absolute() if bundle else None
    sweep = load_sides(str(path) if path else _LATEST if source is None else source, root, with_recordings=True)
    for side in sweep:
        baselines.require_comparable(side)
    named = baselines.named_bundles(root)
    if path and is_bundle(path):
        Bundle(path).verify()
        if name not in named and name in baselines.names(root):
            raise UsageError(f"{name!r} already names a sweep in {baselines.FOLDER}; remove it or choose another name")
        baselines.write_named_bundles(root, {**named, name: str(path)})
        return _answer(name, path, root / baselines.BUNDLE_NAMES, sweep)
    file = baselines.baseline_path(name, root)
    old = _earlier(file, is_needed=update or add)
    sides = updated(old, sweep, root, force=force) if old and update else grown(old, sweep) if old and add else sweep
    answer = _answer(name, path, file, sides)
    if old:
        was, now = _task_ids(old.sides), _task_ids(sides)
        answer.added, answer.dropped = sorted(now - was), sorted(was - now)
        comparison = old.compare(sweep, UNTIMED_METRICS, common_tasks=True)
        if not force and _is_worse(comparison, counts_suspects=not add):
            answer.refused_for = comparison
            return answer
    if replies := write_replies(file, sides):
        answer.replies_file, answer.replies_bytes = str(replies), replies.stat().st_size
        answer.without_replies = sorted(
            {name for side in sides for name, task in side.tasks.items() if not task.recordings}
        )
    baselines.write_baseline(file, sides)
    if named.pop(name, None):
        baselines.write_named_bundles(root, named)
    return answer


def _earlier(file: Path, *, is_needed: bool) -> Baseline | None:
    """One that is damaged can only be replaced whole."""
    if is_needed and not file.exists():
        raise UsageError(f"there is no {file} to change; record it without --update or --add")
    try:
        add_replies(file, sides := baselines.read_baseline(file))
        return Baseline(sides)
    except UsageError:
        if is_needed:
            raise
        return None


def _is_worse(comparison: SweepComparison, *, counts_suspects: bool) -> bool:
    """A task that always passed and now never does counts however few its trials are.

    Not so when trials are added: leaving out the unlucky sweeps would flatter the baseline.
    """
    tasks = [task for each in comparison.by_agent for task in each.task_verdicts if counts_suspects]
    return any(each.regressed for each in comparison.by_agent) or any(
        task.verdict == "unmeasured" or (task.baseline, task.current) == (1, 0) for task in tasks
    )


def _task_ids(sides: Sequence[Side]) -> set[str]:
    return {task_id for side in sides for task_id in side.tasks}


def _answer(name: str, bundle: Path | None, file: Path, sides: Sequence[Side]) -> BaselineAnswer:
    is_one_sweep = len({sweep_id for side in sides for sweep_id in side.sweeps}) < 2
    return BaselineAnswer(
        baseline=name,
        bundle=str(bundle) if bundle else None,
        file=str(file),
        sweep_id=sides[0].sweep_id if is_one_sweep else None,
        agent=", ".join(side.agent for side in sides),
        tasks=len(_task_ids(sides)),
        trials=sum(side.measured for side in sides),
        scripted=all(side.scripted for side in sides),
    )
