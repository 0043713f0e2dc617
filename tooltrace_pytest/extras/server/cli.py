"""The team server's commands."""

from importlib.util import find_spec
from pathlib import Path

import click

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import missing_extra
from tooltrace_pytest.commands.options import EXISTING_FOLDER
from tooltrace_pytest.commands.wrapper import AnyAnswer, command

_config = click.option("--config", type=Path, metavar="FILE", help="The config. [default: tooltrace-server.toml]")


def _require_extra() -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "sqlalchemy", "alembic", "prometheus_client"))):
        raise missing_extra("the server", "fastapi uvicorn sqlalchemy alembic prometheus-client")


@command("server --port 8737")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. [default: 127.0.0.1]")
@click.option("--port", default=8737, type=click.IntRange(0, 65535), metavar="N", help="0 picks one. [default: 8737]")
@_config
def server(host: str, port: int, config: Path | None) -> AnyAnswer:
    """Serve a team's experiments, sweeps and baselines."""
    _require_extra()
    from tooltrace_pytest.extras.server.server_commands import serve

    return serve(config, host, port)


@command("server-admin --workspace support --user root")
@click.option("--workspace", default="default", metavar="NAME", help="Made if it is new. [default: default]")
@click.option("--user", default="admin", metavar="NAME", help="The admin's name. [default: admin]")
@_config
def server_admin(workspace: str, user: str, config: Path | None) -> AnyAnswer:
    """Make a workspace's admin, and print its token once.

    For a user who exists, the new token replaces the old.
    """
    _require_extra()
    from tooltrace_pytest.extras.server.server_commands import add_admin

    return add_admin(config, workspace, user)


@command("upload tooltrace-results --label main")
@click.argument("folder", default=RESULTS_FOLDER, type=EXISTING_FOLDER)
@click.option("--sweep", metavar="ID", help="Which sweep in the folder. [default: the latest]")
@click.option("--label", metavar="NAME", help="Its series in the history, such as a branch. [default: uploaded]")
@click.option("--commit", metavar="HASH", help="The commit that it ran. [default: the one in its plan]")
def upload(folder: Path, sweep: str | None, label: str | None, commit: str | None) -> AnyAnswer:
    """Send a sweep to the team server, and print its link.

    The server's address is in TOOLTRACE_SERVER, and a token in TOOLTRACE_SERVER_TOKEN.
    """
    from tooltrace_pytest.extras.server.client_commands import upload

    return upload(folder, sweep, label, commit)


@command("publish main")
@click.argument("name", default="main")
@click.option("--from", "source", metavar="SOURCE", help="A baseline's name or file. [default: NAME]")
def publish(name: str, source: str | None) -> AnyAnswer:
    """Send a baseline to the team server, and print its address.

    Its recorded replies go with it. The server's address is in TOOLTRACE_SERVER, and a token in TOOLTRACE_SERVER_TOKEN.
    """
    from tooltrace_pytest.extras.server.client_commands import publish

    return publish(name, source)


COMMANDS = [server, server_admin, upload, publish]
