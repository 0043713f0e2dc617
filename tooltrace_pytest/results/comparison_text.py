"""A comparison in words: for a terminal, and as Markdown for a pull request."""

import os
from collections.abc import Iterable, Iterator

from tooltrace_pytest.api.answers import table
from tooltrace_pytest.api.text import code_span, counted, fenced, first_few, markdown_table, one_line
from tooltrace_pytest.results.comparison import Comparison, left_out_lines, listed
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.reuse_summary import reuse_sections
from tooltrace_pytest.results.sweep_report import BuildVerdict
from tooltrace_pytest.results.task_changes import TaskChange
from tooltrace_pytest.results.verdicts import MetricVerdict

_MOST_LISTED = 20
_HEADINGS = ("metric", "baseline", "current", "change", "95% interval", "minimum", "verdict")
_TITLES = {
    "regressed": "regressed",
    "inconclusive": "inconclusive: no regression is established, and none is ruled out",
    "improved": "improved, and nothing is worse by its minimum effect",
    "no_change_detected": "nothing is worse by its minimum effect",
    "not_measured": "no gated metric was measured",
    "incomparable": "cannot be compared",
}


def title(comparison: Comparison) -> str:
    if comparison.verdict == "inconclusive" and comparison.failures():
        return "tasks have left the gate"
    if comparison.verdict == "not_measured" and not comparison.tasks:
        return "none of its tasks is in the baseline"
    return _TITLES[comparison.verdict]


def outcome(comparison: Comparison, *, require_conclusive: bool = False) -> BuildVerdict:
    """What the comparison alone makes of a build."""
    if problems := comparison.problems(require_conclusive=require_conclusive):
        return BuildVerdict(status="red", reasons=problems)
    if doubts := comparison.all_doubts():
        return BuildVerdict(status="undecided", reasons=["no regression is established", *doubts])
    return BuildVerdict(status="green", reasons=[f"against the baseline, {title(comparison)}"])


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    for each in comparison.by_agent:
        yield f"{each.agent} " * (len(comparison.by_agent) > 1) + f"against the baseline: {title(each)}"
        if each.metrics:
            yield _scope(each)
            yield from table([_HEADINGS, *(metric_cells(row, each) for row in each.metrics)])
        for heading, items in sections(each):
            yield f"{heading.lower()}:"
            yield from (f"  {item}" for item in items)


def metric_table(rows: Iterable[MetricVerdict]) -> Iterable[str]:
    return table([_HEADINGS, *map(metric_cells, rows)])


def comparison_markdown(comparison: Comparison, verdict: BuildVerdict | None = None) -> str:
    """`verdict` is the build's, where more than the comparison went into it."""
    verdict = verdict or outcome(comparison)
    lines = [f"## tooltrace: {verdict.status}", "", *fenced(_shown(verdict.reasons))]
    for each in comparison.by_agent:
        lines += ["", *comparison_section(each, is_named=len(comparison.by_agent) > 1)]
    return "\n".join(lines) + "\n"


def comparison_section(comparison: Comparison, *, is_named: bool = False) -> list[str]:
    who = f"{code_span(one_line(comparison.agent or '', 200))} against" if is_named else "Against"
    lines = [f"### {who} the baseline: {title(comparison)}"]
    if comparison.metrics:
        rows = []
        for row in comparison.metrics:
            name, *figures, verdict = metric_cells(row, comparison)
            rows.append((code_span(name), *figures, f"**{verdict}**" if verdict == "regressed" else verdict))
        lines += ["", _scope(comparison), "", *markdown_table(_HEADINGS, rows, right=range(1, 6))]
    for heading, items in sections(comparison):
        lines += ["", f"#### {heading}", "", *fenced(items)]
    return lines


