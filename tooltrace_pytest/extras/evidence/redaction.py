"""`tooltrace redaction`: scanning stored results and baselines for secrets and personal data."""

import gzip
import io
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.text import counted, printable
from tooltrace_pytest.extras.evidence.secret_scan import scan_for_secrets
from tooltrace_pytest.extras.evidence.sources import Source, find_sources, superseded_in, sweep_files
from tooltrace_pytest.extras.evidence.untrusted import UntrustedBundle, read_file, safe_line
from tooltrace_pytest.results import baselines, recordings
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import make_folder, parse, replace_file, shown_path

CANNOT_CERTIFY = [
    "A clean scan is not proof of absence. It knows shapes, keys of configs, and the secret variables that are set "
    "now. Names, addresses and most other passwords have no shape.",
    "A secret that was encoded, compressed or split up is not found, nor is one in an image or a git object.",
    "Whether personal data matters depends on whose it is and where the bundle is going, so it never fails the scan.",
    "This is not differential privacy. That adds noise, and a bundle exists to be reproduced byte for byte.",
]
_MOST_SHOWN = 20


class FileScan(BaseModel):
    """Counts and names only: the report never repeats what it found."""

    file: str
    removed: int
    secrets: dict[str, int]
    personal_data: dict[str, int]
    config_keys: list[str] = Field(default_factory=list)
    """The keys that hold a secret, or text that is stored only on request."""


class RedactionReport(Answer):
    redaction_version: Literal[1] = 1
    bundles: int = 0
    files_scanned: int = 0
    removed: int = 0
    secrets: dict[str, int] = Field(default_factory=dict)
    personal_data: dict[str, int] = Field(default_factory=dict)
    """Like `secrets`, each file's distinct values, added up."""
    files: list[FileScan] = Field(default_factory=list)
    """The files with anything to report."""
    damaged: list[Damage] = Field(default_factory=list)
    """Bundles that fail their checksums. They are scanned too."""
    not_scanned: list[str] = Field(default_factory=list)
    cannot_certify: list[str] = CANNOT_CERTIFY
    differential_privacy: bool = False

    def lines(self) -> Iterator[str]:
        yield f"Scanned {counted(self.files_scanned, 'file')} of {counted(self.bundles, 'bundle')}."
        yield f"\nRemoved: {counted(self.removed, 'place')} marked [REDACTED]. What stood there is not recorded."
        yield from _rows([(each.file, f"{each.removed:,}") for each in self.files if each.removed])
        yield f"\nSecrets that remain: {_tally(self.secrets) or 'none found'}"
        yield from _rows([(each.file, _tally(each.secrets)) for each in self.files if each.secrets])
        if self.secrets:
            yield "  Do not share these, and replace the keys."
        if keys := [(each.file, ", ".join(each.config_keys)) for each in self.files if each.config_keys]:
            yield "\nKeys of configs whose values are stored. Check that none is a secret:"
            yield from _rows(keys)
        yield f"\nShapes of personal data that remain: {_tally(self.personal_data) or 'none found'}"
        yield from _rows([(each.file, _tally(each.personal_data)) for each in self.files if each.personal_data])
        if self.damaged or self.not_scanned:
            yield f"\nDamaged bundles: {len(self.damaged):,}. Files not scanned: {len(self.not_scanned):,}."
            yield from _rows([(each.bundle, each.problem) for each in self.damaged])
            yield from _rows([("not scanned", each) for each in self.not_scanned])
        yield "\nWhat nobody can certify:"
        yield from (f"  {limit}" for limit in self.cannot_certify)

    def exit_code(self) -> int:
        return 9 if self.secrets else BundleError.exit_code if self.not_scanned else 0


