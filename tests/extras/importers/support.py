"""Small records in each benchmark's shape, written for these tests."""

import json
from pathlib import Path

from tests.tasks.support import BUILT_INS
from tooltrace_pytest.extras.importers.command import import_tasks
from tooltrace_pytest.tasks.loader import load_task

ORDER_TEA = {
    "name": "shop.order",
    "description": "Order tea.",
    "parameters": {
        "type": "dict",
        "properties": {
            "blend": {"type": "string"},
            "kilos": {"type": "float"},
            "wrap": {"type": "boolean", "optional": True},
            "to": {"type": "dict", "properties": {"town": {"type": "any"}, "floor": {"type": "integer"}}},
            "days": {"type": "tuple", "items": {"type": "integer"}},
        },
        "required": ["blend", "kilos"],
    },
}
SWE = {
    "instance_id": "acme__Kettle-7",
    "repo": "acme/kettle",
    "base_commit": "0123456",
    "problem_statement": "boil() never returns.",
    "hints_text": "Look at the loop.",
    "patch": "diff --git a/kettle.py b/kettle.py\n",
    "FAIL_TO_PASS": '["test_boil"]',
    "PASS_TO_PASS": ["test_fill"],
}
TAU = {"user_id": "u_1", "instruction": "You want a refund.", "actions": [{"name": "refund", "kwargs": {"id": "NO"}}]}
TAU2 = {
    "id": "0",
    "user_scenario": {"instructions": {"domain": "tea", "reason_for_call": "Stale tea.", "unknown_info": None}},
    "evaluation_criteria": {"actions": [], "nl_assertions": ["The agent apologises."], "reward_basis": ["DB"]},
}
SYSTEM = {"description": "How many cups?", "create": {"init": "touch ran"}, "evaluation": {"match": "3"}}
DATABASE = {
    "description": "Which tea is green?",
    "label": ["Sencha, new"],
    "type": ["other"],
    "table": {"table_name": "Teas", "table_info": {"columns": [{"name": "Tea"}], "rows": [["Sencha, new"]]}},
}


def question(record_id, *functions, **fields):
    asked = [[{"role": "user", "content": "Order my tea."}]]
    return {"id": record_id, "question": asked, "function": list(functions or [ORDER_TEA]), **fields}


def write_lines(file, *records):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records))
    return file


def write_files(folder, files):
    """Each is text or bytes. None leaves it out."""
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def convert(folder, kind, *records, force=False):
    source = write_lines(folder / "source.json", *records)
    return import_tasks(kind, source, folder / "out", None, force=force)


def tasks_of(report):
    loaded = [load_task(Path(each.file), BUILT_INS) for each in report.tasks]
    assert [warning for each in loaded for warning in each.warnings] == []
    return [each.task for each in loaded]


def only_task(report):
    assert report.refused == []
    [task] = tasks_of(report)
    return task


def refusals(report):
    return [(each.source.rpartition(":")[2], each.reason) for each in report.refused]
