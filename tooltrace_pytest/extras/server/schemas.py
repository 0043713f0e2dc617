"""The API's schemas of stored records. An export uses the same, so each is also validated as input."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, JsonValue

from tooltrace_pytest.extras.server.name_rules import Commit, Label, Name, UserName
from tooltrace_pytest.extras.server.rights import Role
from tooltrace_pytest.results.sweep_report import BuildVerdict

ShortText = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=0, le=2**53)]
Proportion = Annotated[float, Field(ge=0, le=1)]

NetworkMode = Literal["offline", "online"]
Unfinished = Literal["queued", "running", "cancelling"]
Ending = Literal["completed", "failed", "cancelled"]
ExperimentStatus = Literal[Unfinished, Ending]
DeliveryStatus = Literal["pending", "delivered", "failed"]
UNFINISHED = get_args(Unfinished)


def utc_timestamp(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="microseconds")


def _normalised(text: str) -> str:
    try:
        return utc_timestamp(datetime.fromisoformat(text))
    except OverflowError as error:
        raise ValueError(error) from None


Timestamp = Annotated[str, AfterValidator(_normalised), Field(json_schema_extra={"format": "date-time"})]
"""Normalised to UTC and microseconds, so that timestamps sort as text."""


def from_now(**offset: float) -> str:
    return utc_timestamp(datetime.now(UTC) + timedelta(**offset))


class Input(BaseModel):
    """A misspelt key is refused, since ignoring it would do something other than what was asked."""

    model_config = ConfigDict(extra="forbid")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def each(cls, rows: Iterable[object]) -> list[Self]:
        return [cls.model_validate(row) for row in rows]


class Policy(Input):
    allowed_providers: list[ShortText] = ["*"]
    allowed_models: list[ShortText] = ["*"]
    allowed_tools: list[ShortText] = ["*"]
    allowed_task_packs: list[ShortText] = ["*"]
    network_modes: list[NetworkMode] = ["offline"]
    max_runs_per_day: Count = 1000
    publication_requires_approval: bool = True


class QuotaLimits(Input):
    runs: Count | None = None
    storage_bytes: Count | None = 10 * 2**30


class UserView(View):
    id: UserName
    role: Role
    created_at: Timestamp
    token_expires_at: Timestamp | None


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
    created_at: Timestamp
    finished_at: Timestamp | None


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
    rate: Proportion | None
    ci_low: Proportion | None
    ci_high: Proportion | None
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
    ran_at: Timestamp
    created_by: UserName
    created_at: Timestamp


class BaselineView(View):
    name: Label = Field(validation_alias=AliasChoices("name", "id"))
    agent: str
    tasks: Count
    runs: Count
    has_replies: bool = False
    created_by: UserName
    created_at: Timestamp


class Review(BaseModel):
    reviewer: UserName
    recommend: bool
    comment: str
    at: Timestamp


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
    action: ShortText
    # Always read as the first, so that no key is dropped. The others describe the server's own two actions.
    payload: dict[str, JsonValue] | TaskProposal | BaselineProposal = Field(union_mode="left_to_right")
    status: Literal["pending", "approved", "rejected", "superseded"]
    superseded_by: Name | None = Field(default=None, description="The newer request that was approved in its place.")
    reviews: list[Review]
    created_by: UserName
    created_at: Timestamp
    decided_by: UserName | None
    decided_at: Timestamp | None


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
