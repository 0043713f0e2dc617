"""Starting, watching and ending child process trees, and the environment of a task's commands."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.sandboxes import sandbox_name
from tooltrace_pytest.host.commands import Child, Streams
from tooltrace_pytest.host.threads import in_thread

OWNER_VARIABLE = "TOOLTRACE_WORKSPACE"
_INHERITED = ("HOME", "LANG", "LC_ALL", "TEMP", "TMP", "PYTHONIOENCODING", "PYTHONDONTWRITEBYTECODE")


def search_path() -> str:
    """PATH for a task's commands. Our interpreter comes first, so `python` works in any environment."""
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])


class NeedsPrograms(Protocol):
    @property
    def requires_tools(self) -> Sequence[str]: ...
    @property
    def sandbox(self) -> str | None: ...
    @property
    def image(self) -> str | None: ...


def missing_programs(task: NeedsPrograms, sandbox: str | None = None, image: str | None = None) -> list[str]:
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
    # pytest-rerunfailures opens a socket as it starts, which Landlock refuses.
    ours = {"PATH": search_path(), "PYTEST_ADDOPTS": "-p no:tooltrace -p no:rerunfailures"}
    return {**{name: os.environ[name] for name in names if name in os.environ}, **ours}


class ProcessTree(subprocess.Popen[bytes]):
    """A child process that leads a new session, and everything that it starts. By default it gets no input.

    With an `owner`, they all inherit `OWNER_VARIABLE`, by which even another process can find and end them.
    """

    def __init__(
        self, argv: Sequence[str], *, owner: Path | None = None, env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        self._owner = owner
        variables = {**(os.environ if env is None else env), **({OWNER_VARIABLE: str(owner)} if owner else {})}
        super().__init__(argv, env=variables, start_new_session=True, **{"stdin": subprocess.DEVNULL, **options})

    @cached_property
    def exited(self) -> asyncio.Future[int]:
        """The leader's exit code, for the running loop. Use `asyncio.wait`, which never cancels it."""
        return asyncio.wrap_future(in_thread(self.wait))

    def poll_for(self, seconds: float) -> int | None:
        """The leader's exit code, if it exits within that time."""
        with suppress(subprocess.TimeoutExpired):
            self.wait(seconds)
        return self.returncode

    def kill(self) -> None:
        """Kill the leader's process group. Once the leader has been reaped, its number may be another's."""
        if self.returncode is None:
            signal_group(self.pid, signal.SIGKILL)

    def end(self, grace_seconds: float = 0) -> None:
        """Return when the whole tree is gone. With a grace period, the leader first gets SIGTERM."""
        if grace_seconds:
            self.terminate()
            self.poll_for(grace_seconds)
        self.kill()
        self.wait()
        end_processes_of(self._owner or Path(os.devnull), [self.pid])


def run_program(
    argv: Sequence[str], *, timeout: float | None, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Like `subprocess.run` with captured output, but a timeout or an interrupt ends the whole tree."""
    with ProcessTree(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tree:
        try:
            stdout, stderr = tree.communicate(stdin, timeout)
        except BaseException:
            tree.end()
            raise
    return subprocess.CompletedProcess(argv, tree.returncode, stdout, stderr)


class Processes:
    """The process trees of one workspace. Background jobs live on until `stop`."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._trees: list[ProcessTree] = []

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child:
        tree = ProcessTree(argv, owner=self._workspace, env=env, cwd=self._workspace, **streams._asdict())
        self._trees.append(tree)
        return Child(tree.exited, tree.kill)

    async def stop(self) -> None:
        trees, self._trees = self._trees, []
        for tree in trees:
            tree.kill()
        if trees:  # One search of the machine's processes serves them all.
            await asyncio.wait([tree.exited for tree in trees])
            await asyncio.to_thread(end_processes_of, self._workspace, [tree.pid for tree in trees])


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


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
