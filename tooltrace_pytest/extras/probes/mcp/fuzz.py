"""`mcp-fuzz`: what a server does with malformed messages."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from tooltrace_pytest.extras.probes.findings import ProbeAnswer, quoted, table_lines
from tooltrace_pytest.extras.probes.mcp.eras import EraConnection, in_each_era
from tooltrace_pytest.extras.probes.mcp.malformed import CASES, Case, Severity
from tooltrace_pytest.extras.probes.mcp.session import Session, raise_if_blocked
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.mcp.transport import HttpReply, ServerDied, ServerHung, TooMuchOutput, Unanswered
from tooltrace_pytest.extras.probes.network import Unreachable
from tooltrace_pytest.models.parts import object_in
from tooltrace_pytest.models.replies import Json

Behaviour = Literal["rejected", "ignored", "accepted", "crashed", "hung", "not_run"]
Verdict = Literal["ok", "sloppy", "violation", "problem", "not_run"]
_IF_ACCEPTED: dict[Severity, Verdict] = {"must_reject": "violation", "should_reject": "sloppy", "may_reject": "ok"}
_HEADINGS = ("revision", "case", "severity", "server", "verdict", "detail")


class CaseResult(BaseModel):
    case: str
    severity: Severity
    clause: str
    revision: str
    behaviour: Behaviour
    detail: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        match self.behaviour:
            case "accepted":
                return _IF_ACCEPTED[self.severity]
            case "crashed" | "hung":
                return "problem"
            case "not_run":
                return "not_run"
        return "ok"

    @property
    def fails(self) -> bool:
        return self.verdict in ("violation", "problem")


class FuzzReport(ProbeAnswer):
    server: str
    transport: str
    cases: list[CaseResult]
    not_spoken: dict[str, str]
    markdown: bool = Field(False, exclude=True)

    def is_ok(self) -> bool:
        return any(each.verdict != "not_run" for each in self.cases) and not any(each.fails for each in self.cases)

    def lines(self) -> Iterator[str]:
        rows = [
            (each.revision, each.case, each.severity, each.behaviour, each.verdict, each.detail) for each in self.cases
        ]
        yield from table_lines(_HEADINGS, rows, markdown=self.markdown)
        yield ""
        counts = Counter(each.verdict for each in self.cases)
        yield ", ".join(f"{count} {verdict.replace('_', ' ')}" for verdict, count in counts.most_common())
        broken = [each for each in self.cases if each.verdict in ("violation", "sloppy")]
        yield from dict.fromkeys(f"- {each.case}: {each.clause}" for each in broken)

    def notices(self) -> Iterator[str]:
        return (f"{revision}: not spoken: {why}" for revision, why in self.not_spoken.items())


async def fuzz(target: Target, markdown: bool = False) -> FuzzReport:
    eras = await in_each_era(target, _send_cases)
    if not eras.results:
        raise Unreachable(f"{target.label} could not be checked: {eras.why_not_spoken()}")
    cases = [result for found in eras.results.values() for result in found]
    return FuzzReport(
        server=target.label, transport=target.transport, cases=cases, not_spoken=eras.not_spoken, markdown=markdown
    )


async def _send_cases(era: EraConnection) -> list[CaseResult]:
    results = []
    for case in CASES:
        behaviour, detail = await _send(case, era)
        results.append(
            CaseResult(
                case=case.name,
                severity=case.severity,
                clause=case.clause.format(revision=era.revision),
                revision=era.revision,
                behaviour=behaviour,
                detail=era.target.redacted(detail),
            )
        )
    return results


async def _send(case: Case, era: EraConnection) -> tuple[Behaviour, str]:
    try:
        session = await era.session()
        request = session.message("tools/call", **case.call) if case.call else session.message(session.harmless_method)
        responses, http = await _send_raw(session, case.body(request), request)
        if http and not session.replies[-1].succeeded:
            await era.aclose()  # It may end a session over bad input, which would spoil the next case.
        return _judge(case, request, responses, http)
    except ServerDied as error:
        await era.aclose()  # Not counted as a failure: a restart is quick, and each crash is worth knowing.
        return "crashed", str(error)
    except (ServerHung, TooMuchOutput) as error:
        await era.drop(error)
        return "hung" if isinstance(error, ServerHung) else "not_run", str(error)
    except Unreachable as error:
        return "not_run", str(error)


async def _send_raw(session: Session, body: bytes, request: Json) -> tuple[list[Json], HttpReply | None]:
    try:
        return await session.send_raw(body, session.headers(request))
    except Unanswered:
        if session.target.url is None:
            raise
    # Dropping one HTTP request is not a crash, so long as the next is served.
    await session.request(session.harmless_method)
    return [], None


def _judge(case: Case, request: Json, responses: list[Json], http: HttpReply | None) -> tuple[Behaviour, str]:
    # Another whole number is the id of an earlier case, answered late.
    ours = [each for each in responses if type(each.get("id")) is not int or each["id"] == request["id"]]
    for response in ours:
        if "result" in response and not response.get("error"):
            if case.call and object_in(response, "result").get("isError"):
                return "rejected", "a result with isError"
            return "accepted", "a result"
    if http and http.status != 403:  # A firewall's refusal is a refusal.
        raise_if_blocked(http.status)
    said = [f"HTTP {http.status}"] if http else []
    said += [f"error {quoted(object_in(each, 'error').get('code'))}" for each in ours[:1]]
    is_refusal = ours or (http and http.status >= 400)
    return "rejected" if is_refusal else "ignored", ", ".join(said)
