"""`mcp-versions`: one handshake for each published revision, and for one that cannot exist."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.extras.probes.findings import Finding, ProbeAnswer, quoted, table_lines
from tooltrace_pytest.extras.probes.mcp.checks.lifecycle import unsupported_version, version_negotiation
from tooltrace_pytest.extras.probes.mcp.eras import is_discovery, speaks_stateless
from tooltrace_pytest.extras.probes.mcp.protocol import HANDSHAKES, LAST_HANDSHAKE, STATELESS
from tooltrace_pytest.extras.probes.mcp.session import BAD_VERSION, Reply, connect
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import ServerHung, Unanswered
from tooltrace_pytest.extras.probes.network import Unreachable

Outcome = Literal["supported", "negotiated", "refused", "echoed", "unproven", "no_answer", "not_run"]
_ASKED = {"server/discover": (STATELESS, BAD_VERSION), "initialize": (*reversed(HANDSHAKES), BAD_VERSION)}
_HEADINGS = ("asked", "by", "outcome", "answer")
_MAX_HANGS = 2


class Negotiation(BaseModel):
    asked: str
    method: str
    outcome: Outcome
    answer: str


class Versions(ProbeAnswer):
    server: str
    transport: str
    supported: list[str]
    echoes: bool | None
    greetings: list[Negotiation]
    findings: list[Finding]
    markdown: bool = Field(False, exclude=True)

    def lines(self) -> Iterator[str]:
        rows = [(each.asked, each.method, each.outcome.replace("_", " "), each.answer) for each in self.greetings]
        yield from table_lines(_HEADINGS, rows, markdown=self.markdown)
        yield ""
        for finding in self.findings:
            yield from finding.lines()
        if self.echoes is False:
            yield "No finding: it does not agree to a version that cannot exist."
        elif self.echoes is None:
            yield "Not checked: whether it echoes any version could not be told."

    def is_ok(self) -> bool:
        return self.echoes is False


async def check_versions(target: Target, markdown: bool = False) -> Versions:
    greetings: list[Negotiation] = []
    findings = []
    for method in _ASKED:
        found = [each async for each in _try_each_revision(target, method)]
        if found[-1].outcome == "echoed":
            check, revision = (
                (version_negotiation, LAST_HANDSHAKE) if method == "initialize" else (unsupported_version, STATELESS)
            )
            why = f"it agreed to {BAD_VERSION}, which does not exist, so its agreeing to the others proves nothing"
            findings.append(check.finding(revision, "failed", why))
            for each in found:
                each.outcome = "unproven" if each.outcome == "supported" else each.outcome
        greetings += found
    spoken = {each.method for each in greetings if each.outcome not in ("refused", "no_answer", "not_run")}
    if not spoken:
        reasons = "; ".join(f"{each.method}: {each.answer}" for each in greetings if each.asked >= LAST_HANDSHAKE)
        raise Unreachable(f"{target.label} accepted no revision: {reasons}")
    bad_version_outcomes = [each.outcome for each in greetings if each.asked == BAD_VERSION and each.method in spoken]
    return Versions(
        server=target.label,
        transport=target.transport,
        supported=sorted(each.asked for each in greetings if each.outcome == "supported"),
        echoes=True if findings else None if {"no_answer", "not_run"} & set(bad_version_outcomes) else False,
        greetings=greetings,
        findings=findings,
        markdown=markdown,
    )


async def _try_each_revision(target: Target, method: str) -> AsyncIterator[Negotiation]:
    hangs = 0
    for asked in _ASKED[method]:
        outcome: Outcome
        try:
            if hangs >= _MAX_HANGS:
                raise Unreachable(f"not tried after {hangs} handshakes with no answer")
            async with connect(target, asked, stateless=method != "initialize") as session:
                outcome, answer = _outcome_of(asked, await session.handshake())
        except Unanswered as error:
            hangs += isinstance(error, ServerHung)
            outcome, answer = "no_answer", str(error)
        except Unreachable as error:
            outcome, answer = "not_run", str(error)
        yield Negotiation(asked=asked, method=method, outcome=outcome, answer=target.redacted(answer))


def _outcome_of(asked: str, reply: Reply) -> tuple[Outcome, str]:
    if reply.request["method"] == "initialize":
        answer = reply.result.get("protocolVersion")
        accepted, agreed = isinstance(answer, str), answer == asked
    else:
        answer = reply.result.get("supportedVersions")
        accepted = is_discovery(reply)
        # A server of the older era may serve discovery to anyone, only to say which handshakes it has.
        agreed = speaks_stateless(reply) or (isinstance(answer, list) and asked in answer)
    if not accepted:
        return "refused", str(reply)
    outcome: Outcome = "negotiated" if not agreed else "echoed" if asked == BAD_VERSION else "supported"
    return outcome, answer if isinstance(answer, str) else quoted(answer)
