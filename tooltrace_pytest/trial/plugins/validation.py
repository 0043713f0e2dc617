"""Checking the shape of what a plugin offers, and bringing ToolTrace Bench's shapes into ours."""

import inspect
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from tooltrace_pytest.api.errors import PluginError, UsageError
from tooltrace_pytest.api.packs import Pack
from tooltrace_pytest.api.plugins import ModelInfo
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.tools import Tool
from tooltrace_pytest.trial.agents import accepts, is_agent, misdeclared_method
from tooltrace_pytest.trial.plugins.sandboxes import is_provider
from tooltrace_pytest.trial.plugins.typed_functions import TypedFunction, is_async, misdeclared
from tooltrace_pytest.trial.tools.registered import adapt_tool

if TYPE_CHECKING:
    from tooltrace_pytest.api.reports import Report

_NOT_ASYNC = "it must be a plain function, without `async`"


class AnyParams(BaseModel, extra="allow", defer_build=True):
    """Those of a scorer that declares none."""


def parts_of(kind: str, name: str, thing: object) -> list[tuple[str, object]]:
    """What an entry point or a register decorator gives, each with its name. Only these may have the older shapes."""
    if kind == "models":
        return [(model.id, model) for model in _models(thing)]
    if kind == "scorers" and _is_older_scorer(thing):
        thing = _from_older_scorer(thing)
    elif kind == "reporters" and _is_older_reporter(thing):
        thing = _from_older_reporter(name, thing)
    return [(name, checked(kind, name, thing))]


def checked(kind: str, name: str, thing: object) -> object:
    """The thing as the registry keeps it. Raises `PluginError` for what could only fail later, and cost a sweep."""
    try:
        return _VALIDATORS[kind](name, thing)
    except UsageError as error:
        raise PluginError(str(error)) from None


def _agent(name: str, thing: Any) -> object:
    if not is_agent(thing):
        raise _wrong(thing, "a function of one argument, or a subclass of Agent or AgentAdapter")
    _check_complete(thing)
    if fix := misdeclared_method(thing):
        raise PluginError(fix)
    return thing


def _tool(name: str, thing: Any) -> object:
    if inspect.isclass(thing) and issubclass(thing, Tool):
        thing = thing()
    if inspect.isclass(thing) or not (callable(thing) or isinstance(thing, Tool)):
        raise _wrong(thing, "a typed function, or a subclass or instance of tooltrace_pytest.Tool")
    _check_context(thing, "ToolContext", "ctx")  # A tool may well take a text called `context`.
    schema = adapt_tool(name, thing).spec.parameters
    if not isinstance(schema, dict):
        raise _wrong(schema, "a JSON Schema in `parameters`")
    return thing


def _scorer(name: str, thing: Any) -> object:
    if not callable(thing):
        raise _wrong(thing, "a function")
    _check_context(thing, "ScoreContext", "ctx", "context")
    TypedFunction(f"the scorer {name!r}", thing, ScoreContext).parameters  # noqa: B018
    return thing


def _sandbox(name: str, thing: Any) -> object:
    fix = None
    if is_provider(thing):
        fix = misdeclared(thing, plain=("start", "cleanup"))
    elif not callable(thing) or not accepts(thing, 1):
        raise _wrong(thing, "a subclass of Sandbox, or a class with start(task) and cleanup()")
    elif inspect.isclass(thing) and issubclass(thing, Sandbox):
        _check_complete(thing)
        fix = misdeclared(thing, awaited=("run", "start", "stop"), plain=("isolation",))
    elif inspect.iscoroutinefunction(thing):
        fix = _NOT_ASYNC
    if fix:
        raise PluginError(fix)
    return thing


def _reporter(name: str, thing: Any) -> object:
    if not callable(thing) or not accepts(thing, 2):
        raise _wrong(thing, "a function of a Report and a path")
    if is_async(thing):
        raise PluginError(_NOT_ASYNC)
    if not _asks_for("Report", thing):  # Behind an entry point, it would be taken for the older shape.
        raise PluginError("its first parameter needs an annotation, such as `report: Report`")
    return thing


