"""Runs the queued experiments. The database is the queue, and a results folder tells how far one has got."""

import logging
import threading
from pathlib import Path
from typing import cast

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.extras.server import subprocesses
from tooltrace_pytest.extras.server.audit_and_events import emit_event, record
from tooltrace_pytest.extras.server.config import Config
from tooltrace_pytest.extras.server.database import Database, Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.event_types import EventType
from tooltrace_pytest.extras.server.history import add_sweep
from tooltrace_pytest.extras.server.quotas import count_runs, require_quota
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.schemas import UNFINISHED, Ending, Order
from tooltrace_pytest.extras.server.sweep_summary import SummarisedSweep, summarise
from tooltrace_pytest.extras.server.tables import Experiment, Sweep
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.host.processes import end_processes_of
from tooltrace_pytest.results.bundles.plans import Plan, read_plans
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.loader import bundles_in, stored_stop
from tooltrace_pytest.results.sweep_report import report_path

_ACTOR = "(server)"
_POLL_SECONDS = 0.5
_ATTEMPTS = 3
_INTERRUPTED = 130
_log = logging.getLogger(__name__)


class ExperimentQueue:
    def __init__(self, config: Config, database: Database, results: ResultStore, stopping: threading.Event) -> None:
        self.slots: list[tuple[str, str] | None] = [None] * config.experiments.workers
        """The workspace id and experiment id that each worker is running, or None if it is idle."""
        self._config = config
        self._database = database
        self._results = results
        self._stopping = stopping
        self._claiming = threading.Lock()

    def work(self, slot: int) -> None:
        """A worker's loop, until the server stops. An experiment that it leaves unfinished is claimed again."""
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                while not self._stopping.is_set() and (experiment := self._claim(slot)):
                    self._process(experiment)
            except Exception:
                _log.exception("a worker failed, and will try again")
                self._stopping.wait(10 * _POLL_SECONDS)
            finally:
                self.slots[slot] = None

    def _claim(self, slot: int) -> Experiment | None:
        waiting = select(Experiment).where(Experiment.status.in_(UNFINISHED)).order_by(Experiment.created_at)
        with self._claiming, self._database.unscoped() as session:
            self.slots[slot] = None
            for experiment in session.scalars(waiting.limit(len(self.slots))).all():
                if (key := (experiment.workspace_id, experiment.id)) not in self.slots:
                    self.slots[slot] = key
                    return experiment
        return None

    def _process(self, experiment: Experiment) -> None:
        with self._database.changing(experiment.workspace_id, _ACTOR) as scope:
            experiment = scope.get(Experiment, experiment.id)
            if experiment.status not in UNFINISHED:
                return
            if experiment.status == "queued":
                experiment.status = "running"
                record(scope, "experiment.started", experiment.id)
            experiment.folder = experiment.folder or self._results.new_name()
        out = self._results.path(experiment.folder)
        try:
            end_processes_of(out)  # A killed server's child may still be running this sweep.
            out.mkdir(exist_ok=True)
            error = self._run(experiment, out)
            if self._stopping.is_set():
                return
            plan = self._charge_plan(experiment, out)
            summary = summarise(out, plan) if plan else None
        except SQLAlchemyError:
            raise
        except Exception as failure:  # Claiming it again would only fail again, and hold a worker for ever.
            _log.warning(
                "%s cannot go on: %s", experiment.id, failure, exc_info=not isinstance(failure, ToolTraceError)
            )
            summary, error = None, str(failure) or repr(failure)
        with self._database.changing(experiment.workspace_id, _ACTOR) as scope:
            self._store_outcome(scope, scope.get(Experiment, experiment.id), summary, error)

    def _run(self, experiment: Experiment, out: Path) -> str | None:
        """Runs the sweep, resuming it if a signal ends its process. Returns an error message if it cannot."""
        order = Order.model_validate(experiment.order)
        for _ in range(_ATTEMPTS):
            if _has_ended(out) or not self._should_continue(experiment, out):
                return None
            with subprocesses.benchmark(self._config, order, out, resume=bool(read_plans(out))) as child:
                plan = None
                while (code := child.poll_for(_POLL_SECONDS)) is None:
                    plan = plan or self._charge_plan(experiment, out)
                    if not self._should_continue(experiment, out):
                        return None
                if _has_ended(out):
                    return None
                if 0 <= code < _INTERRUPTED:
                    return child.error_message()
        return f"its process was killed {_ATTEMPTS} times"

    def _charge_plan(self, experiment: Experiment, out: Path) -> Plan | None:
        """Charges any planned trials that were not counted yet, and returns the plan if it is written.

        If they exceed a quota, it stores an error, which stops the experiment.
        """
        if not (plans := read_plans(out)):
            return None
        planned, counted = sum(entry.runs for entry in plans[-1].entries), experiment.progress["planned"]
        if planned > counted:
            experiment.progress = {**experiment.progress, "planned": planned}
            with self._database.changing(experiment.workspace_id, _ACTOR) as scope:
                (stored := scope.get(Experiment, experiment.id)).progress = experiment.progress
                try:
                    require_quota(scope, runs=planned - counted, runs_per_day=planned - counted)
                except ApiError as refusal:
                    stored.error = (
                        f"its plan has {planned:,} trials, and not the {counted:,} counted from the pack as it was "
                        f"when the server started; {refusal}"
                    )
                count_runs(scope, planned - counted)
        return plans[-1]

    def _should_continue(self, experiment: Experiment, out: Path) -> bool:
        """Whether it is not cancelled, over a quota or stopped. Also stores its progress."""
        if (finished := len(bundles_in(out))) != experiment.progress["finished"]:
            experiment.progress = {**experiment.progress, "finished": finished}
            with self._database.changing(experiment.workspace_id, _ACTOR) as scope:
                scope.get(Experiment, experiment.id).progress = experiment.progress
                emit_event(scope, "experiment.progress", experiment.id)
        with self._database.reading(experiment.workspace_id) as scope:
            stored = scope.get(Experiment, experiment.id)
        return stored.status == "running" and not stored.error and not self._stopping.is_set()

    def _store_outcome(
        self, scope: Scope, experiment: Experiment, summary: SummarisedSweep | None, error: str | None
    ) -> None:
        if summary and not scope.find(Sweep, (sweep := summary.sweep).id):
            sweep.label, sweep.folder = experiment.order["task_pack"], experiment.folder
            sweep.created_by = experiment.created_by
            add_sweep(scope, sweep, summary.tasks)
            experiment.sweep_id, experiment.folder = sweep.id, None
            experiment.progress = {
                "planned": sum(rate["planned"] for rate in sweep.rates),
                "finished": sum(rate["n"] + rate["errored"] for rate in sweep.rates),
            }
            causes = dict.fromkeys(rate["cause"] for rate in sweep.rates if rate["cause"] and sweep.problems)
            error = error or "; ".join([*sweep.problems, *causes])
        if experiment.status == "cancelling":
            finish(scope, experiment, "cancelled")
        elif error := experiment.error or error:
            experiment.error = one_line(Redactor().text(error.replace(f"{self._config.data}/", "")), 2000)
            finish(scope, experiment, "failed")
        else:
            finish(scope, experiment, "completed")


def finish(scope: Scope, experiment: Experiment, ending: Ending) -> None:
    experiment.status, experiment.finished_at = ending, timestamp()
    record(scope, cast("EventType", f"experiment.{ending}"), experiment.id)


def _has_ended(out: Path) -> bool:
    """Whether the sweep has written its report without being interrupted."""
    for plan in read_plans(out):
        stop = stored_stop(out, plan)
        return report_path(out, plan.sweep_id).exists() and not (stop and stop.reason == "interrupted")
    return False
