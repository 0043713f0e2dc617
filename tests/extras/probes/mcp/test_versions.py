import pytest
from aiohttp import web

from tests.extras.probes.servers import LONG_TIMEOUT, HttpServer, command, over_http
from tests.projects import cli
from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, REVISIONS, STATELESS
from tooltrace_pytest.extras.probes.mcp.versions import check_versions
from tooltrace_pytest.extras.probes.network import Unreachable


@pytest.mark.parametrize(
    ("fault", "supported", "echoes"),
    [
        ("", REVISIONS, False),
        ("only-stateless", [STATELESS], False),
        ("only-2025-03-26", ["2025-03-26"], False),
        ("version-negotiation", [STATELESS], True),
        ("echoes-statelessly", HANDSHAKES, True),
    ],
)
def test_only_an_echo_is_a_finding(fault, supported, echoes):
    report = over_http(check_versions, fault)
    assert (report.supported, report.echoes, report.exit_code()) == (list(supported), echoes, 5 * echoes)


def test_the_command_exposes_an_echo():
    done = cli("mcp-versions", "--markdown", "--timeout", LONG_TIMEOUT, "--", *command("version-negotiation"))
    assert done.code == 5
    assert "| 1999-01-01 | initialize | echoed | 1999-01-01 |" in done.out
    assert "| 2024-11-05 | initialize | unproven | 2024-11-05 |" in done.out
    assert "basic/lifecycle#version-negotiation" in done.out


def test_an_unanswered_test_of_echoing_is_not_a_pass():
    server = HttpServer("version-negotiation")

    async def limited(request):
        return web.Response(status=429) if b"1999" in await request.read() else await server(request)

    report = over_http(check_versions, limited)
    assert (report.echoes, report.exit_code()) == (None, 5)


@pytest.mark.parametrize("probe", [check_versions, fuzz])
def test_what_is_no_mcp_server_is_not_a_pass(probe):
    async def page(request):
        return web.Response(text="<html>")

    with pytest.raises(Unreachable, match="HTTP 200 with no JSON-RPC response"):
        over_http(probe, page)
