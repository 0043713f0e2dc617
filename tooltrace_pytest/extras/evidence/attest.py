"""`tooltrace attest`: reproducing a bundle, and storing the result beside it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck
from tooltrace_pytest.extras.evidence.cosign import (
    MAX_SIGNATURE_BYTES,
    Cosign,
    ExpectedSigner,
    SignerError,
    require_key,
    signature_beside,
)
from tooltrace_pytest.extras.evidence.formats import Attestation, Environment
from tooltrace_pytest.extras.evidence.reproduce import ReproduceOptions, Reproduction, Show, reproduce
from tooltrace_pytest.extras.evidence.sign import signer_of
from tooltrace_pytest.extras.evidence.trust import (
    AttestationCheck,
    Attestations,
    TrustState,
    attestation_path,
    trust_state,
)
from tooltrace_pytest.extras.evidence.untrusted import read_file
from tooltrace_pytest.host.facts import machine_facts, timestamp
from tooltrace_pytest.results.bundles.store import replace_file, write_file


class AttestAnswer(Answer):
    reproduction: Reproduction
    attestation: AttestationCheck | None
    """None if the bundle failed verification."""
    trust_state: TrustState
    notes: list[str]

    def lines(self) -> Iterator[str]:
        yield from self.reproduction.lines()
        if attested := self.attestation:
            yield f"Recorded in {attested.file}: {attested}."
            yield f"It reaches {attested.reaches}. The bundle's trust state is {self.trust_state}."
        yield from self.notes

    def exit_code(self) -> int:
        return self.reproduction.exit_code()


def attest(
    request: ReproduceOptions,
    show: Show,
    attester: str = "anonymous",
    key: Path | None = None,
    public_key: Path | None = None,
    signature: Path | None = None,
    promote: bool = False,
) -> AttestAnswer:
    """A disagreement is recorded too."""
    if key and signature:
        raise UsageError("give --key to sign now, or --signature if you signed an attestation yourself")
    if key:
        require_key(key)
    signer = signer_of(key, public_key) if key else ExpectedSigner(public_key) if public_key else None
    done = reproduce(request, show)
    if not done.verified:
        return AttestAnswer(reproduction=done, attestation=None, trust_state="LOCAL", notes=["Nothing was recorded."])
    if signature and signer and done.agrees:
        file = _store_signature(done.checked, signature, signer)
    else:
        file = _write_attestation(done, attester, promote, key, signer)
    attestations = Attestations([signer] if signer else [])
    attested = attestations.check(file, done.checked)
    notes = list(_notes(attested, is_unchecked=bool(signature and not signer)))
    state = trust_state(attestations.of(done.checked))
    return AttestAnswer(reproduction=done, attestation=attested, trust_state=state, notes=notes)


def _write_attestation(
    done: Reproduction, attester: str, promote: bool, key: Path | None, signer: ExpectedSigner | None
) -> Path:
    statement = Attestation.model_validate(
        {
            "attestation_version": 1,
            "bundle": printable(done.checked.path.absolute().name),
            "manifest_sha256": done.checked.digest,
            "attester": attester,
            "framework_version": FRAMEWORK_VERSION,
            "environment": Environment(**machine_facts(), timestamp=timestamp()),
            "promotes": promote,
            **done.model_dump(include={"method", "agent", "agrees", "differences"}),
        }
    )
    content = statement.model_dump_json(indent=2).encode()
    files = {(file := attestation_path(done.checked, content)): content}
    if key and signer:
        files[signature_beside(file)] = signed = Cosign().sign(content, key)
        Cosign().verify(content, signed, signer)
    if file.parent.is_symlink():
        raise BundleError(f"{file.parent} is a link, which is not followed")
    for path, each in files.items():
        write_file(path, each)
    return file


def _store_signature(bundle: BundleCheck, signature: Path, signer: ExpectedSigner) -> Path:
    """Copy the signature next to the attestation that it signs, and return that attestation's file."""
    signed = read_file(os.path.realpath(signature), MAX_SIGNATURE_BYTES)
    for file in Attestations().files_of(bundle):
        with suppress(BundleError, SignerError):
            Cosign().verify(read_file(file, MAX_SIGNATURE_BYTES), signed, signer)
            replace_file(signature_beside(file), [signed])
            return file
    raise SignerError(f"cosign did not verify {signature} as a signature of an attestation of this bundle by {signer}")


def _notes(attested: AttestationCheck, *, is_unchecked: bool) -> Iterator[str]:
    if is_unchecked:
        yield "The signature was not verified, so it does not count: give --public-key."
    if attested.agrees and not attested.other_machine:
        yield "Nothing tells this machine from the one that made the bundle: that shows determinism, not independence."
    if attested.reaches != "LOCAL" and not attested.promotes:
        yield "Add --promote for it to count towards the trust state."
