"""The base of the `subprocess` and `streaming` agents: their config, start-up and exit."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tooltrace_pytest.api.agents import Agent, Bridge, Trial
from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.api.sandboxes import CANNOT_START, CommandResult, RunningCommand, Sandbox
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import tail
from tooltrace_pytest.models.config import Amount, Name, Settings
from tooltrace_pytest.models.forwarding import Upstream

SHELL = "tooltrace-agent"
"""The `$0` of the shell that starts a program, which prefixes its error messages."""
_NOT_EXECUTABLE = 126
_DRAIN_SECONDS = 0.25
_SHOWN_CHARACTERS = 1000
_NOT_FOUND = re.compile("No such file|Permission denied|No module named|Cannot find module|cannot open")
_VISIBLE_PATHS_HINT = "a sandbox shows a program only the system's folders and those in 'paths'"
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class ProgramConfig(Settings, coerce_numbers_to_str=True):
    """`docs/agents.md` describes each key."""

    command: Annotated[Text, Field(min_length=1)]
    timeout_seconds: Amount | None = Field(None, gt=0)
    env: dict[Variable, Text] = Field(default_factory=dict)
    pass_env: list[Variable] = Field(default_factory=list)
    paths: list[Name] = Field(default_factory=list)
    network: bool = False
    model: dict[str, Any] | None = None
    mcp: bool = False


class ProgramAgent(Agent):
    acts_through_tools = True  # Nothing of it runs in our process.

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.settings = settings = ProgramConfig.parse(config)
        self.shared_paths = [Path(os.path.expandvars(each)).expanduser().absolute() for each in settings.paths]
        self._upstream = None if settings.model is None else Upstream(settings.model)
        if self._upstream:
            self.provider = self._upstream.config.provider or self._upstream.family
            if (key := self._upstream.config.api_key_env) in settings.pass_env:
                raise AgentError(f"agent config: take {key} out of 'pass_env'; the gateway adds it to each request")

    def check_ready(self) -> None:
        self._granted_variables()
        if self._upstream:
            self._upstream.check_ready()

    @classmethod
    def attachment_refusal(cls, task: TaskDefinition) -> None:
        """Attachments are files in the workspace."""

    @asynccontextmanager
    async def started(
        self, trial: Trial, script: str, *words: str, env: Mapping[str, str] | None = None
    ) -> AsyncIterator["RunningProgram"]:
        """Run a shell script in the trial's sandbox. The engine stops whatever is left of it."""
        settings = self.settings
        bridge = trial.bridge(settings.model) if self._upstream or settings.mcp else None
        variables = {**self._granted_variables(), **(self._bridge_variables(bridge) if bridge else {}), **(env or {})}
        sandbox = trial.open_sandbox(
            shared_paths=self.shared_paths, host_ports=[bridge.port] if bridge else [], network=settings.network
        )
        program = RunningProgram(sandbox, await sandbox.start(["sh", "-c", script, SHELL, *words], env=variables))
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                yield program
        except TimeoutError:
            trial.end("error", f"the program ran for more than {settings.timeout_seconds:g} s ('timeout_seconds')")
        finally:
            await program.close()

    def failure(self, result: CommandResult, *, has_output: bool) -> str:
        """How the program ended. Raises `AgentError` if it never began."""
        stderr = tail(result.stderr.strip(), _SHOWN_CHARACTERS)
        is_missing = result.exit_code in (_NOT_EXECUTABLE, CANNOT_START) and result.stderr.startswith(f"{SHELL}: ")
        if is_missing and not has_output:
            why = stderr.removeprefix(f"{SHELL}: ")
            raise AgentError(f"cannot start the agent's command: {why}; {_VISIBLE_PATHS_HINT}")
        hint = f" ({_VISIBLE_PATHS_HINT})" if not has_output and _NOT_FOUND.search(stderr) else ""
        return f"exit code {result.exit_code}{hint}" + (f": {stderr}" if stderr else "")

    def _granted_variables(self) -> dict[str, str]:
        """The variables to pass in. Raises `AgentError` if one of them, or a path, is missing."""
        settings = self.settings
        if unset := [name for name in settings.pass_env if name not in os.environ]:
            raise AgentError(f"the environment variable {unset[0]}, named by 'pass_env', is unset")
        if absent := [path for path in self.shared_paths if not os.path.exists(path)]:
            raise AgentError(f"agent config: 'paths' names {absent[0]}, which does not exist")
        return {**{name: os.environ[name] for name in settings.pass_env}, **settings.env}

    def _bridge_variables(self, bridge: Bridge) -> dict[str, str]:
        variables = {"TOOLTRACE_TOKEN": bridge.token}
        if self.settings.mcp:
            variables["TOOLTRACE_MCP_URL"] = bridge.mcp_url
        if upstream := self._upstream:
            maker = upstream.family.upper()
            variables[f"{maker}_BASE_URL"] = bridge.openai_base_url or bridge.anthropic_base_url or ""
            variables["TOOLTRACE_MODEL"] = upstream.config.model
            # Also under the real key's name, or a task's `env_allowlist` could pass the real key in.
            variables |= dict.fromkeys(filter(None, (f"{maker}_API_KEY", upstream.config.api_key_env)), bridge.token)
        return variables


class RunningProgram:
    """A running command whose output ends soon after it does, even if a background job holds the pipe."""

    def __init__(self, sandbox: Sandbox, command: RunningCommand) -> None:
        self.command = command
        self._sandbox = sandbox
        self._is_stopping = False
        self._watcher = asyncio.create_task(self._stop_background_jobs())

    async def close(self) -> None:
        if not self._is_stopping:
            self._watcher.cancel()
        await asyncio.gather(asyncio.shield(self._watcher), return_exceptions=True)

    async def _stop_background_jobs(self) -> None:
        await self.command.wait()
        await asyncio.sleep(_DRAIN_SECONDS)
        self._is_stopping = True
        await self._sandbox.stop()
