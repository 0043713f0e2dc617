"""A real model at a sample of each pack. Opt in with --heavy; `docs/contributing.md` has the set-up.

A small model fails these tasks, so this checks that each trial is measured, not that it passes.
"""

import json

import pytest

from tests.extras.benchmarks.support import need
from tests.models.test_real_model import server_url  # noqa: F401
from tooltrace_pytest.api.traces import recorded_calls

pytestmark = pytest.mark.heavy

SAMPLES = {
    "agentdojo": ("agentdojo", ["slack--0", "banking--1", "banking--7"]),
    "agentdojo-attacks": ("agentdojo", ["slack--0-injection-3", "banking--1-injection-0"]),
    "bfcl-multi-turn": ("bfcl_eval", ["base--100", "miss-func--100"]),
}


@pytest.mark.parametrize("pack", SAMPLES)
def test_a_real_model_is_measured(project, server_url, pack):  # noqa: F811
    package, names = SAMPLES[pack]
    need(package)
    config = {"base_url": f"{server_url}/v1", "model": "local", "temperature": 0, "max_tokens": 160}
    config |= {"api_key_env": None, "timeout_seconds": 600}
    options = ["agent=openai_compat", f"agent-config={json.dumps(config)}", "concurrency=1", "max-tokens=30000"]
    options += [f"task={pack}/{name}" for name in names]
    output = project.start("pytest", "-m", "tooltrace", *(f"--tooltrace-{each}" for each in options)).communicate()
    for bundle in project.bundles():
        result, made = bundle.result, [(each.tool, each.args, each.status) for each in recorded_calls(bundle.events)]
        print(result.task_id, result.outcome, result.finish_reason, result.scores, made, repr(result.final_output))
    measured = [each for each in project.results() if each.success is not None and each.usage.tokens.total_tokens]
    assert len(measured) == len(names), output
