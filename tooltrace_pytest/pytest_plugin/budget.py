"""A ceiling on what a sweep spends."""

from dataclasses import dataclass

from tooltrace_pytest.results.trial_metrics import TrialMetrics

WARNING_SHARE = 0.8
NO_PRICE = (
    "the budget cannot be kept, since a hosted model has no price; install or upgrade genai-prices, "
    "or give 'price' or 'model_prices' in the agent's config"
)


def is_unbudgeted(trial: TrialMetrics) -> bool:
    """A provider charged for it, and the budget can count none of that."""
    return "unpriced" in trial.anomalies and trial.cost_usd is None and not (trial.budgeted_usd or trial.replayed)


@dataclass(slots=True)
class Budget:
    """Keeps room for every trial in flight to cost as much as the dearest so far."""

    limit: float
    spent: float = 0.0
    dearest: float | None = None

    def admits(self, in_flight: int) -> bool:
        if self.dearest is None:  # Nothing is known of the price, so one trial goes ahead alone.
            return in_flight == 0 and not self.exhausted
        return not self.exhausted and self.spent + (in_flight + 1) * self.dearest <= self.limit * (1 + 1e-9)

    def learn(self, trial_cost: float | None) -> None:
        self.dearest = max(self.dearest or 0.0, trial_cost or 0.0)

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.limit * (1 - 1e-9)

    @property
    def nearly_spent(self) -> bool:
        return self.spent >= self.limit * WARNING_SHARE * (1 - 1e-9)
