"""What `tooltrace report --format html` costs on a large sweep, and how soon its page can be used.

A real sweep of the flaky agent on ten built-in tasks is multiplied into tasks of 100 trials. Each copy has its own
result and manifest, and hard links to the other files.
"""

import argparse
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from tests.benchmarks.measure import measure
from tests.reports.viewer import flaky
from tests.reports.viewer.support import QUIET_CHROMIUM
from tooltrace_pytest.results.bundles.plans import read_plans, write_plan

TOOLTRACE = [sys.executable, "-m", "tooltrace_pytest"]
TASKS = [
    "accounts/downgrade-seats",
    "bookings/rebook-before-release",
    "failure-recovery/retry-after-tool-failure",
    "file-editing/fix-config-typo",
    "json-csv-transform/users-to-csv",
    "multimodal/read-error-code-from-screenshot",
    "refunds/charged-twice",
    "refunds/gateway-timeout",
    "refunds/split-tender",
    "tickets/merge-duplicates",
]
RUNS = 100


def real_sweep(folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(flaky.__file__, folder)
    (folder / "pytest.ini").write_text("[pytest]\n")
    agent = ["--agent=flaky:Flaky", '--agent-config={"slip": 0.1}']
    measure(
        [*TOOLTRACE, "benchmark", *agent, "--task", ",".join(TASKS), "--runs=20", "--seed=1", "--out=real"], cwd=folder
    )


def multiply(real, out, trials):
    (plan,) = read_plans(real)
    out.mkdir()
    entries = []
    for number in range(trials // RUNS):
        source = plan.entries[number % len(plan.entries)]
        own = {"task_id": f"{source.task_id}-{number}", "run_prefix": f"{source.run_prefix}-{number}", "runs": RUNS}
        entries.append(entry := source.model_copy(update=own))
        for index in range(RUNS):
            ids = {"task_id": entry.task_id, "run_id": entry.run_id(index), "trial": index}
            copy_bundle(real / source.bundle_name(index % source.runs), out / entry.bundle_name(index), ids)
    write_plan(out, plan.model_copy(update={"entries": entries}))


def copy_bundle(source, copy, ids):
    manifest, result = (json.loads((source / name).read_bytes()) for name in ("manifest.json", "result.json"))
    copy.mkdir()
    for name in manifest["checksums"].keys() - {"result.json"}:
        os.link(source / name, copy / name)
    (copy / "result.json").write_text(text := json.dumps(result | ids, indent=2))
    manifest["checksums"]["result.json"] = hashlib.sha256(text.encode()).hexdigest()
    (copy / "manifest.json").write_text(json.dumps(manifest, indent=2))


def parse_seconds(folder):
    """To read every file and parse the JSON. Parsing `task.yaml` too would only make this floor easier to meet."""
    started = time.perf_counter()
    for bundle in folder.glob("*.tooltrace"):
        for file in os.scandir(bundle):
            with open(file, "rb") as opened:
                content = opened.read()
            if file.name.endswith(".json"):
                json.loads(content)
            elif file.name.endswith(".jsonl"):
                [json.loads(line) for line in content.splitlines()]
    return time.perf_counter() - started


def page_seconds(file):
    """From asking for the file to the overview, and on to a missed assertion, in a new tab."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM).new_page()
        started = time.perf_counter()
        page.goto(file.as_uri(), wait_until="commit")  # The overview does not wait for the transcripts.
        page.locator(".grid").wait_for()
        overview = time.perf_counter() - started
        page.locator(".movers td:nth-child(3) a").first.click()
        page.locator(".assertion.missed").first.wait_for()
        return overview, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3, help="0 only makes the sweep")
    parser.add_argument("--keep", type=Path, help="a folder in which the sweeps stay for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        sweep, file = folder / str(options.trials), folder / f"{options.trials}.html"
        if not (folder / "real").exists():
            real_sweep(folder)
        if not sweep.exists():
            multiply(folder / "real", sweep, options.trials)
        if not options.repeats:
            return
        command = [*TOOLTRACE, "report", "--bundles", sweep, "--format=html", "--output", file]
        floors, costs = zip(*[(parse_seconds(sweep), measure(command)) for _ in range(options.repeats)], strict=True)
        overviews, assertions = zip(*[page_seconds(file) for _ in range(options.repeats)], strict=True)
        floor, wall = median(floors), median(cost.wall for cost in costs)
        print(f"{options.trials:,} trials: parsed in {floor:.2f} s, reported in {wall:.2f} s ({wall / floor:.2f}x)")
        print(f"peak memory {max(cost.megabytes for cost in costs):.0f} MB, page {file.stat().st_size / 1e6:.1f} MB")
        print(f"overview after {median(overviews):.2f} s, a missed assertion after {median(assertions):.2f} s")


if __name__ == "__main__":
    main()
