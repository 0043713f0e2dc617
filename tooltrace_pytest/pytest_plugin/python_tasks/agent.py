"""One trial of a Python task. The test's set-up, body and teardown take the agent's place."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, cast

import pytest
from pydantic import ValidationError
from pydantic_core import to_json

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.errors import TrialOver, UsageError
from tooltrace_pytest.api.faults import FILE_KINDS, Perturbation
from tooltrace_pytest.api.python_tasks import TEST_PASSED, Verdict
from tooltrace_pytest.api.results import UsageMetadata
from tooltrace_pytest.api.text import clip, did_you_mean, first_problem
from tooltrace_pytest.api.tracing import traced_names
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.executors.base import ITEM_RUN, TrialSkipped
from tooltrace_pytest.pytest_plugin.executors.item_run import ItemRun, Phase, printed_in
from tooltrace_pytest.pytest_plugin.python_tasks.calls import CallList
from tooltrace_pytest.tasks.typos import Mention
from tooltrace_pytest.trial.bridge.unseen_status import guarded
from tooltrace_pytest.trial.clock import acting_clock
from tooltrace_pytest.trial.crashes import FixtureError
from tooltrace_pytest.trial.faults.injector import injector_of
from tooltrace_pytest.trial.frameworks import unsupported
from tooltrace_pytest.trial.grading.unseen_names import unseen_names
from tooltrace_pytest.trial.live_trial import LiveTrial
from tooltrace_pytest.trial.loop import call_plain
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tools.own_tools import CURE, Mock
from tooltrace_pytest.trial.tools.reach import unreached_faults, unreached_mocks

TRIAL = pytest.StashKey["TrialFixture"]()
"""In the item's stash while one of its trials runs."""
_MOST_CHARACTERS = 50_000


class TrialFixture:
    """Implements `TaskTrial`."""

    def __init__(self, live: LiveTrial) -> None:
        self.live = live
        self.has_read_calls = False
        self._mentions: list[Mention] = []

    def __getattr__(self, name: str) -> Any:
        if not hasattr(Trial, name):
            known = [
                each for each in (*dir(Trial), "calls", "usage", "fault", "judge", "mock", "score") if each[0] != "_"
            ]
            raise AttributeError(f"a trial has no {name!r}{did_you_mean(name, known)}")
        return getattr(self.live, name)

    def __repr__(self) -> str:
        return f"<trial {self.live.index}>"

    @property
    def calls(self) -> CallList:
        self.has_read_calls = True
        if self.live.capture:
            self.live.capture.catch_up()
        return CallList(guarded(self.live.observed.all_calls(), self._misused), self._mentions, self._misused)

    @property
    def usage(self) -> UsageMetadata:
        if self.live.capture:
            self.live.capture.catch_up()
        return self.live.recorder.usage()

    def fault(self, tool: str, kind: str, **params: Any) -> None:
        try:
            fault = Perturbation.model_validate({"kind": kind, "params": {**params, "tool": tool}})
        except ValidationError as failure:
            raise self._misused(f"trial.fault: {first_problem(failure.errors())}") from None
        for key in sorted(params.keys() - type(fault.params).model_fields.keys()):
            raise self._misused(f"trial.fault has no {key!r}{did_you_mean(key, type(fault.params).model_fields)}")
        if kind in FILE_KINDS or not fault.aims_at(tool):
            raise self._misused(f"trial.fault: {kind} cannot hit a call of {tool}")
        injector_of(self.live.context).faults.append(fault)

    def mock(self, tool: str, /, *replies: object) -> None:
        if not (isinstance(tool, str) and replies):
            raise self._misused('trial.mock takes a tool\'s name and a reply, such as trial.mock("refund", "Done.")')
        if unsupported and tool not in traced_names:  # The real tool would run.
            raise self._misused(f"trial.mock: {unsupported[0]}")
        self.live.steps.dispatcher.own_tools.mocks[tool] = Mock(replies)

    def judge(self, criterion: str, text: object = ...) -> Verdict:
        if not (isinstance(criterion, str) and criterion.strip()):
            raise self._misused(f"trial.judge takes a criterion as text, then what to judge; got {criterion!r}")
        if text is ...:
            work = self._record()
        else:
            work = {
                "text": text if isinstance(text, str) else "" if text is None else to_json(text, fallback=str).decode()
            }
        judgement = self.live.consult_judge(criterion, work)
        return Verdict(judgement.score == 1, judgement.reply or "")

    def _record(self) -> dict[str, Any]:
        from tooltrace_pytest.trial.grading.deciding_judge import whole_record

        live, cure = self.live, "give it the text, as in trial.judge(criterion, answer)"
        if live.capture:
            live.capture.catch_up()
            if live.capture.unseen_calls:
                raise self._misused(
                    f"trial.judge cannot see the whole trial, since {live.capture.unseen_calls}; {cure}"
                )
        unanswered = live.observed.all_calls()[len(live.recorder.calls) :]
        events = [*live.recorder.events, *(("", "tool_request", {"tool": c.tool, "args": c.args}) for c in unanswered)]
        if not (steps := whole_record("", events, None, "")["steps"]):
            raise self._misused(f"trial.judge has no call or reply of the agent's to look at; {cure}")
        return {"task": live.prompt, "steps": steps}

    def score(self, name: str, value: float) -> None:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (name and isinstance(name, str) and math.isfinite(number)):
            raise self._misused(f"trial.score takes a name and a finite number; got {name!r} and {value!r}")
        self.live.recorder.add("test_score", name=name, value=number)

    def unseen(self) -> str | None:
        """What the test relied on and we could not deliver, if there is anything."""
        live, capture = self.live, self.live.capture
        is_visible = traced_names or live.tool_specs or live.observed.all_calls() or (capture and capture.offered_tools)
        if self.has_read_calls and (escape := capture and capture.unseen_calls):
            return f"the test read trial.calls, and {escape}"
        # A model that was offered no tool may still have had its text run as calls.
        has_own_turns = len(live.recorder.turns) > (capture.turn_count if capture else 0)
        if self.has_read_calls and not (is_visible or has_own_turns):
            why = unsupported[0] if unsupported else f"none of the agent's tools can be seen; {CURE}"
            return f"the test read trial.calls, and {why}"
        for unseen in unseen_names(self._mentions, live):
            return f"a check on trial.calls names {unseen}"
        return next(unreached_faults(live), None)

    def _misused(self, message: str) -> TrialOver:
        """Not the agent's failure, and not for the test to catch."""
        self.live.steps.conclude(Ending("error", error=FixtureError(message)))
        return TrialOver()


