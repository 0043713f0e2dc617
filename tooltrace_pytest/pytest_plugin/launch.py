"""Starting pytest for a command, so that commands see the same tasks, plugins and conftests as a test run."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO, TypeVar

import pytest
from pydantic import BaseModel

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.library_index import IndexedTask
from tooltrace_pytest.pytest_plugin.trust_arguments import enforced
from tooltrace_pytest.results.bundles.plans import Plan, find_plan
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.plugins.trust import Trust, current_trust, trusting

P = TypeVar("P")

_PROJECT_SETTINGS = ("conftest.py", "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
Option = str | int | float | bool | Sequence[str] | os.PathLike[str] | None


@dataclass(frozen=True, slots=True)
class FoundTask:
    task: TaskDefinition
    file: str | None
    missing_programs: list[str]
    agent_refusal: str | None
    """Why the chosen agent cannot be given the task."""
    registry: Registry
    withheld_variables: Sequence[str] = ()


@dataclass(eq=False)
class SessionResult:
    """A plugin in which the pytest session leaves what the command wants to know."""

    terminal: TextIO | None = None
    """Where progress and warnings go."""
    out: Path = field(default_factory=Path)
    registry: Registry | None = None
    """The one at the project's root."""
    tasks: list[FoundTask] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    task_errors: list[str] = field(default_factory=list)
    failed_plugins: Sequence[object] = ()
    error: ToolTraceError | None = None
    plan: Plan | None = None
    stopped: ToolTraceError | None = None
    """Why the sweep, or this process's share of it, ended early."""
    report: BaseModel | None = None
    ledger: Mapping[str, Mapping[int, Any]] = field(default_factory=dict)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.task_errors.append(report.longreprtext)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.when == "setup" and not self.error:
            self.error = ToolTraceError(f"a fixture failed for {report.nodeid}:\n{report.longreprtext}")


def given_plugin(config: pytest.Config, kind: type[P]) -> P | None:
    """What a command passed to `run_pytest`, if it passed one of this kind."""
    return next((each for each in config.pluginmanager.get_plugins() if isinstance(each, kind)), None)


def session_result(config: pytest.Config) -> SessionResult:
    """Under plain pytest, one that nobody reads."""
    return given_plugin(config, SessionResult) or SessionResult()


class FailsWithItsTests:
    """Given as a plugin by a command whose exit code follows its tests', so that its verdict does too."""


def run_pytest(
    options: Mapping[str, Option],
    pytest_arguments: Sequence[str] = (),
    *,
    gated: bool = False,
    plugins: Sequence[object] = (),
) -> SessionResult:
    """`options` are `--tooltrace-*` options by their bare names. Raises for anything but broken task files.

    The gates in the project's ini file apply only if `gated`.
    """
    # The project's own `addopts` may deselect tasks, stop early or stream output; a command does none of these.
    arguments = ["--tooltrace-launched", "-m", "", "-k", "", "--maxfail=0", "--capture=fd", "--color=no"]
    if not gated:
        arguments += ["-o", "tooltrace_baseline=", "-o", "tooltrace_min_success_rate="]
    if "matrix" not in options:  # The ini file's is for the commands that take one.
        arguments += ["-o", "tooltrace_matrix="]
    if trust := _trust_for(options):
        options = {**options, "trust": trust.profile, "allow_plugin": trust.allowed}
    for name, value in options.items():
        arguments += _arguments(f"--tooltrace-{name.replace('_', '-')}", value)
    complaints = io.StringIO()
    with (
        trusting(trust),
        enforced(trust or Trust()) as guarding,
        _own_stderr() as terminal,
        tempfile.TemporaryDirectory() as cache,  # Leaves what `pytest --lf` remembers alone.
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(complaints),
    ):
        launch = SessionResult(terminal)
        if guarding and (unread := [name for name in _PROJECT_SETTINGS if os.path.exists(name)]):
            launch.warnings.append(f"the trust profile leaves {', '.join(unread)} unread")
        arguments += [*guarding, "-o", f"cache_dir={cache}", "--tb=short", *pytest_arguments]
        code = pytest.main(arguments, plugins=[launch, *plugins])
    if launch.error:
        raise launch.error
    if code == pytest.ExitCode.USAGE_ERROR:
        require_valid_tasks(launch)  # pytest itself would say only that it found no collectors.
        raise UsageError(complaints.getvalue().split("ERROR: ", 1)[-1].strip())  # Plugins' warnings may come first.
    if code == pytest.ExitCode.INTERNAL_ERROR:
        raise ToolTraceError(f"pytest failed:\n{output.getvalue()}{complaints.getvalue()}")
    if code == pytest.ExitCode.INTERRUPTED and not (launch.report or launch.task_errors):
        raise KeyboardInterrupt
    return launch


class WithPythonTasks:
    """A plugin for a command that only collects, and wants the marked tests too."""


@dataclass(eq=False)
class IndexedTasks:
    """A plugin for a command that only lists tasks. Those that it is given from the index get no items."""

    found: list[tuple[IndexedTask, list[str], str | None]] = field(default_factory=list)
    """Each with the programs that it needs and this machine lacks, and its file if that is the project's."""


def collect_tasks(
    options: Mapping[str, Option], *, with_python: bool = False, gated: bool = False, plugins: Sequence[object] = ()
) -> SessionResult:
    plugins = [*plugins, *[WithPythonTasks()] * with_python]
    return run_pytest(options, ["--collect-only", "-qq"], gated=gated, plugins=plugins)


def open_registry(options: Mapping[str, Option] = {}) -> Registry:
    """What the plugins and the root conftest offer. No task is loaded, so a broken one is not in the way."""
    launch = run_pytest(options, ["--collect-only", "-qq"], plugins=[_CollectNothing()])
    if launch.registry is None:
        raise UsageError("pytest did not get as far as collecting in this project")
    return launch.registry


class _CollectNothing:
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        session.config.hook.pytest_collection_finish(session=session)
        return True


def require_valid_tasks(launch: SessionResult) -> None:
    if launch.task_errors:
        raise TaskError("\n".join(dict.fromkeys([*launch.task_errors, *map(str, launch.failed_plugins)])))


def _trust_for(options: Mapping[str, Any]) -> Trust | None:
    """The user's choice, else the profile of the sweep that is being resumed."""
    if options.get("trust"):
        return Trust.of(options["trust"], options.get("allow_plugin") or ())
    if (chosen := current_trust.get()) or not (sweep := options.get("resume")):
        return chosen
    try:
        plan = find_plan(Path(options.get("out") or RESULTS_FOLDER).expanduser(), None if sweep == "latest" else sweep)
    except UsageError:  # The ini file may name another folder. The session refuses a guarded sweep found there.
        return None
    trust = Trust.of(plan.conditions.trust, options.get("allow_plugin") or plan.conditions.allow_plugin)
    return trust if trust.is_guarded else None


def _arguments(flag: str, value: Option) -> list[str]:
    if isinstance(value, bool):
        return [flag] * value
    values = value if isinstance(value, list | tuple) else [value]
    return [f"{flag}={each}" for each in values if each is not None]


@contextmanager
def _own_stderr() -> Iterator[TextIO]:
    """A copy that pytest's capture does not redirect."""
    with os.fdopen(os.dup(sys.__stderr__.fileno() if sys.__stderr__ else 2), "w", errors="replace") as stream:
        yield stream
