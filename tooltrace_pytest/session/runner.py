"""What a process that runs trials needs, and the way of one trial through it."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pluggy
import pytest

from tooltrace_pytest.analysis.figures import Figures
from tooltrace_pytest.analysis.sweep import Stop
from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.errors import AgentError, ToolTraceError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxSetup
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.bundles.plans import Entry
from tooltrace_pytest.bundles.store import Bundle
from tooltrace_pytest.engine.agents import accepts, as_agent, refusal
from tooltrace_pytest.engine.capabilities import require_usage
from tooltrace_pytest.engine.clock import LoopWatch, within
from tooltrace_pytest.engine.crashes import describe_crash
from tooltrace_pytest.engine.launch import given_plugin
from tooltrace_pytest.engine.loop import TrialLoop
from tooltrace_pytest.engine.plugins.entry_points import EntryPointBridge
from tooltrace_pytest.engine.registry import Registry
from tooltrace_pytest.engine.tools.toolset import Toolset
from tooltrace_pytest.engine.trial.attempt import Attempt
from tooltrace_pytest.engine.trial.jobs import Job, SweepContext
from tooltrace_pytest.engine.worker_share import Share
from tooltrace_pytest.host.limits import allow_open_files
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.session.link import Link
from tooltrace_pytest.session.shelves import RemoteShelf, Shelf

HOOK_SECONDS = 60.0
"""For `trial_finished`, and for an agent's `aclose`."""
AgentFactory = Callable[[str, Mapping[str, Any]], object]


