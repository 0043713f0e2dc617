"""A client for the team server. Its token goes to the server that the environment names beside it, and nowhere else."""

import asyncio
import atexit
import gzip
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO
from urllib.parse import SplitResult, unquote, urlsplit

from tooltrace_pytest.api.errors import ToolTraceError, UsageError, cannot_write
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.host.addresses import is_loopback
from tooltrace_pytest.host.server_token import TOKEN_VARIABLE, server_token

SERVER_VARIABLE = "TOOLTRACE_SERVER"
BASELINE_FILE, REPLIES_FILE = "baseline.json", "baseline.replies.jsonl.gz"
"""The members of a baseline's archive. The second is optional."""

_BASELINE_PATH = re.compile(r"/(?:api/v1/)?baselines/(\w[\w.-]*(?:/\w[\w.-]*)*)/?", re.ASCII)
_PORTS = {"http": 80, "https": 443}
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 900
_MAX_REASON_BYTES = 2**16
_MAX_ANSWER_BYTES = 2**30


class TeamServer:
    """The one in `TOOLTRACE_SERVER`. No flag or file can name another, since a pull request can change those."""

    def __init__(self) -> None:
        if not (address := os.environ.get(SERVER_VARIABLE, "").strip()):
            raise UsageError(f"set {SERVER_VARIABLE} to the team server's address, and {TOKEN_VARIABLE} to a token")
        self._url = url = _split(address, SERVER_VARIABLE)
        if url.scheme == "http" and not is_loopback(url.hostname):
            raise UsageError(
                f"{SERVER_VARIABLE} must start with https://, or its token would cross the network unencrypted"
            )
        self.address = f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
        self._token = server_token()
        if not self._token:
            raise UsageError(f"set {TOKEN_VARIABLE} to a token for {self.address}")
        if not re.fullmatch(r"ttk_[0-9A-Za-z]+", self._token):
            raise UsageError(f"{TOKEN_VARIABLE} holds no token of a team server, which would start with ttk_")

    def baseline_name(self, address: str) -> str:
        """From the address of its page or of its file, which must be on this server."""
        url, own = _split(address, "a baseline's address"), self._url
        prefix = own.path.rstrip("/")
        if _origin(url) != _origin(own) or not url.path.startswith(f"{prefix}/"):
            raise UsageError(
                f"the baseline {self._shown(address)} is not on {self.address}, the server that {SERVER_VARIABLE} "
                "names for the token"
            )
        if not (found := _BASELINE_PATH.fullmatch(unquote(url.path.removeprefix(prefix)))):
            raise UsageError(f"a baseline's address is {self.address}/baselines/NAME; got {self._shown(address)}")
        return found[1]

    def call(
        self, method: str, route: str, into: IO[bytes], query: Mapping[str, str] = {}, body: IO[bytes] | None = None
    ) -> None:
        """`route` is under `/api/v1/`. The answer is written `into`, and a refusal raised with the server's reason."""
        import aiohttp

        try:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # Leaves the thread's own loop alone.
                runner.run(self._call(method, route, into, query, body))
        except (aiohttp.ClientError, OSError) as error:
            raise ToolTraceError(f"cannot reach {self.address}: {self._shown(_cause(error))}") from None

    async def _call(
        self, method: str, route: str, into: IO[bytes], query: Mapping[str, str], body: IO[bytes] | None
    ) -> None:
        import ssl

        import aiohttp

        authorities = os.environ.get("REQUESTS_CA_BUNDLE") if "SSL_CERT_FILE" not in os.environ else None
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            session.request(
                method,
                f"{self.address}/api/v1/{route}",
                params=query,
                data=body,
                headers={"Authorization": f"Bearer {self._token}"},
                allow_redirects=False,
                expect100=body is not None,  # So that a refusal arrives as one, and not as a broken pipe.
                proxy=self._proxy(),
                ssl=self._url.scheme == "http" or ssl.create_default_context(cafile=authorities or None),
            ) as response,
        ):
            is_accepted, received = 200 <= response.status < 300, b""
            async for chunk in response.content.iter_any():
                if is_accepted:
                    into.write(chunk)
                    if into.tell() > _MAX_ANSWER_BYTES:
                        raise ToolTraceError(f"the answer of {self.address} is over {_MAX_ANSWER_BYTES:,} bytes")
                elif len(received := received + chunk) > _MAX_REASON_BYTES:
                    break
            if not is_accepted:
                raise self._refusal(response.status, response.reason or "", received)

    def _proxy(self) -> str | None:
        """Only for HTTPS, where a proxy carries the request without reading it."""
        from urllib.request import getproxies, proxy_bypass

        if is_loopback(self._url.hostname) or proxy_bypass(self._url.netloc):
            return None
        proxy = getproxies().get("https") or getproxies().get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def _refusal(self, status: int, phrase: str, body: bytes) -> ToolTraceError:
        reason = f"{phrase}. That is no answer of a team server; check {SERVER_VARIABLE}, and any proxy before it"
        if 300 <= status < 400:
            reason = f"a redirect, which the token does not follow; set {SERVER_VARIABLE} to the server's own address"
        else:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                reason = str(json.loads(body)["error"])
        if status == 401:
            reason += f" ({TOKEN_VARIABLE} is unknown there, or has expired)"
        kind = ToolTraceError if status >= 500 or status == 429 else UsageError
        return kind(f"{self.address} answered {status}: {self._shown(reason)}")

    def _shown(self, text: str) -> str:
        return one_line(text.replace(self._token, "[REDACTED]"), 1200)


