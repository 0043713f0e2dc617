"""A later release is simulated by raising this one's number and changing its code."""

import shutil

import pytest

from tests.extras.evidence.support import bundle_of, components_of, edit, regrade, reseal, rewrite_task
from tests.projects import cli
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.scorers import ScoreContext, ScorerOutcome
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.evidence import published, releases, report_check, stored_task
from tooltrace_pytest.results import summary
from tooltrace_pytest.results.bundles import store
from tooltrace_pytest.trial.plugins.typed_functions import TypedFunction

BUILT_IN = "file-editing/fix-config-typo"


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(releases, "FRAMEWORK_VERSION", "99.0.0")


def verified(path, *flags):
    answer = cli("verify", path, *flags, "--json")
    assert answer.code == (0 if answer.json["ok"] else 5)
    return answer.json


def stricter(text: str):
    return ScorerOutcome(0.0)


def refusing(text: str):
    raise ValueError("too short")


@pytest.mark.parametrize(
    ("scorer", "said"), [(stricter, "is stored as 1, and the trace and files give 0"), (refusing, "too short")]
)
def test_a_corrected_scorer_leaves_an_older_bundle_whole_but_unconfirmed(original, monkeypatch, upgrade, scorer, said):
    monkeypatch.setitem(stored_task.BUILTIN_SCORERS, "answer_contains", TypedFunction("new", scorer, ScoreContext))
    bundle = bundle_of(original, "answer")
    assert said in verified(bundle)["integrity"]["problems"][0]
    upgrade()
    answer = verified(bundle)
    [difference] = answer["release_differences"]
    assert (answer["ok"], answer["integrity"]["recomputed"], answer["integrity"]["assertions"]) == (False, 3, 4)
    assert answer["integrity_ok"]
    assert said in difference
    assert f"tooltrace-pytest {FRAMEWORK_VERSION} wrote it" in difference
    assert difference in cli("verify", bundle).out


def test_a_forged_score_that_claims_an_earlier_release_is_not_confirmed(results):
    regrade(bundle := bundle_of(results, "flaky", 1), dict.fromkeys(components_of(bundle), 1.0))
    edit(bundle / "manifest.json", lambda stored: stored.update(framework_version="0.1.0"))
    answer = cli("verify", bundle)
    assert (answer.code, answer.out.splitlines()[0].endswith("NOT CONFIRMED")) == (5, True)
    assert list(verified(results)["unconfirmed"].values()) == [1]


def test_the_documents_keep_an_older_releases_unconfirmed_trials_and_warn(original, monkeypatch, upgrade):
    monkeypatch.setitem(stored_task.BUILTIN_SCORERS, "answer_contains", TypedFunction("new", stricter, ScoreContext))
    upgrade()
    assert "(20 bundles)" in cli("verify", original).out.partition("Not confirmed")[2].splitlines()[1]
    dossier = cli("evidence", "--bundles", original, "--json").json
    assert dossier["warnings"] == ["This release cannot confirm all of 20 bundles that an earlier one wrote."]
    assert [len(dossier["claims"][kind]["trials"]) for kind in ("measured", "recomputed")] == [50, 20]


@pytest.mark.parametrize(
    ("old", "new", "field", "listed"),
    [
        ("objective: ", "max_inner_calls: 7\nobjective: ", "max_inner_calls", "release_differences"),
        ("version: 2.0.0", "version: 2.1.0", "the published one", "not_checked"),
    ],
)
def test_a_revised_built_in_task_is_no_problem_of_an_older_bundle(
    run_tooltrace, tmp_path, monkeypatch, upgrade, old, new, field, listed
):
    bundle = run_tooltrace(BUILT_IN, "scripted")[0].bundle_path
    [pack] = [each for each in published.pytest_tooltrace_packs() if each.name == "file-editing"]
    file = shutil.copytree(pack, tmp_path / pack.name) / "fix-config-typo.yaml"
    file.write_text(file.read_text().replace(old, new))
    monkeypatch.setattr(published, "pytest_tooltrace_packs", lambda: [file.parent])
    upgrade()
    answer = verified(bundle)
    assert (answer["ok"], field in answer[listed][0]) == (listed == "not_checked", True)
    assert not answer["integrity"]["matches_published_task"]


