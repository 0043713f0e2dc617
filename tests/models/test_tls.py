"""Servers whose certificates come from a private authority."""

import asyncio
import shutil
import ssl
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.models.support import FINISH, run_together
from tests.scripted_server import ScriptedServer

VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem"


@pytest.fixture
def server(certificate, monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with ScriptedServer([FINISH], ssl_context=context) as server:
        yield server


def answer_from(server):
    return run_together({"base_url": server.url, "backoff_seconds": 0.001}, 1, 1)[0].answer


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_named_authority_is_trusted(server, certificate, monkeypatch, variable):
    monkeypatch.setenv(variable, str(certificate))
    assert answer_from(server) == "Done."


def test_an_unknown_authority_is_fatal(server):
    failure = answer_from(server)
    assert failure.fatal
    assert "set SSL_CERT_FILE" in str(failure)


def test_a_missing_bundle_matters_only_for_https(server, monkeypatch, tmp_path):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    assert "cannot load certificates from REQUESTS_CA_BUNDLE" in str(answer_from(server))
    with ScriptedServer([FINISH]) as plain:
        assert answer_from(plain) == "Done."


@contextmanager
def tunnel_to(server, status=200, context=None):
    """A proxy that leads only to the server. Yields its port, and the heads of the requests that it got."""
    heads = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 %d Said\r\n\r\n" % status)
        await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer))

    start = asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    proxy = asyncio.run_coroutine_threadsafe(start, server._loop).result()
    try:
        yield proxy.sockets[0].getsockname()[1], heads
    finally:
        server._loop.call_soon_threadsafe(proxy.close)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_tunnels_and_each_side_sees_only_its_own_login(server, certificate, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with tunnel_to(server, context=server._ssl_context if scheme == "https" else None) as (port, heads):
        monkeypatch.setenv("https_proxy", f"{scheme}://me:p%40ss@127.0.0.1:{port}")
        trials = run_together({"base_url": server.url.replace("//", "//you:word@")}, 2, 1)
    assert [trial.answer for trial in trials] == ["Done."] * 2
    address = f"127.0.0.1:{server.port}"
    assert heads == [
        f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\nProxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n"
    ]
    assert server.targets == ["/v1/chat/completions"] * 2
    assert all("Authorization" in each and "Proxy-Authorization" not in each for each in server.headers)


@pytest.mark.parametrize(("status", "message"), [(407, "the proxy answered 407"), (200, "set SSL_CERT_FILE")])
def test_a_refused_tunnel_or_an_unknown_authority_behind_it_is_fatal(server, monkeypatch, status, message):
    with tunnel_to(server, status) as (port, _):
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{port}")
        failure = answer_from(server)
    assert (failure.fatal, server.requests) == (True, [])
    assert message in str(failure)


def test_a_certificate_for_another_name_is_refused(server, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    [trial] = run_together({"base_url": server.url.replace("127.0.0.1", "localhost"), "backoff_seconds": 0.001}, 1, 1)
    assert "mismatch" in str(trial.answer)
