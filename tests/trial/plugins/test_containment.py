"""A plugin that raises, hangs or talks nonsense costs its own trial, and not the one beside it."""

import asyncio
import inspect
import sys
import threading
import time
from contextlib import suppress

import pytest

from tests.projects import ANSWER_IS_THERE, WRITE_ANSWER, task_data
from tooltrace_pytest import (
    Agent,
    AgentAdapter,
    CommandResult,
    Isolation,
    Sandbox,
    TaskError,
    ToolResult,
    non_deterministic,
)
from tooltrace_pytest.pytest_plugin import pool as runner
from tooltrace_pytest.pytest_plugin import task_runner as python_tests
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.testing import Example
from tooltrace_pytest.trial.agents import as_agent
from tooltrace_pytest.trial.clock import within
from tooltrace_pytest.trial.grading import scoring
from tooltrace_pytest.trial.plugins import sandboxes
from tooltrace_pytest.trial.prepared_task import PreparedTask

BRIEF = 0.05


@pytest.fixture
def ways():
    """Of going wrong. The threads that hang are let go afterwards."""
    over = threading.Event()

    def in_a_thread():
        over.wait()

    async def waiting():
        await asyncio.Event().wait()

    async def blocking_the_loop():
        while True:
            time.sleep(0.01)

    async def ignoring_cancellation():
        while not over.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    async def exiting():
        sys.exit(1)

    async def nonsense():
        return object()

    yield locals()
    over.set()


HANGS = ["in_a_thread", "waiting", "blocking_the_loop", "ignoring_cancellation"]


def as_async(way):
    async def run(*args, **kwargs):
        return await (way() if inspect.iscoroutinefunction(way) else asyncio.to_thread(way))

    return run


def beside_a_sound_one(harness, *calls, agent=None, **fields):
    """The result of the odd trial, once the sound one is seen to pass."""
    scripts = [{"scripted_script": [*calls, WRITE_ANSWER]}, {"scripted_script": [WRITE_ANSWER]}]
    tools = ["write_file", *(call["tool"] for call in calls)]
    tasks = [
        harness.task(id="a/odd", allowed_tools=tools, metadata=scripts[0], **fields),
        harness.task(metadata=scripts[1]),
    ]
    odd, sound = harness.run(agent or as_agent("scripted", harness.registry.agent("scripted"), {}), tasks)
    assert sound.result.outcome == "passed", sound.result.failure_detail
    return odd.result


@pytest.mark.parametrize("way", [*HANGS, "exiting", "nonsense"])
def test_a_scorer(harness_with, ways, way, monkeypatch):
    def hurried(seconds, work):  # Only this scorer, so that a loaded machine cannot time the sound one out.
        return within(BRIEF if way in HANGS and work.func.__self__.function is ways[way] else seconds, work)

    monkeypatch.setattr(scoring, "within", hurried)
    result = beside_a_sound_one(harness_with(scorers=lambda: {"odd": ways[way]}), assertions=[{"type": "odd"}])
    assert (result.outcome, result.fault.party) == ("errored", "scorer")
    assert ("took more than" in result.fault.evidence) == (way in HANGS)


@pytest.mark.parametrize("way", HANGS)
def test_a_tool_that_hangs(harness_with, ways, way):
    result = beside_a_sound_one(harness_with(tools=lambda: {"odd": ways[way]}), {"tool": "odd"}, timeout_seconds=BRIEF)
    assert (result.outcome, result.finish_reason) == ("failed", "timeout")


@pytest.mark.parametrize("answer", [object(), ToolResult(data={"odd": object(), "nan": float("nan")}), b"\xff"])
def test_a_tool_that_talks_nonsense(harness_with, answer):
    assert beside_a_sound_one(harness_with(tools=lambda: {"odd": lambda: answer}), {"tool": "odd"}).outcome == "passed"


@pytest.mark.parametrize("way", ["waiting", "blocking_the_loop", "exiting", "nonsense"])
def test_a_call_hook(harness_with, ways, way):
    harness = harness_with(call_tool=lambda context: ways[way]() if context.task.id == "a/odd" else None)
    result = beside_a_sound_one(harness, timeout_seconds=BRIEF if way in HANGS else 60)
    assert (result.finish_reason, result.fault.party) == (("timeout", "agent") if way in HANGS else ("error", "plugin"))


