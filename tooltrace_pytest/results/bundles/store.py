"""A folder of bundles. A bundle is written whole or not at all, and never changed."""

import codecs
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import to_json

from tooltrace_pytest.api.defaults import empty_list
from tooltrace_pytest.api.errors import BundleError, PolicyViolation, cannot_write
from tooltrace_pytest.api.results import EvalResult, Score, ScoredAssertion
from tooltrace_pytest.api.text import first_problem, printable
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.api.versions import COMPATIBILITY_KEY, FRAMEWORK_VERSION
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.results.bundles.changes import Changes
from tooltrace_pytest.results.bundles.normalize import repaired_diff

Model = TypeVar("Model", bound=BaseModel)

SUFFIX = ".tooltrace"
MANIFEST = "manifest.json"
BUNDLE_VERSION = 1
REQUIRED_FILES = (
    "result.json",
    "trace.jsonl",
    "task.yaml",
    "environment.json",
    "workspace.diff",
    "scoring.json",
)
MAX_BYTES = 2**30


class Manifest(BaseModel):
    bundle_version: int
    checksums: dict[str, str]


class Scoring(BaseModel):
    """`scoring.json`."""

    score: Score
    details: dict[str, str]
    success: bool | None
    assertions: list[ScoredAssertion] = Field(default_factory=empty_list)
    scores: SkipJsonSchema[dict[str, float]] = Field(default_factory=dict, exclude=True)
    """What the scorers reported by name. The result stores it."""

    def each_assertion(self) -> list[ScoredAssertion]:
        """The assertions, rebuilt from the components where an older bundle does not list them."""
        return self.assertions or [
            ScoredAssertion(
                key=key,
                type="",
                score=score,
                weight=self.score.weights.get(key, 1),
                detail=self.details.get(key, ""),
            )
            for key, score in self.score.components.items()
        ]


def bundle_name(task_id: str, agent: str, run_id: str) -> str:
    return f"{task_id.replace('/', '-')}-{_safe_in_name(agent)}-{run_id}{SUFFIX}"


@lru_cache(maxsize=64)
def _safe_in_name(agent: str) -> str:
    safe_agent = re.sub(r"[^A-Za-z0-9_.-]", "_", agent)
    if len(safe_agent) > 40:
        safe_agent = safe_agent[:31] + "-" + hashlib.sha256(agent.encode()).hexdigest()[:8]
    return safe_agent


def shown_path(path: Path) -> str:
    """Relative to the current folder where it is inside it."""
    here = os.getcwd()
    return "." if str(path) == here else str(path).removeprefix(os.path.join(here, ""))


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


def make_folder(folder: Path) -> None:
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def write_bundle(out: Path, name: str, files: Mapping[str, bytes], created_at: str) -> None:
    manifest = {
        "bundle_version": BUNDLE_VERSION,
        "created_at": created_at,
        "framework_version": FRAMEWORK_VERSION,
        "compatibility_key": COMPATIBILITY_KEY,
        "trust_state": "LOCAL",
        "files": list(files),
        "checksums": {file: hashlib.sha256(content).hexdigest() for file, content in files.items()},
    }
    install_bundle(out, name, {**files, MANIFEST: to_json(manifest, indent=2)})


def install_bundle(out: Path, name: str, files: Mapping[str, bytes]) -> None:
    """Write under a hidden name, then rename: a kill at any moment leaves all of it or none."""
    partial = f"{out}/.{name}.{os.getpid()}.partial"
    with _writing(f"{out}/{name}"):
        os.mkdir(partial)
        try:
            for file, content in files.items():
                _write_new(f"{partial}/{file}", content)
            os.rename(partial, f"{out}/{name}")
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            raise


def files_of(bundle: Path) -> dict[str, bytes]:
    """One of our own bundles, ready for `install_bundle` on another machine."""
    return {name: (bundle / name).read_bytes() for name in os.listdir(bundle)}


def _write_new(path: str, content: bytes) -> None:
    # Half the cost of `open`, whose buffering and terminal checks show at thousands of files a second.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a sweep's own file so that a reader sees the old one or the new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with _writing(path):
        try:
            with partial.open("wb") as file:
                file.writelines(chunks)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """`replace_file`, in a folder that is made if it is missing."""
    make_folder(path.parent)
    replace_file(path, [content])


