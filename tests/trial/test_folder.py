"""A workspace is used again only if nothing but our own file tools has touched it."""

import os
import random

import pytest

from tests.projects import WRITE_ANSWER, task_data
from tooltrace_pytest.trial import attempt
from tooltrace_pytest.trial.folder import TrialFolder

LIST = {"tool": "list_directory", "args": {}}
TOOLS = ["write_file", "list_directory", "shell"]


@pytest.fixture
def roots(monkeypatch):
    """The workspace of each trial so far."""
    seen, fill = [], TrialFolder.fill
    monkeypatch.setattr(TrialFolder, "fill", lambda self, task: (seen.append(self.files.root), fill(self, task)))
    monkeypatch.setattr(attempt, "_BRIEF_TOOL_MS", 60_000)
    return seen


def test_a_workspace_that_is_used_again_holds_only_the_new_tasks_files(run_tooltrace, roots):
    deep = {"tool": "write_file", "args": {"path": "a/b/c.txt", "content": "x"}}
    first = task_data(allowed_tools=TOOLS, starting_workspace={"old.txt": ""}, hidden_files={".hidden": ""})
    run_tooltrace(first, "scripted", {"script": [deep, WRITE_ANSWER]})
    second = task_data(allowed_tools=TOOLS, starting_workspace={"new.txt": ""})
    result, events, diff = run_tooltrace(second, "scripted", {"script": [LIST]})
    assert roots[0] == roots[1]
    assert [event.payload["output"] for event in events if event.type == "tool_result"] == ["file new.txt"]
    assert (result.outcome, diff) == ("failed", "")


def test_files_that_are_written_over_keep_nothing_of_the_earlier_trial(run_tooltrace, roots, monkeypatch):
    found, fill, draw = [], TrialFolder.fill, random.Random(0)

    def fill_and_look(self, task):
        fill(self, task)
        files = [each for each in self.files.root.rglob("*") if each.is_file()]
        found.append({str(each.relative_to(roots[0])): (each.read_text(), os.access(each, os.X_OK)) for each in files})

    monkeypatch.setattr(TrialFolder, "fill", fill_and_look)
    paths, texts = ["a", "a/b", "c", "d"], ["", "short", "a good deal longer"]
    for _ in range(40):
        files = {path: draw.choice(texts) for path in (draw.choice(paths[:2]), draw.choice(paths[2:]))}
        runnable = [path for path in files if draw.random() < 0.2]
        task = task_data(allowed_tools=TOOLS, starting_workspace=files, executable_files=runnable)
        write = {"tool": "write_file", "args": {"path": draw.choice(paths), "content": draw.choice(texts).upper()}}
        run_tooltrace(task, "scripted", {"script": [write]})
        assert found[-1] == {path: (text, path in runnable) for path, text in files.items()}
    assert len(set(roots)) == 1


@pytest.mark.parametrize(
    ("fields", "agent", "script"),
    [
        ({}, "scripted", [{"tool": "shell", "args": {"command": "true"}}]),
        ({"assertions": [{"type": "command_exit", "params": {"command": "true"}}]}, "scripted", [LIST]),
        ({"fixtures": {"a.txt": ""}}, "scripted", [LIST]),
        ({}, lambda trial: None, None),
    ],
    ids=["the agent's command", "a scorer's command", "fixtures", "the user's code"],
)
def test_any_other_workspace_is_removed(run_tooltrace, roots, fields, agent, script):
    result, _, _ = run_tooltrace(task_data(allowed_tools=TOOLS, **fields), agent, {"script": script} if script else {})
    assert result.success is not None
    assert not roots[0].parent.exists()
