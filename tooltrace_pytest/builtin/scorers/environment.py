"""The assertion that a pack's `Environment` decides."""

from typing import Any

from tooltrace_pytest.api.packs import ENVIRONMENT
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext
from tooltrace_pytest.trial.plugins.typed_functions import call_anywhere


async def environment_check(ctx: ScoreContext, name: str) -> Any:
    """The task's environment passes the check of this name."""
    if ctx.task.environment is None:
        raise CannotCheck("the task has no environment")
    if ENVIRONMENT not in ctx.state:
        raise CannotCheck("a bundle does not hold the environment")
    return await call_anywhere(ctx.state[ENVIRONMENT].check, name, ctx)
