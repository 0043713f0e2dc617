"""Safety of rerunning an untrusted trial: the commands that it would run, and what is removed from it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.extras.evidence.playback import Action
from tooltrace_pytest.extras.evidence.stored_task import runs_code
from tooltrace_pytest.extras.evidence.untrusted import safe_line
from tooltrace_pytest.trial.tools.toolset import RUN_CODE

# `http` is among them because the network is switched off.
_RUN_NOTHING = {
    *("read_file", "write_file", "patch_file", "list_directory", "search_text", "calculator"),
    *("http", "http_post", "finish", "ask_user"),
}
# None of these says where a request goes, which key it carries, or what program starts.
_HARMLESS_SETTINGS = {
    *("model", "seed", "temperature", "max_tokens", "system_prompt", "tool_mode", "tool_media", "timeout_seconds"),
    *("attachment_policy", "script", "final_message"),
}


def commands(task: TaskDefinition, actions: list[Action] | None) -> Iterator[str]:
    """Everything that a rerun would execute, in full. `actions` is None if an agent will choose the calls."""
    declared = {tool.name for tool in task.tools if tool.replies}
    risky = [name for name in task.allowed_tools if name not in _RUN_NOTHING and name not in declared]
    if actions is None:
        yield from (f"tool {_shown(name)}: whatever the task leads the agent to run" for name in risky)
    for call in (call for action in actions or () for call in action.calls):
        if call.tool in risky or call.tool == RUN_CODE:
            yield f"call {_shown(call.tool)}: {_shown(call.args)}"
    for assertion in filter(runs_code, task.assertions):
        yield f"assertion {_shown(assertion.type)}: {_shown(assertion.params)}"
    if task.image:
        yield f"image: {_shown(task.image)}"
    if task.container:
        yield f"container: {_shown(task.container.model_dump(exclude_defaults=True))}"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def restricted_task(task: TaskDefinition) -> tuple[TaskDefinition, list[str]]:
    """The task without network access, variables or its own choice of sandbox, and a note for what was withheld."""
    metadata, container, taken = task.metadata, task.container, []
    if task.network_policy != "disabled" or (container and container.needs_network):
        taken.append("the task's network access was withheld")
    if metadata.env_allowlist:
        taken.append(safe_line(f"these environment variables were withheld: {', '.join(metadata.env_allowlist)}"))
    metadata = metadata.model_copy(update={"env_allowlist": [], "http_allowlist": []})
    if container:  # The project's `tooltrace_allow_network` is meant for its own tasks.
        verifier = container.verifier.model_copy(update={"network": False})
        container = container.model_copy(update={"network": False, "verifier": verifier})
    changes = {"network_policy": "disabled", "sandbox": None, "metadata": metadata, "container": container}
    return task.model_copy(update=changes), taken


def accepted_agent(result: EvalResult, agent: str | None, own: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The bundle's agent and config, overridden by the user's. A setting that could leak a key must be the user's."""
    if agent is None and not re.fullmatch(r"\w[\w.-]*", result.agent):
        raise UsageError(
            safe_line(f"the bundle's agent is code to import. If you trust it, give --agent {result.agent!r}")
        )
    theirs = {key: value for key, value in result.agent_config.items() if key not in own}
    if refused := [key for key, value in theirs.items() if key not in _HARMLESS_SETTINGS or isinstance(value, dict)]:
        names = safe_line(", ".join(refused))
        raise UsageError(f"these settings are never taken from a bundle: {names}. Give your own with --agent-config")
    return agent or result.agent, {**theirs, **own}
