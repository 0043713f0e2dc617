"""A sweep's settings: from the command line, else the sweep being resumed, else the ini file."""

import json
import re
import secrets
import shlex
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.results import TrustProfile
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.host import database_kinds
from tooltrace_pytest.pytest_plugin.discovery import (
    given_arguments,
    has_remote_workers,
    is_task_id,
    is_yaml,
    pack_roots,
)
from tooltrace_pytest.pytest_plugin.experiments import Experiment, Original
from tooltrace_pytest.pytest_plugin.ini_values import ini_text
from tooltrace_pytest.pytest_plugin.json_options import absolute, config_again, read_config, source_of
from tooltrace_pytest.pytest_plugin.launch import given_plugin
from tooltrace_pytest.pytest_plugin.matrix import keys_to_publish, read_matrix
from tooltrace_pytest.pytest_plugin.options import LIST_NAMES, NAMES
from tooltrace_pytest.results.bundles.cells import cells_of, config_for
from tooltrace_pytest.results.bundles.configs import BY_AGENT, changed_keys, learn_secrets, stored_config
from tooltrace_pytest.results.bundles.plans import (
    CONFIGS,
    CONFIRM_RUNS,
    COVERAGE_FLOOR,
    MAX_CONFIRM_RUNS,
    Conditions,
    Entry,
    GateRule,
    Plan,
    find_plan,
)
from tooltrace_pytest.results.bundles.project_code import named_files
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.rates import Rate
from tooltrace_pytest.trial.plugins.trust import Trust
from tooltrace_pytest.trial.tapes.matching import KINDS

MAX_RUNS = 100_000
_FILES = ("path", "report")