def append_step_summary(markdown: str) -> str | None:
    """Add to GitHub's job summary, if there is one. Returns what went wrong, which must not change a verdict."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(f"\n{markdown}")
        except OSError as error:
            return f"cannot write the step summary {path}: {error.strerror}"
    return None


def _scope(comparison: Comparison) -> str:
    runs = f"{comparison.baseline_runs:,} baseline and {comparison.current_runs:,} current trials"
    return f"{runs}, paired over {counted(comparison.tasks, 'task')}. Intervals are for this suite."


def metric_cells(row: MetricVerdict, comparison: Comparison | None = None) -> tuple[str, ...]:
    metric = row.definition
    unit = " points" if metric.is_rate else ""
    return (
        one_line(row.metric, 60),
        *("-" if value is None else metric.show(value) for value in (row.baseline, row.current)),
        "-" if row.delta is None else metric.show_change(row.delta) + unit,
        " to ".join(map(metric.show_change, row.delta_ci95 or ())) or "-",
        "-" if row.minimum_effect is None else metric.show_change(row.minimum_effect).lstrip("+"),
        _verdict_words(row, comparison),
    )


def _verdict_words(row: MetricVerdict, comparison: Comparison | None) -> str:
    """`no_change_detected` only rules out a large worsening, so people are told what was found."""
    own = comparison.task_verdicts if comparison and row.verdict != "regressed" else ()
    if regressed := sum(each.metric == row.metric and each.verdict == "regressed" for each in own):
        return f"regressed in {counted(regressed, 'task')}"
    if row.verdict != "no_change_detected":
        return row.verdict.replace("_", " ")
    harms = [row.definition.harm(end) for end in row.delta_ci95 or (0,)]
    return "slightly worse" if min(harms) > 0 else "slightly better" if max(harms) < 0 else "no worse"


def task_sections(comparison: Comparison) -> dict[str, list[str]]:
    """What is said of single tasks, under its headings."""
    headings = {
        "regressed": "Tasks that regressed",
        "unmeasured": "Tasks that were not measured",
        "suspect": "Suspects, which more trials here or in the baseline would settle",
        "cleared": "Tasks that looked worse until they ran again",
    }
    sections = {
        heading: [f"{each.task_id}: {each.detail}" for each in comparison.task_verdicts if each.verdict == verdict]
        for verdict, heading in headings.items()
    }
    sections["Tasks edited since the baseline, and still compared"] = (
        [listed(comparison.edited, _MOST_LISTED)] if comparison.edited else []
    )
    return {heading: items for heading, items in sections.items() if items}


def confirmation_note(comparison: Comparison) -> list[str]:
    cost = "" if comparison.confirmation_cost_usd is None else f" for {dollars(comparison.confirmation_cost_usd)}"
    added = counted(comparison.confirmation_runs, "more trial")
    return [f"confirming took {added}{cost}, which no rate or total includes"] * bool(comparison.confirmation_runs)


def sections(comparison: Comparison) -> Iterator[tuple[str, list[str]]]:
    explained = [row for row in comparison.metrics if row.note and row.verdict != "not_measured"]
    accused = {(each.task_id, each.metric) for each in comparison.task_verdicts if each.is_red}
    moved = [each for each in comparison.moved if (each.task_id, each.metric) not in accused]
    by_heading: dict[str, Iterable[str]] = {
        "Why": comparison.incomparable,
        **task_sections(comparison),
        **(reuse_sections(comparison.reuse) if comparison.reuse else {}),
        "Tasks that moved": (_move(each, comparison) for each in moved if each.established),
        "Largest changes, which may be chance task by task": (
            _move(each, comparison) for each in moved if not each.established
        ),
        "What differs": (
            f"{each.what}: {_setting(each.baseline)} -> {_setting(each.current)}" for each in comparison.differences
        ),
        "Tasks left out": () if comparison.incomparable else left_out_lines(comparison.left_out, _MOST_LISTED),
        "Notes": [
            *(f"{row.metric}: {row.note}" for row in explained),
            *confirmation_note(comparison),
            *comparison.notes,
        ],
    }
    for heading, found in by_heading.items():
        if items := _shown(found):
            yield heading, items


def _shown(items: Iterable[str]) -> list[str]:
    return first_few([one_line(item, 2500) for item in items], _MOST_LISTED)


def _move(mover: TaskChange, comparison: Comparison) -> str:
    show = comparison.definition(mover.metric).show
    return f"{mover.task_id}: {mover.metric} {show(mover.baseline)} -> {show(mover.current)}"


def _setting(value: str | None) -> str:
    return "(not set)" if value is None else value or '""'
