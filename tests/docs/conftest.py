import pytest

from tests.docs.blocks import ROOT


@pytest.fixture
def parse_pytest(pytester, monkeypatch):
    """pytest's own reading of a command line, with our options, xdist's and this repository's."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "tooltrace_pytest.plugin,xdist.plugin")
    pytester.makeconftest((ROOT / "conftest.py").read_text())
    return pytester.parseconfig
