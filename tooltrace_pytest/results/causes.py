"""Why a trial did not pass, in one line. The terminal and every report give this one."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from tooltrace_pytest.api.results import EvalResult, ScoredAssertion
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.bundles.store import Bundle

Trial = TypeVar("Trial")

_HEADINGS = {
    "verification": "Finished with a wrong result",
    "execution": "A tool call failed",
    "bad_arguments": "Gave a tool bad arguments",
    "hallucinated_resource": "Called an unknown tool",
    "policy_violation": "Tried something forbidden",
    "loop": "Repeated a failing call",
    "timeout": "Ran out of time",
    "context_loss": "Reached a limit",
    "planning": "Crashed, or lost its call",
    "environment": "A command could not start",
}
_ENDINGS = {"error": "Crashed", "timeout": "Ran out of time", "lost_call": "Lost its call"}
_USUAL_ENDINGS = (None, "finished", "checkpoint_denied")
_UNDESCRIBED = re.compile(r"[\w.]+#\d+")
_PLACE = re.compile(r" \(at [^()]+\)$")
_PYTESTS_MESSAGE = re.compile(r"^E +(.+)", re.M)
_VARYING = re.compile(r"\w*\d{4}\w*|\d+\.\d+")  # Ids, ports and times, but not an HTTP status.
_LONGEST_VALUE = 60


class Cause(NamedTuple):
    heading: str
    """One of a few, such as `Crashed`."""
    text: str
    kind: str
    """Equal for trials that failed in the same way, though their values may differ."""
    ended_early: bool = False


def cause_of(result: EvalResult, assertions: Sequence[ScoredAssertion], events: Iterable[TraceEvent]) -> Cause | None:
    """A crash or a limit comes before the assertions that were missed for it."""
    if result.outcome == "errored":
        party, evidence = (result.fault.party, result.fault.evidence) if result.fault else ("harness", "")
        found = _PYTESTS_MESSAGE.search(evidence)
        text = (found[1] if found else _first_line(evidence)) or "No evidence was kept"
        return Cause(f"Not measured: the {party} broke", text, f"{party} {_VARYING.sub('0', text)}")
    if result.outcome != "failed":
        return None
    reason, ending, detail = result.failure_reason or "failed", result.finish_reason, result.finish_detail or ""
    heading, exception = _HEADINGS.get(reason, reason.replace("_", " ").capitalize()), detail.partition(":")[0]
    if ending in ("finished", "error") and (failure := failure_of_test(events)):
        place, message = failure.get("place"), _first_line(str(failure.get("message")))
        heading = "Crashed" if ending == "error" else "An assert failed"
        return Cause(heading, f"{place}: {message}" if place else message, f"{place} {exception}", ending == "error")
    if ending == "error":
        place = found[0] if (found := _PLACE.search(detail)) else ""
        return Cause("Crashed", _first_line(detail.removesuffix(place)) + place, exception + place, True)
    if ending not in _USUAL_ENDINGS:
        return Cause(
            _ENDINGS.get(ending or "", "Reached a limit"), f"{ending}: {_first_line(detail)}", f"{ending}", True
        )
    if not (missed := [each for each in assertions if each.score != 1]):
        return Cause(heading, text := result.failure_detail or "Failed", text)
    text = f"Missed: {'; '.join(map(_named, missed))}"
    keys = [f"{result.task_id} {each.key}" if _UNDESCRIBED.fullmatch(each.key) else each.key for each in missed]
    return Cause(heading, text, f"Missed: {'; '.join(keys)}")


def stored_cause(bundle: Bundle) -> Cause | None:
    return cause_of(bundle.result, bundle.scoring.each_assertion(), bundle.events)


def commonest_first(trials: Iterable[tuple[Cause | None, Trial]]) -> list[tuple[Cause, list[Trial]]]:
    """The trials of each kind of cause, with that of the first of them."""
    kinds: dict[str, tuple[Cause, list[Trial]]] = {}
    for cause, trial in trials:
        if cause:
            kinds.setdefault(cause.kind, (cause, []))[1].append(trial)
    return sorted(kinds.values(), key=lambda kind: -len(kind[1]))


def failure_of_test(events: Iterable[TraceEvent]) -> dict[str, Any] | None:
    """What pytest said, if the trial was of a Python task that failed."""
    return next((event.payload for event in events if event.type == "test_failure"), None)


def _named(assertion: ScoredAssertion) -> str:
    """By its description, or else by its message."""
    if not _UNDESCRIBED.fullmatch(assertion.key):
        return assertion.key
    sides = {"expected": assertion.expected, "found": assertion.found}
    values = ", ".join(f"{name} {clip(_first_line(text), _LONGEST_VALUE)}" for name, text in sides.items() if text)
    message = _first_line(assertion.detail)
    return f"{message} ({values})" if message and values else message or values or assertion.type or assertion.key


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
