"""`tooltrace verify`: the verdict on one bundle, or on folders of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.text import counted, first_few
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, BundleChecker
from tooltrace_pytest.extras.evidence.inspection import Inspection, VerifyOptions, inspect
from tooltrace_pytest.extras.evidence.signatures import SignatureCheck
from tooltrace_pytest.extras.evidence.sweep_check import SweepCheck
from tooltrace_pytest.extras.evidence.trust import AttestationCheck, TrustState, trust_state
from tooltrace_pytest.extras.evidence.untrusted import printable_path, safe_line

_UNSIGNED_CAVEAT = (
    "Without a verified signature this shows only that the files agree with each other: "
    "whoever holds them can rewrite them all consistently."
)
_SIGNED_CAVEAT = "A signature shows who vouches for these files, not that the trials ran as they record."
_UNCONFIRMED = "Not confirmed:"
_MOST_SHOWN = 10


class Integrity(BaseModel):
    ok: bool
    problems: list[str]
    assertions: int
    recomputed: int
    matches_published_task: bool | None


class BundleVerdict(Answer):
    """A check that was switched off is null."""

    bundle: str
    ok: bool
    checksums_ok: bool
    schema_ok: bool | None
    integrity_ok: bool | None
    checksum_problems: list[str]
    schema_problems: list[str]
    integrity: Integrity | None
    signature: SignatureCheck
    framework_version: str | None
    compatibility_key: str | None
    trust_state: TrustState
    claimed_trust_state: str | None
    attestations: list[AttestationCheck]
    not_checked: list[str]
    release_differences: list[str]
    unconfirmed: list[str]
    """The release differences and the disputed scores. With any, it is not ok."""
    limit: str

    def lines(self) -> Iterator[str]:
        has_failed = (
            False in (self.checksums_ok, self.schema_ok, self.integrity_ok) or self.signature.status == "failed"
        )
        yield f"{safe_line(self.bundle)}: {_verdict(self.ok, has_failed)}"
        yield from _check_lines("checksums", self.checksums_ok, self.checksum_problems)
        yield from _check_lines("schema", self.schema_ok, self.schema_problems)
        yield from _check_lines("integrity", self.integrity_ok, self.integrity.problems if self.integrity else [])
        if self.integrity and self.integrity.assertions:
            yield f"  scores     {self.integrity.recomputed} of {self.integrity.assertions} recomputed"
        yield f"  signature  {self.signature.status}: {self.signature.detail}"
        claims = self.claimed_trust_state not in (None, self.trust_state, "LOCAL")
        yield (
            f"  trust      {self.trust_state}"
            + f" (it claims {self.claimed_trust_state}, which shows nothing)" * claims
        )
        yield from (f"    {each}" for each in self.attestations)
        yield from _listing(_UNCONFIRMED, self.unconfirmed)
        yield from _listing("Not checked:", self.not_checked)
        yield self.limit

    def exit_code(self) -> int:
        return 0 if self.ok else 5


class Failure(BaseModel):
    bundle: str
    problems: list[str]


class FolderVerdict(Answer):
    ok: bool
    bundles: int
    failed: list[Failure]
    sweeps: list[SweepCheck]
    assertions: int
    recomputed: int
    signatures: list[SignatureCheck]
    trust_states: dict[TrustState, int]
    not_checked: dict[str, int]
    """With the number of bundles that each applies to."""
    release_differences: dict[str, int]
    """Counted in the same way. Those of a report are under its sweep."""
    unconfirmed: dict[str, int]
    """The release differences and the disputed scores. With any, it is not ok."""
    limit: str

    def lines(self) -> Iterator[str]:
        passed = f"{self.bundles - len(self.failed):,} of {counted(self.bundles, 'bundle')} verified"
        scores = f"{self.recomputed:,} of {counted(self.assertions, 'assertion score')} recomputed"
        is_signed_wrong = any(each.status == "failed" for each in self.signatures)
        has_failed = bool(self.failed) or is_signed_wrong or any(sweep.problems for sweep in self.sweeps)
        yield f"{_verdict(self.ok, has_failed)}: {passed}; {scores}"
        yield from _listing("Failed:", [f"{each.bundle}: {each.problems[0]}" for each in self.failed])
        for sweep in self.sweeps:
            name = f"sweep {sweep.sweep_id}" if sweep.sweep_id else "outside any sweep"
            present = "" if sweep.planned is None else f", {sweep.present:,} of {sweep.planned:,} planned trials"
            yield safe_line(f"{name} in {sweep.folder}: {'FAILED' if sweep.problems else 'ok'}{present}")
            yield from (f"  {problem}" for problem in sweep.problems)
            yield from (f"  not confirmed: {each}" for each in sweep.release_differences)
            yield from (f"  note: {note}" for note in sweep.notes)
        yield from (f"signature of {each.covers}: {each.status}, {each.detail}" for each in self.signatures)
        if self.trust_states:
            yield "trust: " + ", ".join(f"{count:,} {state}" for state, count in self.trust_states.items())
        for heading, counts in ((_UNCONFIRMED, self.unconfirmed), ("Not checked:", self.not_checked)):
            yield from _listing(heading, [f"{what} ({counted(n, 'bundle')})" for what, n in counts.items()])
        yield self.limit

    def exit_code(self) -> int:
        return 0 if self.ok else 5


def verify(
    paths: Sequence[Path], verify_options: VerifyOptions, *, schema: bool = True, integrity: bool = True
) -> BundleVerdict | FolderVerdict:
    checker = BundleChecker(verify_options.path, schema=schema, integrity=integrity)
    found = inspect(paths, verify_options, checker)
    if len(found.sources) == 1 and not found.sources[0].is_folder:
        return bundle_verdict(found, checker)
    return folder_verdict(found, checker)


def bundle_verdict(found: Inspection, checker: BundleChecker) -> BundleVerdict:
    [bundle], [signature] = found.bundles.values(), found.signatures
    attestations, manifest = found.attestations.get(bundle.path, []), bundle.manifest
    integrity = Integrity(
        ok=not bundle.integrity_problems,
        problems=bundle.integrity_problems,
        assertions=bundle.assertions,
        recomputed=bundle.recomputed,
        matches_published_task=bundle.matches_published,
    )
    return BundleVerdict(
        bundle=printable_path(bundle.path),
        ok=not (bundle.problems or bundle.unconfirmed) and signature.status != "failed",
        checksums_ok=not bundle.checksum_problems,
        schema_ok=not bundle.schema_problems if checker.checks_schema else None,
        integrity_ok=integrity.ok if checker.checks_integrity else None,
        checksum_problems=bundle.checksum_problems,
        schema_problems=bundle.schema_problems,
        integrity=integrity if checker.checks_integrity else None,
        signature=signature,
        framework_version=manifest and manifest.framework_version,
        compatibility_key=manifest and manifest.compatibility_key,
        trust_state=trust_state(attestations),
        claimed_trust_state=manifest and safe_line(manifest.trust_state),
        attestations=attestations,
        not_checked=list(_not_checked(bundle, checker, is_alone=True)),
        release_differences=bundle.release_differences,
        unconfirmed=bundle.unconfirmed,
        limit=caveat_of(found),
    )


def folder_verdict(found: Inspection, checker: BundleChecker) -> FolderVerdict:
    bundles = found.bundles.values()
    failed = [
        Failure(bundle=safe_line(printable_path(each.path)), problems=each.problems)
        for each in bundles
        if each.problems
    ]
    alone = {source.path for source in found.sources if not source.is_folder}
    gaps = Counter(gap for each in bundles for gap in _not_checked(each, checker, is_alone=each.path in alone))
    is_signed_wrong = any(each.status == "failed" for each in found.signatures)
    unconfirmed = Counter(what for each in bundles for what in each.unconfirmed)
    return FolderVerdict(
        ok=not (failed or unconfirmed or is_signed_wrong or any(sweep.problems for sweep in found.sweeps)),
        bundles=len(bundles),
        failed=failed,
        sweeps=found.sweeps,
        assertions=sum(each.assertions for each in bundles),
        recomputed=sum(each.recomputed for each in bundles),
        signatures=found.signatures,
        trust_states=Counter(trust_state(found.attestations.get(path, ())) for path in found.bundles),
        not_checked=dict(gaps.most_common()),
        release_differences=Counter(what for each in bundles for what in each.release_differences),
        unconfirmed=unconfirmed,
        limit=caveat_of(found),
    )


def caveat_of(found: Inspection) -> str:
    return _SIGNED_CAVEAT if all(each.status == "verified" for each in found.signatures) else _UNSIGNED_CAVEAT


def _not_checked(bundle: BundleCheck, checker: BundleChecker, *, is_alone: bool) -> Iterator[str]:
    yield from bundle.not_checked
    if not checker.checks_schema:
        yield "the schema, by --no-schema"
    if not checker.checks_integrity:
        yield "the scores, the task and the sweep, by --no-integrity"
    elif is_alone:
        yield "whether other trials of its sweep were deleted: verify the folder"


def _verdict(ok: bool, has_failed: bool) -> str:
    return "ok" if ok else "FAILED" if has_failed else "NOT CONFIRMED"


def _check_lines(name: str, ok: bool | None, problems: list[str]) -> Iterator[str]:
    yield f"  {name:10} {'skipped' if ok is None else 'ok' if ok else 'FAILED'}"
    yield from (f"    {problem}" for problem in problems)


def _listing(heading: str, items: Sequence[str]) -> Iterable[str]:
    shown = first_few(items, _MOST_SHOWN, ", which --json lists")
    return [heading, *(f"  {item}" for item in shown)] if items else []
