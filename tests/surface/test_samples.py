"""Files that an earlier release wrote must still open, and today's must keep every key that those have.

Never edit a frozen sample. For a new format version, add a folder with what `sweep_into` writes.
"""

import json
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.projects import WRITE_ANSWER, Project
from tests.tasks.support import BUILT_INS
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.results.bundles.plans import find_plan
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.results.sweep_report import SweepReport, report_on
from tooltrace_pytest.results.trial_metrics import TrialMetrics
from tooltrace_pytest.tasks.loader import load_task

FROZEN = Path(__file__).parents[1] / "samples/format-1"
AGENT = """
from tooltrace_pytest import ModelTurn, TokenUsage

def agent(trial):
    '''No model runs: the usage is made up, to fill every part of the format.'''
    tokens = TokenUsage(prompt_tokens=100, completion_tokens=20)
    trial.record_turn(ModelTurn(tokens=tokens, duration_ms=5, cost_usd=0.001))
    while not trial.call("write_file", path="answer.txt", content="42").ok:
        pass
    return "Done."
"""

# The keys of ToolTrace Bench 0.3.0, which its users' scripts read.
PROMISED = {
    "manifest.json": "bundle_version created_at framework_version compatibility_key trust_state files checksums",
    "environment.json": "python_version platform os machine timestamp",
    "scoring.json": "score details success",
    "result.json": """schema_version framework_version run_id task_id task_version task_protocol_version agent
        agent_config success partial_success score failure_reason failure_detail steps tool_calls failed_tool_calls
        invalid_tool_calls unknown_parameters repeated_calls unnecessary_changes workspace_violations test_pass_ratio
        wall_ms model_ms tool_ms usage trust_state judge_config started_at finished_at bundle_path""",
    "result.json.score": "total components weights",
    "result.json.usage": "tokens model_time_ms provider_cost_reported currency",
    "result.json.usage.tokens": """prompt_tokens completion_tokens total_tokens cached_prompt_tokens
        cache_write_tokens reasoning_tokens""",
    "trace.jsonl": "schema_version timestamp seq type payload",
    "task_start": "run_id task_id task_version agent max_steps timeout_seconds network_policy",
    "agent_message": "message",
    "tool_request": "tool args_summary args",
    "tool_result": "tool status duration_ms result_summary error data",
    "retry_recovery": "tool phase injected",
    "user_action": "kind at_step path detail",
    "checkpoint": "stage at_step state reason enforced",
    "workspace_diff": "changed_paths diff_bytes",
    "validation": "score_total components details success",
    "task_end": "success failure_reason recovered injected_faults",
    "benchmark": "run_id created_at config compatibility_key results summary selection",
    "benchmark.config": "agent agent_config runs_per_task tasks",
    "benchmark.selection": "policy seed requested_limit available selected is_subset task_ids",
    "benchmark.summary.overall": "failure_taxonomy behaviour variance",
}
SUMMARY_BLOCK = """runs n rate ci_low ci_high ci_method partial_success_rate steps_mean steps_p95 tool_calls_mean
    failed_tool_calls_mean wall_ms_p50 wall_ms_p95 steps_ci95 wall_ms_ci95 recovery_rate flakiness.flaky latency
    trajectory cost"""


def sweep_into(project):
    project.write("sample.py", AGENT)
    project.task(
        starting_workspace={"answer.txt": "41"},
        perturbations=[{"kind": "tool_failure", "params": {"tool": WRITE_ANSWER["tool"]}}],
        metadata={
            "user_actions": [{"at_step": 2, "kind": "message", "message": "Try again."}],
            "checkpoints": [{"at_step": 2}],
        },
    )
    finished = project.sweep("--tooltrace-agent=sample:agent", "--tooltrace-seed=1", "--tooltrace-budget=1")
    assert finished.code == 0, finished
    return project.results_folder


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("project"))) as project:
        return sweep_into(project)


def only(folder, pattern):
    [path] = folder.glob(pattern)
    return path


def leaves(value, path):
    """Each value by its dotted path. A list's entries share one."""
    if isinstance(value, list):
        for each in value:
            yield from leaves(each, path)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}", None if isinstance(each, dict | list) else each
            yield from leaves(each, f"{path}.{key}")


def keys_in(folder):
    bundle = only(folder, "*.tooltrace")
    events = [json.loads(line) for line in (bundle / "trace.jsonl").read_text().splitlines()]
    documents = [
        *((file.name, json.loads(file.read_text())) for file in bundle.glob("*.json")),
        *((file.name.partition("-")[0], json.loads(file.read_text())) for file in folder.glob("*.json")),
        *((event["type"], event["payload"]) for event in events),
        ("trace.jsonl", events),
        ("task.yaml", yaml.safe_load((bundle / "task.yaml").read_text())),
    ]
    return {path for name, document in documents for path, _ in leaves(document, name)}


def assert_opens_whole(model, file):
    stored = json.loads(file.read_text())
    for key in ("results", "bundle_path"):  # Never held in memory; set on reading.
        stored.pop(key, None)
    assert set(leaves(stored, "")) <= set(leaves(model.model_dump(mode="json"), ""))


def test_the_frozen_bundle_opens_whole():
    bundle = Bundle(only(FROZEN, "*.tooltrace"))
    bundle.verify()
    for part in ("result", "scoring", "changes"):
        assert_opens_whole(getattr(bundle, part), bundle.path / f"{part}.json")
    assert [call.status for call in recorded_calls(bundle.events)] == ["error", "ok"]
    assert bundle.diff.endswith("-41\n+42\n")
    loaded = load_task(bundle.path / "task.yaml", BUILT_INS)
    assert (loaded.task.fingerprint(), loaded.warnings) == (bundle.result.task_fingerprint, [])


def test_the_frozen_plan_leads_to_its_bundle_and_to_the_frozen_report():
    plan, report_file = find_plan(FROZEN, None), only(FROZEN, "benchmark-*.json")
    assert_opens_whole(plan, only(FROZEN, "plan-*.json"))
    assert_opens_whole(SweepReport.model_validate_json(report_file.read_bytes()), report_file)
    [entry] = plan.entries
    ledger = {entry.key: {0: TrialMetrics.of(Bundle(FROZEN / entry.bundle_name(0)).result)}}
    summaries = json.loads(report_file.read_text())["summary"], report_on(plan, ledger).summary.model_dump(mode="json")
    then, now = (set(leaves(summary, "")) for summary in summaries)
    assert then <= now


def test_todays_files_keep_every_frozen_key(fresh):
    # What a machine can tell of its hardware differs from one to the next.
    assert {key for key in keys_in(FROZEN) - keys_in(fresh) if ".hardware." not in key} == set()


def test_todays_files_keep_every_promised_key(fresh):
    blocks = [(f"benchmark.summary.{block}", SUMMARY_BLOCK) for block in ("overall", "per_task.demo/answer")]
    promised = {f"{place}.{key}" for place, keys in (*PROMISED.items(), *blocks) for key in keys.split()}
    assert promised - keys_in(fresh) == set()


def test_the_same_trial_has_the_same_fingerprint_and_seed_as_then(fresh):
    now, then = (Bundle(only(folder, "*.tooltrace")).result for folder in (fresh, FROZEN))
    assert (now.task_fingerprint, now.seed) == (then.task_fingerprint, then.seed)


def test_no_stored_file_names_a_folder_of_this_machine(fresh, tmp_path_factory):
    stored = "".join(file.read_text() for file in fresh.rglob("*") if file.is_file())
    assert "answer.txt" in stored
    assert str(tmp_path_factory.getbasetemp()) not in stored
