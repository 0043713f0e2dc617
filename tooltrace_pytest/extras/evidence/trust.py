"""A bundle's trust state, worked out from the attestations beside it. What it claims for itself plays no part."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck
from tooltrace_pytest.extras.evidence.cosign import (
    MAX_SIGNATURE_BYTES,
    SIGNATURE_SUFFIX,
    Cosign,
    ExpectedSigner,
    SignerError,
    signature_beside,
)
from tooltrace_pytest.extras.evidence.formats import Attestation, Environment
from tooltrace_pytest.extras.evidence.untrusted import names_in, printable_path, read_file, safe_line, sha256
from tooltrace_pytest.results.bundles.store import parse

TrustState = Literal["LOCAL", "COMMUNITY_VALIDATED", "REPRODUCED"]
"""No command awards `MAINTAINER_VERIFIED`."""
_FOLDER = "attestations"
_DIGEST_CHARS = 16


class AttestationCheck(BaseModel):
    """An attestation, as far as the reader could check it."""

    file: str
    attester: str | None = None
    method: str | None = None
    agrees: bool | None = None
    other_machine: bool | None = None
    signed: bool = False
    promotes: bool = False
    reaches: TrustState = "LOCAL"
    problem: str | None = None

    def __str__(self) -> str:
        if self.problem:
            return f"an attestation does not count: {self.problem}"
        machine = "another machine" if self.other_machine else "what may be the same machine"
        signature = "signature verified" if self.signed else "no verified signature"
        verdict = "agreed" if self.agrees else "DID NOT AGREE"
        return f"{self.attester} says that a {self.method} on {machine} {verdict} ({signature})"


def is_another_machine(one: Environment, other: Environment) -> bool:
    """Bundles name no host, so this compares the system and the hardware, which a software upgrade does not change."""
    ours, theirs = one.hardware or {}, other.hardware or {}
    cpus, memory = ([facts.get(name) for facts in (ours, theirs)] for name in ("cpu_count", "memory_mb"))
    sizes = [each for each in memory if isinstance(each, int)]
    return (
        (one.os, one.machine) != (other.os, other.machine)
        or (None not in cpus and cpus[0] != cpus[1])
        or (len(sizes) == 2 and 10 * min(sizes) < 9 * max(sizes))  # Kernels reserve different amounts.
    )


def trust_state(attestations: Iterable[AttestationCheck]) -> TrustState:
    reached: list[TrustState] = [each.reaches for each in attestations if each.promotes]
    return max(reached, key=get_args(TrustState).index, default="LOCAL")


def attestation_path(bundle: BundleCheck, content: bytes) -> Path:
    return _folder_of(bundle) / f"{(bundle.digest or '')[:_DIGEST_CHARS]}-{sha256(content)[:12]}.json"


def _folder_of(bundle: BundleCheck) -> Path:
    return Path(os.path.abspath(bundle.path)).parent / _FOLDER


class Attestations:
    """`attesters` are those whose signatures the reader accepts."""

    def __init__(self, attesters: Sequence[ExpectedSigner] = ()) -> None:
        self._attesters = attesters
        self._names = cache(_names_by_digest)

    def files_of(self, bundle: BundleCheck) -> Iterator[Path]:
        folder = _folder_of(bundle)
        for name in self._names(folder).get((bundle.digest or "")[:_DIGEST_CHARS], ()):
            yield folder / name

    def of(self, bundle: BundleCheck) -> list[AttestationCheck]:
        return [self.check(file, bundle) for file in self.files_of(bundle)]

    def check(self, file: Path, bundle: BundleCheck) -> AttestationCheck:
        try:
            content = read_file(file, MAX_SIGNATURE_BYTES)
            said = parse(Attestation, file.name, content)
            if said.manifest_sha256 != bundle.digest or bundle.problems or not bundle.environment:
                raise BundleError(f"{file.name} is not of this bundle as it is now")
        except BundleError as error:
            return AttestationCheck(file=printable_path(file), problem=safe_line(error))
        elsewhere, signed = is_another_machine(bundle.environment, said.environment), self._is_signed(file, content)
        return AttestationCheck(
            file=printable_path(file),
            attester=safe_line(said.attester),
            method=said.method,
            agrees=said.agrees,
            other_machine=elsewhere,
            signed=signed,
            promotes=said.promotes,
            reaches="LOCAL" if not (said.agrees and elsewhere) else "REPRODUCED" if signed else "COMMUNITY_VALIDATED",
        )

    def _is_signed(self, file: Path, content: bytes) -> bool:
        for attester in self._attesters:
            with suppress(BundleError, SignerError):
                Cosign().verify(content, read_file(signature_beside(file), MAX_SIGNATURE_BYTES), attester)
                return True
        return False


def _names_by_digest(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in names_in(folder):
        if name.endswith(".json") and not name.endswith(SIGNATURE_SUFFIX):
            names[name[:_DIGEST_CHARS]].append(name)
    return names