def test_a_newly_detected_answer_in_the_prompt_leaves_an_older_bundle_unconfirmed(original, monkeypatch, upgrade):
    monkeypatch.setattr(stored_task.StoredTask, "giveaways", ["the prompt gives away the answer"])
    upgrade()
    answer = verified(bundle_of(original, "drawn"))
    assert (answer["ok"], len(answer["release_differences"])) == (False, 1)


def test_a_corrected_statistic_leaves_an_older_report_whole_but_not_a_wrong_count(results, monkeypatch, upgrade):
    monkeypatch.setattr(summary, "wilson", lambda passed, n: (0.0, 1.0))
    assert "summary.overall.ci_low" in verified(results)["sweeps"][0]["problems"][0]
    upgrade()
    answer = verified(results)
    assert (answer["ok"], "ci_low" in answer["sweeps"][0]["release_differences"][0]) == (True, True)
    edit(next(results.glob("benchmark-*")), lambda r: r["summary"]["per_task"]["demo/flaky"].update(passed=10))
    assert "per_task.demo/flaky.passed is 10" in verified(results)["sweeps"][0]["problems"][0]


def test_new_fields_change_nothing(results, monkeypatch, upgrade):
    class Result(EvalResult):
        added: int = 7

    class Task(TaskDefinition):
        added: int = 7

    class Report(report_check.ReportFile):
        results: list[Result]

    monkeypatch.setattr(store, "EvalResult", Result)
    monkeypatch.setattr(stored_task, "TaskDefinition", Task)
    monkeypatch.setattr("tooltrace_pytest.extras.evidence.sweep_check.ReportFile", Report)
    edit(next(results.glob("benchmark-*")), lambda report: report["summary"]["overall"].pop("score_mean"))
    upgrade()
    answer = verified(results)
    assert (answer["ok"], answer["release_differences"], answer["sweeps"][0]["release_differences"]) == (True, {}, [])


def test_tampering_with_an_older_releases_bundle_still_fails(author, results, upgrade):
    upgrade()
    regrade(flipped := bundle_of(results, "flaky", 1), dict.fromkeys(components_of(flipped), 1.0), ["result.json"])
    edit((edited := bundle_of(results, "answer", 0)) / "task.yaml", lambda task: task.update(max_steps=99))
    reseal(edited)
    rewrite_task(unlike_mine := bundle_of(results, "answer", 1), lambda task: task.update(max_steps=99))
    for bundle in (flipped, edited, unlike_mine):
        assert verified(bundle, "--path", author.root / "packs")["integrity_ok"] is False


@pytest.mark.parametrize(("claimed", "advised"), [("0.0.9", False), ("soon", False), ("", False), ("99.0.0", True)])
def test_naming_an_unknown_release_excuses_nothing(results, claimed, advised):
    regrade(bundle := bundle_of(results, "flaky", 1), dict.fromkeys(components_of(bundle), 1.0))
    for file in (bundle / "manifest.json", *results.glob("benchmark-*")):
        edit(file, lambda stored: stored.update(framework_version=claimed))
    answer = verified(results)
    firsts = [each["problems"][0] for each in (*answer["failed"], *answer["sweeps"])]
    assert ["upgrade to check it" in each for each in firsts] == [advised, advised]


@pytest.mark.parametrize(("release", "is_confirmed"), [("0.1.0", True), (FRAMEWORK_VERSION, False)])
def test_a_score_that_whole_numbers_correct_is_confirmed_by_its_old_rule_and_explained(project, release, is_confirmed):
    assertions = [{"type": "answer_contains", "params": {"text": "7"}}]
    project.task(assertions=assertions, metadata={"scripted_answer": "170"})
    project.sweep()
    [bundle] = [each.path for each in project.bundles()]
    regrade(bundle, dict.fromkeys(components_of(bundle), 1.0))  # As 0.1.0 scored it.
    edit(bundle / "manifest.json", lambda stored: stored.update(framework_version=release))
    answer = cli("verify", bundle)
    assert (answer.code == 0) == is_confirmed, answer
    assert ("release 0.1.0 did give 1, and `rescore` gives 0, since" in answer.out) == is_confirmed
