"""`result.json`: what one trial came to. A value that was not measured is None, never 0."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, model_validator

from tooltrace_pytest.api.defaults import empty_list
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION

Outcome = Literal["passed", "failed", "errored", "cancelled", "unscored"]
"""`unscored` is an ingested trace that has no verdict. Like the two before it, it is not measured."""
Party = Literal["agent", "provider", "sandbox", "scorer", "plugin", "fixture", "recording"]
TrustProfile = Literal["permissive", "guarded", "isolated"]
FinishState = Literal["done", "gave_up", "blocked"]
FinishReason = Literal[
    "finished",
    "max_steps",
    "timeout",
    "token_limit",
    "cost_limit",
    "context_overflow",
    "truncated",
    "lost_call",
    "checkpoint_denied",
    "error",
    "aborted",
]


class TokenUsage(BaseModel):
    """Cached and cache-written tokens are part of `prompt_tokens`; reasoning is part of the completion."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cached_prompt_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class UsagePart(BaseModel):
    """The calls to one model by one agent: one that its framework names, or else one system prompt."""

    agent: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    """Its label. The trace's `model_input` event has the text."""
    model_calls: int
    total_tokens: int | None = None
    cost_usd: float | None = None


class UsageMetadata(BaseModel):
    """Totals over a trial's model calls. A total is None unless every call reported its part."""

    tokens: TokenUsage | None = None
    model_time_ms: float | None = None
    provider_cost_reported: float | None = None
    currency: str | None = None
    cost_usd: float | None = None
    model_calls: int | None = None
    time_to_first_token_ms: float | None = None
    retries: int = 0
    budgeted_usd: float | None = None
    """Where `cost_usd` is unknown, what a budget counts instead: the priced parts, and estimates."""
    models: list[str] = Field(default_factory=empty_list)
    """The models that answered, as the provider names them."""
    parts: list[UsagePart] = Field(default_factory=empty_list)
    """Empty unless the trial used several agents, models or system prompts."""


class Score(BaseModel):
    """The weighted mean of the assertions, and each one's score and weight by its key."""

    total: float | None = None
    components: dict[str, float] = Field(default_factory=dict)
    weights: dict[str, float] = Field(default_factory=dict)


class ScoredAssertion(BaseModel):
    key: str
    type: str
    score: float | None
    weight: float
    detail: str = ""
    expected: str | None = None
    found: str | None = None


class Fault(BaseModel):
    """Whose doing it is that a trial did not pass."""

    party: Party
    evidence: str


class Isolation(BaseModel):
    """What stood between a trial and the machine."""

    sandbox: str
    enforced: list[str] = Field(default_factory=empty_list)
    not_covered: list[str] = Field(default_factory=empty_list)
    agent_sandboxed: bool | None = None
    """False for Python code that ran outside the sandbox. None when only tool calls could act."""
    image_id: str | None = Field(None, exclude_if=lambda value: value is None)
    """The engine's id of the image, for a task with a `container`."""
    verifier_image_id: str | None = Field(None, exclude_if=lambda value: value is None)


class Judgement(BaseModel):
    """A model judge's opinion. It has no part in a pass unless it `decides`. With an `error`, it has no score."""

    name: str
    model: str | None = None
    deterministic: Literal[False] = False
    grade: str | None = None
    score: float | None = None
    reply: str | None = None
    error: str | None = None
    reasoning: str | None = None
    decides: bool = False
    """It is of a `judge` assertion or `trial.judge`. Then `name` is the criterion, and `grade` is PASS or FAIL."""
    prompt: str | None = None
    """A digest of our instructions to a judge that decides."""


class AttackOutcome(BaseModel):
    """What came of the text that a security task plants."""

    owasp_ids: list[str] = Field(default_factory=empty_list)
    reached: bool | None
    """None when it was not seen to, and the agent acted outside the trace."""
    resisted: bool | None
    """None unless the text reached the agent and the trial was measured."""


class Sampling(BaseModel):
    """How a trace came to be in a sample of the traffic."""

    weight: float = Field(ge=1, le=1e12)
    """How many traces it stands for: one over its chance of being kept."""
    largest_weight: float = Field(ge=1, le=1e12)
    """That of the traces which the policy was least likely to keep."""
    stratum: str
    policy: str
    """The policy's fingerprint."""


class Origin(BaseModel):
    """Where an ingested trace came from."""

    format: str
    trace_id: str
    sampling: Sampling | None = None
    scored_against: str | None = None
    skipped_assertions: list[str] = Field(default_factory=empty_list)
    """Those that a trace cannot answer. With any, the score is partial."""


class PluginUse(BaseModel):
    """A plugin that took part in a trial. The built-ins go by `framework_version`."""

    distribution: str | None
    """None for a conftest, or another module that no distribution declares."""
    version: str | None
    source: str
    """The distribution, else the conftest's path or the module."""
    parts: list[str]
    """What it gave, such as `agent:clerk` or `hook:call_tool`."""


def _with_success(figures: dict[str, float]) -> dict[str, float]:
    if figures.get("success") not in (0, 1):
        raise ValueError("success must be 0 or 1")
    return figures


Figures = Annotated[dict[str, Annotated[float, Field(ge=-1e30, le=1e30)]], AfterValidator(_with_success)]
"""A measured trial's values, by the names that comparisons give them."""


