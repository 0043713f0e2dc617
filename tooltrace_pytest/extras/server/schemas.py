"""The API's schemas of stored records. An export uses the same, so each is also validated as input."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, JsonValue

from tooltrace_pytest.extras.server.names import Commit, Label, Name, UserName
from tooltrace_pytest.extras.server.rights import Role
from tooltrace_pytest.results.sweep_report import BuildVerdict

Words = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=0, le=2**53)]
Share = Annotated[float, Field(ge=0, le=1)]

NetworkMode = Literal["offline", "online"]
Unfinished = Literal["queued", "running", "cancelling"]
Ending = Literal["completed", "failed", "cancelled"]
ExperimentStatus = Literal[Unfinished, Ending]
DeliveryStatus = Literal["pending", "delivered", "failed"]
UNFINISHED = get_args(Unfinished)


def moment(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="microseconds")


def _normalised(text: str) -> str:
    try:
        return moment(datetime.fromisoformat(text))
    except OverflowError as error:
        raise ValueError(error) from None


Moment = Annotated[str, AfterValidator(_normalised), Field(json_schema_extra={"format": "date-time"})]
"""Normalised to UTC and microseconds, so that timestamps sort as text."""


def from_now(**offset: float) -> str:
    return moment(datetime.now(UTC) + timedelta(**offset))


class Input(BaseModel):
    """A misspelt key is refused, since ignoring it would do something other than what was asked."""

    model_config = ConfigDict(extra="forbid")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def each(cls, rows: Iterable[object]) -> list[Self]:
        return [cls.model_validate(row) for row in rows]


class Policy(Input):
    allowed_providers: list[Words] = ["*"]
    allowed_models: list[Words] = ["*"]
    allowed_tools: list[Words] = ["*"]
    allowed_task_packs: list[Words] = ["*"]
    network_modes: list[NetworkMode] = ["offline"]
    max_runs_per_day: Count = 1000
    publication_requires_approval: bool = True


class QuotaLimits(Input):
    runs: Count | None = None
    storage_bytes: Count | None = 10 * 2**30


class UserView(View):
    id: UserName
    role: Role
    created_at: Moment
    token_expires_at: Moment | None


class Order(BaseModel):
    """What an experiment runs. The names are the operator's."""

    agent: Name
    provider: str
    model: str | None
    task_pack: Name
    network_mode: NetworkMode
    tasks: list[str]
    runs: Count
    seed: Count
    budget: float | None
    matrix: Name | None = None


class Progress(BaseModel):
    planned: Count
    finished: Count


class ExperimentView(View):
    id: Name
    status: ExperimentStatus
    order: Order
    progress: Progress
    sweep_id: Name | None
    error: str | None
    created_by: UserName
    created_at: Moment
    finished_at: Moment | None


class Rate(View):
    """One agent's part of a sweep, as in a report's summary."""

    agent: str
    scripted: bool
    replayed: bool
    reused: Count = Field(default=0, description="The trials that took replies from a baseline's recording.")
    tasks: Count
    planned: Count
    n: Count
    passed: Count
    errored: Count
    rate: Share | None
    ci_low: Share | None
    ci_high: Share | None
    model: str | None = Field(default=None, description="The one in its config, or else those that answered.")
    answered_by: list[str] = Field(default=[], description="The models that answered, as their providers name them.")
    cost_per_trial: Annotated[float, Field(ge=0, le=1e60)] | None = None
    verdict: BuildVerdict | None = Field(default=None, description="Its own. Null if the sweep's files hold none.")
    cause: str | None = Field(default=None, description="Why most of its errored trials were.")

    @property
    def status(self) -> str:
        return self.verdict.status if self.verdict else "unknown"


class SweepView(View):
    id: Name
    label: Label
    rates: list[Rate]
    problems: list[str]
    verdict: BuildVerdict | None = Field(default=None, description="Null if its files hold none.")
    commit: Commit | None = None
    has_files: bool
    ran_at: Moment
    created_by: UserName
    created_at: Moment


class BaselineView(View):
    name: Label = Field(validation_alias=AliasChoices("name", "id"))
    agent: str
    tasks: Count
    runs: Count
    has_replies: bool = False
    created_by: UserName
    created_at: Moment


class Review(BaseModel):
    reviewer: UserName
    recommend: bool
    comment: str
    at: Moment


class TaskProposal(Input):
    task_pack: Name
    yaml: str


class BaselineProposal(BaseModel):
    name: Label
    agent: str
    tasks: Count
    runs: Count
    sha256: str


class ApprovalView(View):
    request_id: Name = Field(validation_alias=AliasChoices("request_id", "id"))
    action: Words
    # Always read as the first, so that no key is dropped. The others describe the server's own two actions.
    payload: dict[str, JsonValue] | TaskProposal | BaselineProposal = Field(union_mode="left_to_right")
    status: Literal["pending", "approved", "rejected", "superseded"]
    superseded_by: Name | None = Field(default=None, description="The newer request that was approved in its place.")
    reviews: list[Review]
    created_by: UserName
    created_at: Moment
    decided_by: UserName | None
    decided_at: Moment | None


class AuditView(View):
    """Unconstrained, since a row that was tampered with must still be shown."""

    seq: int
    at: str
    actor: str
    action: str
    subject: str
    detail: str
    previous_hash: str
    hash: str


class AuditLog(BaseModel):
    entries: list[AuditView]
    limit: int
    chain_verified: bool
    """Of the whole log, however few entries are shown."""
    broken_at: int | None
    head: str
