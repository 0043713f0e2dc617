"""The viewer's index: each sweep's figures, its comparisons, and a row for each trial."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from math import ceil, floor, isfinite, log10
from pathlib import Path
from typing import Any, NamedTuple

from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.reports.viewer.banner import banner_of
from tooltrace_pytest.reports.viewer.columns import case_of, rates_by_column
from tooltrace_pytest.reports.viewer.comparisons import comparisons_of, key_of
from tooltrace_pytest.reports.viewer.matrices import matrix_view
from tooltrace_pytest.reports.viewer.pairs import PASSES_COMPARED, Pass
from tooltrace_pytest.reports.viewer.rows import COLUMNS, Row
from tooltrace_pytest.results.bundles.normalize import task_revision
from tooltrace_pytest.results.headline import score_summary
from tooltrace_pytest.results.summary import Summary
from tooltrace_pytest.results.sweeps import Sweeps, TypedSummary, version_key

_BARS = 20
_COUNTS = {"planned", "n", "passed", "errored", "cancelled", "unscored"}
_RATES = {"rate", "ci_low", "ci_high", "rate_low", "rate_high"}
_GRAVITY = ["green", "undecided", "red"]


class Extract(NamedTuple):
    """All that the index needs of a bundle, beside its result."""

    row: Row
    case: dict[str, str]
    path: str | None

    @classmethod
    def of(cls, trial: StoredTrial) -> "Extract":
        return cls(Row.of(trial), case_of(trial.events), str(trial.bundle.path) if trial.bundle else None)


@dataclass(eq=False)
class TaskRows:
    """The trials of one version of a task, by one agent in one sweep."""

    agent: str
    task_id: str
    fingerprint: str
    case: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    confirmations: list[Row] = field(default_factory=list)


class Index:
    def __init__(self) -> None:
        self.groups: dict[tuple[str | None, str], dict[tuple[str, str], TaskRows]] = defaultdict(dict)
        """By sweep and agent, then by the task's id and fingerprint."""
        self._by_task: dict[str, list[TaskRows]] = defaultdict(list)
        self._places: dict[str, tuple[TaskRows, Row, str | None]] = {}

    def add(self, extract: Extract, result: EvalResult, sweep_id: str | None, agent: str) -> None:
        row, key = extract.row, (result.task_id, task_revision(result))
        if row.name in self._places:  # Two folders gave different trials one name.
            row = row._replace(name=next(name for n in count(2) if (name := f"{row.name}~{n}") not in self._places))
        if (task := self.groups[sweep_id, agent].get(key)) is None:
            task = self.groups[sweep_id, agent][key] = TaskRows(agent, *key, extract.case)
            self._by_task[result.task_id].append(task)
        (task.confirmations if result.confirmation else task.rows).append(row)
        self._places[row.name] = task, row, extract.path

    def path_of(self, name: str) -> Path | None:
        return Path(path) if name in self._places and (path := self._places[name][2]) else None

    def passes_for(self, name: str, shown: Collection[str] | None = None) -> list[Pass]:
        """For a trial that failed, those to compare it with, the likest first. If it can, one is among `shown`."""
        own, failed, _ = self._places[name]
        if failed.outcome != "failed":
            return []

        def likeness(row: Row) -> tuple[bool, bool]:
            return row.seed is not None and row.seed == failed.seed, row.run_id == failed.paired_run_id

        def unlikeness(task: TaskRows, row: Row) -> tuple[Any, ...]:
            has_same_seed, is_paired = likeness(row)
            differences = (
                task.fingerprint != own.fingerprint,
                not has_same_seed,
                task.agent != own.agent,
                task is not own,
            )
            return not is_paired, *differences, shown is not None and row.name not in shown, row.number or 0, row.name

        found = sorted(
            (unlikeness(task, row), row)
            for task in self._by_task[own.task_id]
            for row in (*task.rows, *task.confirmations)
            if row.outcome == "passed" and self._places[row.name][2]
        )
        rows = [row for _, row in found[:PASSES_COMPARED]]
        if shown is not None and not any(row.name in shown for row in rows):
            rows += [row for _, row in found if row.name in shown][:1]
        return [Pass(row.name, Path(self._places[row.name][2] or ""), *likeness(row)) for row in rows]

    def data(
        self,
        summaries: Sequence[TypedSummary],
        sweeps: Sweeps,
        damaged: Sequence[Damage],
        *,
        baseline: str | None = None,
        unfinished: Collection[str | None] = (),
        embedded: Collection[str] = (),
    ) -> dict[str, Any]:
        """`unfinished` names the sweeps that may still be running, which are not judged yet."""
        judged = [each for each in summaries if each.sweep_id not in unfinished]
        ordinary = [each for each in summaries if each.is_ordinary] or summaries
        latest = [each for each in summaries if each.sweep_id == ordinary[-1].sweep_id]
        ranked = {sweep_id: each for sweep_id, each in sweeps.showdowns().items() if sweep_id not in unfinished}
        return {
            "framework_version": FRAMEWORK_VERSION,
            "columns": COLUMNS,
            "groups": [self._group(each, each.sweep_id in unfinished, baseline, embedded) for each in summaries],
            "opens_at": key_of(max(latest, key=_gravity)) if latest else None,
            "comparisons": list(comparisons_of(judged, sweeps.compare, baseline)),
            "rankings": [[sweep_id, f"{each.verdict}: {each.note}"] for sweep_id, each in ranked.items()],
            "matrices": list(map(matrix_view, sweeps.matrices())),
            "damaged": [{"bundle": printable(each.bundle), "problem": printable(each.problem)} for each in damaged],
        }

    def _group(
        self, summary: TypedSummary, unfinished: bool, baseline: str | None, embedded: Collection[str]
    ) -> dict[str, Any]:
        found = self.groups.get((summary.sweep_id, summary.agent), {}).values()
        by_name = {
            each.task_id if each.task_id in summary.per_task else version_key(each.task_id, each.fingerprint): each
            for each in found
        }
        measured = [row for task in found for row in task.rows if row.outcome in ("passed", "failed", "unscored")]
        cases = [(by_name[key].case, each) for key, each in summary.per_task.items() if key in by_name]
        return {
            "key": key_of(summary),
            "sweep_id": summary.sweep_id,
            "agent": summary.agent,
            "label": " · ".join(_names(summary)),
            "banner": banner_of(summary, unfinished=unfinished, baseline=baseline)._asdict(),
            "own_verdict": None if unfinished else summary.own_verdict,
            "overall": summary.overall,
            "skipped": summary.skipped,
            "scores": [[f"Score {name}", score_summary(own)] for name, own in summary.overall.scores.items()],
            "tasks": [
                _task(summary.task_title(key), each, by_name.get(key), embedded)
                for key, each in summary.per_task.items()
            ],
            "by_column": rates_by_column(cases),
            "histograms": {name: histogram(measured, name) for name in ("wall_ms", "cost_usd", "total_tokens")},
        }


