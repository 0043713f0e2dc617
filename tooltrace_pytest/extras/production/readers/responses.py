"""The items of OpenAI's Responses API, which the Agents SDK's `to_input_list()` and its sessions hold."""

from typing import Any

from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.extras.production.readers.values import ForeignRecord, call_of, first, result_of, text_of
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.results.steps import Call

# Nothing that the agent did, or only what a later item repeats.
_BOOKKEEPING = {
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "additional_tools", "configuration_update"),
    *("compaction", "compaction_trigger", "reasoning_deadline", "current_time_reminder"),
}
_NOT_ARGUMENTS = {"output", "outputs", "result", "results", "error", "container_id", "caller", "fingerprint"}


class Item(ForeignRecord, extra="allow"):
    type: str
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    status: str | None = None

    @property
    def details(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def is_call(self) -> bool:
        return self.type.endswith("_call") or self.type == "program"

    @property
    def is_output(self) -> bool:
        return self.type.endswith("_output")

    def reasoning(self) -> str:
        return text_of(self.details.get("content") or self.details.get("summary") or None)

    def call(self) -> Call:
        """One that OpenAI ran itself, such as a web search, has no `call_id` and holds its own result."""
        given = {key: value for key, value in self.details.items() if key not in _NOT_ARGUMENTS}
        arguments = first(given, "arguments", "action", "operation")
        tool = self.name or self.type.removesuffix("_call")
        call = call_of(tool, given if arguments is None else arguments, self.call_id or self.id)
        call.result = None if self.call_id or self.type == "function_call" else self.result()
        return call

    def result(self) -> ToolResult:
        output = first(self.details, "output", "outputs", "result", "results", "tools")
        error = as_text(self.details.get("error"))
        return result_of(text_of(output), bool(error or self.status == "failed") or None, error)


def is_item(record: dict[str, Any]) -> bool:
    """Messages are left out, since they read as chat messages."""
    kind = record.get("type")
    if not isinstance(kind, str) or ("role" in record and kind not in _BOOKKEEPING):
        return False
    is_named = kind in _BOOKKEEPING or kind in ("reasoning", "program") or kind.endswith(("_call", "_output"))
    return is_named and not record.keys() & {"attributes", "tool_calls", "tool_results"}
