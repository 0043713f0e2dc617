"""The pytest entry point. Every pytest run loads it, so it only names what else to load."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class _PlainImports:
    """Keeps our modules from pytest's assertion rewriter.

    They hold no assertions, and the rewriter ignores installed bytecode: on a fresh CI machine it
    would parse and compile the whole package on every run.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("tooltrace_pytest.") else None


sys.meta_path.insert(0, _PlainImports)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    from tooltrace_pytest import hookspecs
    from tooltrace_pytest.pytest_plugin import activation, fixtures, options

    pluginmanager.add_hookspecs(hookspecs)
    # Not through `pytest_plugins`, for each name in which pytest reads every installed package's entry points.
    for plugin in (options, activation, fixtures):
        pluginmanager.register(plugin)