def _shard(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", value)
    if not found or int(found[1]) >= int(found[2]):
        raise ValueError("must be I/N with I from 0 to N-1, such as 0/3")
    return int(found[1]), int(found[2])


def _pattern(text: str) -> str:
    try:
        matches_nothing = re.fullmatch(text, "")
    except re.error as error:
        raise ValueError(f"{text!r} is no regular expression: {error}") from None
    if matches_nothing:
        raise ValueError(f"{text!r} matches an empty text")
    if re.fullmatch("[A-Za-z]+", text) and text not in KINDS:  # A fixed word cannot vary.
        raise ValueError(f"{text!r} is none of {', '.join(KINDS)}{did_you_mean(text.lower(), KINDS)}")
    return text


def _database_kind(text: str) -> str:
    if (kind := text.lower()) not in (kinds := database_kinds.KINDS):
        raise ValueError(f"{text!r} is none of {', '.join(kinds)}{did_you_mean(kind, kinds)}")
    return kind


Count = Annotated[int, Field(ge=1)]
Runs = Annotated[int, Field(ge=1, le=MAX_RUNS)]
Money = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """Settled once, on the controller, so that every worker has the same seed and sweep id."""

    sweep_id: str
    agent: list[str] = []
    agent_config: dict[str, Any] = {}
    matrix: dict[str, list[Any]] = {}
    public_keys: list[str] = []
    config_sources: dict[str, str] = {}
    allow_env: list[str] = []
    allow_network: bool = False
    runs: Runs = 1
    concurrency: Count = 8
    trial: Annotated[int, Field(ge=0, lt=MAX_RUNS)] | None = None
    executor: Literal["auto", "fresh", "shared"] = "auto"
    parallel_database: list[Annotated[str, AfterValidator(_database_kind)]] = []
    sandbox: str | None = None
    trust: TrustProfile = "permissive"
    allow_plugin: list[str] = []
    image: str | None = None
    root: Path
    out: Path
    cluster: str | None = None
    task: list[str] = []
    pack: list[str] = []
    path: list[Path] = []
    report: list[Path] = []
    limit: Count | None = None
    shuffle: bool = False
    seed: int
    shard: Annotated[tuple[int, int], BeforeValidator(_shard)] | None = None
    budget: Money | None = None
    max_tokens: Count | None = None
    max_cost: Money | None = None
    min_pass_rate: Rate | None = None
    min_success_rate: Rate | None = None
    baseline: str | None = None
    baseline_root: Path = Path()
    metrics: str | None = None
    require_conclusive: bool = False
    sequential: bool = False
    confirm_runs: Annotated[int, Field(ge=0, le=MAX_CONFIRM_RUNS)] = CONFIRM_RUNS
    coverage_floor: Rate = COVERAGE_FLOOR
    run_code: bool = False
    judge_model: dict[str, Any] | None = None
    user_model: dict[str, Any] | None = None
    record: bool = False
    reuse: bool = False
    skip_waits: bool = False
    reuse_from: str | None = None
    """The baseline whose recordings are followed. It stays when a single trial is run again without the gate."""
    varies: list[Annotated[str, AfterValidator(_pattern)]] = []
    replayed: Plan | None = None
    replay_from: Path = Path()
    resumed: Plan | None = None
    look_ahead: bool = True

    @property
    def agents(self) -> dict[str, str]:
        """What the `tooltrace_agent` factory is asked for, by the label under which its trials are counted."""
        return {each.partition("=")[0]: each.rpartition("=")[2] for each in self.agent}

    @cached_property
    def cells(self) -> dict[str, dict[str, Any]]:
        """Those of the matrix, by the name that each adds to an agent's label."""
        return cells_of(self.matrix)

    def config_of(self, label: str) -> dict[str, Any]:
        return config_for(label, self.agent_config, self.cells)

    @property
    def gate(self) -> GateRule | None:
        rule = self.model_dump(include=set(GateRule.model_fields))
        if self.cluster:  # Its batches are fixed before the first trial.
            rule["confirm_runs"] = 0
        return GateRule(**rule) if self.baseline else None

    @property
    def trusted(self) -> Trust:
        return Trust.of(self.trust, self.allow_plugin)

    @property
    def is_gated(self) -> bool:
        return self.min_success_rate is not None or bool(self.baseline)

    @property
    def in_rounds(self) -> bool:
        """Trial 1 of every item goes first, so that an early stop or a slow hour favours no task or agent."""
        return bool(self.budget or self.matrix) or (self.sequential and bool(self.baseline)) or len(self.agent) > 1

    def moved_to(self, root: Path) -> Self:
        """For a worker whose checkout of the project is at `root`."""

        def moved(path: Path) -> Path:
            return root / path.relative_to(self.root) if path.is_relative_to(self.root) else path

        return self.model_copy(update={"root": root, "out": moved(self.out), "path": list(map(moved, self.path))})

    def conditions(self, redactor: Redactor) -> Conditions:
        def stored(config: dict[str, Any] | None) -> Any:
            return config and stored_config(config, redactor, self.public_keys)

        return Conditions(
            agents=self.agent,
            agent_config=stored(self.agent_config),
            matrix=self.matrix,
            runs=self.runs,
            seed=self.seed,
            sandbox=self.sandbox,
            image=self.image,
            max_tokens=self.max_tokens,
            max_cost=self.max_cost,
            run_code=self.run_code,
            judge_model=stored(self.judge_model),
            user_model=stored(self.user_model),
            record=self.record,
            reuse=self.reuse,
            skip_waits=self.skip_waits,
            varies=self.varies,
            trial=self.trial,
            trust=self.trust,
            allow_plugin=self.allow_plugin,
            replay_of=self.replayed.sweep_id if self.replayed else None,
        )

    def redactor(self) -> Redactor:
        redactor = Redactor()
        for name in CONFIGS:
            learn_secrets(redactor, getattr(self, name), self.public_keys)
        return redactor


_SAFE_WHEN_NOT_ASKED = {"out", "concurrency", "sandbox", "image", "seed", "budget", "max_tokens", "max_cost"}
_FOR_AN_AUDIT = {
    "task",
    "pack",
    "path",
    "limit",
    "shuffle",
    "shard",
    "seed",
    "concurrency",
    "sandbox",
    "image",
    "executor",
}
_TRUST = {"trust", "allow_plugin", "allow_env", "allow_network", "public_keys"}


def read_settings(config: pytest.Config, *, asked: bool) -> Settings:
    """Unless tasks were asked for, the ini file's agent is ignored: a bare `pytest` must not spend."""
    names = NAMES if asked else _SAFE_WHEN_NOT_ASKED | _TRUST
    from_ini = _values({name: ini_text(config, name) or None for name in names}, config.rootpath)
    given = _values({name: config.getoption(f"tooltrace_{name}") for name in names}, config.invocation_params.dir)
    if task_ids := [each for each in given_arguments(config) if is_task_id(config, each)]:
        given["task"] = [*given.get("task", ()), *task_ids]
    if from_ini.get("agent") and given.get("agent", from_ini["agent"]) != from_ini["agent"]:
        from_ini.pop("agent_config", None)  # They belong to the ini file's agent.
        from_ini.pop("matrix", None)
    if config.getoption("tooltrace_audit"):
        for name in sorted(given.keys() - _FOR_AN_AUDIT - _TRUST):
            raise UsageError(f"the audit runs no agent and stores nothing, so it takes no {_flag(config, name)}")
        from_ini = {name: from_ini[name] for name in from_ini.keys() & (_FOR_AN_AUDIT | _TRUST)} | {"seed": 0}
    values = {"root": config.rootpath, "out": config.rootpath / RESULTS_FOLDER, **from_ini, **given}
    values["config_sources"] = {name: "ini" for name in CONFIGS if name in from_ini} | {
        name: source_of(config.getoption(f"tooltrace_{name}"), config) for name in CONFIGS if name in given
    }

    plan = None
    if resume := values.pop("resume", None):
        plan = find_plan(values["out"], None if resume == "latest" else resume)
        if plan.is_experiment:
            raise UsageError(f"sweep {plan.sweep_id} is an experiment, which cannot be resumed; run it afresh")
        values = {**values, **_from_plan(plan, config), **given, "resumed": plan}
        if source := plan.conditions.rescore_of:
            raise UsageError(f"sweep {plan.sweep_id} only grades sweep {source} again; resume that one")
        if plan.conditions.replay_of or values.get("replay"):
            raise UsageError("a replay cannot be resumed; replay the recorded sweep again, which costs nothing")
        values.update(_configs_today(plan, values, from_ini, given), public_keys=plan.public_keys)
    elif replay := values.pop("replay", None):
        folder = values.setdefault("replay_from", values["out"])
        recorded = find_plan(folder, None if replay == "latest" else replay, recorded=True)
        as_recorded = {name: value for name, value in _from_plan(recorded, config).items() if name not in _TRUST}
        as_recorded |= {"reuse": False, "varies": values.get("varies", as_recorded["varies"])}
        if recorded.task_locations or not recorded.code:
            as_recorded |= _todays_tasks(recorded, as_recorded, config)
        values = {**values, **as_recorded, **given, "replayed": recorded, "record": False}
        values.update(_configs_today(recorded, values, from_ini, given))
        values.update(sweep_id=secrets.token_hex(6), shard=None, budget=None)
        values.update({name: given.get(name) for name in ("min_success_rate", "baseline")})
    elif (experiment := given_plugin(config, Experiment)) and experiment.original:
        values = _as_original(experiment.original, values, from_ini, given, config)
    if "baseline" in given and (config.invocation_params.dir / given["baseline"].partition("@")[0]).exists():
        values["baseline_root"] = config.invocation_params.dir
    values["reuse_from"] = values.get("baseline")
    if values.get("trial") is not None:
        values.update(runs=1, baseline=None, min_success_rate=None)
    values.setdefault("baseline_root", config.rootpath)
    values.setdefault("sweep_id", secrets.token_hex(6))
    values.setdefault("seed", 0 if values.get("shard") else secrets.randbits(31))
    if (
        config.getoption("usepdb")
        or config.getoption("trace", False)
        or (config.getoption("capture", "fd") == "no" and "concurrency" not in given)
    ):
        values.update(concurrency=1, look_ahead=False)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0])
        reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        source = _flag(config, name) if name in given else f"tooltrace_{name} in the ini file"
        raise UsageError(f"{source}: {reason}; got {values[name]!r}") from None
    for path in settings.path:
        if not path.exists():
            raise TaskError(f"there is no file or folder {path}")
        if not (path.is_dir() or is_yaml(path) or path.suffix == ".py"):
            raise TaskError(f"{path} is no task file: its name must end in .yaml or .py, and not start with a dot")
    _check_trust(settings, config)
    _check_agents(settings)
    if settings.matrix:
        configs = {name: getattr(settings, name) for name in CONFIGS}
        settings.public_keys += keys_to_publish(settings.matrix, configs, settings.public_keys, settings.redactor())
    if "reuse" in given and not settings.reuse_from:
        raise UsageError(f"{_flag(config, 'reuse')} needs a baseline, whose replies it reuses")
    settings.reuse &= bool(settings.reuse_from)
    settings.record |= settings.reuse
    _check_gate(settings, [_flag(config, name) for name in GateRule.model_fields if given.get(name)])
    _check_helper_models(settings, runs_here=not (settings.cluster or has_remote_workers(config)))
    if plan:
        _refuse_changes(plan, settings)
    return settings


