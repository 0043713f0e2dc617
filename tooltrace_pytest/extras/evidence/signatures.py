"""What a signature covers: one bundle's manifest, or the index of a whole folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck
from tooltrace_pytest.extras.evidence.cosign import (
    MAX_SIGNATURE_BYTES,
    Cosign,
    ExpectedSigner,
    SignerError,
    signature_beside,
)
from tooltrace_pytest.extras.evidence.formats import SignedIndex
from tooltrace_pytest.extras.evidence.sources import superseded_in, sweep_files
from tooltrace_pytest.extras.evidence.untrusted import names_in, printable_path, read_file, safe_line, sha256
from tooltrace_pytest.results.bundles.store import MANIFEST, parse

INDEX = "signed-index.json"


class SignatureCheck(BaseModel):
    covers: str
    status: Literal["unsigned", "unchecked", "verified", "failed"]
    detail: str
    file: str | None = None


def index_of(folder: Path, bundles: Sequence[BundleCheck]) -> dict[str, str]:
    """The digests that a folder's signature covers, as they are now, by path."""
    digests = {name: sha256(read_file(folder / name)) for name in sweep_files(folder)}
    digests |= {f"{each.path.name}/{MANIFEST}": each.digest or "" for each in bundles}
    for path in superseded_in(folder):
        for name in {MANIFEST, "result.json"} & set(names_in(path)):  # One that was damaged may lack either.
            digests[f"{path.relative_to(folder)}/{name}"] = sha256(read_file(path / name))
    return dict(sorted(digests.items()))


def check_signature(
    source: Path,
    bundles: Sequence[BundleCheck],
    *,
    is_folder: bool,
    given: Path | None,
    signer: ExpectedSigner | None,
) -> SignatureCheck:
    """A bundle is covered by its own signature, or else by its folder's."""
    place = Path(os.path.abspath(source))
    folder = place if is_folder else place.parent
    own, indexed = signature_beside(place), signature_beside(folder / INDEX)
    file = given or next(filter(os.path.lexists, [indexed] if is_folder else [own, indexed]), None)
    covers, shown = printable_path(source), file and printable_path(file)
    if file is None:
        return SignatureCheck(covers=covers, status="failed" if signer else "unsigned", detail="there is none")
    if signer is None:
        if given:
            raise UsageError("a signature shows nothing by itself: give --key, or --identity and --issuer")
        detail = "there is one; give the signer's public key with --key"
        return SignatureCheck(covers=covers, status="unchecked", detail=detail, file=shown)
    try:
        signature = read_file(os.path.realpath(file) if given else file, MAX_SIGNATURE_BYTES)
        if is_folder or file.name == indexed.name:
            Cosign().verify(content := read_file(folder / INDEX), signature, signer)
            signed = parse(SignedIndex, INDEX, content).sha256
            now = index_of(folder, bundles) if is_folder else {f"{place.name}/{MANIFEST}": bundles[0].digest or ""}
            if changes := list(_changes(signed, now, is_whole=is_folder)):
                raise BundleError(
                    f"since it was signed, {changes[0]}" + f" (and {len(changes) - 1:,} more)" * (len(changes) > 1)
                )
        else:
            Cosign().verify(content := read_file(place / MANIFEST), signature, signer)
            if sha256(content) != bundles[0].digest:
                raise BundleError("the manifest changed while it was being checked")
        if any(each.checksum_problems for each in bundles):
            raise BundleError("the files are not those that were signed")
    except (BundleError, SignerError) as error:
        return SignatureCheck(covers=covers, status="failed", detail=safe_line(error), file=shown)
    return SignatureCheck(covers=covers, status="verified", detail=f"signed with {signer}", file=shown)


def _changes(signed: dict[str, str], now: dict[str, str], *, is_whole: bool) -> Iterator[str]:
    for path, digest in now.items():
        if signed.get(path) != digest:
            yield f"{path.removesuffix(f'/{MANIFEST}')} was {'changed' if path in signed else 'added'}"
    for path in sorted(signed.keys() - now.keys()) if is_whole else ():
        yield f"{path.removesuffix(f'/{MANIFEST}')} was removed"
