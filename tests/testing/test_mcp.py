"""The conformance checks as pytest items."""

import shutil

from tests.extras.probes.servers import EXAMPLE, LONG_TIMEOUT, command
from tooltrace_pytest.extras.probes.mcp.checks import CHECKS

OTHERS = f"""
import pytest
from tooltrace_pytest.testing import McpKit

@pytest.fixture
def mcp_server(request):
    return request.cls.server

class TestBroken(McpKit):
    server, timeout = {command("ping")}, {LONG_TIMEOUT}

class TestStrict(McpKit):
    server, timeout, strict, revision = {command("tool-descriptions")}, {LONG_TIMEOUT}, True, "2026-07-28"

class TestAbsent(McpKit):
    server = ["/no/such/program"]
"""


def test_each_check_is_an_item_in_junit(project):
    """The example is also the Python SDK over stdio."""
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    project.write("test_others.py", OTHERS)
    done = project.pytest("--junitxml=junit.xml")

    def items(kit, path):
        cases = [each for each in project.junit() if each.get("classname").endswith(kit)]
        assert len(cases) == len(CHECKS), done
        return {each.get("name")[9:-1]: found.get("message") for each in cases for found in each.findall(path)}

    assert items("TestServer", "failure") == items("TestServer", "error") == {}
    assert items("TestServer", "skipped[@type='pytest.xfail']").keys() == {"unknown-tool-error", "invalid-cursor"}
    skipped = items("TestServer", "skipped[@type='pytest.skip']")
    assert skipped.keys() == {"batches", *(each.name for each in CHECKS if each.transport == "http")}
    assert items("TestBroken", "failure").keys() == {"ping"}
    assert "2025-11-25/basic/utilities/ping" in items("TestBroken", "failure")["ping"]
    assert "not run" in items("TestBroken", "skipped")["tool-result"]
    assert items("TestStrict", "failure").keys() == {"tool-descriptions"}
    assert ["cannot start" in each for each in items("TestAbsent", "failure").values()] == [True] * len(CHECKS)
