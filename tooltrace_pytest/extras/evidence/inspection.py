"""Everything that can be checked of the bundles and folders that a command was pointed at."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, BundleChecker
from tooltrace_pytest.extras.evidence.cosign import ExpectedSigner
from tooltrace_pytest.extras.evidence.signatures import SignatureCheck, check_signature
from tooltrace_pytest.extras.evidence.sweep_check import SweepCheck, check_sweeps, sweep_files
from tooltrace_pytest.extras.evidence.trust import AttestationCheck, Attestations
from tooltrace_pytest.extras.evidence.untrusted import names_in
from tooltrace_pytest.results.bundles.store import SUFFIX
from tooltrace_pytest.results.loader import find_bundles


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


@dataclass(frozen=True)
class Source:
    path: Path
    is_folder: bool
    bundles: list[Path]


@dataclass
class Inspection:
    sources: list[Source]
    bundles: dict[Path, BundleCheck] = field(default_factory=dict)
    sweeps: list[SweepCheck] = field(default_factory=list)
    signatures: list[SignatureCheck] = field(default_factory=list)
    """One for each source."""
    attestations: dict[Path, list[AttestationCheck]] = field(default_factory=dict)


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A link that the user names is followed. A folder whose bundles were all deleted is still a sweep."""
    sources = []
    for path in {os.path.realpath(each): each for each in paths}.values():
        path = path.resolve() if path.is_symlink() else path
        is_emptied = sweep_files(path) and not any(name.endswith(SUFFIX) for name in names_in(path))
        found = [] if is_emptied else find_bundles([path])
        sources.append(Source(path, found != [path], found))
    folders = {os.path.realpath(each.path) for each in sources if each.is_folder}
    return [each for each in sources if each.is_folder or os.path.dirname(os.path.realpath(each.path)) not in folders]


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
