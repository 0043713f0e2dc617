"""What a process that runs trials needs: its loop, folders, registries and agents."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.api.agents import Agent
from tooltrace_pytest.api.errors import AgentError, MissingKey, ToolTraceError
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxFactory, SandboxSetup
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.host.limits import allow_open_files
from tooltrace_pytest.host.scratch import Scratch, ScratchSpace
from tooltrace_pytest.pytest_plugin.activation import file_watch
from tooltrace_pytest.pytest_plugin.bundle_store import BundleStore, RemoteBundleStore
from tooltrace_pytest.pytest_plugin.code_plugin import CodePlugin
from tooltrace_pytest.pytest_plugin.coordinator import fatal
from tooltrace_pytest.pytest_plugin.coordinator_client import CoordinatorClient
from tooltrace_pytest.pytest_plugin.discovery import ids_in, is_in_packs, is_yaml
from tooltrace_pytest.pytest_plugin.entry_points import EntryPointBridge
from tooltrace_pytest.pytest_plugin.launch import given_plugin
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.pytest_plugin.task_item import SCRIPTED
from tooltrace_pytest.pytest_plugin.trial_filter import TrialFilter
from tooltrace_pytest.results.bundles.configs import learn_secrets, stored_config
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.trial.agents import accepts, as_agent, refusal
from tooltrace_pytest.trial.job import JobFactory, SweepContext
from tooltrace_pytest.trial.loop import TrialLoop
from tooltrace_pytest.trial.plugins.capabilities import require_usage
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.user_code import user_code

HOOK_SECONDS = 60.0
"""For `trial_finished`, and for an agent's `aclose`."""
AgentFactory = Callable[[str, Mapping[str, Any]], object]


@dataclass(eq=False)
class GivenSettings:
    """A plugin for a pytest that runs one trial of another's sweep, and so needs no coordinator."""

    settings: Settings
    scratch: Path


