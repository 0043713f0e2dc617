"""The one loopback server that all trials in flight share. A request's token says whose it is."""

import asyncio
import contextvars
import hashlib
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aiohttp import web

from tooltrace_pytest.api.errors import MissingKey, SandboxError, ToolTraceError, TrialOver
from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.models.forwarding import Upstream
from tooltrace_pytest.models.side_routes import ONE_MODEL
from tooltrace_pytest.trial.steps import Ending

if TYPE_CHECKING:
    from tooltrace_pytest.trial.live_trial import LiveTrial

MAX_REQUEST_BYTES = 32 * 2**20
_UNSERVED = "unserved_route"
_BACKLOG = 4096
_GOODBYE_SECONDS = 0.05

Route = Callable[[web.Request], Awaitable[web.Response]]


@dataclass(slots=True)
class Guest:
    trial: "LiveTrial"
    routes: dict[str, Route]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    """The agent's, so that its requests run on its clock and print to its output."""

    async def answer(self, request: web.Request) -> web.Response:
        is_of_a_model = request.path.startswith(ONE_MODEL.removesuffix("*"))
        if (route := self.routes.get(ONE_MODEL if is_of_a_model else request.path)) is None:
            if request.path.startswith("/v1/") and _UNSERVED not in self.trial.recorder.anomalies:
                self.trial.recorder.flag(_UNSERVED, f"the gateway does not serve {clip(request.path, 200)}")
            return refusal(404, f"this trial's bridge serves only {', '.join(self.routes)}")
        # A task of its own, which the trial's end cancels and a client's hanging up does not.
        work = asyncio.create_task(self._follow(route, request), context=self.context.copy())
        self.trial.steps.cancel_at_end(work)
        await asyncio.wait([work])
        return _trial_over() if work.cancelled() else work.result()

    async def _follow(self, route: Route, request: web.Request) -> web.Response:
        try:
            self.trial.steps.refuse_if_over()
            return await route(request)
        except web.HTTPRequestEntityTooLarge:
            return refusal(413, f"a request may hold {MAX_REQUEST_BYTES:,} bytes at most")
        except (ConnectionError, web.RequestPayloadError):
            return refusal(400, "the request's body is broken")
        except TrialOver:
            pass
        except Exception as error:  # Ended here, so that the agent's crash does not take the blame.
            fault = error if isinstance(error, ToolTraceError) else SandboxError(f"the bridge broke: {error!r}")
            self.trial.steps.conclude(Ending("error", error=fault))
        return _trial_over()


class Listener:
    """Listens from the first trial that needs it until the last one in flight has ended."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.port: int = self._socket.getsockname()[1]
        self._guests: dict[bytes, Guest] = {}
        self._upstreams: dict[str, Upstream] = {}
        # Connections inherit this context, which must not be that of the trial that came first.
        self._started = loop.create_task(self._start(), context=contextvars.Context())

    def admit(self, guest: Guest) -> str:
        token = f"sk-tooltrace-{secrets.token_hex(24)}"  # Shaped like a key, so that it is redacted like one.
        self._guests[_digest(token)] = guest
        return token

    def upstream(self, config: Mapping[str, Any], *, live: bool, may_lack_key: bool) -> Upstream:
        """Trials of one model share its connections, and what is learnt of its rate limit."""
        if (key := repr(config)) not in self._upstreams:
            upstream = Upstream(config)
            if live:
                with suppress(*[MissingKey] * may_lack_key):
                    upstream.check_ready()
            self._upstreams[key] = upstream
        return self._upstreams[key]

    async def dismiss(self, token: str) -> None:
        del self._guests[_digest(token)]
        if not self._guests:
            del _listeners[self._loop]
            await (await self._started).cleanup()
            for upstream in self._upstreams.values():
                await upstream.aclose()

    async def _start(self) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_GOODBYE_SECONDS)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=_BACKLOG).start()
        return runner

    async def _handle(self, request: web.Request) -> web.Response:
        if "Origin" in request.headers:
            return refusal(403, "web pages may not use the bridge")
        bearer = request.headers.get("Authorization", "").partition(" ")[2].strip()
        for token in (bearer, request.headers.get("x-api-key", "")):
            if guest := self._guests.get(_digest(token)):
                return await guest.answer(request)
        return refusal(401, "send the token of a running trial's bridge as the API key or bearer token")


_listeners: dict[asyncio.AbstractEventLoop, Listener] = {}


def listener_of(loop: asyncio.AbstractEventLoop) -> Listener:
    if loop not in _listeners:
        _listeners[loop] = Listener(loop)
    return _listeners[loop]


async def read_json(request: web.Request) -> Any:
    """Raises `ValueError`."""
    try:
        return STRICT_JSON.decode((await request.read()).decode("utf-8-sig"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def refusal(status: int, message: str, code: str | None = None) -> web.Response:
    """An error that both makers' SDKs can read, and do not retry."""
    error = {"type": "invalid_request_error", "message": message, "code": code}
    return web.json_response({"type": "error", "error": error}, status=status, headers={"x-should-retry": "false"})


def _trial_over() -> web.Response:
    return refusal(410, "the trial is over")


def _digest(token: str) -> bytes:
    """Tokens are looked up by hash, so that the time taken tells nothing about them."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
