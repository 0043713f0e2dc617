"""`tooltrace dry-run`: all of a trial but the agent."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import SandboxError, TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.sandboxes import Sandbox, SandboxFactory
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.tasks import JUDGE, TaskDefinition
from tooltrace_pytest.api.text import counted, did_you_mean, one_line
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.tracing import traced_names
from tooltrace_pytest.builtin.agents.scripted import ScriptedAgent
from tooltrace_pytest.host.processes import listing_missing
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.pytest_plugin.activation import worker_of
from tooltrace_pytest.pytest_plugin.launch import FoundTask, Option, require_valid_tasks, run_pytest, session_result
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.trial.clock import InterruptingWatch, LoopWatch
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.grading.scoring import score
from tooltrace_pytest.trial.job import Job, JobFactory, SweepContext
from tooltrace_pytest.trial.live_trial import LiveTrial
from tooltrace_pytest.trial.loop import TrialLoop
from tooltrace_pytest.trial.prepared_task import Check
from tooltrace_pytest.trial.recorder import Recorder
from tooltrace_pytest.trial.resources import TrialResources

_NAME = "dry-run"
_PROBE_SECONDS = 60


class Finding(BaseModel):
    name: str
    ok: bool | None
    """None when it could not be tried."""
    detail: str


class Baseline(BaseModel):
    """An assertion on the untouched workspace."""

    key: str
    type: str
    holds: bool | None
    """None when it could not be evaluated."""
    detail: str


class DryRun(Answer):
    task_id: str
    ok: bool
    isolation: Isolation | None
    checks: list[Finding]
    assertions: list[Baseline]
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        verdicts = {True: "ok", False: "FAILED", None: "not tried"}
        states = {True: "holds", False: "not yet", None: "FAILED"}
        rows: list[tuple[str, ...]] = [(verdicts[each.ok], each.name, each.detail) for each in self.checks]
        rows += [(states[each.holds], one_line(each.key, 60), one_line(each.detail, 300)) for each in self.assertions]
        yield from table(rows)
        held = sum(bool(each.holds) for each in self.assertions)
        readiness = "can run" if self.ok else "cannot run"
        yield f"\n{self.task_id} {readiness} here; already met: {held} of {counted(len(self.assertions), 'assertion')}"

    def notices(self) -> list[str]:
        return self.warnings

    def exit_code(self) -> int:
        return 0 if self.ok else (TaskError if self.isolation else SandboxError).exit_code


def dry_run(options: Mapping[str, Option]) -> DryRun:
    if len(str(options["task"]).replace(",", " ").split()) != 1:
        raise UsageError("dry-run takes one task")
    rehearsal = _Rehearsal()
    fixed: dict[str, Option] = {"agent": "scripted", "shard": "0/1"}  # Whatever the ini file says.
    launch = run_pytest({**options, **fixed}, ["--numprocesses=0", "--setup-only"], plugins=[rehearsal])
    require_valid_tasks(launch)
    if rehearsal.answer is None:
        raise TaskError(f"the project's own pytest set-up skips or deselects {options['task']}")
    rehearsal.answer.warnings += launch.warnings
    return rehearsal.answer


class _Rehearsal:
    """A plugin, so that the project's fixtures and conftests apply as they do to a trial."""

    answer: DryRun | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Function) -> Generator[None]:
        launch = session_result(item.config)
        if launch.tasks[0].missing_programs:  # That is for us to report, with all else that is wrong.
            item.own_markers = [marker for marker in item.own_markers if marker.name != "skip"]
        yield
        try:
            with closing(Scratch()) as scratch, closing(TrialLoop()) as loop, InterruptingWatch(loop.loop) as watch:
                job = _job(item.config, launch.tasks[0], item.funcargs["tooltrace_sandbox"], scratch)  # type: ignore[arg-type]
                self.answer = self.answer or loop.drive(_rehearse(job, watch))
        except ToolTraceError as error:
            launch.error = error


def _job(config: pytest.Config, found: FoundTask, make_sandbox: SandboxFactory, scratch: Scratch) -> Job:
    task, redactor = found.task.drawn(0), Redactor()
    image = config.getoption("tooltrace_image") or config.getini("tooltrace_image") or None
    sweep = SweepContext(_NAME, 0, scratch.path, scratch, redactor, image=image, private_paths=(config.rootpath,))
    sweep = replace(sweep, allow_network=worker_of(config).settings.allow_network)
    return JobFactory(
        sweep, task, found.registry, _NAME, ScriptedAgent({}), {}, make_sandbox, None, found.withheld_variables
    ).job()


