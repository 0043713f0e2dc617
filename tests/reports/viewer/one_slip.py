"""An agent that follows each task's reference solution, and from trial `clean` on makes one slip at a random step."""

import random
from typing import NamedTuple

from tests.reports.viewer.flaky import garbled
from tooltrace_pytest import Agent

KINDS = ["skip", "garble", "garble", "misname", "stop"]
"""Those of the flaky agent. There is also `swap`, which gives an argument the value that it has in another step."""
OPENINGS = ["", "Hello.", "One moment.", "Thanks for waiting.", "Right.", "I see.", "Good day.", "Sorry about that."]


class Slip(NamedTuple):
    kind: str
    tool: str
    at: int
    """The number of calls that come before it."""


def planned(script, seed, kinds, varies=False):
    """The calls to make, and the slip among them. One that `varies` rewords its messages and reads files twice."""
    chance, calls = random.Random(seed), []
    for tool, args in script:
        if varies and tool == "ask_user":
            args = {"message": f"{chance.choice(OPENINGS)} {args['message']} {chance.choice(OPENINGS)}".strip()}
        calls += [(tool, args)] * (1 + (varies and tool == "read_file" and chance.random() < 0.3))
    if not kinds:
        return calls, None
    at, kind = chance.randrange(len(calls)), chance.choice(kinds)
    tool, args = calls[at]
    if kind == "garble" and args:
        calls[at] = tool, {**args, [*args][-1]: garbled(args[[*args][-1]])}
    elif kind == "swap" and (others := [(k, v) for _, own in calls for k, v in own.items() if args.get(k, v) != v]):
        calls[at] = tool, {**args, **dict([chance.choice(others)])}
    elif kind == "misname":
        calls[at] = f"{tool}_v2", args
    elif kind in ("skip", "stop"):
        del calls[at : at + 1 if kind == "skip" else None]
    return calls, Slip(kind, tool, at)


class OneSlip(Agent):
    media_types = frozenset({"image/png"})

    async def run(self, trial):
        script = [(step.tool, dict(step.args)) for step in trial.task.metadata.scripted_script]
        kinds = self.config["kinds"] if trial.index >= self.config["clean"] else []
        for tool, args in planned(script, trial.seed, kinds, self.config["varies"])[0]:
            await trial.acall(tool, **args)
        return "That is all done."
