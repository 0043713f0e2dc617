"""`tooltrace sign`: signing a bundle's manifest, or an index of a results folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import counted, printable
from tooltrace_pytest.extras.evidence.bundle_check import BundleChecker
from tooltrace_pytest.extras.evidence.cosign import Cosign, ExpectedSigner, require_key, signature_beside
from tooltrace_pytest.extras.evidence.formats import SignedIndex
from tooltrace_pytest.extras.evidence.inspection import check_bundles
from tooltrace_pytest.extras.evidence.signatures import INDEX, index_of
from tooltrace_pytest.extras.evidence.sources import find_sources
from tooltrace_pytest.extras.evidence.untrusted import printable_path, read_file, safe_line
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.bundles.store import MANIFEST, replace_file

_USUAL_KEY = Path("cosign.key")


class Signed(BaseModel):
    covers: str
    bundles: int
    signature: str
    verified: bool | None


class SignAnswer(Answer):
    signer: str
    signed: list[Signed] = Field(default_factory=list)
    unsigned: int = 0
    reason: str | None = None
    uploaded: bool = False

    def lines(self) -> Iterator[str]:
        if self.reason:
            yield f"Nothing was signed: {self.reason}. {counted(self.unsigned, 'bundle')} left as before."
            yield "Checksums show that a bundle changed. Only a signature shows who produced it."
            return
        for each in self.signed:
            checked = ", and verified" if each.verified else ""
            yield f"signed {counted(each.bundles, 'bundle')} in {each.covers}{checked}: {each.signature}"
        yield "Each signature was sent to the public Sigstore log." if self.uploaded else "Nothing was uploaded."


def signer_of(key: Path, public_key: Path | None) -> ExpectedSigner:
    return ExpectedSigner(public_key or key.with_suffix(".pub"))


def sign(
    bundles: Sequence[Path],
    signer: str = "cosign",
    key: Path | None = None,
    public_key: Path | None = None,
    verify: bool = False,
    upload: bool = False,
) -> SignAnswer:
    """One signature for each folder, and for each bundle that is named by itself."""
    sources, cosign = find_sources(bundles), Cosign(signer)
    if not cosign.is_installed or not (key or _USUAL_KEY.exists()):
        no_key = f"there is no {_USUAL_KEY} here; make one with `cosign generate-key-pair`, or give --key"
        reason = no_key if cosign.is_installed else f"{signer} is not installed"
        return SignAnswer(signer=signer, unsigned=sum(len(each.bundles) for each in sources), reason=reason)
    require_key(key := key or _USUAL_KEY)
    expected = signer_of(key, public_key) if verify else None
    checked = check_bundles(sources, BundleChecker(schema=False, integrity=False))
    for each in checked.values():
        if each.problems:
            raise BundleError(
                safe_line(f"nothing was signed, since {printable_path(each.path)} is damaged: {each.problems[0]}")
            )
    answer = SignAnswer(signer=signer, uploaded=upload)
    for source in sources:
        if source.is_folder:
            digests = index_of(source.path, [checked[path] for path in source.bundles])
            if odd := [name for name in digests if printable(name) != name]:
                raise BundleError(safe_line(f"{source.path} was not signed: rename {odd[0]}, which is not plain UTF-8"))
            index = SignedIndex(index_version=1, created_at=timestamp(), sha256=digests)
            target, content = source.path / INDEX, index.model_dump_json(indent=2).encode()
        else:
            target, content = Path(os.path.abspath(source.path)), read_file(source.path / MANIFEST)
        signature = cosign.sign(content, key, upload=upload)
        if expected:
            cosign.verify(content, signature, expected)
        if source.is_folder:
            replace_file(target, [content])
        replace_file(file := signature_beside(target), [signature])
        covers, count = printable_path(source.path), len(source.bundles)
        answer.signed.append(
            Signed(covers=covers, bundles=count, signature=printable_path(file), verified=verify or None)
        )
    return answer
