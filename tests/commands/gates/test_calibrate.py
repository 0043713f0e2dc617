"""`tooltrace calibrate`. The labels here are derived from the trials' numbers."""

import csv
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.commands.test_json import assert_as_the_reference_says
from tests.projects import Project
from tests.scripted_server import ScriptedServer, text
from tests.trial.test_helper_models import helper
from tooltrace_pytest.results.calibrations import CALIBRATION_FILE, read_calibrations
from tooltrace_pytest.trial.grading.deciding_judge import PROMPT_DIGEST

FROZEN = Path(__file__).parents[2] / "samples/calibration-v1.json"
# Trials 0 to 7 are good, and 10 and 11 miss another assertion. The judge wrongly fails 0 and 1, and passes 8.
AGENT = """
    from tooltrace_pytest import shares_no_state

    @shares_no_state
    def agent(trial):
        return f"=n{trial.index};" + " ok" * (trial.index < 10)
"""


def judging(request):
    number = int(request["messages"][1]["content"].partition("=n")[2].partition(";")[0])
    return text(f"Because of {number}.\nVERDICT: {'FAIL' if number in (0, 1, 9) else 'PASS'}")


def sweep(project, name="small", *flags):
    with ScriptedServer(judging) as judge:
        judge_model = helper("judge", judge, model=name)
        return project.sweep("--tooltrace-agent=app:agent", "--tooltrace-runs=12", judge_model, *flags)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("judged"))) as project:
        project.write("app.py", AGENT)
        project.task(assertions=[{"answer_contains": "ok"}, {"judge": "It is polite."}])
        assert "the judge small has not been measured" in sweep(project).out
    return project.root


@pytest.fixture
def judged(project, swept):
    shutil.copytree(swept, project.root, dirs_exist_ok=True)
    return project


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def label(project, rows, words=("pass", "fail"), separator=","):
    lines = [f"{row['id']}{separator}{words[int(row['id'].rpartition('-')[2]) >= 8]}" for row in rows]
    (project.root / "labels.csv").write_text("\r\n".join([f"\ufeffID{separator}Label", "", *lines]))


def test_from_the_sample_to_the_corrected_rate_and_the_next_summary(judged):
    first = judged.cli("calibrate", "--json").json
    rows = rows_of(judged.root / "labels.csv")
    assert (first["sampled"], first["judged"], first["corrected"], len(rows)) == (10, 10, None, 10)
    assert {(row["label"], row["criteria"], row["text"][:3]) for row in rows} == {("", "It is polite.", "'=n")}
    assert "VERDICT" not in str(rows)
    assert "has no label yet" in judged.cli("calibrate").err

    label(judged, rows, (" Yes", "FALSE"), ";")
    answer = judged.cli("calibrate", "--json").json
    counts = [
        (answer["judge"][each]["count"], answer["judge"][each]["of"])
        for each in ("agreement", "false_pass", "false_fail")
    ]
    assert counts == [(7, 10), (1, 2), (2, 8)]
    assert (answer["success"]["rate"], answer["corrected"]["rate"]) == pytest.approx((7 / 12, 8 / 12))
    wrong = [(each["reason"][:13], each["judge_passed"]) for each in answer["wrong"]]
    assert wrong == [("Because of 0.", False), ("Because of 1.", False), ("Because of 8.", True)]
    assert_as_the_reference_says(["calibrate"], answer)

    assert "the judge small was measured on 10 labels" in sweep(judged).out
    assert "the judge large has not been measured" in sweep(judged, "large").out
    assert "success, corrected:   66.7%" in judged.cli("calibrate").out  # Still of the labels' own sweep.
    assert len(read_calibrations(judged.root).judges) == 1


def test_the_sample_follows_the_seed_and_blank_rows_are_warned_of(judged):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        judged.cli("calibrate", "--sample", 4, "--seed", seed, "--labels", f"{name}.csv")
    one, same, other = (rows_of(judged.root / f"{name}.csv") for name in "abc")
    assert (len(one), one == same, one == other) == (4, True, False)
    judged.write("labels.csv", f"id,label\n{one[0]['id']},pass\n{one[1]['id']},\n")
    run = judged.cli("calibrate")
    assert "1 row without a label" in run.err
    assert "bad trials passed:  not measured" in run.out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\nID2,pas", "labels.csv:2: a label is pass or fail, not 'pas'; did you mean 'pass'?"),
        ("id,label\nID2,pass\nID2,fail", "labels.csv:3: the id"),
        ("id,label\nID99,pass", "labels.csv:2: tooltrace-results has no measured trial"),
        ("id,label\nID11,pass", "did not rest on a judge"),
        ("id,grade\nID2,pass", "needs the columns id and label"),
        ("label\npass\npass", "labels.csv:2: it needs the columns id and label, and has label"),
    ],
)
def test_a_mistake_in_the_labels_is_named(judged, content, message):
    judged.write("labels.csv", content.replace("ID", judged.bundles()[0].path.stem[:-1]))
    run = judged.cli("calibrate")
    assert (run.code, message in run.err, (judged.root / CALIBRATION_FILE).exists()) == (2, True, False), run


def test_the_frozen_sample_opens_whole(tmp_path):
    shutil.copy(FROZEN, tmp_path / CALIBRATION_FILE)
    assert read_calibrations(tmp_path).model_dump_json(indent=2) == FROZEN.read_text().strip()


def test_the_gate_names_another_judge_model_or_prompt(judged):
    assert judged.cli("baseline", "--name=main").code == 0
    assert "judge_prompt" not in (out := sweep(judged, "large", "--tooltrace-baseline=main").out)
    assert "judge_model" in out
    file = judged.root / "tooltrace-baselines/main.json"
    file.write_text(file.read_text().replace(PROMPT_DIGEST, "0ld0ld00"))
    answer = judged.cli("pr-report", "--baseline=main", "--current=tooltrace-results@latest", "--json").json
    assert {"what": "judge_prompt", "baseline": "0ld0ld00", "current": PROMPT_DIGEST} in answer["differences"]
