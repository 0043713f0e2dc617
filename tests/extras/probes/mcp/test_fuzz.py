import pytest
from aiohttp import web

from tests.extras.probes.servers import LONG_TIMEOUT, HttpServer, over_http, over_stdio
from tests.projects import cli
from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
from tooltrace_pytest.extras.probes.mcp.malformed import CASES


def cases_judged(report, verdict):
    return {each.case for each in report.cases if each.verdict == verdict}


def test_the_bundled_fixture_withstands_every_case_in_both_eras():
    done = cli("mcp-fuzz", "--json", "--timeout", LONG_TIMEOUT)
    assert (done.code, [each["verdict"] for each in done.json["cases"]]) == (0, ["ok"] * 2 * len(CASES))


def test_silence_is_not_acceptance():
    report = over_stdio(fuzz, "silent-on-bad-input")
    assert {each.behaviour for each in report.cases if each.case in ("not-json", "null-id")} == {"ignored"}
    assert {each.verdict for each in report.cases} == {"ok"}


@pytest.mark.parametrize("run", [over_stdio, over_http])
def test_accepting_what_must_be_rejected_is_a_violation(run):
    report = run(fuzz, "lax")
    assert (cases_judged(report, "violation"), report.exit_code()) == ({"no-jsonrpc", "jsonrpc-1.0"}, 5)


def test_tolerating_what_should_be_rejected_does_not_fail():
    report = over_stdio(fuzz, "sloppy")
    assert (cases_judged(report, "sloppy"), report.exit_code()) == ({"array-params"}, 0)


def test_each_case_is_reported_when_it_is_accepted():
    server = HttpServer()

    async def accept_anything(request):
        body = await request.read()
        is_handshake = b'"initialize' in body or (b"server/discover" in body and b'"id": 1}' in body)
        return await server(request) if is_handshake else web.json_response({"jsonrpc": "2.0", "id": "x", "result": {}})

    verdicts = {(each.severity, each.behaviour, each.verdict) for each in over_http(fuzz, accept_anything).cases}
    assert verdicts == {
        ("must_reject", "accepted", "violation"),
        ("should_reject", "accepted", "sloppy"),
        ("may_reject", "accepted", "ok"),
    }


def test_a_run_in_which_no_case_got_through_is_not_a_pass():
    server = HttpServer()

    async def limited(request):
        return web.Response(status=429) if server.seen else await server(request)

    report = over_http(fuzz, limited)
    assert ({each.verdict for each in report.cases}, report.exit_code()) == ({"not_run"}, 5)


def test_a_crash_is_blamed_on_its_case_and_the_rest_still_run():
    report = over_stdio(fuzz, "dies-of-bad-json")
    assert (cases_judged(report, "problem"), cases_judged(report, "not_run"), report.exit_code()) == (
        {"not-json"},
        set(),
        5,
    )
    assert report.cases[0].behaviour == "crashed"


@pytest.mark.parametrize(("stays_down", "problems"), [(False, set()), (True, {"long-string"})])
def test_a_dropped_connection_is_a_crash_only_if_the_server_stays_down(stays_down, problems):
    server, down = HttpServer(), []

    async def fragile(request):
        if len(await request.read()) > 100_000 or (down and stays_down):
            down.append(True)
            request.transport.abort()
        return await server(request)

    assert cases_judged(over_http(fuzz, fragile), "problem") == problems
