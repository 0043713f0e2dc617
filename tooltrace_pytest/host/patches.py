"""Wrapping the methods of libraries, whether they have been imported yet or not. Nothing here imports one."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from wrapt import register_post_import_hook


class Wrapper(NamedTuple):
    owner: type | ModuleType
    name: str
    function: Callable[..., Any]
    """Gets the original method, then its arguments."""


class Patches:
    """`wrappers` has a function for each module's name."""

    def __init__(self, wrappers: Mapping[str, Callable[[ModuleType], Iterable[Wrapper]]]) -> None:
        self._wrappers = wrappers
        self._applied: dict[tuple[type | ModuleType, str], Any] = {}
        self._is_on = False
        self._imported: dict[str, ModuleType] = {}
        for name in wrappers:
            register_post_import_hook(functools.partial(self._patch, name), name)

    def apply(self) -> None:
        if not self._is_on:
            self._is_on = True
            for name, module in self._imported.copy().items():
                self._patch(name, sys.modules.get(name, module))

    def remove(self) -> None:
        """A wrapper that someone else has wrapped in turn stays."""
        self._is_on = False
        while self._applied:
            (owner, name), wrapper = self._applied.popitem()
            if vars(owner)[name] is wrapper:
                setattr(owner, name, wrapper.__wrapped__)

    def _patch(self, module_name: str, module: ModuleType) -> None:
        self._imported[module_name] = module
        try:
            wrappers = list(self._wrappers[module_name](module)) if self._is_on else []
        except AttributeError:  # A module of the user's under the same name, or a stub.
            return
        for owner, name, function in wrappers:
            if isinstance(owner, type | ModuleType) and hasattr(owner, name) and (owner, name) not in self._applied:
                self._applied[owner, name] = _wrapped(getattr(owner, name), function)
                setattr(owner, name, self._applied[owner, name])


def _wrapped(original: Any, function: Callable[..., Any]) -> Any:
    def plain(*args: Any, **kwargs: Any) -> Any:
        return function(original, *args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await function(original, *args, **kwargs)

    return functools.wraps(original)(awaited if inspect.iscoroutinefunction(function) else plain)
