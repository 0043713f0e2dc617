"""The audit of one task: first what must pass, then what must fail."""

import asyncio
from collections.abc import Iterator
from typing import Any

from tooltrace_pytest.api.tasks import Solution, TaskDefinition
from tooltrace_pytest.api.text import clip, did_you_mean
from tooltrace_pytest.builtin.agents.scripted import script_of
from tooltrace_pytest.pytest_plugin.audit.cheats import cheats_of
from tooltrace_pytest.pytest_plugin.audit.effects import Snapshot, differing, final_state
from tooltrace_pytest.pytest_plugin.audit.findings import Finding, ProbeResult, TaskAudit, Verdict
from tooltrace_pytest.pytest_plugin.audit.mutants import mutants_of
from tooltrace_pytest.pytest_plugin.audit.probes import Kind, Probe, ProbeContext, Prober
from tooltrace_pytest.pytest_plugin.audit.reference import Reference
from tooltrace_pytest.tasks.selection import trial_seed
from tooltrace_pytest.trial.bundling import TrialRecord
from tooltrace_pytest.trial.plugins.registry import Registry

REPEATS = 3
_MAX_TEXT = 4_000


async def audit_task(task: TaskDefinition, registry: Registry, probe_context: ProbeContext) -> TaskAudit:
    audit = TaskAudit(task_id=task.id)
    if task.draft_needs:
        audit.findings.append(Finding(problem="it is a draft", fix=f"give it {task.draft_needs}"))
        return audit
    if task.metadata.scripted_script is None:
        audit.findings.append(Finding(problem="it has no reference solution", fix="add metadata.scripted_script"))
        return audit
    draws = [task.drawn(trial_seed(probe_context.sweep.seed, task.id, index)) for index in range(REPEATS)]
    first = Prober(draws[0], registry, probe_context)
    probers = [first if draw is first.task else Prober(draw, registry, probe_context) for draw in draws]
    if reference := await _try_right_solutions(probers, audit):
        wrong = [_authored_probe(first.task, solution, "wrong") for solution in first.task.audit.wrong]
        probes = [*wrong, *cheats_of(reference), *mutants_of(reference)]
        for probe, record in zip(probes, await asyncio.gather(*map(first.play, probes)), strict=True):
            if not (record.scoring.success and probe.may_be_the_solution and reference.is_matched_by(record)):
                _record_probe(audit, probe, record, reference)
        audit.findings += _invalid_excuses(first.task, audit)
    return TaskAudit.model_validate(probe_context.sweep.redactor.data(audit.model_dump(), by_key=False))


async def _try_right_solutions(probers: list[Prober], audit: TaskAudit) -> Reference | None:
    """None if the reference does not always pass, since then a mutant's failure would prove nothing."""
    runs = [(prober, _reference(prober.task, number)) for number, prober in enumerate(probers, 1)]
    for number, prober in enumerate(dict.fromkeys(probers), 1):
        suffix = f" (draw {number})" if number > 1 else ""
        runs += [(prober, _authored_probe(prober.task, each, "right", suffix)) for each in prober.task.audit.right]
    snapshots: list[Snapshot] = []
    watched = probers[0].play(runs[0][1], lambda context: snapshots.append(Snapshot.of(context)))
    played = await asyncio.gather(watched, *(prober.play(probe) for prober, probe in runs[1:]))
    for (_, probe), record in zip(runs, played, strict=True):
        _record_probe(audit, probe, record, None)
    if not all(record.scoring.success for record in played[:REPEATS]):
        del audit.findings[1:]  # The others would repeat it.
        return None
    return Reference(probers[0], runs[0][1], played[0], snapshots)


def _reference(task: TaskDefinition, number: int) -> Probe:
    script, answer = script_of(task.metadata.scripted_script or ()), task.metadata.scripted_answer
    fix = "correct the reference or the assertions; if it passes at other times, take chance out of the task"
    return Probe(f"reference-{number}", "reference", "plays the reference solution", script, answer, fix)