def agents_in_ini(config: pytest.Config) -> list[str]:
    named = _values({"agent": ini_text(config, "agent")}, config.rootpath)["agent"]
    return [each.rpartition("=")[2] for each in named]


def _check_trust(settings: Settings, config: pytest.Config) -> None:
    trust = settings.trusted
    if trust.allowed and not trust.is_guarded:
        raise UsageError(f"{_flag(config, 'allow_plugin')} needs the trust profile guarded or isolated")
    if trust.is_guarded and not all(map(config.getoption, ("tooltrace_launched", "noconftest"))):
        resume = [f"--resume={settings.sweep_id}", f"--out={settings.out}"] if settings.resumed else []
        agents = [] if resume or not settings.agent else [f"--agent={','.join(settings.agent)}"]
        raise UsageError(
            f"the trust profile {trust.profile} cannot hold once pytest has imported its plugins and conftests; "
            f"run `{shlex.join(['tooltrace', 'benchmark', *trust.flags, *agents, *resume])}`"
        )
    if trust.is_isolated and settings.sandbox == "local":
        raise UsageError("--trust isolated needs a sandbox with no network, and local is none")


def _check_agents(settings: Settings) -> None:
    for each in settings.agent:
        if not re.fullmatch(r"([\w.-]{1,60}=)?[^=]+", each):
            raise UsageError(f"give an agent as NAME, or as LABEL=NAME with a plain word for a label; got {each!r}")
    labels = settings.agents
    if len(labels) < len(settings.agent):
        raise UsageError("two agents have the same label")
    configs = settings.agent_config.get(BY_AGENT, {})
    if not isinstance(configs, dict) or not all(isinstance(each, dict) for each in configs.values()):
        raise UsageError(f"{BY_AGENT} in the agent config must give a JSON object for each agent's label")
    for label in sorted(configs.keys() - labels.keys()):
        raise UsageError(f"{BY_AGENT} has {label!r}, which is not one of the agents{did_you_mean(label, labels)}")


