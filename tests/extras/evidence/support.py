"""Running commands in this process, and editing bundles as a careful forger would."""

import hashlib
import json
import shutil

import yaml

from tooltrace_pytest.extras.evidence.stored_task import read_task
from tooltrace_pytest.results.bundles.task_file import as_yaml

VERDICT_FILES = ("result.json", "scoring.json", "trace.jsonl")


def bundle_of(folder, task, index=0):
    [path] = folder.glob(f"demo-{task}-*-{index}.tooltrace")
    return path


def copy_of(bundle, folder):
    return shutil.copytree(bundle, folder / bundle.name, dirs_exist_ok=True)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(file, change):
    """`change` alters the parsed file in place."""
    text = file.read_text()
    if file.suffix == ".jsonl":
        change(data := [json.loads(line) for line in text.splitlines()])
        file.write_text("".join(json.dumps(each) + "\n" for each in data))
    elif file.suffix == ".yaml":
        change(data := yaml.load(text, yaml.CSafeLoader))
        file.write_bytes(as_yaml(data))
    else:
        change(data := json.loads(text))
        file.write_text(json.dumps(data))


def reseal(bundle):
    """Make the manifest match the files."""
    files = [file for file in bundle.iterdir() if file.name != "manifest.json"]
    checksums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    edit(bundle / "manifest.json", lambda manifest: manifest.update(checksums=checksums, files=list(checksums)))


def regrade(bundle, components, places=VERDICT_FILES):
    """Store other scores, with every figure that follows from them."""
    known = json.loads((bundle / "scoring.json").read_text())["score"]["weights"]
    weights = {key: known[key] for key in components}
    total = round(sum(components[key] * weights[key] for key in weights) / sum(weights.values()), 6)
    score, success = {"total": total, "components": components, "weights": weights}, min(components.values()) == 1
    verdict = {"success": success, "outcome": "passed" if success else "failed"}

    def in_scoring(scoring):
        kept = [{**each, "score": components[each["key"]]} for each in scoring["assertions"] if each["key"] in weights]
        scoring.update(score=score, success=success, assertions=kept)

    def in_trace(events):
        events[-2]["payload"].update(components=components, score_total=total, success=success)
        events[-1]["payload"].update(verdict)

    changes = {
        "result.json": lambda r: r.update(verdict, score=score),
        "scoring.json": in_scoring,
        "trace.jsonl": in_trace,
    }
    for place in places:
        edit(bundle / place, changes[place])
    reseal(bundle)


def components_of(bundle):
    return json.loads((bundle / "result.json").read_text())["score"]["components"]


def rewrite_task(bundle, change):
    """Change the task, and its fingerprint to match."""
    edit(bundle / "task.yaml", change)
    fingerprint = read_task((bundle / "task.yaml").read_bytes()).fingerprint()
    edit(bundle / "result.json", lambda result: result.update(task_fingerprint=fingerprint, drawn_fingerprint=None))
    reseal(bundle)


def from_another_machine(bundle):
    edit(bundle / "environment.json", lambda environment: environment.update(machine="vax"))
    reseal(bundle)
    return bundle


def as_tooltrace_bench(bundle):
    """Strip a bundle down to what ToolTrace Bench wrote on Windows."""
    ours = ("outcome", "scripted", "sweep_id", "seed", "trial", "task_fingerprint", "finish_reason", "isolation")
    (bundle / "changes.json").unlink()
    edit(bundle / "result.json", lambda result: [result.pop(key) for key in ours])
    edit(bundle / "scoring.json", lambda scoring: scoring.pop("assertions"))
    edit(bundle / "environment.json", lambda environment: environment.pop("hardware"))

    def in_trace(events):
        for event in events:
            event["seq"] = 2
            for key in ("call", "step", "prompt", "output"):
                event["payload"].pop(key, None)

    edit(bundle / "trace.jsonl", in_trace)
    for file in bundle.iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    reseal(bundle)
    return bundle
