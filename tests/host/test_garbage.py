import gc

import pytest

from tooltrace_pytest.host.garbage import collect_less_often


@pytest.fixture(autouse=True)
def _own_threshold():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("users", "ours"), [(700, 150_000), (200_000, 200_000), (0, 0)])
def test_the_collector_never_runs_more_often_than_the_user_set_and_is_put_back(users, ours):
    gc.set_threshold(users)
    put_back = collect_less_often()
    assert gc.get_threshold()[0] == ours
    put_back()
    assert gc.get_threshold()[0] == users
