"""The history: of every series, of one, of its tasks and of one task. No page reads more rows as sweeps pile up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple, get_args

from fastapi import Query, Request, Response
from sqlalchemy import select

from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.server.access_control import Caller, needs, page_router
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.pages.paging import ROWS, Offset, page_of
from tooltrace_pytest.extras.server.rendering import render
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import Rate
from tooltrace_pytest.extras.server.tables import Experiment, Point, Series, TaskPoint
from tooltrace_pytest.extras.server.task_trends import State, Trend, trend_of
from tooltrace_pytest.results.stats.intervals import wilson

_SERIES_SHOWN, _SERIES_SUGGESTED = 12, 100
_RECENT = 20
"""The sweeps of a series that the first page plots, and that a task's trend is read from."""
_TASK_SWEEPS = 25
_TASKS_SHOWN = 100
router = page_router()


class ChartPoint(NamedTuple):
    """A point as a chart and a table show it."""

    point: Point
    rate: Rate
    is_edited: bool = False


class TaskRow(NamedTuple):
    task_id: str
    trend: Trend
    by_sweep: dict[str, TaskPoint]


def _chart_points(scope: Scope, series: Series, limit: int, offset: int = 0) -> list[ChartPoint]:
    """Newest first."""
    own = select(Point).where(Point.series_id == series.id).order_by(Point.ran_at.desc())
    return [ChartPoint(each, Rate(**each.rate)) for each in scope.session.scalars(own.limit(limit).offset(offset))]


def _recent_series(scope: Scope) -> Sequence[Series]:
    return scope.session.scalars(select(Series).order_by(Series.last_ran_at.desc()).limit(_SERIES_SUGGESTED)).all()


def _series(scope: Scope, series_id: str) -> Series:
    if series := scope.session.get(Series, (scope.workspace.id, series_id)):
        return series
    raise ApiError(
        404, f"there is no such series in the workspace {scope.workspace.id}; its sweeps may have been removed"
    )


@router.get("/", **needs(Right.READ))
def history(
    request: Request, caller: Caller, label: str = "", agent: str = "", model: str = "", offset: Offset = 0
) -> Response:
    filters = {"label": label.strip(), "agent": agent.strip(), "model": model.strip()}
    matching = select(Series).filter_by(**{name: value for name, value in filters.items() if value})
    with caller.reading() as scope:
        newest = matching.order_by(Series.last_ran_at.desc(), Series.id).limit(_SERIES_SHOWN + 1).offset(offset)
        page = page_of(scope.session.scalars(newest).all(), offset, _SERIES_SHOWN)
        marks = {series.id: _chart_points(scope, series, _RECENT) for series in page.rows}
        recent = _recent_series(scope)
        experiments = [
            each for each in scope.newest(Experiment, limit=3) if not each.sweep_id and each.status != "cancelled"
        ]
    choices = {name: sorted({value for each in recent if (value := getattr(each, name))}) for name in filters}
    hint = "".join(did_you_mean(value, choices[name]) for name, value in filters.items() if value not in choices[name])
    values = {"filters": filters, "choices": choices, "hint": hint, "experiments": experiments}
    return render(request, "history", page=page, marks=marks, **values)  # type: ignore[arg-type]


@router.get("/series/{series_id}", **needs(Right.READ))
def one_series(series_id: str, request: Request, caller: Caller, offset: Offset = 0) -> Response:
    with caller.reading() as scope:
        series = _series(scope, series_id)
        page = page_of(_chart_points(scope, series, ROWS + 1, offset), offset)
    return render(request, "series", series=series, page=page)


@router.get("/tasks", **needs(Right.READ))
def tasks(
    request: Request, caller: Caller, series_id: Annotated[str, Query(alias="series")] = "", offset: Offset = 0
) -> Response:
    """The tasks of the latest series, unless one is named."""
    with caller.reading() as scope:
        choices = _recent_series(scope)
        series = _series(scope, series_id) if series_id else next(iter(choices), None)
        marks = (
            [each for each in _chart_points(scope, series, _RECENT)[::-1] if not each.rate.replayed] if series else []
        )
        by_task: dict[str, dict[str, TaskPoint]] = defaultdict(dict)
        for mark in marks:
            own = select(TaskPoint).filter_by(sweep_id=mark.point.sweep_id, series_id=mark.point.series_id)
            for each in scope.session.scalars(own):
                by_task[each.task_id][each.sweep_id] = each
    rows = [TaskRow(name, trend_of([*points.values()]), points) for name, points in sorted(by_task.items())]
    rows.sort(key=lambda row: get_args(State).index(row.trend.state))
    counts = {state: sum(row.trend.state == state for row in rows) for state in get_args(State)}
    page = page_of(rows[offset:], offset, _TASKS_SHOWN)
    return render(request, "tasks", series=series, choices=choices, marks=marks, page=page, counts=counts)


@router.get("/series/{series_id}/task", **needs(Right.READ))
def task(
    series_id: str, task_id: Annotated[str, Query(alias="id")], request: Request, caller: Caller, offset: Offset = 0
) -> Response:
    same_point = (Point.sweep_id == TaskPoint.sweep_id) & (Point.series_id == TaskPoint.series_id)
    own = (
        select(TaskPoint, Point)
        .join(Point, same_point & (Point.workspace_id == TaskPoint.workspace_id))
        .where(TaskPoint.series_id == series_id, TaskPoint.task_id == task_id)
    )
    newest = own.order_by(TaskPoint.ran_at.desc())
    with caller.reading() as scope:
        series, session = _series(scope, series_id), scope.session
        if not (rows := session.execute(newest.limit(_TASK_SWEEPS + 1).offset(offset)).all()):
            raise ApiError(404, f"no sweep of this series has the task {task_id!r}" + " that far back" * bool(offset))
        recent = [(each, point) for each, point in rows[:_RECENT][::-1] if not point.rate["replayed"]]
        trend = None if offset else trend_of([each for each, _ in recent])
        around_change = []
        if trend and trend.since:
            at = [each for each, _ in recent].index(trend.since)
            around_change = [next(point for each, point in recent[:at][::-1] if each.n), recent[at][1]]
        elif (
            trend
            and trend.state == "failing"
            and (last := session.execute(newest.where(TaskPoint.passed > 0).limit(1)).first())
        ):
            later = own.where(TaskPoint.ran_at > last[0].ran_at, TaskPoint.n > 0).order_by(TaskPoint.ran_at)
            if first := session.execute(later.limit(1)).first():  # It broke before the recent sweeps.
                trend, around_change = Trend("broke", first[0]), [last[1], first[1]]
    marks = [
        ChartPoint(
            point,
            _rate_of(each, point),
            is_edited=any(each.fingerprint != old.fingerprint for old, _ in rows[at : at + 1]),
        )
        for at, (each, point) in enumerate(rows, 1)
    ]
    page = page_of(marks, offset, _TASK_SWEEPS)
    return render(request, "task", series=series, task_id=task_id, page=page, trend=trend, around_change=around_change)


def _rate_of(task: TaskPoint, point: Point) -> Rate:
    low, high = (wilson(task.passed, task.n) if task.n else None) or (None, None)
    own = {name: getattr(task, name) for name in ("planned", "n", "passed", "cost_per_trial")}
    return Rate(**point.rate | own | {"rate": task.passed / task.n if task.n else None, "ci_low": low, "ci_high": high})
