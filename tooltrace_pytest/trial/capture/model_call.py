"""One attempt at a model call, from its request to the end of its reply."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from tooltrace_pytest.api.errors import ProviderError, TrialOver, exhaustion
from tooltrace_pytest.api.tracing import acting_agent_name
from tooltrace_pytest.models.calls import unreadable_call
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure
from tooltrace_pytest.models.replies import Reply, Usage
from tooltrace_pytest.models.reply_stream import ReplyStream
from tooltrace_pytest.trial.capture import recordings
from tooltrace_pytest.trial.capture.outages import Outage
from tooltrace_pytest.trial.capture.request import ModelRequest
from tooltrace_pytest.trial.capture.stream_usage import UsageFilter, asking_for_usage
from tooltrace_pytest.trial.crashes import ReplayMiss
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tapes import waiting
from tooltrace_pytest.trial.tools.dispatch import call_in_progress

if TYPE_CHECKING:
    from tooltrace_pytest.trial.capture.trial_capture import Capture

_AGENTS_OWN = {Kind.CONTEXT_OVERFLOW: "context_overflow", Kind.BLOCKED: "content_filter"}
_BAD_REQUEST = (400, 413, 422)
_NO_KEY = "the recording has no reply to this request, and no API key is set; run this change where there is one"
_STREAM_IS_CUT = "the agent now reads more of a stream than the recorded trial did; run without reuse"
_FORGOTTEN = "the provider no longer has the recorded reply that this request goes on from; run without reuse"
_AT_ONCE_SECONDS = 1.0  # A connection that breaks sooner, with no answer, reached no model.


class ModelCall:
    """Its methods may be called on any thread. The first ending counts."""

    def __init__(
        self, capture: "Capture", request: ModelRequest, retried: Outage | None, *, is_changed: bool, adds_usage: bool
    ) -> None:
        self.capture, self.request = capture, request
        self.step, self.calls_before = capture.trial.steps.count, len(capture.trial.recorder.calls)
        self.parent, self._agent = call_in_progress.get(), acting_agent_name()
        self.heard_at = self._started = time.perf_counter()
        self.is_awaited = True
        """False while it is the agent that holds its stream up."""
        self.uncharged_seconds = 0.0
        """Of a long silence, which is the agent's time only if a reply ends it."""
        self.reply: ReplyStream | None = None
        self._retried = retried
        self._is_changed = is_changed
        self._usage_filter = UsageFilter() if adds_usage else None
        self._first_token_at: float | None = None
        self._key = recordings.request_key(request) if capture.trial.tape else b""
        self._found: waiting.Found | None = None
        self._recorded: recordings.Recorded | None = None
        self.streaming_seconds = 0.0
        """What a recorded stream is to take from its first chunk to its last."""

    def look_up(self, patience: float | None) -> float:
        """Just before sending. The seconds to wait before asking for `recorded`.

        `patience` is the client's own limit on a silence. Raises `TrialOver` on a miss, or if the budget is spent.
        """
        trial = self.capture.trial
        with self._ending_on_error():
            trial.steps.refuse_if_over()
            self._found = waiting.look_up(trial, self._key, self.request.server) if trial.tape else None
            if self._found is None or self._found.exchange.reply is None:
                return self._found.wait if self._found else 0
            self._recorded = recordings.recorded_reply(self.request, self._found.exchange.reply)
            seconds = self._found.exchange.seconds
            until_first = min(seconds, (self._recorded.times[1] or math.inf) / 1000)
            if patience and until_first > patience and trial.job.request.follows:  # The client would not have waited.
                self._recorded = None
                return 0
            self.streaming_seconds = max(0, self._found.wait - until_first)
            return min(self._found.wait, until_first)

    def recorded(self) -> recordings.Recorded | None:
        """The reply, if a tape has it. Otherwise the request is to be sent."""
        trial = self.capture.trial
        if trial.tape and not self._recorded:
            with self._ending_on_error():
                if self._found:
                    waiting.go_live(trial, self._key)
                    self._found, self._started = None, time.perf_counter()
                if trial.job.sweep.reuse and self.request.lacks_key:
                    self._end_trial(ProviderError(f"{self.request.public_url}: {_NO_KEY}", fatal=True))
        return self._recorded

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            with self.capture.lock:
                yield
        except (ProviderError, TrialOver):  # The client would retry the first.
            self.capture.in_flight.discard(self)
            raise TrialOver from None

    def changed_body(self) -> bytes | None:
        if not (self._usage_filter or self._is_changed):
            return None
        return json.dumps(asking_for_usage(self.request.body) if self._usage_filter else self.request.body).encode()

    def begin_reply(self, status: int, headers: Iterable[tuple[str, str]]) -> bool:
        """Whether it is a stream."""
        named = {name.lower(): value for name, value in headers}
        self.reply = ReplyStream(self.request.form, self.request.prompt, status, named)
        return 200 <= status < 300 and (self.request.is_streamed or "event-stream" in named.get("content-type", ""))

    def take_whole(self, content: bytes) -> bool:
        """False if the request is to be sent again, as the agent wrote it. Raises `TrialOver` at a limit."""
        assert self.reply
        if self._usage_filter and self.reply.status in _BAD_REQUEST and b"stream_options" in content:
            self._usage_filter, self.capture.may_ask_for_usage = None, False
            return False
        self.reply.feed(content)
        self.take(b"")
        return True

    def take(self, chunk: bytes) -> bytes:
        """What the agent gets of it. An empty chunk ends the reply. Raises `TrialOver` at a limit."""
        assert self.reply
        with self.capture.lock:
            if self in self.capture.in_flight:
                self.reply.feed(chunk)
                if self.reply.has_output:
                    self.heard_at = time.perf_counter()
                    self._first_token_at = self._first_token_at or self.heard_at
                if self.reply.is_closed or not chunk:
                    is_left = bool(self._recorded and self._recorded.is_left)
                    if is_left and self.capture.trial.job.request.follows and not self.reply.has_stopped:
                        self._end_trial(ReplayMiss(_STREAM_IS_CUT))
                    self._end(self.reply.outcome(is_left=is_left), is_left=is_left)
                    self.capture.trial.steps.refuse_if_over()
        return self._usage_filter.passed(chunk) if self._usage_filter else chunk

    def break_off(self, error: Exception) -> None:
        """The client raised `error`."""
        with self.capture.lock:
            if self not in self.capture.in_flight:
                return
            waited = time.perf_counter() - self._started > _AT_ONCE_SECONDS and "Connect" not in type(error).__name__
            billed = 200 <= self.reply.status < 300 if self.reply else waited
            evidence = exhaustion(error) or f"no reply: {type(error).__name__}: {error}"
            self._end(Failure(Kind.TRANSIENT, evidence, billed=billed))

    def leave(self) -> None:
        """The agent reads no further. It may be the garbage collector that says so."""
        with self.capture.lock:
            if self not in self.capture.in_flight:
                return
            if self.reply and (self.reply.has_output or self.reply.has_stopped):
                self._end(self.reply.outcome(is_left=True), is_left=True)
                return
            self.capture.in_flight.remove(self)
            self._count_abandoned(None)
            if tape := self.capture.trial.tape:
                tape.abandon(self._key)
            if self._retried:
                self.capture.outages.reopen(self._retried)

    def _end(self, outcome: Reply | Failure, *, is_left: bool = False) -> None:
        capture, trial = self.capture, self.capture.trial
        capture.in_flight.remove(self)
        if isinstance(outcome, Failure) and outcome.billed:
            self._count_abandoned(outcome.usage)
        is_redirect = self.reply is not None and 300 <= self.reply.status < 400
        if isinstance(outcome, Failure) and not (is_redirect or _is_agents_own(outcome)):
            capture.outages.add(self.request, outcome, self._started + self.uncharged_seconds, self._retried)
            return
        if is_redirect:  # The client's next request is the call.
            if self._retried:
                capture.outages.reopen(self._retried)
            return
        if isinstance(outcome, Failure) and trial.job.request.follows and "previous_response" in outcome.evidence:
            trial.steps.conclude(Ending("error", error=ReplayMiss(_FORGOTTEN)))
            return
        is_cut_off = is_left and trial.steps.is_over and not capture.has_finished
        if trial.tape and self.reply and not (self._recorded or is_cut_off):
            stored = recordings.stored_reply(self.request, self.reply, trial.tape, self._times(), is_left=is_left)
            trial.keep(self._key, stored)
        if isinstance(outcome, Reply):
            self._record(outcome, is_left=is_left)
        elif outcome.kind is Kind.UNPARSED_CALL:
            call = unreadable_call("the server could not parse the tool call", self.request.evidence(outcome.evidence))
            capture.add_calls(self, [call])
        else:
            evidence = self.request.evidence(outcome.evidence)
            trial.recorder.flag(_AGENTS_OWN.get(outcome.kind, "request_rejected"), evidence)
            if outcome.kind is Kind.REJECTED and (error := capture.rejections.add(self.request.body, evidence)):
                trial.steps.conclude(Ending("error", error=error))
        if self.uncharged_seconds:
            trial.refund(-self.uncharged_seconds)

    def _record(self, reply: Reply, *, is_left: bool) -> None:
        request, body = self.request, self.reply and self.reply.body
        reply.model, reply.system_prompt = reply.model or request.model, request.system_label
        reply.agent = self._agent
        reply.reused, (reply.duration_ms, reply.time_to_first_token_ms) = bool(self._recorded), self._times()
        if is_left and not reply.tokens:
            self._count_abandoned(None)
        with suppress(Failure):
            reply.calls += request.form.other_calls(body) if body else ()
        self.capture.record(self, reply)

    def _times(self) -> Sequence[float | None]:
        if self._recorded:
            return self._recorded.times
        moments = time.perf_counter(), self._first_token_at if self.request.is_streamed else None
        return [each and round((each - self._started) * 1000, 3) for each in moments]

    def _end_trial(self, error: ProviderError) -> NoReturn:
        self.capture.in_flight.discard(self)
        self.capture.trial.steps.conclude(Ending("error", error=error))
        raise TrialOver

    def _count_abandoned(self, usage: Usage | None) -> None:
        request, trial = self.request, self.capture.trial
        if self._found:
            trial.record_abandoned(None, estimated=True)
            return
        pricer = self.capture.pricer(request)
        if (cost := pricer.cost(usage or Usage())).at_least is not None:
            trial.record_abandoned(cost.at_least, estimated=cost.usd is None)
        else:
            seconds = time.perf_counter() - self._started
            trial.record_abandoned(pricer.estimate(request.content, seconds, request.prompt.max_tokens), estimated=True)


def _is_agents_own(failure: Failure) -> bool:
    """Such a trial is graded, and the failure is part of its recording."""
    is_bad_request = failure.kind is Kind.REJECTED and failure.status in _BAD_REQUEST
    return is_bad_request or failure.kind in (*_AGENTS_OWN, Kind.UNPARSED_CALL)