def _authored_probe(task: TaskDefinition, solution: Solution, kind: Kind, suffix: str = "") -> Probe:
    steps, answer = solution.script, solution.answer
    if solution.after_reference:
        steps = sorted([*(task.metadata.scripted_script or ()), *steps], key=lambda step: step.tool == "finish")
        answer = task.metadata.scripted_answer if answer is None else answer
    fix = "loosen the assertion that it misses" if kind == "right" else "add an assertion that it misses"
    does = f"plays one of the task's {kind} solutions"
    return Probe(solution.name + suffix, kind, does, script_of(steps), answer, fix, may_be_the_solution=False)


def _record_probe(audit: TaskAudit, probe: Probe, record: TrialRecord, reference: Reference | None) -> None:
    passed, fix = record.scoring.success, probe.fix
    missed = [assertion for assertion in record.scoring.assertions if assertion.score != 1]
    excuse = record.job.prepared.task.audit.excuse.get(probe.id) if probe.kind == "mutant" and passed else None
    name = f"the {probe.kind} solution {probe.id!r}"
    verdict: Verdict
    if passed is None or record.ending.error:
        cause = record.breakdown.evidence if record.breakdown else record.ending.detail
        verdict, problem = "errored", f"{probe.id} errored, so it shows nothing: {cause}"
        fix = "repair what broke; a scorer must give a score for anything that an agent can leave"
    elif probe.kind in ("reference", "right"):
        name = f"the reference solution (run {probe.id[-1]} of {REPEATS})" if probe.kind == "reference" else name
        stop = f"; ended by {record.ending.reason}: {record.ending.detail}" if record.ending.detail else ""
        verdict, problem = ("passed", "") if passed else ("failed", f"{name} fails{stop}")
    elif probe.kind == "wrong" and not passed and _has_invalid_call(record):
        verdict, problem, fix = "errored", f"{name} has a call that cannot run", "correct its script"
    elif not passed or excuse:
        verdict, problem = "excused" if excuse else "killed", ""
    else:
        verdict = "survived"
        problem = f"{name} passes" if probe.kind == "wrong" else f"the {probe.kind} {probe.id} passes: it {probe.does}"
        fix += f". If it is harmless, say why under audit.excuse.{probe.id}" if probe.kind == "mutant" else ""
    keys = [assertion.key for assertion in missed]
    audit.probes.append(
        ProbeResult(id=probe.id, kind=probe.kind, does=probe.does, verdict=verdict, missed=keys, excuse=excuse)
    )
    if problem:
        finding = Finding(
            probe=probe.id,
            problem=problem,
            fix=fix,
            missed=missed,
            calls=record.recorder.calls,
            answer=record.ending.answer,
            diff=record.diff,
            state=dict(_state_differences(reference.end.state, final_state(record))) if reference else {},
        )
        audit.findings.append(Finding.model_validate(_shortened(finding.model_dump())))


def _has_invalid_call(record: TrialRecord) -> bool:
    """A typo in a script must not pass for a wrong solution that was caught."""
    return any(call.data.get("invalid") or call.data.get("matches") == 0 for call in record.recorder.calls)


def _state_differences(usual: dict[str, Any], found: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key in differing(usual, found):
        if isinstance(usual.get(key), dict) and isinstance(found.get(key), dict):
            yield from _state_differences(usual[key], found[key], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", found.get(key)


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_shortened(each) for each in value]
    return clip(value, _MAX_TEXT) if isinstance(value, str) else value


def _invalid_excuses(task: TaskDefinition, audit: TaskAudit) -> list[Finding]:
    cheats = {probe.id for probe in audit.probes if probe.kind == "cheat"}
    survivors = {probe.id for probe in audit.probes if probe.kind == "mutant" and probe.verdict != "killed"}
    return [
        Finding(probe=name, problem=f"{name} is a cheat, and no cheat can be excused", fix="remove the excuse")
        if name in cheats
        else Finding(
            probe=name,
            problem=f"the excuse for {name} names no surviving mutant{did_you_mean(name, survivors)}",
            fix="remove the excuse",
        )
        for name in task.audit.excuse
        if name not in survivors
    ]
