"""Replies, conversations and wire formats, in terms that are the same for every provider."""

import base64
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.tasks import Attachment
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import Media, ToolCall
from tooltrace_pytest.models.config import ModelConfig
from tooltrace_pytest.models.thinking import split_thinking

Json = dict[str, Any]
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
FREE_PAUSES = 10
"""How many unfinished replies in a row are continued at no cost in steps."""


class FirstTurn(NamedTuple):
    """What a conversation starts with."""

    system_prompt: str | None
    prompt: str
    images: Sequence[Attachment] = ()
    tools: Sequence[ToolSpec] = ()

    def encoded_images(self) -> list[tuple[str, str]]:
        """Each one's media type and base64, in the only spelling that every provider takes."""
        return [(image.media_type.lower(), base64.b64encode(image.content).decode()) for image in self.images]


@dataclass(slots=True)
class Usage:
    """All that a reply is billed for."""

    tokens: TokenUsage | None = None
    reported_cost_usd: float | None = None
    """The whole cost, if the provider states it."""
    fee_usd: float = 0.0
    """What a router charges on top of a cost that it does not state."""
    options: dict[str, str] = field(default_factory=dict)
    """Service tiers and speeds other than the standard one, under genai-prices' names."""
    units: dict[str, int] = field(default_factory=dict)
    """Counts of what has a price of its own, such as web searches, under genai-prices' names."""
    region: str | None = None
    unpriced: list[str] = field(default_factory=list)
    """What is billed in a way that the reply does not let us work out."""


@dataclass(slots=True)
class Reply:
    """One answer from a model. What the server did not report is None."""

    text: str | None = None
    reasoning: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    """A call has an id only if the conversation awaits its result under that id."""
    model: str | None = None
    finish_reason: str | None = None
    """In the provider's own words. The next five fields say what it means."""
    cut_off: bool = False
    context_full: bool = False
    filtered: bool = False
    announces_calls: bool = False
    paused: bool = False
    """The model has not finished. The conversation's next request asks it to go on."""
    anomalies: list[tuple[str, str]] = field(default_factory=list)
    """Labels for the trial, each with its detail."""
    usage: Usage = field(default_factory=Usage)
    duration_ms: float | None = None
    time_to_first_token_ms: float | None = None
    system_prompt: str | None = None
    """Its label, where the agent wrote the request."""
    agent: str | None = None
    reused: bool = False

    def __post_init__(self) -> None:
        """Every format's reply is made here, so no reader of `text` takes a thought for an answer."""
        if self.text and (parts := split_thinking(self.text))[0] != self.text:
            self.text, self.reasoning = parts[0] or None, "\n".join(filter(None, (self.reasoning, parts[1]))) or None

    @property
    def tokens(self) -> TokenUsage | None:
        return self.usage.tokens


class StreamAssembler(Protocol):
    """Puts the events of one streamed reply together. Raises `Failure` on a broken stream."""

    @property
    def has_output(self) -> bool:
        """The first token has arrived."""

    @property
    def closed(self) -> bool:
        """The server has said that nothing follows."""

    def add(self, data: str) -> None:
        """Take the data of one server-sent event."""

    def body(self) -> Json:
        """The reply as the server would have sent it in one piece."""


class Exchange(Protocol):
    def request(self) -> Json:
        """The body of the next request."""

    def add_reply(self, body: Json) -> Reply:
        """Read a reply and add it to the history; or raise `Failure` and leave the history alone."""


class Conversation(Exchange, Protocol):
    """One trial's history in one wire format, kept acceptable to a strict server whatever the model wrote."""

    def add_result(self, call: ToolCall, text: str, *, failed: bool = False) -> None:
        """Answer a call of the last reply."""

    def add_user_message(self, text: str) -> None:
        """Say something as the user."""

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        """Replace the tools, from the next request on."""

    def add_media(self, media: Sequence[Media]) -> None:
        """Show media from tools, after all the results of the last reply. Only of the format's `media_types`."""


class ReplyFormat(NamedTuple):
    """The part of a `WireFormat` that reads replies."""

    assembler: Callable[[], StreamAssembler]
    read_reply: Callable[[Json, Collection[str], int | None], Reply]
    read_usage: Callable[[Json], Usage]


class WireFormat(NamedTuple):
    """One wire format. A new provider supplies this and no more."""

    path: Callable[[ModelConfig], str]
    settings: Callable[[ModelConfig, str], Json]
    """Given the config and the host: what every request carries besides its history and tools."""
    conversation: Callable[[Json, FirstTurn], Conversation]
    assembler: Callable[[], StreamAssembler]
    read_reply: Callable[[Json, Collection[str], int | None], Reply]
    """Given a body, the names of the tools offered and the output limit. Keeps no state. Raises `Failure`."""
    read_usage: Callable[[Json], Usage]
    image_field: str
    media_types: Collection[str] = IMAGE_TYPES
    requires_max_tokens: bool = False
    mark_cache: Callable[[Json], Json] | None = None
    """For a provider that caches a prompt only when asked: a copy of the request that asks."""
    seed_field: str | None = None
    key_header: str = "Authorization"
    headers: Mapping[str, str] = {}
