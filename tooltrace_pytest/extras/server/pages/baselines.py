"""Baselines, and the requests that wait for a decision."""

import json

from fastapi import Request, Response

from tooltrace_pytest.extras.server import approvals, publishing
from tooltrace_pytest.extras.server.access_control import Caller, Server, needs, page_router
from tooltrace_pytest.extras.server.approvals import Advice
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.pages.comparisons import compare_for_page
from tooltrace_pytest.extras.server.pages.forms import Form
from tooltrace_pytest.extras.server.pages.paging import ROWS, Offset, page_of
from tooltrace_pytest.extras.server.pages.viewer import recent_sweeps
from tooltrace_pytest.extras.server.publishing import PUBLISH, FromSweep
from tooltrace_pytest.extras.server.rendering import redirect, render
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.routes.sweeps import folder_of
from tooltrace_pytest.extras.server.tables import Approval, Baseline, Sweep
from tooltrace_pytest.results.sides import Side

router = page_router()


@router.get("/baselines", **needs(Right.READ))
def list_baselines(request: Request, caller: Caller, offset: Offset = 0) -> Response:
    with caller.reading() as scope:
        return render(
            request,
            "baselines",
            page=page_of(scope.newest(Baseline, limit=ROWS + 1, offset=offset), offset),
            waiting=page_of(scope.newest(Approval, Approval.status == "pending", limit=ROWS + 1), 0),
            recent=recent_sweeps(scope),
            needs_approval=scope.workspace.policy["publication_requires_approval"],
        )


@router.post("/baselines", **needs(Right.RUN))
def record_baseline(form: Form, server: Server) -> Response:
    source = form.read(FromSweep)
    with publishing.from_sweep(source.name, folder_of(source.sweep_id, form.caller, server), server.results) as draft:

        def publish(scope: Scope, _: object) -> str:
            request_id = approvals.publish_or_request(scope, server.results, draft).request_id
            return f"approvals/{request_id}" if request_id else f"baselines/{source.name}"

        return form.once(publish)


@router.get("/baselines/{name:path}", **needs(Right.READ))
def one_baseline(name: str, request: Request, caller: Caller, server: Server) -> Response:
    if not (name := name.rstrip("/")):
        return redirect(request, "baselines")
    with caller.reading() as scope:
        if (waiting := approvals.pending_requests(scope, name)) and not scope.find(Baseline, name):
            return redirect(request, f"approvals/{waiting[0].id}")
        baseline = approvals.published_baseline(scope, name)
        sides = publishing.sides_in(baseline.content.encode(), server.results)
        return render(
            request,
            "baseline",
            baseline=baseline,
            sides=sides,
            waiting=waiting,
            stored=_viewable_sweep_ids(scope, sides),
        )


@router.get("/approvals", **needs(Right.READ))
def list_approvals(request: Request, caller: Caller, offset: Offset = 0) -> Response:
    with caller.reading() as scope:
        return render(request, "approvals", page=page_of(scope.newest(Approval, limit=ROWS + 1, offset=offset), offset))


@router.get("/approvals/{request_id}", **needs(Right.READ))
def one_approval(request_id: str, request: Request, caller: Caller, server: Server) -> Response:
    with caller.reading() as scope:
        approval = scope.get(Approval, request_id)
        name = str(approval.payload.get("name", "")) if approval.action == PUBLISH else ""
        new = publishing.sides_in(approval.baseline.encode(), server.results) if approval.baseline else []
        current = scope.find(Baseline, name) if new else None
        old = publishing.sides_in(current.content.encode(), server.results) if current else []
        others = [each for each in approvals.pending_requests(scope, name) if each.id != approval.id] if new else []
        stored = _viewable_sweep_ids(scope, new)
    return render(
        request,
        "approval",
        approval=approval,
        name=name,
        details=approval.payload.get("yaml") or json.dumps(approval.payload, indent=2, ensure_ascii=False),
        sides=new,
        stored=stored,
        comparison=compare_for_page(old, new) if old else None,
        is_stale=bool(old) and max(side.created_at for side in new) < max(side.created_at for side in old),
        newer=[each for each in others if each.created_at > approval.created_at],
        older=[each for each in others if each.created_at < approval.created_at],
    )


@router.post("/approvals/{request_id}/reviews", **needs(Right.REVIEW))
def review_approval(request_id: str, form: Form) -> Response:
    advice = form.read(Advice, recommend=form.choice("recommend"))
    return form.once(lambda scope, _: f"approvals/{approvals.review(scope, request_id, advice).id}")


@router.post("/approvals/{request_id}/decide", **needs(Right.ADMINISTER))
def decide_approval(request_id: str, form: Form, server: Server) -> Response:
    approve = form.choice("approve")
    return form.once(lambda scope, _: f"approvals/{approvals.decide(scope, server.results, request_id, approve).id}")


def _viewable_sweep_ids(scope: Scope, sides: list[Side]) -> set[str]:
    """The ids of these sides' sweeps whose files this server has."""
    sweeps = (scope.find(Sweep, side.sweep_id) for side in sides if side.sweep_id and side.sweep_id.isprintable())
    return {sweep.id for sweep in sweeps if sweep and sweep.has_files}
