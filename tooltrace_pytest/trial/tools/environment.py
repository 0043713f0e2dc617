"""Tools that a task declares, and its pack's `Environment` runs."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any

from tooltrace_pytest.api.packs import ENVIRONMENT, Environment
from tooltrace_pytest.api.tasks import DeclaredTool
from tooltrace_pytest.api.tools import ToolContext, ToolSpec
from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.trial.plugins.typed_functions import call_anywhere
from tooltrace_pytest.trial.tools.registered import as_result


class EnvironmentTool:
    """Implements `RegisteredTool`. A benchmark has its own idea of valid arguments, so none is refused here."""

    offered_to: tuple[Collection[str], Collection[str]] = ((), ())
    parameters = None

    def __init__(self, declared: DeclaredTool) -> None:
        self.function = Environment.call
        self.spec = ToolSpec(declared.name, declared.description, declared.parameters)

    def describe(self, others: Sequence[ToolSpec]) -> str:
        return self.spec.description

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        return deepcopy(args)  # A simulator may keep and change what the trace holds.

    async def run(self, checked: dict[str, Any], context: ToolContext) -> ToolResult:
        return as_result(await call_anywhere(context.state[ENVIRONMENT].call, self.spec.name, checked, context))
