"""`tooltrace doctor`."""

import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from textwrap import wrap

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.plugins import CAPABILITIES
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.api.versions import API_VERSION, FRAMEWORK_VERSION
from tooltrace_pytest.commands.project.sandbox_health import SandboxHealth, try_sandboxes
from tooltrace_pytest.host.facts import machine_facts
from tooltrace_pytest.pytest_plugin.entry_points import KINDS, installed_entry_points
from tooltrace_pytest.pytest_plugin.launch import Option, open_registry
from tooltrace_pytest.trial.agents import as_agent
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.plugins.sources import BUILT_IN, Absence, Part

_PACKAGES = ("pytest", "pytest-xdist", "pydantic")
_SERVER = ("alembic", "fastapi", "prometheus-client", "sqlalchemy", "uvicorn")
EXTRAS = {
    "a2a": ("joserfc", "rfc8785"),
    "agentdojo": ("agentdojo",),
    "cluster": ("distributed",),
    "code": ("pydantic-monty",),
    "mcp": ("mcp",),
    "otlp": ("opentelemetry-proto",),
    "postgresql": (*_SERVER, "psycopg"),
    "prices": ("genai-prices",),
    "server": _SERVER,
    "xlsx": ("openpyxl",),
}


class Environment(BaseModel):
    framework_version: str = FRAMEWORK_VERSION
    api_version: str = API_VERSION
    python_version: str
    platform: str
    packages: dict[str, str]
    extras: dict[str, bool]
    git: bool


class Registered(BaseModel):
    name: str
    source: str
    version: str | None
    capabilities: list[str] | None = None
    """Of an agent or a model. None if it declares nothing."""
    deterministic: bool | None = None
    """Of a scorer. None if it declares nothing."""

    @property
    def declares(self) -> str:
        if self.deterministic is not None:
            return "deterministic" if self.deterministic else "non-deterministic"
        return ", ".join(self.capabilities or ())


class Skipped(BaseModel):
    kind: str
    name: str
    source: str
    version: str | None
    reason: str

    @classmethod
    def of(cls, absence: Absence) -> "Skipped":
        source = absence.source
        return cls(
            kind=absence.kind, name=absence.name, source=source.name, version=source.version, reason=absence.reason
        )


class InstalledPlugin(BaseModel):
    """What a distribution's manifest says. Nothing is imported or installed for it."""

    distribution: str
    version: str
    summary: str | None
    entry_points: dict[str, list[str]] = {}


class Doctor(Answer):
    ok: bool
    environment: Environment
    trust_profile: str
    registries: dict[str, list[Registered]]
    sandboxes: list[SandboxHealth]
    plugins: list[InstalledPlugin]
    failed: list[Skipped]
    kept_out: list[Skipped]
    problems: list[str]

    def lines(self) -> Iterator[str]:
        facts = self.environment
        yield f"tooltrace-pytest {facts.framework_version}, plugin API {facts.api_version}, trust {self.trust_profile}"
        yield f"Python {facts.python_version} on {facts.platform}"
        yield ", ".join(f"{name} {version}" for name, version in facts.packages.items())
        for title, wanted in (("extras", True), ("extras not installed", False)):
            if names := [name for name, present in facts.extras.items() if present == wanted]:
                yield f"{title}: {', '.join(names)}"
        if not facts.git:
            yield "git is not on PATH, so tasks that need it are skipped"
        for kind, members in self.registries.items():
            yield from _section(kind, _grouped(members) or [("none",)])
        yield from _section("sandboxes on this machine", [each.cells() for each in self.sandboxes])
        plugins = [(each.distribution, each.version, one_line(each.summary or "", 80)) for each in self.plugins]
        yield from _section("installed plugins", plugins or [("none",)])
        for title, skipped in (("kept out by the trust profile", self.kept_out), ("failed to load", self.failed)):
            rows = [(f"{each.kind}: {each.name}", each.source, one_line(each.reason, 400)) for each in skipped]
            yield from _section(title, rows)
        yield from _section("problems", [(each,) for each in self.problems])
        trouble = len(self.failed) + len(self.problems)
        yield f"\n{counted(trouble, 'problem')}." if trouble else "\nNo problems."

    def exit_code(self) -> int:
        return 0 if self.ok else 5


