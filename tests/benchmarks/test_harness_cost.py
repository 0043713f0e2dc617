"""The benchmark is run by hand, so this keeps its server, its floor and its checks working."""

import pytest

from tests.benchmarks import harness_cost


def test_a_row_prints_each_harness_and_its_target(capsys):
    harness_cost.main(["cpu", "--scale=0.005", "--repeats=1"])
    title, floor, ours, verdict = capsys.readouterr().out.splitlines()
    assert (title.split()[0], floor.split()[0], ours.split()[0]) == ("5", "floor", "tooltrace")
    assert verdict.endswith("the target is at most 1.75: not judged at this scale")


def test_a_harness_that_only_says_that_it_passed_is_refused(tmp_path, monkeypatch):
    (script := tmp_path / "idle.py").write_text("import sys; print(sys.argv[2], 'passed')")
    monkeypatch.setitem(harness_cost.SCRIPTS, "floor", script)
    with pytest.raises(AssertionError, match="'requests': 0"):
        harness_cost.main(["cpu", "--scale=0.005", "--only=floor"])
