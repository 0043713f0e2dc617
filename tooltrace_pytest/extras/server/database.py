"""Transactions on SQLite or PostgreSQL. Those that change a workspace are serialised by a lock on its row."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import alembic.command
import alembic.config
import alembic.util
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, ColumnElement, Connection, Engine, create_engine, event, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import LoaderCriteriaOption, ORMExecuteState, Session, with_loader_criteria

from tooltrace_pytest.api.errors import ToolTraceError, UsageError, missing_extra
from tooltrace_pytest.extras.server.config import Config, make_data_folder, secret
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.tables import RowWithId, Workspace, WorkspaceRow

Row = TypeVar("Row", bound=RowWithId)


class _Session(Session):
    workspace_filter: LoaderCriteriaOption | None = None


@event.listens_for(_Session, "do_orm_execute")
def _filter_by_workspace(query: ORMExecuteState) -> None:
    if isinstance(query.session, _Session) and query.session.workspace_filter:
        query.statement = query.statement.options(query.session.workspace_filter)


class Scope:
    """A transaction in which every query finds only one workspace's rows, whatever it asks for."""

    def __init__(self, session: _Session, workspace: Workspace, actor: str) -> None:
        self.session = session
        self.workspace = workspace
        self.actor = actor
        self.after_commit: list[Callable[[], object]] = []
        """Run after the commit. Files are removed here, since a rollback would still need them."""
        own = workspace.id
        session.workspace_filter = with_loader_criteria(
            WorkspaceRow, lambda table: table.workspace_id == own, include_aliases=True
        )

    def add(self, *rows: WorkspaceRow) -> None:
        for row in rows:
            row.workspace_id = self.workspace.id
        self.session.add_all(rows)
        self.session.flush()

    def find(self, table: type[Row], row_id: str) -> Row | None:
        return self.session.get(table, (self.workspace.id, row_id))

    def get(self, table: type[Row], row_id: str) -> Row:
        if (row := self.find(table, row_id)) is None:
            raise ApiError(404, f"there is no {table.__name__.lower()} {row_id!r}")
        return row

    def newest(
        self, table: type[Row], *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
    ) -> Sequence[Row]:
        ordered = select(table).where(*where).order_by(table.created_at.desc(), table.id)
        return self.session.scalars(ordered.limit(limit).offset(offset)).all()


class Database:
    is_new = False
    """Whether `migrate` found it empty."""

    def __init__(self, url: URL) -> None:
        self.engine = create_engine(url, pool_size=10, max_overflow=10, pool_pre_ping=True, hide_parameters=True)
        if self.engine.name == "sqlite":
            _begin_transactions_explicitly(self.engine)
            self._reader, self._writer = self.engine, self.engine.execution_options(begin="BEGIN IMMEDIATE")
        else:
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
            self._writer = self.engine.execution_options(isolation_level="READ COMMITTED")

    @contextmanager
    def unscoped(self, *, writes: bool = False) -> Iterator[_Session]:
        """Over all workspaces: for finding a token's owner, and for the server's own work."""
        with _Session(self._writer if writes else self._reader, expire_on_commit=False) as session, session.begin():
            yield session

    @contextmanager
    def reading(self, workspace_id: str) -> Iterator[Scope]:
        """A consistent snapshot of the workspace."""
        with self.unscoped() as session:
            yield Scope(session, session.get_one(Workspace, workspace_id), "")

    @contextmanager
    def changing(self, workspace_id: str, actor: str) -> Iterator[Scope]:
        """Committed when the block ends, and so before any caller is told that it happened."""
        with self.unscoped(writes=True) as session:
            yield (scope := Scope(session, session.get_one(Workspace, workspace_id, with_for_update=True), actor))
        for step in scope.after_commit:
            step()

    def migrate(self, upgrade_lock: AbstractContextManager[None] | None = None) -> None:
        """`upgrade_lock` is held if a schema that exists must change."""
        settings = alembic.config.Config()
        settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        with self._writer.begin() as settings.attributes["connection"]:
            revision = MigrationContext.configure(settings.attributes["connection"]).get_current_revision()
            known = [each.revision for each in ScriptDirectory.from_config(settings).walk_revisions()]  # Newest first.
            self.is_new = revision is None
            with upgrade_lock if upgrade_lock and revision in known[1:] else nullcontext():
                alembic.command.upgrade(settings, "head")

    def close(self) -> None:
        self.engine.dispose()


def _begin_transactions_explicitly(engine: Engine) -> None:
    """Python's driver would begin only at the first write, after the reads that it depends on."""

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None
        for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))


def open_database(config: Config, upgrade_lock: AbstractContextManager[None] | None = None) -> Database:
    """Opens the database and migrates it to the newest schema."""
    make_data_folder(config)
    try:
        database = Database(database_url(config))
        database.migrate(upgrade_lock)
    except ImportError:
        raise missing_extra("PostgreSQL", "'psycopg[binary]'") from None
    except DBAPIError as error:
        raise ToolTraceError(f"cannot open the database: {' '.join(str(error.orig).split())}") from None
    except alembic.util.CommandError as error:
        raise ToolTraceError(f"the database needs a newer tooltrace-pytest: {error}") from None
    return database


def database_url(config: Config) -> URL:
    if not (variable := config.database_url_env):
        return URL.create("sqlite", database=str(config.data / "server.db"))
    wrong = UsageError(f"{variable} must hold a URL such as postgresql://USER:PASSWORD@HOST/DATABASE")
    try:
        url = make_url(secret(variable))
    except (ArgumentError, ValueError):
        raise wrong from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise wrong
    return url.set(drivername="postgresql+psycopg")