def doctor(options: Mapping[str, Option]) -> Doctor:
    return diagnose(open_registry(options))


def diagnose(registry: Registry) -> Doctor:
    registries: dict[str, list[Registered]] = {}
    problems: dict[str, None] = {}
    for kind in KINDS.values():
        try:
            registries[kind] = [_registered(kind, part, registry) for _, part in sorted(registry.parts(kind).items())]
        except ToolTraceError as error:
            problems[str(error)] = None
    if {"agents", "models"} <= registries.keys():
        problems |= dict.fromkeys(_unusable_models(registry))
    sandboxes = try_sandboxes(registry) if "sandboxes" in registries else []
    for each in sandboxes:
        # Few machines have all of ours, but a plugin's was installed to be used.
        if not each.works and (source := registry.parts("sandboxes")[each.name].source).name != BUILT_IN:
            problems[f"the sandbox {each.name} of {source} does not work: {one_line(each.detail, 400)}"] = None
    return Doctor(
        ok=not (problems or registry.failed),
        environment=_environment(),
        trust_profile=registry.trust.profile,
        registries=registries,
        sandboxes=sandboxes,
        plugins=_installed_plugins(),
        failed=list(map(Skipped.of, registry.failed)),
        kept_out=list(map(Skipped.of, registry.kept_out)),
        problems=list(problems),
    )


def _unusable_models(registry: Registry) -> Iterator[str]:
    """Making its agent checks a listing's config. That needs no key and sends nothing."""
    for name in sorted(registry.models.keys() & registry.agents.keys()):
        try:
            as_agent(name, registry.agents[name], {})
        except ToolTraceError as error:
            yield f"the model {name} of {registry.parts('models')[name].source}: {error}"


def _environment() -> Environment:
    return Environment(
        python_version=platform.python_version(),
        platform=machine_facts()["platform"],
        packages={name: metadata.version(name) for name in _PACKAGES},
        extras={
            extra: all(any(metadata.distributions(name=name)) for name in names) for extra, names in EXTRAS.items()
        },
        git=shutil.which("git") is not None,
    )


def _registered(kind: str, part: Part, registry: Registry) -> Registered:
    thing = registry.agents.get(part.name) if kind in ("agents", "models") else part.thing
    declared = getattr(thing, "capabilities", None) if kind in ("agents", "models") else None
    return Registered(
        name=part.name,
        source=part.source.name,
        version=part.source.version,
        capabilities=None if declared is None else [each for each in CAPABILITIES if each in declared],
        deterministic=getattr(thing, "deterministic", None) if kind == "scorers" else None,
    )


def _installed_plugins() -> list[InstalledPlugin]:
    """A distribution that has only a `pytest11` entry point is a plugin of ours if it requires us."""
    found: dict[str, InstalledPlugin] = {}
    entries = [(each, each.dist) for each in metadata.entry_points(group="pytest11") if each.dist]
    hooked = [pair for pair in entries if any(map(_is_ours, pair[1].requires or ())) and not _is_ours(pair[1].name)]
    for entry, owner in (*installed_entry_points(), *hooked):
        listed = InstalledPlugin(distribution=owner.name, version=owner.version, summary=owner.metadata["Summary"])
        found.setdefault(owner.name, listed).entry_points.setdefault(entry.group, []).append(entry.name)
    return [found[name] for name in sorted(found)]


def _is_ours(requirement: str) -> bool:
    return requirement.lower().replace("_", "-").startswith("tooltrace-pytest")


def _grouped(members: list[Registered]) -> list[tuple[str, ...]]:
    """One row for those that are alike, since most built-ins are."""
    groups: dict[tuple[str, str], list[str]] = {}
    for each in members:
        groups.setdefault((f"{each.source} {each.version or ''}".rstrip(), each.declares), []).append(each.name)
    return [
        (source if not number else "", line)
        for (source, declares), names in groups.items()
        for number, line in enumerate(
            wrap(", ".join(names) + f" ({declares})" * bool(declares), 90, break_on_hyphens=False)
        )
    ]


def _section(title: str, rows: Sequence[tuple[str, ...]]) -> list[str]:
    return [f"\n{title}", *(f"  {line}" for line in table(list(rows)))] if rows else []
