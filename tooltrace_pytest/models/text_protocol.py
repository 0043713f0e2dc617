"""Tool calls as JSON in the reply's text, for models without native tool calling."""

import json
import re
from collections.abc import Collection, Sequence

from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.tools import ToolSpec
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.models.calls import CUT_OFF, name_anomalies, read_call, unreadable_call
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.models.replies import FirstTurn, Json, Reply

_CALL = '{"action": "tool", "tool": "<name>", "args": {<arguments>}}'
_FINISH = '{"action": "finish", "message": "<your answer>"}'
_INSTRUCTIONS = f"""\
Reply with exactly one JSON object and nothing else.
To use a tool: {_CALL}
Its result comes in the next message.
When the task is done: {_FINISH}

The tools, each with the JSON Schema of its arguments:"""

_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS_TRIED = 100


def explain(first: FirstTurn) -> FirstTurn:
    """The same first turn, with the tools described in the system prompt and not offered natively."""
    parts = [first.system_prompt, "\n".join(filter(None, (_INSTRUCTIONS, listed(first.tools))))]
    return first._replace(system_prompt="\n\n".join(filter(None, parts)), tools=())


def listed(tools: Sequence[ToolSpec]) -> str:
    return "\n".join(f"- {tool.name}: {tool.description}\n  {json.dumps(tool.parameters)}" for tool in tools)


def read_action(reply: Reply, tools: Collection[str]) -> ToolCall | str:
    """The call that the reply's text makes, or its final answer."""
    text = reply.text or ""
    match _actions_in(text):
        case [{"action": "finish"} as action]:
            return as_text(action.get("message"))
        case [{"action": "tool"} as action] if "args" in action or action.keys() <= {"action", "tool"}:
            call = read_call(action.get("tool"), action.get("args"), tools)
            reply.anomalies += name_anomalies(action.get("tool"), call)
            return call
        case [_, _, *_]:
            return unreadable_call("the reply holds several actions; send one at a time", text)
    why = CUT_OFF if reply.cut_off else f"the reply must be one JSON object: {_CALL} or {_FINISH}"
    return unreadable_call(why, text)


def _actions_in(text: str) -> list[Json]:
    """The distinct outermost objects that have an action, whatever prose or fences surround them."""
    actions: list[Json] = []
    position = 0
    for _ in range(_MAX_OBJECTS_TRIED):
        if not (start := _OBJECT_START.search(text, position)):
            break
        try:
            found, position = STRICT_JSON.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if '"action"' in text[start.start() : error.pos]:
                return []  # What follows may be the broken action's own arguments.
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            return []
        else:
            if "action" in found and found not in actions:
                actions.append(found)
    return actions
