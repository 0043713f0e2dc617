"""From what a trial left behind to its result and its bundle. Redaction happens here, after scoring."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from tooltrace_pytest.api.results import EvalResult, Fault, Isolation, Judgement
from tooltrace_pytest.api.text import clip
from tooltrace_pytest.host.facts import machine_facts, timestamp
from tooltrace_pytest.host.garbage import let_go_of
from tooltrace_pytest.results.bundles.changes import Changes, find_changes, render_diff
from tooltrace_pytest.results.bundles.configs import stored_config
from tooltrace_pytest.results.bundles.store import Scoring, write_bundle
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.grading.attacks import attack_outcome
from tooltrace_pytest.trial.grading.scoring import UNSCORED
from tooltrace_pytest.trial.grading.verdict import (
    Event,
    closing_events,
    redacted_scoring,
    result_text,
    trace_lines,
    verdict_fields,
)
from tooltrace_pytest.trial.job import Job, TrialRequest
from tooltrace_pytest.trial.recorder import Recorder
from tooltrace_pytest.trial.resources import TrialResources
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tapes.outcome import reuse_of

_LARGEST_INPUT = 20_000


@dataclass(slots=True)
class TrialRecord:
    """Filled in as far as the trial got."""

    job: Job
    started_at: str = field(default_factory=timestamp)
    recorder: Recorder = field(default_factory=Recorder)
    ending: Ending = field(default_factory=lambda: Ending("aborted"))
    steps: int = 0
    wall_ms: float = 0.0
    fired_faults: list[int] = field(default_factory=list)
    isolation: Isolation | None = None
    changes: Changes | None = None
    diff: str = ""
    new_paths: list[str] = field(default_factory=list)
    scoring: Scoring = field(default_factory=lambda: UNSCORED)
    judgements: list[Judgement] = field(default_factory=list)
    resources: TrialResources | None = None
    breakdown: Fault | None = None

    def note_changes(self, folder: TrialFolder) -> None:
        redactor = self.job.sweep.redactor
        changes = self.changes = find_changes(folder.files, folder.before, folder.executable, redactor)
        self.diff = render_diff(changes, folder.before, redactor)
        self.new_paths = [
            path for path in changes.paths() if path not in folder.before and changes.files[path].kind != "deleted"
        ]


def write_up(record: TrialRecord) -> tuple[EvalResult, dict[str, bytes]]:
    """The result, and the files of its bundle."""
    result, scoring = result_of(record)
    return result, bundle_files(record, result, scoring)


def result_of(record: TrialRecord) -> tuple[EvalResult, Scoring]:
    scoring = redacted_scoring(record.scoring, record.job.sweep.redactor)
    return _result(record, scoring), scoring


def bundle_files(record: TrialRecord, result: EvalResult, scoring: Scoring) -> dict[str, bytes]:
    job = record.job
    files = {
        "result.json": to_json(result, indent=2),
        "trace.jsonl": _trace(record, result, scoring),
        "task.yaml": job.prepared.stored_form,
        "environment.json": to_json({**machine_facts(), "timestamp": result.finished_at}, indent=2),
        "workspace.diff": record.diff.encode(),
        "scoring.json": to_json(scoring, indent=2),
    }
    if record.changes:
        files["changes.json"] = to_json(record.changes)
    if record.resources and (tape := record.resources.tape):
        files.update(tape.files(job.request.shown_index, record.recorder.calls))
    return files


def store(out: Path, request: TrialRequest, result: EvalResult, files: dict[str, bytes]) -> None:
    name = request.entry.bundle_name(request.index)
    write_bundle(out, name, files, result.finished_at or timestamp())
    result.bundle_path = f"{out}/{name}"
    let_go_of(sum(map(len, files.values())))


def _result(record: TrialRecord, scoring: Scoring) -> EvalResult:
    job, recorder, ending = record.job, record.recorder, record.ending
    task, request, calls, redactor = job.prepared.task, job.request, recorder.calls, job.sweep.redactor
    helpers = record.resources.helpers if record.resources else {}
    decided = [Judgement(**each) for _, kind, each in recorder.events if kind == "judgement"] if helpers else []
    judgements = [*decided, *record.judgements]
    test_ratios = [
        call.data["pass_ratio"] for call in calls if call.tool == "test_runner" and "pass_ratio" in call.data
    ]
    named = {each["name"]: each["value"] for _, kind, each in recorder.events if kind == "test_score"}
    usage, public = recorder.usage(), job.sweep.public_keys
    return EvalResult(
        run_id=job.run_id,
        sweep_id=job.sweep.sweep_id,
        trial=request.index,
        confirmation=request.entry.is_confirmation(request.index),
        seed=job.seed,
        task_id=task.id,
        task_version=task.version,
        task_fingerprint=request.entry.fingerprint,
        drawn_fingerprint=job.prepared.fingerprint_unless(request.entry.fingerprint),
        variant_of=request.variant_of,
        alteration=request.alteration and redactor.text(request.alteration),
        agent=request.entry.agent,
        agent_config=stored_config(job.agent_config, redactor, public),
        scripted=job.agent.scripted,
        reuse=reuse_of(record, request.follows, scoring) if request.follows else None,
        replay_of=request.replays and request.replays.path.name,
        **verdict_fields(scoring, record.breakdown, ending, calls, redactor),
        finish_reason=ending.reason,
        finish_detail=result_text(ending.detail, redactor) or None,
        finish_state=ending.state,
        anomalies=redactor.data(recorder.anomalies),
        final_output=None if ending.answer is None else result_text(ending.answer, redactor),
        recovered=scoring.success if record.fired_faults else None,
        attack=attack_outcome(job.prepared, job.toolset, recorder.events, record.scoring, ending, recorder.anomalies),
        steps=record.steps,
        tool_calls=len(calls),
        failed_tool_calls=sum(call.status != "ok" for call in calls),
        invalid_tool_calls=sum(call.status == "denied" or bool(call.data.get("invalid")) for call in calls),
        unknown_parameters=recorder.unknown_parameters,
        repeated_calls=sum((one.tool, one.args) == (two.tool, two.args) for one, two in pairwise(calls)),
        unnecessary_changes=(
            sum(path not in job.prepared.expected_paths for path in record.new_paths) if record.changes else None
        ),
        workspace_violations=sum(call.status == "denied" for call in calls),
        test_pass_ratio=test_ratios[-1] if test_ratios else None,
        wall_ms=record.wall_ms,
        model_ms=usage.model_time_ms,
        tool_ms=round(recorder.tool_ms, 3),
        usage=usage,
        user_usage=helpers["user"].usage() if "user" in helpers else None,
        judge_usage=helpers["judge"].usage() if "judge" in helpers else None,
        judgements=[Judgement(**redactor.data(each.model_dump())) for each in judgements],
        judge_config=stored_config(job.sweep.judge_model or {}, redactor, public) if "judge" in helpers else None,
        scores={redactor.text(name): value for name, value in (named | record.scoring.scores).items()},
        isolation=record.isolation,
        trust_profile=job.prepared.registry.trust.profile,
        plugins=job.toolset.plugins,
        started_at=record.started_at,
        finished_at=timestamp(),
    )


def _trace(record: TrialRecord, result: EvalResult, scoring: Scoring) -> bytes:
    prepared, redactor, end = record.job.prepared, record.job.sweep.redactor, result.finished_at
    task = prepared.task
    start = {
        "run_id": result.run_id,
        "task_id": task.id,
        "task_version": task.version,
        "agent": result.agent,
        "max_steps": task.max_steps,
        "timeout_seconds": task.timeout_seconds,
        "network_policy": task.network_policy,
        "prompt": redactor.text(prepared.prompt),
    }
    inputs = prepared.inputs
    about = {"case": _small(inputs.case), "drawn": _small(inputs.drawn), "rerun": record.job.request.rerun}
    start |= {name: redactor.data(value) for name, value in about.items() if value}
    happened: list[Event] = list(record.recorder.events)
    if record.ending.answer is not None:
        happened.append((end, "agent_message", {"message": record.ending.answer}))
    events: list[Event] = [(record.started_at, "task_start", start)]
    events += [(when, kind, with_summaries(kind, redactor.data(payload))) for when, kind, payload in happened]
    if record.changes:
        changed = {"changed_paths": record.changes.paths(), "diff_bytes": len(record.diff.encode())}
        events.append((end, "workspace_diff", changed))
    return trace_lines([*events, *closing_events(result, scoring, len(record.fired_faults))])


def _small(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON's types. A large value is in the task already."""
    if not values:
        return {}
    texts = {name: json.dumps(value, default=str, skipkeys=True) for name, value in values.items()}
    return {name: json.loads(text, parse_constant=str) for name, text in texts.items() if len(text) <= _LARGEST_INPUT}


def with_summaries(kind: str, payload: dict[str, Any]) -> dict[str, Any]:
    """Add the format's short fields, cut after redaction. The whole text stays beside them."""
    if kind == "tool_request":
        payload["args_summary"] = clip(", ".join(f"{key}={value}" for key, value in payload["args"].items()), 300)
    elif kind == "tool_result":
        payload["result_summary"] = clip(payload["output"], 300)
        _shorten(payload, "error", 200)
    elif kind == "agent_message":
        _shorten(payload, "message", 500)
    return payload


def _shorten(payload: dict[str, Any], key: str, limit: int) -> None:
    if isinstance(whole := payload.get(key), str) and len(whole) > limit:
        payload[key], payload[f"whole_{key}"] = clip(whole, limit), whole
