"""Unpacking an untrusted .tar.gz."""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from tooltrace_pytest.extras.server.config import Limits
from tooltrace_pytest.extras.server.errors import ApiError

MAX_FILE_BYTES = 2**27
_MAX_HEADER_BYTES = 2**14
_MAX_DEPTH = 6
MAX_NAME_BYTES = 255


class _BoundedGzipFile(gzip.GzipFile):
    """`tarfile` reads an extended header whole, however long it claims to be."""

    max_read_bytes = _MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= self.max_read_bytes:
            raise tarfile.ReadError("an entry's header is too long")
        self.max_read_bytes -= size
        return super().read(size)


def unpack(archive: Path, into: Path, limits: Limits) -> None:
    """Extracts plain files and folders only, and ignores their owners, modes and times."""
    try:
        with _BoundedGzipFile(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            count = 0
            while member := tar.next():
                count += 1
                _check(member, count, limits)
                stream.max_read_bytes = member.size
                if content := tar.extractfile(member):
                    (target := into / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with target.open("xb") as file:
                        shutil.copyfileobj(content, file)
                stream.max_read_bytes = _MAX_HEADER_BYTES
                member.pax_headers = tar.pax_headers = {}  # They would pile up in memory.
    except (FileExistsError, NotADirectoryError):
        raise ApiError(400, "the archive uses one name twice") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, IndexError) as error:
        raise ApiError(400, f"the body is not a whole .tar.gz archive: {error}") from None


def _check(member: tarfile.TarInfo, count: int, limits: Limits) -> None:
    path = PurePosixPath(member.name)
    if not (member.isfile() or member.isdir()) or member.issparse() or member.size < 0:
        raise ApiError(400, f"{member.name} is not a plain file or folder")
    if path.is_absolute() or ".." in path.parts or (member.isfile() and not path.parts):
        raise ApiError(400, f"{member.name} leads out of the archive; make it with `tar -czf FILE -C FOLDER .`")
    too_long = any(len(os.fsencode(part)) > MAX_NAME_BYTES for part in path.parts)
    if len(path.parts) > _MAX_DEPTH or too_long or not member.name.isprintable():
        raise ApiError(400, f"{member.name} is not a name from a results folder")
    if count > limits.upload_files:
        raise ApiError(413, f"the archive has over {limits.upload_files:,} entries")
    if member.size > MAX_FILE_BYTES:
        raise ApiError(413, f"{member.name} is over the limit of {MAX_FILE_BYTES:,} bytes for one file")
    if member.offset_data + member.size > limits.unpacked_bytes:
        raise ApiError(413, f"the archive unpacks to over {limits.unpacked_bytes:,} bytes")
