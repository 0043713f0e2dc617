"""The base of the answers of `perturb`, `counterfactual` and `blame`, and running the experiment behind them."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.commands.sweeps.benchmark import report_of
from tooltrace_pytest.pytest_plugin.experiments import ExperimentRunner, Original, run_experiment
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.bundles.store import shown_path
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.sweep_report import report_path


class ExperimentAnswer(Answer):
    task_id: str = ""
    agent: str = ""
    sweep_id: str = ""
    seed: int = 0
    trials: int = 0
    """All that ran, of which `errored` were not measured."""
    errored: int = 0
    cost_usd: float | None = None
    notes: list[str] = Field(default_factory=list)
    problems: list[str] = Field(default_factory=list)
    """Each reason for exit code 5."""
    stored_at: str = Field("", exclude=True)

    def result_lines(self) -> Iterator[str]:
        raise NotImplementedError

    def lines(self) -> Iterator[str]:
        yield f"{self.task_id} with {self.agent}"
        yield from self.result_lines()
        errored = f" ({self.errored:,} errored)" * bool(self.errored)
        cost = "" if self.cost_usd is None else f", {dollars(self.cost_usd)}"
        yield f"{counted(self.trials, 'trial')}{errored}{cost}, seed {self.seed}, results in {self.stored_at}"

    def notices(self) -> list[str]:
        return [*self.notes, *(f"not green: {problem}" for problem in self.problems)]

    def exit_code(self) -> int:
        return 5 if self.problems else 0


F = TypeVar("F", bound=ExperimentAnswer)


def answer_experiment(
    options: Mapping[str, Option], work: Callable[[ExperimentRunner], F], original: Original | None = None
) -> F:
    def named(runner: ExperimentRunner) -> F:
        return work(runner).model_copy(
            update={"task_id": runner.task.id, "agent": runner.agent_name, "seed": runner.seed}
        )

    findings, session = run_experiment(options, named, original)
    report = report_of(session)
    if (stop := report.stopped) and stop.reason != "budget":
        raise stop.as_error()
    ran = [trial for trials in session.ledger.values() for trial in trials.values()]
    costs = [trial.whole_cost_usd for trial in ran if trial.whole_cost_usd is not None]
    findings.sweep_id, findings.stored_at = report.run_id, shown_path(report_path(session.out, report.run_id))
    findings.trials, findings.errored = len(ran), sum(trial.outcome == "errored" for trial in ran)
    findings.cost_usd = sum(costs) if costs else None
    findings.notes += [*session.warnings, *report.notes, *([report.stopped.message] if report.stopped else [])]
    if report.budget and not costs:
        findings.notes.append("no trial was priced, so none counted against the budget")
    if ran and all(trial.scripted for trial in ran):
        findings.notes.append("only scripts ran, which never look at a result: no model was measured")
    return findings


def coverage_problems(measured: int, planned: int, runner: ExperimentRunner) -> list[str]:
    return [f"only {measured:,} of {planned:,} trials were measured"] * (measured < planned * runner.coverage_floor)