class Worker:
    """One for each pytest process that runs trials."""

    def __init__(self, config: pytest.Config, coordinator: CoordinatorClient) -> None:
        self.coordinator = coordinator
        self.settings = coordinator.settings
        self.redactor = self.settings.redactor()
        self.trial_filter = given_plugin(config, TrialFilter) or TrialFilter()
        self.task_files: dict[tuple[str, bool], Path] = {}
        """Each task's file, by its id and whether it is installed."""
        self.bridge = EntryPointBridge(self.settings.trusted, config.rootpath)
        self.file_watch = file_watch(config)
        self.code = CodePlugin(config, self.settings, self.file_watch)
        self.refused = False
        self.current_registry: Registry | None = None
        self._config = config
        self._registries: dict[object, Registry] = {}
        self._configs: dict[str, list[object]] = {}
        self._cleanup = ExitStack()
        config.add_cleanup(self._cleanup.close)

    @cached_property
    def loop(self) -> TrialLoop:
        loop = TrialLoop()
        self._cleanup.callback(loop.close)
        return loop

    @cached_property
    def _scratch(self) -> ScratchSpace:
        if given := given_plugin(self._config, GivenSettings):
            return ScratchSpace(given.scratch, given.scratch)
        return self._cleanup.enter_context(closing(Scratch()))

    @cached_property
    def bundles(self) -> BundleStore:
        return (
            RemoteBundleStore(self.coordinator, self._scratch.new_folder())
            if self.coordinator.is_remote
            else BundleStore(self.coordinator)
        )

    @cached_property
    def sweep(self) -> SweepContext:
        settings = self.settings
        return SweepContext(
            sweep_id=settings.sweep_id,
            seed=settings.seed,
            out=self.bundles.folder,
            scratch=self._scratch,
            redactor=self.redactor,
            image=settings.image,
            private_paths=(self._config.rootpath, settings.out, *{file.parent for file in self.task_files.values()}),
            max_tokens=settings.max_tokens,
            max_cost=settings.max_cost,
            meter=self.coordinator if settings.budget and not settings.replayed else None,
            judge_model=settings.judge_model,
            user_model=settings.user_model,
            record=settings.record,
            reuse=settings.reuse,
            skip_waits=settings.skip_waits,
            varies=settings.varies,
            root=self._config.rootpath,
            sandbox=settings.sandbox,
            run_code=settings.run_code,
            allow_network=settings.allow_network,
            public_keys=settings.public_keys,
        )

    def release(self) -> None:
        self._cleanup.close()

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
        learn_secrets(self.redactor, config, self.settings.public_keys)
        if not callable(factory) or not accepts(factory, 2):
            raise AgentError("the tooltrace_agent fixture must return a factory: lambda name, config: my_agent")
        agent = as_agent(name, factory(name, config), config)
        # A listed model names its own key.
        learn_secrets(self.redactor, getattr(agent, "config", None), self.settings.public_keys)
        require_usage(name, agent, self.settings.model_dump(include={"budget", "max_tokens", "max_cost"}))
        if not self.settings.replayed:
            with suppress(*[MissingKey] * self.settings.reuse):
                agent.check_ready()
        return agent

    def jobs(
        self,
        task: TaskDefinition,
        registry: Registry,
        name: str,
        agent: Agent,
        config: Mapping[str, Any],
        make_sandbox: SandboxFactory,
    ) -> JobFactory:
        file = self.task_files.get((task.id, False)) or self.task_files.get((task.id, True))
        if withheld := self.withheld_variables(task):
            self.coordinator.note(
                f"the task {task.id} did not get {one_line(', '.join(withheld), 200)} from your environment, "
                "since it is not this project's own; --tooltrace-allow-env grants a variable"
            )
        folder = file.parent if file else None
        jobs = JobFactory(self.sweep, task, registry, name, agent, config, make_sandbox, folder, withheld)
        self.code.use_code(code := user_code(jobs))
        jobs.has_user_code = bool(code)
        return jobs

    def withheld_variables(self, task: TaskDefinition) -> list[str]:
        """A task that is not the project's own gets only the variables that the user has granted."""
        asked = [name for name in task.metadata.env_allowlist if name not in self.settings.allow_env]
        if not asked:
            return []
        if file := self.task_files.get((task.id, False)):
            return [] if file.is_relative_to(self._config.rootpath) or is_in_packs(self._config, file) else asked
        packs = self._registry().packs.values()
        files = (file for pack in packs for file in pack.glob("*") if is_yaml(file))
        return asked if (task.id, True) in self.task_files or any(task.id in ids_in(file) for file in files) else []

    def variant_of(self, config: Mapping[str, Any]) -> str:
        """Stands for a config. It is made from what is stored, so configs that are stored alike are numbered."""
        stored = json.dumps(stored_config(config, self.redactor, self.settings.public_keys), sort_keys=True)
        alike = self._configs.setdefault(stored, [])
        if (whole := self.redactor.data(config)) not in alike:
            alike.append(whole)
        return hashlib.sha256(f"{stored}{alike.index(whole) or ''}".encode()).hexdigest()[:6]

    def reference_jobs(self, jobs: JobFactory) -> JobFactory:
        """The same task, with its reference solution as the agent."""
        return self.jobs(jobs.task, jobs.registry, SCRIPTED, self.named_agent(SCRIPTED, {}), {}, jobs.make_sandbox)

    def skip_reason(self, jobs: JobFactory) -> str | None:
        task, registry, agent = jobs.task, jobs.registry, jobs.agent
        if task.draft_needs:
            return f"a draft, which needs {task.draft_needs}"
        if reason := refusal(task, registry.scorers, agent):
            return reason
        if agent.scripted and self.settings.judge_model is None and registry.needs_judge(task):
            from tooltrace_pytest.trial.resources import NO_JUDGE

            return NO_JUDGE
        if task.user and task.user.instructions and not (agent.scripted or self.settings.user_model):
            return "its user is played by a model; choose one with --tooltrace-user-model"
        return None

    def recording_of(self, entry: Entry, index: int) -> Bundle | None:
        """In a replay, the bundle that this trial plays back."""
        if (plan := self.settings.replayed) is None:
            return None
        # Entries of the two sweeps differ in the sweep's id alone.
        prefix = entry.run_prefix.replace(self.settings.sweep_id, plan.sweep_id, 1)
        return self.bundles.recording(entry.model_copy(update={"run_prefix": prefix}).bundle_name(index))

    def make_room_for(self, trials: int) -> None:
        allow_open_files(min(trials, self.settings.concurrency))

    def refuse(self, error: ToolTraceError) -> None:
        """Stop the whole sweep, for an error that every trial would meet."""
        self.refused = True
        self.coordinator.stop(fatal(error, self.redactor.text(str(error))))


WORKER = pytest.StashKey[Worker]()
