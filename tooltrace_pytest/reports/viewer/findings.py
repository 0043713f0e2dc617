"""What running a trial again has shown of it: by following a recording, or under `tooltrace blame`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.results import Divergence, Reuse
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.blames import blame_path, stored_blame
from tooltrace_pytest.results.bundles.store import Bundle


class BlameView(NamedTuple):
    findings: list[str]
    """The terminal's lines."""
    is_decided: bool = False
    step: int | None = None
    call: int | None = None
    """The number of the first call that the step asked for."""


def blame_of(bundle: Bundle) -> BlameView | None:
    try:
        blame = None if blame_path(bundle.path).is_symlink() else stored_blame(bundle.path)
    except BundleError as error:
        return BlameView([f"its finding is damaged: {str(error).removeprefix(f'{bundle.path.parent}/')}"])
    if blame is None:
        return None
    call = _first_call(bundle.events, blame.step) if blame.step else None
    return BlameView(list(blame.findings()), blame.verdict != "undecided", blame.step, call)


def _first_call(events: Sequence[TraceEvent], step: int) -> int | None:
    turns = calls = 0
    for event in events:
        turns, calls = turns + (event.type == "model_turn"), calls + (event.type == "tool_request")
        if event.type == "tool_request" and turns == step and event.payload.get("parent") is None:
            return calls
    return None


def reuse_view(reuse: Reuse) -> dict[str, Any]:
    ending = "passed" if reuse.figures.get("success") else "failed"
    source = f"trial {reuse.trial} of the baseline, which {ending}"
    lines = [f"replies: {reuse.reused:,} reused from {source}; {reuse.live:,} live"]
    lines += [f"{counted(reuse.unused, 'recorded request')} did not come"] * bool(reuse.unused and not reuse.divergence)
    lines += [f"the result changed on the same replies: {reuse.cause}"] * bool(reuse.cause)
    lines += [f"the first request that differs is {place_of(reuse.divergence)}"] if reuse.divergence else []
    return {"lines": lines, "divergence": reuse.divergence if reuse.divergence and reuse.divergence.where else None}


def place_of(divergence: Divergence) -> str:
    within = f"in {divergence.where}" if divergence.where else "which the recording lacks"
    return f"the {divergence.role}'s request {divergence.request}, {within}"
