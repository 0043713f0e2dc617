"""Making trials take turns at the files, ports and databases that they share.

An audit hook locks each one just before the trial's process uses it, until that process ends. Each is a range of bytes
in one file, so the locks hold across workers and shards, and the kernel finds a deadlock. Readers share a range.
Those that only append to a file, or add to a folder, each take one byte of it, and so wait only for readers.
"""

import errno
import fcntl
import hashlib
import os
import site
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from tooltrace_pytest.host import databases
from tooltrace_pytest.host.audit_events import USE_DATABASE

Use = Literal["read", "add", "write"]
LOCK_FILE = f"tooltrace-{os.getuid()}.lock"
_RANGE_BITS = 22  # Enough for any process id.
_NEVER_SHARED = ("/dev/", "/proc/", "/sys/")
_INSTALLED = tuple(f"{each}/" for each in (*site.getsitepackages(), os.path.dirname(os.__file__)))
_CHANGES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


class ResourceLocks:
    """`waiting` is entered around each wait for a named resource. After `on_deadlock`, it is used without its lock.

    Both also get the kind of database, if it is one. Those of the kinds in `parallel_databases` are never locked.
    """

    def __init__(
        self,
        private_folders: Iterable[Path],
        parallel_databases: Collection[str],
        waiting: Callable[[str, str | None], AbstractContextManager[object]],
        on_deadlock: Callable[[str, str | None], None],
    ) -> None:
        self.locks_reads = False
        """Off while an interpreter starts, which reads much that no trial writes."""
        path = os.path.join(tempfile.gettempdir(), LOCK_FILE)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._private = (*_NEVER_SHARED, *(f"{folder}/" for folder in private_folders))
        self._parallel_databases = parallel_databases
        self._waiting = waiting
        self._on_deadlock = on_deadlock
        self._held: set[tuple[str, Use]] = set()
        self._pid = os.getpid()
        self._is_connecting = False

    def install(self) -> None:
        """For the life of this process."""
        handlers: dict[str, Callable[..., object]] = {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "os.remove": self._replace,
            "os.rmdir": self._replace,
            "shutil.rmtree": self._replace,
            "os.mkdir": self._make_folder,
            "os.truncate": lambda path, _: self._use(path, "write"),
            "os.rename": self._rename,
            "socket.bind": self._bind,
            "socket.connect": lambda _, address: self._use_database(databases.database_at(address, sys._getframe(2))),
            "sqlite3.connect": self._connect,
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not str(sys._getframe(1).f_globals.get("__name__")).startswith(_UNWATCHED_CALLERS):
                handlers[event](*arguments)
            elif event == USE_DATABASE:
                self._use_database(*arguments)

        sys.addaudithook(hook)
        self._watch_sqlite_statements()
        databases.DRIVER_PATCHES.apply()

    def _open(self, path: object, mode: object, flags: int) -> None:
        if not flags & _CHANGES:
            self._use(path, "read")
        elif flags & os.O_APPEND and not flags & (os.O_RDWR | os.O_TRUNC):
            self._use(path, "add")
        elif (name := self._shared_name(path)) and not os.path.isdir(name):  # A folder is opened for an unnamed file.
            self._lock(name, "write")
            if not os.path.exists(name):
                self._lock(os.path.dirname(name), "add")

    def _list(self, path: object) -> None:
        self._use("." if path is None else path, "read")

    def _replace(self, path: object, folder_descriptor: int | None) -> None:
        if folder_descriptor in (None, -1) and (name := self._use(path, "write")):
            self._lock(os.path.dirname(name), "add")

    def _rename(self, source: object, target: object, source_folder: int, target_folder: int) -> None:
        self._replace(source, source_folder)
        self._replace(target, target_folder)

    def _make_folder(self, path: object, mode: int, folder_descriptor: int) -> None:
        if folder_descriptor == -1 and (name := self._shared_name(path)) and not os.path.exists(name):
            self._lock(os.path.dirname(name), "add")

    def _bind(self, _: object, address: object) -> None:
        if isinstance(address, tuple) and address[1]:
            self._lock(f"port {address[1]}", "write")
        elif isinstance(address, str) and address and "\0" not in address:
            self._use(address, "write")

    def _use_database(self, database: databases.Database | None) -> None:
        if not database or database.kind in self._parallel_databases or (database.server, "write") in self._held:
            return
        if database.socket_path and f"{database.socket_path}/".startswith(self._private):  # The trial's own server.
            return
        # The database comes first, so that those who wait for it do not keep its holder from the whole server.
        if database.name:
            self._lock(f"the database {database.name!r} of {database.server}", "write", database.kind)
        self._lock(database.server, "read" if database.name else "write", database.kind)

    def _connect(self, database: object) -> None:
        if not self._is_connecting:  # Its statements cannot be seen.
            self._use(_database_file(database), "read" if "mode=ro" in str(database) else "write")

    def _watch_sqlite_statements(self) -> None:
        """So that a database which trials only query is shared like any file that they only read."""
        connect = sqlite3.connect
        reads = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}

        def watched_connect(database: Any, *arguments: Any, **options: Any) -> Any:
            file = _database_file(database)
            name = self._shared_name(file)
            self._use(name, "read" if name and os.path.exists(name) else "write")

            def authorize(action: int, subject: str | None, value: str | None, *_: object) -> int:
                if action == sqlite3.SQLITE_PRAGMA:
                    is_write = subject == "journal_mode" and value is not None
                else:
                    is_write = action not in reads and (action, subject) not in _EMPTY_TRANSACTIONS
                self._use(name, "write" if is_write else "read")
                return sqlite3.SQLITE_OK

            self._is_connecting = True
            try:
                connection = connect(database, *arguments, **options)
            finally:
                self._is_connecting = False
            if name:
                connection.set_authorizer(authorize)
            return connection

        sqlite3.connect = sqlite3.dbapi2.connect = watched_connect

    def _shared_name(self, path: object) -> str | None:
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        name = os.fsdecode(path)
        if name.startswith(self._private) or "__pycache__" in name or "\0" in name:
            return None
        name = os.path.realpath(name)
        return None if f"{name}/".startswith(self._private) else name

    def _use(self, path: object, use: Use) -> str | None:
        if use == "read" and (not self.locks_reads or str(path).startswith(_INSTALLED)):
            return None
        if name := self._shared_name(path):
            self._lock(name, use)
        return name

    def _lock(self, name: str, use: Use, database_kind: str | None = None) -> None:
        held = self._held
        if (name, use) in held or (name, "write") in held or os.getpid() != self._pid:
            return
        # Locking the range to read it would give up the byte that was taken to add to it.
        use = "write" if use == "read" and (name, "add") in held else use
        start = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:5]) << _RANGE_BITS
        place = (1, start + self._pid) if use == "add" else (1 << _RANGE_BITS, start)
        kind = fcntl.LOCK_SH if use == "read" else fcntl.LOCK_EX
        try:
            fcntl.lockf(self._file, kind | fcntl.LOCK_NB, *place)
        except (BlockingIOError, PermissionError):
            try:
                with self._waiting(name, database_kind):
                    fcntl.lockf(self._file, kind, *place)
            except OSError as error:
                if error.errno != errno.EDEADLK:
                    raise
                self._on_deadlock(name, database_kind)
        held.add((name, use))


# Their files are code, or a trial's own.
_UNWATCHED_CALLERS = (
    "tooltrace_pytest.",
    "importlib",
    "_frozen_importlib",
    "_pytest.",
    "linecache",
    "tokenize",
    "coverage",
)
_EMPTY_TRANSACTIONS = {(sqlite3.SQLITE_TRANSACTION, "COMMIT"), (sqlite3.SQLITE_TRANSACTION, "ROLLBACK")}


def _database_file(database: Any) -> str | None:
    name = os.fsdecode(database)
    file = name.removeprefix("file:").partition("?")[0] if name.startswith("file:") else name
    return None if file in ("", ":memory:") or "mode=memory" in name else file
