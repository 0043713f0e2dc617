"""Signing in with a token, and signing out."""

import re

from fastapi import Request, Response

from tooltrace_pytest.extras.server import accounts
from tooltrace_pytest.extras.server.access_control import Server, needs, page_router
from tooltrace_pytest.extras.server.accounts import COOKIE, SIGN_IN_HOURS
from tooltrace_pytest.extras.server.rendering import redirect, render
from tooltrace_pytest.extras.server.rights import Right

_RELATIVE_URL = re.compile(r"(?:\w[\w.@%+-]*/?)*+(?:\?[\w.~%+=&-]*)?", re.ASCII)
router = page_router()


@router.get("/sign-in", **needs(Right.OPEN))
def sign_in_form(request: Request) -> Response:
    return render(request, "sign-in", problem=None, hours=SIGN_IN_HOURS)


@router.post("/sign-in", **needs(Right.OPEN))
def sign_in(request: Request, server: Server, next: str = "") -> Response:
    """The form posts to its own address, so the browser carries a link's fragment through both redirects."""
    if not (cookie := accounts.sign_in(server.database, request.state.form.get("token", [""])[0])):
        return render(request, "sign-in", 401, problem="That token is unknown or has expired.", hours=SIGN_IN_HOURS)
    response = redirect(request, next if _RELATIVE_URL.fullmatch(next) else "")
    # With no path, the browser keeps it to the proxy's prefix. Lax lets a link from another site open signed in.
    is_secure = request.scope["scheme"] == "https"
    response.set_cookie(COOKIE, cookie, SIGN_IN_HOURS * 3600, path=None, secure=is_secure, httponly=True)
    return response


@router.post("/sign-out", **needs(Right.OPEN))
def sign_out(request: Request, server: Server) -> Response:
    accounts.sign_out(server.database, request.cookies.get(COOKIE, ""))
    (response := redirect(request, "sign-in")).set_cookie(COOKIE, "", 0, path=None, httponly=True)
    return response
