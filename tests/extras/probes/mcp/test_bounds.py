"""A server that hangs, floods or dies costs little, and leaves nothing."""

import asyncio
import json
import signal
from dataclasses import replace
from random import Random

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.extras.probes.faulty import Faulty
from tests.extras.probes.servers import ALLOWED, LONG_TIMEOUT, checks_with, command, over_http, over_stdio
from tests.projects import wait_until
from tests.pytest_plugin.executors.support import is_alive
from tooltrace_pytest.extras.probes.mcp import session
from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
from tooltrace_pytest.extras.probes.mcp.protocol import STATELESS
from tooltrace_pytest.extras.probes.mcp.session import connect
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import MessageLog, ServerHung
from tooltrace_pytest.extras.probes.mcp.versions import check_versions
from tooltrace_pytest.extras.probes.network import Unreachable


def shell(script, timeout=LONG_TIMEOUT):
    return Target(["sh", "-c", script], timeout=timeout)


def test_a_server_that_never_answers_fails_to_open():
    report = asyncio.run(check_conformance(shell("cat > /dev/null", timeout=0.05)))
    assert (checks_with("failed", report), checks_with("passed", report), report.revisions) == ({"opening"}, set(), [])
    with pytest.raises(Unreachable, match=r"no answer within 0\.05 s"):
        asyncio.run(check_versions(shell("cat > /dev/null", timeout=0.05)))


def test_an_http_server_that_never_answers_fails_to_open():
    async def stall(request):
        await asyncio.Event().wait()

    assert checks_with("failed", over_http(check_conformance, stall, timeout=0.05)) == {"opening"}


@pytest.mark.parametrize(("script", "limit"), [("yes", "5,000 messages"), ("cat /dev/zero", "8,388,608 bytes")])
def test_a_flood_is_cut_off(script, limit):
    with pytest.raises(Unreachable, match=f"more than {limit}"):
        asyncio.run(check_conformance(shell(script), STATELESS))


def test_an_endless_event_stream_is_cut_off():
    async def pour(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b"data: " + b"x" * 65536)

    with pytest.raises(Unreachable, match="more than 8,388,608 bytes"):
        over_http(check_conformance, pour, STATELESS)


def test_a_server_that_keeps_dying_is_given_up_and_its_secrets_are_kept():
    report = over_stdio(check_conformance, "dies-often", STATELESS, env={"PROBE_TOKEN": "correct-horse-9"})
    assert checks_with("failed", report) == {"answers"}
    assert "given up after 3 failures" in report.model_dump_json()
    assert "correct-horse" not in report.model_dump_json()
    assert report.findings[0].detail is None


def test_a_server_that_ignores_sigterm_and_its_children_are_ended(tmp_path):
    daemon = f"{command()[0]} -S -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)'"
    script = f"trap '' TERM; exec > {tmp_path}/pids; {daemon} & env -i sleep 600 & echo $!; echo $$; wait"

    async def run():
        async with connect(shell(script), STATELESS, stateless=True):
            (pids := tmp_path / "pids").touch()
            await asyncio.to_thread(wait_until, lambda: pids.read_text().count("\n") == 3)
        return pids.read_text().split()

    pids = asyncio.run(run())
    wait_until(lambda: not any(map(is_alive, pids)))  # A killed process takes a moment to go.


def test_terminating_the_command_ends_the_server(project):
    script = "echo $$ > pid.new; mv pid.new pid; exec sleep 600"
    process = project.start("tooltrace_pytest", "mcp-conformance", "--timeout=600", "--", "sh", "-c", script)
    wait_until((project.root / "pid").exists)
    process.send_signal(signal.SIGTERM)
    assert project.finish(process).code == 130
    assert not is_alive((project.root / "pid").read_text())


class InMemory:
    """A transport on which a hang takes no time. `alter` changes each reply, and None is a hang."""

    def __init__(self, alter):
        self.received, self.server, self.alter = MessageLog(), Faulty(), alter

    async def send(self, body, headers, until):
        if (reply := self.server.handle_line(body)) and (reply := self.alter(body, reply)):
            self.received.add(json.dumps(reply))
        if until and not until():
            raise ServerHung("no answer")

    async def start(self): ...

    async def aclose(self): ...


def in_memory(probe, alter, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "StdioTransport", lambda target: InMemory(alter))
        return asyncio.run(probe(replace(shell(""), calls=ALLOWED), *arguments))


def test_silence_on_discovery_means_the_older_era():
    report = in_memory(check_conformance, lambda body, reply: None if b"server/discover" in body else reply)
    assert (report.revisions, report.ok) == (["2025-11-25"], True)


def test_a_call_that_hangs_is_not_made_again():
    calls = []

    def alter(body, reply):
        return calls.append(body) if b'"a": 1' in body else reply

    report = in_memory(check_conformance, alter, STATELESS)
    assert (len(calls), checks_with("failed", report)) == (1, {"answers"})


def test_a_hang_on_malformed_input_is_a_problem():
    stuck = []

    def alter(body, reply):
        stuck[:] = [True] if body == b"42" else [] if reply["id"] == 1 else stuck
        return None if stuck else reply

    report = in_memory(fuzz, alter)
    assert {(each.case, each.behaviour) for each in report.cases if each.fails} == {("bare-number", "hung")}


ODD = st.sampled_from([None, True, -1, 0.5, "", "\ud800\x1b", "http://[", [], [[]], [None, {}], {}, {"type": []}])


@settings(max_examples=25)
@given(st.builds(Random, st.integers()), ODD)
def test_no_reply_breaks_the_probe(random, odd):
    def spoil(value):
        if random.random() < 0.06:
            return odd
        if isinstance(value, dict):
            return {key: each if key == "id" else spoil(each) for key, each in value.items()}
        return [spoil(each) for each in value] if isinstance(value, list) else value

    report = in_memory(check_conformance, lambda body, reply: spoil(reply))
    assert json.loads(report.model_dump_json())["findings"]
    assert "\x1b" not in "".join(report.lines())
