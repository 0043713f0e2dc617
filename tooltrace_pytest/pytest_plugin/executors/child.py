"""A trial's own process, whether it was forked or is a fresh interpreter."""

import faulthandler
import math
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

import pytest
from pydantic import BaseModel

from tooltrace_pytest.host.namespaces import module_file
from tooltrace_pytest.host.process_tree import CHILDLESS, has_children
from tooltrace_pytest.host.shared_resources import ResourceLocks
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.pytest_plugin import internals
from tooltrace_pytest.pytest_plugin.activation import file_watch
from tooltrace_pytest.pytest_plugin.executors import messages
from tooltrace_pytest.pytest_plugin.executors.channel import Channel
from tooltrace_pytest.pytest_plugin.executors.item_run import ItemRun
from tooltrace_pytest.pytest_plugin.executors.local_servers import guard_servers
from tooltrace_pytest.pytest_plugin.file_watch import Use

_IDLE_CHECK_SECONDS = 0.02


class TrialProcess:
    """`output` holds the descriptors of two files for what it prints, which outlive a crash."""

    def __init__(self, channel: Channel, output: list[int], scratch: Path) -> None:
        self.used_inherited: Callable[[], Iterable[messages.UsedInherited]] = tuple
        self.template_settings: object = None
        self._channel = channel
        self._output = output
        self._pid = os.getpid()
        start = channel.receive()
        assert isinstance(start, messages.Start)
        self._run = ItemRun(start, self._send, self._exit)
        self.nodeid = start.nodeid
        self._locks = ResourceLocks([scratch], start.parallel_databases, self._waiting_for, self._deadlocked)
        self._locks.install()
        guard_servers(start.servers, channel.send)
        self._memory = _peak_memory()
        self._modules = len(sys.modules)

    def run(self, item: pytest.Item) -> NoReturn:
        run = self._run
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        internals.disown_fixtures(item.config, item.session, run.start.folder)
        self._capture_apart(item.config)
        self._channel.listen(run.loop.loop, run.receive, on_end=lambda: os.killpg(0, signal.SIGKILL))
        run.wait_for_message = partial(self._channel.wait, run.receive)
        self._locks.locks_reads = True
        self._files = file_watch(item.config)
        self._files.report_to(self._report_use)
        if run.start.is_first:
            run.loop.loop.call_soon(self._report_when_idle, -math.inf)
        run.run(item)
        self._exit()

    def _capture_apart(self, config: pytest.Config) -> None:
        """pytest's capture files are shared with the parent and every other trial."""
        if config.getoption("capture", "no") != "fd":
            return
        capture = config.pluginmanager.getplugin("capturemanager")
        capture.suspend_global_capture()
        capture.resume_global_capture()
        for stream, own in zip((sys.stdout, sys.stderr), self._output, strict=True):
            os.dup2(own, stream.fileno())
        capture.suspend_global_capture()
        faulthandler.enable(self._output[1])

    def _send(self, message: object) -> None:
        if os.getpid() != self._pid:  # The agent forked, and its copy has run on into our code.
            os._exit(0)
        self._channel.send(message)

    def _report_use(self, use: Use) -> None:
        if os.getpid() == self._pid:  # The agent's own forks read files too, and must live on.
            self._channel.send(messages.UsedFile(*use))

    @contextmanager
    def _waiting_for(self, resource: str, database_kind: str | None) -> Iterator[None]:
        is_in_background = bool(running_loop()) or threading.current_thread() is not threading.main_thread()
        self._send(messages.Contended(resource, database_kind, may_time_out=bool(database_kind) and is_in_background))
        with self._run.watch.paused():
            yield

    def _deadlocked(self, resource: str, database_kind: str | None) -> None:
        """The trial will be discarded. It runs on, since stopping it halfway could leave shared files in disorder."""
        self._send(messages.Contended(resource, database_kind, is_deadlock=True))

    def _report_when_idle(self, cpu_before: float) -> None:
        """Once it waits, as for its model, it has done most of its imports."""
        if (cpu := time.process_time()) - cpu_before < _IDLE_CHECK_SECONDS / 10:
            self._report_footprint()
        else:
            self._run.loop.loop.call_later(_IDLE_CHECK_SECONDS, self._report_when_idle, cpu)

    def _report_footprint(self) -> None:
        newest = list(sys.modules)[self._modules :] if len(sys.modules) > self._modules else []
        imported = list(filter(_is_installed, newest))
        if self._run.start.is_first and self.template_settings:
            imported += _models_built_on_first_use(BaseModel)
        if imported and import_settings() != self.template_settings:
            imported = []
        self._send(messages.Footprint(_peak_memory() - self._memory, imported))

    def _exit(self) -> NoReturn:
        """Without `atexit`, whose handlers are the parent's, and without waiting for the agent's threads."""
        self._files.check_subprocess_writes()
        for message in self.used_inherited():
            self._send(message)
        self._report_footprint()
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
            if (coverage := sys.modules.get("coverage")) and (measuring := coverage.Coverage.current()):
                measuring.save()
        os._exit(0 if has_children() else CHILDLESS)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def import_settings() -> object:
    """What a module may read as it is imported."""
    return {**os.environ, "PYTEST_CURRENT_TEST": ""}, list(sys.path)


def _is_installed(name: str) -> bool:
    is_ours = name.startswith("tooltrace_pytest.") or name.partition(".")[0] in sys.stdlib_module_names
    return is_ours or "-packages/" in str(module_file(sys.modules.get(name)))


def _models_built_on_first_use(base: type[BaseModel]) -> Iterator[str]:
    """As `module:name`. The makers' SDKs put off building theirs, which is a tenth of a short trial's CPU."""
    for model in base.__subclasses__():
        is_built = model.__pydantic_complete__ and model.model_config.get("defer_build")
        if is_built and model.__qualname__.isidentifier() and _is_installed(model.__module__):
            yield f"{model.__module__}:{model.__qualname__}"
        yield from _models_built_on_first_use(model)
