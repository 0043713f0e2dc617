"""`tooltrace run`."""

from collections.abc import Iterator, Mapping

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.commands.one_trial import run_one_trial
from tooltrace_pytest.commands.sweeps.benchmark import report_of
from tooltrace_pytest.pytest_plugin.launch import FailsWithItsTests, Option
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.explanation import explain


class SkippedRun(Answer):
    task_id: str
    skipped: bool = True
    reason: str
    missing_tools: list[str]

    def lines(self) -> list[str]:
        return [f"{self.task_id}: skipped, {self.reason}"]


class Run(Answer):
    result: EvalResult
    diff: str
    bundle: str
    explanation: str = Field(exclude=True)
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        result = self.result
        score = "" if result.score.total is None else f", score {result.score.total:g}"
        work = f"{counted(result.steps, 'step')}, {counted(result.tool_calls, 'call')}"
        work += "" if result.wall_ms is None else f", {result.wall_ms / 1000:.2f} s"
        yield f"{result.task_id} with {result.agent}: {result.outcome}{score} ({work})"
        if result.scripted:
            yield "A script ran: no model was measured."
        yield self.explanation

    def notices(self) -> list[str]:
        return self.warnings

    def exit_code(self) -> int:
        return 0 if self.result.success else 5


def run(options: Mapping[str, Option]) -> Run | SkippedRun:
    entry, session = run_one_trial(options, plugins=[FailsWithItsTests()])
    if entry.skipped:
        return SkippedRun(task_id=entry.task_id, reason=entry.skipped, missing_tools=session.tasks[0].missing_programs)
    bundle = Bundle(session.out / entry.bundle_name(0))
    explanation = f"bundle: {bundle.shown_path}" if bundle.result.success else "\n" + explain([bundle])
    warnings = [*session.warnings, *report_of(session).notes]
    return Run(
        result=bundle.result, diff=bundle.diff, bundle=bundle.path.name, explanation=explanation, warnings=warnings
    )
