"""`mcp-conformance`: every check, in each era that a server speaks."""

from collections.abc import Iterator

from tooltrace_pytest.extras.probes.findings import Finding, ProbeAnswer, tally
from tooltrace_pytest.extras.probes.mcp.checks import CHECKS, OPENING
from tooltrace_pytest.extras.probes.mcp.checks.base import Check, NotApplicable, NotRun, Outcome, Probe
from tooltrace_pytest.extras.probes.mcp.eras import EraConnection, in_each_era
from tooltrace_pytest.extras.probes.mcp.protocol import LAST_HANDSHAKE
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import TooMuchOutput, Unanswered
from tooltrace_pytest.extras.probes.network import Unreachable


class Conformance(ProbeAnswer):
    server: str
    transport: str
    revisions: list[str]
    not_spoken: dict[str, str]
    findings: list[Finding]

    def is_ok(self) -> bool:
        return not any(each.is_violation for each in self.findings)

    def lines(self) -> Iterator[str]:
        yield f"{self.server}, over {self.transport}"
        for revision in dict.fromkeys(each.revision for each in self.findings):
            found = [each for each in self.findings if each.revision == revision]
            yield f"{revision}: {tally(found)}"
            yield from (f"  {line}" for each in found if self.revisions or each.is_violation for line in each.lines())
        if self.revisions:
            yield from (f"{revision}: not spoken: {why}" for revision, why in self.not_spoken.items())


async def check_conformance(target: Target, revision: str | None = None) -> Conformance:
    eras = await in_each_era(target, _run_checks, revision)
    if revision and eras.results and revision not in eras.results:
        eras.not_spoken[revision] = f"it negotiated {next(iter(eras.results))}"
    if revision and not eras.results:
        raise Unreachable(f"{target.label} does not speak {revision}: {eras.why_not_spoken()}")
    findings = [finding for found in eras.results.values() for finding in found] or [
        each.finding(LAST_HANDSHAKE, "failed", eras.why_not_spoken())
        if each is OPENING
        else each.finding(LAST_HANDSHAKE, "not_run", "no conversation could be opened")
        for each in CHECKS
    ]
    return Conformance(
        server=target.label,
        transport=target.transport,
        revisions=list(eras.results),
        not_spoken=eras.not_spoken,
        findings=findings,
    )


async def _run_checks(era: EraConnection) -> list[Finding]:
    probe = Probe(era)
    findings = []
    for check in CHECKS:
        try:
            await _run(check, probe)
            findings.append(check.finding(era.revision, "passed"))
        except Outcome as outcome:
            findings.append(check.finding(era.revision, outcome.status, era.target.redacted(str(outcome))))
    return findings


async def _run(check: Check, probe: Probe) -> None:
    if not check.since <= probe.era.revision <= check.until:
        raise NotApplicable(f"not a rule of {probe.era.revision}")
    if check.transport not in (None, probe.era.target.transport):
        raise NotApplicable(f"a rule of the {check.transport} transport")
    try:
        await check.run(probe)
    except (Unanswered, TooMuchOutput) as error:
        if isinstance(error, Unanswered):
            probe.unanswered.append(f"during {check.name}: {error}")
        await probe.era.drop(error)
        raise NotRun(str(error)) from None
    except Unreachable as error:
        raise NotRun(str(error)) from None
    except RecursionError:
        raise NotRun("what it sent is nested too deeply to judge") from None
