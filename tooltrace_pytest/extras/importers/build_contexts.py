"""Building an image from a folder, under a name that is a digest of all that the build can see."""

import fcntl
import hashlib
import io
import os
import re
import stat
import tarfile
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.sandboxes import BUILT_IMAGES
from tooltrace_pytest.builtin.sandboxes.container_engine import Engine, engine_errors
from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder
from tooltrace_pytest.results.bundles.records import Refusal

_DOCKERFILE = "Dockerfile"
_SHOWN_LINES = 15


class BuildContext:
    """Links stay links, and of a file's mode only the executable bit counts, as in git."""

    def __init__(self, folder: HarborFolder, name: str, dockerfile: str, timeout: float) -> None:
        from docker.utils.build import exclude_paths

        self._folder = folder
        self._name = name
        self._dockerfile = dockerfile.encode()
        self._timeout = timeout
        ignored = folder.text(f"{name}/.dockerignore").splitlines() if folder.has(f"{name}/.dockerignore") else []
        patterns = [line.strip() for line in ignored if line.strip() and not line.startswith("#")]
        self._generates_dockerfile = not folder.has(f"{name}/{_DOCKERFILE}")
        try:
            found = exclude_paths(str(folder.path / name), patterns)
        except OSError as error:
            raise Refusal(f"{error.filename}: {error.strerror}") from None
        except re.error as error:
            raise Refusal(f"{name}/.dockerignore has a pattern that cannot be read: {error.msg}") from None
        self._paths: list[str] = sorted(found - {_DOCKERFILE})
        digest = hashlib.sha256()
        for entry, content in self._entries():
            inside = content and hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
            digest.update(ascii((entry.name, entry.type, entry.mode, entry.linkname, inside)).encode())
        self.image = f"{BUILT_IMAGES}:{digest.hexdigest()[:32]}"

    def build(self, engine: Engine) -> bool:
        """False if the image was there already. Raises `SandboxError` if the build fails."""
        with _build_lock(self.image):
            if engine.has(self.image):
                return False
            with tempfile.TemporaryFile() as file:
                with tarfile.open(fileobj=file, mode="w") as archive:
                    for entry, content in self._entries():
                        archive.addfile(entry, content)
                file.seek(0)
                self._send(engine, file)
        return True

    def _send(self, engine: Engine, archive: IO[bytes]) -> None:
        from urllib3.exceptions import HTTPError

        deadline, output, problem = time.monotonic() + self._timeout, deque[str](maxlen=_SHOWN_LINES), None
        options = {"custom_context": True, "tag": self.image, "rm": True, "forcerm": True, "decode": True}
        # Closing the connection cancels the build.
        with engine_errors(f"build {self._name}/"), closing(engine.client(self._timeout)) as api:
            try:
                for message in api.build(fileobj=archive, timeout=self._timeout, **options):
                    output.extend(filter(None, message.get("stream", "").splitlines()))
                    if (problem := message.get("error")) or time.monotonic() > deadline:
                        break
            except HTTPError as error:
                problem = str(error)
        if engine.has(self.image):
            return
        if time.monotonic() > deadline:
            problem = f"it took more than {self._timeout:g} s (build_timeout_sec)"
        raise SandboxError("\n".join([f"{self._name}/{_DOCKERFILE}: {problem or 'it gave no image'}".strip(), *output]))

    def _entries(self) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
        ours = {_DOCKERFILE: self._dockerfile}
        if self._generates_dockerfile and ".dockerignore" not in self._paths:  # Or `COPY .` would bring both along.
            ours[".dockerignore"] = b"Dockerfile\n.dockerignore\n"
        for name, content in ours.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), int(time.time())
            yield entry, io.BytesIO(content)
        for name in self._paths:
            place = self._folder.path / self._name / name
            entry, facts = tarfile.TarInfo(name), place.lstat()
            entry.mode, entry.mtime = 0o755 if facts.st_mode & stat.S_IXUSR else 0o644, int(facts.st_mtime)
            if stat.S_ISDIR(facts.st_mode):
                entry.type = tarfile.DIRTYPE
                yield entry, None
            elif stat.S_ISLNK(facts.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(place)
                yield entry, None
            else:
                entry.size = facts.st_size
                with self._folder.open(f"{self._name}/{name}") as file:
                    yield entry, file


@contextmanager
def _build_lock(image: str) -> Iterator[None]:
    """Waits for any other process of this user that is building the same image."""
    path = Path(tempfile.gettempdir(), f"tooltrace.build.{os.getuid()}.{image.rpartition(':')[2]}")
    lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
