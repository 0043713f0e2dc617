"""Users, their tokens and their sign-in cookies. Only hashes are stored."""

import hashlib
import secrets
from typing import Annotated

from pydantic import Field
from sqlalchemy import delete, func, select

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import first_few
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.database import Database, Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import UserName
from tooltrace_pytest.extras.server.rights import Role
from tooltrace_pytest.extras.server.schemas import Input, Policy, QuotaLimits, from_now
from tooltrace_pytest.extras.server.tables import AuditEntry, SignIn, User, Workspace
from tooltrace_pytest.host.facts import timestamp

COOKIE = "tooltrace_sign_in"
TOKEN_DAYS = 90
SIGN_IN_HOURS = 12


class NewUser(Input):
    id: UserName
    role: Role


class Grant(Input):
    id: UserName
    days: Annotated[int, Field(ge=1, le=TOKEN_DAYS)] = 7


class Issued(Answer):
    workspace_id: str
    id: str
    role: Role
    token: str
    token_expires_at: str

    def lines(self) -> list[str]:
        return [self.token]

    def notices(self) -> list[str]:
        who = f"{self.id}, {self.role} of the workspace {self.workspace_id}"
        return [f"the token of {who}, lasts until {self.token_expires_at[:10]} and is not shown again"]


class MadeAdmin(Issued):
    notes: list[str]
    """What else was made or changed."""

    def notices(self) -> list[str]:
        return [*self.notes, *super().notices()]


def digest(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode()).hexdigest()


def issue_token(scope: Scope, user: User, expiry: str | None = None, token: str | None = None) -> Issued:
    """Replaces the user's previous token, with a random one unless it is given."""
    token, expiry = token or f"ttk_{secrets.token_hex(32)}", expiry or from_now(days=TOKEN_DAYS)
    user.token_hash, user.token_expires_at = digest(token), expiry
    scope.add(user)
    record(scope, "token.issued", user.id, f"as {user.role}, until {expiry}")
    return Issued(workspace_id=user.workspace_id, id=user.id, role=user.role, token=token, token_expires_at=expiry)


def add_user(scope: Scope, new: NewUser | Grant, token: str | None = None) -> Issued:
    if known := _user_in_any_case(scope, new.id):
        raise ApiError(409, f"there is already a user {known.id}")
    user = User(id=new.id, role="auditor" if isinstance(new, Grant) else new.role)
    record(scope, "auditor.granted" if isinstance(new, Grant) else "user.added", user.id, user.role)
    return issue_token(scope, user, from_now(days=new.days) if isinstance(new, Grant) else None, token)


def replace_token(scope: Scope, user_id: str, token: str | None = None) -> Issued:
    user = scope.get(User, user_id)
    additions = select(AuditEntry.action).where(
        AuditEntry.subject == user.id, AuditEntry.action.in_(("user.added", "auditor.granted"))
    )
    is_granted = scope.session.scalar(additions.order_by(AuditEntry.seq.desc())) == "auditor.granted"
    return issue_token(scope, user, user.token_expires_at if is_granted and user.role == "auditor" else None, token)


def remove_user(scope: Scope, user_id: str) -> None:
    if user_id == scope.actor:
        raise ApiError(409, "an admin is removed by another, so that a workspace always has one")
    scope.session.delete(scope.get(User, user_id))
    record(scope, "user.removed", user_id)


def make_admin(database: Database, workspace_id: str, name: str) -> MadeAdmin:
    """Makes or promotes the user, and the workspace if it is new, and issues a token."""
    notes = []
    with database.unscoped(writes=True) as session:
        if workspace_id not in (others := sorted(session.scalars(select(Workspace.id)))):
            for other in (each for each in others if each.lower() == workspace_id.lower()):
                raise UsageError(f"there is no workspace {workspace_id}, and one differs only in case: {other}")
            rules = {"policy": Policy().model_dump(), "quota_limits": QuotaLimits().model_dump()}
            session.add(Workspace(id=workspace_id, **rules))
            beside = f", beside {', '.join(first_few(others, 10))}" if others else ""
            notes.append(f"made the new workspace {workspace_id}{beside}")
    with database.changing(workspace_id, "(operator)") as scope:
        if not (user := scope.find(User, name)) and (other_user := _user_in_any_case(scope, name)):
            raise UsageError(f"there is no user {name}, and one differs only in case: {other_user.id}")
        notes.append(f"replaced the token of {name}, whose role was {user.role}" if user else f"made the user {name}")
        user = user or User(id=name)
        user.role = "admin"
        return MadeAdmin(**dict(issue_token(scope, user)), notes=notes)


def _user_in_any_case(scope: Scope, name: str) -> User | None:
    return scope.session.scalar(select(User).where(func.lower(User.id) == name.lower()).limit(1))


def user_for_token(database: Database, token_hash: str) -> User | None:
    with database.unscoped() as session:
        return session.scalar(select(User).where(User.token_hash == token_hash, User.token_expires_at > timestamp()))


def signed_in(database: Database, cookie: str) -> User | None:
    with database.unscoped() as session:
        current = select(SignIn.token_hash).where(SignIn.id == digest(cookie), SignIn.expires_at > timestamp())
        return session.scalar(select(User).where(User.token_hash.in_(current), User.token_expires_at > timestamp()))


def sign_in(database: Database, token: str) -> str | None:
    """A new sign-in's cookie value, or None if the token is unknown or expired."""
    if not (user := user_for_token(database, digest(token))):
        return None
    cookie = secrets.token_hex(32)
    with database.changing(user.workspace_id, user.id) as scope:
        scope.session.execute(delete(SignIn).where(SignIn.expires_at < timestamp()))
        scope.add(SignIn(id=digest(cookie), token_hash=user.token_hash, expires_at=from_now(hours=SIGN_IN_HOURS)))
    return cookie


def move_sign_in_to_token(scope: Scope, cookie: str, token: str) -> None:
    """Keeps this browser signed in when its user replaces their own token."""
    scope.get(SignIn, digest(cookie)).token_hash = digest(token)


def sign_out(database: Database, cookie: str) -> None:
    with database.unscoped(writes=True) as session:
        session.execute(delete(SignIn).where(SignIn.id == digest(cookie)))
