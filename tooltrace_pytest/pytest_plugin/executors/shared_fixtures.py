"""What the fixtures that trials share have done to pytest's process."""

import pickle
import sys
import threading
from collections.abc import Generator
from pathlib import PurePath
from typing import Any

import pytest

from tooltrace_pytest.host.namespaces import loaded_modules, variables_of

FixtureKey = tuple[str, str]


def key_of(fixture: pytest.FixtureDef[Any]) -> FixtureKey:
    return fixture.argname, fixture.baseid


def is_users(fixture: pytest.FixtureDef[Any]) -> bool:
    return not str(getattr(fixture.func, "__module__", "")).startswith(("tooltrace_pytest.", "_pytest."))


def is_plugins(fixture: pytest.FixtureDef[Any]) -> bool:
    return str(getattr(fixture.func, "__module__", "")).startswith(("pytest_asyncio.", "anyio."))


class SharedFixtures:
    """A plugin. It watches the set-up of each fixture of the user's whose scope is wider than a function."""

    def __init__(self) -> None:
        self.threads: set[threading.Thread] = set()
        self.owners: dict[int, str] = {}
        """The name of the fixture that opened each descriptor."""
        self.plain_values: dict[FixtureKey, bytes] = {}
        """Pickled values that can stand for their fixtures in another interpreter."""
        self._values: dict[FixtureKey, object] = {}

    def state_of_server(self, fixture: str | None) -> list[object]:
        """Where a server that this fixture started may keep what it has been sent."""
        owned = [value for (name, _), value in self._values.items() if name == fixture]
        parts = [part for value in owned for part in (value if isinstance(value, tuple) else [value])]
        # A library's private attributes are its machinery, which must go on as it is.
        public = [value for part in parts for name, value in variables_of(part).items() if name[0] != "_"]
        serving = [getattr(getattr(each, "_target", None), "__self__", None) for each in self.threads]
        return [*self._values.values(), *public, *serving]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function" or not is_users(fixturedef):
            return (yield)
        from tooltrace_pytest.pytest_plugin.executors.inherited import open_descriptors

        descriptors, threads, names = open_descriptors(), threading.enumerate(), _module_level_values()
        self.plain_values.pop(key_of(fixturedef), None)
        value = self._values[key_of(fixturedef)] = yield
        request.addfinalizer(lambda: self._values.pop(key_of(fixturedef), None))
        self.threads.update(set(threading.enumerate()) - set(threads))
        self.owners |= dict.fromkeys(open_descriptors().keys() - descriptors.keys(), fixturedef.argname)
        now = _module_level_values()
        has_patched = any(now.get(module, ())[: len(before)] != before for module, before in names.items())
        if value is not None and _is_plain(value) and not has_patched:
            self.plain_values[key_of(fixturedef)] = pickle.dumps(value)
        return value


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set, frozenset):
        return all(map(_is_plain, value))  # type: ignore[call-overload]
    return type(value) in (str, bytes, int, float, bool, type(None)) or isinstance(value, PurePath)


def _module_level_values() -> dict[str, tuple[int, ...]]:
    ignored = {*sys.stdlib_module_names, "tooltrace_pytest", "_pytest"}
    return {
        name: tuple(map(id, variables_of(module).values()))
        for name, module in loaded_modules().items()
        if name.partition(".")[0] not in ignored
    }
