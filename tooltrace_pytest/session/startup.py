"""Putting the plugins of a sweep in place: the controller's, the workers', or both in a run without xdist."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

import pytest

from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.engine.experiments import Experiment
from tooltrace_pytest.engine.launch import given_plugin, launch_of
from tooltrace_pytest.engine.registry import BUILTIN_PLUGINS
from tooltrace_pytest.engine.worker_share import Share
from tooltrace_pytest.session.controller import Controller
from tooltrace_pytest.session.coordinator import INTERRUPTED, Message
from tooltrace_pytest.session.guard import Guard
from tooltrace_pytest.session.interrupts import Interrupts
from tooltrace_pytest.session.items import ITEM_RUNNER, ItemRunner
from tooltrace_pytest.session.link import Link
from tooltrace_pytest.session.planning import Planner
from tooltrace_pytest.session.runner import RUNNER, Runner
from tooltrace_pytest.session.settings import read_settings
from tooltrace_pytest.session.sources import Sources

_CONTROLLER = pytest.StashKey[Controller]()
_starting = threading.Lock()  # Each worker's messages arrive on a thread of their own.


def start_sweep(config: pytest.Config) -> None:
    """For a run that asked for tasks."""
    if config.getoption("tooltrace_audit"):
        from tooltrace_pytest.session.audit import AuditTally

        config.pluginmanager.register(AuditTally(config))
    with _as_usage_error(config):
        if _has_workers(config):
            coordinator = _controller(config, asked=True).coordinator
            if coordinator.settings.cluster:
                raise UsageError("a sweep runs on a Dask cluster or on xdist's workers (-n, --tx), not on both")
            interrupts = Interrupts(lambda: coordinator.stop(INTERRUPTED), can_wait=lambda: True)
            config.pluginmanager.register(interrupts)
        else:
            own = runner(config, asked=True)
            config.pluginmanager.register(Sources(config, own))
            config.pluginmanager.register(Planner(config, own))
            if experiment := given_plugin(config, Experiment):
                from tooltrace_pytest.session.experiments import Conductor

                config.pluginmanager.register(Conductor(experiment))
            if own.settings.cluster and not config.getoption("collectonly"):
                from tooltrace_pytest.session.cluster.sweep import ClusterSweep

                config.pluginmanager.register(ClusterSweep(config, own, config.stash[_CONTROLLER].coordinator))


def _has_workers(config: pytest.Config) -> bool:
    # By xdist's options, since its own plugin may not be registered yet.
    distributes = config.getoption("dist", "no") != "no" and config.getoption("tx")
    return bool(distributes) and not config.getoption("collectonly")


def runner(config: pytest.Config, *, asked: bool) -> Runner:
    """Also called by the first fixture of a run that did not ask for tasks."""
    if RUNNER not in config.stash:
        for name in BUILTIN_PLUGINS:
            config.pluginmanager.register(import_module(name), name)
        link = Link()
        with _as_usage_error(config):
            if hasattr(config, "workerinput"):
                given = config.workerinput
                link.connect_by(given["tooltrace_channel"], config.rootpath if given["tooltrace_remote"] else None)
            elif (share := given_plugin(config, Share)) and share.channel:
                link.connect_by(share.channel, config.rootpath)
            else:
                link.connect(_controller(config, asked=asked).coordinator)
            if (trust := link.settings.trusted).is_guarded:
                config.pluginmanager.register(Guard(config, trust))
        config.stash[RUNNER] = Runner(config, link)
        config.pluginmanager.register(bridge := config.stash[RUNNER].bridge)
        launch_of(config).failed_plugins = bridge.failed
        items = config.stash[ITEM_RUNNER] = ItemRunner(config, config.stash[RUNNER])
        config.pluginmanager.register(items)
        stop, is_experiment = INTERRUPTED.model_dump(), bool(given_plugin(config, Experiment))
        interrupts = Interrupts(lambda: link.send("stop", stop), can_wait=lambda: items.has_work or is_experiment)
        config.pluginmanager.register(interrupts)
    return config.stash[RUNNER]


def relay(
    config: pytest.Config, worker: str, send: Callable[[Message], None], message: Message, *, asked: bool
) -> None:
    """Hand a worker's message to the coordinator."""
    try:
        controller = config.stash.get(_CONTROLLER, None) or _controller(config, asked=asked)
    except ToolTraceError as error:
        send(("refused", str(error)))
    else:
        controller.coordinator.receive(worker, send, message)


def _controller(config: pytest.Config, *, asked: bool) -> Controller:
    with _starting:
        if _CONTROLLER not in config.stash:
            controller = Controller(config, read_settings(config, asked=asked))
            config.pluginmanager.register(controller)
            config.stash[_CONTROLLER] = controller
        return config.stash[_CONTROLLER]


@contextmanager
def _as_usage_error(config: pytest.Config) -> Iterator[None]:
    try:
        yield
    except ToolTraceError as error:
        launch_of(config).error = error
        raise pytest.UsageError(str(error)) from None
