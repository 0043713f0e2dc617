"""`tooltrace rescore`: a stored sweep, graded again by the project's tasks as they are now."""

import asyncio
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from tooltrace_pytest.api.errors import TaskError, UsageError
from tooltrace_pytest.api.text import counted, did_you_mean
from tooltrace_pytest.commands.sweeps.answers import SweepAnswer
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.pytest_plugin.launch import FoundTask, Option, collect_tasks, require_valid_tasks
from tooltrace_pytest.results.bundles.plans import (
    Entry,
    Plan,
    find_plan,
    hash_plan,
    latest_plan,
    read_plans,
    write_plan,
)
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.store import Bundle, make_folder, shown_path
from tooltrace_pytest.results.loader import planned_result, stored_stop, stored_trials
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.sweep_report import bundle_paths, report_on, report_path, write_report
from tooltrace_pytest.results.trial_metrics import TrialMetrics
from tooltrace_pytest.trial.clock import InterruptingWatch
from tooltrace_pytest.trial.grading.regrading import Regrading
from tooltrace_pytest.trial.job import SweepContext
from tooltrace_pytest.trial.loop import TrialLoop
from tooltrace_pytest.trial.prepared_task import PreparedTask

_AT_ONCE = 8
_Trial = tuple[Callable[[], Regrading], Path, int]


def rescore(
    folder: Path, sweep: str | None, task: Sequence[str], out: Path | None, summary: bool, **options: Option
) -> SweepAnswer:
    """Nothing is written unless every bundle is whole and its task differs in grading alone."""
    folder = folder.absolute()
    source = _source_plan(folder, sweep)
    if source.is_experiment:
        raise UsageError(f"sweep {source.sweep_id} is an experiment, which cannot be graded again; run it afresh")
    entries = _chosen(source, [name for names in task for name in names.split(",")])
    found = _tasks_now(entries, options)
    out, sweep_id = (out or folder).absolute(), secrets.token_hex(6)
    sandbox = str(options["sandbox"]) if options["sandbox"] else None
    image = str(options["image"]) if options["image"] else source.conditions.image
    with closing(Scratch()) as scratch, closing(TrialLoop()) as loop, InterruptingWatch(loop.loop):
        context = SweepContext(sweep_id, source.conditions.seed, out, scratch, Redactor(), image)
        renewed: list[Entry] = []
        trials: list[_Trial] = []
        for number, entry in enumerate(entries):
            now = found[entry.task_id]
            prefix = f"{sweep_id}-{now.task.short_name}" + f"-{number}" * bool(entry.test or source.conditions.matrix)
            identity = {"run_prefix": prefix, "fingerprint": now.task.fingerprint(), "version": now.task.version}
            renewed.append(entry.model_copy(update={**identity, "confirmations": 0}))
            stored = dict(_stored(folder, entry))
            build = partial(_regrading, context, renewed[-1], now, sandbox, source.conditions.run_code)
            # A family's draws are made again in their turn, since all at once may not fit in memory.
            regrading_of = build if now.task.family else cache(build)
            like = {index: path if now.task.family else next(iter(stored.values())) for index, path in stored.items()}
            for path in dict.fromkeys(like.values()):
                regrading_of(path).check()
            trials += [(partial(regrading_of, like[index]), path, index) for index, path in stored.items()]
        plan = _new_plan(source, sweep_id, renewed)
        make_folder(out)
        ledger, moves = loop.drive(_regrade(trials))
    write_plan(out, plan)
    stop = _planned_stop(folder, source)
    report = report_on(plan, ledger, stop)
    planned = sum(entry.runs for entry in entries if not entry.skipped)
    finished = sum(count for (old, _), count in moves.items() if old != "cancelled")
    report.notes += _notes(source, moves, is_unfinished=not stop and finished < planned)
    write_report(out, report, plan, ledger)
    bundles = None if summary else bundle_paths(out, plan, ledger)
    return SweepAnswer(**dict(report), bundles=bundles, stored_at=report_path(out, sweep_id))


def _planned_stop(folder: Path, source: Plan) -> Stop | None:
    """A sweep that its gate or budget ended is as whole as it was meant to be."""
    stop = stored_stop(folder, source)
    return stop if stop and stop.reason in ("decided", "budget") else None


