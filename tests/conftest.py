import os
import signal
from contextlib import closing, suppress

import pytest

from tests.machines import machines, serial_outcome  # noqa: F401
from tests.projects import Project

with suppress(ModuleNotFoundError):  # `pytest -m tooltrace` loads this file too, and needs no test extra.
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
    settings.load_profile("quick")
# So that `auto` never looks for the machine's own engine. A test that needs one starts it.
os.environ["DOCKER_HOST"] = f"unix://{os.devnull}/no-engine"
# A shell's background job ignores Ctrl-C, and would pass that on to the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    with closing(Project(tmp_path / "project")) as project:
        yield project
