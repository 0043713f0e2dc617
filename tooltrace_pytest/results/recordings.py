"""The recorded trials of a baseline, and `<name>.replies.jsonl.gz`, which keeps them beside its file."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.results import Figures
from tooltrace_pytest.results.bundles.store import Bundle, parse, shown_path, write_file
from tooltrace_pytest.results.bundles.tapes import TapeFile, read_tape
from tooltrace_pytest.results.pairing import figures_of
from tooltrace_pytest.results.sides import Side
from tooltrace_pytest.results.trial_metrics import TrialMetrics

MAX_BYTES = 2**30
"""Of the replies, unpacked."""
_INCOMPLETE = {"process_lost", "uncaptured_model_call"}
_TAPE_WITH_SERVERS = 2


class Recording(BaseModel):
    """A measured trial, with all that it takes to run another on its replies and compare the two."""

    baseline: str = ""
    """The signature of the side that holds it."""
    agent: str
    task_id: str
    position: int = Field(ge=0)
    """Among the baseline's trials of the task."""
    sweep_id: str | None
    run_id: str
    seed: int
    recorded_at: str
    """When its oldest reply was given."""
    figures: Figures
    tape: TapeFile


class _Header(BaseModel):
    replies_version: Literal[1] = 1


def recording_of(bundle: Bundle, position: int) -> Recording:
    result = bundle.result
    return Recording(
        agent=result.agent,
        task_id=result.task_id,
        position=position,
        sweep_id=result.sweep_id,
        run_id=result.run_id,
        seed=result.seed or 0,
        recorded_at=result.reuse.recorded_at if result.reuse and result.reuse.reused else result.started_at or "",
        figures=figures_of(TrialMetrics.of(result)),
        tape=read_tape(bundle) or TapeFile.of((), result.trial),
    )


def recordings_of_task(bundles: Iterable[tuple[int, Bundle]]) -> list[Recording]:
    """Of all its measured trials or none. To draw only some afresh, for what they did, would bias the rate."""
    measured = [(position, bundle) for position, bundle in bundles if bundle.result.success is not None]
    if any(_INCOMPLETE.intersection(bundle.result.anomalies) for _, bundle in measured):
        return []
    found = [recording_of(bundle, position) for position, bundle in measured]
    tapes = [each.tape for each in found]
    is_whole = not any(tape.lacks_a_reply or tape.tape_version < _TAPE_WITH_SERVERS for tape in tapes)
    return found if is_whole and any(tape.exchanges for tape in tapes) else []


def replies_path(baseline: Path) -> Path:
    return baseline.with_name(f"{baseline.stem}.replies.jsonl.gz")


def write_replies(baseline: Path, sides: Sequence[Side]) -> Path | None:
    """Returns the file. Without any recording there is none, and an earlier one is removed."""
    path = replies_path(baseline)
    lines = [
        each.model_copy(update={"baseline": side.signature, "agent": side.agent, "task_id": task_id}).model_dump_json(
            exclude_defaults=True
        )
        for side in sorted(sides, key=lambda side: side.agent)
        for task_id, task in sorted(side.tasks.items())
        for each in task.recordings
    ]
    if not lines:
        path.unlink(missing_ok=True)
        return None
    write_file(path, gzip.compress("\n".join([_Header().model_dump_json(), *lines, ""]).encode(), mtime=0))
    return path


def add_replies(baseline: Path, sides: Sequence[Side]) -> None:
    """Give the sides' tasks their recordings. What keeps a side from having any goes into its `replies_problem`."""
    path, found = replies_path(baseline), dict[tuple[str, str, str], list[Recording]]()
    problem = f"{shown_path(path)} was written for another version of the baseline"
    try:
        for each in _read(path):
            found.setdefault((each.baseline, each.agent, each.task_id), []).append(each)
    except FileNotFoundError:
        problem = f"there is no {shown_path(path)}"
    except (OSError, EOFError, zlib.error) as error:
        found, problem = {}, f"{shown_path(path)} cannot be read ({getattr(error, 'strerror', None) or error})"
    except BundleError as error:
        found, problem = {}, str(error)
    for side in sides:
        for task_id, task in side.tasks.items():
            side.tasks[task_id] = task._replace(recordings=found.get((side.signature, side.agent, task_id), ()))
        if not any(task.recordings for task in side.tasks.values()):
            side.replies_problem = problem


def _read(path: Path) -> Iterator[Recording]:
    with gzip.open(path) as file:
        number = 0
        while line := file.readline(MAX_BYTES + 1 - file.tell()):
            place = f"{shown_path(path)}:{(number := number + 1)}"
            if file.tell() > MAX_BYTES:
                raise BundleError(f"{shown_path(path)} is over the limit of 1 GiB, unpacked")
            if number == 1:
                parse(_Header, place, line)
            elif line.strip():
                yield parse(Recording, place, line)
