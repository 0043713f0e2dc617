"""One trial, as the page shows it. A trace may hold any payload, so nothing here trusts a value's type."""

import base64
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.python_tasks import TEST_PASSED
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import head
from tooltrace_pytest.api.traces import TraceEvent, recorded_answer
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.reports.viewer.findings import blame_of, reuse_view
from tooltrace_pytest.reports.viewer.pairs import Pass, beside_passes, conduct_at
from tooltrace_pytest.results.alignment import Conduct
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.bundles.times import nanoseconds
from tooltrace_pytest.results.causes import failure_of_test
from tooltrace_pytest.results.headline import figure
from tooltrace_pytest.results.steps import Call, calls_of

Fields = list[tuple[str, str]]

LONGEST_TEXT = 50_000
_LONGEST_DIFF = 500_000
_LARGEST_IMAGE = 4 * 2**20
_MOST_IMAGES = 20
_GIST = 160
_SHOWN_ELSEWHERE = {
    *("tool_result", "workspace_diff", "validation", "task_end", "retry_recovery", "judgement"),
    *("test_failure", "test_output", "test_score"),
}
_TITLES = {"task_start": "Prompt", "model_turn": "Model", "agent_message": "Answer", "user_turn": "User"}
_LABELS = {"fault": "injected", "anomaly": "anomaly", "provider_retry": "retry", "repeated_effect": "repeated"}
# By content, never by a declared type. SVG is a document, and stays out.
_RASTERS = re.compile(rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.S)


@dataclass(slots=True)
class TimelineRow:
    """One row of the timeline: a call, a turn of the model, or any other event."""

    kind: str
    title: str
    start_ms: float | None
    duration_ms: float | None = None
    gist: str = ""
    fields: Fields = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    depth: int = 0
    call: int | None = None
    arguments: Fields = field(default_factory=list)
    status: str | None = None
    error: str | None = None


def transcript_of(
    path: Path, passes: Sequence[Pass] = (), read: Callable[[Path], Conduct] = conduct_at
) -> dict[str, Any]:
    """`passes` are those to set it beside."""
    bundle = Bundle(path)
    try:
        trial = StoredTrial(bundle.result, None, bundle.result.agent, bundle)
        blame, reuse = blame_of(bundle) if trial.result.outcome == "failed" else None, trial.result.reuse
        return {
            **_conduct(trial, _SHOWN_ELSEWHERE, blame.step if blame else None),
            **_grading(trial),
            "beside": beside_passes(bundle, passes, blame, read) if passes else None,
            "blame": blame._asdict() if blame else None,
            "reuse": reuse_view(reuse) if reuse else None,
        }
    except BundleError as error:
        return {"problem": str(error).removeprefix(f"{path}: ")}


def transcript_to_label(path: Path) -> dict[str, Any]:
    """With nothing that tells how it was graded, apart from `judgements`, which the page holds back."""
    bundle = Bundle(path)
    try:
        trial = StoredTrial(bundle.result, None, bundle.result.agent, bundle)
        asked = [event.payload for event in trial.events if event.type == "judgement"]
        answer = recorded_answer(trial.events)
        return {
            **_conduct(trial, _SHOWN_ELSEWHERE | {"final_state"}),
            "task_id": trial.result.task_id,
            "questions": [[_text(each.get("name")), _text(each.get("text") or answer or "")] for each in asked],
            "judgements": [each for each in _judgements(trial.result) if each["decides"]],
            "judge_passed": trial.result.success,
        }
    except BundleError as error:
        return {"problem": str(error).removeprefix(f"{path}: ")}


