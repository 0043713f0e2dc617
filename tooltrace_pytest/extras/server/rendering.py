"""Filling the pages' templates. Every link is relative, so that a proxy can serve the site under a prefix."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from tooltrace_pytest.api.text import counted, percent, printable
from tooltrace_pytest.extras.server import csrf
from tooltrace_pytest.extras.server.accounts import COOKIE
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.rights import RIGHTS
from tooltrace_pytest.results.headline import dollars

_TITLES = {403: "Not allowed", 404: "Not here", 409: "Not done", 429: "Over a limit", 500: "Failed", 503: "Try again"}


def relative_root(request: Request) -> str:
    """The relative URL of the site's root."""
    return "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"


def render(
    request: Request, template: str, status: int = 200, headers: Mapping[str, str] | None = None, **values: object
) -> Response:
    user, root = getattr(request.state, "user", None), relative_root(request)

    def link(path: str = "", **query: object) -> str:
        given = {name: value for name, value in query.items() if value}
        return root + quote(path) + f"?{urlencode(given)}" * bool(given)

    def viewer_link(sweep_id: str, agent: str | None = None, task: str | None = None, beside: str = "") -> str:
        """To one agent's results or one task's trials, or to their comparison with the sweep `beside`."""
        chosen = {"group": f"{sweep_id}:{agent}", **({"task": task} if task else {})}
        view = "compare" if beside else "trials" if task else ""
        fragment = f"#/{view}?{urlencode(chosen, quote_via=quote)}" if agent else ""
        return link(f"compare/{beside}/{sweep_id}/" if beside else f"sweeps/{sweep_id}/") + fragment

    common = {
        "user": user,
        "rights": RIGHTS[user.role] if user else (),
        "link": link,
        "viewer_link": viewer_link,
        "form_key": csrf.new_form_key(request.cookies[COOKIE]) if user and COOKIE in request.cookies else "",
        "style": _style(),
    }
    page = _templates().get_template(f"{template}.html").render(common | values)
    return HTMLResponse(page, status, {"Content-Security-Policy": _content_security_policy(), **(headers or {})})


def redirect(request: Request, path: str) -> Response:
    """`path` is relative to the site's root, and is already quoted."""
    return RedirectResponse(relative_root(request) + path, 303)


def error_page(request: Request, error: ApiError) -> Response:
    title = _TITLES.get(error.status, "Not understood")
    return render(request, "error", error.status, error.headers, title=title, error=error.body)


@cache
def _style() -> str:
    """The site's CSS, after the viewer's variables for colours and fonts."""
    viewer = (files("tooltrace_pytest.reports.viewer") / "assets/base.css").read_text("utf-8")
    return "\n".join(
        [*re.findall(r"(?s):root \{.*?\}", viewer)[:1], (files(__package__) / "templates/site.css").read_text("utf-8")]
    )


@cache
def _content_security_policy() -> str:
    digest = base64.b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "percent": percent,
        "dollars": dollars,
        "mean_dollars": lambda amount: dollars(float(f"{amount:.3g}")),
        "round_up": _round_up,
        "counted": counted,
        "printable": printable,
        "number": "{:,}".format,
        "minute": lambda moment: moment[:16].replace("T", " "),
        "short_commit": lambda commit: re.sub(r"^([0-9a-f]{8})[0-9a-f]+", r"\1", commit),
        "sentence": lambda text: text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?"))),
    }
    return templates


def _round_up(value: float) -> float:
    """The top of an axis: a round number whose half is one too."""
    unit = 10.0 ** math.floor(math.log10(value := max(value, 1e-5)))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10, 20) if step * unit >= value)
