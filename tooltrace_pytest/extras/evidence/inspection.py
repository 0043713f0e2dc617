"""Running every check on the given paths: bundles, sweeps, signatures and attestations."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, BundleChecker
from tooltrace_pytest.extras.evidence.cosign import ExpectedSigner
from tooltrace_pytest.extras.evidence.signatures import SignatureCheck, check_signature
from tooltrace_pytest.extras.evidence.sources import Source, find_sources
from tooltrace_pytest.extras.evidence.sweep_check import SweepCheck, check_sweeps
from tooltrace_pytest.extras.evidence.trust import AttestationCheck, Attestations


@dataclass(frozen=True)
class VerifyOptions:
    """The verifier's own task files, signature and keys."""

    path: Sequence[Path] = ()
    """Their copies of the tasks."""
    signature: Path | None = None
    key: Path | None = None
    identity: str | None = None
    issuer: str | None = None
    attester_key: Sequence[Path] = ()

    @property
    def signer(self) -> ExpectedSigner | None:
        return (
            ExpectedSigner(self.key, self.identity, self.issuer) if self.key or self.identity or self.issuer else None
        )


@dataclass
class Inspection:
    sources: list[Source]
    bundles: dict[Path, BundleCheck] = field(default_factory=dict)
    sweeps: list[SweepCheck] = field(default_factory=list)
    signatures: list[SignatureCheck] = field(default_factory=list)
    """One for each source."""
    attestations: dict[Path, list[AttestationCheck]] = field(default_factory=dict)


def check_bundles(sources: Sequence[Source], checker: BundleChecker) -> dict[Path, BundleCheck]:
    with closing(checker):
        return {
            path: BundleCheck(path, checksum_problems=["it is a link, which is not followed"])
            if path.is_symlink()
            else checker.check(path)
            for source in sources
            for path in source.bundles
        }


def inspect(paths: Sequence[Path], verify_options: VerifyOptions, checker: BundleChecker) -> Inspection:
    signer = verify_options.signer
    attestations = Attestations([ExpectedSigner(key) for key in verify_options.attester_key])
    found = Inspection(find_sources(paths))
    found.bundles = check_bundles(found.sources, checker)
    by_source = {source.path: [found.bundles[path] for path in source.bundles] for source in found.sources}
    if checker.checks_integrity:
        found.sweeps = check_sweeps({each.path: by_source[each.path] for each in found.sources if each.is_folder})
    found.signatures = [
        check_signature(
            each.path,
            by_source[each.path],
            is_folder=each.is_folder,
            given=verify_options.signature,
            signer=signer,
        )
        for each in found.sources
    ]
    found.attestations = {path: own for path, bundle in found.bundles.items() if (own := attestations.of(bundle))}
    return found
