"""One trial from start to finish: set up, let the agent act, stop it, score, clean up, store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tooltrace_pytest.api.errors import AgentError, ToolTraceError, UsageError
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.results import EvalResult, Fault, Isolation, Judgement, Party
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext
from tooltrace_pytest.api.states import without_ours
from tooltrace_pytest.api.tools import ToolContext
from tooltrace_pytest.api.traces import ToolResult, reply_steps
from tooltrace_pytest.api.tracing import current_router
from tooltrace_pytest.host.cpu import monotonic
from tooltrace_pytest.host.threads import off_loop
from tooltrace_pytest.results.bundles.store import Scoring
from tooltrace_pytest.trial.bridge.unseen_status import guarded
from tooltrace_pytest.trial.bundling import TrialRecord, bundle_files, result_of
from tooltrace_pytest.trial.clock import LoopWatch
from tooltrace_pytest.trial.crashes import ScorerError, breakdown, describe_crash, outage_behind, own_server_down
from tooltrace_pytest.trial.faults.injector import Injector
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.grading.scoring import opinion, score
from tooltrace_pytest.trial.grading.unseen_names import unseen_names
from tooltrace_pytest.trial.job import Job
from tooltrace_pytest.trial.live_trial import UNTRACED, LiveTrial
from tooltrace_pytest.trial.loop import next_stage
from tooltrace_pytest.trial.plugins.sandboxes import ProviderSandbox
from tooltrace_pytest.trial.recorder import Event, Recorder
from tooltrace_pytest.trial.resources import NO_JUDGE, TrialResources
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tools.dispatch import call_in_progress

if TYPE_CHECKING:
    from tooltrace_pytest.trial.helper_models import Helper
    from tooltrace_pytest.trial.tapes.tape import Tape

T = TypeVar("T")
AskTool = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]

_SCORING_GRACE_SECONDS = 2.0
# Below these, a workspace is so small that handing its work to a thread costs more than doing it.
_SMALL_FILE_COUNT = 50
_BRIEF_TOOL_MS = 10.0


class Attempt:
    """`on_stage` is told whose code runs next, and `on_event` each event. `tape` is that of an enclosing trial."""

    def __init__(
        self,
        job: Job,
        watch: LoopWatch,
        *,
        on_stage: Callable[[Party], None] = lambda party: None,
        on_event: Callable[[Event], None] | None = None,
        tape: "Tape | None" = None,
    ) -> None:
        self.error: BaseException | None = None
        """What the agent, a scorer or the sandbox raised."""
        self.context: ToolContext | None = None
        self._job = job
        self._watch = watch
        self._on_stage = on_stage
        self._tape = tape
        self._record = TrialRecord(job, recorder=Recorder(on_event=on_event))
        self._live: LiveTrial | None = None
        self._abort_timeout: asyncio.Timeout | None = None
        self._is_aborted = self._was_contained = False
        self._is_small = len(job.prepared.files) < _SMALL_FILE_COUNT

    @property
    def fatal(self) -> ToolTraceError | None:
        """The error, if it would befall every trial alike."""
        if isinstance(self.error, AgentError | UsageError):
            return self.error
        outage = outage_behind(self.error) if self.error else None
        return outage if outage and outage.fatal else None

    def abort(self, *, hurry: bool) -> None:
        """Cancel the agent. A trial that is already being scored is paid for, and finishes unless hurried."""
        self._is_aborted = True
        if self._live:
            self._live.steps.conclude(Ending("aborted"))
        if self._abort_timeout and self._abort_timeout.when() is None and (hurry or not self._live):
            grace = _SCORING_GRACE_SECONDS if self._live else 0
            self._abort_timeout.reschedule(asyncio.get_running_loop().time() + grace)

    async def run(self) -> tuple[EvalResult, dict[str, bytes]]:
        """The result and the files of its bundle. Whatever goes wrong is in the result."""
        result, scoring = result_of(record := await self.play())
        if self._was_contained:  # Otherwise an abandoned agent could add to the trace what the result lacks.
            await next_stage()
        files = bundle_files(record, result, scoring)
        await next_stage()
        return result, files

    async def play(self) -> TrialRecord:
        """All of the trial but its bundle."""
        job, folder, resources = self._job, None, None
        try:
            async with asyncio.timeout(None) as self._abort_timeout:
                if self._is_aborted:
                    return self._record
                folder = TrialFolder(job.prepared.task, job.sweep.scratch)
                resources = self._record.resources = TrialResources(job, folder)
                resources.tape = self._tape or resources.tape
                await self._measure(folder, resources)
        except Exception as error:
            if not (self._abort_timeout and self._abort_timeout.expired()):
                self._blame_others(error)
        finally:
            self._abort_timeout = None
            self._was_contained = self._record.scoring.success is not None and self._is_contained()
            if resources:
                await resources.release()
            if folder:
                await self._on_disk(folder.recycle if self._was_contained else folder.remove)
            if self._was_contained and self.context:
                del self.context.trial  # It refers back to the context, and a cycle waits for the collector.
        await next_stage()
        return self._record

    async def _measure(self, folder: TrialFolder, resources: TrialResources) -> None:
        job, record = self._job, self._record
        task = job.prepared.task
        if job.sweep.judge_model is None and job.prepared.needs_judge:  # Before the agent is paid for.
            raise ScorerError(NO_JUDGE)
        await self._on_disk(lambda: folder.fill(job.prepared))
        await next_stage()
        context = ToolContext(task, folder.files, resources.sandbox(), state=job.prepared.fresh_state())
        self.context = context
        if resources.container:
            await resources.container.prepare()
        if isinstance(context.sandbox, ProviderSandbox):
            await context.sandbox.furnish(resources.releases)
            await off_loop(folder.take_stock)
        if task.perturbations or is_python_task(task):
            injector = Injector(context, record.recorder, call_in_progress.get)
            for position in folder.fired_faults:
                injector.note(position)
            record.fired_faults = injector.fired
        live = self._live = LiveTrial(job, context, record.recorder, self._watch, resources)
        if not await self._let_act(live, context, resources):
            return

        if not self._is_contained():
            folder.reclaim()
        ran_commands = resources.own_sandbox or any("exit_code" in call.data for call in record.recorder.calls)
        if live.may_still_be_written or ran_commands:
            await off_loop(folder.replace_with_copy, elsewhere=live.may_still_be_written)
        await self._on_disk(lambda: record.note_changes(folder))
        live.doubt_empty_trace(changed_files=bool(record.changes and record.changes.files))
        await next_stage()
        folder.reveal_hidden_files()
        # A fresh sandbox: the agent may have tampered with the first.
        graded = ToolContext(task, folder.files, resources.sandbox(), context.step, context.state)
        graded.trial = context.trial
        scoring = await _grade(record, graded, partial(live.steps.dispatcher.ask_tool, graded))
        if scoring.success and not job.agent.scripted and job.prepared.mentions:
            for unseen in unseen_names(job.prepared.mentions, live):
                raise ScorerError(f"an assertion names {unseen}")
        record.scoring = scoring
        if not resources.own_sandbox and context.sandbox.isolation().sandbox == "unused":  # Only a scorer ran its code.
            record.isolation = _isolation(job, graded.sandbox, None)
        if task.judges and (judge_model := resources.helper("judge")):
            await self._consult_judges(judge_model)

    async def _let_act(self, live: LiveTrial, context: ToolContext, resources: TrialResources) -> bool:
        """Whether the agent had its chance, so that the trial can be scored."""
        record, started = self._record, monotonic() - self._watch.paused_seconds
        self._on_stage("agent")
        try:
            ending = record.ending = await live.run()
        finally:
            self._on_stage("scorer")
            if not self._job.agent.acts_through_tools:  # It may have loaded a `.env` file.
                self._job.sweep.redactor.learn_environment()
            if resources.tape and not self._tape:
                resources.tape.abandon_the_rest()
                started -= resources.tape.skipped_seconds
            record.wall_ms = round((monotonic() - self._watch.paused_seconds - started) * 1000, 3)
            record.steps = live.steps.count
            self._is_small &= record.recorder.tool_ms < _BRIEF_TOOL_MS
            self._is_small &= not (live.may_still_be_written or resources.own_sandbox)
        await resources.stop_sandboxes()
        record.isolation = _isolation(self._job, context.sandbox, resources.own_sandbox)
        if state := without_ours(context.state):
            record.recorder.add("final_state", state=self._job.sweep.redactor.data(state))
        if ending.error:
            self.error = ending.error
            record.ending = replace(ending, detail=describe_crash(ending.error))
            if self.fatal or breakdown(ending.error):
                self._blame_others(ending.error)
                return False
            if outage := own_server_down(ending.error, record.recorder.calls):
                self._blame_others(outage)
                return False
        return ending.reason != "aborted"

    async def _consult_judges(self, judge_model: "Helper") -> None:
        from tooltrace_pytest.trial.grading.judges import judgement, record_of

        record, prepared = self._record, self._job.prepared
        shown = record_of(prepared.prompt, record.recorder.events, record.ending.answer, record.diff)
        shown = self._job.sweep.redactor.data(shown)  # It leaves this machine.
        for judge in prepared.task.judges:
            record.judgements.append(await judgement(judge, shown, judge_model))

    def _blame_others(self, error: BaseException) -> None:
        self.error = error
        if isinstance(error, AgentError):
            fault = Fault(party="agent", evidence=f"cannot start: {error}")
        else:
            cause = str(error) if isinstance(error, ToolTraceError) else describe_crash(error)
            fault = breakdown(error) or Fault(party="sandbox", evidence=cause)
        self._record.breakdown = fault

    def _is_contained(self) -> bool:
        """Whether only our own code has acted so far, and none of it still runs. It touches only files."""
        resources = self._record.resources
        return bool(self._job.is_built_in and self._is_small and resources and not resources.may_have_run_commands())

    async def _on_disk(self, work: Callable[[], T]) -> T:
        if not self._is_small:
            return await off_loop(work)
        await next_stage()
        return work()


def _isolation(job: Job, tools_sandbox: Sandbox, own_sandbox: Sandbox | None) -> Isolation:
    isolation = (own_sandbox or tools_sandbox).isolation()
    if job.agent.acts_through_tools and not own_sandbox:
        return isolation
    sandboxed = job.agent.acts_through_tools and "filesystem" not in isolation.not_covered
    return isolation.model_copy(update={"agent_sandboxed": sandboxed})


async def _ask_judge(record: TrialRecord, criterion: str, text: str | None) -> Judgement:
    from tooltrace_pytest.trial.grading.deciding_judge import decide, whole_record

    job, recorder = record.job, record.recorder
    if text is not None:
        work = {"task": job.prepared.prompt, "text": text}
    elif UNTRACED in recorder.anomalies:
        raise ScorerError("the record lacks calls that were not seen; to judge the answer alone, set `sees: answer`")
    else:
        work = whole_record(job.prepared.prompt, recorder.events, record.ending.answer, record.diff)
    assert record.resources
    return await decide(criterion, work, job, record.resources, recorder)


async def _grade(record: TrialRecord, place: ToolContext, ask_tool: AskTool) -> Scoring:
    job, ending = record.job, record.ending
    if UNTRACED in record.recorder.anomalies:
        for check in job.prepared.checks:
            if check.reads_trace:
                flags = (payload for _, kind, payload in record.recorder.events if kind == "anomaly")
                why = next(each["detail"] for each in flags if each["anomaly"] == UNTRACED)
                raise ScorerError(
                    f"{check.assertion.type} judges tool calls, and this agent's calls were not seen: {why}"
                )
    current_router.set(None)  # A scorer may use the agent's own functions.
    calls = guarded([call for call in record.recorder.calls if call.tool != job.toolset.added], CannotCheck)
    replies = reply_steps((kind, payload) for _, kind, payload in record.recorder.events)
    context = ScoreContext(
        place.task,
        place.files,
        place.sandbox,
        calls,
        ending.answer,
        place.state,
        ending.state,
        ask_tool,
        replies,
        partial(_ask_judge, record),
    )
    scoring = await score(job.prepared.checks, context, flaws=(ending.reason, *record.recorder.anomalies))
    record.judgements += [await opinion(check, context) for check in job.prepared.opinions]
    return scoring
