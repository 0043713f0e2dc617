"""OpenAI's chat messages, and its steps, which are assistant messages that carry their results.

LangChain's messages and the Responses API's items are read here too, since a list shows its kind only item by item.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, Field

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.task_parts import AnyCase
from tooltrace_pytest.extras.production.readers import langchain, responses
from tooltrace_pytest.extras.production.readers.values import (
    Count,
    ForeignRecord,
    Time,
    call_of,
    pop_matching_call,
    result_of,
    start_and_end,
    text_of,
    tokens_of,
)
from tooltrace_pytest.extras.production.traces import Trace
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.bundles.records import Refusal
from tooltrace_pytest.results.steps import Call, Entry, Step, UserMessage


def _either(*paths: str) -> AliasChoices:
    return AliasChoices(*(AliasPath(*path.split(".")) for path in paths))


class Usage(ForeignRecord):
    prompt_tokens: Count = Field(None, validation_alias=_either("prompt_tokens", "input_tokens"))
    completion_tokens: Count = Field(None, validation_alias=_either("completion_tokens", "output_tokens"))
    total_tokens: Count = None
    cached_prompt_tokens: Count = Field(
        None,
        validation_alias=_either(
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
            "input_token_details.cache_read",
        ),
    )
    cache_write_tokens: Count = Field(None, validation_alias=_either("input_token_details.cache_creation"))
    reasoning_tokens: Count = Field(
        None,
        validation_alias=_either(
            "completion_tokens_details.reasoning_tokens",
            "output_tokens_details.reasoning_tokens",
            "output_token_details.reasoning",
        ),
    )

    def tokens(self) -> TokenUsage | None:
        return tokens_of(**vars(self))


class _Request(ForeignRecord):
    id: str | None = None
    name: str = Field(min_length=1, validation_alias=_either("name", "function.name"))
    arguments: Any = Field("", validation_alias=_either("arguments", "function.arguments"))


class _Result(ForeignRecord):
    id: str | None = Field(None, validation_alias=_either("tool_call_id", "id"))
    tool: str | None = Field(None, validation_alias=_either("tool", "name"))
    output: Any = Field(None, validation_alias=_either("output", "content", "result"))
    error: Any = None


class Message(ForeignRecord):
    role: Annotated[Literal["system", "developer", "user", "assistant", "tool", "function"], AnyCase] = "assistant"
    content: Any = None
    tool_calls: list[_Request] | None = None
    function_call: _Request | None = None
    tool_results: list[_Result] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None
    model: str | None = None
    usage: Usage | None = None
    timestamp: Time = None

    def calls(self) -> list[Call]:
        requests = self.tool_calls or ([self.function_call] if self.function_call else [])
        return [call_of(each.name, each.arguments, each.id) for each in requests]


class Conversation:
    """Builds a trace from messages, which are added in order."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._entries: list[Entry] = []
        self._times: list[int] = []
        self._unanswered: list[list[Call]] = []
        self._reply: Step | None = None
        """The Responses API gives a reply as several items, and more may follow."""

    def trace(self, agent: str | None) -> Trace | None:
        start, end = start_and_end(self._times)
        return Trace(self._format, self._entries, agent=agent, start=start, end=end) if self._entries else None

    def add(self, record: Any) -> None:
        if isinstance(record, dict) and responses.is_item(record):
            self._format = "openai-responses"
            self._add_item(responses.Item.model_validate(record))
            return
        if isinstance(record, dict) and langchain.is_message(record):
            self._format, record = "langchain", langchain.as_chat_message(record)
        message = Message.model_validate(record)
        if not message.model_fields_set & {"role", "content", "tool_calls", "tool_results"}:
            raise Refusal("it has no role, content or tool_calls")
        parts = message.content if isinstance(message.content, list) else ()
        if any(isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result") for part in parts):
            raise Refusal("it is one of Anthropic's messages; convert them to OpenAI's, or export spans")
        text, at = text_of(message.content), message.timestamp
        self._times += [at] if at else []
        if message.role == "assistant" and record.get("type") == "message" and not message.calls():
            self._add_text(text, message)
            return
        self._reply = None
        if message.role == "user":
            self._entries.append(UserMessage(text, at))
        elif message.role in ("tool", "function"):
            call = self._call_answered_by(message.tool_call_id, message.name)
            call.result, call.end = result_of(text, message.is_error), at
        elif message.role == "assistant":
            turn = ModelTurn(model=message.model, text=text or None, tokens=message.usage and message.usage.tokens())
            if calls := message.calls():
                self._unanswered.append(list(calls))
            if calls or text or not message.tool_results:
                self._entries.append(Step(turn, calls, at))
            self._add_results(message.tool_results or ())

    def _add_item(self, item: responses.Item) -> None:
        if item.is_output:
            self._call_answered_by(item.call_id or item.id, item.name).result = item.result()
            self._reply = None
        elif item.is_call:
            self._open_reply().calls.append(call := item.call())
            self._unanswered += [[call]] * (call.result is None)
        elif item.type == "reasoning" and (turn := self._open_reply().turn):
            turn.reasoning = _joined(turn.reasoning, item.reasoning())

    def _add_text(self, text: str, message: Message) -> None:
        reply = self._open_reply()
        if reply.calls and all(call.result for call in reply.calls):  # The same reply goes on after hosted tools.
            self._entries.append(reply := Step(None))
            self._reply = reply
        if reply.turn:
            reply.turn.text = _joined(reply.turn.text, text)
            reply.turn.model, reply.turn.tokens = message.model, message.usage.tokens() if message.usage else None
        else:
            reply.said = _joined(reply.said, text)

    def _open_reply(self) -> Step:
        if self._reply is None:
            self._reply = Step(ModelTurn())
            self._entries.append(self._reply)
        return self._reply

    def _add_results(self, results: Iterable[_Result]) -> None:
        for each in results:
            error = None if isinstance(each.error, bool) else as_text(each.error)
            self._call_answered_by(each.id, each.tool).result = result_of(text_of(each.output), bool(each.error), error)

    def _call_answered_by(self, call_id: str | None, tool: str | None) -> Call:
        """The latest reply comes first: an earlier call with the same id may never have been answered."""
        for calls in reversed(self._unanswered):
            if call := pop_matching_call(calls, call_id, tool):
                return call
        raise Refusal(f"a result for {call_id or tool or 'no call'!r} answers no call before it")


def _joined(earlier: str | None, more: str) -> str | None:
    return "\n".join(filter(None, (earlier, more))) or None
