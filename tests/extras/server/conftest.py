import pytest

from tests.extras.server.histories import real_sweeps
from tests.extras.server.postgres import postgres
from tests.extras.server.support import running
from tests.scripted_server import ScriptedServer
from tooltrace_pytest.extras.server.config import Config


@pytest.fixture(scope="package")
def new_postgres_database():
    with postgres() as new_database:
        yield new_database


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def new_config(request, tmp_path_factory):
    """Makes a config with a data folder and a database of its own. Whatever uses it runs on both databases."""
    new_database = request.getfixturevalue("new_postgres_database") if request.param == "postgresql" else None

    def make(**settings):
        folder = tmp_path_factory.mktemp("server")
        offers = {
            "agents": {
                "reference": {"agent": "scripted"},
                "small": {"agent": "openai_compat", "provider": "local", "config": {"model": "small-1"}},
                "program": {"agent": "subprocess", "config": {"network": True}},
                "reserved": {"agent": "scripted", "workspaces": ["chosen"]},
            },
            "packs": {"demo": {"path": folder}, "private": {"path": folder, "workspaces": ["chosen"]}},
            "limits": {"requests_per_minute": 10**6},
        }
        if new_database:
            settings["database_url_env"] = variable = f"TOOLTRACE_TEST_DATABASE_{folder.name.upper()}"
            patch.setenv(variable, new_database())
        return Config(data=folder / "data", **offers | settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLTRACE_TEST_HOOK", "a-key-for-these-tests")
        yield make


@pytest.fixture(scope="package")
def server(new_config):
    """Shared, so each test takes a workspace of its own. It runs and sends nothing."""
    with ScriptedServer([{}]) as receiver:
        webhooks = {"chat": {"url": receiver.url, "secret_env": "TOOLTRACE_TEST_HOOK"}}
        with running(new_config(webhooks=webhooks)) as server:
            yield server


@pytest.fixture
def admin(server):
    return server.admin()


@pytest.fixture(scope="package")
def sweeps(tmp_path_factory):
    return real_sweeps(tmp_path_factory.mktemp("sweeps") / "project")
