"""Converting Harbor task folders. A task runs in its own image, unless it is simple enough for any sandbox."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tooltrace_pytest.extras.importers.build_contexts import BuildContext
from tooltrace_pytest.extras.importers.harbor_config import read_config
from tooltrace_pytest.extras.importers.harbor_container import ContainerConversion
from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder
from tooltrace_pytest.extras.importers.harbor_scripts import NeedsImage
from tooltrace_pytest.extras.importers.harbor_workspace import workspace_fields
from tooltrace_pytest.extras.importers.tasks import Benchmark
from tooltrace_pytest.results.bundles.records import Refusal

_HARBOR = Benchmark("harbor", "Harbor", "https://github.com/harbor-framework/harbor", "That of the task's own data set")
_TASK_MARKER_FILES = ("task.toml", "instruction.md", "task.yaml")
_CANARY = re.compile(r"(?i)\A(?:\s*(?:<!--|#)(?=.*canary).*\n)+")
_AGENT_SECONDS = 900


def task_folders(source: Path) -> list[Path]:
    """`source` itself, or the tasks at any depth below it."""
    found = []
    for place, below, files in os.walk(source.parent if source.name in _TASK_MARKER_FILES else source):
        if is_task := any(name in files for name in _TASK_MARKER_FILES):
            found.append(Path(place))
        below[:] = [] if is_task else sorted(name for name in below if not name.startswith("."))
    return found


def convert(path: Path, contexts: dict[str, BuildContext], *, containers: bool) -> dict[str, Any]:
    """Adds what the task's images are built from to `contexts`, by their names."""
    folder = HarborFolder(path)
    config = read_config(folder)
    instruction = folder.text("instruction.md")
    canary = "".join(_CANARY.findall(instruction))
    objective = instruction.removeprefix(canary).strip()

    fields = None
    if not containers:
        with suppress(NeedsImage, Refusal):  # Files too large for a task file may still fit in an image.
            fields = workspace_fields(HarborFolder(path), config, objective)
    if fields is None:
        fields = ContainerConversion(folder, config, contexts).fields(objective)
        if not config.agent.timeout_sec:
            fields["dropped"].append(f"The freedom to take any time: the limit is {_AGENT_SECONDS} s.")

    authors = [each.name for each in config.task.authors] or [str(config.metadata.get("author_name", ""))]
    original = {
        "name": config.task.name,
        "authors": [*filter(None, authors)],
        "image": config.environment.docker_image,
        "canary": canary.strip(),
    }
    difficulty = str(config.metadata.get("difficulty")).strip().lower()
    return _HARBOR.task(
        path.resolve().name,
        category=str(config.metadata.get("category") or "terminal"),
        difficulty=difficulty if difficulty in ("easy", "medium", "hard") else None,
        original={key: value for key, value in original.items() if value},
        **{**fields, "timeout_seconds": config.agent.timeout_sec or _AGENT_SECONDS},
    )
