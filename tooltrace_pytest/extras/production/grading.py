"""Scoring an ingested trace against as much of a task as a trace can answer."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext, ScorerOutcome
from tooltrace_pytest.api.traces import RecordedCall, reply_steps
from tooltrace_pytest.extras.production.transcript import INCOMPLETE, Transcript
from tooltrace_pytest.pytest_plugin.launch import Option, collect_tasks, require_valid_tasks
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Scoring
from tooltrace_pytest.trial.crashes import ScorerError
from tooltrace_pytest.trial.grading.scoring import UNSCORED, outcome_of, scoring_of
from tooltrace_pytest.trial.live_trial import UNTRACED
from tooltrace_pytest.trial.prepared_task import Check, PreparedTask

_NEEDS_OUR_TOOLS = ("egress_canary",)  # It reads what our own http_post noted, so any other trace would pass.


@dataclass(frozen=True, slots=True)
class Graded:
    task_id: str
    scoring: Scoring
    """Its `success` is None unless an assertion was missed or none was skipped."""
    checks: list[Check]
    skipped: list[str]
    crash: str | None = None


class Grader:
    def __init__(self, task_id: str, options: Mapping[str, Option], redactor: Redactor) -> None:
        launch = collect_tasks({**options, "task": task_id, "agent": "scripted"})
        require_valid_tasks(launch)
        if len(launch.tasks) != 1:
            raise TaskError(f"--score-against takes one task, and {task_id!r} names {len(launch.tasks)}")
        [found] = launch.tasks
        if found.task.family:
            raise UsageError(f"{task_id} is a family, whose assertions differ in each trial; name a plain task")
        self._prepared = PreparedTask(found.task, found.registry, redactor)

    def grade(self, transcript: Transcript) -> Graded:
        return asyncio.run(self._grade(transcript))

    async def _grade(self, transcript: Transcript) -> Graded:
        task, context = self._prepared.task, self._context(transcript)
        outcomes: dict[str, ScorerOutcome] = {}
        for check in self._prepared.checks:
            try:
                if check.assertion.type not in _NEEDS_OUR_TOOLS:
                    outcomes[check.key] = await outcome_of(check, context)
            except ScorerError as error:
                if not isinstance(error.__cause__, CannotCheck):
                    return Graded(task.id, UNSCORED, [], [], str(error))
        checks = [check for check in self._prepared.checks if check.key in outcomes]
        skipped = [check.key for check in self._prepared.checks if check.key not in outcomes]
        scoring = scoring_of(checks, outcomes) if checks else UNSCORED
        if scoring.success and skipped:
            scoring = scoring.model_copy(update={"success": None})
        return Graded(task.id, scoring, checks, skipped)

    def _context(self, transcript: Transcript) -> ScoreContext:
        """Whatever the trace does not hold raises `CannotCheck` when a scorer touches it."""
        known: dict[str, Any] = {"task": self._prepared.task}
        if not {INCOMPLETE, UNTRACED} & {*transcript.anomalies}:
            known["reply_steps"] = reply_steps((kind, payload) for _, kind, payload in transcript.events)
            known["calls"] = [
                call if request.get("args_recorded", True) else _CallWithoutArguments(*call)
                for call, request in zip(transcript.calls, transcript.requests, strict=True)
            ]
        if transcript.answer is not None:
            known["answer"] = transcript.answer

        class TraceContext(ScoreContext):
            def __getattribute__(self, name: str) -> Any:
                if name.startswith("__"):
                    return super().__getattribute__(name)
                if name not in known:
                    raise CannotCheck(f"the trace does not hold the {name}")
                return known[name]

        return object.__new__(TraceContext)


class _CallWithoutArguments(RecordedCall):
    def __getattribute__(self, name: str) -> Any:
        if name == "args":
            raise CannotCheck("the trace does not hold a call's arguments")
        return super().__getattribute__(name)
