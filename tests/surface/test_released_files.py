"""What each release left in a user's project, opened by today's commands.

`python -m tests.surface.test_released_files` freezes this release's files. Run it once, when the version is final.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.projects import Project
from tests.surface.test_samples import AGENT, leaves
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION

SAMPLES = Path(__file__).parents[1] / "samples"
SWEEP = ("benchmark", "--agent", "sample:agent", "--runs", 2, "--max-cost", 1)
DOCUMENTS = [("evidence", "--out", "documents"), ("redaction", "--out", "documents")]
FAMILY = {"family": {"n": "<<= integer(1, 1000) >>"}, "description": "Draw <<= n >>."}


def succeed(project, *words):
    run = project.cli(*words, "--json")
    assert run.code == 0, run
    return run.json


def freeze():
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        project.write("sample.py", AGENT)
        project.task("demo/plain")
        project.task("demo/family", **FAMILY)
        for shard in range(2):
            succeed(project, *SWEEP, "--shard", f"{shard}/2", "--out", f"shard-{shard}")
        succeed(project, "merge", "shard-0", "shard-1", "--out", "merged")
        succeed(project, "baseline", "--name", "main", "--from", "merged")
        for words in DOCUMENTS:
            succeed(project, *words, "--bundles", "merged")
        left_out = shutil.ignore_patterns(".*", "__pycache__", "merged", "*.html", "*.md", "*.txt")
        shutil.copytree(project.root, SAMPLES / f"release-{FRAMEWORK_VERSION}", ignore=left_out)


def keys_of(file):
    return {path for path, _ in leaves(json.loads(file.read_text()), "")}


def test_this_release_is_frozen():
    assert (SAMPLES / f"release-{FRAMEWORK_VERSION}").is_dir()


@pytest.mark.parametrize("release", sorted(SAMPLES.glob("release-*")), ids=lambda folder: folder.name)
def test_its_shards_merge_verify_and_serve_as_a_baseline(project, release):
    shutil.copytree(release, project.root, dirs_exist_ok=True)
    merged = succeed(project, "merge", "shard-0", "shard-1", "--out", "merged")
    assert (merged["summary"]["overall"]["passed"], len(merged["results"])) == (4, 4)
    succeed(project, "verify", "merged", "--path", "packs")
    assert succeed(project, "rescore", "merged", "--out", "rescored")["summary"]["overall"]["passed"] == 4
    assert succeed(project, *SWEEP, "--baseline", "main")["gate"]["baseline_runs"] == 4
    for words in DOCUMENTS:
        succeed(project, *words, "--bundles", "merged")
    documents = sorted((release / "documents").iterdir())
    assert len(documents) == len(DOCUMENTS)
    for frozen in documents:
        assert keys_of(frozen) - keys_of(project.root / "documents" / frozen.name) == set()


if __name__ == "__main__":
    freeze()
