"""What the hooks offer in one directory, by kind and name, and where each thing came from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, cast

import pluggy
from pydantic import BaseModel

from tooltrace_pytest.api.errors import AgentError, PluginError, SandboxError, TaskError, UsageError
from tooltrace_pytest.api.packs import Pack
from tooltrace_pytest.api.plugins import ModelInfo
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxSetup, sandbox_name
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.tasks import JUDGE, TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.trial.agents import import_agent, respelt
from tooltrace_pytest.trial.crashes import describe_crash
from tooltrace_pytest.trial.plugins.capabilities import agent_for
from tooltrace_pytest.trial.plugins.packs import PackReference, resolved
from tooltrace_pytest.trial.plugins.sandboxes import ProviderSandbox, is_provider, made_in_time
from tooltrace_pytest.trial.plugins.sources import BUILT_IN, Absence, Part, Source, check_api_range, source_of_module
from tooltrace_pytest.trial.plugins.trust import Trust
from tooltrace_pytest.trial.plugins.typed_functions import TypedFunction
from tooltrace_pytest.trial.plugins.validation import checked
from tooltrace_pytest.trial.tools.registered import RegisteredTool, adapt_tool


class EntryPoints(Protocol):
    """What became of the installed plugins' entry points."""

    trust: Trust
    failed: list[Absence]
    kept_out: list[Absence]

    def why_absent(self, kind: str, name: str) -> str | None: ...


