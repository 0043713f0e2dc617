"""`tooltrace server` and `tooltrace server-admin`."""

import logging
import signal
import socket
from contextlib import AbstractContextManager, closing
from pathlib import Path

import uvicorn
from pydantic import BaseModel, ValidationError

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.server.accounts import MadeAdmin, make_admin
from tooltrace_pytest.extras.server.config import DEFAULT_FILE, Config, make_data_folder, read_config
from tooltrace_pytest.extras.server.database import Database, open_database
from tooltrace_pytest.extras.server.history import index_older_sweeps
from tooltrace_pytest.extras.server.name_rules import Name, UserName, validation_message
from tooltrace_pytest.extras.server.services import Services
from tooltrace_pytest.extras.server.subprocesses import read_catalogue
from tooltrace_pytest.results.bundles.locks import sole_holder

_GRACE_SECONDS = 10
_log = logging.getLogger(__name__)


class Stopped(Answer):
    url: str

    def lines(self) -> list[str]:
        return []


class _Admin(BaseModel):
    workspace: Name
    user: UserName


class HttpServer(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        from tooltrace_pytest.extras.server.app import create_app

        # uvicorn's access log would hold whole URLs.
        quiet = {"access_log": False, "log_config": None, "log_level": "warning", "server_header": False}
        app = create_app(services)
        # Its other parser, httptools, sets no bound on a request's headers.
        config = uvicorn.Config(app, http="h11", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS, **quiet)  # type: ignore[arg-type]
        super().__init__(config)
        self._stopping = services.stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()  # Ends the event streams, which uvicorn would wait for.
        await super().shutdown(sockets)


def serve(config_file: Path | None, host: str, port: int) -> Stopped:
    config = read_config(config_file)
    # The lock comes first, so that a newer release does not migrate the database under a running server.
    with data_folder_lock(config), closing(open_database(config)) as database, _listen(host, port) as listening:
        services = Services(config, database, read_catalogue(config))
        http_server = HttpServer(services)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger(__package__).setLevel(logging.INFO)
        # uvicorn raises the signal again once it has stopped, which must not end us before the experiments.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, http_server.handle_exit)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        for note in _new_database_notes(database, config, config_file):
            _log.info("%s", note)
        index_older_sweeps(database, services.results, lambda: http_server.should_exit)
        _log.info("serving %s from %s", url, config.data)
        with services.working():
            http_server.run([listening])
    return Stopped(url=url)


def add_admin(config_file: Path | None, workspace: str, user: str) -> MadeAdmin:
    try:
        _Admin(workspace=workspace, user=user)
    except ValidationError as failure:
        raise UsageError(f"--{validation_message(failure.errors())}") from None
    config = read_config(config_file)
    with closing(
        open_database(config, data_folder_lock(config, "; stop it, since its database must be upgraded"))
    ) as database:
        admin = make_admin(database, workspace, user)
        admin.notes[:0] = _new_database_notes(database, config, config_file)
        return admin


def _new_database_notes(database: Database, config: Config, config_file: Path | None) -> list[str]:
    """Says that the database is new, which may mean that the command was run in the wrong folder."""
    if not database.is_new:
        return []
    where = f"the one that {config.database_url_env} names" if config.database_url_env else config.data / "server.db"
    notes = [f"made a new, empty database: {where}"]
    if not (config_file or DEFAULT_FILE.exists()):
        notes.append(f"there is no {DEFAULT_FILE} here; for a server that exists, run in its folder or give --config")
    return notes


def data_folder_lock(config: Config, advice: str = "") -> AbstractContextManager[None]:
    make_data_folder(config)
    return sole_holder(config.data / "server.lock", UsageError(f"another server is using {config.data}{advice}"))


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # To the system, that would mean every interface.
        raise UsageError("--host is empty; give an address, such as 127.0.0.1")
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise UsageError(f"cannot listen on {host} port {port}: {error}") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
