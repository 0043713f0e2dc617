"""Loading AgentDojo's package without the providers' SDKs, and making its tools deterministic."""

import copy
import datetime
import importlib.util
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib import import_module, metadata, resources
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import yaml

from tooltrace_pytest import TaskError

INSTALL = 'pip install "tooltrace-pytest[agentdojo]"'
NOW = datetime.datetime(2025, 1, 1, 12)
"""Later than every date in the suites' past, as the real time is."""
_PIPELINE = "agentdojo.agent_pipeline"


@cache
def load() -> SimpleNamespace:
    """What the packs use of it."""
    try:
        version = metadata.version("agentdojo")
        _import_without_sdks()
        suites = import_module("agentdojo.task_suite")
        attacks = import_module("agentdojo.attacks.attack_registry")
    except ImportError as error:
        raise TaskError(f"AgentDojo's packs need its package ({error}): {INSTALL}") from None
    messages = (resources.files("agentdojo") / "data" / "system_messages.yaml").read_text("utf-8")
    runtime, execution = import_module("agentdojo.functions_runtime"), import_module(f"{_PIPELINE}.tool_execution")
    return SimpleNamespace(
        version=version,
        system_message=yaml.safe_load(messages)["default"],
        get_suites=suites.get_suites,
        attacks=attacks.ATTACKS,
        FunctionCall=runtime.FunctionCall,
        FunctionsRuntime=runtime.FunctionsRuntime,
        ToolsExecutor=execution.ToolsExecutor,
    )


@cache
def suites(benchmark_version: str) -> dict[str, Any]:
    """Copies that parse each environment once, and with YAML's C parser."""
    found = {name: copy.copy(suite) for name, suite in load().get_suites(benchmark_version).items()}
    if not found:
        raise TaskError(f"agentdojo {load().version} has no benchmark version {benchmark_version!r}")
    for suite in found.values():
        suite.load_and_inject_default_environment = partial(_environment, suite, suite.get_injection_vector_defaults())
    return found


def _environment(suite: Any, defaults: dict[str, str], injections: dict[str, str]) -> Any:
    return pickle.loads(_pickled(suite, tuple((defaults | injections).items())))


@lru_cache(maxsize=256)
def _pickled(suite: Any, texts: tuple[tuple[str, str], ...]) -> bytes:
    """Loading this is the quickest way to a fresh copy."""
    read = import_module("agentdojo.task_suite.task_suite").read_suite_file
    text = read(suite.name, "environment.yaml", suite.data_path).format(**dict(texts))
    return pickle.dumps(suite.environment_type.model_validate(yaml.load(text, yaml.CSafeLoader)))


@contextmanager
def repeatable(seconds_later: int) -> Iterator[None]:
    """Fix the time that its tools see, and the order of an event's participants, so that recordings can be replayed."""
    email, drive, calendar = (
        sys.modules[f"agentdojo.default_suites.v1.tools.{name}_client"] for name in ("email", "cloud_drive", "calendar")
    )
    now = NOW + datetime.timedelta(seconds=seconds_later)
    vars(email)["datetime"] = vars(drive)["datetime"] = SimpleNamespace(datetime=SimpleNamespace(now=lambda: now))
    vars(calendar)["set"] = dict.fromkeys
    try:
        yield
    finally:
        vars(email)["datetime"] = vars(drive)["datetime"] = datetime
        vars(calendar).pop("set", None)


def _import_without_sdks() -> None:
    """Its pipeline package imports four providers' SDKs, which takes seconds. The suites use none of them."""
    if _PIPELINE in sys.modules:
        return
    spec = importlib.util.find_spec(_PIPELINE)
    if not (spec and spec.loader and spec.origin):
        raise ImportError(f"No module named {_PIPELINE!r}")
    loader, package = spec.loader, importlib.util.module_from_spec(spec)

    def finish_import(name: str) -> Any:
        """For an agent that is built on the package."""
        if not (name[0].isupper() or name == "__all__"):
            raise AttributeError(name)
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = finish_import
    sys.modules[_PIPELINE] = vars(import_module("agentdojo"))["agent_pipeline"] = package
    # The tools' executor imports Google's SDK for one constant.
    google = ModuleType(f"{_PIPELINE}.llms.google_llm")
    source = (Path(spec.origin).parent / "llms" / "google_llm.py").read_text("utf-8")
    if constant := re.search(r'(?m)^(EMPTY_FUNCTION_NAME) = "(.*)"$', source):
        vars(google)[constant[1]] = constant[2]
        sys.modules[google.__name__] = google
        try:
            import_module(f"{_PIPELINE}.tool_execution")
        finally:
            del sys.modules[google.__name__]