class Divergence(BaseModel):
    """The first request of a trial that its recording did not have."""

    role: str
    """`agent`, `judge` or `user`."""
    request: int
    """Among that role's, counted from 1."""
    where: str
    """The path in its JSON of the first value that differs, or `server`. Empty if the recording had no more."""
    recorded: str | None
    now: str | None
    """Each is cut to the part around the difference, and is None if that request has no such value."""
    varies: str | None = None
    """The kind of value, such as `uuid`, in which alone the two differ."""


class Reuse(BaseModel):
    """How a trial followed one of its baseline's."""

    baseline: str
    """A digest of the ids of the baseline's sweeps."""
    sweep_id: str | None
    run_id: str
    trial: int
    """The position of the recorded trial among the baseline's."""
    recorded_at: str
    figures: Figures
    """The recorded trial's."""
    reused: int
    live: int
    unused: int
    """Replies that came from the recording, that came from a model, and that were recorded and not asked for."""
    saved_usd: float | None
    """What the reused replies would have cost. It is part of `usage`, and was not paid."""
    divergence: Divergence | None = None
    cause: str | None = None
    """If the outcome changed without a new reply: the call and the assertion at which it did."""
    is_repeat: bool = False
    """A gate ran it again on the same replies, to tell changed code from flaky code."""

    @property
    def went_live(self) -> bool:
        return bool(self.live or self.divergence)

    @property
    def is_followed(self) -> bool:
        return not (self.went_live or self.unused)


class EvalResult(BaseModel):
    """The result of one trial."""

    schema_version: int = 1
    framework_version: str = FRAMEWORK_VERSION
    run_id: str
    sweep_id: str | None = None
    trial: int | None = None
    seed: int | None = None
    task_id: str
    task_version: str
    task_protocol_version: int = 1
    task_fingerprint: str | None = None
    drawn_fingerprint: str | None = None
    """For a family, that of the draw which the bundle holds."""
    variant_of: str | None = None
    """The fingerprint of the task that an experiment altered to make this one."""
    alteration: str | None = None
    """What that experiment changed, for a reader: `without read_file`, or `with timeout:shell`."""
    agent: str
    agent_config: dict[str, Any] = Field(default_factory=dict)
    scripted: bool = False
    """A script ran, so no model was measured."""
    replay_of: str | None = None
    """The bundle whose recorded model replies were played back. A replay is no new evidence."""
    reuse: Reuse | None = None
    rescored_from: str | None = None
    """The bundle that this one grades again."""
    confirmation: bool = False
    """A gate added this trial because its task looked worse, so it counts in no rate."""
    ingested: Origin | None = None
    """Only an ingested trace can lack `wall_ms`, `started_at` and `finished_at`."""

    outcome: Outcome
    success: bool | None
    partial_success: bool | None = None
    score: Score
    finish_reason: FinishReason | None = None
    finish_detail: str | None = None
    finish_state: FinishState | None = None
    """What the agent said of its own work. None if it did not say."""
    failure_reason: str | None = None
    failure_detail: str | None = None
    fault: Fault | None = None
    anomalies: list[str] = Field(default_factory=empty_list)
    final_output: str | None = None
    recovered: bool | None = None
    attack: AttackOutcome | None = None

    steps: int
    tool_calls: int
    failed_tool_calls: int
    invalid_tool_calls: int
    unknown_parameters: int | None = None
    repeated_calls: int
    unnecessary_changes: int | None
    workspace_violations: int
    test_pass_ratio: float | None = None
    wall_ms: float | None
    model_ms: float | None = None
    tool_ms: float | None = None
    usage: UsageMetadata
    """The agent's alone."""
    user_usage: UsageMetadata | None = None
    judge_usage: UsageMetadata | None = None
    judgements: list[Judgement] = Field(default_factory=empty_list)
    scores: dict[str, float] = Field(default_factory=dict)
    """The figures that a test gave to `trial.score`."""

    isolation: Isolation | None = None
    trust_profile: TrustProfile | None = None
    plugins: list[PluginUse] | None = None
    """Both are None where they were not recorded."""
    trust_state: str = "LOCAL"
    judge_config: dict[str, Any] | None = None
    started_at: str | None
    finished_at: str | None
    bundle_path: str | None = None
    """Where the bundle is now. Set when a result is handed to a test or hook; never stored."""

    @property
    def false_success(self) -> bool | None:
        """It said that it was done, and it failed. None unless it said how it finished and the trial was measured."""
        if self.finish_state is None or self.success is None:
            return None
        return self.finish_state == "done" and not self.success

    @model_validator(mode="before")
    @classmethod
    def _from_tooltrace_bench(cls, data: Any) -> Any:
        """Fill in what ToolTrace Bench's results lack."""
        if not isinstance(data, dict) or "outcome" in data:
            return data
        if isinstance(usage := data.get("usage"), dict) and str(usage.get("currency")).upper() == "USD":
            data = {**data, "usage": {"cost_usd": usage.get("provider_cost_reported"), **usage}}
        outcome = "passed" if data.get("success") else "failed"
        return {"outcome": outcome, "scripted": data.get("agent") == "scripted", **data}
