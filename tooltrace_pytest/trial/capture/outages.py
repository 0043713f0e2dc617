"""A provider's failures, and whether the agent's client got past each by trying again."""

import json
import time
from typing import TYPE_CHECKING, NamedTuple

from tooltrace_pytest.api.errors import ProviderError
from tooltrace_pytest.models.error_codes import RETRIED, Kind
from tooltrace_pytest.models.failures import Failure
from tooltrace_pytest.trial.capture.request import ModelRequest

if TYPE_CHECKING:
    from tooltrace_pytest.trial.live_trial import LiveTrial


class Outage(NamedTuple):
    question: tuple[str, str, int]
    error: ProviderError
    attempts: int
    charged_since: float
    """When the trial's clock began to run for it."""


class Outages:
    def __init__(self, trial: "LiveTrial") -> None:
        self._trial = trial
        self._open: list[Outage] = []
        self._unread: dict[str, ProviderError] = {}
        """Those of calls that escaped capture, by what they asked."""
        self._refunded = 0.0

    def add(self, request: ModelRequest, failure: Failure, charged_since: float, retried: Outage | None) -> None:
        evidence, attempts = request.evidence(failure.evidence), (retried.attempts if retried else 0) + 1
        error = ProviderError(f"{request.public_url}: {evidence}", fatal=failure.kind is Kind.FATAL)
        self._open.append(Outage(_question(request), error, attempts, charged_since))
        if failure.kind in RETRIED:
            self.note_retry(attempts, failure.status, evidence, is_rate_limit=failure.kind is Kind.THROTTLED)

    def end_unread(self, path: str, body: object, failure: str | None) -> None:
        """A call that escaped capture has failed so, or has been answered."""
        asked = json.dumps({**body, "model": None}, sort_keys=True) if isinstance(body, dict) else path
        if failure:
            self._unread[asked] = ProviderError(f"a model call to {path}: {failure}")
        else:
            self._unread.pop(asked, None)

    def note_retry(self, attempt: int, status: int | None, evidence: str, *, is_rate_limit: bool) -> None:
        fields = {"attempt": attempt, "status": status, "rate_limited": is_rate_limit, "evidence": evidence}
        self._trial.recorder.add("provider_retry", **fields)

    def retried_by(self, request: ModelRequest) -> Outage | None:
        """Takes out the failure that this request tries again, and gives the trial back the time that it lost."""
        for asked in list(self._unread):  # The agent may fall back on an API that we can read.
            if request.prompt.user and json.dumps(request.prompt.user) in asked:
                self._unread.pop(asked, None)
        if not (outage := next((each for each in self._open if each.question == _question(request)), None)):
            return None
        self._open.remove(outage)
        # Bounded, so that an agent that retries for ever still runs out of time.
        seconds = min(time.perf_counter() - outage.charged_since, self._trial.job.time_limit - self._refunded)
        self._refunded += seconds
        self._trial.refund(seconds)
        return outage

    def reopen(self, outage: Outage) -> None:
        """Its retry never got an answer."""
        self._open.append(outage)

    def worst(self) -> ProviderError | None:
        errors = [*(each.error for each in self._open), *self._unread.values()]
        return max(errors, key=lambda error: error.fatal, default=None)


def _question(request: ModelRequest) -> tuple[str, str, int]:
    """The same for a retry that goes to another model, or in another format."""
    return request.prompt.system, request.prompt.user, len(request.prompt.results)
