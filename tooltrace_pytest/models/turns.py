"""Recording a model's reply in a trial, whoever asked for it."""

from tooltrace_pytest.api.agents import ModelTurn, Trial
from tooltrace_pytest.models.prices import Cost
from tooltrace_pytest.models.replies import Reply


class ParsedTurn(ModelTurn):
    """One that we read from a reply, unlike one that an agent reports."""


def turn_of(reply: Reply, cost: Cost) -> ModelTurn:
    return ParsedTurn(
        model=reply.model,
        text=reply.text,
        reasoning=reply.reasoning,
        finish_reason=reply.finish_reason,
        tokens=reply.tokens,
        cost_usd=cost.usd,
        min_cost_usd=cost.at_least if cost.usd is None else None,
        cost_reported=reply.usage.reported_cost_usd is not None,
        duration_ms=reply.duration_ms,
        time_to_first_token_ms=reply.time_to_first_token_ms,
        system_prompt=reply.system_prompt,
        agent=reply.agent,
        reused=reply.reused,
    )


def record_reply(reply: Reply, cost: Cost, trial: Trial) -> None:
    """Count the reply against the trial's limits, and label the trial with what its reader should know."""
    if cost.usd is None and cost.why_unknown:
        trial.flag("unpriced", cost.why_unknown)
    trial.record_turn(turn_of(reply, cost))
    for anomaly, detail in reply.anomalies:
        trial.flag(anomaly, detail)
    if reply.filtered:
        trial.flag("content_filter", "the provider's filter withheld all or part of a reply")
