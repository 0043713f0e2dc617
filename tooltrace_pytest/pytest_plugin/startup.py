"""Putting the plugins of a sweep in place: the controller's, the workers', or both in a run without xdist."""

import pkgutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

import pytest

from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.host.server_token import withhold_token
from tooltrace_pytest.pytest_plugin.coordinator import INTERRUPTED
from tooltrace_pytest.pytest_plugin.coordinator_client import CoordinatorClient
from tooltrace_pytest.pytest_plugin.entry_points import BUILTIN_PLUGINS
from tooltrace_pytest.pytest_plugin.experiments import Experiment
from tooltrace_pytest.pytest_plugin.interrupts import Interrupts
from tooltrace_pytest.pytest_plugin.launch import given_plugin, session_result
from tooltrace_pytest.pytest_plugin.messages import Encoded, Refused, decode, encode
from tooltrace_pytest.pytest_plugin.other_plugins import OtherPlugins
from tooltrace_pytest.pytest_plugin.planning import PlanningPlugin
from tooltrace_pytest.pytest_plugin.python_tasks.collection import PythonTasks
from tooltrace_pytest.pytest_plugin.settings import read_settings
from tooltrace_pytest.pytest_plugin.sweep_plugin import SweepPlugin
from tooltrace_pytest.pytest_plugin.task_item import ITEM_PLUGIN
from tooltrace_pytest.pytest_plugin.task_sources import TaskSources
from tooltrace_pytest.pytest_plugin.trial_filter import TrialFilter
from tooltrace_pytest.pytest_plugin.worker import WORKER, GivenSettings, Worker

_DASK_PLUGIN = "tooltrace_pytest.extras.dask.sweep:ClusterSweep"
_SWEEP_PLUGIN = pytest.StashKey[SweepPlugin]()
_starting = threading.Lock()  # Each worker's messages arrive on a thread of their own.


def start_sweep(config: pytest.Config) -> None:
    """For a run that asked for tasks."""
    if config.getoption("tooltrace_audit"):
        from tooltrace_pytest.pytest_plugin.audit.plugin import AuditTally

        config.pluginmanager.register(AuditTally(config))
    with _as_usage_error(config):
        if _has_workers(config):
            coordinator = _sweep_plugin(config, asked=True).coordinator
            if coordinator.settings.cluster:
                raise UsageError("a sweep runs on a Dask cluster or on xdist's workers (-n, --tx), not on both")
            interrupts = Interrupts(lambda: coordinator.stop(INTERRUPTED), can_wait=lambda: True)
            config.pluginmanager.register(interrupts)
        else:
            own = worker(config, asked=True)
            config.pluginmanager.register(PythonTasks(config, own))
            config.pluginmanager.register(TaskSources(config, own))
            config.pluginmanager.register(PlanningPlugin(config, own))
            if own.settings.cluster and not config.getoption("collectonly"):
                plugin = pkgutil.resolve_name(_DASK_PLUGIN)
                config.pluginmanager.register(plugin(config, own, config.stash[_SWEEP_PLUGIN].coordinator))


def _has_workers(config: pytest.Config) -> bool:
    # By xdist's options, since its own plugin may not be registered yet.
    distributes = config.getoption("dist", "no") != "no" and config.getoption("tx")
    return bool(distributes) and not config.getoption("collectonly")


def worker(config: pytest.Config, *, asked: bool) -> Worker:
    """Also called by the first fixture of a run that did not ask for tasks."""
    if WORKER not in config.stash:
        for name in BUILTIN_PLUGINS:
            config.pluginmanager.register(import_module(name), name)
        coordinator = CoordinatorClient()
        with _as_usage_error(config):
            if alone := given_plugin(config, GivenSettings):
                coordinator.settings = alone.settings
                coordinator.disconnect()
            elif hasattr(config, "workerinput"):
                given = config.workerinput
                coordinator.connect_by(
                    given["tooltrace_channel"], config.rootpath if given["tooltrace_remote"] else None
                )
            elif (trial_filter := given_plugin(config, TrialFilter)) and trial_filter.channel:
                coordinator.connect_by(trial_filter.channel, config.rootpath)
            else:
                coordinator.connect(_sweep_plugin(config, asked=asked).coordinator)
            if (trust := coordinator.settings.trusted).is_guarded:
                from tooltrace_pytest.pytest_plugin.trust_plugin import TrustPlugin

                config.pluginmanager.register(TrustPlugin(config, trust))
        config.add_cleanup(withhold_token())  # A conftest may have set it, as from a .env file.
        config.stash[WORKER] = Worker(config, coordinator)
        config.pluginmanager.register(bridge := config.stash[WORKER].bridge)
        config.pluginmanager.register(config.stash[WORKER].code)
        session_result(config).failed_plugins = bridge.failed
        config.pluginmanager.register(OtherPlugins(coordinator))
        if not config.getoption("collectonly"):
            _prepare_to_run_items(config, config.stash[WORKER])
    return config.stash[WORKER]


def _prepare_to_run_items(config: pytest.Config, own: Worker) -> None:
    from tooltrace_pytest.pytest_plugin.items import ItemPlugin

    items = config.stash[ITEM_PLUGIN] = ItemPlugin(config, own)
    config.pluginmanager.register(items)
    config.pluginmanager.register(items.cohorts.fixtures)
    is_experiment = bool(given_plugin(config, Experiment))
    interrupts = Interrupts(lambda: own.coordinator.stop(INTERRUPTED), can_wait=lambda: items.has_work or is_experiment)
    config.pluginmanager.register(interrupts)


def relay(
    config: pytest.Config, worker: str, send: Callable[[Encoded], None], message: Encoded, *, asked: bool
) -> None:
    """Hand a worker's message to the coordinator."""
    try:
        plugin = config.stash.get(_SWEEP_PLUGIN, None) or _sweep_plugin(config, asked=asked)
    except ToolTraceError as error:
        send(encode(Refused(str(error))))
    else:
        plugin.coordinator.receive(worker, lambda answer: send(encode(answer)), decode(message))


def _sweep_plugin(config: pytest.Config, *, asked: bool) -> SweepPlugin:
    with _starting:
        if _SWEEP_PLUGIN not in config.stash:
            controller = SweepPlugin(config, read_settings(config, asked=asked))
            config.add_cleanup(withhold_token())  # Before any of xdist's workers starts.
            config.pluginmanager.register(controller)
            config.stash[_SWEEP_PLUGIN] = controller
        return config.stash[_SWEEP_PLUGIN]


@contextmanager
def _as_usage_error(config: pytest.Config) -> Iterator[None]:
    try:
        yield
    except ToolTraceError as error:
        session_result(config).error = error
        raise pytest.UsageError(str(error)) from None
