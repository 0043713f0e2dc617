"""What reusing a baseline's replies came to: where the change reached, and what it saved."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from math import fsum

from pydantic import BaseModel

from tooltrace_pytest.api.results import Divergence
from tooltrace_pytest.api.text import counted, first_few, one_line
from tooltrace_pytest.results.bundles.tapes import shared_start
from tooltrace_pytest.results.flips import flips_among
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.sides import Side, TaskRecord

_NAMED = 5
_BEFORE, _AFTER = 30, 60
_CANNOT_SEE = "reuse cannot see a provider change its model; run without it now and then"


class ReachedTask(BaseModel):
    """Its model was asked something new."""

    task_id: str
    trials: int
    of: int
    trial: int
    """The one that diverged earliest."""
    divergence: Divergence


class FlippedTask(BaseModel):
    """Its result changed on the same replies."""

    task_id: str
    passes_now: bool
    trials: int
    of: int
    trial: int
    cause: str | None


class ReuseSummary(BaseModel):
    """Of the planned trials, except that `spent_usd` includes the confirming ones."""

    trials: int
    followed: int
    """Trials that used all of their recording and nothing else."""
    unrecorded: int
    """Trials that had no recording, and ran live."""
    replies_reused: int
    replies_live: int
    """In trials that had a recording."""
    recorded_at: str | None
    """Of the oldest reply that was reused."""
    age_days: float | None
    spent_usd: float | None
    saved_usd: float | None
    is_same_code: bool
    """The project's files and the configs are those of the baseline, so whatever differs does so by itself."""
    reached: list[ReachedTask]
    flipped: list[FlippedTask]


def summarize_reuse(current: Side, *, is_same_code: bool = False) -> ReuseSummary:
    planned = [trial for task in current.tasks.values() for trial in task.trials]
    every = [*planned, *(trial for task in current.tasks.values() for trial in task.confirmations)]
    links = [trial.reuse for trial in planned if trial.reuse]
    oldest, age = min((link.recorded_at for link in links if link.reused), default=None), None
    with suppress(ValueError, TypeError):
        age = (datetime.fromisoformat(current.created_at) - datetime.fromisoformat(oldest or "")).total_seconds()
    asked = [trial for trial in every if not trial.reuse or trial.reuse.went_live]
    paid = [None if trial.measured and trial.cost_usd is None else trial.whole_cost_usd or 0 for trial in asked]
    saved = [link.saved_usd for link in links if link.reused]
    return ReuseSummary(
        trials=len(planned),
        followed=sum(bool(trial.reuse and trial.reuse.is_followed) for trial in planned),
        unrecorded=sum(trial.reuse is None for trial in planned),
        replies_reused=sum(link.reused for link in links),
        replies_live=sum(link.live for link in links),
        recorded_at=oldest,
        age_days=None if age is None else round(max(0, age) / 86_400, 2),
        spent_usd=_total(paid),
        saved_usd=_total(saved),
        is_same_code=is_same_code,
        reached=[each for task_id, task in current.tasks.items() for each in _reached(task_id, task)],
        flipped=[each for task_id, task in current.tasks.items() for each in _flipped(task_id, task)],
    )


def _total(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else round(fsum(each or 0 for each in amounts), 12)


def _reached(task_id: str, task: TaskRecord) -> Iterator[ReachedTask]:
    found = [(t.reuse.trial, t.reuse.divergence) for t in task.trials if t.reuse and t.reuse.divergence]
    if found:
        trial, first = min(found, key=lambda each: (each[1].role != "agent", each[1].request))
        yield ReachedTask(task_id=task_id, trials=len(found), of=task.planned, trial=trial, divergence=first)


def _flipped(task_id: str, task: TaskRecord) -> Iterator[FlippedTask]:
    for change in (-1, 1):
        if links := [trial.reuse for trial in flips_among(task.trials, change) if trial.reuse]:
            first = {"trial": links[0].trial, "cause": links[0].cause}
            yield FlippedTask(task_id=task_id, passes_now=change > 0, trials=len(links), of=task.planned, **first)


def reuse_sections(summary: ReuseSummary) -> dict[str, list[str]]:
    """The lines under each heading."""
    alike: dict[tuple[object, ...], list[ReachedTask]] = {}
    for task in summary.reached:
        alike.setdefault((describe_divergence(task.divergence),), []).append(task)
    sections = {
        "Reuse": list(_overview(summary)),
        "Flipped on the same replies, so the cause is in the code": list(map(_flip_line, summary.flipped)),
        "Tasks in which the model saw something new": list(map(_reach_line, alike.values())),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _overview(summary: ReuseSummary) -> Iterator[str]:
    days = summary.age_days
    age = "" if days is None else ", under a day old" if days < 1 else f", up to {counted(round(days), 'day')} old"
    yield (
        f"{summary.followed:,} of {counted(summary.trials, 'trial')} followed their recording to the end. "
        f"Replies: {summary.replies_reused:,} reused{age}; {summary.replies_live:,} live"
        + f", besides those of {counted(summary.unrecorded, 'trial')} with no recording"
        * bool(summary.unrecorded)
    )
    spent, saved = (
        "an unknown sum" if each is None else dollars(each) for each in (summary.spent_usd, summary.saved_usd)
    )
    yield f"spent {spent}, and saved {saved}; other figures of cost are what the trials would have cost"
    kinds = sorted({kind for each in summary.reached if (kind := each.divergence.varies)})
    cause = (
        "no file or config has changed, so what differs below comes from elsewhere" if summary.is_same_code else None
    )
    if kinds:
        cause = cause or "some requests differ only in values that may be new in every run"
        yield f"{cause}; to overlook those, set tooltrace_varies = {' '.join(kinds)}"
    elif cause and any(each.divergence.recorded and each.divergence.now for each in summary.reached):
        yield f"{cause}; if it is a value that is new in every run, give tooltrace_varies a regular expression for it"
    if summary.replies_reused:
        yield _CANNOT_SEE


def _flip_line(task: FlippedTask) -> str:
    now = "pass" if task.passes_now else "fail"
    cause = f", as in trial {task.trial}: {task.cause}" if task.cause else ""
    return f"{task.task_id}: {task.trials:,} of {counted(task.of, 'trial')} now {now}{cause}"


def _reach_line(tasks: Sequence[ReachedTask]) -> str:
    names = ", ".join(first_few([each.task_id for each in tasks], _NAMED))
    trials = f"{sum(each.trials for each in tasks):,} of {counted(sum(each.of for each in tasks), 'trial')}"
    return f"{names}: {trials}, first at {describe_divergence(tasks[0].divergence)}"


def describe_divergence(divergence: Divergence) -> str:
    place = f"the {divergence.role}'s request {divergence.request}"
    return f"{place}{f', in {divergence.where}' * bool(divergence.where)}: {contrast(divergence)}"


def contrast(divergence: Divergence) -> str:
    """Both texts, around the place where they part."""
    if divergence.recorded is None and not divergence.where:
        return "the recording has no reply to it"
    at = shared_start(divergence.recorded or "", divergence.now or "")

    def shown(text: str | None) -> str:
        if text is None:
            return "nothing"
        start, end = max(0, at - _BEFORE), at + _AFTER
        return f'"{"…" * (start > 0)}{one_line(text[start:end], 2 * (_BEFORE + _AFTER))}{"…" * (end < len(text))}"'

    return f"{shown(divergence.recorded)} -> {shown(divergence.now)}"
