"""Starting a task's commands as child processes, and ending whatever they leave behind."""

import asyncio
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.sandboxes import sandbox_name
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.host.commands import Child, Streams

OWNER_VARIABLE = "TOOLTRACE_WORKSPACE"
_INHERITED = ("HOME", "LANG", "LC_ALL", "TEMP", "TMP", "PYTHONIOENCODING", "PYTHONDONTWRITEBYTECODE")


def search_path() -> str:
    """PATH for a task's commands. Our interpreter comes first, so `python` works in any environment."""
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])


def missing_programs(task: TaskDefinition, sandbox: str | None = None, image: str | None = None) -> list[str]:
    """Given the sweep's sandbox and image. A container brings its own programs, and checks them when it starts."""
    name = sandbox_name(sandbox, task.sandbox)
    if name == "docker" or (name == "auto" and (task.image or image)):
        return []
    return [program for program in task.requires_tools if not shutil.which(program, path=search_path())]


def listing_missing(programs: Iterable[str]) -> list[str]:
    """A command that prints, one a line, those of `programs` that its sandbox lacks."""
    return [
        "sh",
        "-c",
        'for each; do command -v -- "$each" > /dev/null || printf "%s\\n" "$each"; done',
        "sh",
        *programs,
    ]


def inherited_environment(extra_names: Iterable[str] = ()) -> dict[str, str]:
    """The few variables that a task's commands get from ours."""
    names = (*_INHERITED, *extra_names)
    # Our plugin has no business in a task's pytest, and a sandbox hides its source if that is in a checkout.
    ours = {"PATH": search_path(), "PYTEST_ADDOPTS": "-p no:tooltrace"}
    return {**{name: os.environ[name] for name in names if name in os.environ}, **ours}


class Processes:
    """The child processes of one workspace. Background jobs live on until `stop`."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._started: list[asyncio.subprocess.Process] = []
        self._used = False

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child:
        self._used = True
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=streams.stdin,
            stdout=streams.stdout,
            stderr=streams.stderr,
            cwd=self._workspace,
            env={**env, OWNER_VARIABLE: str(self._workspace)},
            start_new_session=True,
        )
        self._started.append(process)
        return Child(asyncio.ensure_future(process.wait()), lambda: _kill_group(process.pid))

    async def stop(self) -> None:
        if not self._used:
            return
        started, self._started, self._used = self._started, [], False
        for process in started:
            if process.returncode is None:
                _kill_group(process.pid)
        for process in started:
            await process.wait()
        await asyncio.to_thread(end_processes_of, self._workspace, {process.pid for process in started})


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def end_processes_of(folder: Path, sessions: Iterable[int] = ()) -> None:
    """Kill the processes started for workspaces in `folder`, and wait until they are gone.

    They are known by a variable that they inherit, which finds those that called `setsid`, or by
    their session, which finds those that cleared their environment.
    """
    import psutil

    sessions = set(sessions)

    def is_ours(pid: int) -> bool:
        try:
            process = psutil.Process(pid)
            # A session whose leader is alive has taken over the number of one of ours.
            if (session := os.getsid(pid)) in sessions and not psutil.pid_exists(session):
                return bool(process.status() != psutil.STATUS_ZOMBIE)
            return Path(process.environ().get(OWNER_VARIABLE, "/")).is_relative_to(folder)
        except (psutil.Error, OSError):
            return False

    give_up = time.monotonic() + 5
    while alive := [pid for pid in psutil.pids() if is_ours(pid)]:
        if time.monotonic() > give_up:
            raise SandboxError(f"processes {alive} would not end")
        for pid in alive:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
