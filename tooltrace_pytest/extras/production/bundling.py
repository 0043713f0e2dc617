"""Turning traces into results, events and the files of bundles. Redaction happens here, after scoring."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pydantic_core import to_json

from tooltrace_pytest.api.results import EvalResult, Fault, Origin
from tooltrace_pytest.api.tasks import DRAFT, Assertion, TaskDefinition
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.production.grading import Graded, Grader
from tooltrace_pytest.extras.production.trace_file import TraceFile
from tooltrace_pytest.extras.production.transcript import Transcript
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Scoring
from tooltrace_pytest.results.bundles.task_file import dump_task
from tooltrace_pytest.results.bundles.times import iso_time, milliseconds
from tooltrace_pytest.trial.bundling import with_summaries
from tooltrace_pytest.trial.grading.scoring import UNSCORED
from tooltrace_pytest.trial.grading.verdict import (
    Event,
    closing_events,
    redacted_scoring,
    result_text,
    trace_lines,
    verdict_fields,
)
from tooltrace_pytest.trial.steps import Ending

_DEFAULT_TASK_ID = "ingested/external"
_TASK_VERSION = "0.0.0"
_UNKNOWN_MACHINE = dict.fromkeys(["python_version", "platform", "os", "machine"])


@dataclass(frozen=True, slots=True)
class Ingested:
    result: EvalResult
    origin: Origin
    events: list[Event]
    scoring: Scoring
    assertions: list[Assertion]

    def files(self, redactor: Redactor) -> dict[str, bytes]:
        return {
            "result.json": to_json(self.result, indent=2),
            "trace.jsonl": trace_lines(self.events),
            "task.yaml": dump_task(self._placeholder_task(), redactor),
            "environment.json": to_json({**_UNKNOWN_MACHINE, "timestamp": self.result.finished_at}, indent=2),
            "workspace.diff": b"",
            "scoring.json": to_json(self.scoring, indent=2),
        }

    def _placeholder_task(self) -> TaskDefinition:
        """No task of ours ran, so this is a draft, which nothing will try to run again."""
        tools = [payload["tool"] for _, kind, payload in self.events if kind == "tool_request"]
        return TaskDefinition(
            id=self.result.task_id,
            version=_TASK_VERSION,
            category="ingested",
            objective="A run that was recorded elsewhere. Its prompt is in the trace.",
            allowed_tools=list(dict.fromkeys(tools)) or ["finish"],
            assertions=[*self.assertions, Assertion(type=DRAFT, params={"needs": "the world that the trace ran in"})],
        )


class Ingestion:
    """Yields each trace of a file once, scored and redacted."""

    def __init__(
        self, file: TraceFile, task_id: str | None = None, agent: str | None = None, grader: Grader | None = None
    ) -> None:
        self.redactor = Redactor()
        self.repeats = 0
        self._file, self._task_id, self._agent, self._grader = file, task_id, agent, grader
        self._seen: dict[str, list[str]] = defaultdict(list)

    def __iter__(self) -> Iterator[Ingested]:
        for trace in self._file.traces():
            with self._file.problems.catching(self._file.path, None, f"trace {trace.id}"):
                transcript = Transcript(trace)
                if trace_id := self._unique_id(transcript):
                    graded = self._grader.grade(transcript) if self._grader else None
                    yield _ingested(transcript, trace_id, self._task_id, self._agent, graded, self.redactor)
        if not self._seen:
            unrelated = f"; no model or tool has a part in {counted(self._file.unrelated, 'trace')}"
            raise self._file.problems.no_trace_error(self._file.path, unrelated * bool(self._file.unrelated))

    def _unique_id(self, transcript: Transcript) -> str | None:
        """None for a trace that is there twice. Those without an id are named by their content, and all count."""
        trace = transcript.trace
        digest = hashlib.sha256(ascii((transcript.prompt, transcript.events, trace.success)).encode()).hexdigest()[:16]
        same_name = self._seen[name := trace.id or digest]
        if trace.id and digest in same_name:
            self.repeats += 1
            return None
        same_name.append(digest)
        return name if len(same_name) == 1 else f"{name}#{len(same_name)}"


def _ingested(
    transcript: Transcript,
    trace_id: str,
    task_id: str | None,
    agent: str | None,
    graded: Graded | None,
    redactor: Redactor,
) -> Ingested:
    trace, calls, usage = transcript.trace, transcript.calls, transcript.usage()
    scoring = (
        redacted_scoring(graded.scoring, redactor) if graded else UNSCORED.model_copy(update={"success": trace.success})
    )
    origin = Origin(
        format=trace.format,
        trace_id=redactor.text(trace_id),
        sampling=trace.sampling,
        scored_against=graded.task_id if graded else None,
        skipped_assertions=redactor.data(graded.skipped) if graded else [],
    )
    result = EvalResult(
        run_id=hashlib.sha256(trace_id.encode(errors="backslashreplace")).hexdigest()[:12],
        task_id=task_id or trace.task_id or _DEFAULT_TASK_ID,
        task_version=_TASK_VERSION,
        agent=result_text(agent or trace.agent or "external", redactor),
        **redactor.data(trace.result_flags),
        ingested=origin,
        **_verdict(transcript, scoring, graded, redactor),
        finish_reason="error" if trace.crash else None if transcript.answer is None else "finished",
        finish_detail=trace.crash and result_text(trace.crash, redactor),
        anomalies=transcript.anomalies,
        final_output=transcript.answer and result_text(transcript.answer, redactor),
        steps=transcript.steps if trace.steps is None else trace.steps,
        tool_calls=len(calls),
        failed_tool_calls=sum(call.status != "ok" for call in calls),
        invalid_tool_calls=sum(call.status == "denied" or bool(call.data.get("invalid")) for call in calls),
        repeated_calls=_repeated_calls(transcript),
        unnecessary_changes=None,
        workspace_violations=sum(call.status == "denied" for call in calls),
        wall_ms=milliseconds(trace.start, trace.end),
        model_ms=usage.model_time_ms,
        tool_ms=transcript.tool_ms,
        usage=usage,
        started_at=iso_time(trace.start),
        finished_at=iso_time(trace.end),
    )
    start = {
        **result.model_dump(include={"run_id", "task_id", "task_version", "agent"}),
        **dict.fromkeys(["max_steps", "timeout_seconds", "network_policy"]),
        "prompt": transcript.prompt and redactor.text(transcript.prompt),
        "trace_id": origin.trace_id,
    }
    events: list[Event] = [
        (result.started_at, "task_start", start),
        *((when, kind, with_summaries(kind, redactor.data(payload))) for when, kind, payload in transcript.events),
        *closing_events(result, scoring, 0),
    ]
    return Ingested(result, origin, events, scoring, [check.assertion for check in graded.checks] if graded else [])


def _repeated_calls(transcript: Transcript) -> int:
    """Two calls whose arguments are unknown are not known to be the same."""
    return sum(
        (one["tool"], one["args"]) == (two["tool"], two["args"]) and two.get("args_recorded", True)
        for one, two in pairwise(transcript.requests)
    )


def _verdict(transcript: Transcript, scoring: Scoring, graded: Graded | None, redactor: Redactor) -> dict[str, Any]:
    crash, calls = transcript.trace.crash, transcript.calls
    ending = Ending("error", crash) if crash else Ending("finished")
    if graded and graded.crash:
        return verdict_fields(scoring, Fault(party="scorer", evidence=graded.crash), ending, calls, redactor)
    if scoring.success is None:
        # The trace can still show what went wrong, if anything did.
        is_clean = all(call.status == "ok" for call in calls)
        seen = verdict_fields(scoring.model_copy(update={"success": is_clean}), None, ending, calls, redactor)
        return seen | {"outcome": "unscored", "success": None, "partial_success": None, "fault": None}
    fields = verdict_fields(scoring, None, ending, calls, redactor)
    if not (graded or scoring.success):
        fields["fault"] = Fault(party="agent", evidence="the record says that it failed")
        if fields["failure_reason"] == "verification":
            fields["failure_detail"] = "recorded: the record says that it failed"
    return fields