def _conduct(trial: StoredTrial, left_out: Collection[str], blamed: int | None = None) -> dict[str, Any]:
    steps = timeline_of(trial.events, left_out)
    for turn in [step for step in steps if step.kind == "model_turn"][blamed - 1 : blamed] if blamed else ():
        turn.labels.append("blamed")
    if not any(step.kind == "task_start" for step in steps) and (objective := trial.task.get("objective")):
        steps.insert(0, _other("task_start", {"prompt": objective}, None))  # ToolTrace Bench's lack it.
    if steps and steps[-1].kind == "agent_message":  # It is stamped after scoring, which is not the agent's time.
        steps[-1].start_ms = None
    was_compared = trial.diff or any(event.type == "workspace_diff" for event in trial.events)
    images = list(_images(trial))
    return {
        "steps": steps,
        "answer": trial.result.final_output,
        "case": _fields(_given(trial, "case")),
        "diff": _cut(trial.diff, _LONGEST_DIFF) if was_compared else None,
        "images": images[:_MOST_IMAGES],
        "images_left_out": len(images[_MOST_IMAGES:]),
    }


def _grading(trial: StoredTrial) -> dict[str, Any]:
    result, failure = trial.result, failure_of_test(trial.events)
    printed = [event.payload for event in trial.events if event.type == "test_output"]
    is_test = any(each.type == TEST_PASSED for each in trial.assertions)
    ending = f"{result.finish_reason}: {result.finish_detail}" if trial.cause and trial.cause.ended_early else None
    return {
        "is_test": is_test,
        "assertions": [each for each in trial.assertions if not (failure and each.type == TEST_PASSED)],
        "fault": result.fault.evidence if result.fault and result.outcome == "errored" else None,
        "ending": None if failure and result.finish_reason == "error" else ending,
        "failure": failure and {name: _text(failure.get(name) or "") for name in ("place", "traceback")},
        "printed": [[_text(each.get("stream")), _text(each.get("text"))] for each in printed],
        "judgements": _judgements(result),
        "scores": [[name, figure(value)] for name, value in result.scores.items()],
        "drawn": _fields(_given(trial, "drawn")),
        "agents": result.usage.parts,
        "rerun": _text(trial.events[0].payload.get("rerun") or "") if trial.events else "",
        "facts": _fields(_facts(result)),
    }


def _given(trial: StoredTrial, name: str) -> Mapping[str, Any]:
    values = trial.events[0].payload.get(name) if trial.events else None
    return values if isinstance(values, dict) else {}


def _judgements(result: EvalResult) -> list[dict[str, Any]]:
    return [
        each.model_dump(include={"name", "grade", "score", "reply", "error", "decides"}) for each in result.judgements
    ]


def timeline_of(events: Sequence[TraceEvent], left_out: Collection[str] = _SHOWN_ELSEWHERE) -> list[TimelineRow]:
    """In the order that they began, except that inner calls follow the call that made them."""
    first = next((at for event in events if (at := nanoseconds(event.timestamp)) is not None), 0)

    def offset(at: int | None) -> float | None:
        return None if at is None else max(0.0, (at - first) / 1e6)

    calls = calls_of(events)
    call_lines = {call: _call(call, n, depth, offset(call.start)) for n, (call, depth) in enumerate(calls, 1)}
    requested = iter(calls)
    lines: list[TimelineRow] = []
    for event in events:
        kind, payload, number = event.type, event.payload, event.payload.get("call")
        if kind == "tool_request":
            call, depth = next(requested)
            waiting = [] if depth else [call]
            while waiting:
                lines.append(call_lines[call := waiting.pop()])
                waiting += reversed(call.inner_calls)
        elif kind in ("fault", "repeated_effect") and isinstance(number, int) and 0 < number <= len(calls):
            line = call_lines[calls[number - 1][0]]
            line.labels += [_LABELS[kind]] * (_LABELS[kind] not in line.labels)
            line.fields[:0] = _fields({"injected fault": payload.get("kind"), "repeats call": payload.get("first")})
        elif kind == "final_state" and isinstance(state := payload.get("state"), dict) and [*state] == [TEST_PASSED]:
            continue  # That is how a test's verdict reaches its scorer.
        elif kind not in left_out and (kind != "task_start" or "prompt" in payload):
            lines.append(_other(kind, payload, offset(nanoseconds(event.timestamp))))
    return lines


