"""Plugins as they were written for ToolTrace Bench, with only their imports changed."""

import json
import sys

import pytest

from tests.trial.plugins.support import install
from tooltrace_pytest import (
    AgentAction,
    AgentAdapter,
    AgentOutcome,
    TaskDefinition,
    TaskError,
    TokenUsage,
    UsageMetadata,
    dsl,
    exceptions,
    find_task,
    load_all_tasks,
)
from tooltrace_pytest.builtin import library
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.writing import run_reporter
from tooltrace_pytest.testing import Example
from tooltrace_pytest.trial.agents import as_agent

PLUGIN = """
    import json, shutil, tempfile
    from pathlib import Path
    from tooltrace_pytest import AgentAction, AgentAdapter, AgentOutcome, ScorerOutcome, Tool, ToolResult
    from tooltrace_pytest import agent_registry, register_scorer
    from . import extras

    @agent_registry.register("stepper")
    class Stepper(AgentAdapter):
        def initialize(self, ctx):
            self.ctx = ctx

        def act(self, step, observations):
            if step == 1:
                return AgentAction(kind="tool", tool="policy", args={})
            if step == 2:
                content = observations[-1] + self.config["suffix"]
                return AgentAction(kind="tool", tool="write_file", args={"path": "out.txt", "content": content})
            return AgentAction(kind="finish", message="done")

        def finalize(self):
            files = Path(self.ctx.extra["workspace_path"]).iterdir()
            return AgentOutcome(final_output=" ".join(sorted(each.name for each in files)))

    class Policy(Tool):
        name = "ignored"
        description = "What is allowed."

        def run(self, args, ctx):
            return ToolResult(output=f"{ctx.network_policy} {ctx.http_allowlist} {ctx.env_allowlist} {ctx.canaries}")

    def holds(params, workspace):
        return ScorerOutcome(float((workspace / params["path"]).read_text() == params["text"]), "compared")

    class Pack:
        pack_dir = Path(__file__).parent / "tasks"

    def export(payload, dest_dir):
        path = Path(dest_dir) / "old.json"
        path.write_text(json.dumps(sorted(payload)))
        return path

    class Seeded:
        name = "seeded"
        folders = []

        def start(self, task):
            self.folders.append(Path(tempfile.mkdtemp()))
            (self.folders[-1] / "seed.txt").write_text(task.id)
            return self.folders[-1]

        def cleanup(self):
            shutil.rmtree(self.folders[-1])
"""
EXTRAS = """
    from tooltrace_pytest import Tool, ToolResult, scorer_registry, tool_registry

    @tool_registry.register("ping")
    class Ping(Tool):
        def run(self, args, ctx):
            return ToolResult(output="pong")

    @scorer_registry.register("always")
    def always(params, workspace):
        return 1.0
"""
TASK = """
    id: older/policy
    category: older
    objective: Write down the policy.
    allowed_tools: [policy, write_file]
    assertions:
      - {type: holds, params: {path: out.txt, text: "[policy] disabled [] ['HOME'] {}!"}}
      - {type: always}
    metadata: {env_allowlist: [HOME]}
"""


@pytest.fixture
def harness(site, harness_with):
    files = {"older/__init__.py": "", "older/main.py": PLUGIN, "older/extras.py": EXTRAS, "older/tasks/a.yaml": TASK}
    groups = {"agents": "stepper:Stepper", "tools": "policy:Policy", "scorers": "holds:holds"}
    groups |= {"task_packs": "older:Pack", "reporters": "old:export", "sandboxes": "seeded:Seeded"}
    entries = {group: {each.split(":")[0]: f"older.main:{each.split(':')[1]}"} for group, each in groups.items()}
    install(site, "older", files, **entries)
    return harness_with()


def test_all_six_kinds_work_together(harness, tmp_path):
    assert (harness.registry.failed, "ping" in harness.registry.tools) == ([], True)
    agent = as_agent("stepper", harness.registry.agent("stepper"), {"suffix": "!"})
    for result, bundle in harness.run(agent, [find_task("older/policy")] * 2, name="stepper", sandbox="seeded"):
        assert (result.outcome, result.final_output, result.isolation.sandbox) == (
            "passed",
            "out.txt seed.txt",
            "seeded",
        )
        assert "seed.txt" not in bundle.diff
        (use,) = result.plugins
        assert (use.distribution, use.version) == ("older", "1.2.3")
        assert use.parts == ["agent:stepper", "sandbox:seeded", "scorer:always", "scorer:holds", "tool:policy"]
    assert len(sys.modules["older.main"].Seeded.folders) == 2
    written = run_reporter(
        "old", harness.registry.reporters["old"], StoredReport.of([harness.out]), tmp_path / "out/report.old"
    )
    assert "results" in json.loads(written.read_text())