def _check_gate(settings: Settings, flags_given: list[str]) -> None:
    if flags_given and not (settings.baseline or settings.reuse):
        raise UsageError(f"{flags_given[0]} needs a baseline")
    if settings.baseline and settings.replayed:
        raise UsageError("a replay is no new evidence, so it cannot be held against a baseline")
    if settings.baseline and settings.sequential and settings.shard:
        raise UsageError("a sequential gate needs every task in one run, so it cannot be sharded; -n spreads it")


def _check_helper_models(settings: Settings, *, runs_here: bool) -> None:
    """Before any trial is paid for. Other machines keep their own keys."""
    for role, config in (("judge", settings.judge_model), ("user", settings.user_model)):
        if config is not None:
            from tooltrace_pytest.trial.helper_models import helper_model

            helper_model(role, config, live=runs_here and not settings.replayed, may_lack_key=settings.reuse)


def _flag(config: pytest.Config, name: str) -> str:
    return ("--" if config.getoption("tooltrace_launched") else "--tooltrace-") + name.replace("_", "-")


def _values(raw: dict[str, Any], base: Path) -> dict[str, Any]:
    values = {name: value for name, value in raw.items() if value is not None}
    for name in values.keys() - LIST_NAMES:
        if isinstance(values[name], list):  # From a TOML file.
            values[name] = ",".join(values[name])
    if "matrix" in values:
        values["matrix"] = read_matrix(values["matrix"])
    if "varies" in values:
        values["varies"] = _patterns(values["varies"])
    for name in (values.keys() & LIST_NAMES) - {"matrix", "varies"}:
        texts = [values[name]] if isinstance(values[name], str) else values[name]
        parts = [part.strip() for text in texts for part in re.split("\n" if name in _FILES else r"[,\s]", text)]
        values[name] = list(dict.fromkeys(filter(None, parts)))
    for name in values.keys() & _FILES:
        values[name] = [absolute(base, each) for each in values[name]]
    if "out" in values:
        values["out"] = absolute(base, values["out"])
    for name in values.keys() & CONFIGS:
        values[name] = read_config(values[name].strip(), base, f"the {name.replace('_', ' ')}")
    if values.get("replay") and absolute(base, values["replay"]).is_dir():
        values["replay_from"], values["replay"] = absolute(base, values["replay"]), "latest"
    return values


def _patterns(given: str | list[str]) -> list[str]:
    """One on each line, since a regular expression may hold commas and spaces. Names may share a line."""
    lines = [line.strip() for text in ([given] if isinstance(given, str) else given) for line in text.splitlines()]
    split = [re.split(r"[,\s]+", line) if re.fullmatch(r"[A-Za-z,\s]+", line) else [line] for line in lines]
    return list(dict.fromkeys(each for parts in split for each in parts if each))


