"""The index of the built-in tasks, from which `tooltrace tasks` lists them."""

import json

from tooltrace_pytest.builtin import library
from tooltrace_pytest.builtin.library_index import IndexedTask, key_of
from tooltrace_pytest.pytest_plugin.installed_tasks import builtin_registry, task_files
from tooltrace_pytest.tasks.document import read_document
from tooltrace_pytest.tasks.loader import load_task


def text():
    """A line for each task, so that an edit changes one."""
    registry, lines = builtin_registry(), []
    for file in (each for pack in library.pytest_tooltrace_packs() for each in task_files(pack)):
        written = read_document(file).value()
        is_all_in_key = written.get("workspace_dir", file.stem) == file.stem and not {"cases", "container"} & {*written}
        if is_all_in_key and not (loaded := load_task(file, registry)).warnings:
            fields = {name: getattr(loaded.task, name) for name in IndexedTask._fields}
            lines.append(f'"{key_of(file)}": {json.dumps(fields)}')
    return "{\n" + ",\n".join(lines) + "\n}\n"
