"""The `html` reporter: the page with its index, and as many transcripts as fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from tooltrace_pytest.api.text import counted
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.viewer.index import Extract, Index
from tooltrace_pytest.reports.viewer.page import packed, page_chunks
from tooltrace_pytest.reports.viewer.pairs import conduct_at
from tooltrace_pytest.reports.viewer.rows import Row
from tooltrace_pytest.reports.viewer.transcripts import transcript_of
from tooltrace_pytest.results.bundles.store import replace_file
from tooltrace_pytest.results.comparison_text import title
from tooltrace_pytest.results.headline import coverage

MOST_TRANSCRIPTS = 1_000
TRANSCRIPT_BYTES = 16_000_000
_SMALLEST_TRANSCRIPT = 500
_PASSES_KEPT = 500


def write_html(report: StoredReport, destination: Path) -> None:
    report, index = report.with_baselines(), Index()
    for trial in report.trials(with_confirmations=True):
        index.add(Extract.of(trial), trial.result, trial.sweep_id, trial.agent)
    tasks = [task for each in reversed(report.summaries) for task in index.groups[each.sweep_id, each.agent].values()]
    ranked = by_priority([[*task.rows, *task.confirmations] for task in tasks])
    transcripts = _transcripts(index, _with_their_passes(index, ranked))
    data = index.data(report.summaries, report.sweeps, report.damaged, baseline=report.baseline, embedded=transcripts)
    replace_file(destination, page_chunks(_summary(report), packed("index", data), transcripts.values()))


def by_priority(tasks: Sequence[Sequence[Row]]) -> list[str]:
    """In rounds over the tasks. The first has each failing task's commonest cause, and a pass to set beside it."""
    ranked = []
    for position, rows in enumerate(tasks):
        by_cause = defaultdict(list)
        for row in rows:
            by_cause[row.outcome == "failed", row.reason, row.kind or row.cause].append(row)
        rest = by_cause.pop((False, None, None), [])
        rest.sort(key=lambda row: row.outcome != "passed")
        commonest_first = sorted(by_cause.items(), key=lambda pair: (not pair[0][0], -len(pair[1])))
        for rarity, (_, alike) in enumerate(commonest_first):
            ranked += [(rarity + 2 * nth, position, row.name) for nth, row in enumerate(alike)]
        ranked += [(4 * nth + (not by_cause), position, row.name) for nth, row in enumerate(rest)]
    return [name for *_, name in sorted(ranked)]


def _with_their_passes(index: Index, ranked: Sequence[str]) -> list[str]:
    """As many as fit. A failure is followed by the pass that had its seed, if there is one."""
    wanted: dict[str, None] = {}
    for name in filter(index.path_of, ranked):
        wanted |= dict.fromkeys([name, *(each.name for each in index.passes_for(name)[:1] if each.has_same_seed)])
        if len(wanted) >= MOST_TRANSCRIPTS:
            break
    return list(wanted)[:MOST_TRANSCRIPTS]


def _transcripts(index: Index, wanted: Sequence[str]) -> dict[str, bytes]:
    """Which are wanted is known only after every trial, and all would not fit in memory, so these are read again."""
    room, elements, shown = TRANSCRIPT_BYTES, {}, set(wanted)
    read = lru_cache(maxsize=_PASSES_KEPT)(conduct_at)
    for name in wanted:
        if room > _SMALLEST_TRANSCRIPT and (path := index.path_of(name)):
            element = packed(f"trial:{name}", transcript_of(path, index.passes_for(name, shown), read))
            if len(element) <= room:
                room -= len(element)
                elements[name] = element
    return elements


def _summary(report: StoredReport) -> Iterator[str]:
    for summary in reversed(report.summaries):
        overall = summary.overall
        scripted = " Only scripts ran: no model was measured." * overall.scripted
        unmeasured = f"; {coverage(overall)}" * (overall.n < overall.planned)
        yield f"{summary.title}: {overall.passed:,} of {counted(overall.n, 'trial')} passed{unmeasured}.{scripted}"
        if summary.comparison:
            yield f"Against the baseline: {title(summary.comparison)}."
        yield from [str(summary.verdict)] if summary.own_verdict else summary.problems
    yield from report.notices()
