"""Each check finds its own fault, and no other."""

import json
import re
from pathlib import Path

import pytest
from aiohttp import web
from yarl import URL

from tests.extras.probes.faulty import RESULT_FAULTS, UNKNOWN
from tests.extras.probes.servers import LONG_TIMEOUT, HttpServer, checks_with, command, over_http, over_stdio
from tests.models.support import make_task
from tests.projects import cli
from tooltrace_pytest.extras.probes.mcp.checks import CHECKS, transport
from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
from tooltrace_pytest.extras.probes.mcp.protocol import REVISIONS, STATELESS
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.versions import check_versions
from tooltrace_pytest.extras.probes.network import Unreachable

BY_NAME = {each.name: each for each in CHECKS}
FAULTS = [*BY_NAME, *(each for each in RESULT_FAULTS if ":" in each), "envelope:both", "http-origin:status"]
ONE_ERA = {"opening:discovery": STATELESS, "capabilities": "2025-11-25", "opening": "2025-11-25"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_trips_its_own_check_alone(fault):
    check = BY_NAME[fault.partition(":")[0]]
    run = over_http if check.transport == "http" else over_stdio
    report = run(check_conformance, fault, ONE_ERA.get(fault, check.until))
    assert checks_with("failed", report) == {check.name}
    assert report.exit_code() == (5 if check.level == "required" else 0)


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_conforming_server_passes_the_same_checks_over_both_transports(revision):
    piped = over_stdio(check_conformance, "", revision)
    posted = over_http(check_conformance, HttpServer(streams=revision != "2025-06-18"), revision)
    assert piped.revisions == posted.revisions == [revision]
    assert [each.check for each in piped.findings] == [each.check for each in posted.findings] == list(BY_NAME)
    due = {each.name for each in CHECKS if each.since <= revision <= each.until}
    assert checks_with("passed", piped) == {name for name in due if BY_NAME[name].transport != "http"}
    assert checks_with("passed", posted) == due - {"stdout-clean"}


@pytest.mark.parametrize(
    ("oddity", "not_run"),
    [
        ("ecmascript-pattern", set()),
        ("draft-7", set()),
        ("own-dialect", {"input-schema"}),
        ("endless-pages", {"prompts-list"}),
    ],
)
def test_what_is_odd_or_cannot_be_judged_is_no_failure(oddity, not_run):
    report = over_stdio(check_conformance, oddity, STATELESS)
    assert (checks_with("failed", report), checks_with("not_run", report)) == (set(), not_run)


@pytest.mark.parametrize(("kind", "revisions"), [("only-stateless", [STATELESS]), ("only-2025-03-26", ["2025-03-26"])])
def test_a_server_of_one_revision_is_checked_in_it(kind, revisions):
    report = over_stdio(check_conformance, kind)
    assert (report.revisions, checks_with("failed", report)) == (revisions, set())
    with pytest.raises(Unreachable, match="does not speak 2025-06-18"):
        over_stdio(check_conformance, kind, "2025-06-18")


def test_no_real_tool_is_called_unless_allowed():
    def calls(server):
        asked = [each["params"] for _, each in server.seen if each.get("method") == "tools/call"]
        return [each["arguments"] for each in asked if each.get("name") not in (UNKNOWN, None, 7)]

    report = over_http(check_conformance, server := HttpServer(), calls={})
    over_http(fuzz, server)
    assert calls(server) == []
    assert checks_with("not_run", report) == {"tool-result", "structured-content", "input-validation"}
    over_http(check_conformance, server, STATELESS)
    assert calls(server) == [{"a": 1, "b": 2}, {"b": 2}]
    assert server.sessions == {}


def test_an_allowed_call_mirrors_its_parameters_in_headers(monkeypatch):
    def mirror(result):
        result["tools"][0]["inputSchema"]["properties"]["note"] = {"type": "string", "x-mcp-header": "Note"}

    monkeypatch.setitem(RESULT_FAULTS, "mirrors", ("tools/list", mirror))
    over_http(
        check_conformance, server := HttpServer("mirrors"), STATELESS, calls={"add": {"a": 1, "b": 2, "note": "é"}}
    )
    assert {headers.get("Mcp-Param-Note") for headers, _ in server.seen} == {None, "=?base64?w6k=?="}


def test_a_hosted_server_may_trust_any_origin(monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    assert checks_with("not_run", over_http(check_conformance, "http-origin", STATELESS)) == {"http-origin"}


def test_a_rate_limit_is_not_a_failure():
    server = HttpServer()

    async def limited(request):
        return web.Response(status=429) if b"prompts/" in await request.read() else await server(request)

    report = over_http(check_conformance, limited, STATELESS)
    assert (checks_with("failed", report), checks_with("not_run", report)) == (
        set(),
        {"prompts-list", "unknown-prompt"},
    )


def test_a_server_that_wants_credentials_is_not_accused():
    async def locked(request):
        return web.Response(status=401)

    with pytest.raises(Unreachable, match=r"could not be checked: HTTP 401.*--header-env"):
        over_http(check_conformance, locked)


def test_our_own_bridge_conforms(run_tooltrace):
    reports = []

    async def agent(trial):
        bridge = trial.bridge()
        target = Target(
            url=URL(bridge.mcp_url), headers={"Authorization": f"Bearer {bridge.token}"}, timeout=LONG_TIMEOUT
        )
        reports.extend([await probe(target) for probe in (check_conformance, check_versions, fuzz)])

    run_tooltrace(make_task(max_steps=100), agent)
    assert [each.exit_code() for each in reports] == [0, 0, 0]
    assert reports[1].supported == list(REVISIONS)


def test_the_command_defaults_to_the_bundled_fixture():
    done = cli("mcp-conformance", "--json", "--timeout", LONG_TIMEOUT)
    assert (done.code, done.json["ok"], done.json["revisions"]) == (0, True, [STATELESS, "2025-11-25"])
    assert {each["status"] for each in done.json["findings"]} == {"passed", "not_applicable"}


def test_a_finding_names_its_level_and_clause():
    done = cli("mcp-conformance", "--revision=2025-06-18", "--timeout", LONG_TIMEOUT, "--", *command("ping"))
    assert done.code == 5
    assert 'FAILED ping (required): ping got the result {"pong": true}' in done.out
    assert "https://modelcontextprotocol.io/specification/2025-06-18/basic/utilities/ping" in done.out
    assert "not run tool-result (required): no tool may be called" in done.out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--url", "/mcp"], 2, "http or https URL"),
        (["--url", "/mcp", "--", "true"], 2, "not both"),
        (["--timeout=nan"], 2, "not a number"),
        (["--call", "add=[1]"], 2, "JSON object"),
        (["--header-env", "Authorization=sk-not-a-name"], 2, "name of a variable"),
        (["--header-env", "Authorization: Basic sk-not-shown=="], 2, "name of a variable"),
        (["--call", 'add={"a": NaN}'], 2, "JSON object"),
        (["--header-env", "Authorization=PROBE_UNSET"], 2, "unset or empty"),
        (["--", "/no/such/program"], 5, "cannot start"),
    ],
)
def test_bad_arguments(arguments, code, message):
    done = cli("mcp-conformance", "--json", *arguments)
    assert (done.code, message in json.loads(done.out)["error"], "sk-not" in done.text) == (code, True, False)


def test_the_manual_lists_every_check_at_its_level():
    manual = (Path(__file__).parents[4] / "docs/probes.md").read_text()
    listed = {
        (name, level)
        for row in re.findall(
            r"(?m)^\| [^|]+\|([^|]*)\|([^|]*)\|$", manual.partition("### Checks")[2].partition("\n#")[0]
        )
        for level, cell in zip(("required", "recommended"), row, strict=True)
        for name in re.findall("`(.+?)`", cell)
    }
    assert listed == {(each.name, each.level) for each in CHECKS}
