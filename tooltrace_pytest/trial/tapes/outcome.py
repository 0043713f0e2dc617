"""How a trial followed its recording, for its result."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.results import Reuse
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.results.bundles.store import Scoring

if TYPE_CHECKING:
    from tooltrace_pytest.results.recordings import Recording
    from tooltrace_pytest.trial.bundling import TrialRecord
    from tooltrace_pytest.trial.tapes.tape import Tape

_WIDTH = 300


def reuse_of(record: "TrialRecord", recording: "Recording", scoring: Scoring) -> Reuse:
    """`scoring` is redacted. A trial whose process was lost has only its turns to tell from."""
    resources, turns = record.resources, list(record.recorder.turns)
    tape = resources.tape if resources else None
    turns += [turn for helper in (resources.helpers.values() if resources else ()) for turn in helper.turns]
    reused = tape.reused if tape else sum(turn.reused for turn in turns)
    has_escaped = "uncaptured_model_call" in record.recorder.anomalies
    playback = tape.playback if tape else None
    reuse = Reuse(
        **recording.model_dump(include={"baseline", "sweep_id", "run_id", "recorded_at", "figures"}),
        trial=recording.position,
        reused=reused,
        live=max(tape.live, has_escaped) if tape else len(turns) - reused,
        unused=len(playback.unplayed) if playback else max(0, len(recording.tape.exchanges) - reused),
        saved_usd=_cost([turn for turn in turns if turn.reused]) if reused else 0.0,
        divergence=playback and playback.divergence,
        is_repeat=record.job.request.is_repeat,
    )
    if scoring.success not in (None, recording.figures["success"]) and not (reuse.went_live or record.breakdown):
        call = _changed_call(record, recording, tape) if tape else None
        reuse.cause = "; ".join(filter(None, (call, None if scoring.success else _failure(record, scoring)))) or None
    return reuse


def _cost(turns: Sequence[ModelTurn]) -> float | None:
    """As a budget would have counted it."""
    costs = [turn.min_cost_usd if turn.cost_usd is None else turn.cost_usd for turn in turns]
    return round(sum(each or 0 for each in costs), 12) if costs and None not in costs else None


def _changed_call(record: "TrialRecord", recording: "Recording", tape: "Tape") -> str | None:
    """Whatever their order, since calls may overlap."""
    then, now, masked = recording.tape.calls, tape.call_lines(record.recorder.calls), tape.matcher.masked

    def only_in(lines: Sequence[str], others: Sequence[str]) -> list[tuple[int, str]]:
        left, found = Counter(map(masked, others)), []
        for number, line in enumerate(lines, 1):
            left[masked(line)] -= 1
            found += [(number, one_line(line, _WIDTH))] * (left[masked(line)] < 0)
        return found

    added, dropped = only_in(now, then), only_in(then, now)
    if added:
        return f"call {added[0][0]} is {added[0][1]}" + (f", and was {dropped[0][1]}" if dropped else ", which is new")
    return f"call {dropped[0][0]} is not made any more: {dropped[0][1]}" if dropped else None


def _failure(record: "TrialRecord", scoring: Scoring) -> str | None:
    redacted, ending = record.job.sweep.redactor.text, record.ending
    test = next((payload for _, kind, payload in record.recorder.events if kind == "test_failure"), None)
    if test and ending.reason in ("finished", "error"):
        said = ": ".join(filter(None, (test.get("place"), str(test.get("message")).partition("\n")[0])))
        return one_line(redacted(said), _WIDTH)
    if ending.reason != "finished":
        return one_line(redacted(f"ended by {ending.reason}: {ending.detail}"), _WIDTH)
    for missed in scoring.assertions:
        if missed.score != 1:
            is_shown = missed.expected is not None and missed.found is not None
            detail = f"expected {missed.expected}, found {missed.found}" if is_shown else missed.detail
            return one_line(f"missed {missed.key}: {detail}".removesuffix(": "), _WIDTH)
    return None
