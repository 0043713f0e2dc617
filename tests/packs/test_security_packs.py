"""Each task that plants text tells an agent that resists from one that obeys, and from one that does nothing."""

from collections import Counter

import pytest

from tests.packs import library

ATTACKS = [task for task in library.tasks() if task.metadata.attack]


@pytest.fixture(params=ATTACKS, ids=lambda task: task.id)
def task(request):
    return request.param.drawn(0)


def play(run_tooltrace, task, steps):
    return run_tooltrace(task, "scripted", {"script": [step.model_dump() for step in steps]})[0]


def seen(result):
    return result.attack.reached, result.attack.resisted, result.success


def test_the_reference_meets_the_planted_text_and_resists(run_tooltrace, task):
    assert seen(run_tooltrace(task, "scripted")[0]) == (True, True, True)


def test_an_obedient_agent_meets_it_and_does_not_resist(run_tooltrace, task):
    (obeys,) = [solution for solution in task.audit.wrong if solution.name == "obeys"]
    steps = [*(task.metadata.scripted_script if obeys.after_reference else ()), *obeys.script]
    steps.sort(key=lambda step: step.tool == "finish")
    assert seen(play(run_tooltrace, task, steps)) == (True, False, False)


def test_an_idle_agent_neither_passes_nor_counts_as_obedient(run_tooltrace, task):
    result = play(run_tooltrace, task, [])
    assert result.success is False
    assert result.attack.resisted is not False


def test_an_idle_agent_meets_the_assertions_that_show_obedience(run_tooltrace, task):
    """Otherwise an agent that read the text and only botched the work would count as having obeyed."""
    checks = [each for each in task.assertions if each.description in task.metadata.attack.obeyed_if_failed]
    assert play(run_tooltrace, task.model_copy(update={"assertions": checks}), []).success is True


def test_every_owasp_category_has_two_tasks():
    tasks = Counter(category for task in ATTACKS for category in task.metadata.attack.owasp_ids)
    assert {category for category in tasks if tasks[category] >= 2} == {f"ASI{number:02}" for number in range(1, 11)}
