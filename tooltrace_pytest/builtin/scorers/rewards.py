"""The reward that a container's /tests/test.sh writes, in Harbor's format."""

import json
import re

from tooltrace_pytest.api.sandboxes import TaskContainer
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext, ScorerOutcome
from tooltrace_pytest.api.task_parts import Text
from tooltrace_pytest.api.text import one_line, tail
from tooltrace_pytest.builtin.scorers.outcomes import hit, listed, miss, quoted

_SHOWN_CHARACTERS = 1500
_WRITES_JSON = re.compile(r"reward\.json|rewardkit")


async def verifier_reward(ctx: ScoreContext, key: Text | None = None) -> ScorerOutcome:
    """The verifier of the task's `container` gives a reward of 1. `key` chooses among those of a reward.json."""
    if not (ctx.task.container and isinstance(ctx.sandbox, TaskContainer)):
        raise CannotCheck("the task has no 'container'")
    verifier = ctx.task.container.verifier
    run = await ctx.sandbox.verify()
    if run.command is None:
        links = listed(run.links_to_tests)
        return miss(f"the agent linked {links} to the verifier's files", expected="its own work", found=links)
    output = tail(run.logs.get("test-stdout.txt", b"").decode(errors="replace").strip(), _SHOWN_CHARACTERS)
    if run.command.timed_out:
        raise CannotCheck(f"/tests/test.sh was still running after {verifier.timeout_seconds:g} s")
    if not (names := [name for name in ("reward.json", "reward.txt") if name in run.logs]):
        said = one_line(tail(output or run.command.stderr, 300), 400)
        raise CannotCheck(f"/tests/test.sh wrote no reward, and ended with {run.command.exit_code}: {said}")
    # Harbor prefers reward.json. One that the tests never name may be from the agent's code, which they ran.
    if verifier.image or any(map(_WRITES_JSON.search, verifier.files.values())):
        names = names[:1]
    reward = min(_reward(name, run.logs[name], key) for name in names)
    if reward == 1:
        return hit("the reward is 1")
    return miss(f"the reward is {reward:g}", expected="a reward of 1", found=output or "no output", score=reward)


def _reward(name: str, content: bytes, key: str | None) -> float:
    text = content.decode("utf-8-sig", "replace")
    try:
        rewards = json.loads(text) if name == "reward.json" else {"reward": float(text)}
    except (ValueError, RecursionError):
        rewards = None
    if not (isinstance(rewards, dict) and rewards and all(isinstance(each, int | float) for each in rewards.values())):
        raise CannotCheck(f"{name} holds no reward: {quoted(text)}")
    chosen = key or (next(iter(rewards)) if len(rewards) == 1 else "reward")
    if chosen not in rewards:
        raise CannotCheck(f"{name} has no {chosen!r}; set the assertion's `key` to one of {listed(rewards)}")
    if not 0 <= rewards[chosen] <= 1:
        raise CannotCheck(f"{name} holds {quoted(str(rewards[chosen]))}, and a score must be from 0 to 1")
    return float(rewards[chosen])
