"""Collecting the tasks that `govern` and `owasp` check."""

from collections.abc import Mapping

from tooltrace_pytest.pytest_plugin.launch import FoundTask, Option, SessionResult, collect_tasks, require_valid_tasks


def collect_all(options: Mapping[str, Option]) -> tuple[list[FoundTask], SessionResult]:
    """Each task once, sorted by id, whatever shard the ini file would run."""
    session = collect_tasks({**options, "shard": "0/1"}, with_python=True)
    require_valid_tasks(session)
    by_id = {found.task.id: found for found in session.tasks}
    return [by_id[task_id] for task_id in sorted(by_id)], session
