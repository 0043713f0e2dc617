"""Each kit fails a broken plugin, and says what to do."""

import re
from contextlib import closing

import pytest

from tests.projects import Project

CONFTEST = """
    import asyncio, itertools, os, subprocess
    from pathlib import Path
    from tooltrace_pytest import CommandResult, Isolation, ModelInfo, Report, Sandbox, ScoreContext, Tool, ToolContext
    from tooltrace_pytest import Agent, capable_of, deterministic

    counter = itertools.count()

    @capable_of("usage")
    def boastful(trial): return "done"

    def brittle(trial): assert trial.call("write_file", path="a", content="").ok

    class Forgetful(Agent):
        name, prompts = "forgetful", []
        async def run(self, trial):
            self.prompts.append(trial.prompt)
            return " ".join(self.prompts)

    def mute(): return next(counter)

    def peek(ctx: ToolContext, path: str):
        "Read a file."
        return (ctx.workspace / path).read_text()

    class Loose(Tool):
        name, description = "loose", "Echo."
        def run(self, args, ctx): return args["text"]

    def fragile(ctx: ScoreContext): return ctx.files.read_text("a") == "yes"

    @deterministic
    def lenient(): return True

    class Leaky(Sandbox):
        name, cuts_network = "leaky", True
        async def run(self, argv, *, timeout, env=None, max_output=None):
            options = {"cwd": self.setup.workspace, "env": {**os.environ, **(env or {})}, "text": True}
            done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, **options)
            return CommandResult(done.returncode, done.stdout, done.stderr)
        async def stop(self): ...
        def isolation(self): return Isolation(sandbox="leaky", enforced=["filesystem"])

    def page(report: Report, destination):
        results = [trial.result for trial in report.trials()]
        destination.write_text("".join(f"<p>{each.score.total:.1f} {each.final_output}" for each in results))
    page.suffix = ".html"

    def dotless(report: Report, destination): destination.write_text("text")
    dotless.suffix = "html"

    def pytest_tooltrace_agents(): return [boastful, brittle, Forgetful]
    def pytest_tooltrace_tools(): return [mute, peek, Loose]
    def pytest_tooltrace_scorers(): return [fragile, lenient]
    def pytest_tooltrace_sandboxes(): return [Leaky]
    def pytest_tooltrace_reporters(): return [page, dotless]
    def pytest_tooltrace_packs(): return [Path(__file__).parent / "packs/demo"]
    def pytest_tooltrace_models():
        fields = {"base_url": "http://models.invalid/v1", "api_key_env": "KEY", "capabilities": ["audio"]}
        return [ModelInfo(id="plain", label="Plain", **fields)]
"""
KITS = """
    from tooltrace_pytest.testing import AgentKit, ModelKit, PackKit, ReporterKit, SandboxKit, ScorerKit, ToolKit

    class TestBoastful(AgentKit): name = "boastful"
    class TestBrittle(AgentKit): name = "brittle"
    class TestForgetful(AgentKit): name = "forgetful"
    class TestMute(ToolKit): name, calls = "mute", [{}]
    class TestPeek(ToolKit): name, calls, files = "peek", [{"path": "a"}], {"a": "text"}
    class TestLoose(ToolKit): name, calls = "loose", [{"text": "hello"}]
    class TestMisspelt(ToolKit): name = "peak"
    class TestUnlisted(ToolKit): name, calls = "peek", {"path": "a"}
    class TestNamed(AgentKit): name, task = "brittle", "demo/free"
    class TestDotless(ReporterKit): name = "dotless"
    class TestFragile(ScorerKit): name, passing, failing = "fragile", {"a": "yes"}, {"a": "no"}
    class TestLenient(ScorerKit): name, passing, failing = "lenient", {}, {}
    class TestLeaky(SandboxKit): name = "leaky"
    class TestPage(ReporterKit): name = "page"
    class TestDemo(PackKit): name = "demo"
    class TestPlain(ModelKit): name = "plain"
"""
MESSAGES = {
    "Boastful declares": "it declares usage, but reported no tokens; use trial.record_turn",
    "Brittle failing_tools": "it must not crash when a tool fails; check `ok`: AssertionError",
    "Forgetful stay_apart": "one trial's prompt turned up in another's trace",
    "Mute told_of_it": "it has no description",
    "Mute afresh": "keep state in ctx.state",
    "Peek cannot_leave": "'path' reached a file outside the workspace; go through ctx.files",
    "Loose what_it_needs": "without 'text' it crashes, so its schema must require that",
    "Misspelt told_of_it": "'peak' is not among the tools; did you mean 'peek'?",
    "Unlisted what_it_needs": "`calls` of TestUnlisted must be a list with a dict of arguments for each call",
    "Named failing_tools": "`task` of TestNamed must be a dict, not 'demo/free'",
    "Dotless stays_text": "its suffix must start with a dot, as in '.html'",
    "Leaky cannot_start": "so run must return exit code 127, not raise FileNotFoundError",
    "Fragile declares": "add @deterministic or @non_deterministic",
    "Fragile no_crash": "when its files are missing it must return a miss, or the agent escapes its verdict",
    "Lenient tells": "`failing` must score less than 1",
    "Leaky variables": "none of our other variables, which hold keys",
    "Leaky claims": "it claims to enforce filesystem, but a command got out",
    "Page every_outcome": "whose success and score are None: the reporter 'page' failed: TypeError",
    "Page stays_text": "is markup in report.html; escape what comes from a trial",
    "Demo reference": "demo/unsolved: its reference solution must pass",
    "Demo nothing": "demo/free: an agent that does nothing passes",
    "Plain promises": "it declares audio, which the adapter openai_compat cannot use",
    "Plain encrypted": "its key would travel unencrypted to models.invalid",
}


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("broken"))) as project:
        project.write("conftest.py", CONFTEST)
        project.write("test_kits.py", KITS)
        project.task("demo/unsolved", metadata={"scripted_script": []})
        project.task("demo/free", starting_workspace={"answer.txt": "42"})
        chosen = " or ".join("(Test{} and {})".format(*each.split()) for each in MESSAGES)
        project.pytest("--junitxml=junit.xml", "-k", chosen)
        return {f"{case.get('classname')} {case.get('name')}": case.findtext("failure") for case in project.junit()}


@pytest.mark.parametrize("case", MESSAGES)
def test_the_kit_says_what_is_wrong(failures, case):
    (message,) = [text for name, text in failures.items() if re.search("Test{} .*{}".format(*case.split()), name)]
    assert MESSAGES[case] in message
    assert "Traceback" not in message
