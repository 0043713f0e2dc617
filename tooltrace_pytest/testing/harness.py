"""The kits' base: running real trials outside a sweep, and failing with the rule that was broken."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn

import pytest

from tooltrace_pytest.api.agents import Agent, Trial
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.results import EvalResult, FinishState
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.api.traces import RecordedCall, ToolCall, recorded_calls
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.trial.attempt import Attempt
from tooltrace_pytest.trial.bundling import store
from tooltrace_pytest.trial.clock import InterruptingWatch, LoopWatch, within
from tooltrace_pytest.trial.job import Job, JobFactory, SweepContext
from tooltrace_pytest.trial.loop import TrialLoop
from tooltrace_pytest.trial.plugins.registry import Registry

_CLOSING_SECONDS = 30


def fail(message: str) -> NoReturn:
    raise pytest.fail.Exception(message, pytrace=False) from None


def expect(holds: object, rule: str) -> None:
    if not holds:
        fail(rule)


def expect_equal(found: object, wanted: object, rule: str) -> None:
    expect(found == wanted, f"{rule}\n  wanted: {wanted!r:.300}\n  found:  {found!r:.300}")


@dataclass(frozen=True)
class Example:
    """A trial for a scorer to judge."""

    files: Mapping[str, str] = field(default_factory=dict)
    """What the workspace starts with."""
    calls: Sequence[tuple[str, Mapping[str, Any]]] = ()
    """What the agent does: each a tool and its arguments."""
    answer: str | None = None
    finish_state: FinishState | None = None
    task: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the task, such as `state`."""


class ExampleAgent(Agent):
    scripted = acts_through_tools = True

    def __init__(self, example: Example) -> None:
        super().__init__({})
        self._example = example

    async def run(self, trial: Trial) -> str | None:
        for tool, args in self._example.calls:
            await trial.step([ToolCall(tool=tool, args=dict(args))])
        if self._example.finish_state:
            trial.finish(self._example.finish_state, self._example.answer)
        return self._example.answer


class KitTrial(NamedTuple):
    result: EvalResult
    bundle: Bundle

    @property
    def calls(self) -> list[RecordedCall]:
        return recorded_calls(self.bundle.events)

    @property
    def error(self) -> str | None:
        """What broke, if anything did."""
        result = self.result
        crash = result.finish_detail or "an error" if result.finish_reason == "error" else None
        return result.failure_detail if result.success is None else crash


class KitHarness:
    def __init__(self, registry: Registry, scratch: Scratch, loop: TrialLoop, out: Path) -> None:
        self.registry = registry
        self.scratch = scratch
        self.loop = loop
        self.out = out
        self._sweep = SweepContext("conformance", 0, out, scratch, Redactor())
        self._numbers = count()

    def task(self, **fields: Any) -> TaskDefinition:
        usual = {
            "id": "conformance/trial",
            "category": "conformance",
            "objective": "Write 42 to answer.txt.",
            "allowed_tools": ["read_file", "write_file"],
            "assertions": [{"type": "file_contains", "params": {"path": "answer.txt", "text": "42"}}],
        }
        return TaskDefinition.model_validate(usual | fields)

    def play(
        self, example: Example, *, agent: Agent | None = None, sandbox: str | None = None, **fields: Any
    ) -> KitTrial:
        tools = [tool for tool, _ in example.calls] or ["read_file"]
        task = self.task(**{"starting_workspace": example.files, "allowed_tools": tools, **fields, **example.task})
        return self.run(agent or ExampleAgent(example), [task], sandbox=sandbox)[0]

    def run(
        self, agent: Agent, tasks: Sequence[TaskDefinition], *, name: str = "scripted", sandbox: str | None = None
    ) -> list[KitTrial]:
        """All at once, as a sweep would."""

        async def played(job: Job, watch: LoopWatch) -> KitTrial:
            result, files = await Attempt(job, watch).run()
            store(self.out, job.request, result, files)
            return KitTrial(result, Bundle(Path(result.bundle_path or "")))

        async def together() -> list[KitTrial]:
            with InterruptingWatch(self.loop.loop) as watch:
                try:
                    return await asyncio.gather(*(played(job, watch) for job in jobs))
                finally:
                    await within(_CLOSING_SECONDS, agent.aclose)

        try:
            jobs = [self._job(agent, task, name, sandbox) for task in tasks]
        except ToolTraceError as error:
            fail(str(error))
        return self.loop.drive(together())

    def _job(self, agent: Agent, task: TaskDefinition, name: str, sandbox: str | None) -> Job:
        sweep = replace(self._sweep, sweep_id=f"conformance-{next(self._numbers)}", sandbox=sandbox)
        make_sandbox = partial(self.registry.make_sandbox, sandbox)
        return JobFactory(sweep, task, self.registry, name, agent, agent.config, make_sandbox).job()


class Kit:
    """Its fixtures are private too, so that they hide none of a plugin author's own."""

    name: str
    """The name under which the plugin is registered, by an entry point or a conftest."""
    _kind: ClassVar[str]

    @pytest.fixture
    def _harness(self, _tooltrace_registry: Registry, tmp_path: Path) -> Iterator[KitHarness]:
        (tmp_path / "results").mkdir()
        with closing(Scratch()) as scratch, closing(TrialLoop()) as loop, InterruptingWatch(loop.loop):
            yield KitHarness(_tooltrace_registry, scratch, loop, tmp_path / "results")

    def _registered(self, harness: KitHarness) -> Any:
        """The plugin, as the engine holds it."""
        expect(
            hasattr(self, "name"), f"{type(self).__name__} needs a `name`: the one that the plugin is registered under"
        )
        for attribute in ("task", "config", "params", "files"):
            given = getattr(self, attribute, {})
            expect(isinstance(given, Mapping), f"`{attribute}` of {type(self).__name__} must be a dict, not {given!r}")
        try:
            if self._kind == "packs" and self.name in harness.registry.python_packs:
                return harness.registry.python_pack(self.name)
            known = getattr(harness.registry, self._kind)
        except ToolTraceError as error:
            fail(str(error))
        if self.name not in known:
            hint = did_you_mean(self.name, known) or "; after adding an entry point, install the package again"
            fail(
                harness.registry.why_absent(self._kind, self.name)
                or f"{self.name!r} is not among the {self._kind}{hint}"
            )
        return known[self.name]
