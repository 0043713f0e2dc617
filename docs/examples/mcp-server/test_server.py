# ruff: noqa: RUF012
import sys
from pathlib import Path

import pytest

from tooltrace_pytest.testing import McpKit


@pytest.fixture
def mcp_server():
    return [sys.executable, Path(__file__).with_name("server.py")]


class TestServer(McpKit):
    calls = {"price": {"cups": 2}}
    timeout = 60
