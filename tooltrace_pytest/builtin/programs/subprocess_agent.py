"""The `subprocess` agent."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.agents import Trial
from tooltrace_pytest.api.sandboxes import MAX_LINE_BYTES, RunningCommand
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import tail
from tooltrace_pytest.builtin.programs.messages import finish, read_message
from tooltrace_pytest.builtin.programs.placeholders import VARIABLES, with_variables
from tooltrace_pytest.builtin.programs.program import ProgramAgent
from tooltrace_pytest.tasks.notices import notices_at

MAX_OUTPUT = 32 * 1024
MAX_TEXT_BYTES = 120_000
"""Linux refuses an argument or a variable of 128 KiB."""
_KEPT_BYTES = 5 * MAX_OUTPUT  # Enough for that many characters, and for `tail` to see what it cuts.
_SCRIPT_ENDINGS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".jar")


class SubprocessAgent(ProgramAgent):
    """Any shell command, run once in the sandbox. It can be given a model gateway and the tools over MCP."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.leaves_trace = self.settings.mcp or self.settings.model is not None
        self._script = with_variables(self.settings.command)
        self._used = {name: variable for name, variable in VARIABLES.items() if variable in self._script}
        self.shared_paths += _scripts_in(self.settings.command)

    def skip_reason(self, task: TaskDefinition) -> str | None:
        wanted = {
            "objective": task.objective,
            "prompt": f"{task.system_prompt or ''}{task.objective}{task.description}",
        }
        for name in wanted.keys() & self._used.keys():
            if "\0" in wanted[name] or len(wanted[name].encode(errors="replace")) > MAX_TEXT_BYTES:
                return f"a command line cannot hold this {name}: it has a NUL, or over {MAX_TEXT_BYTES:,} bytes"
        steps = {step for step, _ in notices_at(task)}
        if 1 in steps and "prompt" not in self._used:
            return "the agent is told something before its first step, which only {prompt} passes on"
        if steps - {1} and not self.settings.mcp:
            return "the agent is told something as it works, which a command hears only with 'mcp'"
        if task.user and not (self.settings.mcp and "ask_user" in task.allowed_tools):
            return "the task has a user, whom a command reaches only with 'mcp' and the tool ask_user"
        later = [each.at_step > 1 for kind in (task.metadata.user_actions, task.metadata.checkpoints) for each in kind]
        if any(later) and not self.leaves_trace:
            return "something happens between steps, and a command without 'model' or 'mcp' takes only one"
        return None

    async def run(self, trial: Trial) -> str:
        texts = {"objective": trial.task.objective, "prompt": trial.prompt, "task_id": trial.task.id}
        env = {variable: texts[name] for name, variable in self._used.items()}
        async with self.started(trial, self._script, env=env) as program:
            program.command.close_input()
            output, size = await _stdout_tail(program.command)
            result = await program.command.wait()
        failure = result.exit_code and self.failure(result, has_output=bool(output))
        trial.record("program_exit", exit_code=result.exit_code, stdout=output, stdout_bytes=size, stderr=result.stderr)
        if failure:
            trial.end("error", failure)
        before, _, last_line = output.rstrip().rpartition("\n")
        message = read_message(last_line)
        return finish(trial, message, before) if message.get("type") == "finish" else output


def _scripts_in(command: str) -> list[Path]:
    """The scripts that a command names. Any other file may be an output, or an interpreter without its library."""
    try:
        words = [word.rstrip(";") for word in shlex.split(command)]
    except ValueError:  # A here-document or a comment may hold a lone quote.
        words = command.split()
    return [Path(word) for word in words if word[:1] == "/" and word.endswith(_SCRIPT_ENDINGS) and os.path.isfile(word)]


async def _stdout_tail(command: RunningCommand) -> tuple[str, int | None]:
    """The end of stdout, and its whole size unless a line was too long to measure."""
    kept, size, is_measured = bytearray(), 0, True
    while True:
        try:
            if not (line := await command.readline()):
                return tail(kept.decode(errors="replace"), MAX_OUTPUT), size if is_measured else None
        except ValueError:
            line, is_measured = f"[cut: a line of over {MAX_LINE_BYTES:,} bytes]\n".encode(), False
        size += len(line)
        kept += line
        del kept[:-_KEPT_BYTES]
