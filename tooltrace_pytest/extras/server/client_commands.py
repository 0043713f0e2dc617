"""`tooltrace upload` and `tooltrace publish`. They need none of the server's packages."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.api.text import did_you_mean, one_line
from tooltrace_pytest.extras.server.sweep_files import chosen_plan, files_of_sweep
from tooltrace_pytest.results import baselines
from tooltrace_pytest.results.bundles.plans import read_plans
from tooltrace_pytest.results.recordings import replies_path
from tooltrace_pytest.results.sweep_report import BuildVerdict
from tooltrace_pytest.results.team_server import SERVER_VARIABLE, TeamServer, pack, pack_baseline

Reply = TypeVar("Reply", bound=BaseModel)
_CI_COMMITS = ("GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "GIT_COMMIT")


class Uploaded(Answer):
    id: str
    label: str
    commit: str | None = None
    verdict: BuildVerdict | None = None
    """None if the sweep's files hold none."""
    notes: list[str] = Field(default_factory=list)
    url: str = ""

    def lines(self) -> list[str]:
        return [self.url]

    def notices(self) -> Iterator[str]:
        at = f" at {self.commit[:12]}" if self.commit else ""
        said = f"stored sweep {self.id} as {self.label}{at}; its verdict is {self.verdict or 'unknown'}"
        return (one_line(line, 1500) for line in (said, *self.notes))


class Published(Answer):
    name: str
    status: Literal["published", "pending"]
    request_id: str | None = None
    has_replies: bool = False
    url: str = ""
    """The address for `--tooltrace-baseline`."""
    approval_url: str | None = None

    def lines(self) -> list[str]:
        return [self.url]

    def notices(self) -> list[str]:
        what = f"the baseline {self.name}" + ", with its recorded replies," * self.has_replies
        if self.approval_url:
            return [f"{what} is waiting for an admin's approval, and no gate uses it until then: {self.approval_url}"]
        return [f"{what} is published"]


def upload(folder: Path, sweep: str | None, label: str | None, commit: str | None) -> Uploaded:
    server = TeamServer()
    if not read_plans(folder):
        raise UsageError(f"{folder} holds no plan-*.json; name the folder that a sweep wrote")
    plan = chosen_plan(folder, sweep)
    if commit is None and not plan.checkout:  # As in a CI image without git.
        commit = next(filter(None, map(os.environ.get, _CI_COMMITS)), None)
    query = {name: value for name, value in (("label", label), ("commit", commit)) if value is not None}
    files = {name: folder / name for name in files_of_sweep(folder, plan)}
    answer = _send(server, "POST", "sweeps", query, lambda archive: pack(archive, files), Uploaded)
    answer.url = f"{server.address}/sweeps/{plan.sweep_id}/"
    return answer


def publish(name: str, source: str | None) -> Published:
    server, root = TeamServer(), Path()
    baselines.baseline_path(name, root)
    if not (file := baselines.locate(source or name, root)).is_file():
        hint = did_you_mean(source or name, baselines.names(root))
        raise UsageError(
            f"{source or name!r} is no baseline's name or file here"
            + (hint or f"; record one with `tooltrace baseline --name {name}`")
        )
    baselines.read_baseline(file)
    replies = beside if (beside := replies_path(file)).is_file() else None
    route = f"baseline-archives/{name}"
    answer = _send(server, "PUT", route, {}, lambda archive: pack_baseline(archive, file, replies), Published)
    answer.url, answer.has_replies = f"{server.address}/baselines/{name}", replies is not None
    answer.approval_url = answer.request_id and f"{server.address}/approvals/{one_line(answer.request_id, 60)}"
    return answer


def _send(
    server: TeamServer,
    method: str,
    route: str,
    query: Mapping[str, str],
    write: Callable[[IO[bytes]], None],
    reply: type[Reply],
) -> Reply:
    with tempfile.TemporaryFile() as archive:
        try:
            write(archive)
        except OSError as error:
            raise UsageError(f"cannot pack {error.filename or 'the files'}: {error.strerror}") from None
        server.call(method, route, answer := io.BytesIO(), query, archive)
    try:
        return reply.model_validate_json(answer.getvalue())
    except ValidationError:
        raise ToolTraceError(f"{server.address} did not answer as a team server; check {SERVER_VARIABLE}") from None
