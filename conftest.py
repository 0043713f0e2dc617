"""Settings for this project's own tests."""

import pytest

pytest_plugins = ["pytester"]


def pytest_addoption(parser):
    parser.addoption("--heavy", action="store_true", help="also run the tests that are slow or need gigabytes")


def pytest_ignore_collect(collection_path, config):
    """The starter tasks run without the packages that our tests import."""
    only_tasks = config.getoption("markexpr") == "tooltrace"
    return True if only_tasks and collection_path.is_relative_to(config.rootpath / "tests") else None


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("heavy") and not config.getoption("heavy"):
            item.add_marker(pytest.mark.skip(reason="slow, or needs gigabytes; run with --heavy"))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("markexpr") != "tooltrace":
        terminalreporter.write_line("Any trials above are the tests' own: many fail or crash on purpose.")