class Registry:
    """Each of `relays` is pytest's hook relay for a directory, which leaves out other directories' conftests.

    `conftests` are the folders of those that it keeps, or None for all. `config` is pytest's, or None without pytest.
    """

    refuses_typos = True

    def __init__(
        self,
        config: Any,
        relays: Sequence[Any],
        entry_points: EntryPoints | None = None,
        conftests: Collection[Path] | None = None,
    ) -> None:
        self.trust = entry_points.trust if entry_points else Trust()
        self.failed: Sequence[Absence] = entry_points.failed if entry_points else ()
        self.kept_out: Sequence[Absence] = entry_points.kept_out if entry_points else ()
        self._entry_points = entry_points
        self._config = config
        self._root = config.rootpath if config else Path.cwd()
        self._relays = relays
        self._conftests = conftests
        self._parts: dict[str, dict[str, Part]] = {}

    @cached_property
    def agents(self) -> dict[str, Any]:
        """Listed models are among them."""
        offered = self._things("agents")
        for name, model in self.models.items():
            if name in offered:
                raise _clash(self.parts("agents")[name], self.parts("models")[name])
            if model.adapter in offered:
                offered[name] = agent_for(model, offered[model.adapter])
        return offered

    @cached_property
    def models(self) -> dict[str, ModelInfo]:
        return self._things("models")

    @cached_property
    def tools(self) -> dict[str, RegisteredTool]:
        return {name: adapt_tool(name, tool) for name, tool in self._things("tools").items()}

    @cached_property
    def scorers(self) -> dict[str, TypedFunction]:
        found = self._things("scorers").items()
        return {name: TypedFunction(f"the scorer {name!r}", scorer, ScoreContext) for name, scorer in found}

    @cached_property
    def sandboxes(self) -> dict[str, Any]:
        def local(setup: SandboxSetup) -> Any:
            return self.sandbox("local")(setup)

        found = self._things("sandboxes").items()
        return {
            name: partial(ProviderSandbox, name, each, local) if is_provider(each) else each for name, each in found
        }

    @cached_property
    def reporters(self) -> dict[str, Any]:
        return self._things("reporters")

    @cached_property
    def packs(self) -> dict[str, Path]:
        """Those that are folders."""
        return {name: pack for name, pack in self._things("packs").items() if name not in self.python_packs}

    @cached_property
    def python_packs(self) -> list[str]:
        return [name for name, pack in self._things("packs").items() if isinstance(pack, Pack | PackReference)]

    @cached_property
    def call_hooks(self) -> list[pluggy.HookImpl]:
        """In pluggy's calling order: wrappers first, and the latest plugin first."""
        return self._implementations("call_tool")[::-1]

    @cached_property
    def finish_hooks(self) -> list[pluggy.HookImpl]:
        return self._implementations("trial_finished")[::-1]

    @cached_property
    def hook_sources(self) -> list[tuple[str, Source]]:
        """Of the hooks that every trial meets."""
        names = ("call_tool", "trial_finished")
        return [(name, self._source(name, hook)) for name in names for hook in self._implementations(name)]

    def scorer_parameters(self, name: str) -> type[BaseModel]:
        return self.scorers[name].parameters

    def tool_parameters(self, name: str) -> type[BaseModel] | None:
        return self.tools[name].parameters if name in self.tools else None

    def tool_schema(self, name: str) -> Mapping[str, Any] | None:
        return self.tools[name].spec.parameters if name in self.tools else None

    def agent(self, name: str) -> object:
        if name in self.agents:
            return self.agents[name]
        if why := self.why_absent("agents", name) or self.why_absent("models", name):
            raise AgentError(why)
        if ":" in name and self.trust.is_guarded:
            raise AgentError(
                f"--trust {self.trust.profile} imports no module:callable such as {name!r}; "
                "offer the agent through an entry point, and name its distribution with --allow-plugin"
            )
        if ":" in name:
            return import_agent(name, self._root)
        choices = f"; use module:callable or one of {', '.join(self.agents)}"
        raise AgentError(f"unknown agent {name!r}{respelt(name) or did_you_mean(name, self.agents) or choices}")

    def python_pack(self, name: str) -> Pack:
        pack = self.parts("packs")[name].thing
        return resolved(pack) if isinstance(pack, PackReference) else cast("Pack", pack)

    def pack_of(self, task: TaskDefinition) -> Pack | None:
        """The one that makes the task's environment."""
        if (name := task.environment) and name not in self.python_packs:
            hint = did_you_mean(name, self.python_packs)
            raise TaskError(f"{task.id}: {self.why_absent('packs', name) or f'unknown environment {name!r}{hint}'}")
        return self.python_pack(name) if name else None

    def sandbox(self, name: str) -> Any:
        if name not in self.sandboxes:
            hint = did_you_mean(name, self.sandboxes) or f"; use one of {', '.join(self.sandboxes)}"
            raise UsageError(self.why_absent("sandboxes", name) or f"unknown sandbox {name!r}{hint}")
        return self.sandboxes[name]

    def make_sandbox(self, chosen: str | None, setup: SandboxSetup) -> Sandbox:
        """The sweep's choice, else the task's, else `auto`. Only the user can switch isolation off."""
        name = sandbox_name(chosen, setup.task.sandbox)
        if name != chosen and name not in self.sandboxes:
            raise SandboxError(f"the task asks for the unknown sandbox {name!r}{did_you_mean(name, self.sandboxes)}")
        if self.trust.is_isolated:
            return self._isolated_sandbox(name, setup, SandboxError if name != chosen else UsageError)
        sandbox = made_in_time(self.sandbox(name), setup)
        if name != chosen and not setup.scripted and (name == "local" or isinstance(sandbox, ProviderSandbox)):
            raise SandboxError(f"the task asks for no isolation; allow that with --tooltrace-sandbox {name}")
        return sandbox

    def parts(self, kind: str) -> dict[str, Part]:
        """`kind` is the last word of a registration hook."""
        if kind not in self._parts:
            offered: dict[str, Part] = {}
            found: dict[str, Part] = {}
            withholding = self._implementations("withhold")
            for hook in self._implementations(kind):
                for part in self._offered_by(kind, hook):
                    facts = {"kind": kind, "name": part.name, "source": part.source.name}
                    if any(self._call("withhold", each, facts) for each in withholding):
                        continue
                    if kind == "scorers" and part.name == JUDGE in offered:  # A project may well have its own.
                        if part.source.name == BUILT_IN:
                            continue
                        if offered[JUDGE].source.name == BUILT_IN:
                            del offered[JUDGE]
                    if part.name in offered and isinstance(part.thing, PackReference):
                        continue
                    if part.name in offered and isinstance(offered[part.name].thing, PackReference):
                        del offered[part.name]
                    if (first := offered.setdefault(part.name, part)).thing != part.thing:
                        raise _clash(first, part)
                    if first is part:
                        is_sound = part.source.name == BUILT_IN or hook.plugin is self._entry_points
                        found[part.name] = part if is_sound else _checked(kind, part)
            self._parts[kind] = found
        return self._parts[kind]

    def keeps_built_ins(self) -> bool:
        """Whether every built-in tool and scorer is offered as it is. They are imported only if there are others."""
        for kind in ("tools", "scorers"):
            ours = f"tooltrace_pytest.builtin.{kind}"
            others = [each for each in self._implementations(kind) if each.plugin_name != ours]
            if any(each.plugin is not self._entry_points or self._offered_by(kind, each) for each in others):
                try:
                    judge = self.parts(kind).get(JUDGE)
                except UsageError:
                    return False
                if kind == "scorers" and judge and judge.source.name != BUILT_IN:
                    return False
        return not self._implementations("withhold")

    def needs_judge(self, task: TaskDefinition) -> bool:
        """Whether a model's verdict decides its trials."""
        part = self.parts("scorers").get(JUDGE)
        return any(each.type == JUDGE for each in task.assertions) and bool(part and part.source.name == BUILT_IN)

    def why_absent(self, kind: str, name: str) -> str | None:
        return self._entry_points.why_absent(kind, name) if self._entry_points else None

    def _isolated_sandbox(self, name: str, setup: SandboxSetup, error: type[Exception]) -> Sandbox:
        if setup.network:
            raise UsageError("the agent asks for the network, which --trust isolated withholds")
        if reason := self.trust.refusal_of_variables(setup.task):  # For what is not collected, such as a rescoring.
            raise SandboxError(f"{setup.task.id}: {reason}")
        sandbox = made_in_time(self.sandbox(name), replace(setup, scripted=False))  # A script too must be isolated.
        if not getattr(sandbox, "cuts_network", False):
            raise error(f"--trust isolated needs a sandbox with no network, and {name} does not declare cuts_network")
        return sandbox

    def _things(self, kind: str) -> dict[str, Any]:
        return {name: part.thing for name, part in self.parts(kind).items()}

    def _implementations(self, hook: str) -> list[pluggy.HookImpl]:
        callers = filter(None, (getattr(relay, f"pytest_tooltrace_{hook}", None) for relay in self._relays))
        found = list(dict.fromkeys(each for caller in callers for each in caller.get_hookimpls()))
        for each in found:
            try:
                check_api_range(each.plugin)
            except PluginError as error:
                raise UsageError(f"refused {self._source(hook, each)}: {error}") from None
        return found

    def _offered_by(self, kind: str, hook: pluggy.HookImpl) -> Iterable[Part]:
        source, offered = self._source(kind, hook), self._call(kind, hook, {"config": self._config})
        if isinstance(offered, Mapping):
            return [Part(name, thing, source) for name, thing in offered.items()]
        if offered is not None and not isinstance(offered, list):
            raise UsageError(f"{source.place} must return a list or a mapping, not {type(offered).__name__}")
        parts = [each if isinstance(each, Part) else _named(each, source) for each in offered or ()]
        return [each for each in parts if not each.folder or self._conftests is None or each.folder in self._conftests]

    def _call(self, name: str, hook: pluggy.HookImpl, arguments: Mapping[str, object]) -> object:
        try:
            answer = hook.function(*(arguments[each] for each in hook.argnames))
            return list(answer) if isinstance(answer, Iterable) and not isinstance(answer, Mapping | str) else answer
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self._source(name, hook).place} failed: {describe_crash(error)}") from error

    def _source(self, name: str, hook: pluggy.HookImpl) -> Source:
        place = f"pytest_tooltrace_{name} in {hook.plugin_name}"
        for plugin, distribution in self._config.pluginmanager.list_plugin_distinfo() if self._config else ():
            if plugin is hook.plugin:
                return Source(distribution.project_name, place, distribution.version)
        return source_of_module(hook.plugin_name, place, self._root)


def _named(thing: object, source: Source) -> Part:
    name = thing.id if isinstance(thing, ModelInfo) else getattr(thing, "name", None) or getattr(thing, "__name__", "")
    if not name or name == "<lambda>":
        raise UsageError(f"{source.place} offers {thing!r}, which has no name; return a mapping instead")
    return Part(name, thing, source)


def _checked(kind: str, part: Part) -> Part:
    """What a hook offers is held to the same shapes as what an entry point does."""
    try:
        return replace(part, thing=checked(kind, part.name, part.thing))
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, PluginError) else describe_crash(error)
        raise UsageError(f"{part.source.place} offers {part.name!r}, which cannot be used: {reason}") from error


def _clash(one: Part, other: Part) -> UsageError:
    return UsageError(
        f"{one.name!r} is offered by both {one.source.place} and {other.source.place}; "
        "rename one, or leave it out with pytest_tooltrace_withhold"
    )
