"""`tooltrace reproduce`: running a bundle's trial again, and comparing the two."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import BundleError, TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.results import Outcome
from tooltrace_pytest.api.tasks import SimulatedUser, TaskDefinition
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.commands.one_trial import run_one_trial
from tooltrace_pytest.extras.evidence import rerun_safety
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, BundleChecker
from tooltrace_pytest.extras.evidence.differences import call_differences, state_differences, verdict_differences
from tooltrace_pytest.extras.evidence.inspection import check_bundles
from tooltrace_pytest.extras.evidence.playback import (
    PLAYBACK,
    STRICT_SANDBOX,
    Playback,
    ReproducePlugin,
    recorded_actions,
)
from tooltrace_pytest.extras.evidence.releases import is_earlier
from tooltrace_pytest.extras.evidence.sources import find_sources
from tooltrace_pytest.extras.evidence.untrusted import UntrustedBundle, printable_path, safe_line
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.bundles.task_file import dump_task
from tooltrace_pytest.results.steps import user_replies
from tooltrace_pytest.trial.live_trial import UNTRACED
from tooltrace_pytest.trial.tools.toolset import RUN_CODE

Show = Callable[[str], None]
_MOST_DIFFERENCES = 50
_MEANING = {
    "replay": "A replay shows that these calls give this result. It does not show that a model made them.",
    "rerun": "One rerun is one sample: an agent can differ by chance, and agree by chance.",
}


@dataclass(frozen=True)
class ReproduceOptions:
    bundle: Path
    allow_commands: bool = False
    agent: str | None = None
    agent_config: dict[str, Any] = field(default_factory=dict)
    accept_agent: bool = False
    user_model: str | None = None
    sandbox: str | None = None
    out: Path | None = None
    path: Sequence[Path] = ()
    trust: str | None = None
    allow_plugin: Sequence[str] = ()


class Reproduction(Answer):
    bundle: str
    verified: bool
    problems: list[str]
    commands: list[str] = Field(default_factory=list)
    method: Literal["replay", "rerun"] | None = None
    """None if nothing was run."""
    agent: str | None = None
    agrees: bool | None = None
    original_outcome: Outcome | None = None
    outcome: Outcome | None = None
    differences: list[str] = Field(default_factory=list)
    same_end_state: bool | None = None
    caveats: list[str] = Field(default_factory=list)
    new_bundle: str | None = None
    checked: BundleCheck = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        yield f"{safe_line(self.bundle)}: {'verified' if self.verified else 'FAILED verification, so nothing was run'}"
        yield from (f"  {problem}" for problem in self.problems)
        if self.method is None:
            yield from (f"  it would run: {command}" for command in self.commands)
            return
        verdict = "agrees with" if self.agrees else "DIFFERS from"
        yield f"The {self.method} {verdict} the original: it was {self.original_outcome}, and is now {self.outcome}."
        yield from (f"  {difference}" for difference in self.differences)
        if self.method == "rerun":
            yield f"  It left {'the same' if self.same_end_state else 'other'} files and state."
        yield from (f"  note: {caveat}" for caveat in self.caveats)
        yield _MEANING[self.method]
        if self.new_bundle:
            yield f"new bundle: {self.new_bundle}"

    def exit_code(self) -> int:
        return 0 if self.verified and self.agrees is not False else 5


def reproduce(request: ReproduceOptions, show: Show, *, rerun: bool = True) -> Reproduction:
    is_replay = not (request.agent or request.accept_agent)
    if request.sandbox == "local":
        raise UsageError("a bundle's commands run only in a sandbox, so --sandbox cannot be local")
    if is_replay and (request.agent_config or request.user_model):
        raise UsageError("a replay runs no agent and no model; choose one with --agent or --accept-agent")
    [source] = find_sources([request.bundle])
    if source.is_folder:
        raise UsageError(f"{request.bundle} is a folder of bundles; name one of them")
    verified: list[tuple[UntrustedBundle, TaskDefinition]] = []
    checker = BundleChecker(request.path, on_verified=lambda _, bundle, stored: verified.append((bundle, stored.task)))
    [checked] = check_bundles([source], checker).values()
    answer = Reproduction(
        bundle=printable_path(source.path), verified=bool(verified), problems=checked.problems, checked=checked
    )
    if not verified:
        return answer
    [(bundle, task)] = verified
    actions = recorded_actions(bundle) if is_replay else None
    answer.commands = list(rerun_safety.commands(task, actions))
    if not rerun:
        return answer
    if is_python_task(task):
        raise UsageError("this bundle is of a Python test, which only its own project can run; see --tooltrace-trial")
    _require_repeatable(bundle, is_replay=is_replay)
    task, answer.caveats = rerun_safety.restricted_task(task)
    if any(REDACTED.encode() in bundle.read(name) for name in ("task.yaml", "trace.jsonl")):
        answer.caveats.append("part of the task or trace was redacted, so it may not run as it did")
    if is_earlier(bundle.release):
        answer.caveats.append(
            safe_line(f"tooltrace-pytest {bundle.release} ran it; tools and scorers may have changed")
        )
    options = _replay_options(bundle, task, request) if is_replay else _rerun_options(bundle, request, show)
    _require_permission(answer.commands, request, show)
    if is_replay and task.user and task.user.instructions:
        replies = user_replies(bundle.events)
        task = task.model_copy(update={"user": SimulatedUser(replies=replies) if replies else None})
    with tempfile.TemporaryDirectory() as folder:
        playback = None if actions is None else Playback(bundle, actions)
        again = _run(task, {**options, "out": request.out or f"{folder}/out"}, request, Path(folder), playback)
        if is_replay:
            _require_tools(bundle, again)
        _compare(answer, bundle, again, is_replay=is_replay)
        answer.new_bundle = again.shown_path if request.out else None
    return answer


def _require_repeatable(bundle: Bundle, *, is_replay: bool) -> None:
    result = bundle.result
    if result.ingested:
        raise BundleError("an ingested trace holds no workspace to start from; make a task of it with promote-trace")
    if result.success is None:
        raise BundleError(f"the trial was {result.outcome}, so there is no result to agree with")
    if any(each.decides for each in result.judgements):
        raise UsageError("a judge model decided this trial, and reproduce asks none; see --tooltrace-replay")
    unseen = UNTRACED in result.anomalies or any(each.payload.get("observed") for each in bundle.events)
    if is_replay and unseen:
        raise UsageError("this agent acted by itself, so its calls cannot be replayed; run it again with --agent")


def _replay_options(bundle: Bundle, task: TaskDefinition, request: ReproduceOptions) -> dict[str, Option]:
    # Guarded, no conftest is loaded: the current folder may well be the stranger's.
    return {"agent": PLAYBACK, "trust": request.trust or "guarded", "run_code": _ran_as_code(bundle, task)}


def _rerun_options(bundle: Bundle, request: ReproduceOptions, show: Show) -> dict[str, Option]:
    agent, config = request.agent, request.agent_config
    if request.accept_agent:
        agent, config = rerun_safety.accepted_agent(bundle.result, agent, config)
        show(f"Running the agent {agent} with {json.dumps(safe_config(config), ensure_ascii=False)}")
    if "," in str(agent):
        raise UsageError("reproduce takes one agent")
    return {
        "agent": agent,
        "agent_config": json.dumps(config) if config else None,
        "user_model": request.user_model,
        "trust": request.trust,
    }


def _ran_as_code(bundle: Bundle, task: TaskDefinition) -> bool:
    ran = any(call.tool == RUN_CODE and call.status != "denied" for call in recorded_calls(bundle.events))
    return ran and RUN_CODE not in task.allowed_tools


def _require_permission(commands: list[str], request: ReproduceOptions, show: Show) -> None:
    if commands:
        show("This bundle runs the following, which may in turn run any file of its workspace:")
        for command in commands:
            show(f"  {command}")
        if not request.allow_commands:
            raise UsageError("nothing was run; add --allow-commands to run these in the sandbox")


def _run(
    task: TaskDefinition, options: dict[str, Option], request: ReproduceOptions, folder: Path, playback: Playback | None
) -> Bundle:
    (file := folder / "task" / "task.yaml").parent.mkdir()
    file.write_bytes(dump_task(task, Redactor()))
    sandbox = STRICT_SANDBOX if request.sandbox in (None, "auto") else request.sandbox
    fixed: dict[str, Option] = {"path": file, "task": task.id, "sandbox": sandbox, "allow_plugin": request.allow_plugin}
    try:
        entry, launch = run_one_trial(
            {**options, **fixed}, ["-o", "tooltrace_judge_model="], [ReproducePlugin(playback)]
        )
    except ToolTraceError as error:
        if error.exit_code != TaskError.exit_code:
            raise
        hint = "\nIf your project supplies it, add --trust permissive" * (options.get("trust") == "guarded")
        raise TaskError(f"the bundle's task cannot run here:\n{error}{hint}") from None
    if entry.skipped:
        raise BundleError(safe_line(f"the bundle's task cannot run here: {entry.skipped}"))
    return Bundle(launch.out / entry.bundle_name(0))


def _require_tools(then: Bundle, now: Bundle) -> None:
    """A tool that is missing on this machine is an error, not a disagreement."""
    before, after = (
        {call.tool for call in recorded_calls(each.events) if call.data.get("unknown_tool")} for each in (then, now)
    )
    if missing := safe_line(", ".join(sorted(after - before))):
        raise TaskError(
            f"the replay lacks these tools: {missing}. If your project supplies them, add --trust permissive;"
            " if they are the agent's own, give --agent"
        )


def _compare(answer: Reproduction, then: Bundle, now: Bundle, *, is_replay: bool) -> None:
    """A replay must end in the same state. An agent may reach the same verdict by another way."""
    if is_replay and not now.result.scripted:
        raise UsageError("the project's tooltrace_agent fixture replaced the replay; use --trust guarded")
    state, differences = list(state_differences(then, now)), list(verdict_differences(then, now))
    if is_replay and now.result.success is not None:
        differences += [*state, *call_differences(then, now)]
    if then.changes is None:
        answer.caveats.append("the bundle names its changed files without holding them, so only names were compared")
    was, is_now = ((each.result.agent, safe_config(each.result.agent_config)) for each in (then, now))
    if not is_replay and was != is_now:
        answer.caveats.append("the agent's name or config is not the original's")
    answer.method, answer.agent = "replay" if is_replay else "rerun", now.result.agent
    answer.original_outcome, answer.outcome = then.result.outcome, now.result.outcome
    answer.agrees, answer.same_end_state = not differences, not state
    answer.differences = list(map(safe_line, differences[:_MOST_DIFFERENCES]))
