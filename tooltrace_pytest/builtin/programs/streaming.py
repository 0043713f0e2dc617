"""The `streaming` agent."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.agents import ModelTurn, Trial
from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.sandboxes import MAX_LINE_BYTES, RunningCommand
from tooltrace_pytest.builtin.programs.messages import finish, read_message
from tooltrace_pytest.builtin.programs.program import ProgramAgent
from tooltrace_pytest.models.calls import read_call, unreadable_call
from tooltrace_pytest.models.parts import as_text, count_in
from tooltrace_pytest.models.replies import Json
from tooltrace_pytest.tasks.notices import notices_at

MAX_USAGE_REPORTS = 10_000
# A sandbox has the caller's folder only if something in it is shared.
_IN_FOLDER = 'cd "$1" 2>/dev/null; shift; exec "$@"'


class StreamingAgent(ProgramAgent):
    """A program in the sandbox that asks for each tool call in a line of JSON."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        try:
            self._argv = shlex.split(self.settings.command)
        except ValueError as error:
            raise AgentError(f"agent config: 'command' cannot be split into words: {error}") from None
        if not self._argv:
            raise AgentError("agent config: 'command' is blank")
        self._folder = os.getcwd()
        self.shared_paths += [Path(word).absolute() for word in self._argv if os.path.isfile(word)]

    async def run(self, trial: Trial) -> str:
        async with self.started(trial, _IN_FOLDER, self._folder, *self._argv) as program:
            session = _JsonLinesSession(trial, program.command, counts_usage=self.settings.model is None)
            if (last_message := await session.until_finish()) is None:
                program.command.close_input()
                failure = self.failure(await program.command.wait(), has_output=session.has_output)
                trial.end("error", f"the program ended without a finish message; {failure}")
        return finish(trial, last_message)


class _JsonLinesSession:
    def __init__(self, trial: Trial, command: RunningCommand, *, counts_usage: bool) -> None:
        self.has_output = False
        self._trial = trial
        self._command = command
        self._counts_usage = counts_usage
        self._usage_reports = 0

    async def until_finish(self) -> Json | None:
        """The `finish` message, or None if the program's output ended first."""
        trial, task = self._trial, self._trial.task
        await self._send(
            type="task",
            task_id=task.id,
            objective=task.objective,
            description=task.description,
            allowed_tools=[spec.name for spec in trial.tool_specs],
            workspace_files=sorted(task.starting_files()),
            max_steps=task.max_steps,
            prompt=trial.prompt,
            tools=[asdict(spec) for spec in trial.tool_specs],
        )
        step, observations = 1, [notice for at_step, notice in notices_at(task) if at_step == 1]
        told = trial.tool_specs
        while (action := await self._next_action()) and action["type"] != "finish":
            step += 1
            observations += [*await self._take_step(action), *trial.inbox()]
            more = {} if told == trial.tool_specs else {"tools": [asdict(spec) for spec in trial.tool_specs]}
            told = trial.tool_specs
            await self._send(type="observation", step=step, observations=observations, **more)
        return action

    async def _next_action(self) -> Json | None:
        while line := await self._readline():
            self.has_output = True
            message = read_message(line)
            if message.get("type") in ("tool_request", "agent_message", "finish"):
                return message
            if message.get("type") == "usage" and self._counts_usage:
                self._count(message)
            elif not message and line.lstrip().startswith("{") and '"tool_request"' in line:
                return {"type": "unreadable", "line": line}
        return None

    async def _take_step(self, action: Json) -> list[str]:
        """Take one step, and say what the program observes of it."""
        trial = self._trial
        if text := as_text(action.get("message")):
            trial.record("agent_message", message=text)
        if action["type"] == "agent_message":
            if (reply := await trial.aask_user(text)) is not None:
                return [f"[user] {reply}"]
            await trial.step([])
            return []
        if action["type"] == "unreadable":
            call = unreadable_call("the line is not valid JSON", action["line"])
        else:
            call = read_call(action.get("tool"), action.get("args"), ())
        (result,) = await trial.step([call])
        return [f"[{call.tool}] {result.text()}"]

    def _count(self, usage: Json) -> None:
        self._usage_reports += 1
        if self._usage_reports > MAX_USAGE_REPORTS:
            self._trial.end("error", f"the program reported its usage more than {MAX_USAGE_REPORTS:,} times")
        tokens = TokenUsage(**{kind: count_in(usage, kind) for kind in TokenUsage.model_fields})
        duration = usage["model_time_ms"] if count_in(usage, "model_time_ms") is not None else None
        self._trial.record_turn(ModelTurn(tokens=tokens, duration_ms=duration))

    async def _readline(self) -> str:
        try:
            return (await self._command.readline()).decode(errors="replace")
        except ValueError:
            self._trial.end("error", f"the program wrote a line of over {MAX_LINE_BYTES:,} bytes")

    async def _send(self, **message: Any) -> None:
        await self._command.write(json.dumps(message).encode() + b"\n")
