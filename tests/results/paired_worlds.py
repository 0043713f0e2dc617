"""A simulated agent whose trials follow a baseline's recordings, through the real playback and the real gate."""

from dataclasses import dataclass, replace

from tests.results.worlds import FAIL, PASS, ledger_of, plan_of
from tooltrace_pytest.api.results import Reuse
from tooltrace_pytest.results.bundles.plans import CONFIRM_RUNS, GateRule
from tooltrace_pytest.results.bundles.tapes import Exchange
from tooltrace_pytest.results.comparison import Baseline
from tooltrace_pytest.results.gate import Gate
from tooltrace_pytest.results.pairing import figures_of
from tooltrace_pytest.results.sides import side_of
from tooltrace_pytest.trial.tapes.matching import Matcher
from tooltrace_pytest.trial.tapes.playback import Playback

STEPS = 4
_MATCHER = Matcher(())


class _Playback(Playback):
    def take(self, role, number, request, server):
        """Saying where two requests differ would take most of the simulation's time."""
        self.divergence = self.divergence or True
        return super().take(role, number, request, server)


@dataclass(frozen=True)
class Code:
    """One task's agent. Each reply is sound with a chance that depends on what its request shows."""

    rate: float
    changed_from: int = STEPS
    """The first step whose request differs from the baseline's."""
    new_rate: float | None = None
    """The rate of an agent that met the change at its first step."""
    works: float = 1.0
    """The chance that the tools and the check let a trial with sound replies pass."""

    def trial(self, random, recording=None):
        """Its metrics, its exchanges and its number of live replies."""
        playback, history, exchanges, live = recording and _Playback(recording, _MATCHER, str), "", [], 0
        for step in range(STEPS):
            is_changed = step >= self.changed_from
            history += "new;" if is_changed else "old;"
            if not (found := playback and playback.take("agent", step + 1, history, "")):
                rate = self.new_rate if is_changed and self.new_rate is not None else self.rate
                reply = f"{'sound' if random.random() < rate ** (1 / STEPS) else 'slip'} {random.randint(200, 2000)};"
                found, live = Exchange("agent", history, reply), live + 1
            exchanges.append(found)
            history += found.reply
        passed = "slip" not in history and random.random() < self.works
        tokens = sum(int(each.reply.split()[1][:-1]) for each in exchanges)
        return (PASS if passed else FAIL)._replace(total_tokens=tokens, cost_usd=tokens * 3e-6), exchanges, live

    @property
    def true_rate(self):
        new = self.rate if self.new_rate is None else self.new_rate
        return self.works * self.rate ** (self.changed_from / STEPS) * new ** (1 - self.changed_from / STEPS)


def changed(codes, positions, **change):
    return [replace(code, **change) if position in positions else code for position, code in enumerate(codes)]


def gated(random, before, now, runs=5, baseline_runs=None, *, reuse=True):
    """The comparison, and the live replies of the planned trials and of all."""
    recorded = [[code.trial(random) for _ in range(baseline_runs or runs)] for code in before]
    first = plan_of([baseline_runs or runs] * len(before), sweep_id="first")
    baseline = side_of(first, ledger_of(first, [[each[0] for each in task] for task in recorded]))
    rule = GateRule(baseline="main", confirm_runs=CONFIRM_RUNS)
    plan, gate, live = plan_of([runs] * len(now), gate=rule), Gate(rule, Baseline([baseline])), []

    def trial(task, position, is_repeat=False):
        old, recording, _ = recorded[task][position] if reuse and position < len(recorded[task]) else (None,) * 3
        metrics, _, asked = now[task].trial(random, recording)
        live.append(asked)
        if old is None:
            return metrics
        counts = {"reused": STEPS - asked, "live": asked, "unused": asked, "saved_usd": None, "is_repeat": is_repeat}
        source = {"baseline": baseline.signature, "sweep_id": "first", "run_id": "", "recorded_at": first.created_at}
        return metrics._replace(reuse=Reuse(**source, **counts, trial=position, figures=figures_of(old)))

    ledger = ledger_of(plan, [[trial(task, position) for position in range(runs)] for task in range(len(now))])
    planned_calls = sum(live)
    for task, entry in enumerate(plan.entries):
        while (ruling := gate.rule_on(plan, entry, ledger)).wanted:
            due = range(runs + entry.confirmations, runs + ruling.wanted)
            for index, follows in zip(due, ruling.follows or [(index, False) for index in due], strict=True):
                ledger[entry.key][index] = trial(task, *follows)
            entry.confirmations = ruling.wanted
    return gate.comparison(plan, ledger), planned_calls, sum(live)
