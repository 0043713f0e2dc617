import json
import shutil
from contextlib import closing

import pytest

from tests.extras.evidence.support import as_tooltrace_bench, bundle_of, copy_of, edit, reseal
from tests.projects import Project, cli
from tooltrace_pytest.results.bundles.plans import find_plan
from tooltrace_pytest.results.bundles.store import Bundle, set_aside
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.sweep_report import report_on, write_report
from tooltrace_pytest.results.trial_metrics import TrialMetrics


def problems_in(*folders):
    answer = cli("verify", *folders, "--json")
    found = [problem for each in (*answer.json["sweeps"], *answer.json["failed"]) for problem in each["problems"]]
    assert answer.code == (5 if found else 0)
    return "\n".join(found)


def sweep_file(folder, kind):
    [file] = folder.glob(f"{kind}-*.json")
    return file


def delete_failures(folder):
    for index in range(1, 10, 2):
        shutil.rmtree(bundle_of(folder, "flaky", index))


def report_again(folder, stop=None):
    plan = find_plan(folder, None)
    paths = {entry.key: [folder / entry.bundle_name(index) for index in range(entry.runs)] for entry in plan.entries}
    ledger = {
        key: {n: TrialMetrics.of(Bundle(p).result) for n, p in enumerate(own) if p.exists()}
        for key, own in paths.items()
    }
    write_report(folder, report_on(plan, ledger, stop), plan, ledger)


def test_a_whole_sweep_verifies(author, original):
    answer = cli("verify", original, "--path", author.root / "packs")
    assert answer.code == 0, answer
    assert "ok: 50 of 50 bundles verified; 120 of 130 assertion scores recomputed" in answer.out
    assert "50 of 50 planned trials" in answer.out
    assert "rewrite them all consistently" in answer.out


def test_a_plan_and_report_saved_on_windows_verify_alike(results):
    for file in results.glob("*.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert problems_in(results) == ""


def test_an_experiments_variants_verify_and_are_named_as_such():
    flags = ("--task=file-editing/fix-config-typo", "--agent=scripted", "--runs=1", "--trust=guarded", "--out=out")
    assert cli("counterfactual", *flags).code == 0
    assert problems_in("out") == ""
    assert "an experiment's variant, with other allowed_tools" in cli("verify", "out").out
    assert "fix-config-typo (variant)" in cli("card", "--bundles", "out").out


def test_deleting_the_failed_trials_shows_however_much_is_tidied_up(results):
    delete_failures(results)
    assert "5 planned trials missing: demo/flaky #1, demo/flaky #3, demo/flaky #5, …" in problems_in(results)
    assert "5 results in the report with no readable bundle" in problems_in(results)
    report_again(results, Stop(reason="budget", message="the plan had none"))
    assert "5 planned trials missing (the report says that the sweep stopped: budget)" in problems_in(results)
    sweep_file(results, "benchmark").unlink()
    assert "5 planned trials missing" in problems_in(results)
    sweep_file(results, "plan").unlink()
    assert "45 bundles that no plan here names" in problems_in(results)


def test_a_stop_that_the_plan_foresaw_is_only_noted(results):
    delete_failures(results)
    edit(sweep_file(results, "plan"), lambda plan: plan.update(budget=1))
    report_again(results, Stop(reason="budget", message="spent"))
    assert "5 trials never ran, by the report's word (budget)" in cli("verify", results).out
    assert problems_in(results) == ""


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda plan: plan["entries"].pop(), "has no entry for it"),
        (lambda plan: plan["selection"]["task_ids"].remove(plan["entries"].pop()["task_id"]), "do not give its hash"),
        (lambda plan: plan["entries"][0].update(runs=1), "the plan is for 10 runs, and gives"),
        (
            lambda plan: plan["entries"][0].update(skipped="no"),
            "10 measured trials of a task that the plan calls skipped",
        ),
        (lambda plan: plan["conditions"].update(agent_config={"model": "small"}), "50 bundles in the place of another"),
        (lambda plan: plan["entries"][0].update(runs=10**12), "over the limit"),
        (lambda plan: plan.update(plan_version=2), "needs a newer"),
        (lambda plan: plan.update(shard=[0, 0]), "not I of N"),
    ],
)
def test_a_changed_plan_shows(results, change, said):
    edit(sweep_file(results, "plan"), change)
    assert said in problems_in(results)


