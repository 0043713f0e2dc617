"""All that we take from pytest beyond its public API, which has no way to run one item's fixtures many times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import pluggy
import pytest


def fixtures_of(item: Any) -> list[pytest.FixtureDef[Any]]:
    """The definitions in force, widest scope first."""
    definitions = item._fixtureinfo.name2fixturedefs
    return [definitions[name][-1] for name in item.fixturenames if definitions.get(name)]


def set_up_wider_fixtures(item: Any, current: Any) -> None:
    """Those of `item` that outlive a function, by way of the item that pytest is running."""
    for fixture in fixtures_of(item):
        if fixture.scope != "function":
            current._request.getfixturevalue(fixture.argname)


def do_nothing() -> None:
    pass


def replace_phases(item: Any, setup: Callable[[], None], call: Callable[[], None]) -> None:
    """Except under `fresh_run_of`."""
    item.setup, item.runtest, item.teardown = setup, call, do_nothing


def copy_of(test: Any, suffix: str) -> pytest.Function:
    """As if parametrized once more with this bracketed id, which a unittest method cannot be."""
    same = {"callspec": getattr(test, "callspec", None), "fixtureinfo": test._fixtureinfo}
    copy = type(test).from_parent(test.parent, name=test.name, originalname=test.originalname, **same)
    copy.own_markers, copy._nodeid = list(test.own_markers), test.nodeid + suffix
    if hasattr(test, "_id"):  # Where newer releases of pytest keep it.
        copy._id = type(test._id).parse(copy._nodeid)
    copy.extra_keyword_matches.add(suffix)
    if isinstance(copy.parent, pytest.Module) or type(copy.parent) is pytest.Class:
        copy.name += suffix
    made: pytest.Function = copy
    return made


@contextmanager
def reports_diverted(config: Any, receive: Callable[[pytest.TestReport], None]) -> Iterator[None]:
    """A subtest is reported as it ends, and would reach the terminal, JUnit and xdist once for each trial."""
    implementations = config.hook.pytest_runtest_logreport._hookimpls
    before = list(implementations)
    options = {"wrapper": False, "hookwrapper": False, "optionalhook": False, "tryfirst": False, "trylast": False}
    implementations[:] = [pluggy.HookImpl(None, __name__, lambda report: receive(report), cast(Any, options))]
    try:
        yield
    finally:
        implementations[:] = before


def tear_down_to_parent_of(item: Any) -> None:
    """Tear down whatever is set up that the item's module or class does not need."""
    item.session._setupstate.teardown_exact(item.parent)


def disown_fixtures(config: Any, session: Any, folder: Path) -> None:
    """In a trial's process: what is set up so far is the parent's to tear down, and `tmp_path` goes in `folder`."""
    for finalizers, _ in session._setupstate.stack.values():
        finalizers.clear()
    if factory := getattr(config, "_tmp_path_factory", None):
        factory._basetemp = folder


@contextmanager
def fresh_run_of(item: Any) -> Iterator[None]:
    """Inside the block the item can be set up, called and torn down, even while pytest is in one of those phases."""
    tear_down_to_parent_of(item)
    state, stash = dict(vars(item)), dict(item.stash._storage)
    for replaced in ("setup", "runtest", "teardown"):
        vars(item).pop(replaced, None)
    item._report_sections, item.user_properties = [], []
    item._initrequest()
    try:
        yield
    finally:
        vars(item).update(state)
        item.stash._storage.update(stash)


def hand_over(fixture: pytest.FixtureDef[Any], request: Any, value: object) -> None:
    """Give a fixture its value without running it."""
    fixture.cached_result = (value, fixture.cache_key(request), None)
