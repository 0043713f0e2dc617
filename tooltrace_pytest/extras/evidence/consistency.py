"""Whether a bundle's files agree with each other. A verdict is stored in four places, and follows from the task."""

from collections.abc import Iterator
from math import isclose
from typing import Any

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.extras.evidence.releases import FIRST_RELEASE
from tooltrace_pytest.extras.evidence.stored_task import StoredTask
from tooltrace_pytest.extras.evidence.untrusted import UntrustedBundle
from tooltrace_pytest.trial.grading.scoring import CRASHED

_SUCCESS = {"passed": True, "failed": False}


def contradictions(bundle: UntrustedBundle, stored: StoredTask, calls: list[RecordedCall]) -> Iterator[str]:
    last = {event.type: event.payload for event in bundle.events}
    yield from _identity_mismatches(bundle, stored, last.get("task_start", {}))
    yield from _verdict_mismatches(bundle, last)
    yield from _score_mismatches(bundle.result, stored, bundle.release)
    yield from _trace_mismatches(bundle, calls, last)


def _identity_mismatches(bundle: UntrustedBundle, stored: StoredTask, start: dict[str, Any]) -> Iterator[str]:
    result, task = bundle.result, stored.task
    if sorted(bundle.whole_manifest.files) != sorted(bundle.manifest.checksums):
        yield "the manifest's files and checksums differ"
    if (result.task_id, result.task_version) != (task.id, task.version):
        yield f"result.json is of {result.task_id} {result.task_version}, and task.yaml is {task.id} {task.version}"
    if stored.was_changed:
        yield "task.yaml was changed: it does not have the fingerprint of the task that ran"
    # A trial that is graded again keeps the trace of its first run.
    for name in ("task_id", "agent", *(() if result.rescored_from else ("run_id", "task_version"))):
        if start.get(name) != getattr(result, name):
            yield f"the trace's {name} is {start.get(name)!r}, and result.json's is {getattr(result, name)!r}"
    if "prompt" in start and not (stored.is_redacted or result.ingested):
        told = [task.system_prompt, task.objective.strip(), task.description.strip()]
        if not start["prompt"].startswith("\n\n".join(filter(None, told))):
            yield "the prompt in the trace is not the task's"


def _verdict_mismatches(bundle: UntrustedBundle, last: dict[str, dict[str, Any]]) -> Iterator[str]:
    result, scoring, graded = bundle.result, bundle.scoring, last.get("validation", {})
    if result.success is not _SUCCESS.get(result.outcome):
        yield f"result.json has the outcome {result.outcome}, and success {result.success}"
    if (scoring.success, scoring.score) != (result.success, result.score):
        yield "scoring.json and result.json give different verdicts or scores"
    listed = {each.key: each.score for each in scoring.assertions if each.score is not None}
    if scoring.assertions and listed != scoring.score.components:
        yield "the assertions in scoring.json differ from its components"
    if "task_end" not in last:
        yield "the trace has no end"
    elif last["task_end"].get("success") != result.success or graded.get("success") != result.success:
        yield "the trace and result.json give different verdicts"
    elif graded and (graded.get("components"), graded.get("score_total")) != (
        result.score.components,
        result.score.total,
    ):
        yield "the trace and result.json give different scores"


def crashed(result: EvalResult) -> bool:
    """Whether the agent crashed in a trial that we ran. Another tool's verdict follows its own rules."""
    return result.finish_reason == CRASHED and bool(result.task_fingerprint) and not result.ingested


def _score_mismatches(result: EvalResult, stored: StoredTask, release: str | None) -> Iterator[str]:
    score = result.score
    if result.success is None:
        if score.components and not result.ingested:
            yield f"the trial was scored, and is stored as {result.outcome}"
        return
    if result.ingested and not score.components:  # The verdict came with the trace.
        return
    weights = score.weights if result.ingested else stored.weights
    if score.components.keys() != weights.keys():
        yield from (
            f"the assertion {key!r} was dropped from the score" for key in weights if key not in score.components
        )
        yield from (f"{key!r} was scored, and is not in the task" for key in score.components if key not in weights)
    elif score.weights != weights:
        yield "the score's weights are not the task's"
    elif sum(weights.values()) > 0:
        total = sum(score.components[key] * weight for key, weight in weights.items()) / sum(weights.values())
        if score.total is None or not isclose(score.total, total, abs_tol=1e-6):
            yield f"the total is stored as {score.total}, and its components give {total:g}"
    if crashed(result) and release != FIRST_RELEASE:  # That release went by the assertions alone.
        if result.success:
            yield "the trial is stored as passed, though its agent crashed"
    elif result.success != all(each == 1 for each in score.components.values()):
        yield f"the trial is stored as {result.outcome}, which its components contradict"


def _trace_mismatches(
    bundle: UntrustedBundle, calls: list[RecordedCall], last: dict[str, dict[str, Any]]
) -> Iterator[str]:
    result = bundle.result
    failed = sum(call.status != "ok" for call in calls)
    if (result.tool_calls, result.failed_tool_calls) != (len(calls), failed):
        counts = f"{result.tool_calls} calls and {result.failed_tool_calls} failures"
        yield f"result.json counts {counts}, and the trace has {len(calls)} and {failed}"
    if not result.task_fingerprint or result.ingested:  # Only our own trials keep what follows.
        return
    if any(event.seq != number for number, event in enumerate(bundle.events, 1)):
        yield "an event was added to the trace or removed from it"
    if bundle.changes is None:
        if result.success is not None and not result.rescored_from:
            yield "changes.json was removed from a trial that was scored"
    elif last.get("workspace_diff") != {
        **last.get("workspace_diff", {}),
        "changed_paths": bundle.changes.paths(),
        "diff_bytes": len(bundle.read("workspace.diff")),
    }:
        yield "changes.json or workspace.diff is not what the trace records"
