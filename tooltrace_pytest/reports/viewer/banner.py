"""What the top of the overview says of a sweep. The page adds nothing to it."""

from typing import NamedTuple

from tooltrace_pytest.api.text import counted, first_few
from tooltrace_pytest.results.comparison import Comparison
from tooltrace_pytest.results.comparison_text import metric_cells
from tooltrace_pytest.results.summary import Overall
from tooltrace_pytest.results.sweeps import TypedSummary

_MOST_REASONS = 10
_MOST_SETTINGS = 3


class Badge(NamedTuple):
    status: str
    label: str


class Banner(NamedTuple):
    status: str
    """The build's `green`, `red` or `undecided`. Without a verdict, `unfinished` or `unknown`."""
    label: str
    title: str
    reasons: list[str]
    caveats: list[str]
    details: list[str]
    own: Badge | None = None
    """The agent's own verdict, where it is not the build's."""


def banner_of(summary: TypedSummary, *, unfinished: bool = False, baseline: str | None = None) -> Banner:
    """`baseline` is the one that the report was asked to judge by, in place of the run's own."""
    overall, verdict, own = summary.overall, summary.verdict, summary.own_verdict
    caveats = _caveats(overall)
    passed = f"{overall.passed:,} of {counted(overall.n, 'trial')} passed"
    if not overall.n:
        passed = f"None of {counted(overall.planned, 'trial')} was measured"
    if unfinished:
        finished = f"{overall.planned - overall.cancelled:,} of {counted(overall.planned, 'trial')} finished"
        return Banner("unfinished", f"Running, or cut short: {finished}", f"So far, {passed.lower()}", [], caveats, [])
    worst, *changes = _changes(summary.comparison) or [passed]
    details = [*changes, *summary.notes]
    if not (verdict and own):
        why = "its files hold no verdict" if summary.has_plan else "these trials have no plan"
        return Banner("unknown", "No verdict", worst, [f"{why}, so how the run ended is not known"], caveats, details)
    label = verdict.status.capitalize() + (f" against {baseline}" if baseline else "")
    banner = Banner(verdict.status, label, worst, first_few(verdict.reasons, _MOST_REASONS), caveats, details)
    if own.status == verdict.status:
        return banner
    return banner._replace(
        label=f"The whole build: {label}",
        own=Badge(own.status, f"This agent alone: {own.status.capitalize()}"),
        details=[f"By itself, {summary.agent} is {own}", *details],
    )


def _changes(comparison: Comparison | None) -> list[str]:
    """Each metric that regressed, the size of the first, and the settings that may be why. Empty if none did."""
    if not (comparison and (rows := [row for row in comparison.metrics if row.verdict == "regressed"])):
        return []
    cells = [metric_cells(row) for row in rows]
    moves = [
        f"{name.replace('_', ' ').capitalize()} {'fell' if (row.delta or 0) < 0 else 'rose'} from {was} to {now}"
        for row, (name, was, now, *_) in zip(rows, cells, strict=True)
    ]
    size = (
        f"A change of {cells[0][3]} (95% interval: {cells[0][4]}), as a mean over {counted(comparison.tasks, 'task')}"
    )
    settings = [
        f"Changed: {each.what} from {_setting(each.baseline)} to {_setting(each.current)}"
        for each in comparison.differences[:_MOST_SETTINGS]
    ]
    return [moves[0], size, *moves[1:], *settings]


def _setting(value: str | None) -> str:
    return "not set" if value is None else value or '""'


def _caveats(overall: Overall) -> list[str]:
    caveats = {
        "Only scripts ran: no model was measured.": overall.scripted,
        "A replay: no model was asked, and this is no new evidence.": overall.replayed,
        "A sample that favours some traces: the figures describe it, not the traffic.": overall.sampled,
        "An experiment: these figures pool tasks that were altered on purpose.": overall.altered,
    }
    return [text for text, holds in caveats.items() if holds]
