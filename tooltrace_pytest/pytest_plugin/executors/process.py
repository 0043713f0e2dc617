"""A process for each trial: forked from a template, else a fresh interpreter.

A trial that needs a shared fixture's connection or server runs in pytest's process instead, one at a time.
"""

import asyncio
import json
import os
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Literal, NoReturn

import pytest

from tooltrace_pytest.api.errors import SandboxError, exhaustion
from tooltrace_pytest.api.results import Fault
from tooltrace_pytest.host.facts import machine_facts
from tooltrace_pytest.host.memory import MemoryLimit, out_of_memory_kills
from tooltrace_pytest.host.scratch import remove_tree
from tooltrace_pytest.models.concurrency import ConcurrencyLimit
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.executors import messages
from tooltrace_pytest.pytest_plugin.executors.base import Abort, PendingTrial, TrialOutcome
from tooltrace_pytest.pytest_plugin.executors.channel import Channel
from tooltrace_pytest.pytest_plugin.executors.fresh import FreshInterpreters
from tooltrace_pytest.pytest_plugin.executors.inherited import Inherited, fork_hazard
from tooltrace_pytest.pytest_plugin.executors.item_run import ItemRun
from tooltrace_pytest.pytest_plugin.executors.local_servers import local_servers
from tooltrace_pytest.pytest_plugin.executors.module_state import restored_afterwards
from tooltrace_pytest.pytest_plugin.executors.monitor import TrialMonitor
from tooltrace_pytest.pytest_plugin.executors.shared_fixtures import SharedFixtures, is_plugins, is_users, key_of
from tooltrace_pytest.pytest_plugin.executors.template import Template
from tooltrace_pytest.pytest_plugin.messages import Disturbed
from tooltrace_pytest.pytest_plugin.output import MAX_CHARACTERS
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.results.bundles.store import shown_path
from tooltrace_pytest.trial.capture import prepare_capture
from tooltrace_pytest.trial.frameworks import watch_frameworks
from tooltrace_pytest.trial.job import JobFactory

_FORK_BYTES = 25 * 2**20
_INTERPRETER_BYTES = 150 * 2**20
_MEMORY_CHECK_SECONDS = 0.25
_WARM_UP_SECONDS = 2.0
_PREPARED_BYTES = 2**20


