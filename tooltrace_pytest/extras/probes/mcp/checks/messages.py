"""Checks of every message that the server sent during the other checks."""

from tooltrace_pytest.extras.probes.findings import quoted
from tooltrace_pytest.extras.probes.mcp.checks.base import Checks, NotRun, Probe, expect_none
from tooltrace_pytest.extras.probes.mcp.checks.transport import SENDING
from tooltrace_pytest.extras.probes.mcp.protocol import FIRST_STREAMABLE_HTTP, STATELESS
from tooltrace_pytest.extras.probes.mcp.session import Reply
from tooltrace_pytest.extras.probes.mcp.streamable_http import EVENTS, JSON
from tooltrace_pytest.models.replies import Json

CHECKS = Checks()
_CACHEABLE = ("server/discover", "tools/list", "prompts/list", "resources/list", "resources/read")


@CHECKS.add("required", "https://www.jsonrpc.org/specification#response_object")
async def answers(probe: Probe) -> None:
    """Every request is answered: the server neither hangs nor dies."""
    empty = [each for each in _replies_without_http_error(probe) if each.message is None]
    expect_none([*probe.unanswered, *(f"{each.request['method']} got {each}" for each in empty)])


@CHECKS.add("required", "basic#messages")
async def envelope(probe: Probe) -> None:
    """Every message says jsonrpc 2.0, and a response holds either a result object or an error."""

    def is_well_formed(response: Json) -> bool:
        return ("result" in response) != ("error" in response) and isinstance(response.get("result", {}), dict)

    responses = [each.message for each in _replies_without_http_error(probe) if each.message]
    expect_none(quoted(each) for each in (*responses, *_server_calls(probe)) if each.get("jsonrpc") != "2.0")
    expect_none(quoted(each) for each in responses if not is_well_formed(each))


@CHECKS.add("required", "basic#responses")
async def error_shape(probe: Probe) -> None:
    """Every error has an integer code and a message."""
    if not (refused := [each for each in probe.replies if (each.message or {}).get("error") is not None]):
        raise NotRun("it sent no error")
    expect_none(
        str(each)
        for each in refused
        if type(each.error.get("code")) is not int or not isinstance(each.error.get("message"), str)
    )


@CHECKS.add("required", "basic#resulttype", since=STATELESS)
async def result_type(probe: Probe) -> None:
    """Every result has a resultType."""
    untyped = [each for each in probe.replies if each.succeeded and not isinstance(each.result.get("resultType"), str)]
    expect_none(f"{each.request['method']} gave none" for each in untyped)


@CHECKS.add("required", "server/utilities/caching", since=STATELESS)
async def cache_hints(probe: Probe) -> None:
    """Discovery and lists have a ttlMs of 0 or more, and a cacheScope of public or private."""

    def has_hints(result: Json) -> bool:
        ttl = result.get("ttlMs")
        return isinstance(ttl, int | float) and ttl >= 0 and result.get("cacheScope") in ("public", "private")

    expect_none(
        f"{each.request['method']} gave {quoted({key: each.result.get(key) for key in ('ttlMs', 'cacheScope')})}"
        for each in probe.replies
        if each.request["method"] in _CACHEABLE and each.result.get("resultType") == "complete"
        if not has_hints(each.result)
    )


@CHECKS.add("required", "basic/patterns/mrtr", since=STATELESS)
async def no_server_requests(probe: Probe) -> None:
    """The server sends no requests of its own."""
    expect_none(f"it sent {quoted(each['method'])}" for each in _server_calls(probe) if "id" in each)


@CHECKS.add("required", "basic/transports#stdio", "basic/transports/stdio", over="stdio")
async def stdout_clean(probe: Probe) -> None:
    """Standard output holds only MCP messages, one a line."""
    expect_none(f"it wrote {line}" for session in probe.era.sessions for line in session.transport.received.noise)


@CHECKS.add("required", *SENDING, since=FIRST_STREAMABLE_HTTP, over="http")
async def http_content_type(probe: Probe) -> None:
    """A request is answered as application/json or text/event-stream."""
    kinds = [each.http.content_type for each in _replies_without_http_error(probe) if each.http and each.message]
    expect_none(f"it answered as {quoted(kind)}" for kind in kinds if kind not in (JSON, EVENTS))


def _replies_without_http_error(probe: Probe) -> list[Reply]:
    """The body of an HTTP error need not be JSON-RPC."""
    return [each for each in probe.replies if each.status is None or each.status < 300]


def _server_calls(probe: Probe) -> list[Json]:
    return [call for session in probe.era.sessions for call in session.transport.received.calls]