def is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


@cache
def fetched_baseline(address: str) -> Path:
    """Its file, with any recorded replies beside it, in a folder that lasts as long as this process."""
    server = TeamServer()
    name, folder, owner = server.baseline_name(address), Path(tempfile.mkdtemp(prefix="tooltrace-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)  # Not in a fork.
    with tempfile.TemporaryFile() as archive:
        server.call("GET", f"baseline-archives/{name}", archive)
        archive.seek(0)
        if not _unpack_baseline(archive, folder):
            raise ToolTraceError(f"{server.address} sent no whole baseline; check {SERVER_VARIABLE}")
    return folder / BASELINE_FILE


def _unpack_baseline(archive: IO[bytes], folder: Path) -> bool:
    import tarfile

    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as tar:
            for member in tar:
                is_ours = member.name in (BASELINE_FILE, REPLIES_FILE) and member.isfile()
                if is_ours and member.size <= _MAX_ANSWER_BYTES and (content := tar.extractfile(member)):
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
        return False
    except OSError as error:
        raise cannot_write(folder, error) from None
    return (folder / BASELINE_FILE).exists()


def pack_baseline(archive: IO[bytes], baseline: Path, replies: Path | None) -> None:
    pack(archive, {BASELINE_FILE: baseline, **({REPLIES_FILE: replies} if replies else {})}, level=1)


def pack(archive: IO[bytes], members: Mapping[str, Path], level: int = 6) -> None:
    """Write these files and folders as a .tar.gz that names no user, and rewind it."""
    import tarfile

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=level) as tar:
        for name, path in members.items():
            tar.add(path.resolve(), name, filter=anonymous)
            tar.inodes.clear()  # type: ignore[attr-defined]  # Else a file with two names would go as a link.
    archive.seek(0)


def _split(address: str, what: str) -> SplitResult:
    """No error repeats the address, which may hold a secret."""
    with suppress(ValueError):
        url = urlsplit(address)
        if url.username is not None or url.query or url.fragment or "ttk_" in address:
            raise UsageError(f"{what} takes no login, token or query; the token goes in {TOKEN_VARIABLE}")
        if url.scheme in _PORTS and re.fullmatch(r"[\w.:-]+", url.hostname or "") and url.port != 0:
            return url
    raise UsageError(f"{what} must be a URL, such as https://tooltrace.example.com")


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or _PORTS[url.scheme]


def _cause(error: Exception) -> str:
    """A proxy's error quotes its address, password and all."""
    said = str(getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error)
    return re.sub(r"://[^/\s@]*@", "://", said) or "it did not answer in time"
