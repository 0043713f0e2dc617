"""The Markdown report, short enough for a pull request. Text that is not ours stands only in code spans and fences."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tooltrace_pytest.api.text import clip, code_span, counted, fenced, first_few, markdown_table, one_line, percent
from tooltrace_pytest.reports.formatting import duration, interval, price
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.results.bundles.normalize import task_revision
from tooltrace_pytest.results.causes import Cause, commonest_first
from tooltrace_pytest.results.comparison_text import comparison_section
from tooltrace_pytest.results.explanation import Explanation, cause_line
from tooltrace_pytest.results.headline import describe
from tooltrace_pytest.results.matrix_text import matrix_markdown
from tooltrace_pytest.results.summary import Summary
from tooltrace_pytest.results.sweeps import TypedSummary, version_key

_HEADINGS = ("task", "passed", "rate", "95% interval", "not measured", "steps", "median time", "cost")
_MOST_SECTIONS = 6
_MOST_TASKS = 100
_MOST_EXPLAINED = 5
_MOST_LISTED = 20
_LONGEST_EXPLANATION = 4000
_MOST_CAUSES = 10


class _Failures:
    """One task's trials that failed or errored."""

    def __init__(self) -> None:
        self._causes: list[tuple[Cause, int | None]] = []
        self._explanation = Explanation()
        self._without_bundle: str | None = None

    def add(self, trial: StoredTrial, cause: Cause) -> None:
        self._causes.append((cause, trial.result.trial))
        if trial.bundle:
            self._explanation.add(trial.bundle)
        else:
            self._without_bundle = self._without_bundle or trial.explanation

    def causes(self, margin: str = "") -> list[str]:
        lines = [cause_line(cause, len(own), own[0]) for cause, own in commonest_first(self._causes)]
        return [margin + line for line in first_few(lines, _MOST_CAUSES)]

    def explanation(self) -> str:
        """The terminal's, after any cause that it does not name."""
        story = self._without_bundle or str(self._explanation)
        story, causes = clip(story, _LONGEST_EXPLANATION), self.causes() * (len(self._causes) > 1)
        return "\n".join([*(line for line in causes if line not in story), story])


def write_markdown(report: StoredReport, destination: Path) -> None:
    failures: dict[tuple[str | None, str], dict[str, _Failures]] = defaultdict(dict)
    for trial in report.trials():
        if cause := trial.cause:
            result, own = trial.result, failures[trial.sweep_id, trial.agent]
            key = version_key(result.task_id, task_revision(result))
            own[result.task_id] = own.setdefault(key, _Failures())
            own[key].add(trial, cause)
    lines = ["# tooltrace report"]
    if damaged := [f"{each.bundle}: {each.problem}" for each in report.damaged]:
        lines += ["", f"**Left out: {counted(len(damaged), 'damaged bundle')}.**", *_listed(damaged)]
    for matrix in report.matrices[::-1][:_MOST_SECTIONS]:
        lines += matrix_markdown(matrix)
    newest_first = sorted(report.summaries, key=lambda each: each.created_at, reverse=True)
    for summary in newest_first[:_MOST_SECTIONS]:
        lines += _section(summary, failures[summary.sweep_id, summary.agent])
    if rest := newest_first[_MOST_SECTIONS:]:
        lines += ["", "## Not shown here", *_listed([f"{each.title}: {describe(each.overall)[0]}" for each in rest])]
    destination.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _section(summary: TypedSummary, failures: dict[str, _Failures]) -> Iterator[str]:
    yield from ("", f"## {_code(summary.agent)}" + (f", sweep {_code(summary.sweep_id)}" if summary.sweep_id else ""))
    if summary.verdict:
        yield from ("", f"**{summary.verdict.status.capitalize()}:**", *_listed(summary.verdict.reasons))
    elif summary.problems:
        yield from ("", "**Red:**", *_listed(summary.problems))
    yield from _listed([*describe(summary.overall), *summary.notes])
    if summary.comparison:
        yield from ("", *comparison_section(summary.comparison))
    worst_first = sorted(summary.per_task.items(), key=lambda pair: pair[1].rate_low or 0)
    if shown := worst_first[:_MOST_TASKS]:
        yield from ("", "### Tasks, worst first", "")
        rows = (_cells(summary.task_title(key), task) for key, task in shown)
        yield from markdown_table(_HEADINGS, rows, right=range(1, 8))
    if len(worst_first) > _MOST_TASKS:
        yield from ("", f"And {counted(len(worst_first) - _MOST_TASKS, 'more task')}; the other formats list all.")
    if summary.skipped:
        yield from ("", "### Skipped", *_listed([f"{task}: {why}" for task, why in summary.skipped.items()]))
    failing = [key for key, _ in shown if key in failures]
    for key in failing[:_MOST_EXPLAINED]:
        yield from ("", f"### Why {_code(summary.task_title(key))} did not pass", "")
        yield from fenced(failures[key].explanation().splitlines())
    if rest := failing[_MOST_EXPLAINED:]:
        lines = [line for key in rest for line in (one_line(summary.task_title(key), 200), *failures[key].causes("  "))]
        yield from ("", "### Why the others did not", "", *fenced(lines))


def _cells(name: str, task: Summary) -> tuple[str, ...]:
    return (
        _code(name),
        f"{task.passed:,}/{task.n:,}",
        "-" if task.rate is None else percent(task.rate),
        interval(task.ci_low, task.ci_high),
        f"{task.planned - task.n:,}",
        "-" if task.steps_mean is None else f"{task.steps_mean:.1f}",
        "-" if task.wall_ms_p50 is None else duration(task.wall_ms_p50),
        price(task.cost.cost_usd),
    )


def _listed(items: list[str]) -> list[str]:
    return ["", *fenced([one_line(item, 500) for item in first_few(items, _MOST_LISTED)])]


def _code(text: str) -> str:
    return code_span(one_line(text, 200))
