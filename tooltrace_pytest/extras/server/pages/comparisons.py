"""The gate's comparison, laid out for a page."""

from collections.abc import Sequence
from typing import NamedTuple

from tooltrace_pytest.extras.server.errors import as_bad_request
from tooltrace_pytest.results.comparison import Baseline
from tooltrace_pytest.results.comparison_text import metric_cells, outcome, sections, title
from tooltrace_pytest.results.metrics import UNTIMED_METRICS
from tooltrace_pytest.results.sides import Side, TaskRecord
from tooltrace_pytest.results.sweep_report import BuildVerdict

_MAX_TASKS = 200


class TaskPair(NamedTuple):
    task_id: str
    baseline: TaskRecord | None
    current: TaskRecord | None

    @property
    def change(self) -> float:
        old, new = self.baseline, self.current
        return (
            new.passed / new.measured - old.passed / old.measured
            if old and new and old.measured and new.measured
            else 0
        )


class AgentComparison(NamedTuple):
    agent: str | None
    title: str
    metrics: list[tuple[str, ...]]
    sections: list[tuple[str, list[str]]]
    tasks: list[TaskPair]
    """The tasks whose rate fell most come first."""
    more_tasks: int


class PageComparison(NamedTuple):
    verdict: BuildVerdict
    agents: list[AgentComparison]


def compare_for_page(old: Sequence[Side], new: Sequence[Side]) -> PageComparison:
    baseline = Baseline(old)
    with as_bad_request():
        whole = baseline.compare(new, UNTIMED_METRICS, common_tasks=True)
    pairs = {current.agent: (own.tasks if own else {}, current.tasks) for own, current in baseline.pairs(new)}
    agents = []
    for each in whole.by_agent:
        before, after = pairs[each.agent or ""]
        tasks = [TaskPair(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]
        tasks.sort(key=lambda pair: pair.change)
        metrics = [metric_cells(row, each) for row in each.metrics]
        more = max(0, len(tasks) - _MAX_TASKS)
        agents.append(AgentComparison(each.agent, title(each), metrics, [*sections(each)], tasks[:_MAX_TASKS], more))
    return PageComparison(outcome(whole), agents)
