"""`tooltrace shadow`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.builtin.scorers.json_values import canonical
from tooltrace_pytest.builtin.scorers.shapes import plain_argument
from tooltrace_pytest.commands.one_trial import run_one_trial
from tooltrace_pytest.extras.production.recordings import Recording, load_recording
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.explanation import describe_arguments

Kind = Literal["different_arguments", "different_tool", "only_recorded", "only_candidate"]
_CAVEAT = (
    "A divergence is a place to look, not a fault: the candidate may do better, and the recorded run met real "
    "systems with real state. Outcomes are not compared."
)
_MOST_SHOWN = 20


class Decision(BaseModel):
    call: int
    """Among the agent's own calls, counted from 1."""
    tool: str
    args: dict[str, Any]

    def __str__(self) -> str:
        return one_line(f"call {self.call}, {self.tool}({describe_arguments(self.args)})", 200)


class Divergence(BaseModel):
    kind: Kind
    recorded: Decision | None
    candidate: Decision | None
    arguments: list[str] = []
    """Those that differ."""


class Shadow(Answer):
    same_decisions: bool
    agreement: float | None
    """The calls that both made, over those of whichever made more. None when neither made any."""
    matched: int
    recorded_calls: int
    candidate_calls: int
    arguments_compared: bool
    divergences: list[Divergence]
    bundle: str | None = None
    """The candidate's, if it was run here."""
    warnings: list[str] = Field([], exclude=True)

    def lines(self) -> Iterator[str]:
        title = "the same decisions" if self.same_decisions else counted(len(self.divergences), "divergence")
        calls = f"{self.recorded_calls:,} recorded and {self.candidate_calls:,} candidate calls"
        yield f"{title}: {self.matched:,} in common, of {calls}"
        for each in self.divergences[:_MOST_SHOWN]:
            yield each.kind.replace("_", " ") + one_line(f" ({', '.join(each.arguments)})", 100) * bool(each.arguments)
            yield from (
                f"  {side + ':':<11}{call}" for side in ("recorded", "candidate") if (call := getattr(each, side))
            )
        if len(self.divergences) > _MOST_SHOWN:
            yield f"and {len(self.divergences) - _MOST_SHOWN:,} more"
        if not self.arguments_compared:
            yield "One trace does not hold its arguments, so only the tools were compared."
        if self.divergences:
            yield _CAVEAT
        if self.bundle:
            yield f"bundle: {self.bundle}"

    def notices(self) -> list[str]:
        return self.warnings


class _ComparedCall(NamedTuple):
    decision: Decision
    step: object
    args: dict[str, str]
    """Each value in a canonical form."""

    @property
    def key(self) -> tuple[str, ...]:
        return self.decision.tool, *(part for pair in sorted(self.args.items()) for part in pair)


def shadow(
    recorded: Path,
    candidate: Path | None = None,
    trace_id: str | None = None,
    candidate_id: str | None = None,
    **options: Option,
) -> Shadow:
    if (candidate and (options.get("task") or options.get("agent"))) or not (candidate or options.get("task")):
        raise UsageError("give either --candidate TRACE, or --task ID and --agent NAME to run one here")
    warnings: list[str] = []
    before = _with_all_calls(load_recording(recorded, trace_id, warnings), "the recorded run")
    if candidate:
        bundle, after = None, load_recording(candidate, candidate_id, warnings, "--candidate-id")
    else:
        bundle = _run_candidate(options, warnings)
        after = Recording(bundle.events)
    answer = compare_decisions(before, _with_all_calls(after, "the candidate"))
    answer.bundle, answer.warnings = bundle.shown_path if bundle else None, warnings
    return answer


def _with_all_calls(recording: Recording, name: str) -> Recording:
    if recording.lacks_calls:
        raise ToolTraceError(f"the trace of {name} does not hold all its tool calls, so its decisions are not known")
    return recording


def _run_candidate(options: Mapping[str, Option], warnings: list[str]) -> Bundle:
    entry, launch = run_one_trial(options)
    if entry.skipped:
        raise TaskError(f"{entry.task_id} cannot be run: {entry.skipped}")
    result = (bundle := Bundle(launch.out / entry.bundle_name(0))).result
    if result.success is None and not (result.fault and result.fault.party == "scorer"):
        raise ToolTraceError(f"the candidate's trial broke, so its decisions are not known: {result.failure_detail}")
    warnings += [*launch.warnings, *["a script was the candidate: no model was measured"] * result.scripted]
    return bundle


def compare_decisions(recorded: Recording, candidate: Recording) -> Shadow:
    has_args = all(known for each in (recorded, candidate) for _, known in each.decisions)
    old, new = _compared_calls(recorded, has_args), _compared_calls(candidate, has_args)
    new = _ordered_like(new, old)
    old = _ordered_like(old, new)
    same = SequenceMatcher(None, [each.key for each in old], [each.key for each in new], autojunk=False)
    divergences = [
        each
        for tag, start, end, new_start, new_end in same.get_opcodes()
        if tag != "equal"
        for each in _divergences(old[start:end], new[new_start:new_end])
    ]
    matched = sum(block.size for block in same.get_matching_blocks())
    return Shadow(
        same_decisions=not divergences,
        agreement=matched / max(len(old), len(new)) if old or new else None,
        matched=matched,
        recorded_calls=len(old),
        candidate_calls=len(new),
        arguments_compared=has_args,
        divergences=divergences,
    )


def _compared_calls(recording: Recording, has_args: bool) -> list[_ComparedCall]:
    return [
        _ComparedCall(
            Decision(call=number, tool=call.tool, args=call.args),
            call.step or object(),
            {name: canonical(plain_argument(name, value)) for name, value in call.args.items() if has_args},
        )
        for number, call in enumerate(recording.own_calls, 1)
    ]


def _ordered_like(calls: Sequence[_ComparedCall], others: Sequence[_ComparedCall]) -> list[_ComparedCall]:
    """The calls of one reply are one decision, so their order among themselves is no divergence."""
    places = {key: place for place, key in enumerate(_numbered_keys(others))}
    placed = [(places.get(key, len(places)), call) for key, call in zip(_numbered_keys(calls), calls, strict=True)]
    steps = groupby(placed, key=lambda pair: pair[1].step)
    return [call for _, step in steps for _, call in sorted(step, key=lambda pair: pair[0])]


def _numbered_keys(calls: Sequence[_ComparedCall]) -> Iterator[tuple[object, int]]:
    """Each call's key with its count so far, which tells equal calls apart."""
    seen: Counter[object] = Counter()
    for call in calls:
        seen[call.key] += 1
        yield call.key, seen[call.key]


def _divergences(old: Sequence[_ComparedCall], new: Sequence[_ComparedCall]) -> Iterator[Divergence]:
    """Within a stretch that differs, calls of the same tool are set side by side."""
    tools = SequenceMatcher(
        None, [each.decision.tool for each in old], [each.decision.tool for each in new], autojunk=False
    )
    for _, start, end, new_start, new_end in tools.get_opcodes():
        for was, now in zip_longest(old[start:end], new[new_start:new_end]):
            names: list[str] = []
            if not (was and now):
                kind: Kind = "only_recorded" if was else "only_candidate"
            elif was.decision.tool != now.decision.tool:
                kind = "different_tool"
            else:
                kind, names = "different_arguments", sorted({name for name, _ in was.args.items() ^ now.args.items()})
            yield Divergence(kind=kind, recorded=was and was.decision, candidate=now and now.decision, arguments=names)
