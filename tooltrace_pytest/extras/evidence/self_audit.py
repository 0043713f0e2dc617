"""`tooltrace self-audit`: a checklist of the gaps in the evidence."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.evidence.claims import KINDS, claims_of
from tooltrace_pytest.extras.evidence.inspection import VerifyOptions
from tooltrace_pytest.extras.evidence.redaction import scan_sources
from tooltrace_pytest.extras.evidence.sections import warnings_of
from tooltrace_pytest.extras.evidence.sources import sweep_files
from tooltrace_pytest.extras.evidence.untrusted import names_in
from tooltrace_pytest.extras.evidence.verified_trials import VerifiedTrials
from tooltrace_pytest.results.bundles.plans import COVERAGE_FLOOR
from tooltrace_pytest.results.bundles.store import MANIFEST, SUFFIX

_USUAL_FOLDER = Path(RESULTS_FOLDER)


class Item(BaseModel):
    id: str
    question: str
    ok: bool
    finding: str
    remedy: str | None


class SelfAudit(Answer):
    """It has no total score: gaps differ too much in weight to be added up."""

    bundles: int
    checks: list[Item]
    gaps: list[str]

    def lines(self) -> Iterator[str]:
        yield f"Would the evidence in {counted(self.bundles, 'bundle')} demonstrate anything?\n"
        for item in self.checks:
            yield f"{'ok ' if item.ok else 'GAP'}  {item.question} {item.finding}"
            if item.remedy:
                yield f"     To close it: {item.remedy}"
        yield f"\n{counted(len(self.gaps), 'gap')} on this list. A gap is a finding, not a failure."


def self_audit(bundles: Sequence[Path], verify_options: VerifyOptions) -> SelfAudit:
    """Having no results is reported as a gap, not an error. A named folder must exist."""
    verified = VerifiedTrials([path for path in bundles if not _holds_no_results(path)], verify_options)
    checks = list(_items(verified))
    return SelfAudit(bundles=len(verified.runs), checks=checks, gaps=[item.id for item in checks if not item.ok])


def _holds_no_results(path: Path) -> bool:
    names = names_in(path.resolve())
    holds_any = MANIFEST in names or any(name.endswith(SUFFIX) for name in names) or sweep_files(path)
    return not holds_any and path.suffix != SUFFIX and (path.is_dir() or path == _USUAL_FOLDER)


def _item(id: str, question: str, ok: object, finding: str, remedy: str) -> Item:
    return Item(id=id, question=question, ok=bool(ok), finding=finding, remedy=None if ok else remedy)


def _items(verified: VerifiedTrials) -> Iterator[Item]:
    if not verified.runs and not verified.inspection.sweeps:
        yield _item("held", "Is any evidence held?", False, "There is no bundle.", "run a sweep, or name its folder")
        return
    warnings = " ".join(warnings_of(verified))
    finding = warnings or "No check of a bundle or a sweep failed."
    yield _item("verified", "Does it verify?", not warnings, finding, "`tooltrace verify` names each problem")
    tests = verified.where(lambda run: not run.trial.ingested)
    measured = sum(run.trial.metrics.measured for run in tests)
    finding = f"{measured:,} of {counted(len(tests), 'trial')} did."
    is_covered = tests and measured >= COVERAGE_FLOOR * len(tests)
    yield _item("coverage", "Did the trials reach a verdict?", is_covered, finding, "fix what broke, and use --resume")
    for kind, claim in claims_of(verified).items():
        if kind != "explained":  # Having no failure to explain is no gap.
            finding = " ".join(filter(None, (claim.shown, claim.gap)))
            yield _item(kind, KINDS[kind].question, not claim.gap, finding, KINDS[kind].remedy)
    scan = scan_sources(verified.inspection.sources)
    secrets, unread = sum(scan.secrets.values()), len(scan.not_scanned)
    finding = f"The shape of {counted(secrets, 'secret')} remains." if secrets else "No secret's shape was found."
    finding += f" {counted(unread, 'file')} could not be scanned." * bool(unread)
    yield _item(
        "secrets",
        "Is it free of known secrets?",
        not (secrets or unread),
        finding,
        "`tooltrace redaction` names the files",
    )
