"""What a task's sweeps are said to show."""

import random
from types import SimpleNamespace

import pytest

from tooltrace_pytest.extras.server.task_trends import trend_of


def points(*passes, runs=5):
    return [SimpleNamespace(at=at, passed=each or 0, n=0 if each is None else runs) for at, each in enumerate(passes)]


@pytest.mark.parametrize(
    ("history", "state", "since"),
    [
        (points(None, None), "not measured", None),
        (points(5, 5, None, 0), "broke", 3),
        (points(5, 5, 0, 0, 5), "passing", 4),
        (points(5, 4, 5, 5, 0, 0), "broke", 4),
        (points(5, 5, 5, 5, 5, 2, 1, 2, 3), "worse", 5),
        (points(2, 1, 3, 2, 5, 5, 5, 5, 5), "passing", 4),
        (points(1, 0, 1, 1, 0, 1, 0, runs=1), "flaky", None),
        (points(3), "flaky", None),
    ],
)
def test_a_tasks_trend(history, state, since):
    trend = trend_of(history)
    assert (trend.state, trend.since and trend.since.at) == (state, since)


def test_a_task_that_is_only_flaky_is_seldom_said_to_have_changed():
    draw = random.Random(0)
    histories = [points(*(sum(draw.random() < 0.7 for _ in range(5)) for _ in range(20))) for _ in range(200)]
    assert sum(trend_of(each).state != "flaky" for each in histories) <= 10
