"""Entry points: what loads, what is skipped, and what clashes."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trial.plugins.support import install, registry_of
from tooltrace_pytest import AgentError, ModelInfo, PluginError, PluginMetadata, tool_registry
from tooltrace_pytest.api.versions import API_VERSION
from tooltrace_pytest.commands.project.doctor import diagnose
from tooltrace_pytest.exceptions import UsageError
from tooltrace_pytest.testing import Example
from tooltrace_pytest.trial.plugins.sources import check_api_range
from tooltrace_pytest.trial.plugins.trust import Trust

GOOD = 'def shout(text: str) -> str:\n    """Louder."""\n    return text.upper()\n'
SANDBOX = "from tooltrace_pytest import Sandbox\nclass thing(Sandbox):\n def run(self): ...\n def stop(self): ...\n"


@pytest.mark.parametrize(
    ("group", "code", "reason"),
    [
        ("agents", "import no_such_package", "ModuleNotFoundError: No module named 'no_such_package' (at bad.py:1"),
        ("agents", "raise SystemExit(3)", "SystemExit: 3"),
        ("agents", "def (", "SyntaxError"),
        ("agents", "", "has no attribute 'thing'"),
        ("agents", "thing = 7", "must be a function of one argument"),
        ("agents", "class thing:\n def __init__(self, config): ...\n def act(self): ...", "or AgentAdapter"),
        ("agents", "from tooltrace_pytest import Agent\nclass thing(Agent): ...", "lacks the method run"),
        ("tools", "class thing:\n def run(self, args, ctx): ...", "tooltrace_pytest.Tool, not the class thing"),
        ("tools", "import socket\ndef thing(to: socket.socket): ...", "cannot come from data"),
        ("scorers", "thing = 'text'", "must be a function"),
        ("scorers", "def thing(path: 'Nowhere'): ...", "cannot read the signature"),
        ("sandboxes", "class thing: ...", "a class with start(task) and cleanup()"),
        ("reporters", "def thing(): ...", "a function of a Report and a path"),
        ("agents", "from tooltrace.agents.base import AgentAdapter", "import the same names from tooltrace_pytest"),
        ("tools", "def thing(ctx, bed: str): ...", "`ctx: ToolContext`"),
        ("scorers", "def thing(ctx, bed): ...", "`ctx: ScoreContext`"),
        ("sandboxes", SANDBOX, "lacks the method isolation"),
        ("sandboxes", f"{SANDBOX} def isolation(self): ...", "must define run and stop with `async def`"),
        ("packs", "thing = '.'", "there is no group tooltrace.packs; did you mean tooltrace.task_packs?"),
        ("tool", "def thing(): ...", "did you mean tooltrace.tools?"),
        ("task_packs", "thing = __file__ + '.gone'", "is not a folder"),
        ("models", "thing = [{'id': 'x'}]", "must be a ModelInfo"),
    ],
)
def test_a_part_that_cannot_load_is_listed_and_leaves_the_others(site, group, code, reason):
    install(site, "bad", {"bad.py": code}, **{group: {"broken": "bad:thing"}})
    install(site, "good", {"good.py": GOOD}, tools={"shout": "good:shout"})
    registry = registry_of(site)
    (failure,) = registry.failed
    assert (failure.name, str(failure.source), "shout" in registry.tools) == ("broken", "bad 1.2.3", True)
    assert reason in failure.reason
    assert "broken" not in registry.parts(failure.kind)


def test_a_group_that_is_unlike_ours_is_left_alone(site):
    install(site, "other", {}, themes={"dark": "other:dark"})
    assert not registry_of(site).failed


def test_a_bare_module_must_mark_something(site):
    marked = f"from tooltrace_pytest import tool_registry\n@tool_registry.register('shout')\n{GOOD}"
    install(site, "marks", {"marks.py": marked}, tools={"any": "marks"})
    install(site, "bare", {"bare.py": GOOD}, tools={"loud": "bare"})
    registry = registry_of(site)
    (failure,) = registry.failed
    assert (failure.name, "write module:name" in failure.reason, "shout" in registry.tools) == ("loud", True, True)


def test_a_reporter_that_lacks_its_annotation_is_told_so(site):
    install(site, "page", {"page.py": "def page(report, to): report.trials()"}, reporters={"page": "page:page"})
    with pytest.raises(PluginError, match="'trials'; annotate its first parameter as Report"):
        registry_of(site).reporters["page"](SimpleNamespace(payload=dict), site / "report.html")


def test_doctor_checks_a_models_config(tmp_path):
    fields = {"label": "A model", "base_url": "https://models.invalid/v1", "api_key_env": "NO_SUCH_KEY"}
    models = [ModelInfo(id="sound", **fields), ModelInfo(id="odd", config={"price": {"in": 1}}, **fields)]
    (problem,) = diagnose(
        registry_of(tmp_path, models=lambda: models, withhold=lambda kind: kind == "sandboxes")
    ).problems
    assert problem.startswith("the model odd of own: ")
    assert "price.in" in problem


def test_choosing_what_failed_says_why(site):
    install(site, "bad", {"bad.py": "1 / 0"}, agents={"mine": "bad:agent"})
    with pytest.raises(AgentError, match=r"entry point mine in tooltrace\.agents of bad 1\.2\.3: ZeroDivisionError"):
        registry_of(site).agent("mine")


def test_a_range_that_does_not_fit_is_refused_before_the_module_is_imported(site):
    declaring = "from tooltrace_pytest import PluginMetadata\nTOOLTRACE_PLUGIN = PluginMetadata(api='>=2.1, <3')"
    files = {"later/__init__.py": declaring, "later/tools.py": "from tooltrace_pytest import OfTheFuture"}
    install(site, "later", files, tools={"shout": "later.tools:shout"})
    (failure,) = registry_of(site).failed
    assert failure.reason == f"it needs the plugin API >=2.1, <3, and this tooltrace-pytest has {API_VERSION}"


@given(st.tuples(*[st.integers(0, 2)] * 3), st.tuples(*[st.integers(0, 2)] * 3))
def test_a_range_admits_exactly_the_versions_inside_it(low, high):
    wanted = PluginMetadata(api=">={}.{}.{},<{}.{}.{}".format(*low, *high))
    plugin = type("Plugin", (), {"TOOLTRACE_PLUGIN": wanted})
    if low <= tuple(map(int, API_VERSION.split("."))) < high:
        assert check_api_range(plugin) is None
    else:
        with pytest.raises(PluginError, match=API_VERSION):
            check_api_range(plugin)


def test_a_clash_names_both_and_withholding_settles_it(site):
    for name in ("one", "two"):
        install(site, name, {f"{name}.py": GOOD}, tools={"shout": f"{name}:shout"})
    with pytest.raises(UsageError, match=r"'shout' is offered by both .* of one 1\.2\.3 and .* of two 1\.2\.3"):
        registry_of(site).parts("tools")
    assert "offered by both" in diagnose(registry_of(site, withhold=lambda kind: kind == "sandboxes")).problems[0]
    assert registry_of(site, withhold=lambda source: source == "one").parts("tools")["shout"].source.name == "two"


def test_a_narrowed_registry_runs_only_what_is_left(harness_with):
    harness = harness_with(withhold=lambda kind, name: kind == "tools" and name != "read_file")
    played = harness.play(Example({"a": "text"}, [("read_file", {"path": "a"}), ("shell", {"command": "true"})]))
    assert list(harness.registry.tools) == ["read_file"]
    assert [(call.output, call.error) for call in played.calls] == [("text", None), ("", "unknown tool: shell")]


def test_a_registration_hook_that_raises_is_named(tmp_path):
    with pytest.raises(UsageError, match="pytest_tooltrace_tools in own failed: ZeroDivisionError"):
        registry_of(tmp_path, tools=lambda: 1 / 0).parts("tools")


def test_a_decorator_needs_a_name():
    with pytest.raises(PluginError, match="takes a name"):
        tool_registry.register(print)


def test_doctor_tells_what_is_there_and_what_is_wrong(site):
    agent = "from tooltrace_pytest import capable_of\n@capable_of('usage', 'audio')\ndef agent(trial): ..."
    sandbox = "def make(setup): raise OSError('no cluster')"
    entries = {"agents": {"mine": "good:agent"}, "sandboxes": {"far": "far:make"}}
    install(site, "good", {"good.py": agent, "far.py": sandbox}, **entries)
    install(site, "bad", {"bad.py": "1 / 0"}, tools={"shout": "bad:shout"})
    install(site, "other", {"other.py": "raise KeyboardInterrupt"}, tools={"quiet": "other:quiet"})
    found = diagnose(registry_of(site, Trust.of("guarded", ["Good", "bad"])))
    mine = next(each for each in found.registries["agents"] if each.name == "mine")
    assert (mine.source, mine.version, mine.capabilities) == ("good", "1.2.3", ["audio", "usage"])
    assert all(each.deterministic for each in found.registries["scorers"])
    assert ([each.name for each in found.failed], [each.name for each in found.kept_out]) == (["shout"], ["quiet"])
    assert [each.summary for each in found.plugins] == ["About bad.", "About good.", "About other."]
    health = {each.name: each for each in found.sandboxes}
    assert [health[name].works for name in ("local", "docker", "far")] == [True, False, False]
    text = "\n".join(found.lines())
    assert all(each in text for each in ("no cluster", "set DOCKER_HOST", "ZeroDivisionError", "--allow-plugin other"))
    assert found.exit_code() == 5


def test_the_api_imports_only_pydantic():
    code = """if True:
        import sys, pydantic.main, pydantic.fields
        before = set(sys.modules)
        from tooltrace_pytest import Agent, AgentAdapter, ModelInfo, PluginMetadata, Report, Sandbox, ScoreContext, Tool
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
        print(*{name.split(".")[1] for name in sys.modules if name.startswith("tooltrace_pytest.")})
    """
    packages, ours = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert {name for name in packages.split() if not name.startswith("_")} <= {"tooltrace_pytest", "pydantic"}
    assert ours == "api"


def test_conftests_are_scoped_and_only_a_sweep_looks_for_plugins(project, site):
    marked = """
        from tooltrace_pytest import register_scorer

        @register_scorer("is_there")
        def is_there(params, workspace):
            return {}
    """
    for pack, answer in (("yes", True), ("no", False)):
        project.write(f"packs/{pack}/conftest.py", marked.format(answer))
        project.task(f"{pack}/answer", assertions=[{"type": "is_there"}])
    install(site, "bad", {"bad.py": "open('imported', 'w').close()\n1 / 0"}, agents={"mine": "bad:agent"})
    project.env["PYTHONPATH"] = str(site)
    project.write("test_unrelated.py", "import sys\ndef test(): assert 'tooltrace_pytest.trial' not in sys.modules")
    assert (project.pytest(cold=True).code, (project.root / "imported").exists()) == (0, False)

    run = project.sweep()
    assert run.code == 1, run
    assert [(each.task_id, each.success, each.plugins[0].source) for each in project.results()] == [
        ("no/answer", False, "packs/no/conftest.py"),
        ("yes/answer", True, "packs/yes/conftest.py"),
    ]
    assert "skipped the entry point mine in tooltrace.agents of bad 1.2.3: ZeroDivisionError" in run.out
