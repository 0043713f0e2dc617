"""Which database server a process is about to use.

A driver that uses Python's sockets raises the audit event `socket.connect`. The others are patched to raise one.
"""

import os
import re
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from tooltrace_pytest.host.audit_events import USE_DATABASE
from tooltrace_pytest.host.database_kinds import KINDS
from tooltrace_pytest.host.patches import Patches, Wrapper

_BY_PORT = {port: name for name, kind in KINDS.items() for port in kind.ports}
_BY_DRIVER = {driver: name for name, kind in KINDS.items() for driver in kind.drivers}
_MAINTENANCE = ("postgres", "template1")
_CREATES_OR_DROPS = rb'(?i)\s*(?:create|drop)\s+database\s+(?:if\s+exists\s+)?(?:"((?:[^"]|"")+)"|([^\s;(]+))'
# What SQLAlchemy and its like ask before they create a database.
_READS_CATALOG = (
    rb"(?is)\s*(?:show\s[^;]*|select\s+(?:1|(?:pg_catalog\.)?(?:version|current_schema)\(\))"
    rb"|select\s(?:(?!\bfrom\b)[^;])*\bfrom\s+(?:pg_catalog\.)?pg_(?:database|type)\b[^;]*)[\s;]*"
)
_is_reported: ContextVar[bool] = ContextVar("is_reported", default=False)


class Database(NamedTuple):
    """The host is left out, since one server has many names."""

    kind: str
    port: int | None
    name: str | None = None
    """None for all that the server has. Only PostgreSQL keeps a connection to the one that it names."""
    socket_path: str | None = None

    @property
    def server(self) -> str:
        return f"the {KINDS[self.kind].title} server" + (f" on port {self.port}" if self.port else "")


def database_at(address: object, caller: FrameType | None) -> Database | None:
    """What a socket is being connected to, if its driver, its port or its file's name shows a database."""
    if _is_reported.get():
        return None
    while caller and _package_of(caller) in sys.stdlib_module_names:
        caller = caller.f_back
    kind = _BY_DRIVER.get(_package_of(caller)) if caller else None
    if isinstance(address, tuple) and len(address) > 1:
        kind = kind or _BY_PORT.get(address[1])
        return Database(kind, address[1]) if kind else None
    if not isinstance(address, str | bytes):
        return None
    file = os.path.basename(path := os.fsdecode(address))
    if found := re.fullmatch(r"\.s\.PGSQL\.(\d+)", file):
        return Database("postgresql", int(found[1]), socket_path=path)
    kind = kind or next((name for name, each in KINDS.items() if file.startswith(each.sockets)), None)
    # The same server may be reached by its port too.
    return Database(kind, KINDS[kind].ports[0], socket_path=path) if kind else None


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _port(given: object, kind: str) -> int:
    first = str(given).partition(",")[0]
    return (first.isdecimal() and int(first)) or KINDS[kind].ports[0]


def _postgresql(parameters: Mapping[str, Any]) -> Database:
    """With libpq's defaults. A service file may name any database."""

    def value(key: str, variable: str) -> str | None:
        return str(parameters.get(key) or os.environ.get(variable, "")) or None

    name = None if value("service", "PGSERVICE") else value("dbname", "PGDATABASE") or value("user", "PGUSER")
    host = value("host", "PGHOST") or ""
    port = _port(value("port", "PGPORT"), "postgresql")
    return Database("postgresql", port, name, host if host.startswith("/") else None)


def _use_unwatched(database: Database) -> None:
    """For a connection whose statements are not seen. From a maintenance database, it may drop any other."""
    sys.audit(USE_DATABASE, database._replace(name=None) if database.name in _MAINTENANCE else database)


def _psycopg(psycopg: ModuleType) -> list[Wrapper]:
    """A maintenance database is not in use while it only serves to create and drop others."""

    def connect(original: Any, conninfo: str, **options: Any) -> Any:
        database = _postgresql(psycopg.conninfo.conninfo_to_dict(conninfo, **options))
        if database.name not in _MAINTENANCE:
            sys.audit(USE_DATABASE, database)
        return original(conninfo, **options)

    def convert_query(original: Any, cursor: Any, *arguments: Any, **options: Any) -> Any:
        converted, info = original(cursor, *arguments, **options), cursor.connection.info
        if found := re.match(_CREATES_OR_DROPS, converted.query):
            name = (found[1].replace(b'""', b'"') if found[1] else found[2].lower()).decode(errors="replace")
        elif (name := info.dbname) not in _MAINTENANCE or re.fullmatch(_READS_CATALOG, converted.query):
            return converted
        sys.audit(USE_DATABASE, _postgresql({"host": info.host, "port": info.port})._replace(name=name))
        return converted

    return [
        Wrapper(psycopg.Connection, "_get_connection_params", connect),
        Wrapper(psycopg.AsyncConnection, "_get_connection_params", connect),
        Wrapper(psycopg.cursor.BaseCursor, "_convert_query", convert_query),
    ]


def _psycopg2(psycopg2: ModuleType) -> list[Wrapper]:
    def connect(original: Any, dsn: str, *arguments: Any, **options: Any) -> Any:
        _use_unwatched(_postgresql(psycopg2.extensions.parse_dsn(dsn)))
        return original(dsn, *arguments, **options)

    return [Wrapper(psycopg2, "_connect", connect)]


def _asyncpg(connect_utils: ModuleType) -> list[Wrapper]:
    async def connect(original: Any, **options: Any) -> Any:
        if not (database := database_at(options.get("addr"), sys._getframe(2))):
            return await original(**options)
        _use_unwatched(database._replace(name=getattr(options.get("params"), "database", None)))
        before = _is_reported.set(True)
        try:
            return await original(**options)
        finally:
            _is_reported.reset(before)

    return [Wrapper(connect_utils, "_connect_addr", connect)]


def _mysqlclient(connections: ModuleType) -> list[Wrapper]:
    def connect(original: Any, *arguments: Any, **options: Any) -> Any:
        sys.audit(
            USE_DATABASE, Database("mysql", _port(options.get("port"), "mysql"), None, options.get("unix_socket"))
        )
        return original(*arguments, **options)

    return [Wrapper(connections.Connection, "__init__", connect)]


def _mysql_connector(abstracts: ModuleType) -> list[Wrapper]:
    def configure(original: Any, connection: Any, **options: Any) -> None:
        original(connection, **options)
        sys.audit(USE_DATABASE, Database("mysql", _port(connection.server_port, "mysql"), None, connection.unix_socket))

    return [Wrapper(abstracts.MySQLConnectionAbstract, "config", configure)]


def _pyodbc(pyodbc: ModuleType) -> list[Wrapper]:
    def connect(original: Any, *arguments: Any, **options: Any) -> Any:
        sys.audit(USE_DATABASE, Database("odbc", None))  # A data source's name may stand for any server.
        return original(*arguments, **options)

    return [Wrapper(pyodbc, "connect", connect)]


DRIVER_PATCHES = Patches(
    {
        "psycopg": _psycopg,
        "psycopg2": _psycopg2,
        "asyncpg.connect_utils": _asyncpg,
        "MySQLdb.connections": _mysqlclient,
        "mysql.connector.abstracts": _mysql_connector,
        "pyodbc": _pyodbc,
    }
)
