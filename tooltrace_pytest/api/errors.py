"""Errors that a user can act on. Each carries the exit code of the `tooltrace` command."""

import errno
import os


class ToolTraceError(Exception):
    """The base of our errors. The message says what is wrong and how to fix it."""

    exit_code = 5


class UsageError(ToolTraceError):
    """An option or argument is wrong."""

    exit_code = 2


class TaskError(ToolTraceError):
    """A task cannot be found or loaded."""

    exit_code = 3


class AgentError(ToolTraceError):
    """The agent cannot start, so no trial could measure it. Stops the sweep."""

    exit_code = 4


class MissingKey(AgentError):
    """A sweep that reuses replies goes ahead all the same, until a request needs the key."""


class ProviderError(ToolTraceError):
    """The model's server failed. The trial is errored, not failed.

    A `fatal` error, such as a bad key, would hit every trial and stops the sweep.
    """

    exit_code = 4

    def __init__(self, message: str, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.fatal = fatal


class SandboxError(ToolTraceError):
    """The sandbox broke. The trial is errored, not failed."""


class PluginError(ToolTraceError):
    """A plugin or a tool's own server broke. In a trial, that is errored, not failed."""


class BundleError(ToolTraceError):
    """A bundle or plan is damaged, or cannot be written."""


class PolicyViolation(ToolTraceError):
    """The agent asked for something that the task forbids, such as a path outside the workspace."""


class ToolCallFailed(Exception):
    """Raised by a `@traced` function whose call was denied or faulted, and by `ToolResult.value` of a failed call."""


class TrialOver(BaseException):
    """Raised inside an agent that acts after its trial has ended.

    Like `KeyboardInterrupt`, it passes through `except Exception`, so retry loops let it out.
    """


def missing_extra(feature: str, package: str) -> UsageError:
    return UsageError(f"{feature} needs another package; install it with `pip install {package}`")


def error_with_code(exit_code: int, message: str) -> ToolTraceError:
    """An error that has crossed from another process."""
    error = ToolTraceError(message)
    error.exit_code = exit_code
    return error


_EXHAUSTED = {
    errno.EMFILE: "raise the limit with `ulimit -n`, or lower the concurrency",
    errno.ENFILE: "lower the concurrency",
    errno.EAGAIN: "raise the limit with `ulimit -u`, or lower the concurrency",
    errno.ENOMEM: "lower the concurrency",
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space",
}


def exhaustion(error: BaseException) -> str | None:
    """If `error` means that this machine ran out of something, which is never the agent's fault: the fix."""
    if isinstance(error, OSError) and error.errno in _EXHAUSTED:
        return f"{os.strerror(error.errno)}; {_EXHAUSTED[error.errno]}"
    return None


_IN_THE_WAY = "a file is where a folder must be; move it, or choose another path"
_UNWRITABLE = {
    errno.EEXIST: _IN_THE_WAY,
    errno.ENOTDIR: _IN_THE_WAY,
    errno.EISDIR: "it is a folder; name a file",
    errno.EACCES: "permission denied; choose a path that you can write",
    errno.EROFS: "the disk is read-only; choose a path that you can write",
}


def cannot_write(path: object, error: OSError) -> BundleError:
    """Says why, with the fix where one is known. A path that the user must change exits as a wrong argument does."""
    wrong_path = _UNWRITABLE.get(error.errno or 0)
    failure = BundleError(f"cannot write {path}: {exhaustion(error) or wrong_path or error.strerror or error}")
    if wrong_path:
        failure.exit_code = UsageError.exit_code
    return failure
