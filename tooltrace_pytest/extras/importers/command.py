"""Converting a source record by record, and telling what became of each."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import SandboxError, TaskError, UsageError
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.builtin.sandboxes.container_engine import find_engine
from tooltrace_pytest.extras.importers import agentbench, bfcl, harbor, swe_bench, tau_bench
from tooltrace_pytest.extras.importers.build_contexts import BuildContext
from tooltrace_pytest.extras.importers.writing import TaskValidator, Written, write_task
from tooltrace_pytest.results.bundles.records import Record, Refusal, read_records

Convert = Callable[[dict[str, Any]], dict[str, Any]]
_CONVERTERS: dict[str, Convert] = {
    "swe-bench": swe_bench.convert,
    "tau-bench": tau_bench.convert,
    "agentbench": agentbench.convert,
}
_MAX_REASON = 400


class Image(BaseModel):
    """An image that a task needs built."""

    name: str
    state: Literal["not built", "built", "cached", "failed"] = "not built"
    """Without --build it is always `not built`, even if the image exists."""
    id: str | None = None
    error: str | None = None


class Imported(BaseModel):
    id: str
    source: str
    draft: bool
    needs: str | None
    dropped: list[str]
    file: str | None
    written: Written | None
    images: list[Image] = Field([])
    needs_network: bool = False


class Refused(BaseModel):
    source: str
    reason: str


class Import(Answer):
    format: str
    out: str | None
    tasks: list[Imported] = Field([])
    refused: list[Refused] = Field([])
    repeated: int = 0
    """How many records gave exactly the same task as an earlier one."""

    def lines(self) -> Iterator[str]:
        for task in self.tasks:
            yield f"draft: {task.id} needs {one_line(task.needs, _MAX_REASON)}" if task.needs else f"task: {task.id}"
            for image in task.images:
                yield f"  {image.state}: {image.name}"
                yield from (f"    {one_line(line, _MAX_REASON)}" for line in (image.error or "").splitlines())
        yield from (f"refused: {one_line(each.source, _MAX_REASON)}: {each.reason}" for each in self.refused)
        drafts = sum(task.draft for task in self.tasks)
        counts = [counted(len(self.tasks) - drafts, "runnable task"), counted(drafts, "draft")]
        counts += [f"{len(self.refused):,} refused", *[f"{self.repeated:,} repeated"] * bool(self.repeated)]
        yield ", ".join(counts)
        if self.tasks and not self.out:
            yield "Nothing was written; name a folder with --out."
        elif self.tasks:
            written = Counter(task.written for task in self.tasks)
            yield f"Files in {self.out}: " + ", ".join(f"{count:,} {how}" for how, count in written.items())

    def notices(self) -> list[str]:
        notices = []
        if unbuilt := sum(any(each.state == "not built" for each in task.images) for task in self.tasks):
            notices.append(f"to build the images of {counted(unbuilt, 'task')}, read the Dockerfiles and add --build")
        if online := sum(task.needs_network for task in self.tasks):
            notices.append(f"{counted(online, 'task')} will run only with --tooltrace-allow-network")
        return notices

    def exit_code(self) -> int:
        if any(image.error for task in self.tasks for image in task.images):
            return SandboxError.exit_code
        return TaskError.exit_code if self.refused else 0


def import_tasks(
    format: str,
    source: Path,
    out: Path | None,
    answers: Path | None,
    *,
    force: bool,
    containers: bool = False,
    build: bool = False,
) -> Import:
    if (containers or build) and format != "harbor":
        raise UsageError("--containers and --build go with --format harbor")
    if answers and format != "bfcl":
        raise UsageError("--answers goes with --format bfcl")
    report = Import(format=format, out=out and str(out))
    contexts: dict[str, BuildContext] = {}
    firsts: dict[str, tuple[str, bytes]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        validator = TaskValidator(Path(scratch))
        for place, convert in _conversions(
            format, source, answers, partial(harbor.convert, contexts=contexts, containers=containers)
        ):
            try:
                task, content = validator.checked(fields := convert())
                digest = hashlib.sha256(content).digest()
                if first := firsts.get(task.id):
                    if first[1] != digest:
                        raise Refusal(f"{task.id} is also the id of the record at {first[0]}")
                    report.repeated += 1
                    continue
                firsts[task.id] = place, digest
                file = out and out / f"{task.short_name}.yaml"
                written = file and write_task(file, content, force=force)
            except (Refusal, ValidationError, RecursionError) as error:
                report.refused.append(Refused(source=place, reason=one_line(_reason(error), _MAX_REASON)))
                continue
            container = None if task.draft_needs else task.container
            images = dict.fromkeys([task.image, container.verifier.image] if container else [])
            imported = Imported(
                id=task.id,
                source=place,
                draft=task.draft_needs is not None,
                needs=task.draft_needs,
                dropped=fields["metadata"]["imported"]["dropped"],
                file=file and str(file),
                written=written,
                images=[Image(name=name) for name in images if name and name in contexts],
                needs_network=bool(container and container.needs_network),
            )
            report.tasks.append(imported)
    if not (report.tasks or report.refused):
        raise TaskError(f"{source}: there is no {'task folder' if format == 'harbor' else 'record'} in it")
    if build:
        _build_images([image for task in report.tasks for image in task.images], contexts)
    return report


def _build_images(images: list[Image], contexts: dict[str, BuildContext]) -> None:
    if not images:
        return
    if isinstance(engine := find_engine(), str):
        raise SandboxError(f"--build needs Docker or Podman: {engine}")
    for image in images:
        try:
            image.state = "built" if contexts[image.name].build(engine) else "cached"
            image.id = engine.image_id(image.name)
        except (SandboxError, Refusal, OSError) as error:
            image.state, image.error = "failed", str(error)


def _conversions(
    format: str, source: Path, answers: Path | None, convert_folder: Callable[[Path], dict[str, Any]]
) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
    if format == "harbor":
        return ((str(folder), partial(convert_folder, folder)) for folder in harbor.task_folders(source))
    convert = bfcl.Converter(source, answers) if format == "bfcl" else _CONVERTERS[format]
    return ((f"{source}:{record.line}", partial(_converted, convert, record)) for record in read_records(source))


def _converted(convert: Convert, record: Record) -> dict[str, Any]:
    return convert(record.fields())


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    field = ".".join(str(part) for part in first["loc"] if not str(part).startswith(("_", "list[", "dict[")))
    if first["type"] == "missing":
        return f"{field!r} is missing"
    return f"{field}: {first['msg'].removeprefix('Value error, ')}"
