"""Reading an untrusted Harbor task folder, without following a link out of it."""

import base64
import posixpath
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from tooltrace_pytest.api.errors import PolicyViolation
from tooltrace_pytest.api.workspace import Workspace, is_by_product
from tooltrace_pytest.results.bundles.records import Refusal
from tooltrace_pytest.tasks.folder import MAX_FILES
from tooltrace_pytest.tasks.limits import MAX_BYTES


class HarborFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._files = Workspace(self.path)
        self._modes = {name: facts.st_mode for name, facts in self._files.walk() if not is_by_product(name)}
        self._bytes_read = self._files_read = 0

    def has(self, name: str) -> bool:
        return name in self._modes

    def is_executable(self, name: str) -> bool:
        return bool((facts := self._files.stat(name)) and facts.st_mode & stat.S_IXUSR)

    def open(self, name: str) -> BinaryIO:
        """Unlike `content`, it does not count towards the size limits."""
        with _as_refusal(name):
            return self._files.open(name)

    def content(self, name: str) -> bytes:
        with _as_refusal(name):
            content = self._files.read_bytes(name)
        self._bytes_read += len(content)
        self._files_read += 1
        if self._bytes_read > MAX_BYTES or self._files_read > MAX_FILES:
            raise Refusal(f"its files are over the limit of {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB")
        return content

    def text(self, name: str) -> str:
        try:
            return self.content(name).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise Refusal(f"{name} is not UTF-8 text") from None

    def files_below(self, folder: str, but: Collection[str] = ()) -> dict[str, bytes]:
        return {name: self.content(f"{folder}/{name}") for name in self.names_below(folder) if name not in but}

    def resolve_copy(self, context: str, pattern: str, target: str, folders: Collection[str]) -> dict[str, str]:
        """Where Docker's COPY puts each file, and which file that is. `folders` are known to exist."""
        wanted = PurePosixPath(posixpath.normpath(f"/{context}" + posixpath.normpath(f"/{pattern.lstrip('/')}")))
        is_folder = target.endswith("/") or posixpath.normpath(target) in folders
        places: dict[str, str] = {}
        for name, mode in self._modes.items():
            if not PurePosixPath("/", name).match(str(wanted)):
                continue
            if stat.S_ISDIR(mode):
                places |= {f"{target}/{each}": f"{name}/{each}" for each in self.names_below(name)}
            else:
                places[f"{target}/{posixpath.basename(name)}" if is_folder else target] = name
        return {posixpath.normpath(f"/{place.lstrip('/')}"): name for place, name in places.items()}

    def names_below(self, folder: str) -> list[str]:
        files = (name for name, mode in self._modes.items() if not stat.S_ISDIR(mode))
        return [name.removeprefix(f"{folder}/") for name in files if name.startswith(f"{folder}/")]


def text_and_binary(files: dict[str, bytes]) -> tuple[dict[str, str], dict[str, str]]:
    """The text files, and the others in base64. A shell script loses the BOM and CRLF that would break it."""
    text, binary = {}, {}
    for name, content in files.items():
        try:
            decoded = content.decode()
        except UnicodeDecodeError:
            decoded = "\0"
        if "\0" in decoded:
            binary[name] = base64.b64encode(content).decode()
        else:
            text[name] = decoded.removeprefix("\ufeff").replace("\r\n", "\n") if name.endswith(".sh") else decoded
    return text, binary


@contextmanager
def _as_refusal(name: str) -> Iterator[None]:
    try:
        yield
    except PolicyViolation:
        raise Refusal(f"{name} leads outside the task's folder") from None
    except OSError as error:
        raise Refusal(f"{name}: {error.strerror}") from None
