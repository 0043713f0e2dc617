"""Reading a submitted form, and acting on it once however often it is sent."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ValidationError
from sqlalchemy import delete

from tooltrace_pytest.extras.server import csrf
from tooltrace_pytest.extras.server.access_control import Caller
from tooltrace_pytest.extras.server.accounts import COOKIE, SIGN_IN_HOURS, digest
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import validation_message
from tooltrace_pytest.extras.server.rendering import redirect
from tooltrace_pytest.extras.server.schemas import from_now
from tooltrace_pytest.extras.server.tables import UsedForm

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class _Form:
    """A submitted form that has passed the access and CSRF checks."""

    request: Request
    caller: Caller
    fields: Mapping[str, list[str]]

    def text(self, name: str) -> str:
        return self.fields.get(name, [""])[0].strip()

    def choice(self, name: str) -> bool:
        if self.text(name) not in ("yes", "no"):
            raise ApiError(400, f"{name}: must be yes or no")
        return self.text(name) == "yes"

    def read(self, model: type[Model], **given: object) -> Model:
        """Validates the form's fields with the API's own input model."""
        try:
            return model.model_validate(
                {name: text for name in model.model_fields if (text := self.text(name))} | given
            )
        except ValidationError as failure:
            raise ApiError(400, validation_message(failure.errors())) from None

    def once(self, act: Callable[[Scope, UsedForm], str]) -> Response:
        """Calls `act` unless this submission was seen before, and redirects to the page that `act` returned."""
        key = digest(json.dumps([self.request.scope["path"], self.fields], sort_keys=True))
        with self.caller.changing() as scope:
            if not (used := scope.find(UsedForm, key)):
                scope.session.execute(delete(UsedForm).where(UsedForm.created_at < from_now(hours=-SIGN_IN_HOURS)))
                used = UsedForm(id=key, salt=secrets.token_hex(32))
                used.location = act(scope, used)
                scope.add(used)
        return redirect(self.request, used.location)


def derived_token(request: Request, used: UsedForm) -> str:
    """The token that a form issues, derived from the cookie so that the next page can show it without storing it."""
    return f"ttk_{csrf.sign(request.cookies.get(COOKIE, ''), 'token', used.salt)}"


async def _form(request: Request, caller: Caller) -> _Form:
    return _Form(request, caller, request.state.form)


Form = Annotated[_Form, Depends(_form)]
