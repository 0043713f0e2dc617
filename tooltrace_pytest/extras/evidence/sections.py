"""The parts that the dossier and the card share: how the trials were checked, and the list of them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from tooltrace_pytest.api.text import counted, percent
from tooltrace_pytest.extras.evidence.claims import Claim
from tooltrace_pytest.extras.evidence.documents import Anchor, Document, Line, Mark, file_link, quoted, trial_links
from tooltrace_pytest.extras.evidence.trust import TrustState
from tooltrace_pytest.extras.evidence.untrusted import printable_path
from tooltrace_pytest.extras.evidence.verified_trials import Run, VerifiedTrials, numbers
from tooltrace_pytest.extras.evidence.verify import caveat_of
from tooltrace_pytest.reports.formatting import interval
from tooltrace_pytest.results.summary import Summary

_TONES = {"passed": "good", "failed": "bad"}


class ListedRun(BaseModel):
    """Claims name trials by `number`."""

    number: int
    bundle: str
    manifest_sha256: str | None
    task_id: str | None
    agent: str | None
    outcome: str | None
    verified: bool
    problems: list[str]
    signed: bool
    trust_state: TrustState
    left_out: str | None


def listed(run: Run) -> ListedRun:
    trial = run.checked.trial
    return ListedRun(
        number=run.number,
        bundle=printable_path(run.checked.path),
        manifest_sha256=run.checked.digest,
        task_id=trial.task_id if trial else None,
        agent=trial.agent if trial else None,
        outcome=trial.metrics.outcome if trial else None,
        verified=not run.checked.problems,
        problems=run.checked.problems,
        signed=run.is_signed,
        trust_state=run.trust,
        left_out=run.left_out,
    )


def rate_of(summary: Summary) -> str:
    if summary.rate is None or summary.ci_low is None or summary.ci_high is None:
        return "not measured"
    return f"{percent(summary.rate)} ({interval(summary.ci_low, summary.ci_high)})"


def claim_line(claim: Claim) -> Line:
    line: Line = [f"{claim.shown} (", *trial_links(claim.trials), ") "] if claim.shown else []
    return [*line, Mark("Not evidenced:", "bad"), f" {claim.gap}"] if claim.gap else line


def warnings_of(verified: VerifiedTrials) -> Iterator[str]:
    if failed := sum(bool(run.checked.problems) for run in verified.runs):
        yield f"{counted(failed, 'bundle')} failed verification. No claim rests on one."
    if broken := sum(bool(sweep.problems) for sweep in verified.inspection.sweeps):
        yield f"{counted(broken, 'sweep')} failed verification. No claim rests on the trials of one."
    if older := sum(bool(run.checked.release_differences) for run in verified.runs):
        yield f"This release cannot confirm all of {counted(older, 'bundle')} that an earlier one wrote."
    if disputed := sum(bool(run.checked.disputed) for run in verified.runs):
        yield f"In {counted(disputed, 'bundle')}, the stored files do not give a stored score; try `reproduce`."
    if any(each.status == "failed" for each in verified.inspection.signatures):
        yield "A signature that was asked for did not verify."
    if dissent := sum(each.agrees is False for own in verified.inspection.attestations.values() for each in own):
        yield f"In {counted(dissent, 'attestation')}, a reproduction did not agree."


def add_verification(document: Document, verified: VerifiedTrials) -> None:
    found, bundles = verified.inspection, [run.checked for run in verified.runs]
    recomputed, assertions = sum(each.recomputed for each in bundles), sum(each.assertions for each in bundles)
    scores = f"{recomputed:,} of {counted(assertions, 'assertion score')}"
    sound = f"{sum(not each.problems for each in bundles):,} of {counted(len(bundles), 'bundle')}"
    items: list[Line] = [
        [f"{sound} passed the checks of checksums, schema and integrity. {scores} could be recomputed."]
    ]
    for sweep in found.sweeps:
        name: Line = ["Sweep ", quoted(sweep.sweep_id)] if sweep.sweep_id else ["Outside any sweep"]
        count = "" if sweep.planned is None else f", with {sweep.present:,} of {sweep.planned:,} planned trials"
        verdict = Mark("failed", "bad") if sweep.problems else "no problem"
        remarks = [span for each in (*sweep.problems, *sweep.notes) for span in (" ", quoted(each))]
        items.append([*name, ": ", verdict, f"{count}.", *remarks])
    for each in found.signatures:
        status = Mark(each.status, {"verified": "good", "failed": "bad"}.get(each.status, "mixed"))
        detail: Line = [] if each.status == "unsigned" else [" ", quoted(each.detail)]
        items.append(["Signature of ", quoted(each.covers), ": ", status, ".", *detail])
    for run in verified.runs:
        items += [
            [*trial_links([run.number]), ": ", quoted(each)] for each in found.attestations.get(run.checked.path, ())
        ]
    for reason in Counter(run.left_out for run in verified.runs if run.left_out):
        left_out = numbers(run for run in verified.runs if run.left_out == reason)
        items.append([f"Left out of every claim ({reason}): ", *trial_links(left_out), "."])
    document.add("h2", "Verification")
    document.add_list(items)
    document.add("text", caveat_of(found))


def add_trials(document: Document, verified: VerifiedTrials, folder: Path) -> None:
    document.add("h2", "Trials")
    headings = ("Trial", "Task", "Agent", "Date", "Outcome", "Verification", "Trust", "Manifest SHA-256")
    document.add_table(headings, [_row(run, folder) for run in verified.runs])


def _row(run: Run, folder: Path) -> list[Line]:
    checked, trial = run.checked, run.checked.trial
    status: Line = ["verified" + ", signed" * run.is_signed]
    if checked.problems:
        status = [Mark("failed", "bad"), " ", quoted(checked.problems[0])]
    elif run.left_out:
        status.append(f"; left out: {run.left_out}")
    outcome = trial.metrics.outcome if trial else "unreadable"
    return [
        [Anchor("", f"t{run.number}"), file_link(f"T{run.number}", checked.path, folder)],
        [quoted(trial.task_id if trial else checked.path.name)],
        [quoted(trial.agent)] if trial else [],
        [quoted(run.day)] if run.day else [],
        [Mark(outcome, _TONES.get(outcome, "plain"))],
        status,
        [run.trust],
        [quoted(checked.digest[:16])] if checked.digest else [],
    ]
