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
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.extras.server.accounts import Issued, make_admin
from tooltrace_pytest.extras.server.config import Config, make_data_folder, read_config
from tooltrace_pytest.extras.server.database import open_database
from tooltrace_pytest.extras.server.schemas import Name, UserName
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
    with sole_server(config), closing(open_database(config)) as database, _listen(host, port) as listening:
        services = Services(config, database, read_catalogue(config))
        http_server = HttpServer(services)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger(__package__).setLevel(logging.INFO)
        # uvicorn raises the signal again once it has stopped, which must not end us before the experiments.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, http_server.handle_exit)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        _log.info("serving %s from %s", url, config.data)
        with services.working():
            http_server.run([listening])
    return Stopped(url=url)


def add_admin(config_file: Path | None, workspace: str, user: str) -> Issued:
    try:
        _Admin(workspace=workspace, user=user)
    except ValidationError as failure:
        raise UsageError(f"--{first_problem(failure.errors())}") from None
    with closing(open_database(read_config(config_file))) as database:
        return make_admin(database, workspace, user)


def sole_server(config: Config) -> AbstractContextManager[None]:
    make_data_folder(config)
    return sole_holder(config.data / "server.lock", UsageError(f"another server is using {config.data}"))


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # To the system, that would mean every interface.
        raise UsageError("--host is empty; give an address, such as 127.0.0.1")
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise UsageError(f"cannot listen on {host} port {port}: {error}") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
