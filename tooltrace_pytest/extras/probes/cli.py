"""Commands that check the MCP servers and A2A cards that an agent depends on."""

import math
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click

from tooltrace_pytest.api.errors import missing_extra
from tooltrace_pytest.commands.options import markdown_option, together
from tooltrace_pytest.commands.wrapper import AnyAnswer, command
from tooltrace_pytest.extras.probes.mcp.protocol import REVISIONS


def _refuse_nan(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if math.isnan(value):  # It is outside no range.
        raise click.BadParameter("nan is not a number.")
    return value


_connection_options = together(
    click.option("--header-env", multiple=True, metavar="HEADER=VAR", help="Send this variable as a header."),
    click.option("--allow-private", is_flag=True, help="Reach private addresses that you did not name yourself."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 3600, min_open=True),
        callback=_refuse_nan,
        default=15,
        metavar="SECONDS",
        help="The longest wait for one answer. [default: 15]",
    ),
)
_server_options = together(
    click.option("--url", metavar="URL", help="A server over Streamable HTTP, in place of a command."),
    _connection_options,
    click.argument("command", nargs=-1, metavar="[-- COMMAND...]"),
)


def _run(work: Coroutine[Any, Any, AnyAnswer]) -> AnyAnswer:
    import asyncio

    async def until_terminated() -> AnyAnswer:
        task = asyncio.create_task(work)
        # So that a cancelled CI job ends the servers too, as Ctrl-C does.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return asyncio.run(until_terminated())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


@command("mcp-conformance -- python server.py")
@_server_options
@click.option("--call", multiple=True, metavar="TOOL=JSON", help="Allow calls of this tool, with these arguments.")
@click.option("--revision", type=click.Choice(REVISIONS), help="Check only this. [default: each era's newest]")
def mcp_conformance(revision: str | None, **server: Any) -> AnyAnswer:
    """Check an MCP server against the protocol.

    Exits 5 on a required failure, and not on a recommended one. With no server, checks the bundled fixture.
    """
    from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
    from tooltrace_pytest.extras.probes.mcp.target import target_from_flags

    return _run(check_conformance(target_from_flags(**server), revision))


@command("mcp-versions --url http://localhost:8000/mcp")
@_server_options
@markdown_option
def mcp_versions(markdown: bool, **server: Any) -> AnyAnswer:
    """See which protocol revisions an MCP server accepts.

    Exits 5 if it agrees to a version that cannot exist, or if that could not be checked.
    """
    from tooltrace_pytest.extras.probes.mcp.target import target_from_flags
    from tooltrace_pytest.extras.probes.mcp.versions import check_versions

    return _run(check_versions(target_from_flags(**server), markdown))


@command("mcp-fuzz -- python server.py")
@_server_options
@markdown_option
def mcp_fuzz(markdown: bool, **server: Any) -> AnyAnswer:
    """Send malformed JSON-RPC to an MCP server of yours.

    Exits 5 if it accepts a must_reject case, crashes or hangs, or if no case could be sent.
    """
    from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
    from tooltrace_pytest.extras.probes.mcp.target import target_from_flags

    return _run(fuzz(target_from_flags(**server), markdown))


@command("mcp-scan --from .mcp.json")
@click.option(
    "--from", "source", type=Path, metavar="FILE", help="A config file with mcpServers. Its commands are run."
)
@click.option("--registry", metavar="URL", help="A registry's list of servers. Only its URLs are used.")
@click.option("--limit", type=click.IntRange(1), default=200, metavar="N", help="Registry entries. [default: 200]")
@click.option("--concurrency", type=click.IntRange(1, 64), default=4, metavar="N", help="Servers at once. [default: 4]")
@_connection_options
@markdown_option
def mcp_scan(**options: Any) -> AnyAnswer:
    """Score many MCP servers of yours, worst first.

    Runs the other three probes on each. Exits 5 if one fails or cannot be reached, or if none was checked.
    """
    from tooltrace_pytest.extras.probes.mcp.scan import scan

    return _run(scan(**options))


@command("a2a-card agent-card.json --key-env key-1=CARD_KEY")
@click.argument("source", metavar="CARD")
@click.option("--key-env", multiple=True, metavar="KID=ENV_VAR", help="A variable that holds a PEM, JWK or secret.")
@click.option("--key-file", multiple=True, metavar="KID=FILE", help="A file that holds one.")
@click.option("--key", multiple=True, metavar="KID=SECRET", help="The key itself. Prefer --key-env.")
@click.option("--allow-private", is_flag=True, help="Follow a redirect to a private address.")
def a2a_card(**options: Any) -> AnyAnswer:
    """Check an A2A Agent Card, and what its signature proves.

    CARD is a file or a URL. Exits 5 on a required failure, on a signature that fails, and if you give a key that
    verifies nothing.
    """
    if options["key"]:
        warning = "--key shows the secret to other processes and to your shell's history; prefer --key-env"
        click.echo(f"tooltrace: {warning}", err=True)
    try:
        from tooltrace_pytest.extras.probes.a2a.card import check_card
    except ModuleNotFoundError:
        raise missing_extra("a2a-card", "joserfc rfc8785") from None

    return _run(check_card(**options))


COMMANDS = [mcp_conformance, mcp_versions, mcp_fuzz, mcp_scan, a2a_card]
