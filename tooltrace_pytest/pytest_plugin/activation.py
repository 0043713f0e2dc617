"""Lets the rest of the plugin in when a run involves tasks. Until then it loads nothing and shows nothing."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.pytest_plugin.discovery import (
    CURRENT_ITEM,
    SELECTED_ONLY,
    holds_single_trials,
    is_in_packs,
    is_marked_test,
    is_remote,
    names_tasks,
    path_of,
    runs_trials,
    tasks_are_asked_for,
    workspace_folders,
)

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.file_watch import FileWatch
    from tooltrace_pytest.pytest_plugin.worker import Worker

_ASKED = pytest.StashKey[bool]()
_NOT_ASKED = "a task, which may spend money: run it with -m tooltrace"
_WORKSPACES = pytest.StashKey[dict[Path, set[Path]]]()
_FILE_WATCH: pytest.StashKey[FileWatch] = pytest.StashKey()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """A conftest may import an agent, which reads its prompt and its environment at once."""
    if "TOOLTRACE_SERVER_TOKEN" in os.environ:  # In any run, since an ordinary test may run an agent.
        from tooltrace_pytest.host.server_token import withhold_token

        early_config.add_cleanup(withhold_token())
    given = early_config.known_args_namespace
    if (
        "tooltrace" in given.markexpr
        or any(each.startswith("--tooltrace-") for each in args)
        or any(names_tasks(early_config, each) for each in given.file_or_dir)
    ):
        _collect_garbage_less_often(early_config)
        file_watch(early_config)
    elif any(holds_single_trials(path_of(early_config, each)) for each in given.file_or_dir):
        file_watch(early_config)
    if getattr(given, "tooltrace_replay", None):
        from tooltrace_pytest.pytest_plugin.replay_keys import keys_for_replay, set_placeholder_keys

        early_config.add_cleanup(set_placeholder_keys(keys_for_replay()))
    elif getattr(given, "tooltrace_reuse", None):
        from tooltrace_pytest.pytest_plugin.replay_keys import keys_for_reuse, set_placeholder_keys

        early_config.add_cleanup(set_placeholder_keys(keys_for_reuse(early_config.rootpath)))


def _collect_garbage_less_often(config: pytest.Config) -> None:
    """Before the imports, which gain most."""
    from tooltrace_pytest.host.garbage import collect_less_often

    config.add_cleanup(collect_less_often())


def file_watch(config: pytest.Config) -> FileWatch:
    if _FILE_WATCH not in config.stash:
        from tooltrace_pytest.pytest_plugin.file_watch import FileWatch

        config.stash[_FILE_WATCH] = FileWatch(config.rootpath)
        config.add_cleanup(config.stash[_FILE_WATCH].start())
    return config.stash[_FILE_WATCH]


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "tooltrace(runs, min_pass_rate, ...): makes a test a task, which runs many times. `-m tooltrace` runs tasks.",
    )
    asked = config.stash[_ASKED] = not config.getoption("help") and tasks_are_asked_for(config)
    if asked:
        from tooltrace_pytest.host.garbage import loading_for_good

        _collect_garbage_less_often(config)
        with loading_for_good():
            from tooltrace_pytest.pytest_plugin.startup import start_sweep

            start_sweep(config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if not item.config.stash[_ASKED] and is_marked_test(item):
        pytest.skip(_NOT_ASKED)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Without `-rs` a skip has no reason, and a forgotten `-m tooltrace` would look like a pass."""
    if tasks := sum(_NOT_ASKED in str(each.longrepr) for each in terminalreporter.stats.get("skipped", ())):
        terminalreporter.write_line(
            f"tooltrace: tasks that were not run: {tasks}. `-m tooltrace` runs them.", yellow=True
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    item.config.stash[CURRENT_ITEM] = item


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """For `-m`, a Python test that runs trials is a task like any other."""
    if "tooltrace" in config.getoption("markexpr"):
        for item in filter(runs_trials, items):
            if not is_marked_test(item):
                item.add_marker(pytest.mark.tooltrace(**SELECTED_ONLY))


def worker_of(config: pytest.Config) -> Worker:
    from tooltrace_pytest.pytest_plugin.startup import worker

    return worker(config, asked=config.stash[_ASKED])


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give each xdist worker a line to the controller, in case one of its tests runs a trial."""

    def receive(message: tuple[str, bytes]) -> None:
        from tooltrace_pytest.pytest_plugin.startup import relay

        relay(node.config, node.gateway.id, channel.send, message, asked=node.config.stash[_ASKED])

    node.workerinput["tooltrace_remote"] = is_remote(node.gateway.spec)
    channel = node.workerinput["tooltrace_channel"] = node.gateway.newchannel()
    channel.setcallback(receive)


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Keep out of bundles, and out of tasks' workspaces, whose tests are the agent's to fix."""
    name = collection_path.name
    if name.endswith(".py"):
        return None
    if name == RESULTS_FOLDER or name.endswith(".tooltrace"):
        return True
    if not os.path.isdir(collection_path):
        return None
    near_tasks = config.stash[_ASKED] or os.path.exists(f"{collection_path}.yaml")
    if not near_tasks and not is_in_packs(config, collection_path):
        return None
    named = config.stash.setdefault(_WORKSPACES, {})
    for folder in collection_path.parents[:3]:
        if folder not in named:
            named[folder] = workspace_folders(folder.glob("*.[yY]*"))
        if collection_path in named[folder]:
            return True
    return None
