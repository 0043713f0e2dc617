"""Reading the values that every format has: times, counts, text, calls and their results."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.bundles.times import since_epoch
from tooltrace_pytest.results.steps import Call

_DATE = TypeAdapter(datetime)
_ERROR_TEXT = re.compile(r"\s*(?:Error|ERROR|[A-Z]\w*(?:Error|Exception))(?::| [a-z]|\s*$)|\s*error:")
_AGENTS_SDK_ERROR = re.compile(r"An error occurred while running the tool|Tool '[^']+' timed out after ")


def _nanoseconds(value: Any, as_number: ValidatorFunctionWrapHandler) -> Any:
    """A number's size tells its unit, from seconds to nanoseconds."""
    if value in (None, "", 0, "0"):
        return None
    try:
        if isinstance(value, str) and not value.isdigit():
            value = since_epoch(_DATE.validate_python(value))
        else:
            value = int(value) if isinstance(value, str) else value
            value = int(value * next((1000**power for power in (3, 2, 1) if value < 9e18 / 1000**power), 1))
    except (TypeError, ValueError, OverflowError):
        raise PydanticCustomError("time", "must be a time in ISO 8601, or a number since 1970") from None
    return as_number(value)


Time = Annotated[Annotated[int, Field(ge=0, lt=2**64)] | None, WrapValidator(_nanoseconds)]
Count = Annotated[int, Field(ge=0, lt=2**53)] | None
Amount = Annotated[float, Field(ge=0, lt=1e15)] | None
_COUNT: TypeAdapter[int | None] = TypeAdapter(Count)


class ForeignRecord(BaseModel):
    """The fields that we read of another tool's record."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


def first(values: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that is set and not null."""
    return next((values[key] for key in keys if values.get(key) is not None), None)


def parse_if_json(value: Any) -> Any:
    """Any value that is not a JSON text comes back as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def text_of(content: Any) -> str:
    """A message's content, which may be a list of parts. Images and the like are only named."""
    if isinstance(content, list) and content and all(_is_part(part) for part in content):
        return "\n".join(as_text(part["text"]) if "text" in part else f"[{part['type']}]" for part in content)
    return as_text(content)


def _is_part(part: Any) -> bool:
    kind = str(part.get("type")) if isinstance(part, dict) else ""
    return kind.endswith("text") or any(medium in kind for medium in ("image", "audio"))


def call_of(tool: str, arguments: Any, call_id: str | None = None) -> Call:
    args = {} if arguments == "" else parse_if_json(arguments)
    if args is None or isinstance(args, dict):
        return Call(tool, args, call_id)
    return Call(tool, {}, call_id, raw=as_text(arguments))


def result_of(output: str, failed: bool | None = None, error: str | None = None, *, denied: bool = False) -> ToolResult:
    """Where the log has no flag for it, a failure is known by an output such as `Error: ...`."""
    if not (failed or denied or (failed is None and (_ERROR_TEXT.match(output) or _AGENTS_SDK_ERROR.match(output)))):
        return ToolResult(output=output)
    data = {"denied": True} if denied else {}
    return ToolResult(
        ok=False, output=output if error and error != output else "", error=error or output or "failed", data=data
    )


def pop_matching_call(waiting: list[Call], call_id: str | None, tool: str | None = None) -> Call | None:
    """Take the call that a result answers: the first with its id, since ids repeat, else by its tool and order."""
    fitting: Sequence[Call] = [call for call in waiting if call_id and call.id == call_id] or [
        call for call in waiting if not (call_id and call.id)
    ]
    named = [call for call in fitting if tool in (None, call.tool)]
    if found := next(iter(named or (call for call in fitting if call_id and call.id)), None):
        waiting.remove(found)
    return found


def start_and_end(times: Sequence[int]) -> tuple[int | None, int | None]:
    """One time alone gives no end, since the run's duration would then read as 0."""
    return min(times, default=None), max(times) if len(times) > 1 else None


def tokens_of(**counts: Any) -> TokenUsage | None:
    known = {kind: _COUNT.validate_python(count) for kind, count in counts.items() if count is not None}
    return TokenUsage(**known) if known else None