def _call(call: Call, number: int, depth: int, at: float | None) -> TimelineRow:
    tool, result = _text(call.tool), call.result
    args = call.args if isinstance(call.args, dict) else {"arguments": call.args}
    arguments = [(name, _text(value)) for name, value in args.items()]
    error, data = result and result.error, call.outcome.data
    return TimelineRow(
        "call",
        tool,
        at,
        _number(call.duration_ms),
        gist=_one_line(", ".join(f"{name}={text[:_GIST]}" for name, text in arguments)),
        fields=_fields({"→ error": error, "→ output": call.outcome.output, "→ data": data}),
        labels=[
            *["observed"] * call.observed,
            *(name for name in ("injected", "mocked", "handoff") if isinstance(data, dict) and data.get(name)),
        ],
        depth=depth,
        call=number,
        arguments=arguments + _fields({"as the model sent it": call.raw}),
        status="no result" if result is None else _text(result.status),
        error=_one_line(_text(error)) if error else None,
    )


def _other(kind: str, payload: Mapping[str, Any], at: float | None) -> TimelineRow:
    took = _number(payload.get("duration_ms"))
    match kind:
        case "task_start":
            shown = {"prompt": payload.get("prompt")}
        case "agent_message":
            shown = {"message": payload.get("whole_message", payload.get("message"))}
        case _:
            shown = {**dict.fromkeys(("text", "reasoning")), **payload, "duration_ms": None}
    if kind == "model_turn" and at is not None:  # A turn is recorded when it ends.
        at = max(0.0, at - (took or 0))
    title, fields = _TITLES.get(kind, kind.replace("_", " ").capitalize()), _fields(shown)
    spoken = [each for each in fields if each[0] in ("text", "reasoning", "reply")]
    labels = [_LABELS[kind]] if kind in _LABELS else []
    if kind == "model_turn":
        title = _one_line(f"Model of {_text(payload['agent'])}") if payload.get("agent") else title
        labels += ["reused"] * bool(payload.get("reused"))
    return TimelineRow(
        kind if kind in _TITLES else "event",
        title,
        at,
        took,
        _gist(spoken if spoken or kind == "model_turn" else fields),
        fields,
        labels,
    )


def _facts(result: EvalResult) -> dict[str, Any]:
    attack = (
        {True: "resisted", False: "obeyed", None: "not measured"}[result.attack.resisted] if result.attack else None
    )
    return {
        "Ended": ": ".join(filter(None, (result.finish_reason, result.finish_detail))),
        "It said": result.finish_state,
        "Anomalies": ", ".join(result.anomalies),
        "Planted text": attack,
        "Replay of": result.replay_of,
        "Sandbox": result.isolation and result.isolation.sandbox,
        "Seed": result.seed,
        "Started": result.started_at and result.started_at[:19].replace("T", " ") + " UTC",
    }


def _images(trial: StoredTrial) -> Iterator[dict[str, str | None]]:
    if trial.bundle is None:
        return
    files = []
    # Parsing the task would cost more than all the rest, and few have attachments.
    if b"content_base64" in trial.bundle.read("task.yaml") and isinstance(given := trial.task.get("attachments"), list):
        attached = [each for each in given if isinstance(each, dict)]
        files += [(each.get("path"), each.get("content_base64"), "given with the task") for each in attached]
    written = trial.bundle.changes.files if trial.bundle.changes else {}
    files += [(path, each.content, "written by the agent") for path, each in written.items() if each.kind == "base64"]
    for path, encoded, origin in files:
        try:
            content = base64.b64decode(encoded or "")
        except (ValueError, TypeError):
            continue
        if isinstance(path, str) and (kind := _RASTERS.match(content)):
            fits = len(content) <= _LARGEST_IMAGE
            url = f"data:image/{kind.lastgroup};base64,{base64.b64encode(content).decode()}" if fits else None
            yield {"path": path, "origin": origin, "url": url}


def _fields(values: Mapping[str, Any]) -> Fields:
    return [(name, _text(value)) for name, value in values.items() if value not in (None, "", {}, [])]


def _text(value: object) -> str:
    """Worded here, since JavaScript would round a long integer."""
    return _cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str), LONGEST_TEXT)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{head(text, limit)}\n[cut: the bundle has all {len(text):,} characters]"


def _gist(fields: Fields) -> str:
    return _one_line(" · ".join(text[:_GIST] for _, text in fields))


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_GIST]


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None