class ProcessExecutor:
    """For items that share their wider fixtures. Make it while those are set up, and the loop is not turning."""

    in_own_process = True

    def __init__(self, items: Sequence[pytest.Item], jobs: Sequence[JobFactory], fixtures: SharedFixtures) -> None:
        config = items[0].config
        worker = self._worker = config.stash[WORKER]
        self._items = {item.nodeid: item for item in items}
        self._may_debug = config.getoption("usepdb") and not worker.settings.is_gated
        self._fixtures = fixtures
        self._sharers = getattr(config, "workerinput", {}).get("workercount", 1)
        self._rate_limit = ConcurrencyLimit()
        """Of trials, since processes cannot share a limit on their requests."""
        self._running = 0
        self._places = 0
        self._has_stopped_overlap = False
        self._room = asyncio.Condition()
        self._warmed = asyncio.Event()
        self._main_thread = asyncio.Lock()
        self._cleanup = ExitStack()
        stdio = self._cleanup.enter_context(_terminal_descriptors(config))
        self._fresh = FreshInterpreters(config, stdio, fixtures.plain_values)
        self._mode: Literal["fork", "fresh"] = "fork"
        self._in_pytest: set[str] = set()
        """The items whose trials cannot leave pytest's process."""
        self._root = config.rootpath
        self._servers = local_servers()
        self._server_state: list[object] = []
        """Where the servers that trials have used may keep their notes."""
        hazard = fork_hazard(config.rootpath, [each.agent for each in jobs], fixtures.threads)
        if worker.settings.executor == "shared":
            self._mode, self._memory, self._in_pytest = "fresh", MemoryLimit(1, 1), set(self._items)
        elif hazard or worker.settings.executor == "fresh":
            self._use_fresh_interpreters(hazard)
        else:
            self._memory = MemoryLimit(_FORK_BYTES, self._sharers)
            _prepare_once(items, jobs)
            inherited = Inherited([os.fstat(each) for each in stdio], worker.loop.loop)
            self._template = self._cleanup.enter_context(closing(Template(items, inherited)))

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        async with self._room:
            while self._places + 1 > min(self._memory.trials, self._rate_limit.value):
                if self._places >= self._memory.trials:
                    self._worker.coordinator.note("memory was short, so fewer trials ran at once than asked for")
                await self._room.wait()
            self._places += 1
        try:
            if self._places > 1 and self._mode == "fork" and not self._warmed.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._warmed.wait(), _WARM_UP_SECONDS)
                self._warmed.set()
            yield
        finally:
            self._places -= 1
            async with self._room:
                self._room.notify(2)  # The rate limit may have risen.

    async def run(self, trial: PendingTrial, abort: Abort) -> TrialOutcome:
        folder = self._worker.sweep.scratch.new_folder()
        may_debug = self._may_debug and not trial.output.debugged
        is_first, parallel = not self._warmed.is_set(), self._worker.settings.parallel_database
        start = messages.Start(trial.nodeid, trial.request, folder, may_debug, is_first, parallel, self._servers)
        run = self._run_in_pytest if trial.nodeid in self._in_pytest else self._run_in_process
        self._running += 1
        try:
            return await run(trial, start, abort)
        finally:
            self._running -= 1
            self._warmed.set()
            remove_tree(folder)

    def close(self) -> None:
        self._cleanup.close()

    async def _run_in_process(self, trial: PendingTrial, start: messages.Start, abort: Abort) -> TrialOutcome:
        with ExitStack() as stack:
            ours, theirs = socket.socketpair()
            channel = stack.enter_context(closing(Channel(ours)))
            monitor = self._monitor(trial, channel.send)
            output = [stack.enter_context(tempfile.TemporaryFile(dir=start.folder)) for _ in range(2)]
            kills_before = out_of_memory_kills()
            exit_code: int | Fault
            try:
                with theirs:
                    ended, monitor.kill = await self._launch(
                        start, [theirs.fileno(), *(each.fileno() for each in output)], channel
                    )
                stack.callback(monitor.kill)
                channel.send(start)
                channel.listen(asyncio.get_running_loop(), monitor.receive, on_end=lambda: None)
                abort.listen(partial(_abort, monitor, channel.send))
                while not (await asyncio.wait([ended], timeout=_MEMORY_CHECK_SECONDS))[0]:
                    if not abort.is_requested and self._running > 1 and self._memory.is_critical():
                        self._run_fewer()
                exit_code = ended.result()
            except (SandboxError, OSError) as error:
                exit_code = Fault(party="sandbox", evidence=exhaustion(error) or str(error))
            channel.drain(monitor.receive)
            if exit_code == -signal.SIGKILL and not monitor.was_killed and out_of_memory_kills() > kills_before:
                exit_code = Fault(party="sandbox", evidence="the machine ran out of memory")
                if self._running > 1 and not abort.is_requested:
                    self._run_fewer()
            printed = [os.pread(each.fileno(), MAX_CHARACTERS, 0).decode(errors="replace") for each in output]
            return monitor.outcome(exit_code, start.folder, dict(zip(("stdout", "stderr"), printed, strict=True)))

    async def _launch(
        self, start: messages.Start, descriptors: list[int], channel: Channel
    ) -> tuple[asyncio.Future[int], Callable[[], None]]:
        if self._mode == "fork":
            return await self._template.launch(descriptors)
        launched = await self._fresh.launch(descriptors, start.folder)
        channel.send(self._fresh.invocation(self._items[start.nodeid], start.folder))
        return launched

    async def _run_in_pytest(self, trial: PendingTrial, start: messages.Start, abort: Abort) -> TrialOutcome:
        loop, inbox = asyncio.get_running_loop(), SimpleQueue[object]()

        def deliver() -> bool:
            run.receive(inbox.get())
            return True

        def to_trial(message: object) -> None:
            if not run.loop.loop.is_closed():
                inbox.put(message)
                run.loop.loop.call_soon_threadsafe(lambda: inbox.empty() or deliver())

        def run_item() -> None:
            with closing(run.loop), self._fresh_state(), pytest.MonkeyPatch.context() as patch:
                patch.setattr(os, "_exit", partial(_exit_trial_alone, os.getpid(), os._exit))
                run.run(self._items[start.nodeid])

        monitor = self._monitor(trial, to_trial)
        run = ItemRun(start, lambda message: loop.call_soon_threadsafe(monitor.receive, message), give_up=None)
        run.wait_for_message = deliver
        abort.listen(partial(_abort, monitor, to_trial))
        async with self._main_thread:
            await self._worker.loop.call_on_own_thread(run_item)
        return monitor.outcome(0, start.folder)

    def _fresh_state(self) -> AbstractContextManager[None]:
        is_shared = self._worker.settings.executor == "shared"
        return nullcontext() if is_shared else restored_afterwards(self._root, self._server_state)

    def _monitor(self, trial: PendingTrial, reply: Callable[[object], None]) -> TrialMonitor:
        coordinator, mode = self._worker.coordinator, self._mode
        is_probe = self._rate_limit.is_probe(self._running)

        def handle(message: object) -> None:
            match message:
                case messages.Recorded(kind="model_turn"):
                    self._rate_limit.succeeded(probe=is_probe)
                case messages.Recorded(payload=payload) if json.loads(payload).get("rate_limited"):
                    self._rate_limit.throttled(self._running, probe=is_probe)
                case messages.Spent(usd):
                    coordinator.spend(usd)
                case messages.MayContinue():
                    settled = asyncio.ensure_future(coordinator.settle())
                    settled.add_done_callback(lambda _: reply(messages.Continue()))
                case messages.Contended():
                    self._note_contention(message)
                case messages.UsedInherited() if mode == self._mode and trial.nodeid not in self._in_pytest:
                    self._stop_forking(message, trial.nodeid)
                case messages.UsedFile(path, digest):
                    self._worker.file_watch.relay((path, digest))
                case messages.Footprint(memory, modules):
                    self._memory.learn(memory)
                    if self._mode == "fork":
                        self._template.preload(modules)
                    self._warmed.set()
                case messages.Debugged(has_quit):
                    trial.output.debugged, trial.output.has_quit = True, has_quit
                    if has_quit:
                        coordinator.stop_with_pytest()

        return TrialMonitor(trial, handle)

    def _note_contention(self, contended: messages.Contended) -> None:
        resource = contended.resource
        shown = shown_path(Path(resource)) if os.path.isabs(resource) else resource
        note = f"trials that use {shown} ran one at a time, since one could have disturbed another"
        if kind := contended.database_kind:
            note += (
                "; if they only read, or each has data of its own, "
                f"set tooltrace_parallel_database = {kind} in the ini file to run them in parallel"
            )
        # Only once for a timeout: later waits are for another run of pytest, and would be repeated without end.
        if contended.is_deadlock or (contended.may_time_out and not self._has_stopped_overlap):
            self._has_stopped_overlap = True
            self._worker.coordinator.send(Disturbed(note, one_at_a_time=True))
        else:
            self._worker.coordinator.note(note)

    def _stop_forking(self, used: messages.UsedInherited, nodeid: str) -> None:
        fixture = self._fixtures.owners.get(used.descriptor)
        if used.is_server:
            self._server_state += self._fixtures.state_of_server(fixture)
        if fixture:
            self._in_pytest |= {
                nodeid,
                *(key for key, item in self._items.items() if fixture in getattr(item, "fixturenames", ())),
            }
            note = (
                f"trials ran one at a time, those that use {used.what} of the fixture {fixture!r} in pytest's "
                "process; to keep them apart, open it in a function-scoped fixture or in the agent"
            )
        elif used.is_server:  # A fresh interpreter would start it again, perhaps on a port that is taken.
            self._in_pytest |= self._items.keys()
            note = (
                "trials ran one at a time in pytest's process, since they use a server that runs there; "
                "to keep them apart, start it in a function-scoped fixture"
            )
        else:
            note = self._use_fresh_interpreters(f"forks cannot share {used.what} that was opened before the trial")
        self._worker.coordinator.send(Disturbed(note, one_at_a_time=bool(fixture) or used.is_server))

    def _use_fresh_interpreters(self, reason: str | None) -> str:
        self._mode, self._memory = "fresh", MemoryLimit(_INTERPRETER_BYTES, self._sharers)
        shared = [
            each for item in self._items.values() for each in internals.fixtures_of(item) if each.scope != "function"
        ]
        again = sorted(
            {
                each.argname
                for each in shared
                if is_users(each) and not is_plugins(each) and key_of(each) not in self._fixtures.plain_values
            }
        )
        note = "each trial started a fresh interpreter" + (f", since {reason}" if reason else "")
        note += f"; it set these fixtures up again, as their values are not plain data: {', '.join(again)}" * bool(
            again
        )
        if reason or again:
            self._worker.coordinator.note(note)
        return note

    def _run_fewer(self) -> None:
        self._memory.lower_to(self._running // 2)
        self._worker.coordinator.send(
            Disturbed("memory ran short, so the trials in flight started again", cancels=True)
        )


def _prepare_once(items: Sequence[pytest.Item], jobs: Sequence[JobFactory]) -> None:
    """Work out, before the fork, what every trial's process would."""
    machine_facts()
    _ = [(item.location, item.ihook) for item in items]
    prepare_capture()
    watch_frameworks()
    tools = jobs[0].registry.tools
    for name in {name for each in jobs for name in each.task.allowed_tools} & tools.keys():
        with suppress(Exception):  # A broken tool is reported by the trial that meets it.
            tools[name].spec and tools[name].check({})
    size = 0
    for each in jobs:
        if size < _PREPARED_BYTES and not each.task.family:
            job = each.job()
            size += len(job.prepared.stored_form)
            _ = job.prepared.fingerprint, job.prepared.expected_paths, job.toolset.plugins


def _exit_trial_alone(pytest_pid: int, real_exit: Callable[[int], NoReturn], code: int) -> NoReturn:
    """In pytest's process, `os._exit(0)` would end the run with a green build."""
    if os.getpid() == pytest_pid:
        raise SystemExit(code)
    real_exit(code)


def _abort(monitor: TrialMonitor, send: Callable[[object], None], hurry: bool) -> None:
    monitor.abort(hurry)
    send(messages.AbortTrial(hurry))


@contextmanager
def _terminal_descriptors(config: pytest.Config) -> Iterator[list[int]]:
    """Copies of standard input, output and error as they are when pytest is not capturing them."""
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.suspend_global_capture(in_=True)
    copies = [os.dup(each) for each in range(3)]
    if capture:
        capture.resume_global_capture()
    try:
        yield copies
    finally:
        for each in copies:
            os.close(each)
