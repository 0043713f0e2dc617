import sys
from contextlib import closing

import pytest

from tests.trial.plugins.support import registry_of
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.testing.harness import KitHarness
from tooltrace_pytest.trial.loop import TrialLoop


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the path, whose modules are forgotten afterwards."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(folder)):
            del sys.modules[name]


@pytest.fixture
def harness_with(tmp_path):
    """Takes what `registry_of` does."""
    (tmp_path / "results").mkdir(exist_ok=True)
    with closing(Scratch()) as scratch, closing(TrialLoop()) as loop:
        yield lambda trust=None, **hooks: KitHarness(
            registry_of(tmp_path, trust, **hooks), scratch, loop, tmp_path / "results"
        )
