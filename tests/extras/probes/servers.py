"""The faulty server over both transports, and other servers on loopback."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.extras.probes.faulty import META, STATELESS, Faulty, bundled
from tooltrace_pytest.extras.probes.mcp.target import Target

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[2] / "docs/examples/mcp-server"
LONG_TIMEOUT = 120
ALLOWED = {"add": {"a": 1, "b": 2}}


def command(fault=""):
    return [sys.executable, "-I", "-S", str(HERE / "faulty.py"), fault]


def over_stdio(probe, fault="", *arguments, **settings):
    return asyncio.run(
        probe(Target(command(fault), **{"calls": ALLOWED, "timeout": LONG_TIMEOUT, **settings}), *arguments)
    )


def over_http(probe, handler, *arguments, **settings):
    async def run():
        async with serving(HttpServer(handler) if isinstance(handler, str) else handler) as url:
            return await probe(Target(url=url, **{"calls": ALLOWED, "timeout": LONG_TIMEOUT, **settings}), *arguments)

    return asyncio.run(run())


def checks_with(status, report):
    return {each.check for each in report.findings if each.status == status}


@asynccontextmanager
async def serving(handler):
    async def handle(request):
        return await handler(request)

    async with RawTestServer(handle, host="127.0.0.1") as server:
        yield server.make_url("/mcp")


def redirect(url):
    async def serve(request):
        return web.Response(status=307, headers={"Location": str(url)})

    return serve


class HttpServer:
    """Streamable HTTP in both eras. It keeps the headers and the body of each request."""

    def __init__(self, fault="", *, streams=False):
        self.fault = fault
        self.streams = streams
        self.seen = []
        self.sessions = {}
        self.stateless = Faulty(fault)

    async def __call__(self, request):
        body, message = await request.read(), {}
        with suppress(ValueError, RecursionError):
            message = parsed if isinstance(parsed := json.loads(body), dict) else {}
        self.seen.append((request.headers, message))
        if "Origin" in request.headers and self.fault != "http-origin":
            return web.Response(status=400 if self.fault == "http-origin:status" else 403)
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        if "_meta" in params or request.headers.get("MCP-Protocol-Version") == STATELESS:
            return self.serve_statelessly(request.headers, body, message, params)
        if message.get("method") == "initialize":
            name = f"{'a b' if self.fault == 'http-session-id' else 's'}{len(self.seen)}"
            self.sessions[name] = Faulty(self.fault)
            return self.respond(self.sessions[name].handle_line(body), headers={"Mcp-Session-Id": name})
        return self.serve_session(request, body)

    def serve_session(self, request, body):
        name = request.headers.get("Mcp-Session-Id")
        is_known = request.headers.get("MCP-Protocol-Version") in bundled["HANDSHAKES"]
        if name is None:
            return web.Response(status=500 if self.fault == "http-session-missing" else 400)
        if name not in self.sessions:
            return web.Response(status=400 if self.fault == "http-session-ended" else 404)
        if request.method == "DELETE":
            del self.sessions[name]
            return web.Response(status=204)
        if request.method == "GET":
            return web.Response(status=404 if self.fault == "http-get" else 405)
        if not is_known and self.fault != "http-version-header":
            return web.Response(status=400)
        return self.respond(self.sessions[name].handle_line(body))

    def serve_statelessly(self, headers, body, message, params):
        mirrored = {
            "MCP-Protocol-Version": params.get("_meta", {}).get(f"{META}protocolVersion"),
            "Mcp-Method": message.get("method"),
            "Mcp-Name": None if self.fault == "http-header-mismatch" else params.get("name", params.get("uri")),
        }
        if any(isinstance(value, str) and headers.get(name) != value for name, value in mirrored.items()):
            error = {"code": -32020, "message": "Header mismatch"}
            return self.respond({"jsonrpc": "2.0", "id": message.get("id"), "error": error}, 400)
        reply = self.stateless.handle_line(body)
        code = (reply or {}).get("error", {}).get("code")
        return self.respond(
            reply, {None: 200, -32601: 200 if self.fault == "http-unknown-method" else 404}.get(code, 400)
        )

    def respond(self, reply, status=200, headers=None):
        if reply is None:
            return web.Response(status=204 if self.fault == "http-notification" else 202)
        text, kind = json.dumps(reply), "text/plain" if self.fault == "http-content-type" else "application/json"
        if self.streams and status == 200:
            log = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info"}})
            text, kind = f"id: 1\ndata:\n\n: waiting\r\n\r\ndata: {log}\n\ndata: {text}\n\n", "text/event-stream"
        return web.Response(text=text, status=status, content_type=kind, headers=headers)
