"""The faults that a recorded run met, as perturbations that make them happen again."""

import re
from collections import Counter
from collections.abc import Sequence

from tooltrace_pytest.api.faults import REFUSING_KINDS, REPLY_KINDS, Perturbation, fault_at
from tooltrace_pytest.api.traces import NO_RESULT_ERROR, RecordedCall
from tooltrace_pytest.extras.production.recordings import Recording

_CALL_FAULT_KINDS = (*REFUSING_KINDS, *REPLY_KINDS)
_STATUS = r"\b(?:http|status|code|error)\W{0,3}"
_TIMEOUT = re.compile(
    rf"timed[ -]?out\b|timeout(?:error|exception)|(?:^|error: )timeout\b|(?:read|connect\w*|request|gateway) ?timeout"
    rf"|deadline.?exceeded|{_STATUS}(?:408|504)\b",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(rf"rate.?limit|too many requests|throttl|{_STATUS}429\b", re.IGNORECASE)
_OUTAGE = re.compile(
    rf"(?:service|temporarily).?unavailable|bad gateway|internal.?server.?error|overloaded|temporary failure"
    rf"|connection.?(?:refused|reset|error|aborted)|econn(?:refused|reset)|{_STATUS}50[023]\b",
    re.IGNORECASE,
)


def faults_of(recording: Recording) -> list[Perturbation]:
    """A failure that the agent caused, as by asking for an order that does not exist, is no fault."""
    fired = [each.payload for each in recording.events if each.type == "fault"]  # Only in a trial of ours.
    injected = {str(each.get("call")): each["kind"] for each in fired if each.get("kind") in _CALL_FAULT_KINDS}
    numbers = [number for number, call in enumerate(recording.calls, 1) if not call.parent]
    calls = recording.own_calls
    faults: list[Perturbation] = []
    counts: Counter[str] = Counter()
    to_retry: dict[str, int] = {}
    for position, (call, has_arguments) in enumerate(recording.decisions):
        # Counted as a trial counts them: the retry of a call that a fault has failed keeps its number.
        request = repr((call.tool, sorted(call.args.items())))
        if not (nth := to_retry.pop(request, None)):
            nth = counts[call.tool] = counts[call.tool] + 1
        if kind := injected.get(str(numbers[position])) or _inferred_kind(call, calls[position + 1 :], has_arguments):
            faults.append(fault_at(kind, call.tool, nth))
            if call.status != "ok" or kind == "cut_result":
                to_retry[request] = nth
    return faults


def _inferred_kind(call: RecordedCall, later: Sequence[RecordedCall], has_arguments: bool) -> str | None:
    if call.status != "error" or not (error := call.error) or error == NO_RESULT_ERROR:
        return None
    same_tool = [each for each in later if each.tool == call.tool]
    if _TIMEOUT.search(error):
        # No trace says whether the call ran. Take the case in which what the agent did next is wrong.
        return "lost_reply" if any(each.args == call.args for each in same_tool) else "timeout"
    if _RATE_LIMIT.search(error):
        return "rate_limit"
    if _OUTAGE.search(error):
        return "tool_failure"
    for each in later if has_arguments else ():  # The failure was transient if the same call then worked.
        if (each.tool, each.args) != (call.tool, call.args):
            break
        if each.status == "ok":
            return "ambiguous_error"
    return None
