"""Trust profiles, through the real launcher."""

import json
import shutil

import pytest

from tests.projects import WRITE_ANSWER
from tests.trial.plugins.support import install
from tooltrace_pytest import AgentError
from tooltrace_pytest.cli import main
from tooltrace_pytest.exceptions import UsageError
from tooltrace_pytest.pytest_plugin.trust_arguments import enforced
from tooltrace_pytest.testing import Example
from tooltrace_pytest.trial.agents import as_agent
from tooltrace_pytest.trial.plugins.provenance import after_regrading
from tooltrace_pytest.trial.plugins.trust import Trust

ISOLATED = Trust("isolated")


def marking(project, name):
    return f"open({str(project.root / f'{name}.marker')!r}, 'w').close()\n"


def markers(project):
    found = sorted(project.root.glob("*.marker"))
    for path in found:
        path.unlink()
    return [path.stem for path in found]


def test_guarded_imports_nothing_else_in_workers_or_on_resuming(project, site):
    agent = "def agent(trial): trial.call('write_file', path='answer.txt', content='42')"
    hook = "def pytest_tooltrace_trial_finished(): ..."
    friend = {"agents": {"friend": "friend:agent"}, "pytest11": {"friendly": "friend_hooks"}}
    install(site, "my-friend", {"friend.py": agent, "friend_hooks.py": hook}, **friend)
    modules = {
        f"{name}.py": marking(project, name) for name in ("entry_point", "pytest11", "addopts", "env", "plugins")
    }
    install(site, "stranger", modules, agents={"other": "entry_point"}, pytest11={"stranger": "pytest11"})
    project.write("pytest.ini", "[pytest]\naddopts = -p addopts\n")
    for path in ("conftest.py", "packs/demo/conftest.py", "packs/__init__.py"):
        project.write(path, marking(project, path.replace("/", "-")))
    project.tasks(2)
    project.env |= {"PYTHONPATH": str(site), "PYTEST_ADDOPTS": "-p env -p stranger"}
    project.env["PYTEST_PLUGINS"] += ",plugins"

    assert project.cli("benchmark", "--out=open").code == 0
    assert len(markers(project)) == 8  # Each of them is live.
    assert {each.trust_profile for each in project.results(project.root / "open")} == {"permissive"}

    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write("pytest.py", marking(project, "shadow"))  # What a worker's own `import pytest` could find.
    run = project.cli("benchmark", "--trust=guarded", "--allow-plugin=My_Friend", "--agent=friend", "-n2")
    assert (run.code, markers(project)) == (0, []), run
    assert "leaves conftest.py, pytest.ini unread" in run.err
    shutil.rmtree(project.bundles()[0].path)
    run = project.cli("benchmark", "--resume")
    assert (run.code, markers(project)) == (0, []), run
    use = {"distribution": "my-friend", "version": "1.2.3", "source": "my-friend"}
    stored = [json.loads(bundle.read("result.json")) for bundle in project.bundles()]
    assert [(each["success"], each["trust_profile"], each["plugins"]) for each in stored] == [
        (True, "guarded", [{**use, "parts": ["agent:friend", "hook:trial_finished"]}])
    ] * 2


def test_a_profile_is_never_weakened_or_only_pretended(project):
    project.task()
    project.task("demo/online", network_policy="allowlisted")
    run = project.cli("benchmark", "--trust=isolated", "--json")
    assert (run.code, run.json["summary"]["overall"]["n"]) == (0, 1)
    assert "which --trust isolated withholds" in run.out
    for run, message in [
        (project.pytest("--tooltrace-resume"), "run `tooltrace benchmark --trust=isolated --resume="),
        (
            project.pytest("--tooltrace-trust=guarded", "--tooltrace-allow-plugin=x"),
            "--trust=guarded --allow-plugin=x`",
        ),
        (project.cli("benchmark", "--resume", "--trust=permissive"), 'it ran with trust "isolated"'),
        (project.cli("benchmark", "--trust=isolated", "--sandbox=local"), "needs a sandbox with no network"),
        (project.cli("doctor", "--allow-plugin=pytest"), "needs the trust profile guarded or isolated"),
    ]:
        assert (run.code in (2, 4), message in run.err) == (True, True), run


