"""Keeping the history's rows in step with the sweeps, so that a page reads only the rows that it shows."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import ColumnElement, delete, func, select, update

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.server.database import Database, Scope
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.schemas import Rate
from tooltrace_pytest.extras.server.sweep_summary import SummarisedSweep, summarise
from tooltrace_pytest.extras.server.tables import Point, Series, Sweep, TaskPoint
from tooltrace_pytest.results.bundles.plans import find_plan

_log = logging.getLogger(__name__)


def add_sweep(scope: Scope, sweep: Sweep, tasks: Mapping[str, Sequence[TaskPoint]] = {}) -> None:
    """Stores the sweep and its history points. `tasks` is keyed by agent."""
    if sweep.problems and not sweep.verdict:  # As 0.1.0 stored or exported it.
        sweep.verdict = {"status": "red", "reasons": sweep.problems}
        sweep.rates = [{**rate, "verdict": sweep.verdict} for rate in sweep.rates]
    sweep.is_indexed = True
    scope.add(sweep)
    for rate in {each.agent: each for each in Rate.each(sweep.rates)}.values():
        series = _series_for(scope, sweep, rate)
        series.last_ran_at = max(series.last_ran_at, sweep.ran_at)
        place = {"sweep_id": sweep.id, "series_id": series.id, "ran_at": sweep.ran_at}
        for task in tasks.get(rate.agent, ()):
            task.sweep_id, task.series_id, task.ran_at = place.values()
        point = Point(**place, commit=sweep.commit, has_files=sweep.has_files, rate=rate.model_dump())
        scope.add(series, point, *tasks.get(rate.agent, ()))


def _series_for(scope: Scope, sweep: Sweep, rate: Rate) -> Series:
    if not rate.model and not rate.n:  # In an outage no model answers, and the gap belongs in the trend.
        same = select(Series).where(Series.label == sweep.label, Series.agent == rate.agent)
        if latest := scope.session.scalar(same.order_by(Series.last_ran_at.desc()).limit(1)):
            return latest
    key = hashlib.sha256(json.dumps([sweep.label, rate.agent, rate.model]).encode()).hexdigest()[:16]
    return scope.session.get(Series, (scope.workspace.id, key)) or Series(
        id=key, label=sweep.label, agent=rate.agent, model=rate.model, last_ran_at=sweep.ran_at
    )


def remove_sweeps(scope: Scope, results: ResultStore, which: ColumnElement[bool]) -> None:
    """Removes the matching sweeps, their points and files, and any series that is left empty."""
    results.remove(scope, *scope.session.scalars(select(Sweep.folder).where(which)))
    _remove_points(scope, which)
    scope.session.execute(delete(Sweep).where(which))


def _remove_points(scope: Scope, which: ColumnElement[bool]) -> None:
    session, sweeps = scope.session, select(Sweep.id).where(which)
    touched = set(session.scalars(select(Point.series_id).where(Point.sweep_id.in_(sweeps))))
    for table in (TaskPoint, Point):
        session.execute(delete(table).where(table.sweep_id.in_(sweeps)))
    for series_id in touched:
        last = session.scalar(select(func.max(Point.ran_at)).where(Point.series_id == series_id))
        change = update(Series).values(last_ran_at=last) if last else delete(Series)
        session.execute(change.where(Series.id == series_id))


def index_older_sweeps(database: Database, results: ResultStore, is_stopping: Callable[[], bool] = bool) -> None:
    """Read the files of the sweeps that 0.1.0 stored, for their verdicts, models, costs and tasks.

    Each is committed alone. One whose files cannot be read keeps its figures, and is tried again at the next start.
    """
    with database.unscoped() as session:
        waiting = select(Sweep.workspace_id, Sweep.id, Sweep.folder).where(~Sweep.is_indexed)
        older = session.execute(waiting.order_by(Sweep.ran_at)).all()
    if older:
        _log.info("reading %s for the history", counted(len(older), "stored sweep"))
    for workspace_id, sweep_id, folder in older:
        if is_stopping():
            return
        summary = _summarised(results, folder, sweep_id) if folder else None
        with database.changing(workspace_id, "(server)") as scope:
            _remove_points(scope, Sweep.id == sweep_id)
            sweep = scope.get(Sweep, sweep_id)
            if summary:
                found = summary.sweep
                sweep.rates, sweep.problems, sweep.verdict = found.rates, found.problems, found.verdict
            add_sweep(scope, sweep, summary.tasks if summary else {})
            sweep.is_indexed = bool(summary) or not folder


def _summarised(results: ResultStore, folder: str, sweep_id: str) -> SummarisedSweep | None:
    try:
        return summarise(results.path(folder), find_plan(results.path(folder), sweep_id))
    except (ToolTraceError, OSError, ArithmeticError, ValueError) as error:
        _log.warning("cannot read the files of sweep %s: %s", sweep_id, error)
        return None
