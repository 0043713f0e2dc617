"""`mcp-scan`: all three probes on many servers."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.api.text import one_line, percent
from tooltrace_pytest.extras.probes.credentials import headers_from
from tooltrace_pytest.extras.probes.findings import ProbeAnswer, short_list, table_lines
from tooltrace_pytest.extras.probes.mcp.conformance import Conformance, check_conformance
from tooltrace_pytest.extras.probes.mcp.fuzz import FuzzReport, fuzz
from tooltrace_pytest.extras.probes.mcp.server_lists import Entry, from_file, from_registry
from tooltrace_pytest.extras.probes.mcp.target import TIMEOUT, Target
from tooltrace_pytest.extras.probes.mcp.versions import Versions, check_versions
from tooltrace_pytest.extras.probes.network import PrivateAddress

Status = Literal["failed", "unreachable", "passed", "skipped"]
_WORST_FIRST: tuple[Status, ...] = ("failed", "unreachable", "passed", "skipped")
_HEADINGS = ("server", "status", "score", "warnings", "not run", "revisions", "why")


class ServerScore(BaseModel):
    name: str
    status: Status
    reason: str | None = None
    score: float | None = None
    """The share of the checks and cases that could be judged in which nothing was found."""
    failures: list[str] = []
    warnings: list[str] = []
    not_run: int | None = None
    conformance: Conformance | None = None
    versions: Versions | None = None
    fuzz: FuzzReport | None = None

    def cells(self) -> tuple[str, ...]:
        figures = (
            ("-",) * 3 if self.score is None else (percent(self.score), str(len(self.warnings)), str(self.not_run))
        )
        revisions = ", ".join(self.conformance.revisions) if self.conformance else ""
        why = "; ".join(filter(None, (short_list(self.failures), self.reason)))
        return self.name, self.status, *figures, revisions or "-", why


class Scan(ProbeAnswer):
    servers: list[ServerScore]
    cut_short: str | None
    markdown: bool = Field(False, exclude=True)

    def lines(self) -> Iterator[str]:
        rows = [each.cells() for each in self.servers]
        yield from table_lines(_HEADINGS, rows, markdown=self.markdown)
        yield ""
        counts = Counter(each.status for each in self.servers)
        yield ", ".join(f"{counts[status]} {status}" for status in _WORST_FIRST)

    def notices(self) -> Iterator[str]:
        if self.cut_short:
            yield f"the registry was not read to its end: {self.cut_short}"
        if all(each.status == "skipped" for each in self.servers):
            yield "no server was checked"

    def is_ok(self) -> bool:
        return {each.status for each in self.servers} - {"skipped"} == {"passed"}


async def scan(
    source: Path | None = None,
    registry: str | None = None,
    *,
    header_env: Iterable[str] = (),
    allow_private: bool = False,
    concurrency: int = 4,
    limit: int = 200,
    timeout: float = TIMEOUT,
    markdown: bool = False,
) -> Scan:
    headers = headers_from(header_env)
    if registry is not None and source is None:
        listing = await from_registry(registry, headers, limit=limit, timeout=timeout, allow_private=allow_private)
    elif source is None or registry is not None:
        raise UsageError("give either --from FILE or --registry URL")
    elif headers:
        raise UsageError('--header-env is for the registry; in the file, give a server "headers" with ${VARIABLE}')
    else:
        listing = from_file(source)
    slots = asyncio.Semaphore(concurrency)

    async def visit(entry: Entry) -> ServerScore:
        name = one_line(entry.name, 100)
        if entry.target is None:
            return ServerScore(name=name, status="skipped", reason=one_line(str(entry.skipped), 300))
        async with slots:
            return await _probe(name, replace(entry.target, timeout=timeout, allow_private=allow_private))

    async with asyncio.TaskGroup() as group:
        visits = [group.create_task(visit(entry)) for entry in listing.entries]
    servers = sorted(
        (each.result() for each in visits),
        key=lambda each: (_WORST_FIRST.index(each.status), each.score or 0, -len(each.failures), each.name),
    )
    return Scan(servers=servers, cut_short=listing.cut_short and one_line(listing.cut_short, 500), markdown=markdown)


async def _probe(name: str, target: Target) -> ServerScore:
    scored = ServerScore(name=name, status="passed")
    try:
        scored.conformance = await check_conformance(target)
        if scored.conformance.revisions:
            scored.versions = await check_versions(target)
            scored.fuzz = await fuzz(target)
        else:
            scored.reason = scored.conformance.findings[0].detail
    except ToolTraceError as error:
        is_private = isinstance(error, PrivateAddress)
        scored.status, scored.reason = "skipped" if is_private else "unreachable", target.redacted(str(error))
    if scored.conformance:
        _fill_in_score(scored, scored.conformance)
    return scored


def _fill_in_score(scored: ServerScore, conformance: Conformance) -> None:
    findings = conformance.findings
    cases = scored.fuzz.cases if scored.fuzz else []
    echoes = scored.versions.findings if scored.versions else []
    failures = [each.check for each in (*findings, *echoes) if each.is_violation]
    failures += [f"{each.behaviour} {each.case}" for each in cases if each.fails]
    warnings = [each.check for each in findings if each.status == "failed" and not each.is_violation]
    warnings += [f"accepted {each.case}" for each in cases if each.verdict == "sloppy"]
    outcomes = Counter([*(each.status for each in findings), *(each.verdict for each in cases)])
    clean = outcomes["passed"] + outcomes["ok"]
    scored.score = clean / (clean + len(failures) + len(warnings))
    scored.failures, scored.warnings = list(dict.fromkeys(failures)), list(dict.fromkeys(warnings))
    scored.not_run = outcomes["not_run"]
    if failures:
        scored.status = "failed"
