"""Learning which of the project's files a process runs, reads and writes, from Python's audit events."""

import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from tooltrace_pytest.host.namespaces import loaded_modules, module_file
from tooltrace_pytest.results.bundles.project_code import file_digest
from tooltrace_pytest.results.bundles.secret_names import secrecy_of

Use = tuple[str, str | None]
"""A path from the project's root, and its digest. None for a file that was written, and so is no code."""

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")
_CHANGES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_CLOCK_TICK = 0.02  # A file's time may lag the clock by this much.
_NO_CODE = re.compile(r"-packages/|/(?:\.git|\.cache|__pycache__|node_modules)/|/\.env[^/]*$|\.(?:env|pem|key|pyc)$")
_IMPORTERS = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "linecache", "zipimport")
_TOOLING = {"tooltrace_pytest", "_pytest", "xdist", "execnet", "coverage", "pytest_cov", "hypothesis"}
_IMPORTS = (
    r"(?m)^[ \t]*(?:from +[\w.]+ +)?import +(?:\([^)]*\)|.*)"
    r"""|(?:import_module|__import__)\(.*|["'][\w.]+:\w+["']"""
)

_watches: "list[FileWatch] | None" = None
"""An audit hook cannot be removed, so one serves every pytest session of the process."""


class FileWatch:
    """While no trial may be running, a file is only noted. It counts once a file that counts has loaded or names it."""

    def __init__(self, root: Path) -> None:
        self.is_in_trial = False
        self._root = str(root)
        repository = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        self._project = os.path.join(repository, "")
        self.ignored: tuple[str, ...] = ()
        for folder in (Path(__file__).parents[1], tempfile.gettempdir(), sys.prefix, sys.base_prefix):
            self.ignore(folder)
        self._digests: dict[str, str | None] = {}
        self._used: set[str] = set()
        self._written: set[str] = set()
        self._loaded_by: dict[str, set[str]] = defaultdict(set)
        self._unused_modules: dict[str, set[str]] = defaultdict(set)
        self._imported_names: set[str] = set()
        self._spawned_at: float | None = None
        self._relayed: set[Use] = set()
        self._unreported: list[Use] = []
        self._report: Callable[[Use], None] = self._unreported.append

    def start(self) -> Callable[[], None]:
        """Returns the function that stops it."""
        global _watches
        if _watches is None:
            _watches = []
            sys.addaudithook(_audit_hook)
        watches = _watches
        watches.append(self)
        return lambda: watches.remove(self)

    def ignore(self, folder: str | Path) -> None:
        if not Path(self._root).is_relative_to(folder):
            self.ignored += (os.path.join(folder, ""),)

    def report_to(self, report: Callable[[Use], None]) -> None:
        """In a trial's own process, which may die at any moment."""
        self._report, self._spawned_at, self.is_in_trial = report, None, True
        for use in self.take():
            report(use)

    def relay(self, use: Use) -> None:
        """Report what a trial's process did, unless another has done the same."""
        if use not in self._relayed:
            self._relayed.add(use)
            self._report(use)

    def take(self) -> list[Use]:
        """What has not been reported yet."""
        self.check_subprocess_writes()
        taken = self._unreported[:]
        del self._unreported[: len(taken)]
        return taken

    def check_subprocess_writes(self) -> None:
        """No event tells of those, so a file that changed after the project's code started a program counts as one."""
        if (since := self._spawned_at) is not None:
            for path in self._used - self._written:
                with suppress(OSError):
                    if not path.endswith(".py") and os.path.getmtime(path) >= since - _CLOCK_TICK:
                        self._write(path)

    def note_loaded_modules(self) -> None:
        """For those that were imported before the watch began."""
        for module in loaded_modules().values():
            if (path := self._own(module_file(module))) and path not in self._digests:
                self._note(path)

    def use(self, file: object) -> None:
        """Count a file, and all that it loaded or imports."""
        if (path := self._own(file)) and path not in self._used:
            if path not in self._digests:
                self._note(path)
            self._count([path])

    def use_names(self, text: str) -> None:
        """Count the modules that the text names, whenever they are loaded."""
        self._count(self._modules_named(text))

    def use_scripts_in(self, folder: Path) -> None:
        """A folder that holds the whole project says nothing of what a program uses."""
        if self._own(f"{folder}/") and not Path(self._root).is_relative_to(folder):
            for parent, folders, names in os.walk(folder):
                folders[:] = [each for each in folders if not _NO_CODE.search(f"/{each}/")]
                for name in names:
                    if name.endswith(_SCRIPTS):
                        self.use(os.path.join(parent, name))

    def _on_exec(self, code: object) -> None:
        if isinstance(code, CodeType) and code.co_filename.endswith(".py") and (path := self._own(code.co_filename)):
            self._load(path)

    def _on_open(self, file: object, mode: object, flags: int) -> None:
        if (path := self._own(file)) and _is_by_users_code():
            self._write(path) if flags & _CHANGES else self._load(path)

    def _on_change(self, file: object, *_: object) -> None:
        if (path := self._own(file)) and _is_by_users_code():
            self._write(path)

    def _on_rename(self, source: object, target: object, *_: object) -> None:
        self._on_change(source)
        self._on_change(target)

    def _on_system(self, command: str | bytes) -> None:
        self._on_spawn(None, [command], None)

    def _on_spawn(self, program: object, arguments: Iterable[Any], folder: Any, *_: object) -> None:
        if self.is_in_trial:
            if self._spawned_at is None and self._loader():
                self._spawned_at = time.time()
            for word in (word for each in arguments for word in os.fsdecode(each).split() if word.endswith(_SCRIPTS)):
                self.use(os.path.join(os.fsdecode(folder or ""), word))

    def _own(self, file: object) -> str | None:
        """Its absolute path, if it could be the project's code."""
        if not isinstance(file, str | bytes | os.PathLike):
            return None
        path = os.path.abspath(os.fsdecode(file))
        if not path.startswith(self._project) or path.startswith(self.ignored) or _NO_CODE.search(path):
            return None
        # A new password is no new agent, and a digest would let one be guessed.
        return None if not path.endswith(_SCRIPTS) and secrecy_of(Path(path).stem) == "credential" else path

    def _loader(self) -> str | None:
        """The project's module that is being imported, else its outermost function that is running."""
        found = None
        for frame in _frames():
            if path := self._own(frame.f_globals.get("__file__")):
                found = path
                if frame.f_code.co_name == "<module>":
                    break
        return found

    def _load(self, path: str) -> None:
        before = self._digests.get(path)
        if path in self._written or self._note(path) is None:
            return
        if path in self._used:
            if self._digests[path] != before:
                self._tell(path)
        elif self.is_in_trial or (loader := self._loader()) in self._used:
            self._count([path])
        elif loader:
            self._loaded_by[loader].add(path)

    def _note(self, path: str) -> str | None:
        digest = self._digests[path] = file_digest(path)
        if path.endswith(".py") and path not in self._used:
            name = Path(path.removesuffix("/__init__.py")).stem
            self._unused_modules[name].add(path)
            if name in self._imported_names:
                self._count([path])
        return digest

    def _count(self, paths: list[str]) -> None:
        while paths:
            if (path := paths.pop()) not in self._used and path not in self._written and self._digests.get(path):
                self._used.add(path)
                self._tell(path)
                paths += self._loaded_by.pop(path, ())
                if path.endswith(".py"):  # A module that another had loaded first raises no event when it is imported.
                    with suppress(OSError):
                        source = Path(path).read_text(errors="replace")
                        paths += self._modules_named(" ".join(re.findall(_IMPORTS, source)))

    def _modules_named(self, text: str) -> list[str]:
        self._imported_names.update(names := re.findall(r"\w+", text))
        return [path for name in names for path in self._unused_modules.pop(name, ())]

    def _write(self, path: str) -> None:
        if path not in self._written:
            self._written.add(path)
            self._digests[path] = None
            self._tell(path)

    def _tell(self, path: str) -> None:
        if (name := os.path.relpath(path, self._root)).isprintable():  # JSON cannot hold a name that is not text.
            self._report((name, self._digests[path]))


