"""Finding the bundles, plans and reports in the paths that a command was given."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tooltrace_pytest.extras.evidence.untrusted import names_in
from tooltrace_pytest.results.bundles.store import SUFFIX
from tooltrace_pytest.results.loader import find_bundles


@dataclass(frozen=True)
class Source:
    """A bundle or a results folder that the user named."""

    path: Path
    is_folder: bool
    bundles: list[Path]


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A link that the user names is followed. A folder whose bundles were all deleted is still a sweep."""
    sources = []
    for path in {os.path.realpath(each): each for each in paths}.values():
        path = path.resolve() if path.is_symlink() else path
        is_emptied = sweep_files(path) and not any(name.endswith(SUFFIX) for name in names_in(path))
        found = [] if is_emptied else find_bundles([path])
        sources.append(Source(path, found != [path], found))
    folders = {os.path.realpath(each.path) for each in sources if each.is_folder}
    return [each for each in sources if each.is_folder or os.path.dirname(os.path.realpath(each.path)) not in folders]


def sweep_files(folder: Path) -> list[str]:
    """The names of its plans and reports."""
    return [name for name in names_in(folder) if name.startswith(("plan-", "benchmark-")) and name.endswith(".json")]


def superseded_in(folder: Path) -> list[Path]:
    """The bundles that were set aside before their trials ran again."""
    attempts = [folder / "superseded" / name for name in names_in(folder / "superseded")]
    paths = [attempt / name for attempt in attempts for name in names_in(attempt) if name.endswith(SUFFIX)]
    return [path for path in paths if not path.is_symlink()]
