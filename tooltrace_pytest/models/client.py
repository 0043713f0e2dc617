"""Sending a request with retries, without charging the agent for the provider's faults."""

import asyncio
import json
import random
import re
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import to_json

from tooltrace_pytest.api.errors import ProviderError, TrialOver
from tooltrace_pytest.api.text import clip, counted
from tooltrace_pytest.models.calls import unreadable_call
from tooltrace_pytest.models.classification import with_usage
from tooltrace_pytest.models.concurrency import remaining_requests
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.endpoint import Endpoint, server_of
from tooltrace_pytest.models.error_codes import RETRIED, Kind
from tooltrace_pytest.models.failures import Failure
from tooltrace_pytest.models.limiter import Limiter
from tooltrace_pytest.models.prices import Pricer
from tooltrace_pytest.models.replies import Exchange, Json, Reply, Usage, WireFormat
from tooltrace_pytest.models.request_defaults import OutgoingRequest, ServerSupport
from tooltrace_pytest.models.side_routes import SideRoute
from tooltrace_pytest.models.silence import SilenceTimer, SilenceWatch

if TYPE_CHECKING:
    from tooltrace_pytest.models.transport import Response, Transport

_MAX_EVIDENCE_CHARACTERS = 1000
_MAX_DOUBLINGS = 6
_RETRIES_OF_AN_ABSENT_SERVER = 2
_TAPED_FAILURES = (Kind.CONTEXT_OVERFLOW, Kind.UNPARSED_CALL, Kind.REJECTED, Kind.BLOCKED)
_NOT_SERVED = (403, 404, 405, 501)  # Of a side route, which many servers and keys lack.
_jitter = random.SystemRandom()  # Workers that seed `random` alike must not retry in step.
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Caller(Protocol):
    """Whoever waits for a reply. A `Trial` is one."""

    def waiting(self) -> AbstractContextManager[None]: ...

    def refund(self, seconds: float) -> None: ...

    def record(self, event: str, /, **payload: Any) -> None: ...

    def record_abandoned(self, usd: float | None, *, estimated: bool) -> None: ...

    @property
    def is_taped(self) -> bool: ...

    async def arecall(self, request: bytes, *, server: str = "") -> str | None: ...

    def keep(self, request: bytes, reply: str) -> None: ...


class NullCaller:
    """A caller with no clock, trace or tape."""

    is_taped = False

    def waiting(self) -> AbstractContextManager[None]:
        return nullcontext()

    def refund(self, seconds: float) -> None:
        pass

    def record(self, event: str, /, **payload: Any) -> None:
        pass

    def record_abandoned(self, usd: float | None, *, estimated: bool) -> None:
        pass

    async def arecall(self, request: bytes, *, server: str = "") -> str | None:
        return None

    def keep(self, request: bytes, reply: str) -> None:
        pass


_NULL_CALLER = NullCaller()


class ContextOverflow(Exception):
    """The conversation no longer fits the model, which is the agent's doing."""


class Rejected(ProviderError):
    """The server found fault with this one request."""

    def __init__(self, url: str, evidence: str, status: int) -> None:
        super().__init__(f"{url}: {evidence}")
        self.evidence, self.status = evidence, status


class Blocked(ProviderError):
    """A safety system stopped the conversation. An agent's trial is graded as it stands."""

    def __init__(self, url: str, evidence: str, status: int | None, code: str | None) -> None:
        super().__init__(f"{url}: {evidence}")
        self.evidence, self.status, self.code = evidence, status, code


class _Request:
    """`text` is what a tape holds. What is sent may add our defaults to it."""

    def __init__(self, asked: Json) -> None:
        self.asked = asked
        self.outgoing: OutgoingRequest | None = None
        self.uncharged_seconds = 0.0
        """How much of the last attempt was never on the caller's clock."""
        self.recorded_times: Sequence[float | None] = ()
        """For a reply from a tape: its duration and its time to the first token, in milliseconds."""

    @cached_property
    def text(self) -> bytes:
        return _encoded(self.asked)

    def to_send(self) -> bytes:
        body = self.outgoing.body() if self.outgoing else self.asked
        try:
            return to_json(body)
        except ValueError:  # It is the quicker, but refuses lone surrogates and deep nesting.
            return _encoded(body)


class _RetryState:
    """What one request's failed attempts have cost so far."""

    attempts: int = 0
    retries_used: int = 0
    seconds_lost: float = 0.0
    successes_seen: int | None = None


