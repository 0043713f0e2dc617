"""Giving the agent a recorded reply in the time that it took.

Its own code may race two calls, or give up on a slow one, so it really waits. Ours does neither, and is only charged.
"""

import asyncio
import time
from typing import TYPE_CHECKING, NamedTuple

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.trial.steps import Ending

if TYPE_CHECKING:
    from tooltrace_pytest.results.bundles.tapes import Exchange
    from tooltrace_pytest.trial.live_trial import LiveTrial

SLACK_SECONDS = 1.0
"""An agent that gave up on a reply has this much longer to do so again, since no timer is the same twice."""
_TIMED_OUT_HERE = "the recorded trial ran out of time here"


class Found(NamedTuple):
    exchange: "Exchange"
    wait: float
    """The seconds until its reply is due. Without a reply, until the model is to be asked after all."""


def recall(trial: "LiveTrial", request: bytes, server: str) -> str | None:
    found = look_up(trial, request, server, can_wait=not running_loop())
    time.sleep(found.wait if found else 0)
    return _reply(trial, request, found)


async def arecall(trial: "LiveTrial", request: bytes, server: str) -> str | None:
    if (found := look_up(trial, request, server)) and found.wait:
        await asyncio.sleep(found.wait)
    return _reply(trial, request, found)


def look_up(trial: "LiveTrial", request: bytes, server: str, *, can_wait: bool = True) -> Found | None:
    """Raises `TrialOver` if the trial's time runs out here, and `ReplayMiss`."""
    if (tape := trial.tape) is None:
        return None
    if tape.ends_in_timeout:
        trial.end("timeout", _TIMED_OUT_HERE)
    try:
        exchange = tape.recall(request, server=server)
    except ToolTraceError as error:
        trial.steps.conclude(Ending("error", error=error))
        raise
    if exchange is None:
        return None
    waits, left = can_wait and bool(trial.capture or trial.gateway_ports), trial.steps.clock.seconds_left()
    if exchange.reply is None:
        if not waits and exchange.seconds + SLACK_SECONDS >= left:
            tape.skipped_seconds += max(0, left)
            trial.record_abandoned(None, estimated=True)
            trial.end("timeout", _TIMED_OUT_HERE)
        return Found(exchange, (exchange.seconds + SLACK_SECONDS) * waits)
    if waits and not (tape.replays or trial.job.sweep.skip_waits):
        return Found(exchange, exchange.seconds)
    if not (tape.replays or exchange.beside):  # Requests that overlapped shared their time.
        tape.skipped_seconds += min(exchange.seconds, max(0, left))
        trial.refund(-exchange.seconds)
        trial.steps.refuse_if_over()
    return Found(exchange, 0)


def go_live(trial: "LiveTrial", request: bytes) -> None:
    """In place of what `look_up` found. Raises `ReplayMiss` in a replay."""
    assert trial.tape
    trial.steps.refuse_if_over()
    try:
        trial.tape.go_live(request)
    except ToolTraceError as error:
        trial.steps.conclude(Ending("error", error=error))
        raise


def _reply(trial: "LiveTrial", request: bytes, found: Found | None) -> str | None:
    if found and found.exchange.reply is None:
        go_live(trial, request)
    return found.exchange.reply if found else None
