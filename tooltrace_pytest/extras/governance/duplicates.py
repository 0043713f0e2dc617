"""`tooltrace govern duplicates`: tasks that measure the same thing."""

from collections import defaultdict
from collections.abc import Iterator

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.governance.collection import collect_all
from tooltrace_pytest.extras.governance.records import digest_of
from tooltrace_pytest.pytest_plugin.launch import Option

_LABELS = {"id", "version", "name", "category", "difficulty", "tags", "long_context", "min_pass_rate", "audit"}
_BEHAVIOURAL_METADATA = {"user_actions", "checkpoints", "canaries", "http_allowlist", "env_allowlist", "python_test"}


class Group(BaseModel):
    fingerprint: str
    tasks: list[str]


class Duplicates(Answer):
    tasks: int
    groups: list[Group]

    def lines(self) -> Iterator[str]:
        yield from (f"{group.fingerprint[:12]}  {', '.join(group.tasks)}" for group in self.groups)
        yield f"{counted(len(self.groups), 'group')} of duplicates among {counted(self.tasks, 'task')}"

    def exit_code(self) -> int:
        return TaskError.exit_code if self.groups else 0


def duplicates(**options: Option) -> Duplicates:
    tasks, alike = collect_all(options)[0], defaultdict(list)
    for found in tasks:
        alike[content_fingerprint(found.task)].append(found.task.id)
    groups = [Group(fingerprint=fingerprint, tasks=ids) for fingerprint, ids in alike.items() if len(ids) > 1]
    return Duplicates(tasks=len(tasks), groups=groups)


def content_fingerprint(task: TaskDefinition) -> str:
    """A hash of what the agent is given and how it is graded. A copy under another name has the same one."""
    content = task.model_dump(exclude_defaults=True, exclude=_LABELS)
    # A pack's `Environment` may set itself up from any free-form key.
    keys = _BEHAVIOURAL_METADATA.union(task.metadata.model_extra or ()) if task.environment else _BEHAVIOURAL_METADATA
    content["metadata"] = task.metadata.model_dump(exclude_defaults=True, include=keys)
    content["assertions"] = sorted(digest_of([each.type, each.params]) for each in task.assertions)
    content["allowed_tools"] = sorted(task.allowed_tools)
    content |= {name: " ".join(getattr(task, name).split()) for name in ("objective", "description")}
    return digest_of(content)