class TestAsAgent(Agent):
    __test__ = False

    def __init__(self, item: pytest.Item, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self._item = item

    async def run(self, trial: Trial) -> None:
        live = cast(LiveTrial, trial)
        torn_down: Future[None] = Future()
        torn_down.set_running_or_notify_cancel()
        live.before_scoring.append(lambda: asyncio.wrap_future(torn_down))  # A limit may end the trial first.
        live.is_tracing = False

        def run_test() -> None:
            try:
                self._run_test(self._item.config.stash[ITEM_RUN], live)
            finally:
                torn_down.set_result(None)

        await call_plain(run_test)

    def _run_test(self, run: ItemRun, live: LiveTrial) -> None:
        item, subtests, body = self._item, list[pytest.TestReport](), None
        fixture = item.stash[TRIAL] = TrialFixture(live)
        acting_clock.set(None)  # Only the body may be interrupted, or fixtures would not be torn down.
        with internals.reports_diverted(item.config, subtests.append):
            with _in_fixtures(run):
                setup = run.phase(item, "setup")
            if not setup.error:
                run.report_stage("agent")
                live.is_tracing = True
                body = run.phase(item, "call", live.steps.clock)
                live.is_tracing = False
                live.steps.clock.check()
                failure = self._note_failure(live, body, subtests)
                if failure and run.start.may_debug and body.error and not isinstance(body.error, TrialOver):
                    run.debug(item, body)
            with _in_fixtures(run):
                teardown = run.phase(item, "teardown")
        for stream, text in printed_in(teardown.report):
            live.recorder.add("test_output", stream=stream, text=clip(text, _MOST_CHARACTERS))
        for phase in (setup, body):
            if phase and isinstance(phase.error, pytest.skip.Exception | pytest.xfail.Exception):
                run.send(TrialSkipped(phase.error.msg or "", isinstance(phase.error, pytest.xfail.Exception)))
                live.end("aborted")
        if isinstance(setup.error, UsageError):
            raise setup.error
        if not body or (teardown.error and not failure):
            broken = teardown if body else setup
            raise FixtureError(f"in {broken.report.when}:\n{broken.report.longreprtext}")
        has_crashed = body.error and not isinstance(body.error, AssertionError | pytest.fail.Exception)
        if not has_crashed and (unmocked := next(unreached_mocks(live), None)):  # It may be why the test failed.
            raise FixtureError(unmocked)
        if not failure and (unseen := fixture.unseen()):
            raise FixtureError(unseen)
        if not live.steps.is_over:
            live.context.state[TEST_PASSED] = failure or True
        if body.error and has_crashed:
            raise body.error

    def _note_failure(self, live: LiveTrial, body: Phase, subtests: Sequence[pytest.TestReport]) -> str | None:
        """pytest's own explanation, if the body or a subtest failed."""
        if isinstance(body.error, pytest.skip.Exception | pytest.xfail.Exception):
            return None
        # A plugin may fail a report with no exception. A strict xfail that passes is the item's matter.
        has_failed = body.error or (body.report.failed and not body.report.longreprtext.startswith("[XPASS"))
        if not (report := body.report if has_failed else next((each for each in subtests if each.failed), None)):
            return None
        crash = getattr(report.longrepr, "reprcrash", None)
        message = clip(crash.message if crash else report.longreprtext, _MOST_CHARACTERS)
        if isinstance(body.error, TrialOver):
            message = "the trial ended before the test did"
        live.recorder.add(
            "test_failure",
            message=message,
            place=crash and f"{_relative(crash.path, self._item)}:{crash.lineno}",
            traceback=clip(report.longreprtext, _MOST_CHARACTERS) + _judges_reason(live),
            is_expected=hasattr(report, "wasxfail"),
        )
        return message


def _judges_reason(live: LiveTrial) -> str:
    """pytest shortens what it shows of a verdict."""
    last = next((payload for _, kind, payload in reversed(live.recorder.events) if kind == "judgement"), None)
    if not last or last.get("score") != 0:
        return ""
    return f"\n\nThe criterion: {last['name']}\nThe judge said: {clip(last['reply'], 4000)}"


def _relative(path: str, item: pytest.Item) -> str:
    return path.removeprefix(f"{item.config.rootpath}/").rpartition("-packages/")[2]


@contextmanager
def _in_fixtures(run: ItemRun) -> Iterator[None]:
    """Their time is not the agent's, and nor is their crash."""
    run.report_stage("fixture")
    with run.watch.paused():
        run.expect_fixtures()
        yield
