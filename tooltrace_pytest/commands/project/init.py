"""`tooltrace init`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import AgentError, TaskError, UsageError
from tooltrace_pytest.builtin.programs.program import ProgramConfig
from tooltrace_pytest.commands.project.pipelines import CI_SYSTEMS, check_agent_name, pipeline, template
from tooltrace_pytest.commands.project.pytest_config import folder_of_tests, with_agent
from tooltrace_pytest.commands.project.requirements import REQUIREMENTS, requirements
from tooltrace_pytest.models.adapters import ADAPTERS, LOCAL_SERVERS
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.forwarding import Upstream
from tooltrace_pytest.pytest_plugin.launch import open_registry
from tooltrace_pytest.results.bundles.json_files import parse_json, read_json
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import make_folder, replace_file, shown_path
from tooltrace_pytest.trial.plugins.trust import current_trust

CONFIG = "tooltrace.config.json"
EXAMPLE = "example/raise-limit"
_EXAMPLE_FILE = f"packs/{EXAMPLE}.yaml"
_EXAMPLE_TEST = "test_tooltrace_example.py"
_COMMAND_AGENTS = ("subprocess", "streaming")
_PLACEHOLDER_URL = "https://your-server.invalid/v1"
_PLACEHOLDER_MODEL = "your-model"
# Not a maker's own variable, whose key would then go to whatever server is named.
_OPENAI_COMPAT = {"base_url": _PLACEHOLDER_URL, "api_key_env": "MODEL_API_KEY"}
_AGENT_HINT = (
    "your agent is called with a trial, not with text: `trial.prompt` is the text, `trial.call(TOOL, ...)` calls a "
    "task's tool, and tools of its own need `@traced`; see docs/agents.md"
)


class FirstRun(BaseModel):
    task_id: str
    outcome: Literal["passed", "failed", "errored", "cancelled", "skipped", "not_run"]
    detail: str | None = None
    bundle: str | None = None
    error_code: int | None = None
    """The exit code of whatever kept it from running."""


class Initialised(Answer):
    dir: Path
    agent: str
    ci: str | None
    written: list[str]
    kept: list[str]
    agent_named_in: str | None
    first_run: FirstRun | None
    notes: list[str]

    def lines(self) -> Iterator[str]:
        yield from (f"wrote {shown_path(self.dir / name)}" for name in self.written)
        yield from (f"kept {shown_path(self.dir / name)}; --force replaces it" for name in self.kept)
        if self.agent_named_in:
            yield f"named the agent in {shown_path(self.dir / self.agent_named_in)}, for `pytest -m tooltrace`"
        if run := self.first_run:
            detail = f" ({run.detail})" if run.detail else ""
            yield f"{run.task_id} with {self.agent}: {run.outcome.replace('_', ' ')}{detail}"
        yield "\nMark your tests with @pytest.mark.tooltrace, or put task files in packs/. Then commit a baseline:"
        choice = "" if self.agent_named_in else f" --agent {self.agent} --agent-config @{CONFIG}"
        yield f"  tooltrace benchmark{choice} --runs 10"
        yield "  tooltrace baseline --name main"

    def notices(self) -> list[str]:
        return self.notes

    def exit_code(self) -> int:
        """How the agent did is a measurement. A task or an option that does not exist is a mistake."""
        code = self.first_run.error_code if self.first_run else None
        return code if code and code in (UsageError.exit_code, TaskError.exit_code) else 0


def init(
    *,
    folder: Path,
    agent: str | None,
    command: str | None,
    agent_config: str | None,
    task: str | None,
    ci: str | None,
    install_from: str | None,
    shards: int,
    runs: int,
    run: bool,
    no_examples: bool,
    force: bool,
) -> Initialised:
    """Nothing is written until all of it has been checked."""
    root, agent = folder.resolve(), agent or ("subprocess" if command else "scripted")
    _require_known(agent, root)
    config = _config(agent, command, agent_config)
    files = {CONFIG: json.dumps(config, indent=2) + "\n"}
    if not force and os.path.lexists(root / CONFIG):
        config = read_json(dict[str, Any], root / CONFIG)
    if not no_examples:
        files[_EXAMPLE_FILE] = template("example.yaml")
    if not no_examples and (agent != "subprocess" or config.get("mcp")):  # Or it cannot call the example's tools.
        files[str(Path(folder_of_tests(root), _EXAMPLE_TEST))] = template("example.py.txt")
    secrets = _secrets_named(agent, config)
    notes = list(_agent_notes(agent, config, in_ci=bool(ci)))
    if ci:
        needs = requirements(root, install_from)
        files[REQUIREMENTS] = needs.text
        files[CI_SYSTEMS[ci].path] = pipeline(CI_SYSTEMS[ci], agent, secrets, shards=shards, runs=runs)
        notes += [f"give CI the secret {name}{CI_SYSTEMS[ci].secret_advice}" for name in secrets]
        if needs.advice and (force or not os.path.lexists(root / REQUIREMENTS)):
            notes.append(needs.advice)
        if not (root / ".git").exists() and any((parent / ".git").exists() for parent in root.parents):
            notes.append(f"this is not the top of the repository, the only place where CI reads {CI_SYSTEMS[ci].path}")
    kept = [name for name in files if not force and os.path.lexists(root / name)]
    written = [name for name in files if name not in kept]
    settings = None if agent == "scripted" else with_agent(root, agent, CONFIG, force=force)
    for name in written:
        make_folder((root / name).parent)
        replace_file(root / name, [files[name].encode()])
    if settings and settings.content:
        make_folder(root)
        replace_file((root / settings.name).resolve(), [settings.content])
    elif settings:
        keys = f"tooltrace_agent to {agent} and tooltrace_agent_config to @{CONFIG}"
        notes.append(f"{settings.name} was left as it is; for a bare `pytest -m tooltrace`, it should set {keys}")
    named_in = settings.name if settings and settings.content else None
    is_complete = config.get("base_url") != _PLACEHOLDER_URL and config.get("model") != _PLACEHOLDER_MODEL
    first_run = _first_run(root, agent, task) if run and is_complete and (task or not no_examples) else None
    if ":" in agent and first_run and first_run.outcome == "failed" and str(first_run.detail).startswith("error:"):
        notes.append(_AGENT_HINT)
    return Initialised(
        dir=root,
        agent=agent,
        ci=ci,
        written=written,
        kept=kept,
        agent_named_in=named_in,
        first_run=first_run,
        notes=notes,
    )


def _require_known(agent: str, root: Path) -> None:
    check_agent_name(agent)
    if ":" not in agent and agent not in ("scripted", *_COMMAND_AGENTS, *ADAPTERS):
        with chdir(root if root.is_dir() else Path()):
            open_registry().agent(agent)


def _config(agent: str, command: str | None, text: str | None) -> dict[str, Any]:
    config = _given_config(text or "{}")
    if command is not None:
        if agent not in _COMMAND_AGENTS:
            raise UsageError(f"--command is for the agents {' and '.join(_COMMAND_AGENTS)}, not {agent}")
        config["command"] = command
    if agent in _COMMAND_AGENTS and not config.get("command"):
        raise UsageError(f"the agent {agent} needs --command")
    _refuse_credentials(config)
    if agent in ADAPTERS:
        defaults = _OPENAI_COMPAT if agent == "openai_compat" else ADAPTERS[agent].defaults
        model = _PLACEHOLDER_MODEL if ADAPTERS[agent].model_of_old_tapes else ModelConfig.model_fields["model"].default
        config = {"model": model, **defaults, **config}
    _secrets_named(agent, config)
    return config


def _refuse_credentials(config: dict[str, Any]) -> None:
    """Whatever would be redacted from a result, except the home folder, which is no secret here."""
    if home := str(Path.home()).rstrip("/"):
        config = json.loads(json.dumps(config, ensure_ascii=False).replace(home, f"{home}_"))
    redactor = Redactor()
    redactor.learn_config(config)
    for key, value in config.items():
        if redactor.data({key: value}) != {key: value}:
            raise UsageError(f"{key} seems to hold a credential, which init never writes; name a variable instead")


def _given_config(text: str) -> dict[str, Any]:
    if text.startswith("@"):
        config = read_json(dict[str, Any], Path(text[1:]).expanduser())
    else:
        config = parse_json(dict[str, Any], os.fsencode(text), Path("--agent-config"))
    try:
        json.dumps(config, allow_nan=False)
    except ValueError:
        raise UsageError("--agent-config holds NaN or Infinity, which JSON does not allow") from None
    return config


def _secrets_named(agent: str, config: dict[str, Any]) -> list[str]:
    """The variables that the agent needs. A built-in agent's config is checked on the way."""
    try:
        if agent in ADAPTERS:
            names = [ModelConfig.parse({**ADAPTERS[agent].defaults, **config}).api_key_env]
        elif agent in _COMMAND_AGENTS:
            program = ProgramConfig.parse(config)
            names = [None if program.model is None else Upstream(program.model).config.api_key_env, *program.pass_env]
        else:
            names = [config.get("api_key_env")]
    except AgentError as error:
        raise UsageError(str(error)) from None
    return list(dict.fromkeys(str(name) for name in names if name))


