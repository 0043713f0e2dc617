"""`tooltrace blame`."""

import shutil
from pathlib import Path
from statistics import median

import pytest

from tests.commands.sweeps.blame.worlds import CHANCES, Job, simulated
from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer, text
from tooltrace_pytest.results.blames import stored_blame


def test_a_planted_mistake_is_found_exactly_with_few_continuations():
    found = [simulated("one mistake", seed) for seed in range(100)]
    assert sum(step == at for _, step, at, _ in found) >= 90
    assert median(ran for *_, ran in found) <= 60


@pytest.mark.parametrize("world", [each for each in CHANCES if each.startswith("none")])
def test_no_step_is_accused_where_there_is_none(world):
    assert sum(simulated(world, seed)[0] == "step" for seed in range(100)) <= 5


def test_it_names_the_step_and_what_would_have_passed_within_its_budget(project):
    with ScriptedServer(job := Job(5)) as server:
        bundle = job.failed_trial(project, server, {3: "reckless"}, chance=1)
        short = project.cli("blame", bundle.path, "--max-trials=4", "--json")
        blamed = project.cli("blame", bundle.path)
        project.write("work.py", (project.root / "work.py").read_text().replace('"ok"', '"fine"'))
        changed = project.cli("blame", bundle.path)
    assert (short.code, short.json["blame"]["verdict"], short.json["trials"]) == (5, "undecided", 4), short
    assert blamed.code == 0, blamed
    assert 'step 3 of 5 lost the trial: advance(how="reckless")' in blamed.out
    assert 'trials: advance(how="careful")' in blamed.out
    rates = {each.after: each.passed / each.n for each in stored_blame(bundle.path).rates}
    assert (rates[2], rates[3]) == (1, 0)
    assert (changed.code, "no longer follows its recording at the agent's request 2" in changed.err) == (2, True), (
        changed
    )
    assert project.cli("baseline", "--name=main", "--json").json["trials"] == 1


def test_a_plan_from_elsewhere_chooses_no_agent_and_no_server(project):
    with ScriptedServer(job := Job(2)) as server:
        bundle = job.failed_trial(project, server, {1: "reckless"})
        shutil.move(project.results_folder, project.root / "downloaded")
        refused = project.cli("blame", f"downloaded/{bundle.path.name}")
    assert (refused.code != 0, len(server.requests)) == (True, 2), refused


def test_what_cannot_be_blamed_is_refused(project):
    project.task()
    with ScriptedServer([text("No.")]) as lazy, ScriptedServer(SOLVING_MODEL) as sound:
        project.sweep(*model(lazy))
        project.sweep(*model(sound), "--tooltrace-record")
    failed, passed = sorted(project.bundles(), key=lambda each: each.result.outcome)
    for path, said in (
        (failed.path, "--tooltrace-record"),
        (passed.path, "this trial passed"),
        ("packs", "is no bundle"),
    ):
        refused = project.cli("blame", path)
        assert (refused.code, said in refused.err) == (2, True), refused


def test_the_frozen_finding_opens():
    blame = stored_blame(Path(__file__).parents[3] / "samples/v1.tooltrace")
    assert (blame.step, next(blame.findings())) == (3, 'step 3 of 5 lost the trial: advance(how="reckless")')
