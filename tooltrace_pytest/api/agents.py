"""What an agent is, and what it can do during a trial."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Protocol

from pydantic import BaseModel

from tooltrace_pytest.api.plugins import Capability
from tooltrace_pytest.api.results import FinishReason, FinishState, TokenUsage
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import ToolCall, ToolResult


class ModelTurn(BaseModel):
    """One reply from a model. Leave out what was not measured."""

    model: str | None = None
    text: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    tokens: TokenUsage | None = None
    cost_usd: float | None = None
    cost_reported: bool = False
    """The provider gave the cost; it was not worked out from a price list."""
    min_cost_usd: float | None = None
    """Where `cost_usd` is unknown, the part that could be priced. Budgets and cost limits count it."""
    duration_ms: float | None = None
    time_to_first_token_ms: float | None = None
    system_prompt: str | None = None
    """A short label of the request's system prompt, which tells the agents of one trial apart."""
    agent: str | None = None
    """The name of the framework's agent that asked."""
    reused: bool = False
    """The reply came from a recording, so its cost was not paid again."""


@dataclass(frozen=True, slots=True)
class Bridge:
    """A loopback server for one trial. Every request must carry `token` as its key or bearer token.

    Of the two base URLs, only that of the configured model's format is given. An `async` agent must use
    an `async` client, since the server runs on the agent's own loop.
    """

    port: int
    token: str
    mcp_url: str
    openai_base_url: str | None
    anthropic_base_url: str | None


