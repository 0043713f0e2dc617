"""Telling a form that our own page sent from one that another site made a browser send."""

import hmac
import secrets
from collections.abc import Mapping

from tooltrace_pytest.extras.server.errors import ApiError

KEY_FIELD = "form_key"


def require_own_site(headers: Mapping[str, str]) -> None:
    """By what the browser says. Over plain HTTP it names only the origin, and a program names neither."""
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        origin, hosts = headers.get("origin"), (headers.get("host"), headers.get("x-forwarded-host"))
        is_own = origin is None or origin.partition("://")[2] in hosts
    if not is_own:
        raise ApiError(403, "this form is taken only from the server's own page")


def new_key(cookie: str) -> str:
    """For one showing of a page. Only who has the cookie can make one."""
    nonce = secrets.token_hex(16)
    return f"{nonce}.{signed(cookie, 'form', nonce)}"


def require_own_key(cookie: str, key: str) -> None:
    nonce, _, signature = key.partition(".")
    if not hmac.compare_digest(signature.encode(), signed(cookie, "form", nonce).encode()):
        raise ApiError(403, "this form is not from a page of this sign-in; open the page again")


def signed(cookie: str, purpose: str, text: str) -> str:
    return hmac.new(cookie.encode(), f"{purpose} {text}".encode(), "sha256").hexdigest()