def _agent_notes(agent: str, config: dict[str, Any], *, in_ci: bool) -> Iterator[str]:
    if agent == "scripted":
        yield (
            "Python tasks call your agent themselves. For task files, scripted plays reference solutions and measures "
            "no model; choose an agent with --agent or --command"
        )
    if config.get("base_url") == _PLACEHOLDER_URL:
        yield f"nothing was run: set base_url and model in {CONFIG}"
    elif config.get("model") == _PLACEHOLDER_MODEL:
        yield f"nothing was run: set model in {CONFIG}"
    if in_ci and agent in LOCAL_SERVERS:
        yield f"the pipeline does not start {LOCAL_SERVERS[agent].title}; CI must be able to reach its base_url"


def _first_run(root: Path, agent: str, task: str | None) -> FirstRun:
    """As the user would type it: in the project's folder, and in the foreground of their terminal."""
    task_id = task or EXAMPLE
    flags = [f"--task={task_id}", f"--agent={agent}", f"--agent-config=@{CONFIG}", "--json"]
    flags += [f"--path={_EXAMPLE_FILE}"] * (task_id == EXAMPLE)
    flags += trust.flags if (trust := current_trust.get()) else []
    finished = subprocess.run(
        [sys.executable, "-P", "-m", "tooltrace_pytest", "run", *flags], cwd=root, capture_output=True, check=False
    )
    try:
        answer = json.loads(finished.stdout)
    except ValueError:  # The agent took its process down.
        answer = {"error": f"the run ended with exit code {finished.returncode} and no result"}
    if "error" in answer:
        return FirstRun(task_id=task_id, outcome="not_run", detail=answer["error"], error_code=answer.get("exit_code"))
    if answer.get("skipped"):
        return FirstRun(task_id=task_id, outcome="skipped", detail=answer["reason"])
    result = answer["result"]
    detail = None if result["success"] else result["failure_detail"]
    return FirstRun(task_id=task_id, outcome=result["outcome"], detail=detail, bundle=answer["bundle"])
