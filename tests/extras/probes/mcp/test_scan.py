"""Scanning, and where it may connect. Every address that is dialled here is a server of ours on loopback."""

import asyncio
import json
import shlex

import pytest
from aiohttp import web

from tests.extras.probes.servers import LONG_TIMEOUT, HttpServer, command, serving
from tests.projects import cli
from tooltrace_pytest.extras.probes.mcp.scan import scan
from tooltrace_pytest.extras.probes.mcp.server_lists import from_file


def configured(fault):
    program, *args = command(fault)
    return {"command": program, "args": args}


def config(tmp_path, servers, key="mcpServers"):
    (path := tmp_path / "mcp.json").write_text(json.dumps({key: servers}))
    return path


def remote(name, url, **more):
    return {"server": {"name": name, "remotes": [{"type": "streamable-http", "url": str(url), **more}]}}


def registry(*pages, seen=None):
    async def serve(request):
        ([] if seen is None else seen).append(request.headers)
        number = int(request.query.get("cursor", 0))
        more = {"nextCursor": str(number + 1)} if number + 1 < len(pages) else {}
        return web.json_response({"servers": pages[number], "metadata": more})

    return serve


async def scan_registry(handler, **options):
    async with serving(handler) as url:
        return await scan(registry=str(url), timeout=LONG_TIMEOUT, **options)


def test_a_config_file_is_scored_worst_first(tmp_path):
    servers = {
        "old": {"type": "sse"},
        "sound": configured(""),
        "absent": {"command": str(tmp_path / "nothing")},
        "terse": configured("tool-descriptions"),
        "lax": configured("lax"),
    }
    done = cli("mcp-scan", "--from", config(tmp_path, servers), "--json", "--timeout", LONG_TIMEOUT)
    assert done.code == 5
    assert [(each["name"], each["status"], each["failures"], each["warnings"]) for each in done.json["servers"]] == [
        ("lax", "failed", ["accepted no-jsonrpc", "accepted jsonrpc-1.0"], []),
        ("absent", "unreachable", [], []),
        ("terse", "passed", [], ["tool-descriptions"]),
        ("sound", "passed", [], []),
        ("old", "skipped", [], []),
    ]
    scores = {each["name"]: each["score"] for each in done.json["servers"]}
    assert (scores["sound"], scores["absent"], scores["old"]) == (1, None, None)
    assert scores["lax"] < scores["terse"] < 1


def test_servers_run_at_once_and_each_gets_only_its_own_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_A", "for-a")
    monkeypatch.setenv("PROBE_B", "for-b")

    def meeting(me, other):
        script = f"env > {me}.new; mv {me}.new {me}; until [ -e {other} ]; do sleep 0.01; done"
        env = {"KEY": f"${{PROBE_{me}}}", "MODE": "${PROBE_UNSET:-plain}"}
        return {"command": "sh", "args": ["-c", script], "cwd": str(tmp_path), "env": env}

    report = asyncio.run(scan(config(tmp_path, {"a": meeting("A", "B"), "b": meeting("B", "A")}), timeout=LONG_TIMEOUT))
    assert ["no answer" in each.reason for each in report.servers] == [False, False]
    assert {"KEY=for-a", "MODE=plain"} <= set((tmp_path / "A").read_text().split())
    assert "for-b" not in (tmp_path / "A").read_text()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "true", "disabled": True}, "disabled"),
        ({"command": "true", "env": {"KEY": "${input:key}"}}, "${input:key} is not set"),
        ({"command": "true", "args": "one"}, "args: Input should be a valid list"),
        ({"url": "file:///etc/hosts"}, "http or https"),
        ({"type": "SSE"}, "deprecated"),
        ({"packages": [{"identifier": "anything"}]}, "names a command"),
        ({}, "neither a command nor a URL"),
        ("text", "not an object"),
    ],
)
def test_an_entry_that_cannot_be_used_is_reported(tmp_path, entry, reason):
    done = cli("mcp-scan", "--from", config(tmp_path, {"it": entry}, "servers"))
    assert (done.code, reason in done.out, "no server was checked" in done.err) == (5, True, True)


def test_a_header_cannot_hold_another(tmp_path):
    listing = from_file(config(tmp_path, {"it": {"url": "http://mcp.invalid", "headers": {"X-Key": "a\r\nb: c"}}}))
    assert "characters that no header has" in listing.entries[0].skipped


def test_files_as_people_save_them(tmp_path):
    text = json.dumps({"mcpServers": {"é": {"command": "run", "args": [8080]}}}, indent=1, ensure_ascii=False)
    for encoding in ("utf-8-sig", "utf-16"):
        (path := tmp_path / "mcp.json").write_text(f"\n{text}\n\n", encoding, newline="\r\n")
        assert [(each.name, each.target.command) for each in from_file(path).entries] == [("é", ["run", "8080"])]
    path.write_text('{\n// mine\n"servers": {}}')
    done = cli("mcp-scan", "--from", path)
    assert (done.code, "mcp.json:2: not JSON" in done.err) == (2, True)


def test_there_is_no_default_source():
    assert cli("mcp-scan").code == 2


def test_a_registry_gives_urls_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_TOKEN", "for-the-registry")
    server, seen, ran = HttpServer(), [], tmp_path / "ran"

    async def run():
        async with serving(server) as url:
            hosted = remote("hosted", url, headers=[{"name": "X-Key", "value": "${PROBE_TOKEN}"}])
            pages = [
                [{"name": "command", "command": ["touch", str(ran)], "url": str(url)}, hosted],
                [
                    hosted,
                    {"server": {"name": "package", "packages": [{"runtimeHint": shlex.join(["touch", str(ran)])}]}},
                ],
                [remote("template", f"{url}?key=${{PROBE_TOKEN}}")],
            ]
            options = {"allow_private": True, "header_env": ["Authorization=PROBE_TOKEN"]}
            return await scan_registry(registry(*pages, seen=seen), **options)

    report = asyncio.run(run())
    assert [(each.name, each.status) for each in report.servers] == [
        ("hosted", "passed"),
        *((name, "skipped") for name in ("command", "package", "template")),
    ]
    assert ("names a command" in report.servers[1].reason, ran.exists(), report.exit_code()) == (True, False, 0)
    assert [each["Authorization"] for each in seen] == ["Bearer for-the-registry"] * 3
    assert not any(name in headers for headers, _ in server.seen for name in ("Authorization", "X-Key"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::ffff:127.0.0.1"])
def test_a_fetched_private_address_is_skipped_and_never_dialled(host):
    server = HttpServer()

    async def run():
        async with serving(server) as url:
            return await scan_registry(registry([remote("inside", url.with_host(host))]))

    (scored,) = asyncio.run(run()).servers
    assert (scored.status, "private address" in scored.reason, server.seen) == ("skipped", True, [])


def test_a_registry_that_does_not_end_is_cut_short_with_a_notice():
    async def circular(request):
        return web.json_response({"servers": [{"name": "a"}], "metadata": {"nextCursor": "again"}})

    assert asyncio.run(scan_registry(circular)).cut_short == "its pages do not end"
    report = asyncio.run(scan_registry(registry([{"name": "a"}, {"name": "b"}], [{"name": "c"}]), limit=2))
    assert (len(report.servers), "raise --limit" in next(report.notices())) == (2, True)
