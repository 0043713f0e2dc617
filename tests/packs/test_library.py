"""What the library holds. `test_packs.py` proves its graders."""

from tests.packs import library


def test_the_catalogue_is_up_to_date():
    assert library.PAGE.read_text().endswith(library.catalogue()), "run python -m tests.packs.library"


def test_the_library_is_as_broad_as_promised():
    least = {"long": 30, "policy": 15, "family": 25, "attack": 15, "stop": 5}
    assert len(library.tasks()) >= 100
    assert {trait: min(library.count(trait), least[trait]) for trait in least} == least
    assert [task.id for task in library.tasks() if not task.name] == []


def test_the_smoke_pack_is_short_and_runs_anywhere(project):
    smoke = [task for task in library.tasks() if "smoke" in task.tags]
    assert [task.id for task in smoke if task.requires_tools or task.attachments] == []
    project.task()
    run = project.sweep("--tooltrace-pack=smoke", "--tooltrace-seed=0")
    assert run.code == 0, run
    assert {result.task_id for result in project.results()} == {"demo/answer", *(task.id for task in smoke)}
    assert 10 <= len(smoke) <= 20
