"""Storing and fetching named baselines."""

from pathlib import Path
from typing import IO

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from tooltrace_pytest.extras.server import approvals, publishing, request_bodies
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.approvals import Publication
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import Label
from tooltrace_pytest.extras.server.publishing import Draft, FromSweep
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.routes.sweeps import (
    GIVES_ARCHIVE,
    TAKES_ARCHIVE,
    archive_response,
    folder_of,
    with_unpacked_body,
)
from tooltrace_pytest.extras.server.schemas import BaselineView
from tooltrace_pytest.extras.server.tables import Baseline
from tooltrace_pytest.results.baselines import BaselineFile
from tooltrace_pytest.results.team_server import BASELINE_FILE, REPLIES_FILE, pack_baseline

MAX_BASELINE_BYTES = 2**24
router = guarded_router()


class Baselines(BaseModel):
    baselines: list[BaselineView]


_PENDING_APPROVAL = {202: {"model": Publication, "description": "Waiting for an admin's approval"}}
_FILE = {"application/json": {"schema": {"$ref": f"#/components/schemas/{BaselineFile.__name__}"}}}


@router.put("/baselines/{name:path}", status_code=201, **needs(Right.RUN, answers=_PENDING_APPROVAL, raw_body=_FILE))
async def store_baseline(
    name: Label, request: Request, caller: Caller, server: Server, response: Response
) -> Publication:
    """The body is a file that `tooltrace baseline` wrote."""
    content = await request_bodies.read_all(request, MAX_BASELINE_BYTES)
    baseline = await run_in_threadpool(publishing.from_file, name, content, server.results)
    return await run_in_threadpool(_publish_or_request, Draft(baseline), caller, server, response)


@router.put(
    "/baseline-archives/{name:path}",
    status_code=201,
    **needs(Right.RUN, answers=_PENDING_APPROVAL, raw_body=TAKES_ARCHIVE),
)
async def store_baseline_archive(
    name: Label, request: Request, caller: Caller, server: Server, response: Response
) -> Publication:
    """A .tar.gz of `baseline.json` and, if it has recorded replies, `baseline.replies.jsonl.gz`."""

    def store(unpacked: Path) -> Publication:
        file, replies = unpacked / BASELINE_FILE, unpacked / REPLIES_FILE
        if not file.is_file() or any(each not in (file, replies) or each.is_dir() for each in unpacked.iterdir()):
            raise ApiError(400, f"the archive must hold {BASELINE_FILE}, and nothing else but {REPLIES_FILE}")
        if file.stat().st_size > MAX_BASELINE_BYTES:
            raise ApiError(413, f"{BASELINE_FILE} is over the limit of {MAX_BASELINE_BYTES:,} bytes")
        baseline = publishing.from_file(name, file.read_bytes(), server.results)
        return _publish_or_request(Draft(baseline, replies if replies.exists() else None), caller, server, response)

    return await with_unpacked_body(request, server, store)


@router.post("/baselines", status_code=201, **needs(Right.RUN, answers=_PENDING_APPROVAL))
def record_baseline(source: FromSweep, caller: Caller, server: Server, response: Response) -> Publication:
    """From a stored sweep."""
    with publishing.from_sweep(source.name, folder_of(source.sweep_id, caller, server), server.results) as draft:
        return _publish_or_request(draft, caller, server, response)


def _publish_or_request(draft: Draft, caller: Caller, server: Server, response: Response) -> Publication:
    with caller.changing() as scope:
        publication = approvals.publish_or_request(scope, server.results, draft)
    response.status_code = 202 if publication.status == "pending" else 201
    return publication


@router.get("/baselines", **needs(Right.READ))
def list_baselines(caller: Caller, paging: Pagination) -> Baselines:
    with caller.reading() as scope:
        return Baselines(baselines=BaselineView.each(scope.newest(Baseline, **paging.model_dump())))


@router.get("/baselines/{name:path}", response_model=BaselineFile, **needs(Right.READ))
def get_baseline(name: Label, caller: Caller) -> Response:
    """Its file. While its first request waits for approval, the 404 says so."""
    with caller.reading() as scope:
        return Response(approvals.published_baseline(scope, name).content, media_type="application/json")


@router.get("/baseline-archives/{name:path}", response_class=Response, **needs(Right.READ, answers=GIVES_ARCHIVE))
def get_baseline_archive(name: Label, caller: Caller, server: Server) -> Response:
    """Its file and its recorded replies, as `--tooltrace-baseline` fetches them."""

    def write(archive: IO[bytes]) -> None:
        with caller.reading() as scope:
            baseline = approvals.published_baseline(scope, name)
            content = baseline.content
        with server.results.scratch() as scratch:
            (file := scratch / BASELINE_FILE).write_bytes(content.encode())
            try:
                replies = server.results.path(baseline.replies) / REPLIES_FILE if baseline.replies else None
                pack_baseline(archive, file, replies)
            except FileNotFoundError:  # It was replaced meanwhile, or restored without them. It gates all the same.
                archive.seek(0)
                archive.truncate()
                pack_baseline(archive, file, None)

    return archive_response(server, write)


@router.delete("/baselines/{name:path}", status_code=204, **needs(Right.ADMINISTER))
def remove_baseline(name: Label, caller: Caller, server: Server) -> None:
    with caller.changing() as scope:
        scope.session.delete(baseline := scope.get(Baseline, name))
        server.results.remove(scope, baseline.replies)
        record(scope, "baseline.removed", name)
