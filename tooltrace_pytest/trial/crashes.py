"""What someone else's code raised, and whose fault that was."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from tooltrace_pytest.api.errors import PluginError, ProviderError, SandboxError, ToolTraceError, exhaustion
from tooltrace_pytest.api.results import Fault, Party
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.models.error_codes import Kind, error_kind


class ScorerError(ToolTraceError):
    """A scorer crashed or answered nonsense, so the trial was not measured."""


class FixtureError(ToolTraceError):
    """A test's fixture broke, or the test checked what cannot be seen, so the trial was not measured."""


class ReplayMiss(ProviderError):
    """The recording has no reply for a request. Callers treat it as they do a model's failure."""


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
# The same for the standard library, requests, httpx and aiohttp.
_NO_ANSWER = {
    *("ConnectionRefusedError", "ConnectionResetError", "gaierror"),
    *("ConnectTimeout", "ReadTimeout", "ConnectError", "ServerTimeoutError", "ServerDisconnectedError"),
}
_HTTP_ERRORS = {"HTTPError", "HTTPStatusError", "ClientResponseError"}
_PARTIES: dict[type[BaseException], Party] = {
    ReplayMiss: "recording",
    ProviderError: "provider",
    SandboxError: "sandbox",
    ScorerError: "scorer",
    PluginError: "plugin",
    FixtureError: "fixture",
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
    for cause in _chain(error):
        if isinstance(cause, ProviderError):
            return cause
        names = _names(cause)
        if names & _SDK_ERRORS:
            status = status_of(cause)
            kind = error_kind(status if status >= 400 else None, f"{cause} {getattr(cause, 'body', '')}")
            if kind is Kind.BLOCKED:
                return None
            fatal = bool(names & _REFUSALS) or kind is Kind.FATAL
            if fatal or names & _OUTAGES or is_unavailable(status):
                return ProviderError(f"{type(cause).__name__}: {cause}", fatal=fatal)
    return None


def own_server_down(error: BaseException, calls: Sequence[RecordedCall]) -> ProviderError | None:
    """The outage, if an agent's plain HTTP client got no answer.

    A tool's error that the agent let through is its own crash: surviving those is what faults measure.
    """
    causes = _chain(error, handled=True)
    from_tools = {call.error for call in calls if call.error}
    if any(from_tools & {str(cause), f"{type(cause).__name__}: {cause}"} for cause in causes):
        return None
    for cause in causes:
        if _names(cause) & _NO_ANSWER or (_names(cause) & _HTTP_ERRORS and is_unavailable(status_of(cause))):
            return ProviderError(f"a server that the agent calls is unavailable: {describe_crash(error)}")
    return None


def _chain(error: BaseException, *, handled: bool = False) -> list[BaseException]:
    """With `handled`, also what was being handled when each was raised, which is how HTTP clients wrap errors."""
    chain = [error]
    while len(chain) < 10 and (cause := chain[-1].__cause__ or (chain[-1].__context__ if handled else None)):
        chain.append(cause)
    return chain


def _names(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def status_of(error: object) -> int:
    holders = (error, getattr(error, "response", None))
    found = (getattr(each, name, None) for each in holders for name in ("status_code", "status", "code"))
    return next((status for status in found if isinstance(status, int)), 0)


def is_unavailable(status: int) -> bool:
    return status in (408, 429) or status >= 500
