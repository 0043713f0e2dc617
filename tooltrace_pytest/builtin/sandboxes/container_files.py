"""A container's files, through the engine, so that no program in it has a say. Everything here blocks."""

import base64
import io
import json
import posixpath
import tarfile
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from tooltrace_pytest.builtin.sandboxes.container_engine import Engine, engine_errors

_NOT_FOUND = 404


class ContainerFiles:
    """Paths are absolute. The container need not be running."""

    def __init__(self, engine: Engine, container: str, scratch: Path) -> None:
        self._api = engine.slow_api
        self._container = container
        self._scratch = scratch

    def write(
        self, files: Mapping[str, bytes] = {}, *, folders: Mapping[str, int] = {}, executable: Collection[str] = ()
    ) -> None:
        """`folders` has their modes. A file replaces a folder with all that is in it, and a folder a file or link."""
        with self._uploading() as archive:
            for path, mode in folders.items():
                entry = _entry(path, mode)
                entry.type = tarfile.DIRTYPE
                archive.addfile(entry)
            for path, content in files.items():
                entry = _entry(path, 0o755 if path in executable else 0o644)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))

    def read_ends(self, folder: str, names: Collection[str], limit: int) -> dict[str, bytes]:
        """The last bytes of those of these files that are in a folder. What is not a regular file is empty."""
        ends = {}
        with self._downloaded(folder) as archive:
            for entry in archive or ():
                if (name := entry.name.partition("/")[2].rstrip("/")) not in names:
                    continue
                ends[name] = b""
                if archive and entry.isfile() and (file := archive.extractfile(entry)):
                    file.seek(max(0, entry.size - limit))
                    ends[name] = file.read()
        return ends

    def copy_from(
        self, source: "ContainerFiles", path: str, *, exclude: Collection[str] = (), as_artifact: bool = False
    ) -> None:
        """If it is there. An artifact replaces what was at its path, and loses its devices and the links out of it."""
        with source._downloaded(path) as original:
            if not original:
                return
            if as_artifact:
                self.write({path: b""})
            with self._uploading() as copy:
                copied = set()
                for entry in original:
                    below = entry.name.partition("/")[2]
                    if _is_excluded(below, exclude) or (as_artifact and not _is_plain(entry, is_top=not below)):
                        continue
                    if entry.islnk() and entry.linkname not in copied:
                        continue
                    copied.add(entry.name)
                    content = original.extractfile(entry) if entry.isfile() else None
                    copy.addfile(_moved(entry, path, mode_mask=0o777 if as_artifact else 0o7777), content)

    def links_below(self, folder: str) -> dict[str, str]:
        """Each with the path that it names."""
        with self._downloaded(folder) as archive:
            links = {f"{folder}/{each.name.partition('/')[2]}": each.linkname for each in archive or () if each.issym()}
        return {path: _target(path, link) for path, link in links.items()}

    def resolve(self, path: str) -> str:
        """Where a link leads. Any other path is given back. Podman cannot follow a link out of a volume."""
        address = f"{self._api.base_url}/v{self._api.api_version}/containers/{self._container}/archive"
        with engine_errors(f"look at {path}"):
            reply = self._api.head(address, params={"path": path}, timeout=self._api.timeout)
            if reply.status_code != _NOT_FOUND:
                reply.raise_for_status()
        facts = reply.headers.get("X-Docker-Container-Path-Stat")
        return _target(path, (facts and json.loads(base64.urlsafe_b64decode(facts)).get("linkTarget")) or path)

    @contextmanager
    def _uploading(self) -> Iterator[tarfile.TarFile]:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                yield archive
            file.truncate(archive.offset)  # Podman stops reading at the end mark, and padding would break its pipe.
            file.seek(0)
            with engine_errors("write to a container"):
                self._api.put_archive(self._container, "/", file)

    @contextmanager
    def _downloaded(self, path: str) -> Iterator[tarfile.TarFile | None]:
        from docker.errors import NotFound

        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with engine_errors(f"read {path}"):
                try:
                    file.writelines(self._api.get_archive(self._container, path)[0])
                except NotFound:
                    self._api.inspect_container(self._container)  # Raises if the container is what is missing.
            if not file.tell():
                yield None
                return
            file.seek(0)
            with tarfile.open(fileobj=file, mode="r:") as archive:
                yield archive


def _target(path: str, link: str) -> str:
    return posixpath.normpath("/" + posixpath.join(posixpath.dirname(path), link).lstrip("/"))


def _entry(path: str, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.mode, entry.mtime = mode, int(time.time())
    return entry


def _moved(entry: tarfile.TarInfo, top: str, mode_mask: int) -> tarfile.TarInfo:
    """An engine's archive starts at the last part of the path that was asked for, and ours at the root."""

    def placed(name: str) -> str:
        return posixpath.join(top, name.partition("/")[2]).strip("/")

    moved = entry.replace(name=placed(entry.name), mode=entry.mode & mode_mask)
    moved.linkname = placed(entry.linkname) if entry.islnk() else entry.linkname
    moved.pax_headers = {key: value for key, value in entry.pax_headers.items() if key not in ("path", "linkpath")}
    return moved


def _is_excluded(path: str, patterns: Collection[str]) -> bool:
    """As tar's --exclude: a pattern may match any run of a path's parts."""
    return any(fnmatchcase(f"/{path}/", f"*/{each.removeprefix('./').strip('/')}/*") for each in patterns)


def _is_plain(entry: tarfile.TarInfo, *, is_top: bool) -> bool:
    if entry.issym():
        return not (is_top or entry.linkname.startswith("/") or ".." in entry.linkname.split("/"))
    return not entry.isdev()
