"""Reading the calls that a model wrote, and noticing those that never arrived. Nothing is guessed."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.models.dialects import Dialect
from tooltrace_pytest.models.replies import Reply

UNREADABLE_TOOL = "unreadable_call"
CUT_OFF = "the output limit cut the call short"

_TOKENS_OF_AN_EMPTY_REPLY = 4  # Servers count the marks that open and close a turn.
_CALL_MARKUP = re.compile(
    r"(?<!`)(<\|?tool[_▁]call|<\uff5ctool▁call|<function(=|_call)|<invoke name=|\[TOOL_CALLS\]"
    r"|<\|python_tag\|>|\bto=functions\.)"
)
_BARE_CALL = re.compile(r'\s*(```\w*\s*)?(\[\s*)?\{\s*"name":\s*"([^"]+)",\s*"(arguments|parameters)":')


def unreadable_call(why: str, raw: str) -> ToolCall:
    """A call of which not even the tool's name could be read."""
    return ToolCall(tool=UNREADABLE_TOOL, malformed=why, raw=raw)


def read_call(name: Any, arguments: Any, tools: Collection[str], *, cut_off: bool = False) -> ToolCall:
    """`arguments` is an object or the JSON text of one. `cut_off` says that the reply ended here."""
    written = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
    tool = _clean_name(name, tools) if isinstance(name, str) else ""
    if not tool:
        return unreadable_call("the call names no tool", f"{name or ''} {written}".strip())
    raw_name = None if tool == name else name
    try:
        # A tool without parameters may get no text at all; so may one whose call was cut short.
        args = STRICT_JSON.decode(written) if written.strip() or cut_off else None
    except (ValueError, RecursionError) as error:
        problem = CUT_OFF if cut_off else f"the arguments are not valid JSON: {error}"
    else:
        if isinstance(args, dict | None):
            return ToolCall(tool=tool, args=args or {}, raw=raw_name)
        problem = "the arguments are not a JSON object"
    return ToolCall(tool=tool, malformed=problem, raw=f"{raw_name} {written}" if raw_name else written)


def add_call(
    reply: Reply, call_id: Any, name: Any, arguments: Any, tools: Collection[str], *, cut_off: bool = False
) -> ToolCall:
    """Read a native call into `reply`, under the id that it came with."""
    call = read_call(name, arguments, tools, cut_off=cut_off)
    call.id = call_id if isinstance(call_id, str) and call_id else None
    reply.calls.append(call)
    if call.tool != name:
        reply.anomalies += name_anomalies(name, call)
    return call


def note_output_limit(reply: Reply, max_tokens: int | None) -> None:
    """Some servers give an ordinary finish reason for a reply that the limit cut."""
    if reply.tokens and max_tokens and (reply.tokens.completion_tokens or 0) >= max_tokens:
        reply.cut_off = True


def arguments_to_send_back(call: ToolCall, written: Any) -> str:
    """Text that was read is kept as written, unless it may spell out a lone surrogate."""
    if call.args and isinstance(written, str) and "\\ud" not in written.lower():
        return written
    return json.dumps(call.args, ensure_ascii=False)


class CallRegistry:
    """One conversation's tools, under the names that its provider takes, and the ids of its calls."""

    def __init__(self, dialect: Dialect, tools: Sequence[ToolSpec]) -> None:
        self._dialect = dialect
        self._ids: set[str] = set()
        self.declare(tools)

    def declare(self, tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
        declared = self._dialect.declare(tools)
        self.declarations = [each.declaration for each in declared]
        self.names = {each.name: each.tool.name for each in declared}
        return self.declarations

    def enter(self, call: ToolCall) -> str:
        """Give the call an id of its own and its tool's real name. Returns the name that the model knows."""
        serial = len(self._ids)
        while not call.id or call.id in self._ids:
            serial += 1
            call.id = f"call{serial:05}"  # Mistral's templates insist on nine letters and digits.
        self._ids.add(call.id)
        told = call.tool
        if (real := self.names.get(told, told)) != told:
            call.tool = real
        return told


def _clean_name(name: str, tools: Collection[str]) -> str:
    """Without the control tokens and the namespace that a server's parser let through."""
    if name in tools:
        return name
    name = name.partition("<|")[0].strip()
    bare = name.removeprefix("functions.")
    return bare if bare in tools else name


def name_anomalies(name: Any, call: ToolCall) -> list[tuple[str, str]]:
    """The label for a call that runs under another name than it arrived with."""
    if call.tool in (name, UNREADABLE_TOOL):
        return []
    return [("protocol_anomaly", clip(f"the tool name {name!r} was read as {call.tool!r}", 300))]


def lost_call_evidence(reply: Reply, tools: Collection[str]) -> str | None:
    """Why a reply without calls was probably meant to have one, if it was."""
    text, reasoning = (reply.text or "").strip(), (reply.reasoning or "").strip()
    bare = _BARE_CALL.match(text)
    if _CALL_MARKUP.search(text) or (bare and bare[3] in tools):
        return f"the reply holds a tool call that the server did not parse: {clip(text, 300)}"
    if reply.announces_calls:
        return "the server announced tool calls but sent none"
    if text or reply.filtered:
        return None
    if _CALL_MARKUP.search(reasoning):
        return "the reply is empty, and its reasoning holds a tool call"
    spent = reply.tokens and reply.tokens.completion_tokens
    if spent and spent > _TOKENS_OF_AN_EMPTY_REPLY:
        return f"the model wrote {spent:,} tokens, but the reply has neither text nor calls"
    return "the reply has reasoning, but neither text nor calls" if reasoning else None