def _from_plan(plan: Plan, config: pytest.Config) -> dict[str, Any]:
    conditions = plan.conditions.model_dump()
    return {
        "agent": conditions.pop("agents"),
        **conditions,
        **plan.model_dump(include={"sweep_id", "shard", "budget", "min_success_rate", "coverage_floor"}),
        **(plan.gate.model_dump() if plan.gate else {}),
        **task_sources([entry for entry in plan.entries if not entry.test], config),
    }


def _as_original(
    original: Original, values: dict[str, Any], from_ini: dict[str, Any], given: dict[str, Any], config: pytest.Config
) -> dict[str, Any]:
    """The task, the one agent and the conditions of a stored trial.

    A plan names code to import and a server to send a key to, so only one in our own results folder is believed.
    """
    if (plan := original.plan) is None or original.folder != values["out"].resolve():
        return values
    entries = [entry for entry in plan.entries if entry.task_id == original.task_id]
    kept = plan.conditions.model_dump(include={"sandbox", "image", "max_tokens", "max_cost", "run_code"})
    kept |= task_sources(entries[:1], config) | {"varies": values.get("varies", plan.conditions.varies)}
    kept["pack"] = plan.task_locations.packs if plan.task_locations else values.get("pack", [])
    if "agent" in given:
        return {**values, **kept, **given}
    values = {**values, **kept, "agent": plan.conditions.agents, "agent_config": {}, **given}
    values |= _configs_today(plan, values, from_ini, given)
    cells = cells_of(plan.conditions.matrix)
    label = original.agent.removesuffix(next(filter(original.agent.endswith, cells), ""))
    own = [each for each in plan.conditions.agents if each.partition("=")[0] == label]
    return {**values, "agent": own, "agent_config": config_for(original.agent, values["agent_config"], cells)}


def _configs_today(
    plan: Plan, values: dict[str, Any], from_ini: dict[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    """For a resume or a replay: each config that is not given again, from where the plan's sweep took it."""
    if from_ini.get("agent", values["agent"]) != values["agent"]:
        from_ini = {**from_ini, "agent_config": None}
    names = [name for name in CONFIGS if name not in given]
    today = {
        name: config_again(plan, name, values["root"], from_ini.get(name), needs_keys="resumed" in values)
        for name in names
    }
    sources = {**plan.config_sources, **{name: values["config_sources"][name] for name in CONFIGS if name in given}}
    return {**today, "agent_config": today.get("agent_config", values["agent_config"]) or {}, "config_sources": sources}


def _todays_tasks(recorded: Plan, as_recorded: dict[str, Any], config: pytest.Config) -> dict[str, Any]:
    """For a replay: all that are now where the recording took all of its own from."""
    if places := recorded.task_locations:
        paths = [] if given_arguments(config) else [absolute(config.rootpath, each) for each in places.paths]
        return {"task": [], "path": paths, "pack": places.packs}
    # Release 0.1.0 did not store where. Its sweep is taken for the whole, unless it shows that it was not.
    is_whole = all(entry.file for entry in recorded.entries) and not (recorded.shard or recorded.selection.is_subset)
    return {"task": []} if is_whole and as_recorded["path"] else {}


def task_sources(entries: list[Entry], config: pytest.Config) -> dict[str, Any]:
    """The settings that collect these entries again."""
    files, roots = [absolute(config.rootpath, entry.file) for entry in entries if entry.file], pack_roots(config)
    return {
        "task": [entry.task_id for entry in entries],
        "path": list(dict.fromkeys(next(filter(file.is_relative_to, roots), file) for file in files)),
    }


def _refuse_changes(plan: Plan, settings: Settings) -> None:
    before = {**plan.conditions.as_stored_now(plan.public_keys).model_dump(), "shard": plan.shard}
    now = {**settings.conditions(settings.redactor()).model_dump(), "shard": settings.shard}
    for name in CONFIGS:
        if keys := changed_keys(before[name] or {}, now[name] or {}):
            source = settings.config_sources.get(name, "")
            place = f" in {source[1:]}" if source.startswith("@") else ""
            raise UsageError(
                f"cannot resume sweep {plan.sweep_id}: it ran with another {name}, which differs in "
                f"{', '.join(keys)}{place}. Give the same again, or start a new sweep"
            )
    if plan.code and (files := list(plan.code.changed_in(settings.root))):
        raise UsageError(
            f"cannot resume sweep {plan.sweep_id}: {named_files(files)} changed since its first trials ran. "
            "Start a new sweep"
        )
    for name, value in before.items():
        if now[name] != value:
            raise UsageError(
                f"cannot resume sweep {plan.sweep_id}: it ran with {name} {json.dumps(value)}, "
                f"not {json.dumps(now[name])}. Give the same again, or start a new sweep"
            )
