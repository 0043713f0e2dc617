"""The comparisons that the page shows: with a baseline, with an earlier sweep, and between a sweep's agents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tooltrace_pytest.api.text import counted
from tooltrace_pytest.reports.viewer.findings import place_of
from tooltrace_pytest.results.comparison import Comparison, left_out_lines
from tooltrace_pytest.results.comparison_text import confirmation_note, metric_cells, title
from tooltrace_pytest.results.reuse_summary import reuse_sections
from tooltrace_pytest.results.sweeps import TypedSummary
from tooltrace_pytest.results.task_changes import TaskChange
from tooltrace_pytest.results.verdicts import MetricVerdict

Compare = Callable[[TypedSummary, TypedSummary], Comparison]

_MOST_RIVALS = 5
_LEFT_OUT = {
    "added": ("new", "The baseline lacks it, so only a floor can fail it"),
    "removed": ("missing", "The baseline has it, and this sweep does not"),
    "skipped": ("missing", "The baseline has it, and it was skipped"),
    "changed": ("edited", "It was left out for that"),
}
_ORDER = ["regressed", "confirmed", "not measured", "missing", "suspect", "flipped", "reached", "edited", "new"]


def key_of(summary: TypedSummary) -> str:
    return f"{summary.sweep_id or ''}:{summary.agent}"


def comparisons_of(
    summaries: Sequence[TypedSummary], compare: Compare, baseline: str | None
) -> Iterator[dict[str, Any]]:
    for position, current in enumerate(summaries):
        related = [each for each in summaries[:position] if not each.per_task.keys().isdisjoint(current.per_task)]
        related = [each for each in related if each.is_ordinary == current.is_ordinary]
        gate_baseline = None
        if own := current.comparison:
            gate_baseline = _likest(
                current, [e for e in summaries if own.baseline_id and e.sweep_id == own.baseline_id]
            )
            name = baseline or (f"sweep {own.baseline_id}" if own.baseline_id else "the baseline")
            yield _with_baseline(own, "baseline" if baseline else "gate", name, gate_baseline, current)
        earlier = _likest(current, [each for each in related if not _is_same_sweep(each, current)])
        if earlier and earlier is not gate_baseline:
            name = f"sweep {earlier.sweep_id}" if earlier.agent == current.agent else earlier.title
            yield _with_baseline(compare(earlier, current), "report", name, earlier, current)
        for rival in [each for each in related if _is_same_sweep(each, current)][:_MOST_RIVALS]:
            yield _between_agents(compare(rival, current), rival, current)


def _is_same_sweep(one: TypedSummary, other: TypedSummary) -> bool:
    return one.sweep_id == other.sweep_id


def _likest(current: TypedSummary, others: Sequence[TypedSummary]) -> TypedSummary | None:
    """The last, by the same agent if there is one."""
    return next(reversed([each for each in others if each.agent == current.agent] or others), None)


def _shared(comparison: Comparison, source: str, baseline: TypedSummary | None, now: TypedSummary) -> dict[str, Any]:
    return {
        **comparison.model_dump(include={"verdict", "baseline_runs", "current_runs", "tasks", "differences"}),
        "source": source,
        "baseline": baseline and key_of(baseline),
        "current": key_of(now),
        "metrics": [_metric(row, comparison) for row in comparison.metrics],
    }


def _with_baseline(
    comparison: Comparison, source: str, against: str, baseline: TypedSummary | None, current: TypedSummary
) -> dict[str, Any]:
    origin = "These are the verdicts of the gate that the sweep ran under"
    if source != "gate":
        origin = "Compared by the gate's rule when this report was made" + (", and no part of the build") * (
            source == "report"
        )
    return {
        **_shared(comparison, source, baseline, current),
        "label": "no worse" if comparison.verdict == "no_change_detected" else comparison.verdict.replace("_", " "),
        "title": "A regression is established" if comparison.regressed else title(comparison),
        "against": against,
        "sides": ["Baseline", "Current"],
        "notes": [
            origin,
            *comparison.incomparable,
            *confirmation_note(comparison),
            *comparison.notes,
            *(f"Left out, as {line}" for line in left_out_lines(comparison.left_out)),
        ],
        "moved": [_mover(each, comparison, current) for each in comparison.moved],
        "task_rows": _task_rows(comparison),
        "reuse": reuse_sections(comparison.reuse)["Reuse"] if comparison.reuse else [],
    }


def _between_agents(comparison: Comparison, first: TypedSummary, second: TypedSummary) -> dict[str, Any]:
    """Neither is the other's baseline, so nothing has regressed: one is better, or neither is shown to be."""
    shown = _shared(comparison, "agents", first, second)
    better = {"regressed": first.agent, "improved": second.agent}
    headline = "Neither is shown to succeed more often" if comparison.metrics else "They cannot be compared"
    for row in shown["metrics"]:
        winner, rates = better.get(row["verdict"]), (row["baseline"], row["current"])
        if winner and row["metric"] == "success_rate":
            loser, rates = (second.agent, rates) if winner == first.agent else (first.agent, rates[::-1])
            headline = f"{winner} did better than {loser}: {rates[0]} against {rates[1]}"
        if row["verdict"] != "not_measured":
            row |= {"words": f"{winner} is better" if winner else "no clear difference", "note": ""}
        row["verdict"] = "better" if winner else "alike"
    notes = [f"Paired by task, on this suite. Changes are from {first.agent} to {second.agent}"]
    notes += [*comparison.incomparable, *(f"Left out, as {line}" for line in left_out_lines(comparison.left_out))]
    return shown | {
        "verdict": "agents",
        "label": "two agents",
        "title": headline,
        "against": first.agent,
        "sides": [first.agent, second.agent],
        "notes": notes,
        "moved": [],
        "task_rows": [],
        "reuse": [],
    }


