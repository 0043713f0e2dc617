"""Reading untrusted files: no link is followed, and nothing takes unbounded memory or time."""

import errno
import hashlib
import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import one_line, printable
from tooltrace_pytest.extras.evidence.formats import WholeManifest
from tooltrace_pytest.results.bundles.store import MANIFEST, MAX_BYTES, REQUIRED_FILES, Bundle, parse, shown_path

CPU_SECONDS = 20.0


def read_file(path: str | Path, limit: int = MAX_BYTES) -> bytes:
    """A regular file that is no link. Raises `BundleError`, which names it without its folder."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            if facts.st_size > limit:
                raise OSError(errno.EFBIG, f"over the limit of {limit:,} bytes")
            return os.read(descriptor, facts.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        reason = "a link, which is not followed" if error.errno == errno.ELOOP else error.strerror
        raise BundleError(f"{os.path.basename(path)}: {reason}") from None


def names_in(folder: Path) -> list[str]:
    """Nothing if it is absent, or a link."""
    try:
        return [] if folder.is_symlink() else sorted(os.listdir(folder))
    except OSError:
        return []


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def safe_line(problem: object) -> str:
    """One printable line, so that untrusted text in a problem cannot imitate our output."""
    return one_line(str(problem), 400)


def printable_path(path: Path) -> str:
    """`shown_path` for an answer. A name need not be UTF-8, and JSON must be."""
    return printable(shown_path(path))


@contextmanager
def limited_cpu() -> Iterator[None]:
    """Raises `CpuLimitExceeded` in the block once it has computed for too long. For the main thread."""

    def expire(*_: object) -> NoReturn:
        raise CpuLimitExceeded(f"it takes over {CPU_SECONDS:g} s to compute")

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class CpuLimitExceeded(KeyboardInterrupt):
    """Like an interrupt, it passes through scorers and the event loop, and is never taken for a score."""


class UntrustedBundle(Bundle):
    """Read whole at once. A file that fails its checksum is noted and kept, so that every problem can be named."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.checksum_problems: list[str] = []
        try:
            self._read_all()
        except BundleError as error:
            self.checksum_problems.append(str(error))

    @cached_property
    def whole_manifest(self) -> WholeManifest:
        return parse(WholeManifest, MANIFEST, self.read(MANIFEST))

    @property
    def release(self) -> str | None:
        """The release of ours that wrote it. None for ToolTrace Bench's bundles, which store no fingerprint."""
        is_ours = b'"task_fingerprint"' in self.contents.get("result.json", b"")
        return self.whole_manifest.framework_version if is_ours else None

    def read(self, name: str) -> bytes:
        if name not in self.contents:
            raise BundleError(f"{name} is missing")
        return self.contents[name]

    read_unchecked = read

    def _read_all(self) -> None:
        try:
            present = set(os.listdir(self.path))
        except OSError as error:
            raise BundleError(f"cannot be read: {error.strerror}") from None
        self.contents[MANIFEST] = read_file(f"{self.path}/{MANIFEST}")
        checksums, room, problems = self.manifest.checksums, MAX_BYTES, self.checksum_problems
        problems += [f"{name} was added: the manifest does not list it" for name in present - {MANIFEST, *checksums}]
        for name in dict.fromkeys([*REQUIRED_FILES, *checksums]):
            if name not in present:  # So no name in a manifest leads out of the bundle.
                problems.append(f"{name} is missing")
            elif name not in REQUIRED_FILES and not name.endswith(".json"):
                problems.append(f"{name} is no file of a bundle")
            elif name in checksums:
                content = self.contents[name] = read_file(f"{self.path}/{name}", room)
                room -= len(content)
                if sha256(content) != checksums[name]:
                    problems.append(f"{name} does not match its checksum")

    def _damage(self, what: str) -> BundleError:
        return BundleError(what)
