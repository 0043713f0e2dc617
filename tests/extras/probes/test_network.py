"""Where a probe may connect. Every address that is dialled here is a server of ours on loopback."""

import asyncio
import ipaddress
from contextlib import aclosing

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from tests.extras.probes.servers import LONG_TIMEOUT, HttpServer, over_http, redirect, serving
from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
from tooltrace_pytest.extras.probes.mcp.protocol import STATELESS
from tooltrace_pytest.extras.probes.network import OriginClient, PrivateAddress, Unreachable, is_public


def test_a_redirect_is_guarded_and_carries_no_credentials():
    server, secret = HttpServer(), {"Authorization": "Bearer for-the-first"}

    async def run():
        async with serving(server) as second, serving(redirect(second)) as first:
            async with aclosing(OriginClient(first, secret)) as site:
                with pytest.raises(PrivateAddress):
                    await site.request("POST", first, {}, b"{}").__aenter__()
                with pytest.raises(Unreachable, match="private address"):
                    await site.fetch(first, LONG_TIMEOUT)
            assert server.seen == []
            async with (
                aclosing(OriginClient(first, secret, allow_private=True)) as site,
                site.request("POST", first, {}, b"{}"),
            ):
                assert ["Authorization" in headers for headers, _ in server.seen] == [False]

    asyncio.run(run())


def test_a_redirect_within_the_server_keeps_its_credentials_and_no_report_shows_them():
    server = HttpServer()

    async def moved(request):
        if request.path == "/mcp":
            return await redirect("/mcp/")(request)
        if b"prompts/get" in await request.read():
            return web.json_response({"jsonrpc": "2.0", "error": {"code": 1, "message": request.headers["X-Key"]}})
        return await server(request)

    report = over_http(check_conformance, moved, STATELESS, headers={"X-Key": "open sesame-123"})
    assert {headers["X-Key"] for headers, _ in server.seen} == {"open sesame-123"}
    assert ("[REDACTED]" in report.model_dump_json(), "sesame" in report.model_dump_json()) == (True, False)


def test_addresses_are_classified():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.100"
    private += " :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::10.0.0.1 64:ff9b:1::1 2001::1"
    assert [each for each in private.split() if is_public(each)] == []
    assert [is_public(each) for each in ("1.2.3.4", "172.32.0.1", "2600::1")] == [True] * 3


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address):
    wrapped = [
        f"::ffff:{address}",
        f"64:ff9b::{address}",
        str(ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)),
    ]
    assert {is_public(each) for each in wrapped} == {is_public(str(address))}
