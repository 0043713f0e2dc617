"""A recorded run as a draft task. What a trace cannot tell is never invented: each gap is a `draft` assertion."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.tasks import DRAFT, TaskDefinition
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.api.traces import NO_RESULT_ERROR
from tooltrace_pytest.builtin.tools import pytest_tooltrace_tools
from tooltrace_pytest.extras.production.ingest import require_task_id
from tooltrace_pytest.extras.production.promotion.faults import faults_of
from tooltrace_pytest.extras.production.recordings import Recording, load_recording
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.bundles.store import write_file
from tooltrace_pytest.results.bundles.task_file import as_yaml
from tooltrace_pytest.results.steps import user_replies

_HEADER = """\
# A draft, made from a recorded run. It is skipped while it has an assertion of the type `draft`.
# Do what each TODO says, then delete that assertion. `tooltrace task test` then proves the grader.
"""


class Promotion(Answer):
    task_id: str
    todos: list[str]
    task: dict[str, Any]
    out: str | None
    yaml: str = Field(exclude=True)
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        if self.out is None:
            yield self.yaml.rstrip("\n")
            return
        yield f"wrote {self.out}, a draft that cannot pass until its {counted(len(self.todos), 'TODO')} are done:"
        yield from (f"  {todo}" for todo in self.todos)

    def notices(self) -> list[str]:
        return self.warnings


def draft_task(
    trace: Path, task_id: str, out: Path | None = None, trace_id: str | None = None, force: bool = False
) -> Promotion:
    require_task_id(task_id)
    if out and out.exists() and not force:
        raise UsageError(f"{out} exists; --force replaces it")
    warnings: list[str] = []
    recording = load_recording(trace, trace_id, warnings)
    prompt = recording.prompt
    tools = list(dict.fromkeys(call.tool for call in recording.own_calls))
    todos = [f"TODO: {each}" for each in _todos(recording, prompt, tools)]
    steps = max((call.step or number for number, call in enumerate(recording.own_calls, 1)), default=0)
    replies, faults = user_replies(recording.events), faults_of(recording)
    task = {
        "id": task_id,
        "category": "regression",
        "objective": prompt or "TODO: what the agent was asked to do",
        "allowed_tools": list(dict.fromkeys([*tools, *["ask_user"] * bool(replies)])) or ["finish"],
        **({"user": {"replies": replies, "max_turns": max(10, len(replies))}} if replies else {}),
        "max_steps": max(TaskDefinition.model_fields["max_steps"].default, 2 * (steps + 1)),
        "starting_workspace": {},
        **({"perturbations": [fault.model_dump(exclude_defaults=True) for fault in faults]} if faults else {}),
        "assertions": [*_call_assertions(recording), *({"type": DRAFT, "params": {"needs": todo}} for todo in todos)],
        "metadata": {"promoted_from": recording.id or trace.name},
    }
    content = _HEADER.encode() + as_yaml(task)
    if out:
        write_file(out, content)
    return Promotion(
        task_id=task_id, todos=todos, task=task, out=out and str(out), yaml=content.decode(), warnings=warnings
    )


def _call_assertions(recording: Recording) -> Iterator[dict[str, Any]]:
    """The calls that worked, by the names of their arguments. Their values belong to that day's data."""
    calls = recording.own_calls
    failed = [call for call in calls if call.status != "ok" and call.error != NO_RESULT_ERROR]
    worked = [call for call in calls if call not in failed]
    if worked:
        steps = [call.step for call in worked if call.step]
        is_ordered = len(set(steps)) == len(steps)  # Calls of one reply have no order.
        shapes = [{"tool": call.tool, **({"args": list(call.args)} if call.args else {})} for call in worked]
        params = {"expected": shapes, "ordered": is_ordered}
        yield {"type": "tool_call_match", "description": "makes the recorded calls", "params": params}
    if calls:
        yield {"type": "no_failed_calls", "description": "fails no more calls", "params": {"allow": len(failed)}}


def _todos(recording: Recording, prompt: str, tools: list[str]) -> Iterator[str]:
    yield "a starting_workspace or state, which the trace does not hold"
    yield "an assertion that the outcome is right, since the same calls can do the wrong thing"
    if not prompt:
        yield "an objective, which the trace does not hold"
    elif REDACTED in prompt:
        yield "a made-up value in place of each secret that was redacted from the objective"
    built_in = {getattr(each, "name", each.__name__) for each in pytest_tooltrace_tools()}
    if unknown := [tool for tool in tools if tool not in built_in]:
        yield f"these tools, declared under `tools` or registered in conftest.py: {', '.join(unknown)}"
    went_wrong = recording.field("task_end", "failure_reason") not in (None, "none")
    if went_wrong or recording.field("task_end", "success") is False:
        yield "assertions on the calls that should have been made: the recorded run went wrong, and these copy it"
    if recording.lacks_calls:
        yield "the calls that the trace does not hold"
