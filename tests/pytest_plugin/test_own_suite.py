"""This project's root conftest, which keeps the trials of our own tests out of sight and out of the checkout."""

from pathlib import Path

import pytest

from tests.projects import task_data

CONFTEST = Path(__file__).parents[2] / "conftest.py"
FAILS_ON_PURPOSE = f"""
    def test_idle(run_tooltrace):
        assert run_tooltrace({task_data()}, "scripted", {{"script": []}})[0].outcome == "failed"
"""


@pytest.fixture
def checkout(project):
    project.write("conftest.py", CONFTEST.read_text())
    project.write("tests/test_idle.py", FAILS_ON_PURPOSE)
    return project


@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_suite_ends_on_pytests_own_summary_and_leaves_no_results(checkout, workers):
    run = checkout.pytest("-q", "-n", workers)
    assert (run.code, "tooltrace" in run.text, "1 passed" in run.out) == (0, False, True), run
    assert [*checkout.root.parent.rglob("*.tooltrace"), *checkout.root.glob("tooltrace-*")] == []


def test_naming_a_folder_keeps_both(checkout):
    run = checkout.pytest("-o", "tooltrace_out=kept")
    assert ("0 of 1 trial passed" in run.out, len(checkout.bundles(checkout.root / "kept"))) == (True, 1), run