def test_a_swapped_or_added_trial_shows(results):
    passed, failed = bundle_of(results, "flaky", 0), bundle_of(results, "flaky", 1)
    shutil.copytree(passed, failed, dirs_exist_ok=True)
    assert f"1 bundle in the place of another trial: {failed.name}" in problems_in(results)
    shutil.copytree(passed, results / passed.name.replace("-0.", "-10."))
    assert "1 bundle that no plan here names" in problems_in(results)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda report: report["summary"]["overall"].update(rate=0.99),
            "summary.overall.rate is 0.99, and they give 0.9",
        ),
        (lambda report: report["summary"]["per_task"].pop("demo/flaky"), "per_task.demo/flaky is null"),
        (lambda report: report["results"].pop(), "1 bundle left out of the report"),
        (lambda report: report["results"][0].update(outcome="failed"), "1 result in the report unlike the bundle's"),
        (lambda report: report.update(plan_hash="0"), "the report is of another plan"),
    ],
)
def test_a_report_that_differs_from_its_bundles_shows(results, change, said):
    edit(sweep_file(results, "benchmark"), change)
    assert said in problems_in(results)


def test_a_red_sweep_cannot_be_reported_green(results):
    edit(sweep_file(results, "plan"), lambda plan: plan.update(min_success_rate=0.95))
    assert problems_in(results) == "the report is green, though the success rate of 90% is under the minimum of 95%"


def test_only_a_failure_that_was_set_aside_is_a_problem(results, original):
    set_aside(bundle_of(results, "flaky", 1))
    copy_of(bundle_of(original, "flaky", 1), results)
    [earlier] = results.glob("superseded/1/*")
    (earlier / "trace.jsonl").unlink()
    assert "1 failed trial set aside in superseded/" in problems_in(results)
    edit(earlier / "result.json", lambda result: result.update(outcome="errored", success=None))
    assert problems_in(results) == ""
    assert "1 earlier attempt in superseded/" in cli("verify", results).out


def test_a_folder_with_no_bundle_left_or_with_links_fails(results, original):
    for bundle in results.glob("*.tooltrace"):
        shutil.rmtree(bundle)
    assert "50 planned trials missing" in problems_in(results)
    (results / bundle_of(original, "answer").name).symlink_to(bundle_of(original, "answer"))
    (plan := sweep_file(results, "plan")).unlink()
    plan.symlink_to(sweep_file(original, "plan"))
    assert problems_in(results).count("link, which is not followed") == 2


def test_tooltrace_benchs_sweep_is_held_against_its_report(original, tmp_path):
    bundles = [as_tooltrace_bench(copy_of(bundle_of(original, "flaky", index), tmp_path)) for index in (0, 1)]
    listed = [json.loads((bundle / "result.json").read_text()) for bundle in bundles]
    (tmp_path / "benchmark-0123456789ab.json").write_text(json.dumps({"results": listed}))
    assert problems_in(tmp_path) == ""
    edit(bundles[0] / "result.json", lambda result: result.update(wall_ms=0))
    reseal(bundles[0])
    shutil.rmtree(bundles[1])
    assert problems_in(tmp_path).count("in the report") == 2


def test_shards_verify_together_and_once_merged(tmp_path):
    whole = tmp_path / "whole"
    (tmp_path / "project").mkdir()
    with closing(Project(tmp_path / "project")) as project:
        project.tasks(3)
        shards = [tmp_path / f"shard{index}" for index in range(2)]
        for index, out in enumerate(shards):
            assert project.cli("benchmark", f"--shard={index}/2", f"--out={out}").code == 0
        assert problems_in(*shards) == ""
        assert problems_in(shards[0]) == "shard 1/2 is missing; name every shard's folder"
        assert cli("merge", *shards, "--out", whole).code == 0
        assert project.cli("rescore", whole).code == 0
    assert problems_in(whole) == ""
    runs = cli("evidence", "--bundles", whole, *shards, "--json").json["runs"]
    assert sorted(str(run["left_out"]) for run in runs) == ["None"] * 3 + ["a copy"] * 3 + ["graded again since"] * 3
    edit(sweep_file(shards[1], "plan"), lambda plan: plan["entries"][0].update(fingerprint="0" * 64))
    assert "do not give its hash" in problems_in(*shards)


def test_a_queue_is_told_from_a_sweep_that_lost_its_trials(original, tmp_path):
    shutil.copy(sweep_file(original, "plan"), tmp_path)
    assert "fleet collect" not in cli("verify", tmp_path).out
    (tmp_path / "queue.json").write_text("{}")
    answer = cli("verify", tmp_path)
    assert (answer.code, "fleet collect" in answer.out) == (5, True)
