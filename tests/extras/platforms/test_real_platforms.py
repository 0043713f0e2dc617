"""The printed commands against the real programs. Each has an environment of its own, named by a variable.

Every program runs with its client in a network namespace that has only loopback: Phoenix listens on all interfaces.
That needs root and busybox. Phoenix 20.26.1 needs opentelemetry-instrumentation>=0.50b0 and opentelemetry-sdk<1.45.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.components import require
from tests.projects import cli

pytestmark = pytest.mark.heavy

LOOPBACK_ONLY = ["unshare", "-npf", "--kill-child", "--mount-proc", "sh", "-ec"]
PHOENIX = """
phoenix serve > phoenix.log 2>&1 &
until curl -sf http://127.0.0.1:6006/healthz; do kill -0 $!; sleep 1; done
sh push.sh
sh push.sh
until curl -sf 'http://127.0.0.1:6006/v1/projects/tooltrace/spans?limit=1000' > found.json &&
  python -c 'import json; exit(len(json.load(open("found.json"))["data"]) < 62)'; do sleep 1; done
"""
MLFLOW = """
sh push.sh
sh push.sh
MLFLOW_TRACKING_URI=sqlite:///m.db python -c '
import json, mlflow
(run,) = mlflow.search_runs(experiment_names=["tooltrace"], output_format="list")
table = mlflow.artifacts.load_dict(run.info.artifact_uri + "/trials.json")
trials = dict(zip(table["columns"], zip(*table["data"])))
json.dump({"metrics": run.data.metrics, "params": run.data.params, "trials": trials}, open("found.json", "w"))
'
"""
WANDB = """
sh push.sh
python -c '
import glob, json, struct
from wandb.proto.wandb_internal_pb2 import Record
(path,) = glob.glob("wandb/offline-run-*/*.wandb")
log, at, whole, found = open(path, "rb").read(), 7, b"", {"metrics": {}, "params": {}}
while at + 7 <= len(log):  # The framing of a LevelDB log.
    if (left := 32768 - at % 32768) < 7:
        at += left
        continue
    _, size, kind = struct.unpack_from("<IHB", log, at)
    whole, at = whole + log[at + 7 : at + 7 + size], at + 7 + size
    if kind in (1, 4):
        record, whole = Record.FromString(whole), b""
        for part, items in (("metrics", record.history.item), ("params", record.run.config.update)):
            found[part].update({each.key or ".".join(each.nested_key): json.loads(each.value_json) for each in items})
(table,) = glob.glob("wandb/offline-run-*/files/media/table/trials*.json")
table = json.load(open(table))
json.dump({**found, "trials": dict(zip(table["columns"], zip(*table["data"])))}, open("found.json", "w"))
'
"""


def pushed(target, script, *flags, **env):
    variable = f"TOOLTRACE_TEST_{target.upper()}"
    require(os.environ.get(variable), f"set {variable} to a virtual environment that has it")
    require(os.geteuid() == 0 and shutil.which("busybox"), "a network namespace needs root and busybox")
    Path("push.sh").write_text(cli("platforms", "--out=out", f"--target={target}", *flags).out)
    env |= {"PATH": f"{os.environ[variable]}/bin:{os.environ['PATH']}", "HOME": str(Path.cwd())}
    command = [*LOOPBACK_ONLY, f"busybox ip link set lo up\n{script}"]
    finished = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return json.loads(Path("found.json").read_text())


def test_a_sweep_lands_in_phoenix_once(results, mixed_sweep):
    quiet = {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false", "DISABLE_AGENT_ASSISTANT": "true"}
    env = {f"PHOENIX_{name}": value for name, value in {**quiet, "HOST": "127.0.0.1"}.items()}
    spans = pushed("phoenix", PHOENIX, "--base-url=http://127.0.0.1:6006", **env)["data"]
    by_kind = {kind: [span for span in spans if span["span_kind"] == kind] for kind in ("AGENT", "LLM", "TOOL")}
    assert [len(spans), *map(len, by_kind.values())] == [62, 12, 26, 24]
    assert sum(span["attributes"]["llm.token_count.prompt"] for span in by_kind["LLM"]) == 2600
    assert [span["attributes"]["tooltrace.outcome"] for span in by_kind["AGENT"]].count("passed") == 6
    assert all("Write 42" in span["attributes"]["input.value"] for span in by_kind["AGENT"])
    failed_calls = sum(result.failed_tool_calls for result in mixed_sweep.results())
    assert [span["status_code"] for span in by_kind["TOOL"]].count("ERROR") == failed_calls


@pytest.mark.parametrize(
    ("target", "script", "env"),
    [
        ("mlflow", MLFLOW, {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": "sqlite:///m.db"}),
        ("wandb", WANDB, {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}),
    ],
    ids=["mlflow", "wandb"],
)
def test_a_tracker_reads_the_run_back(results, target, script, env):
    found = pushed(target, script, **env)
    assert [found["metrics"][name] for name in ("planned", "passed", "errored", "total_tokens")] == [12, 6, 1, 3120]
    assert found["metrics"]["rate"] == pytest.approx(6 / 11, abs=1e-6)
    assert (found["params"]["agent"], found["params"]["config.price.input"]) == ("openai_compat", "100")
    assert sorted(found["trials"]["outcome"]) == ["errored", *["failed"] * 5, *["passed"] * 6]
