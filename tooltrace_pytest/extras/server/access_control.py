"""What runs before every route and page: authentication, the rate limit, authorisation, then the input's checks."""

import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.requests import ClientDisconnect

from tooltrace_pytest.api.text import did_you_mean, misspelling_of
from tooltrace_pytest.extras.server import accounts, csrf, request_bodies
from tooltrace_pytest.extras.server.audit_and_events import audit
from tooltrace_pytest.extras.server.database import Database, Scope
from tooltrace_pytest.extras.server.errors import ApiError, Error
from tooltrace_pytest.extras.server.name_rules import validation_message
from tooltrace_pytest.extras.server.rendering import error_page, relative_root
from tooltrace_pytest.extras.server.rights import RIGHTS, Right
from tooltrace_pytest.extras.server.services import Services
from tooltrace_pytest.extras.server.tables import User

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}
_log = logging.getLogger(__name__)


def needs(
    right: Right,
    *,
    answers: dict[int, Any] | None = None,
    raw_body: dict[str, Any] | None = None,
    max_json_bytes: int = request_bodies.MAX_JSON_BYTES,
) -> dict[str, Any]:
    """Decorator arguments that declare a route's right. One that reads its body itself describes it in `raw_body`."""
    extra: dict[str, Any] = {"x-right": right.value, "x-max-json-bytes": None if raw_body else max_json_bytes}
    extra["security"] = [] if right is Right.OPEN else [{"token": []}]
    if raw_body:
        extra["requestBody"] = {"required": True, "content": raw_body}
    errors = {"4XX": {"model": Error, "description": "Refused"}, "5XX": {"model": Error, "description": "Failed"}}
    return {"openapi_extra": extra, "responses": {**errors, **(answers or {})}}


@dataclass(frozen=True)
class _Caller:
    """The authenticated user. Routes open transactions through it, which confines them to its workspace."""

    user: User
    _database: Database

    def reading(self) -> AbstractContextManager[Scope]:
        return self._database.reading(self.user.workspace_id)

    @contextmanager
    def changing(self, named_workspace: str | None = None) -> Iterator[Scope]:
        if named_workspace not in (None, self.user.workspace_id):
            raise ApiError(403, f"your token is for the workspace {self.user.workspace_id}")
        try:
            with self._database.changing(self.user.workspace_id, self.user.id) as scope:
                yield scope
        except ApiError as error:
            if error.audited_as:
                with self._database.changing(self.user.workspace_id, self.user.id) as scope:
                    audit(scope, error.audited_as, "", error.body.error)
            raise


class _Pagination(BaseModel):
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=2**31 - 1)] = 0


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _caller(request: Request) -> _Caller:
    return _Caller(request.state.user, request.app.state.services.database)


Caller = Annotated[_Caller, Depends(_caller)]
Server = Annotated[Services, Depends(_services)]
Pagination = Annotated[_Pagination, Query()]


