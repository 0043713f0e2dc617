"""The plugin that feeds the `tooltrace.*` entry points, and whatever a register decorator marked, to the hooks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module, metadata
from itertools import accumulate
from pathlib import Path
from types import FunctionType, ModuleType

import pytest

from tooltrace_pytest.api.errors import PluginError
from tooltrace_pytest.api.plugins import MARK
from tooltrace_pytest.api.tools import Tool
from tooltrace_pytest.trial.crashes import describe_crash
from tooltrace_pytest.trial.plugins.sources import BUILT_IN, Absence, Part, Source, check_api_range, source_of_module
from tooltrace_pytest.trial.plugins.trust import Trust
from tooltrace_pytest.trial.plugins.validation import parts_of

BUILTIN_PLUGINS = (
    "tooltrace_pytest.builtin.agents",
    "tooltrace_pytest.builtin.programs",
    "tooltrace_pytest.builtin.tools",
    "tooltrace_pytest.builtin.scorers",
    "tooltrace_pytest.builtin.sandboxes",
    "tooltrace_pytest.builtin.library",
    "tooltrace_pytest.builtin.benchmarks",
    "tooltrace_pytest.trial.faults",
    "tooltrace_pytest.reports.reporters",
)
KINDS = {
    "tooltrace.agents": "agents",
    "tooltrace.tools": "tools",
    "tooltrace.scorers": "scorers",
    "tooltrace.sandboxes": "sandboxes",
    "tooltrace.reporters": "reporters",
    "tooltrace.task_packs": "packs",
    "tooltrace.models": "models",
}
_ONLY_A_MODULE = "it names a module in which no register decorator marks anything; write module:name"


def installed_entry_points() -> list[tuple[metadata.EntryPoint, metadata.Distribution]]:
    """Read from the manifests, importing nothing, in an order that every worker shares."""
    every = metadata.entry_points()
    groups = filter(_group_meant, every.groups)
    found = [(each, each.dist) for group in groups for each in every.select(group=group) if each.dist]
    return sorted(found, key=lambda pair: (pair[0].group, pair[0].name, pair[0].value))


class EntryPointBridge:
    """Loads what `trust` admits when it is made. One part that fails leaves the others standing."""

    def __init__(self, trust: Trust, root: Path) -> None:
        self.trust = trust
        self.failed: list[Absence] = []
        self.kept_out: list[Absence] = []
        self._root = root
        self._parts: dict[str, list[Part]] = {kind: [] for kind in KINDS.values()}
        self._taken: dict[tuple[str, str, int], list[tuple[str, object]]] = {}
        packages: dict[str, Source] = {}
        bare_modules: list[tuple[str, str, Source]] = []
        for entry, distribution in installed_entry_points():
            kind, name, version = KINDS[_group_meant(entry.group)], distribution.name, distribution.version
            source = Source(name, f"the entry point {entry.name} in {entry.group} of {name} {version}", version)
            if not trust.admits(name):
                self.kept_out.append(Absence(kind, entry.name, source, f"it needs --allow-plugin {name}"))
                continue
            with self._contained(kind, entry.name, source):
                thing = _load(entry)
                packages[entry.module.rpartition(".")[0] or entry.module] = source
                if kind == "packs" or not isinstance(thing, ModuleType):
                    self._take(kind, entry.name, thing, source)
                else:
                    bare_modules.append((kind, entry.name, source))
        marking: set[str] = set()
        for package, source in packages.items():
            for name in sorted(each for each in list(sys.modules) if f"{each}.".startswith(f"{package}.")):
                if self._take_marked(sys.modules[name], Source(source.name, f"a decorator in {name}", source.version)):
                    marking.add(source.name)
        self.failed += [Absence(*each, _ONLY_A_MODULE) for each in bare_modules if each[2].name not in marking]

    def why_absent(self, kind: str, name: str) -> str | None:
        """If an installed plugin offers it."""
        absent = (each for each in (*self.failed, *self.kept_out) if (each.kind, each.name) == (kind, name))
        return next(map(str, absent), None)

    def pytest_plugin_registered(self, plugin: object, plugin_name: str) -> None:
        """Also called for those that came before, and for each conftest as collection reaches it."""
        if isinstance(plugin, ModuleType) and not plugin.__name__.startswith("_pytest."):
            source = source_of_module(plugin_name, f"a decorator in {plugin_name}", self._root)
            if source.name != BUILT_IN:
                self._take_marked(plugin, source, Path(plugin_name).parent if Path(plugin_name).is_absolute() else None)

    def pytest_tooltrace_agents(self) -> list[Part]:
        return self._parts["agents"]

    def pytest_tooltrace_tools(self) -> list[Part]:
        return self._parts["tools"]

    def pytest_tooltrace_scorers(self) -> list[Part]:
        return self._parts["scorers"]

    def pytest_tooltrace_sandboxes(self) -> list[Part]:
        return self._parts["sandboxes"]

    def pytest_tooltrace_reporters(self) -> list[Part]:
        return self._parts["reporters"]

    def pytest_tooltrace_packs(self) -> list[Part]:
        return self._parts["packs"]

    def pytest_tooltrace_models(self) -> list[Part]:
        return self._parts["models"]

    def _take_marked(self, module: ModuleType, source: Source, folder: Path | None = None) -> bool:
        """Returns whether anything is marked."""
        is_marked = False
        for thing in list(vars(module).values()):
            if issubclass(type(thing), type | FunctionType | Tool):  # `isinstance` would wake a lazy proxy.
                for kind, name in vars(thing).get(MARK, ()):
                    is_marked = True
                    with self._contained(kind, name, source):
                        check_api_range(module)
                        self._take(kind, name, thing, source, folder)
        return is_marked

    def _take(self, kind: str, name: str, thing: object, source: Source, folder: Path | None = None) -> None:
        """Adapted once, so that one thing reached in two ways does not clash with itself."""
        if (key := (kind, name, id(thing))) not in self._taken:
            self._taken[key] = parts_of(kind, name, thing)
        self._parts[kind] += [Part(*each, source, folder) for each in self._taken[key]]

    @contextmanager
    def _contained(self, kind: str, name: str, source: Source) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit, pytest.skip.Exception) as error:
            reason = str(error) if isinstance(error, PluginError) else describe_crash(error)
            if isinstance(error, ModuleNotFoundError) and error.name == "tooltrace":
                reason += "; that is ToolTrace Bench's package, so import the same names from tooltrace_pytest"
            if not any((each.kind, each.name, each.reason) == (kind, name, reason) for each in self.failed):
                self.failed.append(Absence(kind, name, source, reason))


def _group_meant(group: str) -> str:
    """One of ours that it is or resembles, else nothing. A slip here would otherwise hide a plugin in silence."""
    prefix, _, word = group.partition(".")
    if prefix not in ("tooltrace", "tooltrace_pytest"):
        return ""
    close = get_close_matches(word, [each.partition(".")[2] for each in KINDS], n=1, cutoff=0.65)
    return f"tooltrace.{close[0]}" if close else ""


def _load(entry: metadata.EntryPoint) -> object:
    """Outermost package first, so that its range is checked before a module that needs another API is imported."""
    if entry.group not in KINDS:
        raise PluginError(f"there is no group {entry.group}; did you mean {_group_meant(entry.group)}?")
    for name in accumulate(entry.module.split("."), lambda package, part: f"{package}.{part}"):
        check_api_range(import_module(name))
    return entry.load()
