"""A trial's exchanges with its models: recorded, and perhaps answered from an earlier trial's."""

import json
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.bundles.tapes import AGENT, TAPE_FILE, Exchange, TapeFile, read_tape
from tooltrace_pytest.results.reuse_summary import describe_divergence
from tooltrace_pytest.trial.crashes import ReplayMiss
from tooltrace_pytest.trial.tapes.matching import Matcher
from tooltrace_pytest.trial.tapes.playback import Playback
from tooltrace_pytest.trial.tapes.stored_text import StoredText

_CALL_CHARACTERS = 200
_SLACK_SECONDS = 1.0  # Our own time around a request is not the same twice.


@dataclass(eq=False)
class _Slot:
    """A request's place in the tape, which is taken when it is asked. That of an attempt that failed stays open."""

    exchange: Exchange
    asked: bytes
    beside: Sequence["_Slot"] = ()
    started: float = 0.0
    is_open: bool = False


class Tape:
    """Records. With `replays`, every reply must come from that bundle. With `follows`, as many as can do."""

    def __init__(
        self,
        text: StoredText,
        varies: Sequence[str] = (),
        *,
        replays: Bundle | None = None,
        follows: TapeFile | None = None,
    ) -> None:
        self.replays = replays
        self.matcher = Matcher(varies)
        source = _tape_of(replays) if replays else follows
        self.playback = Playback(source.whole_exchanges(), self.matcher, text.of) if source else None
        self.is_blank = replays is None
        """No request of the agent's has passed, so a replay could not keep it from its model."""
        self.reused = self.live = 0
        self.skipped_seconds = 0.0
        """What the recorded trial waited for the replies that were reused."""
        self.gave_recorded_reply = False
        """To the agent's latest request."""
        self._text = text
        self._slots: list[_Slot] = []
        self._last_reply_at = 0.0
        self._lock = threading.RLock()

    @property
    def ends_in_timeout(self) -> bool:
        """In a replay, the next request is the one that the recorded trial was waiting for when its time ran out."""
        if not (self.replays and self.playback and self.replays.result.finish_reason == "timeout"):
            return False
        return all(each.role != AGENT or each.is_unanswered for each in self.playback.unplayed.values())

    def recall(
        self, request: bytes, role: str = AGENT, *, server: str = "", seconds_left: float = math.inf
    ) -> Exchange | None:
        """None if the model is to be asked. An exchange has its reply, unless the trial's time runs out first."""
        whole = request.decode(errors="replace")
        with self._lock:
            self.is_blank &= role != AGENT
            asked = Exchange(role, self._text.of(whole), None, server)
            found = self._play(asked, seconds_left) if self.playback else None
            if role == AGENT:
                self.gave_recorded_reply = found is not None
            beside = [each for each in self._slots if each.is_open]
            self._slots.append(_Slot(found or asked, request, beside, perf_counter(), is_open=found is None))
            if found is None:
                return None
            self.reused += found.reply is not None
            self.skipped_seconds += 0 if self.replays else min(found.waited, seconds_left)
            return found._replace(reply=found.reply and self._text.restored(found.reply, whole))

    def _play(self, asked: Exchange, seconds_left: float) -> Exchange | None:
        assert self.playback
        role, number = asked.role, 1 + sum(each.exchange.role == asked.role for each in self._slots)
        found = self.playback.take(role, number, asked.request, "" if self.replays else asked.server)
        if found is None and self.replays and (miss := self.playback.divergence):
            self.playback.forget_divergence()  # An advisory judge's miss ends nothing else.
            raise ReplayMiss(f"replay miss at {describe_divergence(miss)}")
        if found is None or found.reply is not None:
            return found
        if found.is_unanswered and (self.replays or found.waited + _SLACK_SECONDS >= seconds_left):
            return found
        if self.replays:
            raise ReplayMiss(
                f"cannot replay the {role}'s request {number}: its reply held a secret, and so was not stored"
            )
        self.playback.give_up(role, number)
        return None

    def keep(self, request: bytes, reply: str, role: str = AGENT) -> None:
        """A live reply. One that `recall` gave is in the tape already."""
        with self._lock:
            own = [each for each in self._slots if each.exchange.role == role and each.asked == request]
            waiting = [each for each in own if each.is_open]
            if self.replays or (own and not waiting):
                return
            whole, now = request.decode(errors="replace"), perf_counter()
            if not waiting:  # The agent did not ask `recall` first.
                waiting.append(_Slot(Exchange(role, self._text.of(whole), None), request, started=now))
                self._slots += waiting
            slot = next((each for each in reversed(waiting) if each.asked is request), waiting[-1])
            slot.exchange = slot.exchange._replace(
                reply=self._text.of_reply(reply, whole), waited=self._waited(slot, now)
            )
            slot.is_open, self._last_reply_at = False, now
            self.live += 1

    def alters(self, text: str) -> bool:
        """Whether it holds a secret or the path of one of the trial's folders."""
        return self._text.of(text) != text

    def note_timeout(self) -> None:
        """Keep the requests in flight, or a trial that follows this one would get a second chance."""
        with self._lock:
            now, answered = perf_counter(), {each.asked for each in self._slots if not each.is_open}
            last_attempts = {each.asked: each for each in self._slots if each.is_open and each.asked not in answered}
            for slot in last_attempts.values():
                slot.exchange = slot.exchange._replace(is_unanswered=True, waited=self._waited(slot, now))
                slot.is_open = False

    def call_lines(self, calls: Iterable[RecordedCall]) -> list[str]:
        def stored(text: str) -> str:
            return clip(self._text.of(text), _CALL_CHARACTERS)

        return [
            f"{stored(call.tool)}({stored(json.dumps(call.args, ensure_ascii=False, default=repr, skipkeys=True))})"
            f" -> {call.status}: {stored(call.output if call.status == 'ok' else call.error or '')}"
            for call in calls
        ]

    def files(self, index: int | None = None, calls: Iterable[RecordedCall] = ()) -> dict[str, bytes]:
        """For the bundle."""
        if self.is_blank:
            return {}
        with self._lock:
            kept = {slot: position for position, slot in enumerate(each for each in self._slots if not each.is_open)}
        exchanges = [
            slot.exchange._replace(beside=tuple(kept[each] for each in slot.beside if each in kept)) for slot in kept
        ]
        stored = TapeFile.of(exchanges, index, self.call_lines(calls))
        return {TAPE_FILE: stored.model_dump_json(indent=2, exclude_defaults=True).encode(errors="replace")}

    def _waited(self, slot: _Slot, now: float) -> float:
        """Requests that overlap share their time."""
        return round(now - max(slot.started, self._last_reply_at), 3)


def _tape_of(bundle: Bundle) -> TapeFile:
    try:
        if not bundle.path.exists():
            raise BundleError("this trial has no recording")
        if (tape := read_tape(bundle)) is None:
            raise BundleError(f"{bundle.shown_path} holds no recording")
    except BundleError as error:
        raise ReplayMiss(f"cannot replay: {error}") from None
    return tape