@pytest.mark.parametrize("way", [*HANGS, "exiting", "nonsense"])
def test_an_agent(harness_with, ways, way):
    class Odd(Agent):
        async def run(self, trial):
            if trial.task.id == "a/odd":
                return await as_async(ways[way])()
            return str(await trial.acall("write_file", **WRITE_ANSWER["args"]))

    result = beside_a_sound_one(harness_with(), agent=Odd({}), timeout_seconds=BRIEF if way in HANGS else 60)
    assert (result.outcome, result.finish_reason == "timeout") == ("failed", way in HANGS)


def test_a_step_agent_that_hangs(harness_with, ways):
    class Odd(AgentAdapter):
        def act(self, step, observations):
            ways["in_a_thread"]()

    harness = harness_with()
    assert (
        harness.run(as_agent("odd", Odd, {}), [harness.task(timeout_seconds=BRIEF)])[0].result.finish_reason
        == "timeout"
    )


class Sound(Sandbox):
    async def run(self, argv, **options):
        return CommandResult(0)

    async def stop(self): ...

    def isolation(self):
        return Isolation(sandbox="sound")


def spin(*args):
    while True:
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("method", "way", "evidence"),
    [
        *(("stop", way, "stop failed: TimeoutError") for way in HANGS),
        ("stop", "exiting", "stop failed: SystemExit"),
        ("run", "exiting", "run failed: SystemExit"),
        ("run", "nonsense", "run must return CommandResult"),
        ("isolation", lambda self: "none", "isolation must return Isolation"),
        ("isolation", spin, "isolation failed: TimeoutError"),
        ("__init__", spin, "cannot start: TimeoutError"),
    ],
)
def test_a_sandbox(harness_with, ways, monkeypatch, method, way, evidence):
    if "TimeoutError" in evidence:
        monkeypatch.setattr(sandboxes, "STOP_SECONDS", BRIEF)
    odd = type("odd", (Sound,), {method: way if callable(way) else as_async(ways[way])})
    result = beside_a_sound_one(
        harness_with(sandboxes=lambda: [odd]), {"tool": "shell", "args": {"command": "true"}}, sandbox="odd"
    )
    assert (result.outcome, result.fault.party) == ("errored", "sandbox")
    assert evidence in result.fault.evidence


def test_a_sandbox_whose_stop_raised_is_stopped_again(harness_with):
    stops = []

    class Busy(Sound):
        async def stop(self):
            stops.append(self)
            if len(stops) == 1:
                raise OSError("busy")

    harness_with(sandboxes=lambda: [Busy]).play(Example(calls=[("shell", {"command": "true"})]), sandbox="Busy")
    assert len(stops) == 2


def test_a_sandbox_whose_command_never_returns(harness_with, ways):
    harness = harness_with(sandboxes=lambda: [type("odd", (Sound,), {"run": as_async(ways["waiting"])})])
    played = harness.play(Example(calls=[("shell", {"command": "true"})]), sandbox="odd", timeout_seconds=BRIEF)
    assert played.result.finish_reason == "timeout"


@pytest.mark.parametrize("way", ["waiting", "blocking_the_loop", "exiting"])
def test_a_finish_hook(plug_in, run_tooltrace, ways, way, monkeypatch):
    monkeypatch.setattr(runner, "HOOK_SECONDS", BRIEF)
    plug_in(trial_finished=ways[way])
    assert run_tooltrace(task_data())[0].success


def test_an_agent_that_never_closes(run_tooltrace, ways, monkeypatch):
    class Clinging(Agent):
        aclose = as_async(ways["waiting"])

        async def run(self, trial):
            await trial.acall("write_file", **WRITE_ANSWER["args"])

    monkeypatch.setattr(python_tests, "HOOK_SECONDS", BRIEF)
    assert run_tooltrace(task_data(), Clinging)[0].success


@pytest.mark.parametrize(("answer", "score"), [(lambda: 0.25, 0.25), (lambda: 1 / 0, None)])
def test_a_scorer_that_is_not_deterministic_never_decides(harness_with, answer, score):
    harness = harness_with(scorers=lambda: {"taste": non_deterministic(answer)})
    result = beside_a_sound_one(harness, assertions=[{"type": "taste", "weight": 9}, ANSWER_IS_THERE])
    assert (result.outcome, result.score.total, list(result.score.components)) == ("passed", 1, ["file_contains#1"])
    assert [(each.name, each.score, bool(each.error)) for each in result.judgements] == [("taste#0", score, not score)]
    with pytest.raises(TaskError, match="nothing could decide"):
        PreparedTask(harness.task(assertions=[{"type": "taste"}]), harness.registry, Redactor())
