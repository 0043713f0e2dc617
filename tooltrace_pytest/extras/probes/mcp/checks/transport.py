"""The rules that Streamable HTTP adds."""

import json
import re
from typing import cast

from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.checks.base import Checks, NotApplicable, NotRun, Probe, expect
from tooltrace_pytest.extras.probes.mcp.protocol import (
    FIRST_STREAMABLE_HTTP,
    HEADER_MISMATCH,
    LAST_HANDSHAKE,
    METHOD_NOT_FOUND,
    SESSION_HEADER,
    STATELESS,
    VERSION_HEADER,
)
from tooltrace_pytest.extras.probes.mcp.session import BAD_VERSION, UNKNOWN_NAME, Session, raise_if_blocked
from tooltrace_pytest.extras.probes.mcp.streamable_http import EVENTS, HttpTransport
from tooltrace_pytest.extras.probes.mcp.transport import HttpReply, ServerHung
from tooltrace_pytest.host.addresses import is_loopback
from tooltrace_pytest.models.replies import Json

CHECKS = Checks()
SENDING = "basic/transports#sending-messages-to-the-server", "basic/transports/streamable-http#sending-messages"
_SESSIONS = "basic/transports#session-management"
_STATELESS_PAGE = "basic/transports/streamable-http"
_FOREIGN_ORIGIN = "http://tooltrace-probe.invalid"


@CHECKS.add("required", *SENDING, since=FIRST_STREAMABLE_HTTP, over="http")
async def http_notification(probe: Probe) -> None:
    """A notification gets 202 with no body, or an error status."""
    session = await probe.era.session()
    message = session.notification("notifications/cancelled", requestId=UNKNOWN_NAME)
    http = cast("HttpReply", await session.transport.send(json.dumps(message).encode(), session.headers(message), None))
    got = f"HTTP {http.status}" + " with a body" * http.has_body
    expect(http.status >= 400 or (http.status == 202 and not http.has_body), f"a notification got {got}")


@CHECKS.add(
    "required",
    "basic/transports#security-warning",
    f"{_STATELESS_PAGE}#security-&-endpoint",
    since=FIRST_STREAMABLE_HTTP,
    over="http",
)
async def http_origin(probe: Probe) -> None:
    """A foreign Origin is refused, since 2025-11-25 with 403."""
    session = await probe.era.session()
    reply = await session.ask(
        session.message(session.harmless_method), {"Origin": _FOREIGN_ORIGIN}, allow_auth_error=True
    )
    is_served = int(reply.status or 0) < 400
    if is_served and not (session.target.url and is_loopback(session.target.url.host)):
        raise NotRun("it serves a foreign Origin, which a hosted server may do by choice")
    expect(not is_served, f"it served a request from {_FOREIGN_ORIGIN}")
    expect(reply.status == 403 or session.revision < "2025-11-25", f"a foreign Origin got HTTP {reply.status}")


@CHECKS.add(
    "required", "basic/transports#protocol-version-header", since="2025-06-18", until=LAST_HANDSHAKE, over="http"
)
async def http_version_header(probe: Probe) -> None:
    """An unsupported MCP-Protocol-Version gets 400."""
    session = await probe.era.session()
    reply = await session.ask(session.message("ping"), {VERSION_HEADER: BAD_VERSION})
    expect(reply.status == 400, f"{BAD_VERSION} got {reply}")


@CHECKS.add("required", f"{_STATELESS_PAGE}#server-validation", since=STATELESS, over="http")
async def http_header_mismatch(probe: Probe) -> None:
    """A header that is missing, or differs from the body, gets 400 and error -32020."""
    session = await probe.era.session()
    cases: list[tuple[str, Json, str, str | None]] = [
        ("server/discover", {}, "Mcp-Method", "tools/list"),
        ("server/discover", {}, "Mcp-Method", None),
    ]
    if probe.declares("tools"):
        cases.append(("tools/call", {"name": UNKNOWN_NAME, "arguments": {}}, "Mcp-Name", f"{UNKNOWN_NAME}-either"))
    for method, params, header, value in cases:
        reply = await session.ask(session.message(method, **params), {header: value})
        expect(reply.is_error(HEADER_MISMATCH, 400), f"a {'wrong' if value else 'missing'} {header} got {reply}")
    # Both errors are due here, and the specification puts neither first.
    reply = await session.ask(session.message("server/discover"), {VERSION_HEADER: BAD_VERSION})
    expect(reply.status == 400, f"a wrong {VERSION_HEADER} got {reply}")


@CHECKS.add("required", f"{_STATELESS_PAGE}#protocol-version-header", since=STATELESS, over="http")
async def http_unknown_method(probe: Probe) -> None:
    """A method that does not exist gets 404 and error -32601."""
    reply = await probe.request(UNKNOWN_NAME)
    expect(reply.is_error(METHOD_NOT_FOUND, 404), f"an unknown method got {reply}")


@CHECKS.add(
    "required",
    "basic/transports#listening-for-messages-from-the-server",
    since=FIRST_STREAMABLE_HTTP,
    until=LAST_HANDSHAKE,
    over="http",
)
async def http_get(probe: Probe) -> None:
    """A GET opens an event stream, or gets 405."""
    session = await probe.era.session()
    try:
        http = await _request_without_body(session, "GET")
    except ServerHung:
        raise NotRun("no headers came, as happens with a stream that has nothing to say") from None
    is_stream = http.status == 200 and http.content_type == EVENTS
    expect(is_stream or http.status == 405, f"a GET got HTTP {http.status} with {quoted(http.content_type)}")


@CHECKS.add("required", _SESSIONS, since=FIRST_STREAMABLE_HTTP, until=LAST_HANDSHAKE, over="http")
async def http_session_id(probe: Probe) -> None:
    """A session id holds only visible ASCII."""
    session = await _session_with_id(probe)
    expect(re.fullmatch("[!-~]+", str(session.session_id)), "the session id holds other characters")


@CHECKS.add("recommended", _SESSIONS, since=FIRST_STREAMABLE_HTTP, until=LAST_HANDSHAKE, over="http")
async def http_session_missing(probe: Probe) -> None:
    """A server that requires a session id answers a request without one with 400."""
    session = await _session_with_id(probe)
    reply = await session.ask(session.message("ping"), {SESSION_HEADER: None})
    if reply.succeeded:
        raise NotApplicable("it does not require its session id")
    expect(reply.status == 400, f"a request without the id got {reply}")


@CHECKS.add("required", _SESSIONS, since=FIRST_STREAMABLE_HTTP, until=LAST_HANDSHAKE, over="http")
async def http_session_ended(probe: Probe) -> None:
    """A request in a session that has ended gets 404."""
    session = await _session_with_id(probe)
    if (status := (await _request_without_body(session, "DELETE")).status) >= 300:
        raise NotRun(f"the session could not be ended: DELETE got HTTP {status}")
    reply = await session.request("ping")
    await probe.era.aclose()
    expect(reply.status == 404, f"after DELETE, a request got {reply}")


async def _session_with_id(probe: Probe) -> Session:
    session = await probe.era.session()
    if session.session_id is None:
        raise NotApplicable("it keeps no sessions")
    return session


async def _request_without_body(session: Session, method: str) -> HttpReply:
    http = await cast("HttpTransport", session.transport).request_without_body(method, session.headers({}))
    raise_if_blocked(http.status)
    return http
