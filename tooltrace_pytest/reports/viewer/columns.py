"""A dataset's columns, by which the page groups and filters trials."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.alignment import as_text
from tooltrace_pytest.results.stats.intervals import wilson
from tooltrace_pytest.results.summary import Summary

_MOST_COLUMNS = 30
_MOST_VALUES = 50
_LONGEST_CELL = 100


def case_of(events: Sequence[TraceEvent]) -> dict[str, str]:
    """The start of each cell of the trial's row."""
    row = events[0].payload.get("case") if events else None
    cells = list(row.items())[:_MOST_COLUMNS] if isinstance(row, dict) else []
    return {
        one_line(name, _LONGEST_CELL): one_line(as_text(value), _LONGEST_CELL) or "(empty)" for name, value in cells
    }


def rates_by_column(tasks: Iterable[tuple[Mapping[str, str], Summary]]) -> list[dict[str, Any]]:
    """For each column that has a few values, some of them in several rows: each value's trials, pooled."""
    columns: dict[str, dict[str, list[Summary]]] = defaultdict(lambda: defaultdict(list))
    for case, summary in tasks:
        for name, value in case.items():
            columns[name][value].append(summary)
    return [
        {"name": name, "values": sorted(map(_pooled, values.items()), key=lambda each: each["rate"] or 0)}
        for name, values in columns.items()
        if 1 < len(values) <= _MOST_VALUES and any(len(own) > 1 for own in values.values())
    ]


def _pooled(pair: tuple[str, list[Summary]]) -> dict[str, Any]:
    value, tasks = pair
    passed, n = sum(each.passed for each in tasks), sum(each.n for each in tasks)
    low, high = wilson(passed, n) or (None, None)
    counts = {"tasks": len(tasks), "passed": passed, "n": n, "planned": sum(each.planned for each in tasks)}
    return {"value": value, **counts, "rate": passed / n if n else None, "ci_low": low, "ci_high": high}
