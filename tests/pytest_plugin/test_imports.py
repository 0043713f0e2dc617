"""A sweep's start-up is mostly imports, so what it does not use must stay out."""

from importlib.util import find_spec

from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer

LIBRARIES = {"aiohttp", "click", "docker", "jinja2", "jsonschema", "psutil", "regex", "sqlite3", "wrapt"}
OURS = {
    "tooltrace_pytest.pytest_plugin": "executors.item_run executors.messages experiment_runner python_tasks.agent",
    "tooltrace_pytest.tasks": "datasets families",
    "tooltrace_pytest.results": "gate",
}


def test_a_sweep_of_built_in_parts_imports_nothing_that_it_does_not_use(project):
    unused = LIBRARIES | {f"{package}.{name}" for package, names in OURS.items() for name in names.split()}
    assert all(map(find_spec, unused))
    project.task()
    project.write("conftest.py", "import sys\ndef pytest_unconfigure():\n    print(*sys.modules, file=sys.stderr)")
    with ScriptedServer(SOLVING_MODEL) as server:
        run = project.sweep(*model(server), cold=True)
    assert (run.code, set(run.err.split()) & {*unused, "pydantic"}) == (0, {"pydantic"})