def remove_partial_files(out: Path, sweep_id: str) -> None:
    """Clear what a killed sweep was writing."""
    for partial in out.glob(f".*{sweep_id}*.partial"):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def set_aside(bundle: Path) -> None:
    """Move a bundle to `superseded/<attempt>/` before its trial runs again."""
    attempt = 1
    while (target := bundle.parent / "superseded" / str(attempt) / bundle.name).exists():
        attempt += 1
    make_folder(target.parent)
    with _writing(target):
        bundle.rename(target)


def parse(model: type[Model], name: str, content: bytes) -> Model:
    """Stored JSON, which an editor may have given a BOM. Raises `BundleError`, which starts with `name`."""
    try:
        parsed = model.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
    except ValidationError as failure:
        raise BundleError(printable(f"{name}: {first_problem(failure.errors())}")) from None
    if (version := vars(parsed).get("schema_version", 1)) > 1:
        raise BundleError(printable(f"{name}: schema_version {version} needs a newer tooltrace-pytest"))
    return parsed


class Bundle:
    """A stored trial. Each file is read once, and checked against the manifest. Damage raises `BundleError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.contents: dict[str, bytes] = {}
        """The files that have been read."""

    @cached_property
    def _files(self) -> Workspace:
        return Workspace(Path(os.path.realpath(self.path)) if self.path.is_symlink() else self.path.absolute())

    @property
    def shown_path(self) -> str:
        return shown_path(self.path)

    @cached_property
    def manifest(self) -> Manifest:
        manifest = self._parse(Manifest, MANIFEST, self.read_unchecked(MANIFEST))
        if manifest.bundle_version > BUNDLE_VERSION:
            raise self._damage(f"bundle_version {manifest.bundle_version} needs a newer tooltrace-pytest")
        return manifest

    @cached_property
    def result(self) -> EvalResult:
        result = self._parse(EvalResult, "result.json", self.read("result.json"))
        result.bundle_path = str(self.path)
        return result

    @cached_property
    def events(self) -> list[TraceEvent]:
        lines = enumerate(self.read("trace.jsonl").splitlines(), 1)
        return [self._parse(TraceEvent, f"trace.jsonl:{number}", line) for number, line in lines if line.strip()]

    @cached_property
    def scoring(self) -> Scoring:
        return self._parse(Scoring, "scoring.json", self.read("scoring.json"))

    @cached_property
    def changes(self) -> Changes | None:
        """None for a bundle that kept only a diff."""
        if "changes.json" not in self.manifest.checksums:
            return None
        return self._parse(Changes, "changes.json", self.read("changes.json"))

    @property
    def diff(self) -> str:
        diff = self.read("workspace.diff").decode(errors="replace")
        return diff if "changes.json" in self.manifest.checksums else repaired_diff(diff)

    def verify(self) -> None:
        for name in dict.fromkeys([*REQUIRED_FILES, *self.manifest.checksums]):
            self.read(name)

    def read(self, name: str) -> bytes:
        if name not in self.contents:
            expected, content = self.manifest.checksums.get(name), self.read_unchecked(name)
            if hashlib.sha256(content).hexdigest() != expected:
                raise self._damage(f"{name} does not match its checksum")
            self.contents[name] = content
        return self.contents[name]

    def read_unchecked(self, name: str) -> bytes:
        if "/" in name:
            raise self._damage(f"the manifest names {name!r}, which is not a plain file name")
        try:
            return self._files.read_bytes(name, MAX_BYTES)
        except (OSError, PolicyViolation) as error:
            raise self._damage(f"{name}: {getattr(error, 'strerror', error)}") from None

    def _parse(self, model: type[Model], place: str, content: bytes) -> Model:
        try:
            return parse(model, place, content)
        except BundleError as error:
            raise self._damage(str(error)) from None

    def _damage(self, what: str) -> BundleError:
        return BundleError(printable(f"{self.path}: {what}"))