def _task_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """Each task that the gate says something of, the gravest first."""
    said: list[tuple[str, str, str]] = []
    for own in comparison.task_verdicts:
        is_confirmed = own.verdict == "regressed" and own.confirmation_runs > 0
        said.append((own.task_id, own.verdict.replace("unmeasured", "not measured"), own.detail))
        said += [(own.task_id, "confirmed", "")] * is_confirmed
    said += [
        (task_id, "edited", "It differs from the baseline's, and is still compared") for task_id in comparison.edited
    ]
    said += [(each.task_id, *_LEFT_OUT[each.why]) for each in comparison.left_out if each.why in _LEFT_OUT]
    examples: dict[str, dict[str, Any]] = defaultdict(dict)
    for flipped in comparison.reuse.flipped if comparison.reuse else ():
        now = f"{flipped.trials:,} of {counted(flipped.of, 'trial')} now {'pass' if flipped.passes_now else 'fail'}"
        said.append(
            (flipped.task_id, "flipped", f"{now} on the same replies" + f": {flipped.cause}" * bool(flipped.cause))
        )
        examples[flipped.task_id]["example"] = flipped.trial
    for task in comparison.reuse.reached if comparison.reuse else ():
        trials = f"{task.trials:,} of {counted(task.of, 'trial')}"
        said.append(
            (task.task_id, "reached", f"The model saw something new in {trials}, first at {place_of(task.divergence)}")
        )
        examples[task.task_id] |= {
            "example": task.trial,
            "divergence": task.divergence if task.divergence.where else None,
        }
    rows: dict[str, dict[str, Any]] = {}
    for task_id, status, detail in sorted(said, key=lambda each: [*_ORDER, each[1]].index(each[1])):
        row = rows.setdefault(task_id, {"task_id": task_id, "statuses": [], "details": [], **examples[task_id]})
        row["statuses"] += [status] * (status not in row["statuses"])
        row["details"] += [detail] * bool(detail)
    return list(rows.values())


def _metric(row: MetricVerdict, comparison: Comparison) -> dict[str, Any]:
    """Worded as in the terminal. A gain is in minimum effects, so that all metrics share one axis."""
    names = ("baseline", "current", "change", "interval", "minimum", "words")
    cells = metric_cells(row, comparison)[1:]
    shown = {name: None if cell == "-" else cell for name, cell in zip(names, cells, strict=True)}
    gains = None
    if row.delta is not None and row.delta_ci95 and row.minimum_effect:
        gains = sorted(-row.definition.harm(each) / row.minimum_effect for each in (row.delta, *row.delta_ci95))
    has_red_task = cells[-1].startswith("regressed in")
    return {**row.model_dump(include={"metric", "verdict", "note"}), **shown, "gains": gains, "red": has_red_task}


def _mover(mover: TaskChange, comparison: Comparison, summary: TypedSummary) -> dict[str, Any]:
    metric = comparison.definition(mover.metric)
    return {
        **mover.model_dump(),
        "task_id": summary.task_title(mover.task_id),
        "baseline": metric.show(mover.baseline),
        "current": metric.show(mover.current),
        "worse": metric.harm(mover.current - mover.baseline) > 0,
        "by_outcome": metric.scale == "share",
    }
