"""The command that runs one trial again, with its seed."""

import os
import shlex

import pytest

from tooltrace_pytest.pytest_plugin.matrix import matrix_flags
from tooltrace_pytest.pytest_plugin.task_item import TaskItem
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.results.bundles.configs import stored_config
from tooltrace_pytest.results.bundles.plans import CONFIGS

# What changes a trial, and may have been given on the command line.
_CARRIED = (
    "agent",
    "agent_config",
    "sandbox",
    "image",
    "judge_model",
    "user_model",
    "max_tokens",
    "max_cost",
    "executor",
    "varies",
)
_FLAGS = pytest.StashKey[dict[str, list[str]]]()
"""By the cell of the matrix."""


class RerunCommands:
    """Called with the trial's index."""

    __slots__ = ("_item", "_start")

    def __init__(self, item: pytest.Item) -> None:
        self._item, self._start = item, ""

    def __call__(self, index: int) -> str:
        self._start = self._start or _command_start(self._item)
        chosen = self._item.config.stash[WORKER].settings.trial
        return f"{self._start} --tooltrace-trial={index if chosen is None else chosen}"


def _command_start(item: pytest.Item) -> str:
    slot, redact = item.stash[TaskItem.KEY], item.config.stash[WORKER].redactor.text
    flags = item.config.stash.setdefault(_FLAGS, {})
    if slot.cell not in flags:
        flags[slot.cell] = _flags(item.config, slot.cell)
    # pytest selects by name, and a unittest method's has no agent or cell.
    name = item.nodeid.partition("::")[2]
    name = name if item.nodeid.endswith(item.name) else name.partition("[")[0]
    target = f"{os.path.relpath(item.path)}::{name}" if slot.entry.file else slot.entry.task_id
    return shlex.join(map(redact, ["pytest", target, *flags[slot.cell]]))


def _flags(config: pytest.Config, cell: str) -> list[str]:
    worker = config.stash[WORKER]
    options = {name: config.getoption(f"tooltrace_{name}", None) for name in _CARRIED}
    for name in CONFIGS:
        given, is_inline = getattr(worker.settings, name), worker.settings.config_sources.get(name) == "inline"
        if options[name] and is_inline and stored_config(given, worker.redactor, worker.settings.public_keys) != given:
            options[name] = "AS_BEFORE"  # It goes into JUnit, and may hold a secret.
    flags = [
        f"--tooltrace-{name.replace('_', '-')}={value}"
        for name, given in options.items()
        for value in (given if isinstance(given, list) else [given])
        if value is not None
    ]
    flags += ["--tooltrace-allow-network"] * worker.settings.allow_network
    flags += ["--tooltrace-run-code"] * worker.settings.run_code
    if worker.settings.reuse:
        flags += [f"--tooltrace-baseline={worker.settings.reuse_from}", "--tooltrace-reuse"]
        flags += ["--tooltrace-skip-waits"] * worker.settings.skip_waits
    if cell:
        flags += matrix_flags(worker.settings.cells[cell])
    return [*flags, f"--tooltrace-seed={worker.settings.seed}"]
