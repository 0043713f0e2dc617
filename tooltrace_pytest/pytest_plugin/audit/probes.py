"""A probe is a script that must pass or must fail. It runs as any trial does, but leaves no bundle."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.builtin.agents.scripted import ScriptedAgent, play_step
from tooltrace_pytest.trial.attempt import Attempt
from tooltrace_pytest.trial.bundling import TrialRecord
from tooltrace_pytest.trial.clock import LoopWatch
from tooltrace_pytest.trial.job import JobFactory, SweepContext
from tooltrace_pytest.trial.plugins.registry import Registry

AUDIT = "audit"
Kind = Literal["reference", "right", "wrong", "cheat", "mutant"]
Script = Sequence[Sequence[ToolCall]]
"""The calls of each step. Added calls share a step, so that step limits and user actions fall as before."""
StepObserver = Callable[[ToolContext], None]


@dataclass(frozen=True, slots=True)
class Probe:
    id: str
    kind: Kind
    does: str
    script: Script = ()
    answer: str | None = None
    fix: str = ""
    """What to do if it ends the wrong way."""
    may_be_the_solution: bool = True
    """If it passes and leaves what the reference leaves, it shows nothing and is not counted."""


def call(tool: str, /, **args: Any) -> ToolCall:
    return ToolCall(tool=tool, args=args)


class _ProbeAgent(Agent):
    scripted = True
    acts_through_tools = True

    def __init__(self, probe: Probe, observe: Callable[[], None]) -> None:
        super().__init__({})
        self._probe = probe
        self._observe = observe

    async def run(self, trial: Trial) -> str | None:
        self._observe()
        for calls in self._probe.script:
            try:
                await play_step(trial, calls)
            finally:  # A step that ends the trial raises.
                self._observe()
        return self._probe.answer


@dataclass(frozen=True, slots=True)
class ProbeContext:
    """What the probes of all tasks share."""

    sweep: SweepContext
    watch: LoopWatch
    make_sandbox: SandboxFactory
    slots: asyncio.Semaphore


class Prober:
    """Runs probes of one plain task."""

    def __init__(self, task: TaskDefinition, registry: Registry, context: ProbeContext) -> None:
        self.task = task
        self._context = context
        sweep = replace(context.sweep, sweep_id=AUDIT, run_code=False)
        jobs = JobFactory(sweep, task, registry, "scripted", ScriptedAgent({}), {}, context.make_sandbox)
        self._job = jobs.job()
        self.prepared, self.toolset = self._job.prepared, self._job.toolset

    async def play(self, probe: Probe, observer: StepObserver | None = None) -> TrialRecord:
        """`observer` is called before the first step and after each."""

        def observe() -> None:
            if observer and attempt.context:
                observer(attempt.context)

        async with self._context.slots:
            attempt = Attempt(replace(self._job, agent=_ProbeAgent(probe, observe)), self._context.watch)
            return await attempt.play()
