"""A trial's exchanges with its models: recorded, and perhaps answered from an earlier trial's."""

import json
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
        """What the recorded trial waited for replies that were given at once."""
        self.gave_recorded_reply = False
        """To the agent's latest request."""
        self._text = text
        self._slots: list[_Slot] = []
        self._lock = threading.RLock()

    @property
    def ends_in_timeout(self) -> bool:
        """In a replay, the next request is the one that the recorded trial was waiting for when its time ran out."""
        if not (self.replays and self.playback and self.replays.result.finish_reason == "timeout"):
            return False
        return all(each.role != AGENT or each.is_unanswered for each in self.playback.unplayed.values())

    def recall(self, request: bytes, role: str = AGENT, *, server: str = "") -> Exchange | None:
        """None if the model is to be asked. An exchange has its reply, unless the recorded trial never got one."""
        whole = request.decode(errors="replace")
        with self._lock:
            self.is_blank &= role != AGENT
            asked = Exchange(role, self._text.of(whole), None, server)
            found = self._play(asked) if self.playback else None
            if role == AGENT:
                self.gave_recorded_reply = bool(found and found.reply is not None)
            beside = [each for each in self._slots if each.is_open]
            self._slots.append(_Slot(found or asked, request, beside, perf_counter(), is_open=found is None))
            if found is None or found.reply is None:
                return found
            self.reused += 1
            return found._replace(reply=self._text.restored(found.reply, whole))

    def _play(self, asked: Exchange) -> Exchange | None:
        assert self.playback
        role, number = asked.role, self._count(asked.role) + 1
        found = self.playback.take(role, number, asked.request, "" if self.replays else asked.server)
        if found is None and self.replays and (miss := self.playback.divergence):
            self.playback.forget_divergence()  # An advisory judge's miss ends nothing else.
            raise ReplayMiss(f"replay miss at {describe_divergence(miss)}")
        if found is None or found.reply is not None or found.is_unanswered:
            return found
        self._give_up(role, number, "its reply held a secret, and so was not stored")
        return None

    def go_live(self, request: bytes) -> None:
        """What `recall` has just found for the agent is of no use: it waits longer for a reply now, or less long."""
        with self._lock:
            slot = next(each for each in reversed(self._slots) if each.asked is request)
            self._give_up(AGENT, self._count(AGENT), "the recorded trial stopped waiting for its reply")
            self.reused -= slot.exchange.reply is not None
            self.gave_recorded_reply, slot.is_open, slot.started = False, True, perf_counter()
            slot.exchange = slot.exchange._replace(reply=None, is_unanswered=False)

    def _give_up(self, role: str, number: int, why: str) -> None:
        assert self.playback
        if self.replays:
            raise ReplayMiss(f"cannot replay the {role}'s request {number}: {why}")
        self.playback.give_up(role, number)

    def _count(self, role: str) -> int:
        return sum(each.exchange.role == role for each in self._slots)

    def keep(self, request: bytes, reply: str, role: str = AGENT) -> None:
        """A live reply. One that `recall` gave is in the tape already."""
        whole = request.decode(errors="replace")
        with self._lock:
            own = [each for each in self._slots if each.exchange.role == role and each.asked == request]
            if not (own or self.replays):  # The agent did not ask `recall` first.
                own.append(_Slot(Exchange(role, self._text.of(whole), None), request, (), perf_counter(), True))
                self._slots += own
            if waiting := [each for each in own if each.is_open]:
                slot = next((each for each in reversed(waiting) if each.asked is request), waiting[-1])
                self._close(slot, self._text.of_reply(reply, whole))

    def abandon(self, request: bytes) -> None:
        """The agent stopped waiting. Unless that is kept, a trial that follows this one gets a second chance."""
        with self._lock:
            for slot in [each for each in self._slots if each.is_open and each.asked is request]:
                self._close(slot, None, is_unanswered=True)

    def abandon_the_rest(self) -> None:
        """Once the agent has ended. A failed attempt at a request that was answered in the end is left out."""
        with self._lock:
            own = [each for each in self._slots if each.exchange.role == AGENT]
            answered = {each.asked for each in own if not each.is_open}
            for slot in {each.asked: each for each in own if each.asked not in answered}.values():
                self._close(slot, None, is_unanswered=True)

    def _close(self, slot: _Slot, reply: str | None, *, is_unanswered: bool = False) -> None:
        seconds = round(perf_counter() - slot.started, 3)
        slot.exchange = slot.exchange._replace(reply=reply, seconds=seconds, is_unanswered=is_unanswered)
        slot.is_open = False
        self.live += 1

    def alters(self, text: str) -> bool:
        """Whether it holds a secret or the path of one of the trial's folders."""
        return self._text.of(text) != text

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


def _tape_of(bundle: Bundle) -> TapeFile:
    try:
        if not bundle.path.exists():
            raise BundleError("this trial has no recording")
        if (tape := read_tape(bundle)) is None:
            raise BundleError(f"{bundle.shown_path} holds no recording")
    except BundleError as error:
        raise ReplayMiss(f"cannot replay: {error}") from None
    return tape
