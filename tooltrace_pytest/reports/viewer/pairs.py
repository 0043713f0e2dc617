"""A failing trial beside passes of its task: their calls lined up, and the step that went wrong, if that is known."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.reports.viewer.findings import BlameView
from tooltrace_pytest.results.alignment import Conduct, Pair, aligned
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.causes import stored_cause
from tooltrace_pytest.results.slips import Slip, closest, find_slip

PASSES_COMPARED = 5


class Pass(NamedTuple):
    name: str
    path: Path
    has_same_seed: bool = False
    is_paired: bool = False
    """It is the baseline's trial whose seed and replies the failing one took."""


def conduct_at(path: Path) -> Conduct:
    return Conduct.of(Bundle(path))


def beside_passes(
    bundle: Bundle, passes: Sequence[Pass], blame: BlameView | None, read: Callable[[Path], Conduct]
) -> dict[str, Any] | None:
    """The best pass to look at comes first."""
    failing, known = Conduct.of(bundle), {}
    for each in passes:
        with suppress(BundleError):
            known[read(each.path)] = each
    if not known:
        return None
    best = next((each for each in known if known[each].is_paired), None) or closest(failing, list(known))
    slip, (title, *evidence) = _finding(bundle, failing, list(known)[:PASSES_COMPARED], best, blame)
    return {
        "title": title,
        "evidence": evidence,
        "passes": [_lined_up(each, known[each], failing, slip) for each in sorted(known, key=lambda e: e is not best)],
    }


def _finding(
    bundle: Bundle, failing: Conduct, passes: Sequence[Conduct], best: Conduct, blame: BlameView | None
) -> tuple[Slip | None, list[str]]:
    """The step to mark, then a title and its evidence. What was found by experiment comes before what is inferred."""
    if blame and blame.is_decided:
        call = failing.calls[blame.call - 1] if blame.call else None
        return Slip(call.index, call.tool, False, "", "") if call else None, blame.findings[:1]
    if bundle.result.reuse and bundle.result.reuse.cause:
        return None, ["It failed on the replies that passed before, so the cause is in the code"]
    if slip := find_slip(failing, passes):
        return slip, [slip.title, slip.evidence]
    if (cause := stored_cause(bundle)) and cause.ended_early:
        return None, ["The failing trial ended early", "No call before that can be blamed."]
    if all(pair.relation == "same" for pair in aligned(best, failing)):
        return None, ["Both trials made the same calls", "Compare their answers and their changes."]
    return None, ["No step can be blamed from these trials alone", "Passes may differ as much from each other."]


def _lined_up(passing: Conduct, where: Pass, failing: Conduct, slip: Slip | None) -> dict[str, Any]:
    """A row is the two calls' numbers, how they relate, and whether it is the one that went wrong."""
    pairs = list(aligned(passing, failing))
    marked = None
    if slip and not slip.is_left_out:
        marked = next(at for at, pair in enumerate(pairs) if pair.failing == slip.at)
    elif slip:
        marked = max((at + 1 for at, pair in enumerate(pairs) if pair.failing == slip.at - 1), default=0)
        alone = (at for at in range(marked, len(pairs)) if pairs[at].failing is None)
        after = max((at for at, pair in enumerate(pairs) if pair.failing == slip.at), default=len(pairs))
        found = [at for at in alone if at < after and passing.calls[pairs[at].passing or 0].tool == slip.tool]
        if found:
            marked = found[0]
        else:  # This pass had no need of the call there.
            pairs.insert(marked, Pair(None, None, "differs"))
    numbers = [[None if index is None else index + 1 for index in pair[:2]] for pair in pairs]
    about = f"The two had {'the same task' if passing.inputs == failing.inputs else 'different inputs'}."
    return {
        "name": where.name,
        "about": "The failing trial took the seed and the replies of this pass." if where.is_paired else about,
        "rows": [[*own, pair.relation] for own, pair in zip(numbers, pairs, strict=True)],
        "marked": marked,
    }
