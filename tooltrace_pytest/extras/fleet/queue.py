"""The queue. Each trial has exactly one empty file, its job, which only ever moves by an atomic rename.

A job goes from `pending/` to `claimed/`, and on to `done/` or back. Its name says whose it is, so a
worker whose claim was taken back finds nothing to rename, and its result is never counted.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from tooltrace_pytest.api.errors import BundleError, UsageError, cannot_write
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.results.bundles.plans import Plan, find_plan, write_plan
from tooltrace_pytest.results.bundles.store import Bundle, make_folder, replace_file, shown_path

State = Literal["pending", "claimed", "done", "abandoned"]
STATES: tuple[State, ...] = ("pending", "claimed", "done", "abandoned")
WORKER_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
MAX_DEATHS = 3
"""A job that was in flight on this many workers as they died is abandoned, or it would kill them all."""
_HEADER = "queue.json"


class Header(BaseModel):
    queue_version: Literal[1] = 1
    sweep_id: str
    lease_seconds: float = Field(gt=0)


@dataclass(frozen=True, order=True, slots=True)
class Job:
    position: int
    """Of its entry in the plan."""
    index: int
    deaths: int = 0
    """How many workers have died with it in flight."""
    worker: str = ""

    def __str__(self) -> str:
        return f"{self.position}-{self.index}-{self.deaths}" + (f"@{self.worker}" if self.worker else "")


class Queue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    @classmethod
    def create(cls, folder: Path, plan: Plan, lease_seconds: float) -> Self:
        """The header goes last, so that no worker starts on half a queue."""
        queue = cls(folder)
        make_folder(queue.folder)
        if _names_in(queue.folder):
            raise UsageError(f"{shown_path(queue.folder)} is not empty; a queue holds one sweep, so name a new folder")
        for name in (*STATES, "workers"):
            make_folder(queue.folder / name)
        write_plan(queue.folder, plan)
        for position, entry in enumerate(plan.entries):
            for index in range(0 if entry.skipped else entry.runs):
                replace_file(queue.folder / "pending" / str(Job(position, index)), [])
        header = Header(sweep_id=plan.sweep_id, lease_seconds=lease_seconds)
        replace_file(queue.folder / _HEADER, [header.model_dump_json(indent=2).encode()])
        return queue

    @cached_property
    def header(self) -> Header:
        path = self.folder / _HEADER
        try:
            return Header.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"{shown_path(self.folder)} is not a queue; make one with `fleet enqueue`") from None
        except OSError as error:
            raise _cannot_read(path, error) from None
        except ValidationError as failure:
            raise BundleError(f"{path}: {first_problem(failure.errors())}") from None

    @cached_property
    def plan(self) -> Plan:
        return find_plan(self.folder, self.header.sweep_id)

    def jobs(self, state: State) -> list[Job]:
        return sorted(self._listed(state))

    def _listed(self, state: State) -> Iterator[Job]:
        entries = self.plan.entries
        for name in _names_in(self.folder / state):
            if found := re.fullmatch(rf"(\d+)-(\d+)-(\d+)(?:@({WORKER_NAME}))?", name):
                job = Job(int(found[1]), int(found[2]), int(found[3]), found[4] or "")
                in_plan = job.position < len(entries) and job.index < entries[job.position].runs
                # A job that is misnamed could never be renamed, and workers would try for ever.
                if not in_plan or str(job) != name or bool(job.worker) != (state in ("claimed", "done")):
                    raise BundleError(f"{shown_path(self.folder / state / name)} is no job of this queue")
                yield job

    def workers(self) -> list[str]:
        """The name of each that has ever joined."""
        return sorted(name for name in _names_in(self.folder / "workers") if os.path.isdir(self.worker_folder(name)))

    def worker_folder(self, worker: str) -> Path:
        return self.folder / "workers" / worker

    def bundle_of(self, job: Job) -> Bundle:
        return Bundle(self.worker_folder(job.worker) / self.plan.entries[job.position].bundle_name(job.index))

    def claim(self, job: Job, worker: str) -> Job | None:
        claimed = replace(job, worker=worker)
        return claimed if self._move("pending", job, "claimed", claimed) else None

    def end_claim(self, job: Job, *, keep_errored: bool, worker_died: bool = False) -> State | None:
        """Move a claimed job on, by what its worker has stored. Returns its new state, or None if the claim is gone."""
        outcome = None
        with suppress(BundleError):
            outcome = self.bundle_of(job).result.outcome
        if outcome in ("passed", "failed") or (outcome == "errored" and keep_errored):
            return "done" if self._move("claimed", job, "done", job) else None
        freed = replace(job, worker="", deaths=job.deaths + worker_died)
        state: State = "abandoned" if freed.deaths >= MAX_DEATHS else "pending"
        return state if self._move("claimed", job, state, freed) else None

    def _move(self, source: State, job: Job, target: State, moved: Job) -> bool:
        try:
            os.replace(f"{self.folder}/{source}/{job}", f"{self.folder}/{target}/{moved}")
        except FileNotFoundError:
            return False
        except OSError as error:
            raise cannot_write(shown_path(self.folder), error) from None
        return True

    def touch_heartbeat(self, worker: str) -> float:
        """Touch a worker's heartbeat. Returns the time by the shared folder's clock, the only one that all share."""
        heartbeat = self._heartbeat(worker)
        try:
            heartbeat.touch()
            return heartbeat.stat().st_mtime
        except OSError as error:
            raise cannot_write(shown_path(self.folder), error) from None

    def now(self) -> float | None:
        """The time by the shared folder's clock. None for a reader who cannot write there."""
        with suppress(OSError), tempfile.NamedTemporaryFile(dir=self.folder, prefix=".clock-") as file:
            return os.stat(file.name).st_mtime
        return None

    def is_alive(self, worker: str, now: float) -> bool:
        return (last := self.last_heartbeat(worker)) is not None and now - last < self.header.lease_seconds

    def last_heartbeat(self, worker: str) -> float | None:
        """By the shared folder's clock. None for a worker that has left."""
        try:
            return self._heartbeat(worker).stat().st_mtime
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _cannot_read(self._heartbeat(worker), error) from None

    def remove_heartbeat(self, worker: str) -> None:
        with suppress(OSError):  # Then its lease runs out.
            self._heartbeat(worker).unlink()

    def _heartbeat(self, worker: str) -> Path:
        return self.worker_folder(worker) / "heartbeat"


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:  # Archives and CI caches leave out empty folders.
        return []
    except OSError as error:
        raise _cannot_read(folder, error) from None


def _cannot_read(path: Path, error: OSError) -> BundleError:
    return BundleError(f"cannot read {shown_path(path)}: {error.strerror}")
