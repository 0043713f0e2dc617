"""Stored sweeps: those that experiments left, and those that CI uploaded."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeVar

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.extras.server import archives, request_bodies
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.errors import as_bad_request
from tooltrace_pytest.extras.server.history import remove_sweeps
from tooltrace_pytest.extras.server.name_rules import Commit, Label, Name
from tooltrace_pytest.extras.server.result_store import extract_sweep
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import SweepView
from tooltrace_pytest.extras.server.sweep_summary import summarise
from tooltrace_pytest.extras.server.tables import Sweep
from tooltrace_pytest.extras.server.uploads import UploadedSweep, store_sweep
from tooltrace_pytest.results.sweep_report import SweepReport, report_path
from tooltrace_pytest.results.team_server import pack

T = TypeVar("T")
_BINARY = {"schema": {"type": "string", "format": "binary"}}
TAKES_ARCHIVE = {"application/octet-stream": _BINARY}
GIVES_ARCHIVE = {200: {"content": {"application/gzip": _BINARY}}}
router = guarded_router()


class ReportFile(SweepReport):
    results: list[EvalResult]


class Sweeps(BaseModel):
    sweeps: list[SweepView]


def folder_of(sweep_id: str, caller: Caller, server: Server) -> Path:
    with caller.reading() as scope:
        return server.results.folder_of(scope.get(Sweep, sweep_id))


async def with_unpacked_body(request: Request, server: Server, use: Callable[[Path], T]) -> T:
    """Unpacks the request's archive, and calls `use` with the folder on a thread. `use` may write beside it."""
    with server.results.scratch() as received:
        with (archive := received / "archive").open("wb") as file:
            async for chunk in request_bodies.chunks(request, server.config.limits.upload_bytes):
                file.write(chunk)

        def unpack_and_use() -> T:
            with server.results.scratch() as scratch:
                (unpacked := scratch / "unpacked").mkdir()
                archives.unpack(archive, unpacked, server.config.limits)
                return use(unpacked)

        async with server.unpacking:
            return await run_in_threadpool(unpack_and_use)


def archive_response(server: Server, write: Callable[[IO[bytes]], None]) -> Response:
    with server.results.scratch() as scratch:
        file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  # It outlives the folder.
    try:
        write(file)
    except BaseException:
        file.close()
        raise

    def content() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(2**20), b"")

    length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(content(), headers=length, media_type="application/gzip")


@router.post("/sweeps", status_code=201, **needs(Right.RUN, raw_body=TAKES_ARCHIVE))
async def upload_sweep(
    request: Request,
    caller: Caller,
    server: Server,
    label: Label | None = None,
    sweep_id: Name | None = None,
    commit: Commit | None = None,
) -> UploadedSweep:
    """A .tar.gz of a results folder. Its latest sweep is kept, or the one named. A resumed one replaces itself."""

    def store(unpacked: Path) -> UploadedSweep:
        with as_bad_request(unpacked, taken := unpacked.with_name("taken")):
            summary = summarise(taken, extract_sweep(unpacked, sweep_id, taken))
        with caller.changing() as scope:
            return store_sweep(scope, server.results, summary, taken, label, commit)

    return await with_unpacked_body(request, server, store)


@router.get("/sweeps", **needs(Right.READ))
def list_sweeps(caller: Caller, paging: Pagination) -> Sweeps:
    with caller.reading() as scope:
        return Sweeps(sweeps=SweepView.each(scope.newest(Sweep, **paging.model_dump())))


@router.get("/sweeps/{sweep_id}", **needs(Right.READ))
def get_sweep(sweep_id: str, caller: Caller) -> SweepView:
    with caller.reading() as scope:
        return SweepView.model_validate(scope.get(Sweep, sweep_id))


@router.get("/sweeps/{sweep_id}/report", response_model=ReportFile, **needs(Right.READ))
def get_report(sweep_id: str, caller: Caller, server: Server) -> Response:
    """Its `benchmark-*.json`, with every trial's result."""
    return FileResponse(report_path(folder_of(sweep_id, caller, server), sweep_id), media_type="application/json")


@router.get("/sweeps/{sweep_id}/archive", response_class=Response, **needs(Right.READ, answers=GIVES_ARCHIVE))
def get_archive(sweep_id: str, caller: Caller, server: Server) -> Response:
    """Its results folder as a .tar.gz."""
    folder = folder_of(sweep_id, caller, server)
    return archive_response(server, lambda file: pack(file, {".": folder}))


@router.delete("/sweeps/{sweep_id}", status_code=204, **needs(Right.ADMINISTER))
def remove_sweep(sweep_id: str, caller: Caller, server: Server) -> None:
    with caller.changing() as scope:
        remove_sweeps(scope, server.results, Sweep.id == scope.get(Sweep, sweep_id).id)
        record(scope, "sweep.removed", sweep_id)
