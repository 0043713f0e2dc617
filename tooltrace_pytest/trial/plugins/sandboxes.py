"""Wrappers for third-party sandboxes, which report any fault in one as a `SandboxError`."""

import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tooltrace_pytest.api.errors import SandboxError, ToolTraceError
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.sandboxes import MAX_OUTPUT_BYTES, CommandResult, RunningCommand, Sandbox, SandboxSetup
from tooltrace_pytest.host.threads import off_loop
from tooltrace_pytest.trial.clock import interruptible, within

T = TypeVar("T")

STOP_SECONDS = 60.0
START_SECONDS = 600.0


def guarded_sandbox(make: Callable[[SandboxSetup], Sandbox], setup: SandboxSetup) -> Sandbox:
    """Whatever goes wrong in this sandbox is a `SandboxError`, and so is not held against the agent."""
    try:
        sandbox = made_in_time(make, setup)
    except ToolTraceError:
        raise
    except (Exception, SystemExit) as error:
        raise SandboxError(f"the sandbox cannot start: {type(error).__name__}: {error}") from error
    if not isinstance(sandbox, Sandbox):
        raise SandboxError(f"the sandbox cannot start: its factory gave {type(sandbox).__name__}, not a Sandbox")
    return sandbox if type(sandbox).__module__.startswith("tooltrace_pytest.") else GuardedSandbox(sandbox, setup)


def made_in_time(make: Callable[[SandboxSetup], Sandbox], setup: SandboxSetup) -> Sandbox:
    """Raises `TimeoutError` if a factory that is not ours hangs."""
    if str(getattr(make, "__module__", "")).startswith("tooltrace_pytest."):
        return make(setup)
    with interruptible(STOP_SECONDS):
        return make(setup)


class GuardedSandbox(Sandbox):
    def __init__(self, inner: Sandbox, setup: SandboxSetup) -> None:
        super().__init__(setup)
        self.python, self.cuts_network = inner.python, inner.cuts_network
        self._inner = inner
        self._hung = False

    def __getattr__(self, name: str) -> Any:
        """A plugin's tools may know more of its sandbox than we do."""
        return getattr(self._inner, name)

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
    ) -> CommandResult:
        work = partial(self._inner.run, argv, timeout=timeout, env=env, max_output=max_output)
        return _of_type(CommandResult, "run", await _checked("run", None, work))

    async def start(self, argv: Sequence[str], **options: Any) -> RunningCommand:
        return await _checked("start", None, partial(self._inner.start, argv, **options))

    async def stop(self) -> None:
        if not self._hung:  # Once is long enough to wait.
            self._hung = True
            try:
                await _checked("stop", STOP_SECONDS, self._inner.stop)
            except SandboxError as error:
                self._hung = isinstance(error.__cause__, TimeoutError)
                raise
            self._hung = False

    def isolation(self) -> Isolation:
        try:
            with interruptible(STOP_SECONDS):
                return _of_type(Isolation, "isolation", self._inner.isolation())
        except SandboxError:
            raise
        except (Exception, SystemExit) as error:
            raise _broken("isolation", error) from error


def is_provider(thing: object) -> bool:
    """ToolTrace Bench's shape of a sandbox."""
    is_foreign = isinstance(thing, type) and not issubclass(thing, Sandbox)
    return is_foreign and hasattr(thing, "start") and hasattr(thing, "cleanup")


class ProviderSandbox(GuardedSandbox):
    """A provider only makes a folder. The agent starts from a copy of it, and commands run as under `local`."""

    def __init__(
        self, name: str, provider: type, local: Callable[[SandboxSetup], Sandbox], setup: SandboxSetup
    ) -> None:
        super().__init__(local(setup), setup)
        self._name = name
        self._provider = provider

    async def furnish(self, releases: list[Callable[[], Awaitable[object]]]) -> None:
        """Once in a trial, before the agent acts. Its `cleanup` joins what is released after scoring."""
        provider = await _checked("constructor", START_SECONDS, lambda: off_loop(self._provider))
        releases.append(lambda: off_loop(provider.cleanup))
        await _checked("start", START_SECONDS, lambda: off_loop(self._copy_from, provider))

    def _copy_from(self, provider: Any) -> None:
        folder = Path(provider.start(self.setup.task))
        shutil.copytree(folder, self.setup.workspace, symlinks=True, dirs_exist_ok=True)

    def isolation(self) -> Isolation:
        return super().isolation().model_copy(update={"sandbox": self._name})


async def _checked(method: str, seconds: float | None, work: Callable[[], Awaitable[T]]) -> T:
    """Without `seconds`, the clock of the trial or the scorer is the limit."""
    try:
        return await (within(seconds, work) if seconds else work())
    except ToolTraceError:
        raise
    except (Exception, SystemExit) as error:
        raise _broken(method, error) from error


def _of_type(kind: type[T], method: str, answer: object) -> T:
    if not isinstance(answer, kind):
        raise SandboxError(f"the sandbox's {method} must return {kind.__name__}, not {type(answer).__name__}")
    return answer


def _broken(method: str, error: BaseException) -> SandboxError:
    return SandboxError(f"the sandbox's {method} failed: {type(error).__name__}: {error}")
