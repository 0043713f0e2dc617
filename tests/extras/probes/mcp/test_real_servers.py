"""The reference servers and the official Python SDK."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from yarl import URL

from tests.components import require
from tests.extras.probes.servers import EXAMPLE, LONG_TIMEOUT, checks_with
from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
from tooltrace_pytest.extras.probes.mcp.fuzz import fuzz
from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, REVISIONS
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.versions import check_versions

HERE = Path(__file__).parent
SDK = [sys.executable, str(EXAMPLE / "server.py")]
PRICE = {"price": {"cups": 2}}
WEATHER = {"get-structured-content": {"location": "Chicago"}}
SHARED_WARNINGS = {"unknown-tool-error", "invalid-cursor"}


def reference(name):
    script = Path(os.environ.get("TOOLTRACE_TEST_NODE_MODULES", ""), f"@modelcontextprotocol/{name}/dist/index.js")
    require(script.exists() and shutil.which("node"), f"needs Node, and {name} in TOOLTRACE_TEST_NODE_MODULES")
    return str(script)


@contextmanager
def listening(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            port = next(line for line in process.stdout if line.startswith("port ")).split()[1]
            yield URL(f"http://127.0.0.1:{port}/mcp")
        finally:
            process.kill()


def assert_findings(target, failures=frozenset(), revision=None):
    report = asyncio.run(check_conformance(target, revision))
    assert (checks_with("failed", report), checks_with("not_run", report)) == (SHARED_WARNINGS | failures, set())


def assert_versions_and_fuzz_pass(target, supported):
    versions = asyncio.run(check_versions(target))
    assert (versions.supported, versions.echoes) == (list(supported), False)
    assert {each.verdict for each in asyncio.run(fuzz(target)).cases} <= {"ok", "sloppy"}


def test_the_python_sdk_over_http():
    with listening(sys.executable, HERE / "sdk_server.py") as url:
        target = Target(url=url, calls=PRICE, timeout=LONG_TIMEOUT)
        assert_findings(target)
        assert_versions_and_fuzz_pass(target, REVISIONS)


def test_the_everything_server_over_http():
    with listening("node", "-r", HERE / "loopback.cjs", reference("server-everything"), "streamableHttp") as url:
        target = Target(url=url, calls=WEATHER, timeout=LONG_TIMEOUT)
        assert_findings(target, {"http-origin", "http-session-ended"})
        assert_versions_and_fuzz_pass(target, HANDSHAKES)


def test_the_filesystem_server_over_stdio(tmp_path):
    command = ["node", reference("server-filesystem"), str(tmp_path)]
    target = Target(command, calls={"list_directory": {"path": str(tmp_path)}}, timeout=LONG_TIMEOUT)
    assert_findings(target, revision=HANDSHAKES[-1])


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["sdk", "server-everything"])
def test_every_probe_over_stdio(name):
    command, calls = (SDK, PRICE) if name == "sdk" else (["node", reference(name), "stdio"], WEATHER)
    target = Target(command, calls=calls, timeout=LONG_TIMEOUT)
    assert_findings(target)
    assert_versions_and_fuzz_pass(target, REVISIONS if name == "sdk" else HANDSHAKES)