def _gravity(summary: TypedSummary) -> int:
    return _GRAVITY.index(summary.own_verdict.status) if summary.own_verdict else 0


def _names(summary: TypedSummary) -> Iterator[str]:
    yield summary.agent
    with suppress(ValueError, OverflowError):
        yield f"{datetime.fromisoformat(summary.created_at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    yield from filter(None, (summary.origin, summary.sweep_id))


def _task(name: str, summary: Summary, trials: TaskRows | None, embedded: Collection[str]) -> dict[str, Any]:
    def listed(rows: list[Row]) -> list[tuple[Any, ...]]:
        ordered = sorted(rows, key=lambda row: row.number or 0)
        if len({row.number for row in rows} - {None}) < len(rows):  # Older and ingested results have no numbers.
            ordered = [row._replace(number=number) for number, row in enumerate(ordered)]
        return [(*row[: len(COLUMNS) - 1], int(row.name in embedded)) for row in ordered]

    return {
        "id": name,
        "task_id": trials.task_id if trials else name,
        "fingerprint": trials.fingerprint[:12] if trials else None,
        **summary.model_dump(include=_COUNTS | _RATES),
        "case": trials.case if trials else {},
        "trials": listed(trials.rows if trials else []),
        "confirmations": listed(trials.confirmations if trials else []),
    }


def histogram(rows: Sequence[Row], figure: str) -> dict[str, Any] | None:
    """An even number of bars of a round width, from 0, with the trials in each by outcome."""
    known = [(row.outcome, value) for row in rows if (value := getattr(row, figure)) is not None and isfinite(value)]
    if not known:
        return None
    top = max(1e-9, *(value for _, value in known))
    power = 10.0 ** floor(log10(top / _BARS))
    width = next(step * power for step in (1, 2, 5, 10, 20) if step * power * _BARS >= top)
    bars = 2 * ceil(top / width / 2)
    counts = {outcome: [0] * bars for outcome in ("failed", "passed", "unscored")}
    for outcome, value in known:
        counts[outcome][min(max(int(value / width), 0), bars - 1)] += 1
    return {"edges": [width * at for at in range(bars + 1)], "counts": counts}
