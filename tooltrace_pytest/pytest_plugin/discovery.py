"""Telling, without parsing any YAML, whether tasks were asked for and which paths hold them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.pytest_plugin.options import NAMES
from tooltrace_pytest.tasks.path_ids import id_from_path

CURRENT_ITEM = pytest.StashKey[pytest.Item]()

SELECTED_ONLY = {"is_task": False}
"""The marker's arguments on a test that `-m tooltrace` selects since it runs single trials."""
_SELECTS_MARKER = r"(?<![\w-])(?<!not )tooltrace(?![\w-])"
_TASK_ID = r"[a-z0-9][a-z0-9._-]*/[a-z0-9][a-z0-9._-]*"
_TASK_KEY = rb"""(?m)(?:^|\A\xef\xbb\xbf|^[{ ]*["'])(?:objective|allowed_tools)["']? *:"""
_WORKSPACE_KEY = rb"""(?m)(?:^|\A\xef\xbb\xbf|")workspace_dir"? *: *["']?([^"'#\r\n]+)"""
_CASES_KEY = rb"""(?m)(?:^|\A\xef\xbb\xbf|")cases"? *: *["']?([^"'#\r\n]+)"""
_STARTS_AS_LIST = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+|---)*+[-\[]"
_MARKS_A_TEST = rb"(?m)^[^#\"'\n]*\bmark\.tooltrace\b"
_MAX_SNIFF_BYTES = 16 * 2**20


def runs_trials(item: pytest.Item) -> bool:
    return not {"run_tooltrace", "tooltrace_runner"}.isdisjoint(getattr(item, "fixturenames", ()))


def is_marked_test(item: pytest.Item) -> bool:
    return any(marker.kwargs != SELECTED_ONLY for marker in item.iter_markers("tooltrace"))


def holds_marked_tests(path: Path) -> bool:
    """As far as its text shows."""
    return path.suffix == ".py" and re.search(_MARKS_A_TEST, _start_of(path)) is not None


def holds_single_trials(path: Path) -> bool:
    """As far as its text shows."""
    return path.suffix == ".py" and re.search(rb"run_tooltrace|tooltrace_runner", _start_of(path)) is not None


def files_of_marked_tests(config: pytest.Config) -> Iterator[Path]:
    """Those that pytest would collect, found without importing any."""
    names = config.getini("python_files")

    def is_ignored(path: Path) -> bool:
        return bool(config.hook.pytest_ignore_collect(collection_path=path, config=config))

    for start in [
        each for pattern in config.getini("testpaths") or ["."] for each in glob.glob(pattern, root_dir=config.rootpath)
    ]:
        top = Path(os.path.abspath(config.rootpath / start))
        for folder, folders, files in os.walk(top) if top.is_dir() else [(str(top.parent), [], [top.name])]:
            folders[:] = sorted(each for each in folders if not is_ignored(Path(folder, each)))
            tests = (Path(folder, each) for each in sorted(files) if each.endswith(".py"))
            marked = (each for each in tests if any(map(each.match, names)) and holds_marked_tests(each))
            yield from (each for each in marked if not is_ignored(each))


def has_remote_workers(config: pytest.Config) -> bool:
    if not config.getoption("tx", None):
        return False
    from execnet import XSpec
    from xdist.workermanage import parse_tx_spec_config

    return any(is_remote(XSpec(spec)) for spec in parse_tx_spec_config(config))


def is_remote(spec: Any) -> bool:
    """Whether the xdist worker of this execnet spec may be on another machine."""
    return not spec.popen or bool(spec.via)


def pack_roots(config: pytest.Config) -> list[Path]:
    return list(_absolute(config.rootpath, *config.getini("tooltrace_packs")))


@lru_cache(maxsize=1)  # It is asked for each file.
def _absolute(root: Path, *folders: str) -> tuple[Path, ...]:
    return tuple(Path(os.path.abspath(root / folder)) for folder in folders)


def is_in_packs(config: pytest.Config, path: Path) -> bool:
    return any(path.is_relative_to(root) for root in pack_roots(config))


def given_arguments(config: pytest.Config) -> list[str]:
    return config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []


def path_of(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def is_task_id(config: pytest.Config, argument: str) -> bool:
    """An argument such as `pack/name` that is no path, nor a misspelt one."""
    if argument.endswith((".py", ".yaml", ".yml")) or not re.fullmatch(_TASK_ID, argument):
        return False
    return not path_of(config, argument).parent.exists()


def tasks_are_asked_for(config: pytest.Config) -> bool:
    """A bare `pytest` never spends money, whatever the ini file sets."""
    return (
        any(config.getoption(f"tooltrace_{name}") is not None for name in NAMES)
        or config.getoption("tooltrace_launched")
        or config.getoption("tooltrace_audit")
        or (
            "tooltrace" in (expression := " ".join(config.getoption("markexpr").split()))
            and re.search(_SELECTS_MARKER, expression) is not None
        )
        or any(names_tasks(config, argument) for argument in given_arguments(config))
    )


def names_tasks(config: pytest.Config, argument: str) -> bool:
    path = path_of(config, argument)
    if "::" in argument and holds_marked_tests(path):  # Unless the ini file's agent would reach other tests.
        return not holds_single_trials(path)
    if not path.is_dir():
        return is_task_file(config, path) if is_yaml(path) else is_task_id(config, argument)
    if is_in_packs(config, path):
        return any(map(looks_like_task, path.rglob("*")))
    # Elsewhere only a folder of tasks counts, not the project or a folder of tests that holds one.
    holds_tests = any(path.glob("test_*.py")) or any(path.glob("*_test.py"))
    if holds_tests or config.rootpath.is_relative_to(path) or path.name.startswith("test"):
        return False
    return any(map(looks_like_task, (*path.glob("*.y*ml"), *path.glob("*/*.y*ml"))))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def is_task_file(config: pytest.Config, path: Path) -> bool:
    """In a pack every YAML file but a dataset is a task, so that a broken one is reported and not passed over."""
    if is_yaml(path) and any(root in (path.parent, path.parent.parent) for root in pack_roots(config)):
        return not is_dataset(path)
    return looks_like_task(path)


def looks_like_task(path: Path) -> bool:
    return is_yaml(path) and re.search(_TASK_KEY, _start_of(path)) is not None and not is_dataset(path)


def is_dataset(path: Path) -> bool:
    """Whether this YAML file is a list that a task nearby names as its `cases`."""
    if not re.match(_STARTS_AS_LIST, _start_of(path)):
        return False
    above = Path(os.path.abspath(path)).parent.parent
    nearby = (file for pattern in ("*.[yY]*", "*/*.[yY]*") for file in above.glob(pattern))
    return Path(os.path.abspath(path)) in _paths_named(nearby, b"cases", _CASES_KEY)


def ids_in(path: Path) -> set[str]:
    """Whatever in a task file could be its id."""
    return {found.decode() for found in re.findall(_TASK_ID.encode(), _start_of(path))} | {id_from_path(path)}


def written_ids(task_ids: Iterable[str]) -> set[str]:
    """What the files of these tasks could have as `id`: a case's task is `pack/name--case`."""
    return {task_id[: end.start()] for task_id in task_ids for end in re.finditer("(?=--)|$", task_id)}


def workspace_folders(task_files: Iterable[Path]) -> set[Path]:
    """The folders that these files name as `workspace_dir`."""
    return _paths_named(task_files, b"workspace_dir", _WORKSPACE_KEY)


def _paths_named(task_files: Iterable[Path], key: bytes, pattern: bytes) -> set[Path]:
    return {
        Path(os.path.abspath(file.parent / os.fsdecode(name).strip()))
        for file in task_files
        if is_yaml(file) and key in (text := _start_of(file))
        for name in re.findall(pattern, text)
    }


def _start_of(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            # Without NULs, the ASCII keys of a UTF-16 file are found too.
            return (
                file.read(min(os.fstat(file.fileno()).st_size, _MAX_SNIFF_BYTES))
                .replace(b"\0", b"")
                .lstrip(b"\xff\xfe")
            )
    except OSError:
        return b""
