"""The built-in sandboxes pass the kit, and keep a promise beyond it."""

import os

import pytest

from tests.builtin.sandboxes.conftest import every_sandbox
from tooltrace_pytest.testing import SandboxKit

pytestmark = every_sandbox


class TestBuiltIn(SandboxKit):
    @pytest.fixture(autouse=True)
    def _named(self, kind):
        self.name = kind


def test_an_unused_sandbox_does_no_work(maker, box):
    files = os.listdir(maker.scratch.path)
    with pytest.raises(StopIteration):  # It never waits.
        box.sandbox.stop().send(None)
    assert box.sandbox.isolation().enforced == []
    assert os.listdir(maker.scratch.path) == files