async def _rehearse(job: Job, watch: LoopWatch) -> DryRun:
    task = job.prepared.task
    folder = TrialFolder(task, job.sweep.scratch)
    resources = TrialResources(job, folder)
    try:
        folder.fill(job.prepared)
        sandbox = resources.sandbox()
        opened, programs = await _try_sandbox(sandbox, task)
        folder.reveal_hidden_files()
        place = ToolContext(task, folder.files, resources.sandbox(), state=job.prepared.fresh_state())
        # No agent gets this trial. The tools that an assertion asks need it as their host.
        steps = LiveTrial(job, place, Recorder(), watch, resources).steps
        steps.clock.close()
        ask_tool = partial(steps.dispatcher.ask_tool, place)
        context = ScoreContext(task, folder.files, place.sandbox, state=place.state, ask_tool=ask_tool)
        assertions = [await _evaluate(check, context) for check in job.prepared.checks]
    finally:
        await resources.release()

    counts = (counted(len(folder.before), "file"), counted(len(task.fixtures), "fixture"))
    built = Finding(
        name="workspace", ok=True, detail=", ".join((*counts, counted(len(task.hidden_files), "hidden file")))
    )
    checks = [built, _tools(job), opened, programs]
    isolation = sandbox.isolation() if opened.ok else None
    warnings = []
    if all(each.holds for each in assertions):
        warnings.append("every assertion already holds, so an agent that does nothing passes")
    if isolation and isolation.sandbox == "local":
        warnings.append("commands ran with no isolation; a model's would need --tooltrace-sandbox local")
    answer = DryRun(
        task_id=task.id,
        ok=all(each.ok for each in checks) and all(each.holds is not None or each.type == JUDGE for each in assertions),
        isolation=isolation,
        checks=checks,
        assertions=assertions,
        warnings=warnings,
    )
    return DryRun.model_validate(job.sweep.redactor.data(answer.model_dump()))


def _tools(job: Job) -> Finding:
    allowed, known = job.prepared.task.named_tools, {*job.toolset.known, *traced_names}
    unknown = [f"no tool {name!r} is registered{did_you_mean(name, known)}" for name in allowed if name not in known]
    return Finding(name="tools", ok=not unknown, detail="; ".join(unknown) or ", ".join(allowed))


async def _try_sandbox(sandbox: Sandbox, task: TaskDefinition) -> tuple[Finding, Finding]:
    """Whether it opens and closes, and whether the task's programs are inside."""
    needed = list(dict.fromkeys([*task.requires_tools, *(["git"] if "git" in task.allowed_tools else [])]))
    try:
        listed = await sandbox.run(listing_missing(needed), timeout=_PROBE_SECONDS)
        if listed.exit_code:
            raise SandboxError(f"sh ended with {listed.exit_code}: {one_line(listed.stderr, 300)}")
        missing = listed.stdout.splitlines()
        if "test_runner" in task.allowed_tools:
            needed.append("pytest")
            imported = await sandbox.run([sandbox.python, "-c", "import pytest"], timeout=_PROBE_SECONDS)
            missing += ["pytest"] if imported.exit_code else []
        await sandbox.stop()
    except SandboxError as error:
        untried = Finding(name="programs", ok=None, detail=", ".join(needed))
        return Finding(name="sandbox", ok=False, detail=str(error)), untried
    isolation = sandbox.isolation()
    gaps = f"; not covered: {', '.join(isolation.not_covered)}" if isolation.not_covered else ""
    detail = f"not in the sandbox: {', '.join(missing)}" if missing else ", ".join(needed) or "none needed"
    opened = Finding(name="sandbox", ok=True, detail=f"{isolation.sandbox} opened and closed{gaps}")
    return opened, Finding(name="programs", ok=not missing, detail=detail)


async def _evaluate(check: Check, context: ScoreContext) -> Baseline:
    """One at a time, so that a broken assertion hides no other."""
    try:
        scoring = await score([check], context)
        holds, detail = scoring.success, scoring.details[check.key]
    except ToolTraceError as error:
        holds, detail = None, str(error)
    return Baseline(key=check.key, type=check.assertion.type, holds=holds, detail=detail)