class ModelClient:
    """Shared by all the trials of one agent."""

    def __init__(
        self,
        endpoint: Endpoint,
        config: ModelConfig,
        wire: WireFormat,
        pricer: Pricer,
        side_route: SideRoute | None = None,
    ) -> None:
        self._side_route = side_route
        self._wire = wire
        self._pricer = pricer
        self._support = ServerSupport()
        self._highest_reported_cost: float | None = None
        self._endpoint = endpoint
        self._config = config
        self._limiter = Limiter()
        self._transport: Transport | None = None
        self._silence_timer: SilenceTimer

    async def aclose(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            await transport.close()

    async def ask(self, conversation: Exchange, caller: Caller = _NULL_CALLER, *, forwarded: bool = False) -> Reply:
        """The model's next reply. A `forwarded` request is a program's own, and goes as it is.

        Raises `ContextOverflow`, `Blocked`, `Rejected` or another `ProviderError`.
        """
        transport = self._transport or self._connect(caller)
        request = _Request(conversation.request())
        if not forwarded:
            request.outgoing = OutgoingRequest(request.asked, self._wire, self._config, self._support)
        retries = _RetryState()
        while True:
            if not self._limiter.try_enter():
                await self._queue(caller, retries)
            started = time.perf_counter()
            try:
                return await self._attempt(transport, request, conversation, caller)
            except Failure as failure:
                if failure.kind is Kind.CONTEXT_OVERFLOW:
                    raise ContextOverflow(self._evidence(failure)) from None
                if failure.kind is Kind.BLOCKED:
                    url, code = self._endpoint.public_url, _code_in(failure.evidence)
                    raise Blocked(url, self._evidence(failure), failure.status, code) from None
                lost = time.perf_counter() - started
                caller.refund(lost - request.uncharged_seconds)
                if retries.attempts:  # Else a request that times out could never be tried again.
                    retries.seconds_lost += lost
                wait = self._plan_retry(failure, retries, transport)
                caller.record(
                    "provider_retry",
                    attempt=retries.attempts,
                    status=failure.status,
                    rate_limited=failure.kind is Kind.THROTTLED,
                    evidence=self._evidence(failure),
                    wait_seconds=round(wait, 3),
                )
                if self._limiter.limit.refuses_single_requests:
                    # Keep the slot meanwhile, or the whole queue would run into the same refusal.
                    await _pause(caller, wait)
                    continue
            finally:
                self._limiter.leave()
            await _pause(caller, wait)

    def _connect(self, caller: Caller) -> "Transport":
        with caller.waiting():
            from tooltrace_pytest.models.transport import Transport

            self._silence_timer = SilenceTimer()
            config, method = self._config, self._side_route.method if self._side_route else "POST"
            self._transport = Transport(
                self._endpoint,
                self._wire.assembler,
                timeout=config.timeout_seconds,
                stream=config.stream,
                method=method,
            )
            return self._transport

    async def _queue(self, caller: Caller, retries: _RetryState) -> None:
        """Wait for a slot. The wait counts against `max_wait_seconds` only if no request succeeds meanwhile."""
        # A healthy request may take all of its timeout, so the queue is at least that patient.
        patience = max(self._config.max_wait_seconds, self._config.timeout_seconds)
        started, successes = time.perf_counter(), self._limiter.successes
        with caller.waiting():
            if not await self._limiter.enter(patience):
                raise self._error(f"rate limited, and no request has succeeded for {patience:g} s")
        if self._limiter.successes == successes:
            retries.seconds_lost += time.perf_counter() - started

    async def _attempt(
        self, transport: "Transport", request: _Request, conversation: Exchange, caller: Caller
    ) -> Reply:
        probe = self._limiter.probing
        started, response = time.perf_counter(), None
        try:
            response = await (self._through_tape if caller.is_taped else self._post)(transport, request, caller)
            reply = conversation.add_reply(response.body)
        except Failure as failure:
            with_usage(failure, self._wire, response.body if response else None)
            failure.billed |= response is not None and response.first_token_at is not None
            if failure.kind is Kind.THROTTLED:
                self._limiter.throttled(probe=probe)
            if failure.billed:
                self._record_abandoned(request, caller, started, failure.usage)
            if failure.kind is not Kind.UNPARSED_CALL:
                raise
            # This is the model's answer. Retrying it away would flatter the agent.
            reply = Reply(calls=[unreadable_call("the server could not parse the tool call", self._evidence(failure))])
        except asyncio.CancelledError:
            self._record_abandoned(request, caller, started)
            raise
        # Anthropic's rate limits leave out cache reads.
        fresh = reply.tokens and (reply.tokens.prompt_tokens or 0) - (reply.tokens.cached_prompt_tokens or 0)
        remaining = remaining_requests(response.headers, max(0, fresh or 0)) if response else None
        self._limiter.succeeded(probe=probe, remaining=remaining)
        if cost := reply.usage.reported_cost_usd:
            self._highest_reported_cost = max(cost, self._highest_reported_cost or 0)
        reply.duration_ms = (time.perf_counter() - started) * 1000
        if response and response.first_token_at is not None:
            reply.time_to_first_token_ms = (response.first_token_at - started) * 1000
        if request.recorded_times:
            reply.reused, (reply.duration_ms, reply.time_to_first_token_ms) = True, request.recorded_times
        return reply

    async def _post(self, transport: "Transport", request: _Request, caller: Caller) -> "Response":
        """Sends again at once if the server refuses one of our defaults."""
        started, silence, response = time.perf_counter(), SilenceWatch(caller, self._silence_timer), None
        try:
            while response is None:
                try:
                    response = await transport.post(request.to_send(), silence.heard)
                except Failure as failure:
                    if self._side_route and failure.status in _NOT_SERVED:
                        failure.kind = Kind.REJECTED
                    if not (request.outgoing and request.outgoing.adapt(failure)):
                        raise
        finally:
            silence.close()
            request.uncharged_seconds = silence.uncharged_seconds
        try:
            silence.charge()
        except TrialOver:
            self._record_abandoned(request, caller, started, self._wire.read_usage(response.body))
            raise
        return response

    async def _through_tape(self, transport: "Transport", request: _Request, caller: Caller) -> "Response":
        """Failures that are the agent's own doing are part of the recording. The provider's are not."""
        from tooltrace_pytest.models.transport import Response

        request.recorded_times = None, None  # Nothing is paid for a wait that is cancelled.
        if (
            recalled := await caller.arecall(request.text, server=server_of(self._endpoint.url, self._endpoint.headers))
        ) is not None:
            kept = json.loads(recalled)
            if "failure" in kept:
                raise Failure(Kind[kept["failure"]], kept["evidence"], kept.get("status"))
            request.recorded_times = kept.get("times", (None, None))
            return Response(kept["body"])
        started, request.recorded_times = time.perf_counter(), ()
        try:
            response = await self._post(transport, request, caller)
        except Failure as failure:
            if failure.kind in _TAPED_FAILURES:
                kept = {"failure": failure.kind.name, "evidence": self._evidence(failure), "status": failure.status}
                caller.keep(request.text, json.dumps(kept))
            raise
        times = [each and round((each - started) * 1000, 1) for each in (time.perf_counter(), response.first_token_at)]
        caller.keep(request.text, json.dumps({"body": response.body, "times": times}))
        return response

    def _record_abandoned(self, request: _Request, caller: Caller, started: float, usage: Usage | None = None) -> None:
        if self._side_route and not self._side_route.read_usage:
            return
        if request.recorded_times:
            caller.record_abandoned(None, estimated=True)
            return
        cost = self._pricer.cost(usage or Usage())
        if cost.at_least is not None:
            caller.record_abandoned(cost.at_least, estimated=cost.usd is None)
            return
        estimate = self._pricer.estimate(request.text, time.perf_counter() - started, self._config.max_tokens)
        caller.record_abandoned(self._highest_reported_cost if estimate is None else estimate, estimated=True)

    def _plan_retry(self, failure: Failure, retries: _RetryState, transport: "Transport") -> float:
        """How long to wait before the next attempt. Raises `ProviderError` if there is to be none."""
        config, evidence = self._config, self._evidence(failure)
        returned = (400, 413, 422, *(_NOT_SERVED if self._side_route else ()))
        if failure.kind is Kind.REJECTED and (status := failure.status or 0) in returned:
            raise Rejected(self._endpoint.public_url, evidence, status) from None
        if failure.kind not in RETRIED:
            raise self._error(evidence, fatal=failure.kind is Kind.FATAL) from None

        retries.attempts += 1
        backoff = config.backoff_seconds * 2.0 ** min(retries.retries_used, _MAX_DOUBLINGS)
        wait = backoff * _jitter.uniform(0.5, 1)
        if failure.retry_after:
            wait = failure.retry_after + min(wait, failure.retry_after * _jitter.uniform(0, 0.25))
        retries.seconds_lost += wait

        absent = failure.kind is Kind.UNREACHABLE and not transport.has_answered
        allowed = min(config.max_retries, _RETRIES_OF_AN_ABSENT_SERVER) if absent else config.max_retries
        out_of_time = retries.seconds_lost > config.max_wait_seconds
        if out_of_time or retries.retries_used >= allowed:
            if absent:
                hint = "is the server running, and is 'base_url' right?"
                raise self._error(f"{evidence}; {hint}", fatal=True) from None
            why = f", as waiting {wait:.3g} s more would pass 'max_wait_seconds'" if out_of_time else ""
            attempts = counted(retries.attempts, "attempt")
            raise self._error(f"gave up after {attempts}{why}: {evidence}") from None

        # Losing a race for capacity to our own other requests is no sign of an outage.
        outrun = retries.successes_seen not in (None, self._limiter.successes)
        retries.retries_used += not (outrun and failure.kind is Kind.THROTTLED)
        retries.successes_seen = self._limiter.successes
        return wait

    def _evidence(self, failure: Failure) -> str:
        return clip(self._endpoint.hide_secrets(failure.evidence), _MAX_EVIDENCE_CHARACTERS)

    def _error(self, message: str, *, fatal: bool = False) -> ProviderError:
        return ProviderError(f"{self._endpoint.public_url}: {message}", fatal=fatal)


def _encoded(body: Json) -> bytes:
    # Strict servers refuse a lone surrogate even when it is escaped, so it goes as "?".
    return _encode(body).encode(errors="replace")


def _code_in(evidence: str) -> str | None:
    return found[1] if (found := re.search(r"\((\w+)\)$", evidence)) else None


async def _pause(caller: Caller, seconds: float) -> None:
    with caller.waiting():
        await asyncio.sleep(seconds)
