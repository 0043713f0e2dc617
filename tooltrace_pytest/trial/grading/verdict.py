"""The parts of a bundle that follow from its grading, and so change when it is graded again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from tooltrace_pytest.api.results import EvalResult, Fault, FinishReason
from tooltrace_pytest.api.sandboxes import CANNOT_START, TIMED_OUT
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Scoring
from tooltrace_pytest.trial.steps import Ending

Event = tuple[str | None, str, dict[str, Any]]
"""When, which kind, and the payload."""
_MAX_RESULT_TEXT = 2_000
_CLOSING = ("success", "outcome", "finish_reason", "finish_state", "failure_reason", "recovered")
_REASON_BY_FINISH: dict[FinishReason, str] = {
    "max_steps": "context_loss",
    "context_overflow": "context_loss",
    "token_limit": "context_loss",
    "cost_limit": "context_loss",
    "truncated": "context_loss",
    "lost_call": "planning",
    "error": "planning",
}


def result_text(text: str, redactor: Redactor) -> str:
    return clip(redactor.text(text), _MAX_RESULT_TEXT)


def redacted_scoring(scoring: Scoring, redactor: Redactor) -> Scoring:
    texts = [text for each in scoring.assertions for text in (each.key, each.detail, each.expected, each.found) if text]
    if all(redactor.text(text) == text for text in texts):
        return scoring
    # Its keys are descriptions: the detail under "leaks-no-token" is not a token.
    return Scoring.model_validate(redactor.data(scoring.model_dump(), by_key=False))


def verdict_fields(
    scoring: Scoring, breakdown: Fault | None, ending: Ending, calls: Sequence[RecordedCall], redactor: Redactor
) -> dict[str, Any]:
    fault, total = breakdown, scoring.score.total
    if scoring.success is None:
        outcome, reason = "errored" if fault else "cancelled", "environment"
        detail = f"{fault.party}: {fault.evidence}" if fault else "cancelled: sweep stopped"
    else:
        outcome, (reason, detail) = "passed" if scoring.success else "failed", _diagnose(ending, calls, scoring)
    if scoring.success is False:
        causes = [f"{ending.reason}: {ending.detail}"] * (ending.reason != "finished")
        causes += [f"missed {_missed(scoring)}"] * bool(_missed(scoring))
        fault = Fault(party="agent", evidence="; ".join(causes))
    return {
        "outcome": outcome,
        "success": scoring.success,
        "partial_success": None if total is None else not scoring.success and total >= 0.5,
        "score": scoring.score,
        "failure_reason": reason,
        "failure_detail": result_text(detail, redactor),
        "fault": fault and Fault(party=fault.party, evidence=result_text(fault.evidence, redactor)),
    }


def closing_events(result: EvalResult, scoring: Scoring, injected_faults: int) -> Iterator[Event]:
    if scoring.success is not None:
        verdict = {"score_total": scoring.score.total, "components": scoring.score.components}
        yield result.finished_at, "validation", {**verdict, "details": scoring.details, "success": scoring.success}
    closing = {name: getattr(result, name) for name in _CLOSING}
    yield result.finished_at, "task_end", {**closing, "injected_faults": injected_faults}


def trace_lines(events: Iterable[Event]) -> bytes:
    lines = [
        to_json({"schema_version": 1, "timestamp": when, "seq": seq, "type": kind, "payload": payload})
        for seq, (when, kind, payload) in enumerate(events, 1)
    ]
    return b"\n".join([*lines, b""])


def _diagnose(ending: Ending, calls: Sequence[RecordedCall], scoring: Scoring) -> tuple[str, str]:
    """`failure_reason` and `failure_detail`, by the first rule that matches."""
    if ending.reason == "timeout":
        return "timeout", f"deadline: {ending.detail}"
    if scoring.success and ending.reason in ("finished", "checkpoint_denied"):
        return "none", "no_failure"
    # A crash that alone fails the trial is its cause, whatever calls the agent had recovered from.
    failed = [call for call in calls if call.status != "ok" and (ending.reason != "error" or _missed(scoring))]
    for call in failed:
        if call.status == "denied":
            return "policy_violation", f"denied_call: {call.error}"
    for call in failed:
        if call.data.get("unknown_tool"):
            return "hallucinated_resource", f"unknown_tool: {call.tool}"
    for one, two, three in zip(calls, calls[1:], calls[2:], strict=False):
        if one.status != "ok" and one.error == two.error == three.error:
            return "loop", f"repeated_error: {one.error}"
    if failed:
        return _reason_of(failed[0]), f"tool_error: {failed[0].tool}: {failed[0].error}"
    if ending.reason in _REASON_BY_FINISH:
        return _REASON_BY_FINISH[ending.reason], f"{ending.reason}: {ending.detail}"
    return "verification", f"assertions: {_missed(scoring)}"


def _missed(scoring: Scoring) -> str:
    return ", ".join(key for key, score in scoring.score.components.items() if score < 1)


def _reason_of(call: RecordedCall) -> str:
    exit_code = call.data.get("exit_code")
    if exit_code in (TIMED_OUT, CANNOT_START):
        return "timeout" if exit_code == TIMED_OUT else "environment"
    return "bad_arguments" if call.data.get("invalid") else "execution"
