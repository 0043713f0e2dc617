"""The ASGI application."""

from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.pages import baselines as baseline_pages
from tooltrace_pytest.extras.server.pages import experiments as experiment_pages
from tooltrace_pytest.extras.server.pages import history, sign_in, viewer, workspace
from tooltrace_pytest.extras.server.rendering import error_page, relative_root
from tooltrace_pytest.extras.server.routes import (
    approvals,
    baselines,
    events,
    experiments,
    governance,
    operations,
    sweeps,
    transfer,
    users,
    webhooks,
)
from tooltrace_pytest.extras.server.services import Services

_ROUTES = (operations, experiments, sweeps, baselines, approvals, users, governance, events, webhooks, transfer)
PAGES = (sign_in, history, viewer, experiment_pages, baseline_pages, workspace)


def create_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="tooltrace",
        version=FRAMEWORK_VERSION,
        openapi_url=None,  # `operations` serves it, behind the same guard as every other route.
        webhooks=webhooks.outgoing,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, Exception: _internal_error},
    )
    app.router.routes += [route for area in (*_ROUTES, *PAGES) for route in area.router.routes]
    app.state.services = services
    return app


def _wants_html(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


async def _no_route(request: Request, error: HTTPException) -> Response:
    if not _wants_html(request):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if (path := request.scope["path"]).endswith("/") and path.strip("/") and request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"./{relative_root(request)}{quote(path.strip('/'))}" + f"?{query}" * bool(query), 303)
    return error_page(request, ApiError(error.status_code, "there is no page at this address", error.headers))


async def _internal_error(request: Request, _: Exception) -> Response:
    error = ApiError(500, "the server failed; its log says why")
    return error_page(request, error) if _wants_html(request) else JSONResponse({"error": error.body.error}, 500)
