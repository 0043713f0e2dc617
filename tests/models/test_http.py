"""The HTTP under a model call: framing, kept connections, deadlines and proxies."""

import asyncio
import gzip
import socket
from contextlib import asynccontextmanager, suppress

import pytest

from tooltrace_pytest.models import http_pool, transport
from tooltrace_pytest.models.endpoint import Endpoint
from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure
from tooltrace_pytest.models.openai_stream import ChatAssembler

BODY = b'{"a": "\xc3\xa9"}'
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE, HANG = "close", "hang"


def sized(body=BODY, headers=b""):
    return OK + headers + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


@asynccontextmanager
async def serving(*replies, host="127.0.0.1", path="/chat", headers=None, timeout=30, **options):
    """Each reply is a list of bytes to send, seconds to pause, or `CLOSE`. The last one repeats."""
    connections, heads = [], []

    async def serve(reader, writer):
        connections.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                await reader.readexactly(2 * heads[-1].startswith("POST"))
                for piece in replies[: len(heads)][-1]:
                    if piece == CLOSE:
                        writer.close()
                    elif piece == HANG:
                        await reader.read()
                    else:
                        writer.write(piece) if isinstance(piece, bytes) else await asyncio.sleep(piece)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        endpoint = Endpoint(f"http://{host}:{server.sockets[0].getsockname()[1]}", path, headers or {})
        client = transport.Transport(endpoint, ChatAssembler, timeout=timeout, stream=False, **options)
        client.connections, client.heads = connections, heads
        try:
            yield client
        finally:
            await client.close()


def exchange(*replies, requests=1, pause=0, **options):
    """Each request's body or failure, and the transport."""

    async def run():
        async with serving(*replies, **options) as client:
            answers = []
            for _ in range(requests):
                try:
                    answers.append((await client.post(b"{}")).body)
                except Failure as failure:
                    answers.append(failure)
                await asyncio.sleep(pause)
            return answers, client

    return asyncio.run(run())


WHOLE = {
    "sized": ([sized()], 1),
    "byte by byte": ([each for byte in sized() for each in (bytes([byte]), 0)], 1),
    "chunked, with a trailer": ([CHUNKED + b"8 \r\n%b\r\n3;x=y\r\n%b\r\n0\r\nA: b\r\n\r\n" % (BODY[:8], BODY[8:])], 1),
    "after early hints": ([b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n", 0.01, sized()], 1),
    "bare line feeds": ([sized().replace(b"\r\n", b"\n")], 1),
    "gzip": ([sized(gzip.compress(BODY), b"Content-Encoding: GZIP\r\n")], 1),
    "to the end of the connection": ([b"HTTP/1.0 200 OK\r\n\r\n", BODY[:4], 0.01, BODY[4:], CLOSE], 2),
    "told to close": ([sized(headers=b"Connection: close\r\n"), HANG], 2),
    "closed while idle": ([sized(), CLOSE], 2),
    "followed by a second reply": ([sized() + sized(b'{"b": 1}')], 2),
    "followed by one while idle": ([sized(), 0.001, sized(b'{"b": 1}')], 2),
}


@pytest.mark.parametrize(("reply", "connections"), WHOLE.values(), ids=WHOLE)
def test_a_reply_is_read_whole_and_only_a_clean_connection_is_kept(reply, connections):
    answers, client = exchange(reply, requests=2, pause=0.05)
    assert (answers, len(client.connections)) == ([{"a": "é"}] * 2, connections)


BROKEN = {
    "no reply": ([CLOSE], "the connection broke"),
    "short of its length": ([sized(BODY + b" ")[:-1], CLOSE], "not whole"),
    "no last chunk": ([CHUNKED + b"b\r\n%b\r\n" % BODY, CLOSE], "not whole"),
    "another protocol": ([b"SSH-2.0-OpenSSH\r\n"], "not HTTP"),
    "an upgrade": ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"], "not HTTP"),
    "endless headers": ([OK, b"A: " + b"b" * 2**21], "headers are longer"),
    "not gzip": ([sized(headers=b"Content-Encoding: gzip\r\n")], "not packed"),
}


@pytest.mark.parametrize(("reply", "evidence"), BROKEN.values(), ids=BROKEN)
def test_a_broken_reply_can_be_retried(reply, evidence):
    (failure, answer), _ = exchange(reply, [sized()], requests=2)
    assert (failure.kind, answer) == (Kind.TRANSIENT, {"a": "é"})
    assert evidence in failure.evidence


def test_the_size_limit_holds_for_the_unpacked_reply(monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1000)
    [failure], _ = exchange([sized(gzip.compress(BODY + b" " * 1000), b"Content-Encoding: gzip\r\n")])
    assert "larger than 1,000 bytes" in failure.evidence


def test_each_request_on_a_connection_has_its_own_deadline():
    answers, client = exchange([0.6, sized()], [0.6, sized()], [sized()[:-1], HANG], requests=3, timeout=1)
    assert (answers[:2], len(client.connections)) == ([{"a": "é"}] * 2, 1)
    assert (answers[2].evidence, answers[2].billed) == ("no answer within 1 s ('timeout_seconds')", True)


def test_a_cancelled_request_leaves_its_reply_to_no_other():
    async def run():
        async with serving([0.1, sized(b'{"late": 1}')], [sized()]) as client:
            first = asyncio.create_task(client.post(b"{}"))
            while not client.heads:
                await asyncio.sleep(0.001)
            first.cancel()
            await asyncio.wait([first])
            return (await client.post(b"{}")).body

    assert asyncio.run(run()) == {"a": "é"}


def test_a_connection_that_was_long_idle_is_not_used(monkeypatch):
    monkeypatch.setattr(http_pool, "_IDLE_SECONDS", 0.01)
    assert len(exchange([sized()], requests=2, pause=0.02)[1].connections) == 2


def test_connections_share_one_look_up_and_try_each_address(monkeypatch):
    real, names = socket.getaddrinfo, []

    def look_up(host, port, family=0, type=0, proto=0, flags=0):
        if host != "models.test":
            return real(host, port, family, type, proto, flags)
        if flags & socket.AI_NUMERICHOST:
            raise socket.gaierror
        names.append(host)
        return real(*refusing.getsockname(), type=type) + real("127.0.0.1", port, type=type)

    async def run():
        async with serving([sized()], host="models.test") as client:
            await asyncio.gather(*(client.post(b"{}") for _ in range(5)))
            return client

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        client = asyncio.run(run())
    assert (names, len(client.heads)) == (["models.test"], 5)
    assert "\r\nHost: models.test:" in client.heads[0]


def test_the_target_is_encoded_and_a_header_is_sent_once():
    _, client = exchange([sized()], path="/a/../é b?q=1 2", headers={"user-agent": "mine"}, method="GET")
    first, *headers = client.heads[0].lower().split("\r\n")
    assert first == "get /%c3%a9%20b?q=1+2 http/1.1"
    assert [each for each in headers if each.startswith(("user-agent", "content-length"))] == ["user-agent: mine"]


def test_a_header_with_a_line_break_is_never_sent():
    with pytest.raises(ValueError, match="line break"):
        exchange([sized()], headers={"a": "b\r\nc: d"})
