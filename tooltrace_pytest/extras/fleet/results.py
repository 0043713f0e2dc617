"""`tooltrace fleet status` and `collect`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.commands.sweeps.answers import SweepAnswer
from tooltrace_pytest.commands.sweeps.assembly import assemble
from tooltrace_pytest.extras.fleet.queue import MAX_DEATHS, Job, Queue
from tooltrace_pytest.host.facts import machine_facts
from tooltrace_pytest.results.bundles.plans import Plan, read_plans
from tooltrace_pytest.results.bundles.project_code import joined_code
from tooltrace_pytest.results.loader import StoredTrials


class Worker(BaseModel):
    name: str
    alive: bool
    claimed: int
    done: int


class Status(Answer):
    sweep_id: str
    pending: int
    claimed: int
    mergeable: int
    abandoned: int
    workers: list[Worker]
    inventory: dict[str, Any]
    by_local_clock: bool = False
    """The queue cannot be written to, so its own clock could not be read."""

    def lines(self) -> Iterator[str]:
        counts = self.model_dump(include={"pending", "claimed", "mergeable", "abandoned"})
        yield f"sweep {self.sweep_id}: " + ", ".join(f"{count:,} {state}" for state, count in counts.items())
        rows = [(w.name, "yes" if w.alive else "no", str(w.claimed), str(w.done)) for w in self.workers]
        yield from table([("worker", "alive", "claimed", "done"), *rows]) if rows else ()
        machine = "this machine: {platform}, Python {python_version}, {cpu_count} cores, {memory_mb:,} MB"
        yield machine.format(**self.inventory, **self.inventory["hardware"])

    def notices(self) -> list[str]:
        return ["the queue is read-only here, so leases are judged by this machine's clock"] * self.by_local_clock


def status(folder: Path) -> Status:
    queue = Queue(folder)
    pending = len(queue.jobs("pending"))
    claimed, done = (Counter(job.worker for job in jobs) for jobs in (queue.jobs("claimed"), queue.jobs("done")))
    workers, folder_time = queue.workers(), queue.now()
    # Failing the folder's clock, ours. It is no earlier there than the latest heartbeat, even if ours is behind.
    now = folder_time or max([time.time(), *filter(None, map(queue.last_heartbeat, workers))])
    return Status(
        sweep_id=queue.plan.sweep_id,
        pending=pending,
        claimed=claimed.total(),
        mergeable=done.total(),
        abandoned=len(queue.jobs("abandoned")),
        workers=[
            Worker(name=name, alive=queue.is_alive(name, now), claimed=claimed[name], done=done[name])
            for name in workers
        ],
        inventory=machine_facts(),
        by_local_clock=folder_time is None,
    )


def collect(folder: Path, out: Path, *, summary: bool) -> SweepAnswer:
    """An unfinished queue is collected too, and is not green."""
    queue = Queue(folder)
    done = _one_for_each_trial(queue)
    plan = _merged_plan(queue, done)

    def trials() -> StoredTrials:
        return ((plan.entries[job.position], job.index, queue.bundle_of(job)) for job in done)

    notes = []
    if abandoned := queue.jobs("abandoned"):
        jobs, example = counted(len(abandoned), "job"), plan.entries[abandoned[0].position].task_id
        notes.append(f"{jobs} abandoned after {MAX_DEATHS} workers died running each, such as a trial of {example}")
    return assemble(plan, trials, out, summary=summary, notes=notes)


def _one_for_each_trial(queue: Queue) -> list[Job]:
    """Two can come only from copies of a queue that were worked apart, and then put together."""
    chosen: dict[tuple[int, int], Job] = {}
    for job in queue.jobs("done"):
        first = chosen.setdefault((job.position, job.index), job)
        if first is not job and queue.bundle_of(first).manifest != queue.bundle_of(job).manifest:
            trial = f"trial {job.index} of {queue.plan.entries[job.position].task_id}"
            raise BundleError(f"{first.worker} and {job.worker} report different results for {trial}")
    return list(chosen.values())


def _merged_plan(queue: Queue, done: list[Job]) -> Plan:
    """With the code that the workers ran. A task is skipped if a worker skipped it and none ran it."""
    plan = queue.plan.model_copy(deep=True)
    begun = {job.position for job in (*done, *queue.jobs("claimed"), *queue.jobs("abandoned"))}
    copies = [copy for name in queue.workers() for copy in read_plans(queue.worker_folder(name))]
    plan.code = joined_code(each.code for each in (plan, *copies))
    reasons = {entry.key: entry.skipped for copy in copies for entry in copy.entries if entry.skipped}
    for position, entry in enumerate(plan.entries):
        if position not in begun:
            entry.skipped = entry.skipped or reasons.get(entry.key)
    return plan
