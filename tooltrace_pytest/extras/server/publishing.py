"""Publishing named baselines. Every gate that fetches a name then compares with the new one."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from tooltrace_pytest.api.text import did_you_mean, one_line
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import as_bad_request
from tooltrace_pytest.extras.server.name_rules import Label, Name
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.schemas import BaselineProposal, Input
from tooltrace_pytest.extras.server.tables import Baseline
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.baselines import baseline_path, read_baseline, write_baseline
from tooltrace_pytest.results.recordings import write_replies
from tooltrace_pytest.results.sides import Side
from tooltrace_pytest.results.stored_sides import load_sides
from tooltrace_pytest.results.team_server import BASELINE_FILE, REPLIES_FILE

PUBLISH = "publish_baseline"


class FromSweep(Input):
    name: Label
    sweep_id: Name


class Draft(NamedTuple):
    """A baseline that is not stored yet, and the file of its recorded replies."""

    baseline: Baseline
    replies: Path | None = None


@contextmanager
def from_sweep(name: str, folder: Path, results: ResultStore) -> Iterator[Draft]:
    """A draft from a stored sweep. Its replies file is removed when the block ends."""
    with results.scratch() as scratch:
        with as_bad_request(folder, scratch):
            sides = load_sides(str(folder), folder, with_recordings=True)
            draft = Draft(from_sides(name, sides, results), write_replies(scratch / BASELINE_FILE, sides))
        yield draft


def from_sides(name: str, sides: Sequence[Side], results: ResultStore) -> Baseline:
    """Written as `tooltrace baseline` would, and refused where that would be."""
    with results.scratch() as scratch, as_bad_request(scratch):
        baseline_path(name, Path())
        write_baseline(file := scratch / "baseline.json", sides)
        content = file.read_text("utf-8")
    agents, tasks = ", ".join(side.agent for side in sides), {task for side in sides for task in side.tasks}
    runs = sum(side.measured for side in sides)
    return Baseline(id=name, content=content, agent=one_line(agents, 200), tasks=len(tasks), runs=runs)


def from_file(name: str, content: bytes, results: ResultStore) -> Baseline:
    return from_sides(name, sides_in(content, results), results)


def sides_in(content: bytes, results: ResultStore) -> list[Side]:
    with results.scratch() as scratch, as_bad_request(scratch):
        (file := scratch / BASELINE_FILE).write_bytes(content)
        return read_baseline(file)


def proposal_of(baseline: Baseline) -> BaselineProposal:
    digest = hashlib.sha256(baseline.content.encode()).hexdigest()
    return BaselineProposal(
        name=baseline.id, agent=baseline.agent, tasks=baseline.tasks, runs=baseline.runs, sha256=digest
    )


def store_replies(results: ResultStore, file: Path) -> str:
    """Moves the file into the result store, and returns the name of its new folder."""
    results.path(name := results.new_name()).mkdir()
    file.rename(results.path(name) / REPLIES_FILE)
    return name


def publish(scope: Scope, results: ResultStore, baseline: Baseline, author: str) -> None:
    """Replaces any baseline of that name."""
    if old := scope.find(Baseline, baseline.id):
        results.remove(scope, old.replies)
    baseline.workspace_id, baseline.created_by, baseline.created_at = scope.workspace.id, author, timestamp()
    record(scope, "baseline.published", baseline.id, f"sha256 {proposal_of(baseline).sha256}")
    scope.session.merge(baseline)


def similar_name_hint(scope: Scope, name: str) -> str:
    return did_you_mean(name, scope.session.scalars(select(Baseline.id).limit(1000)))
