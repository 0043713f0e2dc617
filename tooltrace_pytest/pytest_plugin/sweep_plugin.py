"""The sweep as a whole, in the process that the user started: progress, the verdict and the summary."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import pytest

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import one_line, printable
from tooltrace_pytest.pytest_plugin.coordinator import MAXFAIL, Coordinator
from tooltrace_pytest.pytest_plugin.discovery import is_remote
from tooltrace_pytest.pytest_plugin.launch import FailsWithItsTests, given_plugin, session_result
from tooltrace_pytest.pytest_plugin.progress import Progress
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.pytest_plugin.trial_filter import TrialFilter
from tooltrace_pytest.results.bundles.plans import Plan, write_plan
from tooltrace_pytest.results.bundles.store import Bundle, shown_path
from tooltrace_pytest.results.headline import dollars, headline

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.xdist_scheduler import TaskScheduling
    from tooltrace_pytest.results.sweep_report import SweepReport

_SWEEP_NODE = "tooltrace::sweep"
_TASKS_EXPLAINED = 3
_COLOURS = {"green": "green", "red": "red", "undecided": "yellow"}


class SweepPlugin:
    """A plugin."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.coordinator = Coordinator(settings, config.getoption("maxfail") or 0, self._warn)
        # A fleet would pay again for a trial that its worker had held back when it was lost.
        self.coordinator.holds_back = given_plugin(config, TrialFilter) is None
        self._config = config
        self._settings = settings
        self._workers = 0
        self._launch = session_result(config)
        self._launch.out = settings.out
        self._terminal = self._launch.terminal
        self._progress: Progress | None = None
        self._started = time.perf_counter()
        self._lost: dict[str, list[str]] = {}
        self._failures = 0
        self._failed: set[str] = set()
        self._report: SweepReport | None = None
        self._write_reports: Callable[[Plan, SweepReport], None] | None = None
        config.add_cleanup(self.coordinator.folder.close)

    # xdist.

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[object]) -> None:
        self._workers = len(specs)
        if self._config.getoption("dist") == "each":
            raise pytest.UsageError("--dist each would run and pay for every trial in every worker; use --dist load")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self) -> TaskScheduling | None:
        if (mode := self._config.getoption("dist")) == "load":
            from tooltrace_pytest.pytest_plugin.xdist_scheduler import TaskScheduling

            return TaskScheduling(self._config, self.coordinator, self._workers, self._lost)
        self.coordinator.note(f"with --dist {mode}, each worker ran one task at a time; --dist load overlaps them")
        return None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._lost[node.gateway.id] = self.coordinator.lose(node.gateway.id, crashed=bool(error))
        if error and is_remote(node.gateway.spec):
            import execnet

            # xdist starts the replacement from this, and would end the run on finding the machine gone.
            node.gateway.spec = execnet.XSpec("execmodel=main_thread_only//popen")
            self.coordinator.note(f"the remote worker {node.gateway.id} was lost, and replaced on this machine")

    # While it runs.

    def pytest_sessionstart(self) -> None:
        if self._settings.report:
            from tooltrace_pytest.pytest_plugin.report_files import ReportFiles

            self._write_reports = ReportFiles(self._config, self._settings).write
        if self._terminal is None and sys.__stderr__:  # Copied now, while pytest is not capturing it.
            self._terminal = os.fdopen(os.dup(sys.__stderr__.fileno()), "w", errors="replace")
            self._config.add_cleanup(self._terminal.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        terminal, streams_output = self._terminal, self._config.getoption("capture", "no") == "no"
        is_interactive = terminal and terminal.isatty() and (self._launch.terminal or os.isatty(1))
        if terminal and is_interactive and self._settings.look_ahead and not streams_output:
            self._progress = Progress(terminal, self._progress_line) if os.environ.get("TERM") != "dumb" else None
        try:
            result = yield
        finally:
            if self._progress:
                self._progress.close()
        stop = self.coordinator.stopped
        if stop and stop.reason == "fatal" and not self.coordinator.ledger:  # Not one trial could start.
            self.coordinator.folder.abandon()
            self._launch.error = stop.as_error()
            raise pytest.UsageError(stop.message)
        return result

    def _progress_line(self) -> str:
        coordinator = self.coordinator
        if not (planned := coordinator.folder.planned_trials):
            return ""
        outcomes = coordinator.finished_outcomes()
        parts = [f"{count:,} {name}" for name in ("passed", "failed", "errored") if (count := outcomes.get(name))]
        parts.append(f"{coordinator.in_flight:,} {'stopping' if coordinator.stopped else 'running'}")
        if budget := coordinator.budget:
            parts.append(f"{dollars(budget.spent)} of {dollars(budget.limit)}")
        seconds = time.perf_counter() - self._started
        return f"tooltrace: {sum(outcomes.values()):,}/{planned:,} trials, {', '.join(parts)}, {seconds:.0f} s"

    def _hidden(self) -> AbstractContextManager[None]:
        return self._progress.hidden() if self._progress else nullcontext()

    def _warn(self, text: str) -> None:
        if self._terminal:
            with self._hidden():
                past_the_dots = "" if self._launch.terminal else "\n"
                print(f"{past_the_dots}tooltrace: {text}", file=self._terminal, flush=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self) -> Generator[None]:
        with self._hidden():
            yield

    pytest_runtest_logfinish = pytest_runtest_logstart

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        with self._hidden():
            yield
        self._failures += report.failed
        if report.failed:
            self._failed.add(report.nodeid)
        if report.failed and self._failures == self._config.getoption("maxfail"):
            self.coordinator.stop(MAXFAIL)

    # At the end.

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        coordinator = self.coordinator
        if (plan := coordinator.folder.plan) is None:
            return
        if given_plugin(self._config, TrialFilter):  # A report on it would say nothing of the sweep.
            write_plan(self._settings.out, plan)
            self._launch.stopped = coordinator.stopped.as_error() if coordinator.stopped else None
            return
        report = self._report = self._launch.report = self._store_report(plan)
        self._launch.plan, self._launch.ledger = plan, coordinator.ledger
        self._launch.stopped = report.stopped.as_error() if report.stopped else None
        if report.stopped and report.stopped.reason == "interrupted":
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif report.problems and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.testscollected += 1
            self._fail_the_sweep(report, plan)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif plan.shard and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        self._add_junit_properties(report)

    def _store_report(self, plan: Plan) -> SweepReport:
        from tooltrace_pytest.results.calibrations import judge_notes
        from tooltrace_pytest.results.sweep_report import report_on, write_report

        coordinator, out = self.coordinator, self._settings.out
        spent = coordinator.budget.spent if coordinator.budget else None
        coordinator.folder.forget_unstarted_confirmations()
        report = report_on(plan, coordinator.ledger, coordinator.stopped, spent)
        report.wall_seconds = round(time.perf_counter() - self._started, 3)
        report.notes += [*coordinator.notes, *self._hidden_causes(plan)]
        report.notes += judge_notes(coordinator.ledger, self._config.rootpath)
        if coordinator.gate:
            report = coordinator.gate.judge(report, plan, coordinator.ledger)
        failed = self._failed_tests()
        report.decide(plan, failed).publish()
        try:
            write_plan(out, plan)
            write_report(out, report, plan, coordinator.ledger)
        except BundleError as error:
            report.problems.append(str(error))
        if self._write_reports:
            self._write_reports(plan, report)
        return report.decide(plan, failed)  # A file that could not be written makes it red.

    def _failed_tests(self) -> list[str] | None:
        """All of them, so that the verdict is the exit code's. None for a command that does not follow pytest's."""
        if self._config.getoption("tooltrace_launched") and not given_plugin(self._config, FailsWithItsTests):
            return None
        return sorted(self._failed)

    def _hidden_causes(self, plan: Plan) -> Iterator[str]:
        """Under a gate or a command no failure is shown, and a bug would pass for a low rate. One for each party."""
        told: set[str | None] = set()
        stop = self.coordinator.stopped
        for entry in plan.entries if plan.is_gated or self._launch.terminal else ():
            for index, trial in self.coordinator.ledger.get(entry.key, {}).items():
                crashed = trial.measured and trial.finish_reason == "error"
                unexplained = trial.outcome == "errored" and not (stop and stop.reason == "fatal")
                if (crashed or unexplained) and (party := "agent" if crashed else trial.party) not in told:
                    told.add(party)
                    result = Bundle(self._settings.out / entry.bundle_name(index)).result
                    detail = result.fault.evidence if result.fault and not crashed else result.finish_detail
                    yield f"the {party} ended in an error, as in {entry.task_id}: {one_line(detail or '', 300)}"

    def _fail_the_sweep(self, report: SweepReport, plan: Plan) -> None:
        """No test failed, so add one that does: CI systems read JUnit, not our summary."""
        from tooltrace_pytest.results.explanation import MAX_BUNDLES_READ, explain

        stories: list[str] = []
        entries = sorted(plan.entries, key=lambda entry: entry.task_id not in report.tasks_to_explain)
        for entry in entries if not report.stopped or report.stopped.reason == "decided" else ():
            trials = self.coordinator.ledger.get(entry.key, {})
            if len(stories) < _TASKS_EXPLAINED and (
                bad := [i for i in sorted(trials) if i < entry.runs and trials[i].outcome != "passed"]
            ):
                story = explain([Bundle(self._settings.out / entry.bundle_name(i)) for i in bad[:MAX_BUNDLES_READ]])
                stories.append(f"{entry.task_id}: {len(bad)} of {entry.runs} did not pass\n\n{story}")
        text = printable("\n\n".join(["\n".join([*report.problems, *report.gate_lines()]), *stories]))
        location = ("tooltrace", None, "the sweep")
        self._config.hook.pytest_runtest_logstart(nodeid=_SWEEP_NODE, location=location)
        for when, outcome, longrepr in (("call", "failed", text), ("teardown", "passed", None)):
            failure = pytest.TestReport(_SWEEP_NODE, location, {}, outcome, longrepr, when)  # type: ignore[arg-type]
            self._config.hook.pytest_runtest_logreport(report=failure)
        self._config.hook.pytest_runtest_logfinish(nodeid=_SWEEP_NODE, location=location)

    def _add_junit_properties(self, report: SweepReport) -> None:
        """As `record_testsuite_property` does, which cannot be used on an xdist controller."""
        properties: list[tuple[str, object]] = [
            ("tooltrace_sweep", report.run_id),
            ("tooltrace_seed", report.config.seed),
            *(report.verdict.properties() if report.verdict else ()),
            *report.gate_properties(),
        ]
        for agent, summary in report.agents.items():
            prefix = "tooltrace_" if report.summary else f"tooltrace_{printable(agent)}_"
            properties += [
                (f"{prefix}scripted", summary.overall.scripted),
                (f"{prefix}replayed", summary.overall.replayed),
                *summary.overall.properties(prefix),
            ]
        for plugin in self._config.pluginmanager.get_plugins():
            if add := getattr(type(plugin), "add_global_property", None):
                for name, value in properties:
                    add(plugin, name, value)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        report = self._report
        lines = list(self.coordinator.notes)
        if report:
            from tooltrace_pytest.results.matrix_text import matrix_lines

            lines = [*headline(report), *matrix_lines(report.matrices), *report.gate_lines(), *report.notes]
        if not lines:
            return
        terminalreporter.write_sep("=", "tooltrace")
        if report and report.verdict:
            terminalreporter.write_line(str(report.verdict), bold=True, **{_COLOURS[report.verdict.status]: True})
        for line in lines:
            terminalreporter.write_line(printable(line))
        if report:
            from tooltrace_pytest.results.sweep_report import report_path

            stored = shown_path(report_path(self._settings.out, report.run_id))
            terminalreporter.write_line(f"{report.wall_seconds:.1f} s, seed {report.config.seed}, results in {stored}")
            for problem in report.problems:
                terminalreporter.write_line(f"not green: {printable(problem)}", red=True, bold=True)