_HANDLERS: dict[str, Callable[..., None]] = {
    "exec": FileWatch._on_exec,
    "open": FileWatch._on_open,
    "os.remove": FileWatch._on_change,
    "os.truncate": FileWatch._on_change,
    "sqlite3.connect": FileWatch._on_change,
    "os.rename": FileWatch._on_rename,
    "os.system": FileWatch._on_system,
    "subprocess.Popen": FileWatch._on_spawn,
}


_FILE_EVENTS = {"open", "os.remove", "os.rename"}


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _HANDLERS and _watches:
        # Most events are our own, and these spare them the work on their paths.
        if (
            event == "open"
            and type(path := arguments[0]) is str
            and path.startswith(_watches[-1].ignored)
            and "/../" not in path
        ):
            return
        if event in _FILE_EVENTS and str(sys._getframe(1).f_globals.get("__package__")).startswith("tooltrace_pytest"):
            return
        with suppress(OSError, TypeError, ValueError):  # The call itself will say what is wrong with its arguments.
            _HANDLERS[event](_watches[-1], *arguments)


def _frames() -> Iterator[FrameType]:
    """From the caller that raised the latest event, outwards."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not _audit_hook.__code__:
        frame = frame.f_back
    while frame := frame and frame.f_back:
        yield frame


def _is_by_users_code() -> bool:
    """Judged by the nearest caller outside the standard library."""
    for frame in _frames():
        name = str(frame.f_globals.get("__name__"))
        if name.startswith(_IMPORTERS):
            return False
        if (package := name.partition(".")[0]) not in sys.stdlib_module_names:
            return package not in _TOOLING
    return True
