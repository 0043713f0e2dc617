"""The `Trial` that an agent holds."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, get_args

from tooltrace_pytest.api.agents import Bridge, ModelTurn
from tooltrace_pytest.api.errors import AgentError, ToolTraceError, TrialOver
from tooltrace_pytest.api.faults import Perturbation
from tooltrace_pytest.api.python_tasks import is_python_task
from tooltrace_pytest.api.results import FinishReason, FinishState, Judgement
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.tools import ToolContext, ToolSpec
from tooltrace_pytest.api.traces import ToolCall, ToolResult
from tooltrace_pytest.api.tracing import Router, current_router, sole_trial, stray_call_listeners, traced_names
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.models.turns import ParsedTurn
from tooltrace_pytest.trial.bridge.observed_calls import ObservedCalls
from tooltrace_pytest.trial.capture import current_capture, open_capture
from tooltrace_pytest.trial.clock import LoopWatch, acting_clock
from tooltrace_pytest.trial.crashes import FixtureError
from tooltrace_pytest.trial.faults.injector import injector_of
from tooltrace_pytest.trial.frameworks import unsupported, watch_frameworks
from tooltrace_pytest.trial.job import Job
from tooltrace_pytest.trial.loop import next_stage, wait_in_plain
from tooltrace_pytest.trial.recorder import Recorder
from tooltrace_pytest.trial.resources import TrialResources
from tooltrace_pytest.trial.steps import Ending, Steps
from tooltrace_pytest.trial.tapes import waiting
from tooltrace_pytest.trial.tools.dispatch import call_in_progress
from tooltrace_pytest.trial.tools.own_tools import CURE
from tooltrace_pytest.trial.tools.reach import unreached_faults
from tooltrace_pytest.trial.tools.tool_host import Release, TrialHost, release_all

if TYPE_CHECKING:
    from tooltrace_pytest.trial.simulated_user import User
    from tooltrace_pytest.trial.tapes.tape import Tape

T = TypeVar("T")

UNTRACED = "untraced"
"""The anomaly of an agent that acted where we could not see its calls."""
_OUR_EVENTS = {
    "task_start",
    "tool_request",
    "tool_result",
    "model_turn",
    "abandoned_request",
    "user_turn",
    "fault",
    "repeated_effect",
    "final_state",
    "judgement",
    "test_score",
    "test_failure",
    "test_output",
    "workspace_diff",
    "validation",
    "task_end",
}


class LiveTrial:
    """Implements `Trial`."""

    def __init__(
        self, job: Job, context: ToolContext, recorder: Recorder, watch: LoopWatch, resources: TrialResources
    ) -> None:
        self.prompt = job.prepared.prompt
        self.recorder = recorder
        self.observed = ObservedCalls(recorder)
        self.gateway_ports: set[int] = set()
        self.capture = None if job.agent.acts_through_tools else open_capture(self)
        if not job.agent.acts_through_tools:
            watch_frameworks()  # Before the clock starts.
        self.steps = Steps(job, context, recorder, watch)
        self.before_scoring: list[Release] = []
        """Awaited as soon as the agent has ended."""
        self.calls_are_seen = job.agent.leaves_trace
        """A trace without calls means that it made none. Over a bridge, only once a model was offered tools."""
        self.is_tracing = True
        """False while a test's fixtures run, which may use the agent's tools."""
        self.job = job
        self.context = context
        self._resources = resources
        self._user: User | None = None
        self._tokens = 0
        self._cost = 0.0
        self._gave_workspace = False
        self._turn_of_tools: int | None = None
        resources.waiting = self.steps.clock.stopped
        context.trial = TrialHost(job, self.steps, self.aask_user, resources.releases)

    # What the engine uses.

    async def run(self) -> Ending:
        """Let the agent work until something ends the trial, then stop it."""
        steps = self.steps
        if not self.job.agent.acts_through_tools:
            stray_call_listeners.add(self._note_stray_call)
        try:
            if self.capture:
                self.capture.start()
            steps.begin(1)
            self.prompt = "\n\n".join([self.prompt, *self.inbox()])
            if not steps.is_over:
                steps.cancel_at_end(steps.loop.create_task(self._act()))
            ending = await steps.ending()
        finally:
            stray_call_listeners.discard(self._note_stray_call)
            if self.job.sweep.has_process_to_itself:
                sole_trial.clear()
            await release_all(self.before_scoring)
            if self.capture:
                self.capture.stop()
        ending = self.capture.close(ending) if self.capture else ending
        read, turn = self._turn_of_tools, self.context.turn
        if read and (unread := [each.name for each in self.task.tools if read < each.shown_from_turn <= turn]):
            self.recorder.flag("tools_not_shown", f"{', '.join(unread)} came after the agent last read its tools")
        if self.capture and (why := self.capture.unseen_calls or self._why_no_tool_is_visible()):
            self.recorder.flag(UNTRACED, why)
        self.observed.close(cleanly=ending.reason == "finished")
        if self._gave_workspace and not self.recorder.calls:
            self.recorder.flag(UNTRACED, "the agent used the workspace directly, and made no traced call")
        if (tape := self._resources.tape) and tape.is_blank and not ending.error:
            self.recorder.flag("unrecorded", "no model reply passed through us, so this trial cannot be replayed")
        if unsupported and not self.job.agent.acts_through_tools:
            is_blind = not (self.recorder.calls or traced_names)
            self.recorder.flag(UNTRACED if is_blind else "unsupported_framework", "; ".join(unsupported))
        is_scored = not ending.error and ending.reason != "aborted"
        if is_scored and not (self.job.agent.scripted or is_python_task(self.task)):
            for problem in unreached_faults(self):
                return Ending("error", error=FixtureError(problem))
        return ending

    def refuse(self, misuse: str) -> NoReturn:
        """End the trial as errored. It is not the agent's failure, and not for the agent to catch."""
        self.steps.conclude(Ending("error", error=FixtureError(misuse)))
        raise TrialOver

    def unfired_faults(self) -> list[Perturbation]:
        if not (self.task.perturbations or is_python_task(self.task)):
            return []
        injector = injector_of(self.context)
        return [fault for position, fault in enumerate(injector.faults) if position not in injector.fired]

    def _why_no_tool_is_visible(self) -> str | None:
        """For a task that judges calls. An agent whose tools are all out of sight leaves an empty trace."""
        is_offered = (self.capture and self.capture.offered_tools) or (self.gateway_ports and self.calls_are_seen)
        if is_offered or traced_names or self.tool_specs or self.observed.all_calls() or self.job.agent.scripted:
            return None
        is_judged = any(check.reads_trace for check in self.job.prepared.checks)
        return f"no model was seen to be offered a tool; {CURE}" if is_judged and not unsupported else None

    def doubt_empty_trace(self, *, changed_files: bool) -> None:
        """A program can act without us, and an empty trace would pass every assertion that forbids a call."""
        if self._resources.own_sandbox and not self.recorder.calls and (changed_files or not self.calls_are_seen):
            self.recorder.flag(UNTRACED, "the agent's program ran, and none of its calls was seen")

    @property
    def tape(self) -> "Tape | None":
        return self._resources.tape

    @property
    def runs_own_program(self) -> bool:
        return self._resources.own_sandbox is not None

    @property
    def may_still_be_written(self) -> bool:
        """Whether code that we cannot stop knows where the workspace is."""
        return self._gave_workspace or self.steps.dispatcher.abandoned_a_call

    async def _act(self) -> None:
        acting_clock.set(self.steps.clock)
        current_router.set(self.router)
        current_capture.set(self.capture)
        if self.job.sweep.has_process_to_itself:
            sole_trial.append(self.router)
        call_in_progress.set(None)  # This trial may have been started from inside another's tool.
        try:
            answer = await self.job.agent.run(self)
        except TrialOver:
            self.steps.conclude(Ending("error", "the agent raised TrialOver"))
        except KeyboardInterrupt:
            self.steps.conclude(Ending("aborted"))
        except BaseException as error:  # `sys.exit` and `pytest.fail` in an agent are crashes too.
            self.steps.conclude(Ending("error", error=error))
        else:
            self.steps.clock.check()
            self.steps.conclude(Ending("finished", answer=None if answer is None else str(answer)))

    def router(self) -> Router | None:
        from tooltrace_pytest.trial.tools.traced import TrialRouter

        if not self.is_tracing:
            return None
        self.steps.refuse_if_over()
        return TrialRouter(self.steps, lambda tool: any(each.params.tool == tool for each in self.unfired_faults()))

    def _note_stray_call(self, tool: str) -> None:
        if UNTRACED not in self.recorder.anomalies:
            advice = "start the thread with asyncio.to_thread or contextvars.copy_context().run"
            self.recorder.flag(UNTRACED, f"{tool} was called from a thread that belongs to no trial; {advice}")

    def _from_a_thread(self, method: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self.steps.on_loop:
            raise AgentError(f"an async agent must use `await trial.a{method}(...)`, not `trial.{method}(...)`")
        self.steps.refuse_if_over()
        with suppress(concurrent.futures.CancelledError):
            return wait_in_plain(work(), self.steps.loop)
        raise TrialOver

    # What the agent uses.

    @property
    def task(self) -> TaskDefinition:
        return self.job.prepared.task

    @property
    def config(self) -> Mapping[str, Any]:
        return self.job.agent_config

    @property
    def index(self) -> int:
        return self.job.request.shown_index

    @property
    def seed(self) -> int:
        return self.job.seed

    @property
    def tool_specs(self) -> Sequence[ToolSpec]:
        self._turn_of_tools = self.context.turn
        return self.job.toolset.in_turn(self.job.toolset.shown, self.context.turn)

    @property
    def tools(self) -> list[Callable[..., Awaitable[str]]]:
        from tooltrace_pytest.trial.tools.for_frameworks import as_function

        return [as_function(spec, self) for spec in self.tool_specs]

    @property
    def workspace(self) -> Path:
        self._gave_workspace = True
        self.steps.refuse_if_over()
        return self.context.workspace

    def call(self, tool: str, /, **args: Any) -> ToolResult:
        return self._from_a_thread("call", lambda: self.acall(tool, **args))

    async def acall(self, tool: str, /, **args: Any) -> ToolResult:
        if not self.steps.on_loop:  # A plain function has started a loop of its own.
            return await asyncio.to_thread(self.call, tool, **args)
        perform: Callable[[ToolCall], Awaitable[ToolResult]] = self.steps.perform
        if call_in_progress.get():
            from tooltrace_pytest.trial.tools.traced import perform_from_a_tool

            perform = partial(perform_from_a_tool, self.steps)
        result = await perform(ToolCall(tool=tool, args=args))
        return result.model_copy(update={"notices": self.inbox()}) if self.steps.notices else result

    async def step(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        if (
            self.job.is_built_in and not self.job.sweep.meter
        ):  # A budget's stop must not overtake a step that is paid for.
            await next_stage()
        return await self.steps.take(calls)

    def inbox(self) -> list[str]:
        notices, self.steps.notices = self.steps.notices, []
        return notices

    def ask_user(self, message: str) -> str | None:
        return self._from_a_thread("ask_user", lambda: self.aask_user(message))

    async def aask_user(self, message: str) -> str | None:
        if self.task.user is None:
            return None
        if not self.steps.on_loop:
            return await asyncio.to_thread(self.ask_user, message)
        from tooltrace_pytest.trial.simulated_user import User

        self.steps.refuse_if_over()
        self.steps.cancel_at_end(asyncio.current_task())
        self._user = self._user or User(self.task, self._resources)
        try:
            with self.waiting():
                reply = await self._user.reply_to(message)
        except ToolTraceError as error:
            self.steps.conclude(Ending("error", error=error))
            raise TrialOver from None
        thinking = {"reasoning": self._user.reasoning} if self._user.reasoning else {}
        self.recorder.add("user_turn", message=message, reply=reply, **thinking)
        self.context.turn += reply is not None
        if reply is not None and call_in_progress.get() is None:
            await self.steps.take([])
        return reply

    def converse(self, chat: Callable[[str], Any], opening: str | None = None) -> str:
        from tooltrace_pytest.trial.simulated_user import converse

        if running_loop():
            self.refuse("an async function must use `await trial.aconverse(...)`, not `trial.converse(...)`")
        return converse(self, chat, self._open_conversation(opening))

    async def aconverse(self, chat: Callable[[str], Any], opening: str | None = None) -> str:
        from tooltrace_pytest.trial.simulated_user import aconverse

        return await aconverse(self, chat, self._open_conversation(opening))

    def _open_conversation(self, opening: str | None) -> str:
        from tooltrace_pytest.trial.simulated_user import User

        if is_python_task(self.task) and not (self.task.user and opening):
            example = 'mark the test with user={"instructions": ...}, and call trial.converse(chat, "Hello")'
            self.refuse(f"in a test, converse needs a user and their first message: {example}")
        self._user = self._user or User(self.task, self._resources, opening)
        return opening or self.prompt

    def consult_judge(self, criterion: str, work: dict[str, Any]) -> Judgement:
        """From a test's thread. A judge that gives no verdict ends the trial, which is then not measured."""
        from tooltrace_pytest.trial.grading.deciding_judge import decide

        async def ask() -> Judgement:
            self.steps.cancel_at_end(asyncio.current_task())
            current_router.set(None)  # As for a scorer: its model calls are not the agent's.
            try:
                with self.waiting():
                    return await decide(criterion, work, self.job, self._resources, self.recorder)
            except ToolTraceError as error:
                self.steps.conclude(Ending("error", error=error))
                raise asyncio.CancelledError from None

        return self._from_a_thread("judge", ask)

    def finish(self, state: FinishState, answer: str | None = None) -> NoReturn:
        if state not in get_args(FinishState):
            raise ValueError(f"a trial finishes as one of {', '.join(get_args(FinishState))}, not {state!r}")
        self.steps.clock.check()
        self.steps.conclude(Ending("finished", answer=None if answer is None else str(answer), state=state))
        raise TrialOver

    def bridge(self, model: Mapping[str, Any] | None = None) -> Bridge:
        from tooltrace_pytest.trial.bridge import open_bridge

        async def on_the_loop() -> Bridge:
            return self.bridge(model)

        return open_bridge(self, self.job, model) if self.steps.on_loop else self._from_a_thread("bridge", on_the_loop)

    def open_sandbox(
        self, *, shared_paths: Sequence[Path] = (), host_ports: Sequence[int] = (), network: bool = False
    ) -> Sandbox:
        self.steps.refuse_if_over()
        return self._resources.agents_sandbox(shared_paths=shared_paths, host_ports=host_ports, network=network)

    @property
    def is_taped(self) -> bool:
        return self._resources.tape is not None

    def recall(self, request: bytes, *, server: str = "") -> str | None:
        return waiting.recall(self, request, server)

    async def arecall(self, request: bytes, *, server: str = "") -> str | None:
        return await waiting.arecall(self, request, server)

    def keep(self, request: bytes, reply: str) -> None:
        if tape := self._resources.tape:
            tape.keep(request, reply)

    def record_turn(self, turn: ModelTurn) -> None:
        sweep, usd = self.job.sweep, turn.cost_usd or turn.min_cost_usd or 0
        if (tape := self._resources.tape) and tape.gave_recorded_reply and not isinstance(turn, ParsedTurn):
            turn = turn.model_copy(update={"reused": True})
        for captured in self.capture.replaced_by(turn) if self.capture else ():
            self.recorder.remove_turn(captured)
            self._tokens -= (captured.tokens and captured.tokens.total_tokens) or 0
            self._cost -= (spent := captured.cost_usd or captured.min_cost_usd or 0)
            usd -= spent
        was_over = self.steps.is_over  # This very spending may end the trial, from another thread.
        if usd > 0 and sweep.meter and not turn.reused:
            sweep.meter.spend(usd)
        if was_over:
            raise TrialOver
        turn = self.recorder.add_turn(turn)
        tokens = turn.tokens.total_tokens if turn.tokens else None
        self._tokens += tokens or 0
        self._cost += turn.cost_usd or turn.min_cost_usd or 0
        task = self.task
        if task.max_tokens or sweep.max_tokens:
            self._enforce("token_limit", tokens, self._tokens, task.max_tokens, sweep.max_tokens)
        if task.max_cost_usd or sweep.max_cost:
            self._enforce("cost_limit", turn.cost_usd, self._cost, task.max_cost_usd, sweep.max_cost)

    def record_abandoned(self, usd: float | None, *, estimated: bool) -> None:
        if usd and self.job.sweep.meter:
            self.job.sweep.meter.spend(usd)
        self.recorder.add("abandoned_request", cost_usd=usd, estimated=estimated)

    def _enforce(self, reason: FinishReason, latest: float | None, used: float, *limits: float | None) -> None:
        limit = min(filter(None, limits), default=None)
        if limit and latest is None:
            self.flag(f"{reason}_unenforced", "a model call gave no figure to count against the limit")
        if limit and used > limit:
            self.end(reason, f"used {used:,.6g}, over the limit of {limit:,.6g}")

    def record(self, event: str, /, **payload: Any) -> None:
        self.steps.refuse_if_over()
        if event in _OUR_EVENTS:
            raise ValueError(f"only the engine records {event!r} events")
        self.recorder.add(event, **payload)

    def flag(self, anomaly: str, detail: str) -> None:
        self.steps.refuse_if_over()
        self.recorder.flag(anomaly, detail)

    def waiting(self) -> AbstractContextManager[None]:
        return self.steps.clock.stopped()

    def refund(self, seconds: float) -> None:
        self.steps.clock.refund(seconds)
        if seconds < 0:
            self.steps.clock.check()

    def end(self, reason: FinishReason, detail: str = "") -> NoReturn:
        self.steps.conclude(Ending(reason, detail))
        raise TrialOver