class Runner:
    def __init__(self, config: pytest.Config, link: Link) -> None:
        self.link = link
        self.settings = link.settings
        self.redactor = self.settings.redactor()
        self.share = given_plugin(config, Share) or Share()
        self.task_files: dict[tuple[str, bool], Path] = {}
        """Each task's file, by its id and whether it is installed."""
        self.bridge = EntryPointBridge(self.settings.trusted, config.rootpath)
        self.refused = False
        self.current_registry: Registry | None = None
        self._config = config
        self._registries: dict[object, Registry] = {}
        self._holdings = ExitStack()
        config.add_cleanup(self._holdings.close)

    @cached_property
    def loop(self) -> TrialLoop:
        loop = TrialLoop()
        self._holdings.callback(loop.close)
        return loop

    @cached_property
    def _scratch(self) -> Scratch:
        return self._holdings.enter_context(closing(Scratch()))

    @cached_property
    def shelf(self) -> Shelf:
        return RemoteShelf(self.link, self._scratch.new_folder()) if self.link.is_remote else Shelf(self.link)

    @cached_property
    def sweep(self) -> SweepContext:
        settings = self.settings
        return SweepContext(
            sweep_id=settings.sweep_id,
            seed=settings.seed,
            out=self.shelf.folder,
            scratch=self._scratch,
            redactor=self.redactor,
            image=settings.image,
            private_paths=(self._config.rootpath, settings.out, *{file.parent for file in self.task_files.values()}),
            max_tokens=settings.max_tokens,
            max_cost=settings.max_cost,
            meter=self.link if settings.budget and not settings.replayed else None,
            judge_model=settings.judge_model,
            user_model=settings.user_model,
            record=settings.record,
        )

    def release(self) -> None:
        self._holdings.close()

    def registry_at(self, session: pytest.Session, folder: Path) -> Registry:
        """One registry for all folders that see the same conftests. A folder outside the project sees its root's."""
        if folder not in self._registries:
            root = self._config.rootpath
            folders = [folder] if folder.is_relative_to(root) else [root, folder]
            conftests = frozenset(
                each for start in folders for each in (start, *start.parents) if (each / "conftest.py").is_file()
            )
            if conftests not in self._registries:
                relays = [session.gethookproxy(each) for each in folders]
                self._registries[conftests] = Registry(self._config, relays, self.bridge, conftests)
            self._registries[folder] = self._registries[conftests]
        return self._registries[folder]

    def named_agent(self, name: str, config: Mapping[str, Any]) -> Agent:
        return as_agent(name, self._registry().agent(name), config)

    def named_sandbox(self, setup: SandboxSetup) -> Sandbox:
        return self._registry().make_sandbox(self.settings.sandbox, setup)

    def _registry(self) -> Registry:
        return self.current_registry or Registry(self._config, [self._config.hook], self.bridge)

    def make_agent(self, factory: AgentFactory, name: str, config: Mapping[str, Any]) -> Agent:
        self.redactor.learn_environment()  # A fixture may have just set a key.
        self.redactor.learn_config(config)
        if not callable(factory) or not accepts(factory, 2):
            raise AgentError("the tooltrace_agent fixture must return a factory: lambda name, config: my_agent")
        agent = as_agent(name, factory(name, config), config)
        self.redactor.learn_config(getattr(agent, "config", None))  # A listed model names its own key.
        require_usage(name, agent, self.settings.model_dump(include={"budget", "max_tokens", "max_cost"}))
        if not self.settings.replayed:
            agent.check_ready()
        return agent

    def toolset(self, task: TaskDefinition, registry: Registry, name: str, agent: Agent) -> Toolset:
        file = self.task_files.get((task.id, False)) or self.task_files.get((task.id, True))
        only_code, sandbox, folder = self.settings.run_code, self.settings.sandbox, file.parent if file else None
        return Toolset(task, registry, name, agent.provider, only_code=only_code, sandbox=sandbox, folder=folder)

    def skip_reason(self, task: TaskDefinition, registry: Registry, agent: Agent) -> str | None:
        if task.draft_needs:
            return f"a draft, which needs {task.draft_needs}"
        if reason := refusal(task, registry.scorers, agent):
            return reason
        if task.user and task.user.instructions and not (agent.scripted or self.settings.user_model):
            return "its user is played by a model; choose one with --tooltrace-user-model"
        return None

    def recording_of(self, entry: Entry, index: int) -> Bundle | None:
        """In a replay, the bundle that this trial plays back."""
        if (plan := self.settings.replayed) is None:
            return None
        # Entries of the two sweeps differ in the sweep's id alone.
        prefix = entry.run_prefix.replace(self.settings.sweep_id, plan.sweep_id, 1)
        return self.shelf.recording(entry.model_copy(update={"run_prefix": prefix}).bundle_name(index))

    def make_room_for(self, trials: int) -> None:
        allow_open_files(min(trials, self.settings.concurrency))

    def refuse(self, error: ToolTraceError) -> None:
        """Stop the whole sweep, for an error that every trial would meet."""
        self.refused = True
        self.link.stop_for(error, self.redactor.text(str(error)))

    async def run(self, job: Job, watch: LoopWatch, *, shares_agent: bool = True) -> tuple[Attempt, Figures] | None:
        """Wait for a place, run the trial and report it. None when the sweep stopped first."""
        ticket, figures, loop = self.link.new_ticket(), None, asyncio.get_running_loop()
        attempt: Attempt | None = None

        def abort(stop: Stop) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: attempt.abort(hurry=stop.reason != "budget") if attempt else None)

        self.link.on_stop.add(abort)
        try:
            if not await self.link.admit(ticket, job.entry.key, job.index):
                return None
            attempt = Attempt(job, watch)
            result = await attempt.run()
            figures = Figures.of(result)
            if shares_agent and (fatal := attempt.fatal):
                self.refuse(fatal)
            await self._announce(job, result)
            return attempt, figures
        finally:
            self.link.on_stop.discard(abort)
            if figures:
                self.shelf.hand_in(job.entry, job.index)
            self.link.send("finished", ticket, job.entry.key, job.index, figures)

    async def _announce(self, job: Job, result: EvalResult) -> None:
        async def tell(hook: pluggy.HookImpl) -> None:
            if inspect.isawaitable(pending := hook.function(*(result for _ in hook.argnames))):
                await pending

        for hook in job.prepared.registry.finish_hooks:
            try:
                await within(HOOK_SECONDS, partial(tell, hook))
            except (Exception, SystemExit) as error:
                note = f"pytest_tooltrace_trial_finished failed: {describe_crash(error)}"
                self.link.send("note", self.redactor.text(note))


RUNNER = pytest.StashKey[Runner]()
