"""What one trial's captured model calls add up to: its turns, tool calls, steps and outages."""

import asyncio
import concurrent.futures
import mmap
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.errors import AgentError, ProviderError, TrialOver, UsageError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.models import silence
from tooltrace_pytest.models.calls import lost_call_evidence
from tooltrace_pytest.models.config import ModelConfig, Price
from tooltrace_pytest.models.gateway_formats import GEMINI
from tooltrace_pytest.models.parts import count_in, object_in
from tooltrace_pytest.models.prices import Pricer
from tooltrace_pytest.models.replies import Reply
from tooltrace_pytest.models.turns import ParsedTurn, record_reply, turn_of
from tooltrace_pytest.trial.bridge.rejections import Rejections
from tooltrace_pytest.trial.capture import running_captures
from tooltrace_pytest.trial.capture.clients import PATCHES
from tooltrace_pytest.trial.capture.model_call import ModelCall
from tooltrace_pytest.trial.capture.outages import Outages
from tooltrace_pytest.trial.capture.request import ModelRequest
from tooltrace_pytest.trial.capture.stream_usage import lacks_usage
from tooltrace_pytest.trial.capture.wire_faults import WireFaults
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tools.dispatch import call_in_progress

if TYPE_CHECKING:
    from tooltrace_pytest.trial.job import Meter
    from tooltrace_pytest.trial.live_trial import LiveTrial

PRICES = "model_prices"
"""The key of the agent's config that holds a price for each model's name."""
HUNG_AFTER_SECONDS = 600.0
_TICK_SECONDS = 0.5
_SETTLING_SECONDS = 1.0
_MOST_CHARACTERS = 50_000
_FORKED = "a model call was not captured: it came from a process that the agent forked; use a thread"


