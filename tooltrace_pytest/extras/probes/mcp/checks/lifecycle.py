"""Opening a conversation, agreeing on a version, and the rules of JSON-RPC."""

import json

from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.checks.base import Checks, NotRun, Probe, expect, has_text
from tooltrace_pytest.extras.probes.mcp.protocol import (
    INVALID_PARAMS,
    LAST_HANDSHAKE,
    META,
    METHOD_NOT_FOUND,
    STATELESS,
    UNSUPPORTED_VERSION,
    VERSION_HEADER,
)
from tooltrace_pytest.extras.probes.mcp.session import BAD_VERSION, UNKNOWN_NAME, connect
from tooltrace_pytest.extras.probes.mcp.transport import Unanswered
from tooltrace_pytest.models.parts import object_in

CHECKS = Checks()
_ERRORS = "https://www.jsonrpc.org/specification#error_object"


@CHECKS.add("required", "basic/lifecycle#initialization", "server/discover")
async def opening(probe: Probe) -> None:
    """The server answers initialize or server/discover with its versions and capabilities."""
    result = probe.era.handshake_reply.result
    expect(isinstance(result.get("capabilities"), dict), f"capabilities is {quoted(result.get('capabilities'))}")
    if probe.era.revision == STATELESS:
        listed = result.get("supportedVersions")
        is_list = listed and isinstance(listed, list) and all(isinstance(each, str) for each in listed)
        expect(is_list, f"supportedVersions is {quoted(listed)}")
    else:
        version, identity = result.get("protocolVersion"), result.get("serverInfo")
        expect(isinstance(version, str), f"protocolVersion is {quoted(version)}")
        expect(
            has_text(identity, "name", "version"), f"serverInfo needs a name and a version, and is {quoted(identity)}"
        )


@CHECKS.add("recommended", "server/discover#discoverresult", since=STATELESS)
async def server_info(probe: Probe) -> None:
    """The discovery result's _meta gives the server's name and version."""
    identity = object_in(probe.era.handshake_reply.result, "_meta").get(f"{META}serverInfo")
    expect(has_text(identity, "name", "version"), f"{META}serverInfo is {quoted(identity)}")


@CHECKS.add("required", "basic/lifecycle#version-negotiation", until=LAST_HANDSHAKE)
async def version_negotiation(probe: Probe) -> None:
    """Asked for a version that it does not support, the server does not agree to it."""
    await probe.era.aclose()  # Two copies of a server may clash.
    async with connect(probe.era.target, BAD_VERSION, stateless=False) as session:
        reply = await session.handshake()
    expect(reply.result.get("protocolVersion") != BAD_VERSION, f"it agreed to {BAD_VERSION}, which does not exist")


@CHECKS.add("required", "basic/versioning#protocol-version-negotiation", since=STATELESS)
async def unsupported_version(probe: Probe) -> None:
    """An unknown version gets error -32022 with the supported ones, and HTTP 400."""
    session = await probe.era.session()
    message = session.message("server/discover")
    message["params"]["_meta"][f"{META}protocolVersion"] = BAD_VERSION
    reply = await session.ask(message, {VERSION_HEADER: BAD_VERSION})
    lists_them = isinstance(object_in(reply.error, "data").get("supported"), list)
    expect(reply.is_error(UNSUPPORTED_VERSION, 400) and lists_them, f"{BAD_VERSION} got {reply}")


@CHECKS.add("required", "basic#meta", since=STATELESS)
async def required_meta(probe: Probe) -> None:
    """A request whose _meta lacks a required field gets error -32602, and HTTP 400."""
    session = await probe.era.session()
    message = session.message("server/discover")
    del message["params"]["_meta"][f"{META}clientCapabilities"]  # Without the version it could be an older client's.
    reply = await session.ask(message)
    expect(reply.is_error(INVALID_PARAMS, 400), f"a request without clientCapabilities got {reply}")


@CHECKS.add("required", "basic/utilities/ping", until=LAST_HANDSHAKE)
async def ping(probe: Probe) -> None:
    """A ping gets an empty result."""
    reply = await probe.request("ping")
    expect(reply.succeeded and reply.result.keys() <= {"_meta"}, f"ping got {reply}")


@CHECKS.add("required", "basic#responses")
async def request_ids(probe: Probe) -> None:
    """A response carries its request's id, be that a string or an integer."""
    session = await probe.era.session()
    for sent in (0, 2**40, "probe-é", "123456"):
        reply = await session.ask({**session.message(session.harmless_method), "id": sent})
        found = (reply.message or {}).get("id")
        expect(found == sent and found is not False, f"the id {quoted(sent)} came back as {quoted(found)}")


@CHECKS.add("required", "basic#notifications")
async def notification_silence(probe: Probe) -> None:
    """A notification gets no response."""
    session = await probe.era.session()
    message = session.notification(f"notifications/{UNKNOWN_NAME}")
    responses, http = await session.send_raw(json.dumps(message).encode(), session.headers(message))
    is_http_refusal = http is not None and http.status >= 400  # Whose body may be an error.
    expect(is_http_refusal or not responses, f"an unknown notification got {quoted(responses)}")


@CHECKS.add("required", _ERRORS)
async def unknown_method(probe: Probe) -> None:
    """A method that does not exist gets an error."""
    reply = await probe.request(UNKNOWN_NAME)
    expect(not reply.succeeded, f"an unknown method got {reply}")


@CHECKS.add("recommended", _ERRORS)
async def unknown_method_code(probe: Probe) -> None:
    """That error's code is -32601."""
    reply = await probe.request(UNKNOWN_NAME)
    if reply.succeeded:
        raise NotRun("an unknown method got no error")
    expect(reply.is_error(METHOD_NOT_FOUND), f"an unknown method got {reply}")


@CHECKS.add("required", "basic#batching", since="2025-03-26", until="2025-03-26")
async def batches(probe: Probe) -> None:
    """Each request of a batch is answered."""
    session = await probe.era.session()
    batch = [session.message("ping"), session.message("ping")]
    responses = session.transport.received.responses
    start = len(responses)

    def missing() -> list[object]:
        answered = [quoted(each.get("id")).strip('"') for each in responses[start:]]
        return [each["id"] for each in batch if str(each["id"]) not in answered]

    def is_over() -> bool:
        return not missing() or any(each.get("id") is None for each in responses[start:])

    try:
        await session.transport.send(json.dumps(batch).encode(), session.headers({}), is_over)
    except Unanswered as error:
        await probe.era.drop(error)
    expect(not missing(), f"a batch of two pings got {quoted(responses[start:])}")
