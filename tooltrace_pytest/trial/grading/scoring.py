"""Running a task's assertions, in file order."""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

from tooltrace_pytest.api.errors import SandboxError, ToolTraceError, UsageError, exhaustion
from tooltrace_pytest.api.results import Judgement, Score, ScoredAssertion
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext, ScorerOutcome
from tooltrace_pytest.results.bundles.store import Scoring
from tooltrace_pytest.trial.clock import within
from tooltrace_pytest.trial.crashes import ScorerError, describe_crash
from tooltrace_pytest.trial.prepared_task import Check

SCORER_SECONDS = 900
UNSCORED = Scoring(score=Score(), details={}, success=None)
CRASHED = "error"
"""The finish reason of an agent that crashed. It fails, and its assertions keep the scores that they earned."""
PROCESS_LOST = "process_lost"
"""The anomaly of a trial whose process crashed, or had to be killed."""
NOT_CHECKED = ScorerOutcome(0.0, "not checked: the agent's process ended before the trial did")
UNPROVEN = ScorerOutcome(0.0, "the agent tried a call that could not be read, so the trace cannot show this")


async def score(
    checks: Sequence[Check],
    context: ScoreContext,
    *,
    flaws: Collection[str | None] = (),
    earlier: Mapping[str, ScorerOutcome] = {},
) -> Scoring:
    """`flaws` are the finish reason and anomalies. `earlier` has the outcomes that stand if a check cannot be made."""
    outcomes = {
        check.key: unprovable(check, flaws) or await outcome_of(check, context, earlier.get(check.key))
        for check in checks
    }
    scoring = scoring_of(checks, outcomes)
    return scoring.model_copy(update={"success": False}) if CRASHED in flaws else scoring


def unprovable(check: Check, flaws: Collection[str | None]) -> ScorerOutcome | None:
    """The miss that stands for a check whose evidence the agent lost."""
    if PROCESS_LOST in flaws:
        return NOT_CHECKED
    return UNPROVEN if "lost_call" in flaws and check.reads_trace else None


def scoring_of(checks: Sequence[Check], outcomes: Mapping[str, ScorerOutcome]) -> Scoring:
    components = {key: outcome.score for key, outcome in outcomes.items()}
    weights = {check.key: check.assertion.weight for check in checks}
    total = sum(components[key] * weight for key, weight in weights.items()) / sum(weights.values())
    return Scoring(
        score=Score(total=round(total, 6), components=components, weights=weights),
        details={key: outcome.detail for key, outcome in outcomes.items()},
        success=all(component == 1 for component in components.values()),
        scores={name: value for outcome in outcomes.values() for name, value in outcome.scores.items()},
        assertions=[
            ScoredAssertion(
                key=check.key,
                type=check.assertion.type,
                score=outcome.score,
                weight=check.assertion.weight,
                detail=outcome.detail,
                expected=outcome.expected,
                found=outcome.found,
            )
            for check, outcome in zip(checks, outcomes.values(), strict=True)
        ],
    )


async def opinion(check: Check, context: ScoreContext) -> Judgement:
    """Of a scorer that is not deterministic. Its failure, like its score, changes no verdict."""
    try:
        outcome = await outcome_of(check, context, None)
    except (ScorerError, SandboxError) as error:
        return Judgement(name=check.key, error=str(error))
    return Judgement(name=check.key, score=outcome.score, reply=outcome.detail or None)


async def outcome_of(check: Check, context: ScoreContext, earlier: ScorerOutcome | None = None) -> ScorerOutcome:
    container = context.task.container
    seconds = SCORER_SECONDS + (container.verifier.timeout_seconds if container else 0)
    try:
        return _as_outcome(await within(seconds, partial(check.scorer.call, check.params, context)))
    except (ToolTraceError, CannotCheck) as error:
        if isinstance(error, SandboxError | UsageError):
            raise
        if isinstance(error, CannotCheck) and earlier:
            return replace(earlier, detail=f"{earlier.detail} (as first graded, since {error})".lstrip())
        raise ScorerError(f"{check.assertion.type}: {error}") from error
    except (asyncio.CancelledError, KeyboardInterrupt):
        raise
    except BaseException as error:
        if shortage := exhaustion(error):
            raise SandboxError(shortage) from error
        raise ScorerError(f"{check.assertion.type}: {describe_crash(error)}") from error


def _as_outcome(answer: object) -> ScorerOutcome:
    outcome = answer if isinstance(answer, ScorerOutcome) else None
    value: object = outcome.score if outcome else answer
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise TypeError(f"a scorer returns a bool, a number from 0 to 1 or a ScorerOutcome, not {value!r}")
    if outcome is None:
        return ScorerOutcome(float(value))
    expected, found = (None if each is None else str(each) for each in (outcome.expected, outcome.found))
    scores = {str(name): float(each) for name, each in outcome.scores.items()}
    if not all(map(math.isfinite, scores.values())):
        raise TypeError(f"named scores are finite numbers, not {scores!r}")
    return ScorerOutcome(float(value), str(outcome.detail), expected, found, scores)
