"""Protection against cross-site request forgery: an origin check, and a signed key in each form."""

import hmac
import secrets
from collections.abc import Mapping

from tooltrace_pytest.extras.server.errors import ApiError

KEY_FIELD = "form_key"


def require_same_origin(headers: Mapping[str, str]) -> None:
    """Checks `Sec-Fetch-Site`, or `Origin` where a browser sends only that. A script sends neither, and passes."""
    if site := headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        origin, hosts = headers.get("origin"), (headers.get("host"), headers.get("x-forwarded-host"))
        is_own = origin is None or origin.partition("://")[2] in hosts
    if not is_own:
        raise ApiError(403, "this form is taken only from the server's own page")


def new_form_key(cookie: str) -> str:
    """A new key for each rendered page, signed with the sign-in cookie."""
    nonce = secrets.token_hex(16)
    return f"{nonce}.{sign(cookie, 'form', nonce)}"


def require_form_key(cookie: str, key: str) -> None:
    nonce, _, signature = key.partition(".")
    if not hmac.compare_digest(signature.encode(), sign(cookie, "form", nonce).encode()):
        raise ApiError(403, "this form is not from a page of this sign-in; open the page again")


def sign(cookie: str, purpose: str, text: str) -> str:
    return hmac.new(cookie.encode(), f"{purpose} {text}".encode(), "sha256").hexdigest()
