"""What someone else's code raised, and whose fault that was."""

import traceback
from pathlib import Path

from tooltrace_pytest.api.errors import PluginError, ProviderError, SandboxError, ToolTraceError, exhaustion
from tooltrace_pytest.api.results import Fault, Party


class ScorerError(ToolTraceError):
    """A scorer crashed or answered nonsense, so the trial was not measured."""


_NOT_USERS = (str(Path(__file__).parents[1]), str(Path(traceback.__file__).parent), "<frozen ")
# What the makers' SDKs call their errors, by name so that none has to be imported.
_OUTAGES = {
    "APIConnectionError",
    "APITimeoutError",
    "RateLimitError",
    "InternalServerError",
    "OverloadedError",
}
_REFUSALS = {"AuthenticationError", "PermissionDeniedError"}
_SDK_ERRORS = {"APIError", "ModelHTTPError"}
_PARTIES: dict[type[BaseException], Party] = {
    ProviderError: "provider",
    SandboxError: "sandbox",
    ScorerError: "scorer",
    PluginError: "plugin",
}


def describe_crash(error: BaseException) -> str:
    """The exception and the innermost line of the user's own code."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(_NOT_USERS)]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    place = f" (at {Path(own[-1].filename).name}:{own[-1].lineno} in {own[-1].name})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def breakdown(error: BaseException) -> Fault | None:
    """The fault of anyone but the agent, which leaves the trial unmeasured."""
    error = outage_behind(error) or error
    for kind, party in _PARTIES.items():
        if isinstance(error, kind):
            return Fault(party=party, evidence=str(error))
    shortage = exhaustion(error)
    return Fault(party="sandbox", evidence=shortage) if shortage else None


def outage_behind(error: BaseException) -> ProviderError | None:
    """The provider's failure, if that is what made an agent with its own model client crash."""
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None or isinstance(cause, ProviderError):
            return cause
        names = {kind.__name__ for kind in type(cause).__mro__}
        if names & _SDK_ERRORS:
            status = getattr(cause, "status_code", None) or getattr(cause, "code", None)
            status = status if isinstance(status, int) else 0
            fatal = bool(names & _REFUSALS) or status in (401, 403, 404) or "insufficient_quota" in str(cause)
            if fatal or names & _OUTAGES or status in (408, 429) or status >= 500:
                return ProviderError(f"{type(cause).__name__}: {cause}", fatal=fatal)
        cause = cause.__cause__
    return None
