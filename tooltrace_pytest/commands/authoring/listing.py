"""`tooltrace tasks`."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, model_serializer

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import counted, did_you_mean, one_line
from tooltrace_pytest.builtin.library_index import IndexedTask
from tooltrace_pytest.pytest_plugin.launch import FoundTask, IndexedTasks, Option, collect_tasks, require_valid_tasks


class ListedTask(BaseModel):
    id: str
    version: str
    name: str
    category: str
    difficulty: str
    tags: list[str]
    allowed_tools: list[str]
    requires_tools: list[str]
    missing_tools: list[str]
    file: str | None
    runnable_here: bool
    reason: str | None


class Listing(Answer):
    tasks: list[ListedTask]
    warnings: list[str]

    def lines(self) -> Iterable[str]:
        rows = [
            (task.id, one_line(task.category, 30), task.difficulty, f"no: {task.reason}" if task.reason else "yes")
            for task in self.tasks
        ]
        return [*table([("task", "category", "difficulty", "runs here"), *rows]), counted(len(rows), "task")]

    def notices(self) -> list[str]:
        return self.warnings

    @model_serializer
    def _as_a_list(self) -> list[ListedTask]:
        return self.tasks


def list_tasks(options: Mapping[str, Option], category: str | None) -> Listing:
    ask_agent, indexed = bool(options.get("agent")), IndexedTasks()
    # Only the whole of a task tells whether an agent can be given it.
    session = collect_tasks(options, with_python=True, plugins=[] if ask_agent else [indexed])
    require_valid_tasks(session)
    found = [listed(each, ask_agent=ask_agent) for each in {each.task.id: each for each in session.tasks}.values()]
    found += [_listed(*each) for each in indexed.found]
    chosen = [each for each in found if not category or each.category.lower() == category.lower()]
    if category and not chosen:
        known = sorted({each.category for each in found})
        hint = did_you_mean(category, known) or f"; there are {one_line(', '.join(known), 300) or 'none'}"
        is_own = all(each.file for each in found)
        raise UsageError(f"no task has the category {category!r}{hint}" + " (--pack builtin adds ours)" * is_own)
    return Listing(tasks=sorted(chosen, key=lambda task: task.id), warnings=session.warnings)


def listed(found: FoundTask, *, ask_agent: bool) -> ListedTask:
    return _listed(found.task, found.missing_programs, found.file, found.agent_refusal if ask_agent else None)


def _listed(
    task: TaskDefinition | IndexedTask, missing: list[str], file: str | None = None, refusal: str | None = None
) -> ListedTask:
    reason = f"needs {', '.join(missing)} on PATH" if missing else refusal
    reason = f"a draft, which needs {task.draft_needs}" if task.draft_needs else reason
    return ListedTask(
        **{name: getattr(task, name) for name in ListedTask.model_fields if name in IndexedTask._fields},
        missing_tools=missing,
        file=file,
        runnable_here=reason is None,
        reason=reason,
    )
