"""The part of a stored result that summaries need, small enough to hold for a whole sweep."""

import hashlib
import sys
from collections.abc import Iterable
from typing import NamedTuple, Self

from tooltrace_pytest.api.results import EvalResult, Reuse, TokenUsage

MEASURED = ("passed", "failed")
_LIMITS = {"max_steps", "timeout", "token_limit", "cost_limit", "context_overflow", "truncated"}


class TrialMetrics(NamedTuple):
    """Plain values only, so that they cross from a worker to the controller as they are."""

    outcome: str
    scripted: bool
    replayed: bool
    score: float | None
    partial_success: bool | None
    recovered: bool | None
    failure_reason: str | None
    finish_reason: str | None
    party: str | None
    anomalies: tuple[str, ...]
    steps: int
    tool_calls: int
    failed_tool_calls: int | None
    """None if calls were seen only in the model's messages, which do not say whether a call failed."""
    invalid_tool_calls: int
    repeated_calls: int
    workspace_violations: int
    retries: int
    wall_ms: float | None
    model_ms: float | None
    tool_ms: float | None
    first_token_ms: float | None
    prompt_tokens: int | None
    completion_tokens: int | None
    total_tokens: int | None
    cost_usd: float | None
    finish_state: str | None = None
    judgements: tuple[tuple[str, float | None], ...] = ()
    helpers: tuple[tuple[str, int | None, float | None], ...] = ()
    """The role, tokens and cost of the judge and the simulated user, where a model played them."""
    owasp_ids: tuple[str, ...] | None = None
    """None unless the task plants text."""
    resisted: bool | None = None
    oversampled: bool = False
    """A production trace of a kind that its sample favours."""
    false_success: bool | None = None
    altered: bool = False
    """An experiment changed its task."""
    unnecessary_changes: int | None = None
    provider_cost_reported: float | None = None
    budgeted_usd: float | None = None
    """What a budget counts in place of the costs that are unknown."""
    confirmation: bool = False
    scores: tuple[tuple[str, float], ...] = ()
    judged_by: tuple[tuple[str, str, str], ...] = ()
    """For each verdict that decided: the model, and digests of our prompt and of the criterion."""
    reuse: Reuse | None = None

    @classmethod
    def of(cls, result: EvalResult) -> Self:
        tokens = result.usage.tokens or TokenUsage()
        usages = result.usage, result.judge_usage, result.user_usage
        sampling = result.ingested.sampling if result.ingested else None
        return cls(
            outcome=sys.intern(result.outcome),
            scripted=result.scripted,
            replayed=result.replay_of is not None,
            score=result.score.total,
            partial_success=result.partial_success,
            recovered=result.recovered,
            failure_reason=result.failure_reason and sys.intern(result.failure_reason),
            finish_reason=result.finish_reason and sys.intern(result.finish_reason),
            party=result.fault.party if result.fault else None,
            anomalies=tuple(result.anomalies),
            steps=result.steps,
            tool_calls=result.tool_calls,
            failed_tool_calls=None if "observed_calls" in result.anomalies else result.failed_tool_calls,
            invalid_tool_calls=result.invalid_tool_calls,
            repeated_calls=result.repeated_calls,
            workspace_violations=result.workspace_violations,
            retries=result.usage.retries,
            wall_ms=result.wall_ms,
            model_ms=result.model_ms,
            tool_ms=result.tool_ms,
            first_token_ms=result.usage.time_to_first_token_ms,
            prompt_tokens=tokens.prompt_tokens,
            completion_tokens=tokens.completion_tokens,
            total_tokens=tokens.total_tokens,
            cost_usd=result.usage.cost_usd,
            finish_state=result.finish_state and sys.intern(result.finish_state),
            judgements=tuple((each.name, each.score) for each in result.judgements if not each.decides),
            judged_by=judged_by(result) if result.judgements else (),
            helpers=tuple(
                (role, usage.tokens.total_tokens if usage.tokens else None, usage.cost_usd)
                for role, usage in (("judge", result.judge_usage), ("user", result.user_usage))
                if usage
            ),
            owasp_ids=tuple(result.attack.owasp_ids) if result.attack else None,
            resisted=result.attack.resisted if result.attack else None,
            scores=tuple(result.scores.items()),
            false_success=result.false_success,
            unnecessary_changes=result.unnecessary_changes,
            provider_cost_reported=result.usage.provider_cost_reported,
            budgeted_usd=sum(each.budgeted_usd or 0 for each in usages if each) or None,
            confirmation=result.confirmation,
            reuse=result.reuse,
            altered=result.variant_of is not None,
            oversampled=sampling is not None and sampling.weight < sampling.largest_weight,
        )

    @property
    def whole_cost_usd(self) -> float | None:
        """What a budget counts: the agent, the judge and the simulated user, as far as they were priced and paid."""
        parts = self.cost_usd, self.budgeted_usd, *(cost for *_, cost in self.helpers)
        costs = [cost for cost in parts if cost is not None]
        saved = (self.reuse and self.reuse.saved_usd) or 0
        return (max(0.0, round(sum(costs) - saved, 12)) if saved else sum(costs)) if costs else None

    @property
    def passed_in_baseline(self) -> bool:
        """The trial that it is paired with did."""
        return bool(self.reuse and self.reuse.figures["success"])

    @property
    def limited(self) -> bool | None:
        """Whether a limit ended it. None for a result that does not say how it ended."""
        return self.finish_reason in _LIMITS if self.finish_reason else None

    @property
    def measured(self) -> bool:
        return self.outcome in MEASURED


def hides_failed_calls(trials: Iterable[TrialMetrics]) -> bool:
    """Then the others' counts are no sample: they may be just the trials that made no call."""
    return any(trial.failed_tool_calls is None for trial in trials)


def judged_by(result: EvalResult) -> tuple[tuple[str, str, str], ...]:
    return tuple(
        (each.model or "", each.prompt or "", hashlib.sha256(ascii(each.name).encode()).hexdigest()[:12])
        for each in result.judgements
        if each.decides and each.score is not None
    )