def test_a_providers_folder_is_cleaned_up_and_a_task_cannot_choose_it_for_a_model(harness):
    assert harness.play(Example(calls=[("shell", {"command": "cat seed.txt"})]), sandbox="seeded").calls[0].output
    assert not sys.modules["older.main"].Seeded.folders[0].exists()
    (played,) = harness.run(as_agent("model", lambda trial: None, {}), [harness.task(sandbox="seeded")])
    assert "allow that with --tooltrace-sandbox seeded" in played.error


def test_every_installed_task_can_be_loaded(harness, monkeypatch):
    small = harness.registry.packs["docs-correction"]
    with monkeypatch.context() as patch:  # The whole library takes seconds.
        patch.setattr(library, "pytest_tooltrace_packs", lambda: [small])
        assert [task.id for task in load_all_tasks()] == ["docs-correction/fix-install-command", "older/policy"]
    with pytest.raises(exceptions.TaskError, match="did you mean 'file-editing/fix-config-typo'"):
        find_task("file-editing/fix-config-tipo")


def stepping(*actions, outcome=None, seen=None):
    class Stepping(AgentAdapter):
        def act(self, step, observations):
            (seen if seen is not None else []).append(observations)
            return actions[min(step, len(actions)) - 1]

        def finalize(self):
            return outcome or AgentOutcome()

    return as_agent("stepping", Stepping, {})


def used(tokens):
    return UsageMetadata(tokens=TokenUsage(total_tokens=tokens), provider_cost_reported=tokens / 100)


FINISH = AgentAction(kind="finish")


@pytest.mark.parametrize(
    ("actions", "outcome", "reason", "tokens"),
    [
        (
            [AgentAction(usage_delta=used(2)), FINISH.model_copy(update={"usage_delta": used(3)})],
            AgentOutcome(usage=used(5)),
            "finished",
            5,
        ),
        ([FINISH], AgentOutcome(usage=used(7)), "finished", 7),
        ([AgentAction(message="thinking")], None, "max_steps", None),
        ([FINISH], AgentOutcome(finish_reason="aborted"), "error", None),
        (["nonsense"], None, "error", None),
        ([FINISH], "nonsense", "error", None),
    ],
)
def test_how_a_step_agent_ends_and_what_it_used(harness_with, actions, outcome, reason, tokens):
    harness = harness_with()
    ((result, _),) = harness.run(stepping(*actions, outcome=outcome), [harness.task(max_steps=3)])
    assert (result.outcome, result.finish_reason) == ("failed", reason)
    assert (result.usage.tokens and result.usage.tokens.total_tokens) == tokens
    assert result.usage.provider_cost_reported == (tokens and pytest.approx(tokens / 100))


def test_a_step_agent_hears_the_user(harness_with):
    harness, seen = harness_with(), []
    said = [
        {"at_step": step, "kind": "message", "message": text} for step, text in ((1, "One.\n\nTwo."), (2, "Three."))
    ]
    task = harness.task(objective="Go.\n\n[user] Quoted.", metadata={"user_actions": said})
    harness.run(stepping(AgentAction(), FINISH, seen=seen), [task])
    assert seen == [["[user] One.\n\nTwo."], ["[user] One.\n\nTwo.", "[user] Three."]]


def test_assertion_builders(run_tooltrace):
    assertions = [
        dsl.file_contains("answer.txt", "42", weight=2, description="the answer"),
        dsl.command_exit("exit 3", expect=3),
        dsl.tools_used(required=["write_file"]),
    ]
    task = TaskDefinition(id="a/b", category="a", objective="-", allowed_tools=["write_file"], assertions=assertions)
    script = [{"tool": "write_file", "args": {"path": "answer.txt", "content": "42"}}]
    result, _, _ = run_tooltrace(task, "scripted", {"script": script})
    assert (result.success, result.score.weights["the answer"]) == (True, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dsl.file_contains("a", txet="b"), "did you mean 'text'"),
        (lambda: dsl.file_exists(), "file_exists: path: Field required"),
        (lambda: dsl.file_exists("a", path="b"), "takes each of path once"),
        (lambda: dsl.file_exists("a", weight=0), "weight"),
    ],
)
def test_a_builder_refuses_at_once(build, message):
    with pytest.raises(TaskError, match=message):
        build()
