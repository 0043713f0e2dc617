"""What a trial may call for as it goes: sandboxes, helper models and its tape. Made on demand, released together."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, Literal

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.sandboxes import Sandbox, TaskContainer
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.job import Job
from tooltrace_pytest.trial.tools.tool_host import Release, release_all

if TYPE_CHECKING:
    from tooltrace_pytest.trial.helper_models import Helper
    from tooltrace_pytest.trial.tapes.tape import Tape

NO_JUDGE = "it needs a judge model; choose one with --tooltrace-judge-model"


class TrialResources:
    def __init__(self, job: Job, folder: TrialFolder) -> None:
        self.releases: list[Release] = []
        self.helpers: dict[str, Helper] = {}
        self.own_sandbox: Sandbox | None = None
        """The one that the agent's own program ran in."""
        self.container: TaskContainer | None = None
        self.tape: Tape | None = None
        self.waiting: Callable[[], AbstractContextManager[object]] = nullcontext
        self._job = job
        self._folder = folder
        self._sandboxes: list[Sandbox] = []
        if (job.sweep.record or job.request.replays or job.request.follows) and not job.agent.scripted:
            self.tape = _new_tape(job, folder)

    def sandbox(self, **grants: Any) -> Sandbox:
        """A new one, except that a task with a `container` has the same throughout."""
        if self.container:
            if grants:
                self.container.grant(**grants)
            return self.container
        job = self._job
        grants |= {"private_paths": job.sweep.private_paths, "waiting": lambda: self.waiting()}
        grants["allow_network"] = job.sweep.allow_network
        made = self._folder.open_sandbox(job.make_sandbox, image=job.sweep.image, scripted=job.agent.scripted, **grants)
        self._sandboxes.append(made)
        if job.prepared.task.container:
            if not isinstance(made, TaskContainer):
                raise SandboxError("a task with a 'container' runs only in the sandboxes auto, docker and podman")
            self.container = made
        return made

    def may_have_run_commands(self) -> bool:
        return bool(self.container) or any(each.isolation().sandbox != "unused" for each in self._sandboxes)

    def agents_sandbox(self, **grants: Any) -> Sandbox:
        self.own_sandbox = self.sandbox(**grants)
        return self.own_sandbox

    def helper(self, role: Literal["judge", "user"]) -> "Helper | None":
        """None if the sweep has no model for that role."""
        sweep = self._job.sweep
        config = sweep.judge_model if role == "judge" else sweep.user_model
        if config is not None and role not in self.helpers:
            from tooltrace_pytest.trial.helper_models import Helper

            self.helpers[role] = Helper(role, config, sweep.meter, self.tape)
            self.releases.append(self.helpers[role].aclose)
        return self.helpers.get(role)

    async def stop_sandboxes(self) -> None:
        for sandbox in self._sandboxes:
            await sandbox.stop()

    async def release(self) -> None:
        await release_all(self.releases)
        for sandbox in self._sandboxes:
            with suppress(SandboxError, OSError):  # The verdict stands; the sweep's own clean-up tries again.
                await (self.container.remove() if self.container else sandbox.stop())
        self._sandboxes.clear()  # They refer back to this, and a cycle waits for the collector.


def _new_tape(job: Job, folder: TrialFolder) -> "Tape":
    from tooltrace_pytest.trial.tapes.matching import OF_GIT
    from tooltrace_pytest.trial.tapes.stored_text import StoredText
    from tooltrace_pytest.trial.tapes.tape import Tape

    sweep, request = job.sweep, job.request
    folders = {"workspace": folder.files.root, "scratch": sweep.scratch.path, "trial folder": sweep.scratch.folder}
    text = StoredText(folders | ({"project": sweep.root} if sweep.root else {}), sweep.redactor)
    varies = [*sweep.varies, *(OF_GIT if "git" in job.prepared.task.allowed_tools else ())]
    return Tape(text, varies, replays=request.replays, follows=request.follows.tape if request.follows else None)
