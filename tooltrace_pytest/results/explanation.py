"""Why trials did not pass, told from their bundles."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.python_tasks import TEST_PASSED
from tooltrace_pytest.api.results import ScoredAssertion
from tooltrace_pytest.api.text import clip, counted, one_line, printable
from tooltrace_pytest.api.traces import RecordedCall, recorded_calls
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.causes import Cause, commonest_first, failure_of_test, stored_cause

MAX_BUNDLES_READ = 100
"""Of a task's failures, for `explain`."""
_LAST_CALLS = 5
_DIFF_LINES = 30
_WIDTH = 160


def explain(bundles: Sequence[Bundle]) -> str:
    explanation = Explanation()
    try:
        for bundle in bundles:
            explanation.add(bundle)
    except BundleError as error:
        return str(error)
    return str(explanation)


class Explanation:
    """Of one task's trials: each cause with its count, then the details of the commonest, and of the first error.

    It holds no bundle, so it can be given any number.
    """

    def __init__(self) -> None:
        self._causes: list[tuple[Cause, int | None]] = []
        self._first_of_kind: dict[str, tuple[list[str], str]] = {}
        """What pytest said, and the trial."""
        self._misses: dict[str, ScoredAssertion] = {}
        self._times_missed: Counter[str] = Counter()
        self._first_error = ""
        self._is_test = False

    def add(self, bundle: Bundle) -> None:
        if bundle.result.outcome == "errored":
            self._first_error = self._first_error or "\n".join(_describe_trial(bundle))
        elif cause := stored_cause(bundle):
            self._causes.append((cause, bundle.result.trial))
            if cause.kind not in self._first_of_kind:
                self._first_of_kind[cause.kind] = list(_test_failure(bundle)), "\n".join(_describe_trial(bundle))
            for missed in (each for each in bundle.scoring.each_assertion() if each.score != 1):
                self._misses.setdefault(missed.key, missed)
                self._times_missed[missed.key] += 1
                self._is_test |= missed.type == TEST_PASSED

    def __str__(self) -> str:
        kinds = commonest_first(self._causes)
        of_pytest, trial = self._first_of_kind[kinds[0][0].kind] if kinds else ([], "")
        # The list of missed assertions has every other cause.
        is_listed = len(self._causes) > 1 and (self._is_test or any(cause.ended_early for cause, _ in kinds))
        lines = [cause_line(cause, len(own), own[0]) for cause, own in kinds if is_listed]
        lines += of_pytest if self._is_test else self._missed_assertions()
        return printable("\n\n".join(filter(None, ["\n".join(lines).strip("\n"), trial, self._first_error])))

    def _missed_assertions(self) -> Iterator[str]:
        failed = len(self._causes)
        for key, missed in self._misses.items():
            first, *rest = describe_assertion(missed)
            yield f"missed: {first}" + f", in {self._times_missed[key]} of {failed} failed trials" * (failed > 1)
            yield from rest


def commonest_failure(failed: Sequence[Bundle]) -> Bundle:
    return commonest_first((stored_cause(bundle), bundle) for bundle in failed)[0][1][0]


def cause_line(cause: Cause, trials: int, example: int | None) -> str:
    which = "" if example is None else f", such as trial {example}"
    return one_line(f"{counted(trials, 'trial')}{which}: {cause.text}", 2 * _WIDTH)


def _test_failure(bundle: Bundle) -> Iterator[str]:
    if failure := failure_of_test(bundle.events):
        yield f"\n{failure.get('traceback')}"
    for event in bundle.events:
        if event.type == "test_output":
            yield f"\n{event.payload.get('stream')}:"
            yield indent(clip(str(event.payload.get("text")).rstrip(), 4000), "  ")


def describe_assertion(assertion: ScoredAssertion) -> Iterator[str]:
    named_by_type = not assertion.type or assertion.key.startswith(f"{assertion.type}#")
    yield one_line(assertion.key, _WIDTH) + ("" if named_by_type else f" ({assertion.type})")
    lines = {"expected": assertion.expected, "found": assertion.found}
    if assertion.expected is None or assertion.found is None:
        lines = {
            "detail": assertion.detail or ("not scored" if assertion.score is None else f"scored {assertion.score:g}"),
            **lines,
        }
    for label, text in lines.items():
        if text is not None:
            yield f"  {label + ':':<10}" + indent(clip(text, 1200), " " * 12).lstrip()


def _describe_trial(bundle: Bundle) -> Iterator[str]:
    result = bundle.result
    name = result.run_id if result.trial is None else f"trial {result.trial}"
    if result.outcome == "errored" and result.fault:
        yield f"{name} errored, so it was not measured. Fault of the {result.fault.party}:"
        yield indent(result.fault.evidence, "  ")
    else:
        stop = f"; ended by {result.finish_reason}: {result.finish_detail}" if result.finish_detail else ""
        yield f"{name} failed ({result.failure_reason}){stop}"
        if (calls := recorded_calls(bundle.events)) or not failure_of_test(bundle.events):
            yield from describe_conduct(calls, result.final_output)
        if result.anomalies:
            yield f"anomalies: {', '.join(result.anomalies)}"
        if bundle.diff or not failure_of_test(bundle.events):
            yield from describe_diff(bundle.diff)
    yield f"bundle: {bundle.shown_path}"


def describe_conduct(calls: Sequence[RecordedCall], answer: str | None) -> Iterator[str]:
    yield f"last calls ({min(len(calls), _LAST_CALLS)} of {len(calls)}):" if calls else "no tool calls"
    yield from (f"  {describe_call(call)}" for call in calls[-_LAST_CALLS:])
    for call in [call for call in calls if call.data.get("traceback")][-1:]:
        yield f"{one_line(call.tool, _WIDTH)} raised:"
        yield indent(str(call.data["traceback"]).rstrip(), "  ")
    if answer:
        yield f"answer: {one_line(answer, 2 * _WIDTH)}"


def describe_diff(diff: str) -> Iterator[str]:
    lines = diff.splitlines()
    yield "diff:" if lines else "no file changed"
    yield from (f"  {clip(line, _WIDTH)}" for line in lines[:_DIFF_LINES])
    if len(lines) > _DIFF_LINES:
        yield f"  … {len(lines) - _DIFF_LINES:,} more lines"


def describe_arguments(args: dict[str, Any]) -> str:
    return ", ".join(f"{key}={clip(json.dumps(value, ensure_ascii=False), 60)}" for key, value in args.items())


def describe_call(call: RecordedCall) -> str:
    arguments = describe_arguments(call.args)
    outcome = f"ok: {call.output}" if call.status == "ok" else f"{call.status}: {call.error}"
    outcome = f"mocked, {outcome}" if call.data.get("mocked") else outcome
    return f"{one_line(f'{call.tool}({arguments})', _WIDTH)} -> {one_line(outcome, _WIDTH // 2)}"
