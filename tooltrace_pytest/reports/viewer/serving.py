"""`tooltrace serve`."""

import asyncio
import ipaddress
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from pydantic import Field
from yarl import URL

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.reports.viewer.labels import WORDS, LabelSite
from tooltrace_pytest.reports.viewer.site import HTML, NOT_FOUND, Reply, Site, answer, reply
from tooltrace_pytest.results.bundles.store import SUFFIX

Get = Callable[[str, str | None], Reply]


class ServeAnswer(Answer):
    dir: Path
    url: str
    is_loopback: bool = Field(exclude=True)

    def lines(self) -> Iterable[str]:
        yield f"serving {self.dir} at {self.url} (Ctrl+C stops it)"

    def notices(self) -> Iterable[str]:
        if not self.dir.exists():
            yield f"{self.dir} does not exist yet; its trials will show as a sweep writes them"
        if not self.is_loopback:
            yield "there is no login: whoever can reach this address can read every transcript"


def serve_forever(
    source: Path, host: str, port: int, announce: Callable[[ServeAnswer], object], labels: Path | None = None
) -> None:
    if not host.strip():  # To the system, that would mean every interface.
        raise UsageError("--host is empty; give an address, such as 127.0.0.1")
    asyncio.run(_run(application(source, host, labels), source, host, port, announce))


async def _run(
    app: web.Application, source: Path, host: str, port: int, announce: Callable[[ServeAnswer], object]
) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise UsageError(f"cannot listen on {host} port {port}: {error}; give another --host or --port") from None
        address, port, *_ = runner.addresses[0]
        url = URL.build(scheme="http", host=address, port=port, path="/")
        announce(ServeAnswer(dir=source, url=str(url), is_loopback=ipaddress.ip_address(address).is_loopback))
        await asyncio.Future()
    finally:
        await runner.cleanup()


def application(source: Path, host: str, labels: Path | None = None) -> web.Application:
    """With `labels`, it serves only the page that fills in that file."""
    labelling = LabelSite(labels, source) if labels else None
    get = partial(answer, labelling) if labelling else _content_of(source)

    async def respond(request: web.Request) -> Reply:
        path = request.match_info["path"]
        if not is_allowed_host(request.headers.get("Host", ""), host):
            return reply(403, b"Open this server by its address, or by the name given to --host.")
        if request.method != "PUT":
            return await asyncio.to_thread(get, path, request.headers.get("If-None-Match"))
        # A browser lets no other site send a PUT unless we agree to it first, which we never do.
        word = (await request.read()).decode(errors="replace")
        if word not in WORDS.values():
            return reply(400, b"A label is pass, fail or empty.")
        is_stored = labelling is not None and await asyncio.to_thread(labelling.label, path, word)
        return reply(200, b"Saved.") if is_stored else NOT_FOUND

    async def handle(request: web.Request) -> web.Response:
        try:
            found = await respond(request)
        except OSError as error:
            found = reply(500, f"The folder cannot be read: {error.strerror}.".encode())
        except ToolTraceError as error:
            found = reply(500, str(error).encode())
        return web.Response(status=found.status, headers=found.headers, body=found.body)

    app = web.Application()
    app.router.add_get("/{path:.*}", handle)
    if labelling:
        app.router.add_put("/labels/{path}", handle)
    return app


def is_allowed_host(header: str, host: str) -> bool:
    """Guards against DNS rebinding, which needs a host name and cannot use an IP address."""
    with suppress(ValueError):
        name = URL(f"//{header}").host or ""
        return name in ("localhost", host.lower()) or bool(ipaddress.ip_address(name))
    return False


def _content_of(source: Path) -> Get:
    if source.is_file() and source.suffix.lower() == ".html":
        return _built_report(source.resolve())
    if source.suffix == SUFFIX:
        raise UsageError(f"{source} is one bundle; name the folder that holds it")
    try:
        names = os.listdir(source)
    except FileNotFoundError:
        if source.suffix.lower() == ".html":
            raise UsageError(f"cannot serve {source}: there is no such report") from None
        names = []  # A sweep may be about to make it.
    except OSError as error:
        raise UsageError(f"cannot serve {source}: {error.strerror}; name a results folder or an HTML report") from None
    pages = [name for name in names if name == "index.html"] or [name for name in names if name.endswith(".html")]
    has_results = any(name.endswith(SUFFIX) or name.startswith("plan-") for name in names)
    return _built_report(source / pages[0]) if len(pages) == 1 and not has_results else Site(source).get


def _built_report(file: Path) -> Get:
    def get(path: str, etag: str | None) -> Reply:
        is_there = path in ("", file.name) and file.is_file() and not file.is_symlink()
        return reply(200, file.read_bytes(), HTML) if is_there else NOT_FOUND

    return get
