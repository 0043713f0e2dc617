import re
import shutil

import pytest

from tests.surface import library_index
from tooltrace_pytest.builtin import library
from tooltrace_pytest.builtin.library_index import INDEX

[BUG_FIXING] = [pack for pack in library.pytest_tooltrace_packs() if pack.name == "bug-fixing"]
TASK_WITH_FOLDER = "bug-fixing/fix-off-by-one"


def test_an_unknown_category_names_those_that_there_are(project):
    project.task(category="billing")
    refused = project.cli("tasks", "--category=file-editing")
    assert (refused.code, "there are billing (--pack builtin adds ours)" in refused.err) == (2, True), refused


@pytest.fixture
def library_copy(project):
    """One built-in pack, copied and installed under its own name in place of them all."""
    pack = shutil.copytree(BUG_FIXING, project.root / "installed/bug-fixing")
    conftest = f"""
        import pathlib, sys
        from tooltrace_pytest.builtin import library

        library.pytest_tooltrace_packs = lambda: [pathlib.Path({str(pack)!r})]

        def pytest_unconfigure():
            pathlib.Path("modules.txt").write_text(" ".join(sys.modules))
    """
    project.write("conftest.py", conftest)
    return pack


def add_to_conftest(project, code):
    with (project.root / "conftest.py").open("a") as file:
        file.write(f"\n{code}\n")


def test_the_index_is_that_of_todays_tasks():
    assert INDEX.read_text() == library_index.text(), "run `python -m tests.surface`"


def test_the_index_lists_what_loading_would_and_loads_nothing(project, library_copy):
    indexed = project.cli("tasks", "--json", cold=True)
    modules = set((project.root / "modules.txt").read_text().split())
    unneeded = {f"tooltrace_pytest.{name}" for name in ("tasks.loader", "pytest_plugin.items", "results.summary")}
    assert modules & {*unneeded, "jinja2", "yaml", "jsonschema", "pydantic"} == {"pydantic"}
    for file in library_copy.glob("*.yaml"):
        file.write_text(file.read_text() + "\n# Edited.\n")
    assert indexed.json == project.cli("tasks", "--json").json != []


def test_an_edited_task_is_listed_as_it_is_now(project, library_copy):
    file = library_copy / "fix-off-by-one.yaml"
    file.write_text(re.sub("(?m)^category: .*", "category: edited", file.read_text()))
    assert [task["id"] for task in project.cli("tasks", "--json", "--category=edited").json] == [TASK_WITH_FOLDER]


@pytest.mark.parametrize("what", ["file", "folder", "second copy"])
def test_a_broken_task_is_reported_though_the_index_has_it(project, library_copy, what):
    file = library_copy / "fix-off-by-one.yaml"
    if what == "file":
        file.write_text(file.read_text() + "\ntimeout_seconds: soon\n")
    elif what == "folder":
        shutil.rmtree(file.with_suffix(""))
    else:
        shutil.copy(file, library_copy / "again.yaml")
    refused = project.cli("tasks")
    assert (refused.code, "fix-off-by-one.yaml" in refused.err) == (3, True), refused


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("def pytest_tooltrace_withhold(kind): return kind == 'scorers'", "unknown assertion type"),
        ("def pytest_tooltrace_scorers(): return {'file_contains': lambda: True}", "is offered by both"),
    ],
)
def test_a_project_that_spoils_the_built_in_tasks_is_told(project, library_copy, code, complaint):
    add_to_conftest(project, code)
    refused = project.cli("tasks")
    assert (refused.code, complaint in refused.err) == (3, True), refused


def test_a_task_that_a_conftest_drops_is_not_listed(project, library_copy):
    keep = f"items[:] = [each for each in items if each.originalname == {TASK_WITH_FOLDER!r}]"
    add_to_conftest(project, f"def pytest_collection_modifyitems(items): {keep}")
    assert [task["id"] for task in project.cli("tasks", "--json").json] == [TASK_WITH_FOLDER]


def test_the_projects_task_replaces_an_indexed_one_of_its_id(project, library_copy):
    project.task(TASK_WITH_FOLDER)
    tasks = project.cli("tasks", "--json", "--pack=builtin").json
    assert [task["category"] for task in tasks if task["id"] == TASK_WITH_FOLDER] == ["demo"]


def test_copies_of_built_in_tasks_in_the_project_are_listed_from_the_index_as_its_own(project):
    pack = shutil.copytree(BUG_FIXING, project.root / "packs/bug-fixing")
    indexed = project.cli("tasks", "--json").json
    for file in pack.glob("*.yaml"):
        file.write_text(file.read_text() + "\n# Edited.\n")
    assert indexed == project.cli("tasks", "--json").json
    assert {task["file"].rpartition("/")[0] for task in indexed} == {"packs/bug-fixing"}


def test_a_command_imports_no_marked_test_that_pytest_is_told_to_ignore(project):
    project.task()
    project.write("conftest.py", "collect_ignore = ['old']")
    project.write("old/test_old.py", "import missing, pytest\n\n@pytest.mark.tooltrace\ndef test_old(): pass")
    assert [task["id"] for task in project.cli("tasks", "--json").json] == ["demo/answer"]
