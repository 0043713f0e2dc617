"""Never edit a frozen sample. For a new format version, add a folder."""

import json
import shutil
from pathlib import Path

from jsonschema import Draft202012Validator

from tests.components import require
from tests.extras.evidence.support import as_tooltrace_bench, bundle_of, copy_of
from tests.projects import cli, task_data
from tests.trial.support import check
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.extras.evidence.formats import schemas
from tooltrace_pytest.results.bundles.store import bundle_name
from tooltrace_pytest.tasks.selection import shard_of
from tooltrace_pytest.trial.prepared_task import keyed_assertions

ROOT = Path(__file__).parents[3]
FROZEN = ROOT / "tests/samples/evidence-v1"
PUBLISHED = {file.name: json.loads(file.read_text()) for file in (ROOT / "docs/schemas").iterdir()}


def test_the_published_schemas_are_up_to_date():
    assert schemas() == PUBLISHED, "run: python -m tooltrace_pytest.extras.evidence.formats docs/schemas"
    for schema in PUBLISHED.values():
        Draft202012Validator.check_schema(schema)


def test_real_files_satisfy_them_and_a_wrong_one_does_not(original, tmp_path):
    older = as_tooltrace_bench(copy_of(bundle_of(original, "busy"), tmp_path))
    bundles = [*original.glob("*-1.tooltrace"), *FROZEN.glob("*.tooltrace"), older]
    texts = [(file.stem, file.read_text()) for bundle in bundles for file in bundle.glob("*.json")]
    texts += [("trace-event", line) for each in bundles for line in (each / "trace.jsonl").read_text().splitlines()]
    files = {
        "plan": next(original.glob("plan-*")),
        "tape": FROZEN.parent / "tape-v1.json",
        "signed-index": FROZEN / "signed-index.json",
        "attestation": min(FROZEN.glob("attestations/*")),
    }
    texts += [(name, file.read_text()) for name, file in files.items()]
    validators = {name.partition(".")[0]: Draft202012Validator(schema) for name, schema in PUBLISHED.items()}
    assert {name for name, _ in texts} == validators.keys()
    assert [
        (name, error.message) for name, text in texts for error in validators[name].iter_errors(json.loads(text))
    ] == []
    assert not any(validator.is_valid({"files": 1}) for validator in validators.values())


def test_the_frozen_index_signatures_and_attestation_still_verify():
    require(shutil.which("cosign"), "cosign is not installed")
    keys = ("--key", FROZEN / "author.pub", "--attester-key", FROZEN / "attester.pub", "--json")
    sweep = cli("verify", FROZEN, *keys).json
    assert (sweep["ok"], sweep["signatures"][0]["status"], sweep["trust_states"]) == (
        True,
        "verified",
        {"REPRODUCED": 1},
    )
    bundle = cli("verify", *FROZEN.glob("*.tooltrace"), *keys).json["signature"]
    assert (bundle["status"], bundle["file"].endswith(".tooltrace.sigstore.json")) == ("verified", True)


def test_the_first_frozen_sweep_still_verifies():
    assert cli("verify", FROZEN.parent / "format-1").code == 0


def test_the_rules_by_which_stored_files_name_each_other_never_change():
    """`verify` applies them to the files of every release."""
    assert shard_of(["b/z", "a/y", "a/x"], 0, 2) == ["a/x", "b/z"]
    assert bundle_name("a/x", "my agent:" * 5, "r-0") == "a-x-my_agent_my_agent_my_agent_my_a-ed48c449-r-0.tooltrace"
    twice = [check("unchanged_files"), *[{**check("unchanged_files"), "description": "kept"}] * 2]
    assert [*keyed_assertions(TaskDefinition(**task_data(assertions=twice)))] == ["unchanged_files#0", "kept", "kept#2"]
