"""The `tooltrace` processes that list and run tasks. No task, agent or plugin is loaded into the server itself."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError, error_with_code
from tooltrace_pytest.extras.server.config import Config, PackOffer
from tooltrace_pytest.extras.server.pack_listing import OfferedTask, PackListing
from tooltrace_pytest.extras.server.schemas import Order
from tooltrace_pytest.host.processes import ProcessTree

_GRACE_SECONDS = 20
TESTS = "tests"
"""An order's agent when none is named, since Python tasks call their own."""

Catalogue = Mapping[str, list[OfferedTask]]
"""Each offered pack's tasks, keyed by the operator's name for the pack."""


class TooltraceProcess(ProcessTree):
    """A command on one of the packs. `owner` marks its processes, so that a restarted server can end them."""

    def __init__(
        self, config: Config, command: list[str], pack: PackOffer, options: Mapping[str, object], owner: Path
    ) -> None:
        isolated = {"trust": "isolated", "allow_plugin": config.experiments.allow_plugin}
        options = {**({} if pack.project else isolated), "path": pack.path, "pack": pack.pack, "json": True, **options}
        flags = [flag for name, value in options.items() for flag in _flags(name, value)]
        inherited = {name: value for name, value in os.environ.items() if name not in config.secret_variables}
        (empty := config.data / "empty").mkdir(parents=True, exist_ok=True)  # So that no project's packs/ joins in.
        if pack.project and not pack.project.is_dir():
            raise UsageError(f"there is no folder {pack.project}")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        argv = [sys.executable, "-P", "-m", *command, *flags]
        super().__init__(argv, owner=owner, env=inherited, cwd=pack.project or empty, stdout=self._output)

    def output(self) -> bytes:
        self._output.seek(0)
        return self._output.read()

    def error_message(self) -> str:
        try:
            return str(json.loads(self.output())["error"])
        except (ValueError, KeyError):
            return f"it exited with code {self.returncode}; see the server's log"

    def __exit__(self, *_: object) -> None:
        self.end(_GRACE_SECONDS)  # SIGTERM keeps the trials that have finished.
        self._output.close()


def _flags(name: str, value: object) -> list[str]:
    """A value is joined to its flag, so that it cannot be read as another."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return [flag] * value
    return [f"{flag}={each}" for each in (value if isinstance(value, list) else [value]) if each is not None]


def read_catalogue(config: Config) -> Catalogue:
    catalogue = {}
    for name, pack in config.packs.items():
        with TooltraceProcess(config, [PackListing.__module__], pack, {}, config.data / "empty") as child:
            if code := child.wait():
                raise error_with_code(code, f"cannot offer the pack {name!r}: {child.error_message()}")
            catalogue[name] = PackListing.model_validate_json(child.output()).tasks
    return catalogue


def benchmark(config: Config, order: Order, out: Path, *, resume: bool) -> TooltraceProcess:
    offer, pack = config.agents.get(order.agent), config.packs.get(order.task_pack)
    matrix = config.matrices.get(order.matrix or "")
    if not pack or not (offer or (pack.project and order.agent == TESTS)) or (order.matrix and not matrix):
        raise UsageError("its agent, pack or matrix is no longer in the server's config")
    options = {
        **({"agent": f"{order.agent}={offer.agent}", "agent_config": json.dumps(offer.config)} if offer else {}),
        "matrix": matrix.flags if matrix else "",  # Not a project's own, which the quota has not counted.
        "baseline": "",  # Nor its gate, which would add trials.
        "task": order.tasks,
        **order.model_dump(include={"runs", "seed", "budget"}),
        **config.experiments.model_dump(exclude={"workers", "allow_plugin"}),
        "out": out,
        "resume": "latest" if resume else None,
        "summary": True,
    }
    return TooltraceProcess(config, ["tooltrace_pytest", "benchmark"], pack, options, out)