class GuardedRoute(APIRoute):
    """An API route. It accepts a bearer token, and never a cookie."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if "x-right" not in (declared := self.openapi_extra or {}):
            raise TypeError(f"the route {self.path} must declare its right with `needs`")
        self._right, self._max_json_bytes = Right(declared["x-right"]), declared["x-max-json-bytes"]
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            started, status = time.perf_counter(), 500
            try:
                response = await self._answer(request, handle)
                for name, value in _HEADERS.items():
                    response.headers.setdefault(name, value)
                status = response.status_code
                return response
            finally:  # The route's pattern and not the URL, in which someone may have put a token.
                request.app.state.services.metrics.count(
                    request.method, self.path, status, time.perf_counter() - started
                )
                user = getattr(request.state, "user", None)
                _log.info("%s %s %s %s", status, request.method, self.path, user and f"{user.workspace_id}/{user.id}")

        return guarded

    async def _answer(self, request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            await self._check_access(request, request.app.state.services)
            if any("\0" in text for text in (request.scope["path"], *request.query_params.values())):
                raise ApiError(400, "the URL holds a NUL character")
            for name in sorted(request.query_params.keys() - self._parameters):
                self._check_unknown_parameter(name)
            return await handle(await self._with_body(request))
        except ApiError as error:
            return self._refuse(request, error)
        except RequestValidationError as failure:
            return self._refuse(request, ApiError(400, validation_message(failure.errors())))
        except ClientDisconnect:
            return self._refuse(request, ApiError(400, "the body was cut short"))
        except (OperationalError, PoolTimeout):
            _log.exception("the database did not answer")
            return self._refuse(request, ApiError(503, "the database did not answer; try again"))

    async def _check_access(self, request: Request, services: Services) -> None:
        user = None if self._right is Right.OPEN else await run_in_threadpool(self._identify, request, services)
        request.state.user = user
        address = request.client and request.client.host
        services.rate_limit.count((user.workspace_id, user.id) if user else (address, self.path))
        if self._right is Right.OPEN:
            return
        if not user:
            raise ApiError(401, "send a current token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
        if self._right not in RIGHTS[user.role]:
            raise ApiError(403, f"the role {user.role} does not have the right to {self._right}")

    def _identify(self, request: Request, services: Services) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return (
            accounts.user_for_token(services.database, accounts.digest(token)) if scheme.lower() == "bearer" else None
        )

    @cached_property
    def _parameters(self) -> set[str]:
        """The query parameters that the route accepts."""
        fields = [(field.alias, field.field_info.annotation) for field in self.dependant.query_params]
        return {each for name, kind in fields for each in getattr(kind, "model_fields", [name])}

    def _check_unknown_parameter(self, name: str) -> None:
        if self._right is not Right.OPEN:
            known = f"; it takes {', '.join(sorted(self._parameters)) or 'none'}"
            raise ApiError(400, f"unknown query parameter {name!r}{did_you_mean(name, self._parameters) or known}")

    async def _with_body(self, request: Request) -> Request:
        if not (self._max_json_bytes and self.body_field):
            return request
        return await run_in_threadpool(
            request_bodies.as_json, request, await request_bodies.read_all(request, self._max_json_bytes)
        )

    def _refuse(self, request: Request, error: ApiError) -> Response:
        return JSONResponse(error.body.model_dump(exclude_none=True), error.status, error.headers)


class GuardedPage(GuardedRoute):
    """A page or a form, under the same rights as the API. A form needs the cookie and must pass the CSRF checks."""

    def _identify(self, request: Request, services: Services) -> User | None:
        if request.method == "GET" and request.headers.get("authorization", "").lower().startswith("bearer "):
            return super()._identify(request, services)
        cookie = request.cookies.get(accounts.COOKIE)
        return accounts.signed_in(services.database, cookie) if cookie else None

    def _check_unknown_parameter(self, name: str) -> None:
        if misspelling_of(name, self._parameters):  # Other sites add parameters of their own to links.
            super()._check_unknown_parameter(name)

    async def _with_body(self, request: Request) -> Request:
        if request.method != "GET":
            csrf.require_same_origin(request.headers)
            request.state.form = form = request_bodies.as_form(
                await request_bodies.read_all(request, request_bodies.MAX_FORM_BYTES)
            )
            if self._right is not Right.OPEN:
                csrf.require_form_key(request.cookies[accounts.COOKIE], form.get(csrf.KEY_FIELD, [""])[0])
        return request

    def _refuse(self, request: Request, error: ApiError) -> Response:
        if request.path_params.get("path"):  # The viewer's own request for its data.
            return super()._refuse(request, error)
        if error.status != 401:
            return error_page(request, error)
        back = quote(request.scope["path"].removeprefix("/"))
        if request.method != "GET":
            back = back.partition("/")[0].replace("auditor-grants", "users")
        elif query := [pair for pair in request.query_params.multi_items() if pair[0] in self._parameters]:
            back += f"?{urlencode(query)}"
        return RedirectResponse(f"{relative_root(request)}sign-in" + f"?{urlencode({'next': back})}" * bool(back), 303)


def guarded_router(prefix: str = "/api/v1") -> APIRouter:
    """A function's name is its `operationId`, and so a method's name in a generated client."""
    return APIRouter(prefix=prefix, route_class=GuardedRoute, generate_unique_id_function=attrgetter("name"))


def page_router() -> APIRouter:
    return APIRouter(route_class=GuardedPage, include_in_schema=False)
