"""`McpKit`: the conformance checks as pytest items."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pytest

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.extras.probes.findings import Finding
from tooltrace_pytest.extras.probes.mcp.checks import CHECKS
from tooltrace_pytest.extras.probes.mcp.conformance import check_conformance
from tooltrace_pytest.extras.probes.mcp.target import TIMEOUT, target_from_flags
from tooltrace_pytest.testing.harness import expect, fail

Server = str | Sequence[str | os.PathLike[str]]
_PROBED = pytest.StashKey[dict[str, list[Finding] | str]]()


class McpKit:
    """One item for each check of `mcp-conformance`. Your fixture `mcp_server` gives a URL, or a command as a list."""

    calls: ClassVar[Mapping[str, dict[str, Any]]] = {}
    """The only real tools that may be called, with their arguments."""
    header_env: ClassVar[Mapping[str, str]] = {}
    """Headers, each with the variable that holds its value."""
    revision: ClassVar[str | None] = None
    timeout: ClassVar[float] = TIMEOUT
    strict: ClassVar[bool] = False
    """Whether a recommended check fails too. Otherwise it is an expected failure."""

    @pytest.mark.parametrize("check", [each.name for each in CHECKS])
    def test_mcp(self, check: str, mcp_server: Server, request: pytest.FixtureRequest) -> None:
        probed = request.node.parent.stash.setdefault(_PROBED, {})
        if repr(mcp_server) not in probed:
            probed[repr(mcp_server)] = self._probe(mcp_server)
        if isinstance(outcome := probed[repr(mcp_server)], str):
            fail(outcome)
        findings = [each for each in outcome if each.check == check]
        statuses = {each.status for each in findings}
        details = "\n".join(f"{each.revision}: {text}" for each in findings if (text := "\n".join(each.lines())))
        if "failed" in statuses:
            expect(findings[0].level == "recommended" and not self.strict, details)
            pytest.xfail(details)
        if "not_run" in statuses:
            pytest.skip(details)
        if "passed" not in statuses:
            pytest.skip(f"not applicable: {findings[0].detail}")

    def _probe(self, server: Server) -> list[Finding] | str:
        """The findings, or why there are none."""
        is_command = isinstance(server, list | tuple)
        if not server:
            return "the fixture mcp_server must give a URL, or a command as a list"
        try:
            target = target_from_flags(
                [str(word) for word in server] if is_command else (),
                None if is_command else str(server),
                [f"{header}={variable}" for header, variable in self.header_env.items()],
                timeout=self.timeout,
            )
            return asyncio.run(check_conformance(replace(target, calls=self.calls), self.revision)).findings
        except ToolTraceError as error:
            return str(error)