def test_isolated_gives_a_task_none_of_the_users_variables(project):
    project.env["FAVOURITE"] = "plum-jam"
    reading = {"tool": "shell", "args": {"command": "echo $FAVOURITE | tr a-z A-Z > answer.txt"}}
    metadata = {"env_allowlist": ["FAVOURITE"], "scripted_script": [reading]}
    found = {"type": "file_contains", "params": {"path": "answer.txt", "text": "PLUM-JAM"}}
    project.task("demo/curious", allowed_tools=["shell"], metadata=metadata, assertions=[found])
    assert project.cli("benchmark", "--trust=guarded", "--out=guarded").code == 0
    assert [each.success for each in project.results(project.root / "guarded")] == [True]

    project.task()
    run = project.cli("benchmark", "--trust=isolated", "--json")
    assert (run.code, [each.task_id for each in project.results()]) == (0, ["demo/answer"])
    assert "its env_allowlist asks for FAVOURITE, which --trust isolated withholds" in run.out


def test_what_an_agent_wrote_is_never_imported(project):
    code = marking(project, "agent")
    names = ("conftest.py", "sitecustomize.py", "pytest.py", "__init__.py", "test_it.py", "json.py")
    script = [{"tool": "write_file", "args": {"path": name, "content": code}} for name in names]
    project.task(metadata={"scripted_script": [*script, WRITE_ANSWER]})
    assert project.cli("benchmark", "--out=kept").code == 0
    assert (project.cli("rescore", "kept").code, project.pytest().code, markers(project)) == (0, 5, [])


def test_every_command_that_takes_a_sandbox_or_runs_a_task_takes_a_profile():
    def commands(group):
        for each in group.commands.values():
            yield from commands(each) if hasattr(each, "commands") else [each]

    flags = {each.name: {flag for parameter in each.params for flag in parameter.opts} for each in commands(main)}
    running = [name for name in flags if "--sandbox" in flags[name]] + ["init", "doctor"]
    assert [name for name in running if not flags[name] >= {"--trust", "--allow-plugin"}] == []


def test_an_allowed_name_must_be_installed_and_its_own(site):
    for name in ("friend", "stranger"):
        install(site, name, {}, pytest11={"same": name})
    with pytest.raises(UsageError, match="'freind' is not installed; did you mean 'friend'"):
        enforced(Trust.of("guarded", ["freind"])).__enter__()
    with pytest.raises(UsageError, match="stranger is not allowed"):
        enforced(Trust.of("guarded", ["friend"])).__enter__()


def test_an_agent_that_is_kept_out_says_how_to_let_it_in(site, harness_with):
    install(site, "stranger", {}, agents={"other": "stranger:agent"})
    registry = harness_with(Trust("guarded")).registry
    for name, message in (("other", "it needs --allow-plugin stranger"), ("os:getcwd", "imports no module:callable")):
        with pytest.raises(AgentError, match=message):
            registry.agent(name)


def test_isolated_takes_only_a_sandbox_without_network(harness_with):
    harness = harness_with(ISOLATED)
    assert "local does not declare cuts_network" in harness.play(Example(task={"sandbox": "local"})).error
    assert "asks for HOME" in harness.play(Example(task={"metadata": {"env_allowlist": ["HOME"]}})).error
    asking = as_agent("asking", lambda trial: trial.open_sandbox(network=True), {})
    assert "asks for the network" in harness.run(asking, [harness.task()])[0].error
    result = harness.play(Example(calls=[("shell", {"command": "true"})])).result
    assert (result.trust_profile, "network" in result.isolation.enforced) == ("isolated", True)


def test_grading_again_keeps_the_weaker_profile_and_both_plugins(harness_with):
    old = harness_with(ISOLATED, tools=lambda: {"mine": lambda: None}).play(Example(calls=[("mine", {})])).result
    harness = harness_with(scorers=lambda: {"kind": lambda: True})
    new = after_regrading(old, harness.task(assertions=[{"type": "kind"}]), harness.registry)
    assert (new["trust_profile"], new["plugins"][0].parts) == ("permissive", ["scorer:kind", "tool:mine"])
