"""One sweep in the viewer, and any two compared."""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request, Response

from tooltrace_pytest.extras.server.access_control import Caller, Server, needs, page_router
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError, as_bad_request
from tooltrace_pytest.extras.server.pages.comparisons import compare_for_page
from tooltrace_pytest.extras.server.rendering import redirect, render
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import SweepView
from tooltrace_pytest.extras.server.tables import Sweep
from tooltrace_pytest.results.sides import Side
from tooltrace_pytest.results.stored_sides import load_sides

_SUGGESTED = 100
router = page_router()


class ChosenSweep(NamedTuple):
    sweep: SweepView
    agents: list[str]
    agent: str
    """Empty for all of them."""
    sides: Sequence[Side]


def recent_sweeps(scope: Scope) -> list[SweepView]:
    return SweepView.each(scope.newest(Sweep, Sweep.folder.is_not(None), limit=_SUGGESTED))


def _sweep(scope: Scope, sweep_id: str) -> Sweep:
    if sweep := scope.find(Sweep, sweep_id):
        return sweep
    where = f"in the workspace {scope.workspace.id}"
    raise ApiError(404, f"there is no sweep {sweep_id!r} {where}. It was removed, or was never uploaded here")


@router.get("/sweeps/{sweep_id}", **needs(Right.READ))
def to_viewer(sweep_id: str, request: Request, caller: Caller) -> Response:
    with caller.reading() as scope:
        return redirect(request, f"sweeps/{_sweep(scope, sweep_id).id}/")


@router.get("/sweeps/{sweep_id}/{path:path}", **needs(Right.READ))
def viewer(sweep_id: str, path: str, request: Request, caller: Caller, server: Server) -> Response:
    return _from_viewer([sweep_id], path, request, caller, server)


@router.get("/compare/{other_id}/{sweep_id}/{path:path}", **needs(Right.READ))
def viewer_of_two(
    other_id: str, sweep_id: str, path: str, request: Request, caller: Caller, server: Server
) -> Response:
    return _from_viewer([other_id, sweep_id], path, request, caller, server)


def _from_viewer(sweep_ids: list[str], path: str, request: Request, caller: Caller, server: Server) -> Response:
    with caller.reading() as scope:
        folders = [server.results.folder_of(_sweep(scope, each)) for each in sweep_ids]
    site = server.site_of(*folders, home="../" * (len(folders) + 1))
    reply = site.get(path, request.headers.get("if-none-match"))
    return Response(reply.body, reply.status, reply.headers)


@router.get("/compare", **needs(Right.READ))
def compare(
    request: Request,
    caller: Caller,
    server: Server,
    baseline: str = "",
    current: str = "",
    baseline_agent: str = "",
    current_agent: str = "",
) -> Response:
    asked = {"baseline": baseline.strip(), "current": current.strip()}
    with caller.reading() as scope:
        recent = recent_sweeps(scope)
        sweeps = [_sweep(scope, each) for each in asked.values()] if all(asked.values()) else []
    chosen = [_chosen(server, *each) for each in zip(sweeps, (baseline_agent, current_agent), strict=False)]
    comparison = compare_for_page(chosen[0].sides, chosen[1].sides) if chosen else None
    sides = dict(zip(asked, chosen, strict=False))
    return render(request, "compare", asked=asked, recent=recent, chosen=sides, comparison=comparison)


def _chosen(server: Server, sweep: Sweep, agent: str) -> ChosenSweep:
    """Takes all the sweep's agents if it has no `agent`, as when the form still holds another sweep's choice."""
    with as_bad_request(folder := server.results.folder_of(sweep)):
        sides = load_sides(str(folder), folder)
    own = [side for side in sides if side.agent == agent]
    return ChosenSweep(
        SweepView.model_validate(sweep), [side.agent for side in sides], agent if own else "", own or sides
    )
