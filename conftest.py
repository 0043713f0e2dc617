"""Settings for this project's own tests."""

import secrets
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tooltrace_pytest.pytest_plugin.discovery import tasks_are_asked_for

pytest_plugins = ["pytester"]


def pytest_addoption(parser):
    parser.addoption("--heavy", action="store_true", help="also run the tests that are slow or need gigabytes")


def pytest_ignore_collect(collection_path, config):
    """The starter tasks run without the packages that our tests import."""
    only_tasks = config.getoption("markexpr") == "tooltrace" or config.getoption("tooltrace_launched")
    return True if only_tasks and collection_path.is_relative_to(config.rootpath / "tests") else None


def pytest_itemcollected(item):
    if item.get_closest_marker("heavy") and not item.config.getoption("heavy"):
        item.add_marker(pytest.mark.skip(reason="slow, or needs gigabytes; run with --heavy"))


class OwnTrials:
    """The trials of the `run_tooltrace` fixture form a sweep, as a user's would. Many of ours fail on purpose."""

    def __init__(self, config):
        folder = Path(tempfile.gettempdir(), f"own-trials-{secrets.token_hex(6)}")
        config._inicache["tooltrace_out"] = str(folder)  # The option would count as asking for tasks.
        config.add_cleanup(partial(shutil.rmtree, folder, ignore_errors=True))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session):
        """Leave its summary out. If the sweep itself is at fault, that is still a failed test."""
        plugins = session.config.pluginmanager
        for plugin in plugins.get_plugins():
            if type(plugin).__name__ == "SweepPlugin":
                plugins.unregister(plugin)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not (tasks_are_asked_for(config) or config.getini("tooltrace_out")):
        config.pluginmanager.register(OwnTrials(config))