def scan(bundles: Sequence[Path], out: Path | None = None) -> RedactionReport:
    """With the default results folder, the default baselines folder is scanned too."""
    if list(bundles) == [Path(RESULTS_FOLDER)] and _baselines_in(Path(baselines.FOLDER)):
        bundles = [*filter(Path.exists, bundles), Path(baselines.FOLDER)]
    found = {path: _baselines_in(path) for path in bundles}
    sources = find_sources([path for path, files in found.items() if not files])
    report = scan_sources(sources, [file for files in found.values() for file in files])
    if out:
        make_folder(out)
        replace_file(out / "redaction.json", report.json_chunks())
        replace_file(out / "redaction.txt", (f"{printable(line)}\n".encode() for line in report.lines()))
    return report


def _baselines_in(path: Path) -> list[Path]:
    """The files of a baseline, or of a folder of them, with their recorded replies."""
    if path.name == baselines.FOLDER:
        return sorted([*path.rglob("*.json"), *path.rglob("*.jsonl.gz")])
    if path.suffix == ".json" and path.is_file():
        return [path, *filter(os.path.lexists, [recordings.replies_path(path)])]
    return []


def scan_sources(sources: Sequence[Source], other_files: Sequence[Path] = ()) -> RedactionReport:
    """Every file is read, whatever the manifest says: one that was edited or added is the likeliest to hold a key."""
    report, redactor = RedactionReport(), Redactor()

    def shown(text: object) -> str:
        return safe_line(redactor.text(str(text)))

    files = list(other_files)
    for source in sources:
        files += [source.path / name for name in sweep_files(source.path)] if source.is_folder else []
        for bundle in (*source.bundles, *(superseded_in(source.path) if source.is_folder else ())):
            report.bundles += 1
            files += _files_in(bundle)
            if not bundle.is_symlink() and (problems := UntrustedBundle(bundle).checksum_problems):
                report.damaged.append(Damage(bundle=shown(shown_path(bundle)), problem=shown(problems[0])))
    secrets, personal = Counter[str](), Counter[str]()
    public = {
        key for file in files if file.name.startswith("plan-") or file in other_files for key in _public_keys_in(file)
    }
    for file in files:
        try:
            found = scan_for_secrets(file.name.removesuffix(".gz"), _content(file), redactor, public)
        except BundleError as error:
            report.not_scanned.append(shown(f"{shown_path(file.parent)}/{error}"))
            continue
        report.files_scanned += 1
        report.removed += found.removed
        secrets += found.secrets
        personal += found.personal
        if any(found):
            counts = {"removed": found.removed, "secrets": found.secrets, "personal_data": found.personal}
            names = {"file": shown(shown_path(file)), "config_keys": list(map(shown, found.config_keys))}
            report.files.append(FileScan.model_validate({**names, **counts}))
    report.secrets, report.personal_data = dict(secrets), dict(personal)
    return report


def _content(file: Path) -> bytes:
    """A baseline's replies are unpacked."""
    content = read_file(file)
    if not file.name.endswith(".jsonl.gz"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as packed:
            content = packed.read(recordings.MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise BundleError(f"{file.name}: cannot be unpacked") from None
    if len(content) > recordings.MAX_BYTES:
        raise BundleError(f"{file.name}: over the limit of {recordings.MAX_BYTES:,} bytes, unpacked")
    return content


class _PublicKeys(BaseModel):
    public_keys: list[str] = []


def _public_keys_in(file: Path) -> list[str]:
    with suppress(BundleError):
        return parse(_PublicKeys, file.name, read_file(file)).public_keys
    return []


def _files_in(bundle: Path) -> Iterator[Path]:
    waiting = [bundle]
    while waiting:
        path = waiting.pop()
        if os.path.isdir(path) and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK):
            waiting += sorted(path.iterdir(), reverse=True)
        else:
            yield path


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind} ({count:,})" for kind, count in counts.items())


def _rows(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield from (f"  {line}" for line in table([*rows[:_MOST_SHOWN]]))
    if len(rows) > _MOST_SHOWN:
        yield f"  and {len(rows) - _MOST_SHOWN:,} more, which --json lists"