def _notes(source: Plan, moves: Counter[tuple[str, str]], *, is_unfinished: bool) -> Iterator[str]:
    graded = sum(count for (_, new), count in moves.items() if new in ("passed", "failed"))
    moved = ", ".join(f"{count:,} {old} to {new}" for (old, new), count in moves.items() if old != new)
    yield f"graded {counted(graded, 'trial')} of sweep {source.sweep_id} again: {moved or 'no outcome changed'}"
    if source.gate:
        yield f"not held against the baseline {source.gate.baseline}, which has the old grades; see `pr-report`"
    if is_unfinished:
        yield f"sweep {source.sweep_id} is unfinished: put its tasks back as they were and --resume it first"


def _source_plan(folder: Path, sweep: str | None) -> Plan:
    if sweep:
        return find_plan(folder, sweep)
    if not (plans := read_plans(folder)):
        raise UsageError(f"{shown_path(folder)} holds no sweep; give the folder that has its plan-*.json")
    return latest_plan(plans)


def _chosen(plan: Plan, task_ids: list[str]) -> list[Entry]:
    known = {entry.task_id for entry in plan.entries}
    for task_id in sorted(set(task_ids) - known):
        raise TaskError(f"sweep {plan.sweep_id} has no task {task_id!r}{did_you_mean(task_id, known)}")
    return [entry for entry in plan.entries if not task_ids or entry.task_id in task_ids]


def _tasks_now(entries: list[Entry], options: Mapping[str, Option]) -> dict[str, FoundTask]:
    for entry in entries:
        if entry.is_python_task:
            raise TaskError(
                f"{entry.task_id} is a Python test, whose asserts need its agent: "
                "run or replay it, and name the other tasks with --task"
            )
    task_ids = sorted({entry.task_id for entry in entries})
    # In place of the ini file's, which would choose among these tasks.
    every_one: dict[str, Option] = {"task": task_ids, "limit": max(1, len(task_ids)), "shard": "0/1"}
    launch = collect_tasks({**options, **every_one, "agent": "scripted"})
    require_valid_tasks(launch)
    found = {each.task.id: each for each in launch.tasks}
    for task_id in sorted(set(task_ids) - found.keys()):
        raise TaskError(f"the project deselects the task {task_id}; name the others with --task")
    return found


def _stored(folder: Path, entry: Entry) -> Iterator[tuple[int, Path]]:
    for _, index, bundle in stored_trials(folder, [entry]):
        bundle.verify()
        planned_result(entry, index, bundle)
        yield index, bundle.path


def _regrading(
    context: SweepContext, entry: Entry, now: FoundTask, sandbox: str | None, run_code: bool, path: Path
) -> Regrading:
    bundle = Bundle(path)
    prepared = PreparedTask(
        now.task.drawn(bundle.result.seed or 0), now.registry, context.redactor, now.withheld_variables
    )
    return Regrading(context, entry, prepared, bundle, partial(now.registry.make_sandbox, sandbox), run_code)


def _new_plan(source: Plan, sweep_id: str, entries: list[Entry]) -> Plan:
    conditions = source.conditions.model_copy(update={"rescore_of": source.sweep_id, "record": False})
    task_ids = list(dict.fromkeys(entry.task_id for entry in entries))
    is_subset = source.selection.is_subset or len(entries) < len(source.entries)
    chosen = {"task_ids": task_ids, "selected": len(task_ids), "is_subset": is_subset}
    return source.model_copy(
        update={
            "sweep_id": sweep_id,
            "created_at": timestamp(),
            "plan_hash": hash_plan(conditions, entries),
            "conditions": conditions,
            "selection": source.selection.model_copy(update=chosen),
            "budget": None,
            "gate": None,
            "code": source.code if source.code and source.code.mixed else None,  # Other scorers may have graded it.
            "scope": None if len(entries) < len(source.entries) else source.scope,
            "entries": entries,
        }
    )


async def _regrade(trials: list[_Trial]) -> tuple[dict[str, dict[int, TrialMetrics]], Counter[tuple[str, str]]]:
    ledger: dict[str, dict[int, TrialMetrics]] = defaultdict(dict)
    moves: Counter[tuple[str, str]] = Counter()
    waiting = iter(trials)

    async def work() -> None:
        for make_regrading, path, index in waiting:
            regrading = make_regrading()
            result = await regrading.regrade(bundle := Bundle(path), index)
            ledger[regrading.entry.key][index] = TrialMetrics.of(result)
            moves[bundle.result.outcome, result.outcome] += 1

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return ledger, moves
