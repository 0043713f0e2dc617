"""The projects in docs/examples that docs/agents.md links to, with only the model changed, to a scripted one."""

import difflib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tests.tasks.support import load
from tests.trial.support import story

DOCS = Path(__file__).parents[2] / "docs"
PATCH = {"path": "prices.txt", "search": "0.25", "replace": "0.30"}
UNMEASURED_SHOP = '''\
"""An agent that was written before anyone thought of measuring it."""

from pydantic_ai import Agent, RunContext

clerk = Agent(deps_type=dict, instructions="Answer questions about the stock.")


@clerk.tool
def in_stock(ctx: RunContext[dict], item: str) -> int:
    """How many of an item there are."""
    return ctx.deps.get(item, 0)
'''


def sweep(project, example, script, *arguments):
    shutil.copytree(DOCS / "examples" / example, project.root, dirs_exist_ok=True)
    with ScriptedServer(script) as server:
        config = json.loads((project.root / "model.json").read_text())
        project.write("model.json", json.dumps({**config, "base_url": server.url}))
        finished = project.sweep("--tooltrace-runs=3", *arguments)
    assert (finished.code, "is registered" in finished.text, len(project.bundles())) == (0, False, 3), finished
    return project.bundles()


@pytest.mark.parametrize("example", ["pydantic-ai", "openai-agents"])
def test_a_framework_solves_a_task_with_calls_and_tokens_in_the_bundle_and_replays(project, example):
    script = by_turn(calls(call("read_file", path="prices.txt")), calls(call("patch_file", **PATCH)), text("Done."))
    for bundle in sweep(project, example, script, "--tooltrace-record"):
        assert story(bundle.events) == [("read_file", {"path": "prices.txt"}, "ok"), ("patch_file", PATCH, "ok")]
        result = bundle.result
        assert (result.usage.tokens.total_tokens, result.steps, result.anomalies) == (360, 3, [])
    assert project.sweep("--tooltrace-replay").code == 0


def test_an_existing_agent_is_traced_and_faulted(project):
    def script(request):
        said = request["messages"][-1]["content"]
        return text(f"We have {said}.") if said.isdecimal() else calls(call("in_stock", item="bolt"))

    for bundle in sweep(project, "existing-agent", script):
        assert story(bundle.events) == [("in_stock", {"item": "bolt"}, status) for status in ("error", "ok")]
        assert (bundle.result.recovered, bundle.result.usage.tokens.total_tokens) == (True, 360)


def test_that_took_at_most_15_added_lines_and_the_agent_still_runs_alone():
    folder = DOCS / "examples/existing-agent"
    changes = difflib.ndiff(UNMEASURED_SHOP.splitlines(), (folder / "shop.py").read_text().splitlines())
    added = [line for line in changes if line.startswith("+")] + (folder / "conftest.py").read_text().splitlines()
    assert len(added) <= 15
    code = "from shop import clerk; print(clerk.run_sync('Count.', model='test', deps={'a': 7}).output)"
    assert subprocess.check_output([sys.executable, "-Bc", code], cwd=folder, text=True) == '{"in_stock":7}\n'


@pytest.mark.parametrize("page", ["tools.md", "users-and-judges.md"])
def test_a_pages_tasks_pass_by_their_solutions_and_fail_without(run_tooltrace, tmp_path, page):
    examples = re.findall(r"```yaml\n(id: .*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        loaded = load(tmp_path, example)
        assert loaded.warnings == []
        assert [run_tooltrace(loaded.task, agent_config=each)[0].success for each in ({}, {"script": []})] == [
            True,
            False,
        ]