def _pack(name: str, thing: Any) -> object:
    if inspect.isclass(thing) and issubclass(thing, Pack):
        thing = thing()
    if isinstance(thing, Pack):
        if getattr(thing, "name", None) != name:
            raise PluginError(f"its `name` must be {name!r}, as it is offered")
        return thing
    if inspect.isclass(thing) and not isinstance(getattr(thing, "pack_dir", ""), str | os.PathLike):
        thing = thing()  # Its `pack_dir` is a property or a method.
    folder = getattr(thing, "pack_dir", thing)
    if isinstance(folder, ModuleType) and hasattr(folder, "__path__"):
        folder = next(iter(folder.__path__))
    if callable(folder) and not inspect.isclass(folder):
        folder = folder()
    if not isinstance(folder, str | os.PathLike):
        raise _wrong(thing, "a folder's path, a package, or a class with pack_dir")
    if not os.path.isdir(folder):
        raise PluginError(f"{folder} is not a folder; if it is in a package, are the task files part of the wheel?")
    return Path(folder)


def _model(name: str, thing: Any) -> object:
    if not isinstance(thing, ModelInfo):
        raise _wrong(thing, "a ModelInfo")
    return thing


def _models(thing: Any) -> list[ModelInfo]:
    listed = thing() if callable(thing) else thing
    models = list(listed) if isinstance(listed, Iterable) and not isinstance(listed, ModelInfo) else [listed]
    for model in models:
        if not isinstance(model, ModelInfo):
            raise _wrong(model, "a ModelInfo, a list of them, or a function that returns them")
    return models


def _is_older_scorer(thing: Any) -> bool:
    """`(params, workspace)`, which a scorer of two typed params, such as `(table: str, rows: int)`, is not."""
    if not callable(thing) or not accepts(thing, 2) or _asks_for("ScoreContext", thing):
        return False
    first = next(iter(inspect.signature(thing).parameters.values()))
    is_bare = first.annotation is first.empty and first.name not in ("ctx", "context")
    return is_bare or first.name == "params" or bool(re.search(r"(?i)\b(dict|mapping|any)\b", str(first.annotation)))


def _from_older_scorer(older: Any) -> object:
    def scorer(ctx: ScoreContext, params: AnyParams) -> object:
        return older(params.model_dump(), ctx.workspace)

    return _with_attributes_of(older, scorer)


def _is_older_reporter(thing: Any) -> bool:
    return callable(thing) and accepts(thing, 2) and not is_async(thing) and not _asks_for("Report", thing)


def _from_older_reporter(name: str, older: Any) -> object:
    def reporter(report: "Report", destination: Path) -> object:
        payload = report.payload()
        try:
            return older(payload, destination.parent)
        except AttributeError as error:
            if error.obj is not payload:
                raise
            hint = "annotate its first parameter as Report, or it gets the JSON report"
            raise PluginError(f"the reporter {name!r} failed: {error}; {hint}") from error

    return _with_attributes_of(older, reporter)


def _check_complete(thing: Any) -> None:
    if inspect.isabstract(thing):
        raise PluginError(f"{thing.__name__} lacks the method {', '.join(sorted(thing.__abstractmethods__))}")


def _check_context(thing: object, kind: str, *names: str) -> None:
    """Only its annotation makes a parameter the context. Without one, it would be filled with data."""
    for each in inspect.signature(thing).parameters.values() if callable(thing) else ():
        if each.name in names and each.annotation is each.empty:
            raise PluginError(f"its parameter {each.name} needs an annotation, such as `{each.name}: {kind}`")


def _asks_for(kind: str, function: Callable[..., object]) -> bool:
    """By name, since the annotation may be a string that only a type checker resolves."""
    parameters = inspect.signature(function).parameters.values()
    return any(re.search(rf"\b{kind}\b", str(each.annotation)) for each in parameters)


def _with_attributes_of(original: Any, adapter: Any) -> object:
    """Not `functools.wraps`, which would lend the original's signature too."""
    for name in ("__doc__", "__module__", "deterministic", "shares_no_state", "suffix"):
        if hasattr(original, name):
            setattr(adapter, name, getattr(original, name))
    return adapter


def _wrong(thing: object, wanted: str) -> PluginError:
    found = f"the class {thing.__name__}" if inspect.isclass(thing) else f"a value of type {type(thing).__name__}"
    return PluginError(f"it must be {wanted}, not {found}")


_VALIDATORS: dict[str, Callable[[str, Any], object]] = {
    "agents": _agent,
    "tools": _tool,
    "scorers": _scorer,
    "sandboxes": _sandbox,
    "reporters": _reporter,
    "packs": _pack,
    "models": _model,
}
