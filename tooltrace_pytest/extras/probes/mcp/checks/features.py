"""Capabilities, resources, prompts and pages."""

from tooltrace_pytest.extras.probes.mcp.checks.base import Checks, NotApplicable, NotRun, Probe, expect, expect_listed
from tooltrace_pytest.extras.probes.mcp.protocol import INVALID_PARAMS, LAST_HANDSHAKE, RESOURCE_NOT_FOUND, STATELESS
from tooltrace_pytest.extras.probes.mcp.session import UNKNOWN_NAME, Reply

CHECKS = Checks()
_FEATURES = ("tools", "resources", "prompts")


@CHECKS.add("required", "server/tools#capabilities")
async def capabilities(probe: Probe) -> None:
    """A server that has tools, resources or prompts declares them."""
    if not isinstance(probe.era.handshake_reply.result.get("capabilities"), dict):
        raise NotRun("it gave no capabilities")
    for feature in _FEATURES:
        if not probe.declares(feature):
            reply = await probe.request(f"{feature}/list")
            expect(not reply.result.get(feature), f"it lists {feature}, and does not declare them")


@CHECKS.add("required", "server/resources#listing-resources")
async def resources_list(probe: Probe) -> None:
    """A server that declares resources lists them, each with a uri and a name."""
    await expect_listed(probe, "resources", "uri", "name")


@CHECKS.add("required", "server/resources#error-handling", since=STATELESS)
async def missing_resource(probe: Probe) -> None:
    """A resource that does not exist gets error -32602."""
    reply = await _read_missing(probe)
    expect(reply.is_error(INVALID_PARAMS), f"a missing resource got {reply}")


@CHECKS.add("recommended", "server/resources#error-handling", until=LAST_HANDSHAKE)
async def missing_resource_code(probe: Probe) -> None:
    """A resource that does not exist gets error -32002, or -32602 as in later revisions."""
    reply = await _read_missing(probe)
    expect(reply.is_error(RESOURCE_NOT_FOUND) or reply.is_error(INVALID_PARAMS), f"a missing resource got {reply}")


@CHECKS.add("required", "server/prompts#listing-prompts")
async def prompts_list(probe: Probe) -> None:
    """A server that declares prompts lists them, each with a name."""
    await expect_listed(probe, "prompts", "name")


@CHECKS.add("recommended", "server/prompts#error-handling")
async def unknown_prompt(probe: Probe) -> None:
    """A prompt that does not exist gets error -32602."""
    probe.skip_unless_declared("prompts")
    reply = await probe.request("prompts/get", name=UNKNOWN_NAME)
    expect(reply.is_error(INVALID_PARAMS), f"an unknown prompt got {reply}")


@CHECKS.add("recommended", "server/utilities/pagination#error-handling")
async def invalid_cursor(probe: Probe) -> None:
    """A cursor that the server never gave gets error -32602."""
    if not (feature := next(filter(probe.declares, _FEATURES), None)):
        raise NotApplicable("it declares nothing to list")
    reply = await probe.request(f"{feature}/list", cursor=UNKNOWN_NAME)
    expect(reply.is_error(INVALID_PARAMS), f"{feature}/list gave {'a result' if reply.succeeded else reply}")


async def _read_missing(probe: Probe) -> Reply:
    probe.skip_unless_declared("resources")
    reply = await probe.request("resources/read", uri=f"tooltrace-probe://{UNKNOWN_NAME}")
    if reply.result.get("contents"):
        raise NotRun("it has contents even for a made-up uri")
    return reply