class Trial(Protocol):
    """One attempt at a task, as the agent sees it.

    Once a limit ends the trial, whatever would act raises `TrialOver`.
    """

    @property
    def prompt(self) -> str:
        """The task's system prompt, objective, description and the names of its files, ready for a model."""

    @property
    def task(self) -> TaskDefinition:
        """The whole task. It includes the answers, so do not show it to a model."""

    @property
    def config(self) -> Mapping[str, Any]:
        """The agent's config."""

    @property
    def index(self) -> int:
        """Which trial of the task this is, from 0."""

    @property
    def seed(self) -> int:
        """Fixed by the sweep's seed, the task and `index`."""

    @property
    def tool_specs(self) -> Sequence[ToolSpec]:
        """The tools that the task allows. More may come with a message from the user, so read it again then."""

    @property
    def tools(self) -> list[Callable[..., Awaitable[str]]]:
        """The same tools as typed `async` functions, for an agent framework."""

    @property
    def workspace(self) -> Path:
        """The trial's folder. What is done here directly is scored but not traced."""

    def call(self, tool: str, /, **args: Any) -> ToolResult:
        """Run a tool, as one step, from a plain function."""

    async def acall(self, tool: str, /, **args: Any) -> ToolResult:
        """Run a tool, as one step, from an `async` function."""

    async def step(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        """Run the calls of one model turn, in order, as one step. No calls also make a step."""

    def inbox(self) -> list[str]:
        """Take what the user or a reviewer has said since the last look."""

    def ask_user(self, message: str) -> str | None:
        """The simulated user's reply, or None when the task has no user or they have no more to say."""

    async def aask_user(self, message: str) -> str | None:
        """`ask_user`, from an `async` function."""

    def converse(self, chat: Callable[[str], Any], opening: str | None = None) -> str:
        """Pass the simulated user's messages to `chat`, plain or `async`, until they leave. Returns its last answer.

        The first message is `opening`, by default the prompt.
        """

    async def aconverse(self, chat: Callable[[str], Any], opening: str | None = None) -> str:
        """`converse`, from an `async` function."""

    def finish(self, state: FinishState, answer: str | None = None) -> NoReturn:
        """End the trial, saying whether the work is done, given up or blocked."""

    def bridge(self, model: Mapping[str, Any] | None = None) -> Bridge:
        """Serve the tools over MCP and, given a model's config, a gateway to it, until the agent ends."""

    def open_sandbox(
        self, *, shared_paths: Sequence[Path] = (), host_ports: Sequence[int] = (), network: bool = False
    ) -> Sandbox:
        """A sandbox over the workspace for the agent's own program. It is stopped before scoring."""

    @property
    def is_taped(self) -> bool:
        """The sweep records, replays or reuses replies, so model requests should pass `recall` and `keep`."""

    def recall(self, request: bytes, *, server: str = "") -> str | None:
        """The recorded reply to this request, or None if the model is to be asked.

        In a replay, a miss raises `ProviderError`. A reply is reused only for the `server` that gave it.
        """

    async def arecall(self, request: bytes, *, server: str = "") -> str | None:
        """For an `async` agent, so that a reused reply can take as long as it did."""

    def keep(self, request: bytes, reply: str) -> None:
        """Store a model's reply, if the sweep is being recorded."""

    def record_turn(self, turn: ModelTurn) -> None:
        """Record a model's reply and count it against the token and cost limits."""

    def record_abandoned(self, usd: float | None, *, estimated: bool) -> None:
        """Count a request that may be billed but gave no usable reply, even after the trial's end.

        The budget is charged `usd`. Unless that is exact, the trial's cost becomes unknown.
        """

    def record(self, event: str, /, **payload: Any) -> None:
        """Add an event to the trace. `provider_retry` events are counted in the result."""

    def flag(self, anomaly: str, detail: str) -> None:
        """Label the trial with something odd that its reader should know."""

    def waiting(self) -> AbstractContextManager[None]:
        """Stop the trial's clock during a wait that is not the agent's doing."""

    def refund(self, seconds: float) -> None:
        """Give back time that turned out not to be the agent's doing. A negative amount is charged."""

    def end(self, reason: FinishReason, detail: str = "") -> NoReturn:
        """End the trial now. The workspace is still scored."""


class Agent(ABC):
    """An agent that needs setting up. Most agents are a function of a `Trial` instead.

    It is made once, and each trial's process gets a copy. Under `@shares_no_state` one instance serves many at once.
    Raise `AgentError` from `__init__` when the config is wrong.
    """

    scripted: bool = False
    """It follows a script, so its results measure no model."""
    acts_through_tools: bool = False
    """It only relays a model's or script's calls. Otherwise it is recorded as unsandboxed."""
    leaves_trace: bool = True
    """False when its calls cannot be seen. A task with assertions on calls is then skipped."""
    provider: str | None = None
    """Whose model API it speaks, for `offered_to`."""
    media_types: ClassVar[Collection[str]] = ()
    """The attachments that it can send to its model. A task with any other is skipped."""
    capabilities: ClassVar[Collection[Capability] | None] = None
    """All that it can do, or None if it does not say. Without `media_types`, `images` and `audio` admit any type."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    def check_ready(self) -> None:  # noqa: B027
        """Raise `AgentError` if something that only a live run needs, such as a key, is missing."""

    def skip_reason(self, task: TaskDefinition) -> str | None:
        """Why this agent cannot be given the task, if it cannot."""
        return self.attachment_refusal(task)

    @classmethod
    def attachment_refusal(cls, task: TaskDefinition) -> str | None:
        """Asked without an instance, so that listing tasks needs no config. :meta private:"""

        def can_send(media_type: str) -> bool:
            if cls.media_types:
                return media_type in cls.media_types
            return {"image": "images", "audio": "audio"}.get(media_type.partition("/")[0]) in (cls.capabilities or ())

        unsendable = [each for each in task.attachments if not can_send(each.media_type.lower())]
        return f"this agent cannot be sent {unsendable[0].path} ({unsendable[0].media_type})" if unsendable else None

    @abstractmethod
    async def run(self, trial: Trial) -> str | None:
        """Work on the task and return the final answer."""

    async def aclose(self) -> None:  # noqa: B027
        """Release what `run` opened, on the same loop."""
