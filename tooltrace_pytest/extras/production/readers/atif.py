"""The Agent Trajectory Interchange Format, versions 1.x."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from tooltrace_pytest.api.agents import ModelTurn
from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.results import UsageMetadata
from tooltrace_pytest.api.traces import ToolResult
from tooltrace_pytest.extras.production.readers.exported import Exported
from tooltrace_pytest.extras.production.readers.values import (
    Amount,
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
from tooltrace_pytest.extras.production.traces import SubAgentRun, Trace
from tooltrace_pytest.results.bundles.records import MAX_SOURCE_BYTES, Refusal, read_records
from tooltrace_pytest.results.steps import Call, Entry, Step, UserMessage

_FILE_REFERENCE = re.compile(rb'"(?:trajectory_path|continued_trajectory_ref)"\s*:\s*"([^"]+)"')


class _Reference(ForeignRecord):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(ForeignRecord):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None
    extra: dict[str, Any] | None = None


class _Observation(ForeignRecord):
    results: list[_Result] = Field([])


class _Call(ForeignRecord):
    tool_call_id: str | None = None
    function_name: str
    arguments: Any = ""


class _Metrics(ForeignRecord):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Amount = None


class _Totals(_Metrics, alias_generator="total_{}".format):
    pass


class _Step(ForeignRecord):
    source: Literal["system", "user", "agent"]
    message: Any = None
    timestamp: Time = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: Count = None
    is_copied_context: bool | None = None


class _Agent(ForeignRecord):
    name: str
    model_name: str | None = None


class _Trajectory(ForeignRecord):
    agent: _Agent
    steps: list[_Step]
    session_id: str | None = None
    trajectory_id: str | None = None
    continued_trajectory_ref: str | None = None
    final_metrics: _Totals | None = None
    subagent_trajectories: list["_Trajectory"] | None = None
    extra: dict[str, Any] | None = None


def read_atif(record: dict[str, Any], file: Path) -> Trace:
    """With the trajectories that it refers to, if they are in the folder of `file` or below it."""
    if not str(version := record.get("schema_version", "ATIF-v1.")).startswith("ATIF-v1."):
        raise Refusal(f"schema_version is {version!r}, and only ATIF-v1.x is read")
    root, run = _Trajectory.model_validate(record), _RunReader(file)
    parts = list(run.parts(root, file))
    entries = run.entries(parts)
    times = [
        step.timestamp for part, _ in parts for step in part.steps if step.timestamp and not step.is_copied_context
    ]
    start, end = start_and_end(times)
    # Harbor's totals run on from one part to the next.
    totals, extra = parts[-1][0].final_metrics or _Totals(), root.extra or {}
    trace = Trace(
        "atif",
        entries,
        id=root.trajectory_id or root.session_id,
        agent=root.agent.name,
        start=start,
        end=end,
        success=verdict if isinstance(verdict := extra.get("success"), bool) else None,
        totals=UsageMetadata(tokens=_turn(totals).tokens, cost_usd=totals.cost_usd),
        is_whole=not run.lacks_trajectories,
        lacks_trajectories=run.lacks_trajectories,
    )
    return Exported.model_validate(extra.get("tooltrace") or {}).apply(trace)


def referenced_files(files: Iterable[Path]) -> set[Path]:
    """The resolved paths of the sub-agent and continuation files that these refer to."""
    found = set()
    for file in files:
        with suppress(OSError):  # It is reported when the file is read.
            content = file.read_bytes() if file.stat().st_size <= MAX_SOURCE_BYTES else b""
            names = (name.decode(errors="replace") for name in _FILE_REFERENCE.findall(content))
            found |= {path for name in names if (path := _resolve_beside(file, name)) and path != file.resolve()}
    return found


def _resolve_beside(file: Path, name: str) -> Path | None:
    """None if the name leads out of the file's folder."""
    with suppress(OSError, ValueError, RuntimeError):
        if (path := (file.parent / name).resolve()).is_relative_to(file.parent.resolve()):
            return path
    return None


