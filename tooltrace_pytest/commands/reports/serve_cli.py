"""The command that shows results in a browser."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.commands.wrapper import command, show


@command("serve --dir tooltrace-results")
@click.option("--dir", "source", type=Path, default=RESULTS_FOLDER, show_default=True, help="Or an HTML report.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--labels", type=Path, metavar="FILE", help="Label the sample that `calibrate` wrote to this file.")
def serve(source: Path, host: str, port: int, labels: Path | None) -> NoReturn:
    """Show a results folder in a browser, a running sweep included."""
    from tooltrace_pytest.reports.viewer.serving import serve_forever

    as_json = click.get_current_context().params["as_json"]
    with suppress(KeyboardInterrupt):
        serve_forever(source, host, port, lambda serving: show(serving, as_json), labels)
    sys.exit(0)


COMMANDS = [serve]
