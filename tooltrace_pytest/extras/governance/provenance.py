"""`tooltrace govern provenance`: the hash of everything that each task carries."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.governance.collection import collect_all
from tooltrace_pytest.extras.governance.records import Verification, digest_of, read_record, write_record
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.bundles.redaction import Redactor


class TaskProvenance(BaseModel):
    version: str
    fingerprint: str
    declared: dict[str, Any]
    """What the task's metadata says of its origin."""
    files: dict[str, str]


class Provenance(Answer):
    provenance_version: Literal[1] = 1
    tasks: dict[str, TaskProvenance]

    def hashes(self) -> dict[str, str]:
        return {
            f"{task_id} {name}": digest
            for task_id, task in self.tasks.items()
            for name, digest in {"definition": task.fingerprint, **task.files}.items()
        }

    def lines(self) -> Iterator[str]:
        rows = [
            (task_id, task.fingerprint[:12], str(len(task.files)), "declared" if task.declared else "not declared")
            for task_id, task in self.tasks.items()
        ]
        yield from table([("task", "fingerprint", "files", "origin"), *rows])
        yield counted(len(rows), "task")


def provenance(output: Path | None, verify: Path | None, **options: Option) -> Provenance | Verification:
    if output and verify:
        raise UsageError("give --output or --verify, not both")
    recorded = verify and read_record(Provenance, verify, "provenance")
    tasks, redactor = [found.task for found in collect_all(options)[0]], Redactor()
    manifest = Provenance(tasks={task.id: _provenance(task, redactor) for task in tasks})
    if recorded:
        return Verification.of(recorded.hashes(), manifest.hashes())
    if output:
        write_record(output, manifest)
    return manifest


def _provenance(task: TaskDefinition, redactor: Redactor) -> TaskProvenance:
    texts = {"fixtures": task.fixtures, "hidden": task.hidden_files}
    texts |= {f"perturbations/{index}": fault.params.files for index, fault in enumerate(task.perturbations)}
    for index, action in enumerate(task.metadata.user_actions):
        texts[f"user_actions/{index}"] = {action.path: action.content} if action.path and action.content else {}
    contents = {f"workspace/{path}": content for path, content in task.starting_files().items()}
    for place, each in texts.items():
        contents |= {f"{place}/{path}": text.encode(errors="backslashreplace") for path, text in each.items()}
    files = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
    if audit := task.audit.model_dump(exclude_defaults=True):  # The fingerprint leaves it out.
        files["audit"] = digest_of(audit)
    declared = redactor.data(task.metadata.model_dump(include={"provenance", "imported"}))
    return TaskProvenance(version=task.version, fingerprint=task.fingerprint(), declared=declared, files=files)