class _RunReader:
    """Follows the references of one run, to each trajectory once."""

    def __init__(self, file: Path) -> None:
        self.lacks_trajectories = False
        self._opened = {file.resolve()}

    def parts(self, trajectory: _Trajectory, file: Path) -> Iterator[tuple[_Trajectory, Path]]:
        """The trajectory and its continuations, each with its file."""
        part: tuple[_Trajectory, Path] | None = trajectory, file
        while part:
            yield part
            part = self._open(name, part[1]) if (name := part[0].continued_trajectory_ref) else None

    def entries(self, parts: Iterable[tuple[_Trajectory, Path]]) -> list[Entry | SubAgentRun]:
        entries: list[Entry | SubAgentRun] = []
        for number, (trajectory, file) in enumerate(parts):
            embedded = {each.trajectory_id: each for each in trajectory.subagent_trajectories or ()}
            unused = dict(embedded)
            for step in trajectory.steps:
                if step.source == "user" and not (number and step.is_copied_context):
                    entries.append(UserMessage(text_of(step.message), step.timestamp))
                if step.is_copied_context:  # A copy belongs to an earlier trajectory.
                    continue
                own, results = _step_and_results(step, trajectory.agent)
                entries += [own] * (step.source == "agent")
                for result, call in results:
                    for reference in result.subagent_trajectory_ref or ():
                        if reference.trajectory_id and reference.trajectory_id in embedded:
                            found = unused.pop(reference.trajectory_id, None)
                            inner = self._subagent_entries((found, file) if found else None)
                        else:
                            inner = self._subagent_entries(self._open(reference.trajectory_path, file))
                        call.inner.extend(inner) if call else entries.append(SubAgentRun(inner))
            entries += [SubAgentRun(self._subagent_entries((each, file))) for each in unused.values()]
        return entries

    def _subagent_entries(self, subagent: tuple[_Trajectory, Path] | None) -> list[Entry]:
        entries = self.entries(self.parts(*subagent)) if subagent else []
        return [each for entry in entries for each in (entry.entries if isinstance(entry, SubAgentRun) else [entry])]

    def _open(self, name: str | None, file: Path) -> tuple[_Trajectory, Path] | None:
        if name and (path := _resolve_beside(file, name)):
            if path in self._opened:
                return None
            with suppress(TaskError, ValidationError, ValueError):
                [record] = read_records(path)
                trajectory = _Trajectory.model_validate(record.content)
                self._opened.add(path)
                return trajectory, path
        self.lacks_trajectories = True
        return None


def _step_and_results(step: _Step, agent: _Agent) -> tuple[Step, list[tuple[_Result, Call | None]]]:
    calls = [call_of(each.function_name, each.arguments, each.tool_call_id) for each in step.tool_calls or ()]
    waiting, results = list(calls), []
    # Those that name their call choose first. A result may also be an observation that no call caused.
    for result in sorted(step.observation.results if step.observation else (), key=lambda r: not r.source_call_id):
        if call := pop_matching_call(waiting, result.source_call_id):
            call.result = _tool_result(text_of(result.content), result.extra or {})
        results.append((result, call))
    words = {"text": text_of(step.message) or None, "reasoning": step.reasoning_content}
    turn = _turn(step.metrics or _Metrics(), model=step.model_name or agent.model_name, **words)
    return Step(None if step.llm_call_count == 0 else turn, calls, step.timestamp, words["text"]), results


def _tool_result(output: str, extra: dict[str, Any]) -> ToolResult:
    """The format has no error flag, so writers put one in `extra`."""
    status, error = extra.get("status"), extra.get("error")
    failed = bool(status == "error" or error or extra.get("is_error"))
    is_stated = failed or status == "ok" or "is_error" in extra
    message = error if isinstance(error, str) else None
    return result_of(output, failed if is_stated else None, message, denied=status == "denied")


def _turn(metrics: _Metrics, **fields: Any) -> ModelTurn:
    tokens = tokens_of(
        prompt_tokens=metrics.prompt_tokens,
        completion_tokens=metrics.completion_tokens,
        cached_prompt_tokens=metrics.cached_tokens,
    )
    return ModelTurn(tokens=tokens, cost_usd=metrics.cost_usd, **fields)
