"""`tooltrace fleet work`. Each pass is a pytest run that resumes the sweep in the worker's own folder."""

import re
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.fleet.queue import MAX_DEATHS, STATES, WORKER_NAME, Job, Queue
from tooltrace_pytest.pytest_plugin.launch import Option, require_valid_tasks, run_pytest
from tooltrace_pytest.pytest_plugin.trial_filter import TrialFilter
from tooltrace_pytest.results.bundles.plans import Entry, read_plans, sole_runner, write_plan
from tooltrace_pytest.results.bundles.project_code import joined_code
from tooltrace_pytest.results.bundles.store import make_folder, set_aside

_POLL_SECONDS = 0.25


class WorkerSummary(Answer):
    worker: str
    completed: int
    late: int
    """Trials that it finished after their claims had been taken back. They are not counted."""
    taken_back: int
    cannot_run_here: int

    def lines(self) -> Iterator[str]:
        yield f"{self.worker} completed {counted(self.completed, 'job')}"

    def notices(self) -> Iterator[str]:
        if self.taken_back:
            yield f"took back {counted(self.taken_back, 'claim')} from workers that had stopped"
        if self.late:
            yield f"{counted(self.late, 'trial')} ended after the lease had run out, and will not count"
        if self.cannot_run_here:
            yield f"left {counted(self.cannot_run_here, 'job')} whose tasks are skipped on this machine"


class _Claims(TrialFilter):
    """Lets a trial run only once its job is claimed, and ends the claim afterwards."""

    def __init__(self, queue: Queue, worker: str, jobs: Iterable[Job], tally: Counter[str]) -> None:
        self._queue = queue
        self._worker = worker
        self._tally = tally
        self._jobs: dict[str, dict[int, Job]] = defaultdict(dict)
        self.untried = set(jobs)
        for job in sorted(self.untried):
            self._jobs[queue.plan.entries[job.position].key][job.index] = job

    def indices(self, entry: Entry) -> Sequence[int]:
        return list(self._jobs[entry.key])

    def claim(self, entry: Entry, index: int) -> bool:
        self.untried.remove(job := self._jobs[entry.key][index])
        return self._queue.claim(job, self._worker) is not None

    def release(self, entry: Entry, index: int, *, stopped: bool) -> None:
        # What stopped this worker, such as a bad key, need not stop another.
        job = replace(self._jobs[entry.key][index], worker=self._worker)
        self._tally[self._queue.end_claim(job, keep_errored=not stopped) or "late"] += 1


def work(folder: Path, worker: str | None, **options: Option) -> WorkerSummary:
    """Returns once no job is left that this machine could run, now or after another worker's death."""
    queue, name = Queue(folder), worker or f"worker-{secrets.token_hex(3)}"
    if not re.fullmatch(WORKER_NAME, name):
        raise UsageError(f"a worker's name takes up to 64 letters, digits, '.', '_' and '-'; got {name!r}")
    tally: Counter[str] = Counter()
    unrunnable: set[Job] = set()
    with _joined(queue, name):
        while True:
            claimed, now = queue.jobs("claimed"), queue.touch_heartbeat(name)
            dead = {each for each in {job.worker for job in claimed} if not queue.is_alive(each, now)}
            # Its own claims too: it is running nothing, so they are from an earlier run or an unacknowledged rename.
            _reclaim(queue, [job for job in claimed if job.worker in dead or job.worker == name], tally)
            pending = set(queue.jobs("pending"))
            if jobs := pending - unrunnable:
                unrunnable |= _run_jobs(queue, name, jobs, options, tally)
            elif claimed or queue.jobs("claimed"):  # A job may have been claimed between the two listings.
                time.sleep(_POLL_SECONDS)
            else:
                break
    done, late, taken_back = tally["done"], tally["late"], tally["taken_back"]
    return WorkerSummary(worker=name, completed=done, late=late, taken_back=taken_back, cannot_run_here=len(pending))


def _reclaim(queue: Queue, jobs: list[Job], tally: Counter[str]) -> None:
    """A trial that its worker had stored is done, not run again."""
    tally["taken_back"] += sum(queue.end_claim(job, keep_errored=True, worker_died=True) is not None for job in jobs)


def _run_jobs(queue: Queue, name: str, jobs: set[Job], options: Mapping[str, Option], tally: Counter[str]) -> set[Job]:
    """Returns the jobs that cannot run here."""
    if suspects := {job for job in jobs if job.deaths == MAX_DEATHS - 1}:  # Alone, so only the culprit is abandoned.
        jobs, options = suspects, {**options, "concurrency": 1}
    for job in jobs:
        if (uncounted := queue.bundle_of(replace(job, worker=name)).path).exists():
            set_aside(uncounted)
    claims = _Claims(queue, name, jobs, tally)
    resuming = {**options, "resume": queue.plan.sweep_id, "out": queue.worker_folder(name)}
    session = run_pytest(resuming, ["--numprocesses=0", "-o", "tooltrace_cluster="], plugins=[claims])
    require_valid_tasks(session)
    if session.stopped:
        raise session.stopped
    return claims.untried


@contextmanager
def _joined(queue: Queue, name: str) -> Iterator[None]:
    """Set up and lock the worker's folder, and send heartbeats until the block ends."""
    plan, worker_folder, leaving = queue.plan, queue.worker_folder(name), threading.Event()

    def send_heartbeats() -> None:
        while not leaving.wait(queue.header.lease_seconds / 6):
            with suppress(BundleError):  # The folder may be back before the lease runs out.
                queue.touch_heartbeat(name)

    for folder in (worker_folder, *(queue.folder / state for state in STATES)):
        make_folder(folder)
    with sole_runner(worker_folder, name, what=f"the worker {name}"):
        code = joined_code(each.code for each in (plan, *read_plans(worker_folder)))  # It may have worked here before.
        write_plan(worker_folder, plan.model_copy(update={"gate": None, "min_success_rate": None, "code": code}))
        queue.touch_heartbeat(name)
        thread = threading.Thread(target=send_heartbeats, daemon=True)
        thread.start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()
            queue.remove_heartbeat(name)
