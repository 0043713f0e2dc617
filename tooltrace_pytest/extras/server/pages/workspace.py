"""A workspace's users and tokens, its policy and quotas, and its audit log."""

from fastapi import Request, Response
from sqlalchemy import select

from tooltrace_pytest.extras.server import accounts
from tooltrace_pytest.extras.server.access_control import Caller, needs, page_router
from tooltrace_pytest.extras.server.accounts import COOKIE, TOKEN_DAYS, Grant, NewUser
from tooltrace_pytest.extras.server.audit_and_events import audit_log
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.pages.forms import Form, derived_token
from tooltrace_pytest.extras.server.pages.paging import ROWS, Offset, page_of
from tooltrace_pytest.extras.server.quotas import quota_of
from tooltrace_pytest.extras.server.rendering import render
from tooltrace_pytest.extras.server.rights import RIGHTS, Right
from tooltrace_pytest.extras.server.schemas import Policy, UserView, from_now
from tooltrace_pytest.extras.server.tables import UsedForm, User
from tooltrace_pytest.host.facts import timestamp

_TOKEN_SHOWN_MINUTES = 2
router = page_router()


@router.get("/users", **needs(Right.READ))
def list_users(request: Request, caller: Caller, issued: str = "", offset: Offset = 0) -> Response:
    """A new token shows for a moment, and only in the browser that asked for it."""
    with caller.reading() as scope:
        used = scope.find(UsedForm, issued)
        token = (
            derived_token(request, used) if used and used.created_at > from_now(minutes=-_TOKEN_SHOWN_MINUTES) else ""
        )
        owner = scope.session.scalar(select(User.id).where(User.token_hash == accounts.digest(token)))
        page = page_of(UserView.each(scope.newest(User, limit=ROWS + 1, offset=offset)), offset)
    roles = {
        role: [right for right in Right if right in own and right is not Right.OPEN] for role, own in RIGHTS.items()
    }
    return render(
        request,
        "users",
        page=page,
        issued=issued,
        token=token,
        owner=owner,
        roles=roles,
        days=TOKEN_DAYS,
        now=timestamp(),
    )


@router.post("/users", **needs(Right.ADMINISTER))
def add_user(form: Form) -> Response:
    return _add(form, form.read(NewUser))


@router.post("/auditor-grants", **needs(Right.ADMINISTER))
def grant_audit(form: Form) -> Response:
    return _add(form, form.read(Grant))


def _add(form: Form, new: NewUser | Grant) -> Response:
    def add(scope: Scope, used: UsedForm) -> str:
        accounts.add_user(scope, new, derived_token(form.request, used))
        return f"users?issued={used.id}"

    return form.once(add)


@router.post("/users/{user_id}/token", **needs(Right.ADMINISTER))
def replace_token(user_id: str, form: Form) -> Response:
    def replace(scope: Scope, used: UsedForm) -> str:
        issued = accounts.replace_token(scope, user_id, derived_token(form.request, used))
        if user_id == scope.actor:
            accounts.move_sign_in_to_token(scope, form.request.cookies[COOKIE], issued.token)
        return f"users?issued={used.id}"

    return form.once(replace)


@router.post("/users/{user_id}/remove", **needs(Right.ADMINISTER))
def remove_user(user_id: str, form: Form) -> Response:
    def remove(scope: Scope, _: UsedForm) -> str:
        accounts.remove_user(scope, user_id)
        return "users"

    return form.once(remove)


@router.get("/policy", **needs(Right.READ))
def policy(request: Request, caller: Caller) -> Response:
    with caller.reading() as scope:
        return render(request, "policy", policy=Policy(**scope.workspace.policy), quota=quota_of(scope))


@router.get("/audit", **needs(Right.AUDIT))
def audit(request: Request, caller: Caller, offset: Offset = 0) -> Response:
    with caller.reading() as scope:
        log = audit_log(scope, ROWS + 1, offset)
    return render(request, "audit", log=log, page=page_of(log.entries, offset))
