"""A workspace's users, each with one role and one token."""

from pydantic import BaseModel

from tooltrace_pytest.extras.server import accounts
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, guarded_router, needs
from tooltrace_pytest.extras.server.accounts import Grant, Issued, NewUser
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import UserView
from tooltrace_pytest.extras.server.tables import User

router = guarded_router()


class Users(BaseModel):
    users: list[UserView]


@router.get("/users", **needs(Right.READ))
def list_users(caller: Caller, paging: Pagination) -> Users:
    with caller.reading() as scope:
        return Users(users=UserView.each(scope.newest(User, **paging.model_dump())))


@router.post("/users", status_code=201, **needs(Right.ADMINISTER))
def add_user(new: NewUser, caller: Caller) -> Issued:
    with caller.changing() as scope:
        return accounts.add_user(scope, new)


@router.post("/auditor-grants", status_code=201, **needs(Right.ADMINISTER))
def grant_audit(grant: Grant, caller: Caller) -> Issued:
    """An auditor whose token lasts only so many days."""
    with caller.changing() as scope:
        return accounts.add_user(scope, grant)


@router.post("/users/{user_id}/token", status_code=201, **needs(Right.ADMINISTER))
def replace_token(user_id: str, caller: Caller) -> Issued:
    """The old token, and every sign-in made with it, ends at once. An auditor's grant keeps its end."""
    with caller.changing() as scope:
        return accounts.replace_token(scope, user_id)


@router.delete("/users/{user_id}", status_code=204, **needs(Right.ADMINISTER))
def remove_user(user_id: str, caller: Caller) -> None:
    with caller.changing() as scope:
        accounts.remove_user(scope, user_id)
