"""The comparing commands, on sweeps that really ran."""

import hashlib
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.projects import Project, cli
from tests.surface.test_samples import assert_opens_whole
from tooltrace_pytest.results.baselines import BaselineFile, read_baseline, write_baseline

SAMPLE = Path(__file__).parents[2] / "samples" / "baseline-v1.json"
AGENTS = """
def good(trial): trial.call('write_file', path='answer.txt', content='42')
def bad(trial): trial.call('write_file', path='answer.txt', content='41')
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("swept"))) as project:
        project.tasks(4)
        project.write("my_app.py", AGENTS)
        config = json.dumps({"api_key": "sk-abcdefgh12345678abcdefgh", "notes": f"{project.root}/notes.txt"})
        for agent in ("good", "bad"):
            flags = [f"--agent=my_app:{agent}", f"--agent-config={config}", "--runs=10", f"--out={agent}"]
            assert project.cli("benchmark", *flags).code == 0
        return project.root


@pytest.fixture(autouse=True)
def here(swept, tmp_path, monkeypatch):
    for folder in ("good", "bad"):
        shutil.copytree(swept / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


def report(baseline, current, *more):
    return cli("pr-report", "--baseline", baseline, "--current", current, "--metrics=success_rate,steps", *more)


def first(folder, pattern="*.tooltrace"):
    return min(Path(folder).glob(pattern))


def refused(finished, words):
    return finished.code == 2 and words in finished.text


def old_bundles(folder, passed, trials):
    """As ToolTrace Bench leaves them: no plan, no outcome and no fingerprint."""
    model = json.loads((first("good") / "result.json").read_text())
    model = {key: value for key, value in model.items() if key not in ("outcome", "task_fingerprint", "sweep_id")}
    results = [{**model, "run_id": f"{passed:012}-t000-{i}", "success": i < passed} for i in range(trials)]
    for result in results:
        (bundle := Path(folder, f"demo-t000-agent-{result['run_id']}.tooltrace")).mkdir(parents=True)
        (bundle / "result.json").write_text(content := json.dumps(result))
        checksums = {"result.json": hashlib.sha256(content.encode()).hexdigest()}
        manifest = {"bundle_version": 1, "compatibility_key": "protocol=1;trace=1;result=1", "checksums": checksums}
        (bundle / "manifest.json").write_text(json.dumps(manifest))


def test_a_committed_baseline_goes_green_then_red(swept, monkeypatch):
    Path("good").rename("tooltrace-results")
    assert cli("baseline", "--name=main", "--json").json["file"] == "tooltrace-baselines/main.json"
    text = Path("tooltrace-baselines/main.json").read_text()
    assert "sk-abc" not in text
    assert str(swept.parent) not in text
    assert sum('"summary": "10 of 10 passed' in line for line in text.splitlines()) == 4
    assert report("main", "tooltrace-results", "--require-conclusive").code == 0

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("summary.md").write_text("earlier\n")
    red = report("main", "bad", "--out=out/report.md", "--json")
    assert (red.code, red.json["regressed"], red.json["baseline_runs"], red.json["incomparable"]) == (8, True, 40, [])
    assert [(row["delta"], row["verdict"]) for row in red.json["metrics"]] == [
        (-1, "regressed"),
        (None, "inconclusive"),  # No trial of one side has the outcome of the other's.
    ]
    assert "agent: my_app:good -> my_app:bad" in red.json["markdown"]
    assert "demo/t003: success_rate 10 of 10 in the baseline, 0 of 10 now" in red.json["markdown"]
    assert Path("summary.md").read_text() == "earlier\n\n" + Path("out/report.md").read_text()


def test_every_form_of_a_side_gives_the_same_answer():
    cli("baseline", "--name=release/1.0", "--from=good")
    alone = shutil.copy(first("good", "benchmark-*.json"), "copied.json")
    forms = ["good", "good@latest", "good@all", first("good", "benchmark-*"), first("good", "plan-*"), alone]
    forms += ["release/1.0", "tooltrace-baselines/release/1.0.json"]
    answers = [report(form, "bad", "--json").json["metrics"] for form in forms]
    assert all(answer == answers[0] for answer in answers)
    assert answers[0][0]["baseline_n"] == 40


def test_90_of_100_to_65_of_100_in_old_bundles_exits_8():
    old_bundles("before", 90, 100)
    old_bundles("after", 65, 100)
    assert cli("pr-report", "--baseline=before", "--current=after").code == 8
    assert refused(report("before", "good"), "added: demo/t001")
    assert report("before", "good", "--common-tasks").code == 0
    assert report("before", "good", "--common-tasks", "--require-conclusive").code == 8
    old_bundles("after", 3, 4)
    assert refused(report("before", "after"), "2 sweeps")
    assert report("before", "after@000000000065").code == 8


def test_sweeps_in_one_folder_are_not_pooled():
    shutil.copytree("good", "both")
    shutil.copytree("bad", "both", dirs_exist_ok=True)
    assert refused(report("good", "both"), "2 sweeps")
    assert refused(report("good", "both@all"), "several agents")
    assert report("good", "both@latest").code == 8


def test_an_interrupted_sweep_cannot_become_a_baseline():
    shutil.rmtree(first("good"))
    assert refused(cli("baseline", "--name=main", "--from=good"), "interrupted after 39 of 40")
    assert not Path("tooltrace-baselines").exists()
    assert "interrupted" in report("bad", "good", "--json").json["incomparable"][0]


@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_reformatted_report_still_says_how_its_sweep_ended(sort_keys):
    file = first("good", "benchmark-*.json")
    stored = json.loads(file.read_text()) | {"stopped": {"reason": "interrupted", "message": "interrupted"}}
    file.write_text("\ufeff" + json.dumps(stored, indent=2, sort_keys=sort_keys), newline="\r\n")
    assert refused(cli("baseline", "--name=main", "--from=good"), "interrupted")


def test_a_newer_report_is_refused_with_or_without_its_plan():
    file = first("good", "benchmark-*.json")
    file.write_text(file.read_text().replace('"schema_version": 1', '"schema_version": 2', 1))
    for source in ("good", shutil.copy(file, "alone.json")):
        assert "schema_version 2 needs a newer" in report(source, "bad").err


def test_a_tampered_result_is_an_error():
    (first("bad") / "result.json").write_text((first("good") / "result.json").read_text())
    assert report("good", "bad").code == 5


def test_the_old_form_names_a_bundle():
    Path(".tooltrace-baselines.json").write_text(json.dumps({"kept": str(first("bad").absolute())}))
    recorded = cli("baseline", "--name=v1", "--bundle", first("good"), "--json").json
    assert (recorded["baseline"], recorded["bundle"]) == ("v1", str(first("good").absolute()))
    rows = cli("compare", "--baseline=v1", "--current=kept", "--json").json
    assert [row["metric"] for row in rows] == ["success", "score", "steps", "tool_calls", "wall_ms"]
    expected = {"baseline": 1, "current": 0, "delta": -1, "direction": "higher_is_better"}
    assert rows[0] == {"metric": "success", **expected, "threshold": None, "passed": None}
    assert refused(cli("compare", "--baseline=v1", "--current", max(Path("bad").glob("*.tooltrace"))), "tasks differ")


@pytest.mark.parametrize(
    ("thresholds", "code"),
    [
        ('{"score": {"min_delta": -0.5}}', 8),
        ('{"score": {"min_delta": -1}, "steps": {"max_increase_pct": 0}}', 0),
        ('{"unnecessary_changes": {"max_increase_pct": 0}}', 0),
        ('{"total_tokens": {"max_increase_pct": 50}}', 8),
        ('{"score": {"max_increase_pct": 5}}', 2),
        ('{"score": {"min_detla": 0}}', 2),
        ('{"scor": {"min_delta": 0}}', 2),
        ('{"score": {"min_delta": NaN}}', 2),
        ('{"score": {"min_delta": true}}', 2),
        ('{"score": {"min_delta": 0}, "score": {"min_delta": -1}}', 2),
        ('{"score": [["min_delta", 0]]}', 2),
        ("{}", 2),
        ("score", 2),
    ],
)
def test_regression(thresholds, code):
    cli("baseline", "--name=main", "--from=good")
    finished = cli("regression", "--baseline=main", "--current", first("bad"), "--thresholds", thresholds, "--json")
    assert finished.code == finished.json["exit_code"] == code
    assert finished.json.get("passed") == {0: True, 8: False, 2: None}[code]


def test_the_frozen_baselines_open_whole_and_write_as_they_did():
    side = read_baseline(SAMPLE)
    assert side[0].tasks["demo/t000"].samples["success"].n == 5
    for file in (SAMPLE, SAMPLE.with_name("baseline-v2.json")):
        write_baseline(Path("again.json"), read_baseline(file))
        assert Path("again.json").read_text() == file.read_text()
        assert_opens_whole(BaselineFile.model_validate_json(file.read_bytes()), file)
    Path("windows.json").write_text("\ufeff" + SAMPLE.read_text(), newline="\r\n")
    assert read_baseline(Path("windows.json")) == side


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"baseline_version": 1', '"baseline_version": 3', "newer"),
        ('"baseline_version": 1', '"baseline_version": "1"', "baseline_version: Input should be 1"),
        ('"planned":5', '"planned":2', "do not add up"),
        ('  "agent"', '<<<<<<< HEAD\n  "agent"', "line 6"),
    ],
)
def test_a_damaged_baseline(old, new, words):
    Path("damaged.json").write_text(SAMPLE.read_text().replace(old, new))
    assert refused(report("damaged.json", "good"), words)


def test_usage_errors():
    Path("empty").mkdir()
    assert refused(report("empty", "good"), "no results")
    assert refused(report("nowhere", "good"), "record one with `tooltrace baseline")
    assert refused(report("good", "bad", "--metrics=step"), "did you mean 'steps'")
    assert refused(cli("baseline", "--name=../up", "--from=good"), "name")
    for flags in (["--detect=10"], ["--detect=nan"], ["--detect=0.7"], ["--runs=3", "--detect=0.1"], ["--runs=0"]):
        assert cli("power", *flags).code == 2


def test_power():
    assert cli("power", "--json").json["runs_needed_for"] == {"0.05": 1570, "0.10": 393, "0.20": 99}
    assert cli("power", "--detect=10%", "--json").json["runs_per_arm"] == 393
    answer = cli("power", "--detect=0.1", "--from", SAMPLE, "--json").json
    plan, pilot = answer["plan"], answer["sweep"]
    assert 0 <= plan["runs_per_task"] * 3 - answer["runs_per_arm"] < 3
    assert plan["cost_usd_per_arm"] == pytest.approx(plan["runs_per_arm"] * pilot["cost_per_run"])
    assert "cost unknown" in cli("power", "--from=good").out