class Capture:
    def __init__(self, trial: "LiveTrial") -> None:
        self.trial = trial
        self.lock = trial.observed.lock
        self.in_flight: set[ModelCall] = set()
        self.outages = Outages(trial)
        self.rejections = Rejections(trial.recorder)
        self.offered_tools: set[str] = set()
        self.unseen_calls: str | None = None
        """Why the trace may lack some calls."""
        self.turn_count = 0
        self.may_ask_for_usage = True
        self.has_finished = False
        """The agent ended by itself."""
        self._faults = WireFaults(trial)
        self._pricers: dict[tuple[str, str | None], Pricer] = {}
        self._unreported: list[ModelTurn] = []
        self._said: dict[str | None, str] = {}
        self._last_step = 0
        self._has_spent = self._is_loop_blocked = False
        self._pid = os.getpid()
        self._fork_has_called = mmap.mmap(-1, 1)  # Shared with the agent's forks.

    @property
    def owns_process(self) -> bool:
        return self.trial.job.sweep.has_process_to_itself or is_python_task(self.trial.task)

    def start(self) -> None:
        """On the trial's loop, as are `stop` and `close`."""
        running_captures.append(self)
        self._timer = self.trial.steps.loop.call_later(_TICK_SECONDS, self._watch_silence)
        PATCHES.apply()

    def stop(self) -> None:
        running_captures.remove(self)
        self._timer.cancel()
        # In a process of its own, the patches go on refusing the calls of what the agent left running.
        if not (running_captures or self.trial.job.sweep.has_process_to_itself):
            PATCHES.remove()

    def close(self, ending: Ending) -> Ending:
        """The ending that stands, given what the agent may have swallowed."""
        with self.lock:
            self.has_finished = ending.reason == "finished"
            for call in list(self.in_flight):
                call.leave()
            self._check_forks()
            for unanswered in self.trial.observed.unanswered() if self.has_finished else ():
                self._faults.check_unanswered(unanswered.tool)
            if ending.reason == "aborted" or isinstance(ending.error, AgentError | UsageError | ProviderError):
                return ending
            error = self.outages.worst() or self._faults.undelivered
            return Ending("error", error=error) if error else ending

    def begin(self, request: ModelRequest) -> ModelCall | None:
        """Raises `TrialOver` if the trial has ended, or ends here."""
        if os.getpid() != self._pid:
            self.note_escape(_FORKED)
            return None
        trial, steps, prompt = self.trial, self.trial.steps, request.prompt
        with self.lock:
            steps.refuse_if_over()
            self._leave_streams_answered_by(request)
            has_observed = trial.observed.answer(prompt.results, partial(self._faults.spoil, request))
            if self._faults.undelivered:
                steps.conclude(Ending("error", error=self._faults.undelivered))
            if call_in_progress.get() is None:
                steps.calls_sharing_a_step = 0
                if has_observed and steps.count == self._last_step:
                    steps.pass_step()
                self._last_step = steps.count
            self.pricer(request)
            steps.refuse_if_over()
            self.offered_tools.update(prompt.tools)
            self._record_input(request)
            is_changed, adds_usage = self._faults.rewrite(request), self.may_ask_for_usage and lacks_usage(request)
            retried = self.outages.retried_by(request)
            self.in_flight.add(call := ModelCall(self, request, retried, is_changed=is_changed, adds_usage=adds_usage))
            return call

    def record(self, call: ModelCall, reply: Reply) -> None:
        trial, request = self.trial, call.request
        cost, turns = self.pricer(request).cost(reply.usage, reply.model), trial.recorder.turns
        self.add_calls(call, reply.calls)
        choices = count_in(request.body, "n") or count_in(object_in(request.body, "generationConfig"), "candidateCount")
        if request.prompt.tools and (choices or 1) > 1:
            self._doubt_calls("only the first of a reply's several choices is read; ask for one")
        if reply.cut_off:
            reply.anomalies.append(("truncated", "the output limit cut a reply short"))
        if request.prompt.tools and not (reply.calls or reply.paused) and (sign := lost_call_evidence(reply, ())):
            reply.anomalies.append(("lost_call", sign))
        self._has_spent |= bool(cost.at_least) and not reply.reused
        self.turn_count += 1
        if trial.steps.is_over:  # It is paid for all the same.
            if cost.at_least and trial.job.sweep.meter and not reply.reused:
                trial.job.sweep.meter.spend(cost.at_least)
            trial.recorder.add_turn(turn_of(reply, cost))
            return
        with suppress(TrialOver):
            record_reply(reply, cost, trial)
            self._unreported.append(turns[-1])

    def add_calls(self, call: ModelCall, calls: Sequence[ToolCall]) -> None:
        trial, is_gemini = self.trial, call.request.form is GEMINI
        trial.observed.add(
            calls, call.step, calls_before=call.calls_before, parent=call.parent, ids_are_optional=is_gemini
        )
        if call.parent is None and len(trial.recorder.calls) == call.calls_before:
            trial.steps.calls_sharing_a_step = max(0, len(calls) - 1)

    def note_escape(self, why: str) -> None:
        """A model call goes out unseen. Its tokens, its cost and the tool calls that it asks for are unknown."""
        trial = self.trial
        if os.getpid() != self._pid:
            self._fork_has_called[0] = 1
            if trial.job.request.replays:
                raise ProviderError(f"cannot replay: {why}")
            return
        with self.lock:
            if trial.job.request.replays:
                trial.steps.conclude(Ending("error", error=ProviderError(f"cannot replay: {why}")))
            trial.steps.refuse_if_over()
            self._record_escape(why)

    def replaced_by(self, turn: ModelTurn) -> list[ModelTurn]:
        """An agent that reports its own turns is believed: each report stands for the calls since the last."""
        if isinstance(turn, ParsedTurn):
            return []
        with self.lock:
            replaced, self._unreported = self._unreported, []
            self.turn_count -= len(replaced)
            return replaced

    def catch_up(self) -> None:
        """Before the calls are read: take in the streams that the agent left without closing them."""
        with self.lock:
            self._check_forks()
            for call in list(self.in_flight):
                if call.reply and call.reply.has_stopped:
                    call.leave()

    def pricer(self, request: ModelRequest) -> Pricer:
        if (key := (request.url.netloc, request.model)) not in self._pricers:
            config = ModelConfig.model_construct(
                base_url=request.public_url, model=request.model or "", price=self._price_of(request.model)
            )
            self._pricers[key] = Pricer(config, request)
        return self._pricers[key]

    def settle_budget(self) -> None:
        """Wait until any stop that the last reply's cost has caused is in force."""
        if self.trial.steps.on_loop:  # An `async` agent with a plain client.
            if meter := self._unsettled_meter():
                meter.settle_blocking()
        elif not self._is_loop_blocked and (settled := self._settling()):
            # An `async` agent may be holding the loop up while it waits for this thread.
            self._is_loop_blocked = not concurrent.futures.wait([settled], _SETTLING_SECONDS).done

    async def asettle_budget(self) -> None:
        if not self._is_loop_blocked and (settled := self._settling()):
            done, _ = await asyncio.wait([asyncio.wrap_future(settled)], timeout=_SETTLING_SECONDS)
            self._is_loop_blocked = not done

    def _settling(self) -> concurrent.futures.Future[None] | None:
        meter = self._unsettled_meter()
        return asyncio.run_coroutine_threadsafe(meter.settle(), self.trial.steps.loop) if meter else None

    def _unsettled_meter(self) -> "Meter | None":
        has_spent, self._has_spent = self._has_spent, False
        return self.trial.job.sweep.meter if has_spent else None

    def _price_of(self, model: str | None) -> Price | None:
        prices = self.trial.config.get(PRICES, {})
        try:
            if not (isinstance(prices, Mapping) and all(isinstance(each, Mapping) for each in prices.values())):
                raise AgentError('agent config: should be like {"MODEL": {"input": 2, "output": 8}}')
            return Price.parse(prices[model]) if model in prices else None
        except AgentError as error:
            message = str(error).replace("agent config:", f"agent config: {PRICES!r}:")
            self.trial.steps.conclude(Ending("error", error=AgentError(message)))
            raise TrialOver from None

    def _record_input(self, request: ModelRequest) -> None:
        """What is new of what the model is told, apart from the tools' results."""
        label, prompt, new = request.system_label, request.prompt, {}
        if label and label not in self._said:
            new["system"] = clip(prompt.system, _MOST_CHARACTERS)
        if prompt.user and prompt.user != self._said.get(label):
            new["message"] = clip(prompt.user, _MOST_CHARACTERS)
        self._said[label] = prompt.user or self._said.get(label, "")
        if new:
            self.trial.recorder.add("model_input", system_prompt=label, **new)

    def _leave_streams_answered_by(self, request: ModelRequest) -> None:
        """Many loops break out of a stream at its finish reason, and leave it to the garbage collector."""
        for call in list(self.in_flight):
            before = call.request.prompt
            follows = before.system == request.prompt.system and before.user == request.prompt.user
            if follows and len(before.results) < len(request.prompt.results) and call.reply and call.reply.has_stopped:
                call.leave()

    def _check_forks(self) -> None:
        if self._fork_has_called[0]:
            self._fork_has_called[0] = 0
            self._record_escape(_FORKED)

    def _record_escape(self, why: str) -> None:
        self.trial.recorder.flag("uncaptured_model_call", why)
        self._doubt_calls(why)
        self._unreported.append(self.trial.recorder.add_turn(ParsedTurn()))
        self.turn_count += 1

    def _doubt_calls(self, why: str) -> None:
        self.unseen_calls = self.unseen_calls or why

    def _watch_silence(self) -> None:
        """A thinking model and a hung server look alike, so the clock stands still until we know which it is."""
        now, trial = time.perf_counter(), self.trial
        silent = [call for call in list(self.in_flight) if now - call.heard_at > silence.SUSPECT_AFTER_SECONDS]
        if waiting := [call for call in silent if call.is_awaited]:
            longest = min(waiting, key=lambda call: call.heard_at)
            longest.uncharged_seconds += _TICK_SECONDS
            trial.refund(_TICK_SECONDS)
            if now - longest.heard_at > HUNG_AFTER_SECONDS:
                hung = ProviderError(f"{longest.request.public_url}: no answer within {HUNG_AFTER_SECONDS:g} s")
                trial.steps.conclude(Ending("error", error=hung))
        self._timer = trial.steps.loop.call_later(_TICK_SECONDS, self._watch_silence)
