"""`tooltrace evidence`: a dossier that lists the trials' evidence under a framework's obligations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.evidence.claims import KINDS, Claim, claims_of
from tooltrace_pytest.extras.evidence.documents import Anchor, Document, Line, Link, Mark, quoted, trial_links
from tooltrace_pytest.extras.evidence.frameworks import FRAMEWORKS, Obligation
from tooltrace_pytest.extras.evidence.inspection import VerifyOptions
from tooltrace_pytest.extras.evidence.sections import (
    ListedRun,
    add_trials,
    add_verification,
    claim_line,
    listed,
    rate_of,
    warnings_of,
)
from tooltrace_pytest.extras.evidence.signatures import SignatureCheck
from tooltrace_pytest.extras.evidence.sweep_check import SweepCheck
from tooltrace_pytest.extras.evidence.untrusted import printable_path
from tooltrace_pytest.extras.evidence.verified_trials import VerifiedTrials, numbers
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.bundles.store import write_file
from tooltrace_pytest.results.summary import Overall

Status = Literal["evidenced", "partly evidenced", "not evidenced", "no test can evidence it"]
DISCLAIMER = (
    "This is not a compliance determination. It files the facts of recorded test runs under the obligations that "
    'they bear on. "Evidenced" means that such facts exist, not that the results are good enough. '
    "The mapping is this tool's reading, and is partial."
)
_TONES: dict[Status, str] = {
    "evidenced": "good",
    "partly evidenced": "mixed",
    "not evidenced": "bad",
    "no test can evidence it": "plain",
}


class History(BaseModel):
    evidenceable_since: str | None
    """The first release of tooltrace-pytest that could evidence any of it."""
    first_evidenced: str | None
    """The date of the earliest trial here that evidences it."""
    trials_too_old: list[int]
    """The trials whose format cannot record some of its claims."""


class ObligationStatus(BaseModel):
    id: str
    title: str
    status: Status
    claims: list[str]
    never_shown: str
    history: History | None = None


class Result(BaseModel):
    agent: str
    models: list[str]
    summary: Overall
    trials: list[int]


class Dossier(Answer):
    dossier_version: Literal[1] = 1
    framework_version: str = FRAMEWORK_VERSION
    created_at: str = Field(default_factory=timestamp)
    framework: str
    disclaimer: str = DISCLAIMER
    warnings: list[str]
    obligations: list[ObligationStatus]
    claims: dict[str, Claim]
    results: list[Result]
    sweeps: list[SweepCheck]
    signatures: list[SignatureCheck]
    runs: list[ListedRun]
    written: list[str] = Field(default_factory=list)

    def lines(self) -> Iterator[str]:
        verified = sum(run.verified for run in self.runs)
        yield f"{FRAMEWORKS[self.framework].name}: {verified:,} of {counted(len(self.runs), 'bundle')} verified\n"
        yield from table([(each.id, each.title, each.status, _since(each.history)) for each in self.obligations])
        yield f"\n{self.disclaimer}"
        yield f"Wrote {', '.join(self.written)}" if self.written else "Add --out DIR to write the dossier itself."

    def notices(self) -> list[str]:
        return self.warnings


def dossier(
    bundles: Sequence[Path],
    verify_options: VerifyOptions,
    out: Path | None = None,
    framework: str = "eu-ai-act",
    history: bool = False,
) -> Dossier:
    verified = VerifiedTrials(bundles, verify_options)
    claims = claims_of(verified)
    answer = Dossier(
        framework=framework,
        warnings=list(warnings_of(verified)),
        obligations=[
            _status_of(each, claims, verified if history else None) for each in FRAMEWORKS[framework].obligations
        ],
        claims=claims,
        results=[
            Result(agent=s.agent, models=s.models, summary=s.overall, trials=numbers(s.rated))
            for s in verified.by_agent
        ],
        sweeps=verified.inspection.sweeps,
        signatures=verified.inspection.signatures,
        runs=list(map(listed, verified.runs)),
    )
    if out:
        document = _document(answer, verified, out)
        texts = {"md": document.markdown(), "html": document.html(), "json": answer.model_dump_json(indent=2)}
        for suffix, text in texts.items():
            write_file(file := out / f"dossier.{suffix}", text.encode())
            answer.written.append(printable_path(file))
    return answer


def _status_of(obligation: Obligation, claims: dict[str, Claim], verified: VerifiedTrials | None) -> ObligationStatus:
    own = [claims[kind] for kind in obligation.claims]
    status: Status = "partly evidenced"
    if not any(claim.shown for claim in own):
        status = "not evidenced" if own else "no test can evidence it"
    elif obligation.reach == "can" and not any(claim.gap for claim in own):
        status = "evidenced"
    return ObligationStatus(
        id=obligation.id,
        title=obligation.title,
        status=status,
        claims=list(obligation.claims),
        never_shown=obligation.never_shown,
        history=_history(own, verified) if verified else None,
    )


def _history(claims: list[Claim], verified: VerifiedTrials) -> History:
    kinds = [KINDS[claim.kind] for claim in claims]
    foreign = verified.where(lambda run: not (run.trial.fingerprint or run.trial.ingested))
    return History(
        evidenceable_since=min((kind.since for kind in kinds), default=None),
        first_evidenced=min(
            (verified.runs[number - 1].day for claim in claims for number in claim.trials), default=None
        ),
        trials_too_old=numbers(foreign) if any(kind.needs_our_format for kind in kinds) else [],
    )


def _since(history: History | None) -> str:
    if history is None or history.evidenceable_since is None:
        return ""
    too_old = f"; too old for some of it: {counted(len(history.trials_too_old), 'trial')}" * bool(
        history.trials_too_old
    )
    return f"evidenceable since {history.evidenceable_since}{too_old}"


def _document(answer: Dossier, verified: VerifiedTrials, folder: Path) -> Document:
    document = Document(f"Evidence dossier: {FRAMEWORKS[answer.framework].name}")
    made = f"Assembled on {answer.created_at[:10]} by tooltrace-pytest {FRAMEWORK_VERSION}"
    document.add("text", f"{made}, from {counted(len(verified.runs), 'recorded trial')}.")
    document.add("notice", DISCLAIMER)
    for warning in answer.warnings:
        document.add("notice", Mark(warning, "bad"))
    testable = list(enumerate(each for each in answer.obligations if each.claims))
    counts = Counter(each.status for each in answer.obligations)
    document.add("h2", "Summary")
    document.add("text", "Obligations: " + "; ".join(f"{status}, {counts[status]}" for status in _TONES) + ".")
    rows = [(Link(each.id, f"#o{n}"), each.title, Mark(each.status, _TONES[each.status])) for n, each in testable]
    document.add_table(("Obligation", "Subject", "Status"), rows)
    document.add("h2", "What no test can evidence")
    untestable = [(each.id, each.title, each.never_shown) for each in answer.obligations if not each.claims]
    document.add_table(("Obligation", "Subject", "Why not"), untestable)
    _add_results(document, answer.results)
    document.add("h2", "Obligations")
    for number, each in testable:
        document.add("h3", Anchor(f"{each.id}: {each.title}", f"o{number}"))
        document.add("text", Mark(f"{each.status.capitalize()}.", _TONES[each.status]))
        lines = [claim_line(answer.claims[kind]) for kind in each.claims]
        document.add_list([*lines, [Mark("No test shows:"), f" {each.never_shown}"]])
    if any(each.history for each in answer.obligations):
        _add_history(document, answer.obligations)
    add_verification(document, verified)
    add_trials(document, verified, folder)
    return document


def _add_results(document: Document, results: list[Result]) -> None:
    document.add("h2", "Results")
    rows: list[list[Line]] = []
    for result in results:
        summary, models = result.summary, quoted(", ".join(result.models)) if result.models else "not recorded"
        rows.append(
            [
                [quoted(result.agent)],
                ["a script: no model" if summary.scripted else models],
                [f"{summary.tasks:,}" + ", altered on purpose" * summary.altered],
                [f"{summary.passed:,} of {summary.n:,}"],
                [rate_of(summary)],
                [f"{summary.planned - summary.n:,}"],
                trial_links(result.trials),
            ]
        )
    document.add_table(("Agent", "Model", "Tasks", "Passed", "Rate (95% interval)", "Not measured", "Trials"), rows)
    document.add("text", "An interval describes these tasks run again, and says nothing of other tasks.")


def _add_history(document: Document, obligations: list[ObligationStatus]) -> None:
    document.add("h2", "History")
    document.add(
        "text",
        "A dossier or a trial from before a capability shipped is silent on an obligation for a reason that has "
        "nothing to do with the agent. ToolTrace Bench's bundles are too old for some claims.",
    )
    rows: list[list[Line]] = [
        [
            [each.id],
            [f"tooltrace-pytest {history.evidenceable_since}" if history.evidenceable_since else "never"],
            [quoted(history.first_evidenced) if history.first_evidenced else "not yet" * bool(each.claims)],
            trial_links(history.trials_too_old),
        ]
        for each in obligations
        if (history := each.history)
    ]
    document.add_table(("Obligation", "Evidenceable since", "First evidenced here", "Too old for some of it"), rows)
