"""`tooltrace init`, and the pipelines that it writes."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import check_jsonschema
import pytest
from click.testing import CliRunner
from packaging.requirements import Requirement

from tests.commands.project.runners import Build
from tests.components import require
from tests.projects import Finished, Project
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest.cli import main
from tooltrace_pytest.commands.project import requirements
from tooltrace_pytest.commands.project.pipelines import CI_SYSTEMS

GOOD = """
def agent(trial):
    if trial.task.id.startswith("demo/"):
        trial.call("write_file", path="answer.txt", content="42")
    elif trial.task.id == "example/refund":
        for order in ("A7", "B2"):
            if "damaged" in str(trial.call("get_order", id=order)):
                trial.call("refund", id=order)
                return order
    else:
        trial.call("patch_file", path="app.ini", search="mb = 10", replace="mb = 50")
"""
WORSE = GOOD.replace("mb = 50", "mb = 5")
EXAMPLE_TEST = "tests/test_tooltrace_example.py"
GIT = "git+https://git.example/team/tooltrace-pytest@v1"
KEY = "sk-abcdefgh12345678abcdefgh"


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes into the current folder, which starts empty, and runs nothing."""
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")

    def init(*flags):
        result = CliRunner().invoke(main, ["init", "--no-run", *map(str, flags)], catch_exceptions=False)
        return Finished(result.exit_code, result.stdout, result.stderr)

    return init


def written():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


def installed():
    return [line for line in Path("tooltrace-requirements.txt").read_text().splitlines() if not line.startswith("#")]


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    """Straight after `init`: no baseline, and the two examples."""
    with closing(Project(tmp_path_factory.mktemp("first"))) as project:
        project.write("my_app.py", GOOD)
        assert project.cli("init", "--agent=my_app:agent", "--no-run").code == 0
        return Build(project, "github")


def test_without_a_baseline_the_pipeline_is_green_says_so_and_offers_one(first_build):
    assert first_build.codes == [0, 0, 0], first_build
    assert "::warning::No baseline, so nothing was compared" in first_build.jobs[-1].out
    baseline = json.loads((first_build.artifacts / "tooltrace-baselines/main.json").read_text())
    assert (baseline["agent"], baseline["tasks"]["example/raise-limit"]["planned"]) == ("my_app:agent", 10)
    names = [path.name for path in first_build.artifacts.rglob("*")]
    assert not [name for name in names if re.search(r'^\.|[":<>|*?]', name)], "GitHub would drop or refuse it"


@pytest.mark.parametrize("system", CI_SYSTEMS)
def test_the_pipeline_goes_green_and_then_red(project, first_build, system):
    assert project.cli("init", "--agent=my_app:agent", f"--ci={system}", "--no-run").code == 0
    shutil.copytree(first_build.artifacts / "tooltrace-baselines", project.root / "tooltrace-baselines")
    project.task()  # New since the baseline.
    project.write("my_app.py", GOOD)
    green = Build(project, system)
    assert green.codes == [0, 0, 0], green
    assert "added: demo/answer" in green.jobs[-1].out
    cases = [case.get("name") for file in green.junit for case in ElementTree.parse(file).iter("testcase")]
    assert [name.partition("[")[0] for name in sorted(cases)] == [
        "demo/answer",
        "example/raise-limit",
        "test_only_the_damaged_order_is_refunded",
    ]

    project.write("my_app.py", WORSE)
    red = Build(project, system)
    assert red.codes == [0, 0, 8], red
    assert "red: against the baseline, " in red.jobs[-1].out
    assert "1 task regressed: example/raise-limit" in red.jobs[-1].out
    failed = [case.get("name") for file in red.junit for case in ElementTree.parse(file).iterfind(".//failure/..")]
    assert [name.partition("[")[0] for name in failed] == ["example/raise-limit"]
    for build, tasks in ((green, 3), (red, 2)):  # What each offers to commit.
        assert len(json.loads((build.artifacts / "tooltrace-baselines/main.json").read_text())["tasks"]) == tasks
    assert len(list(red.artifacts.glob("tooltrace-results/*.tooltrace"))) == 30
    assert (red.artifacts / "tooltrace-results/report.html").stat().st_size
    if system == "github":
        assert red.summary.read_text().count("## tooltrace: red") == 1


def test_a_nightly_run_grows_the_baseline(project, first_build):
    assert project.cli("init", "--agent=my_app:agent", "--no-run").code == 0
    shutil.copytree(first_build.artifacts / "tooltrace-baselines", project.root / "tooltrace-baselines")
    project.write("my_app.py", GOOD)
    project.env |= {"GITHUB_EVENT_NAME": "schedule", "GITHUB_RUN_ID": "21474836471"}
    night = Build(project, "github")
    assert night.codes == [0, 0, 0], night
    baseline = json.loads((night.artifacts / "tooltrace-baselines/main.json").read_text())
    assert baseline["tasks"]["example/raise-limit"]["planned"] == 20


def test_an_agent_that_cannot_start_fails_the_gate_job_too(project):
    assert project.cli("init", "--agent=my_app:agent", "--no-run").code == 0
    project.write("my_app.py", "import not_installed")
    build = Build(project, "github")
    assert build.codes[0] == 4, build
    assert build.codes[-1] != 0, build
    assert not (build.artifacts / "tooltrace-baselines").exists()


@pytest.mark.heavy
def test_the_pipeline_installs_what_it_needs(project):
    project.write("my_app.py", GOOD)
    assert project.cli("init", "--agent=my_app:agent", "--no-run").code == 0
    build = Build(project, "github", install=True)
    assert build.codes == [0, 0, 0], build


@pytest.mark.parametrize("agent", ["anthropic", "my_app.agents:on"])
def test_the_pipelines_pass_their_checkers(init, agent):
    for system, schema in {"github": "github-workflows", "gitlab": "gitlab-ci", "circleci": "circle-ci"}.items():
        assert init(f"--agent={agent}", f"--ci={system}", "--shards=3").code == 0
        checked = CliRunner().invoke(
            check_jsonschema.main, [f"--builtin-schema=vendor.{schema}", CI_SYSTEMS[system].path]
        )
        assert checked.exit_code == 0, checked.output
    require(shutil.which("actionlint"), "actionlint is not installed")
    linted = subprocess.run(["actionlint", CI_SYSTEMS["github"].path], capture_output=True, text=True, check=False)
    assert linted.returncode == 0, linted.stdout + linted.stderr


@pytest.mark.parametrize("system", CI_SYSTEMS)
def test_a_key_is_named_and_never_written(init, monkeypatch, system):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    said = init("--agent=anthropic", f"--ci={system}").err
    assert "give CI the secret ANTHROPIC_API_KEY" in said
    assert ('clear "Protect variable"' in said) == (system == "gitlab")
    assert "ANTHROPIC_API_KEY" in written()[CI_SYSTEMS[system].path]
    assert KEY not in str(written())


def test_a_program_gets_the_key_of_its_model_and_the_variables_that_it_names(init):
    model = {"base_url": "https://models.example/v1", "api_key_env": "OUR_KEY"}
    assert init("--command=agent", "--agent-config", json.dumps({"model": model, "pass_env": ["CRM_TOKEN"]})).code == 0
    assert re.findall(r"secrets\.(\w+)", written()[CI_SYSTEMS["github"].path]) == ["OUR_KEY", "CRM_TOKEN"]


def test_the_first_run_measures_the_configured_model(project):
    patch = call("patch_file", path="app.ini", search="mb = 10", replace="mb = 50")
    with ScriptedServer(by_turn(calls(patch), text("Done."))) as server:
        project.env["MODEL_API_KEY"] = KEY
        config = json.dumps({"base_url": server.url, "model": "qwen3"})
        finished = project.cli("init", "--agent=openai_compat", "--agent-config", config, "--no-ci", "--json")
    assert (finished.code, finished.json["first_run"]["outcome"]) == (0, "passed"), finished
    assert finished.json["written"] == ["tooltrace.config.json", "packs/example/raise-limit.yaml", EXAMPLE_TEST]
    assert (server.requests[0]["model"], server.headers[0]["Authorization"]) == ("qwen3", f"Bearer {KEY}")
    assert [bundle.path.name for bundle in project.bundles()] == [finished.json["first_run"]["bundle"]]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ([], 0, "with scripted: passed"),
        (["--agent=my_app:agent"], 0, "with my_app:agent: failed"),
        (["--command=sed -i.old 's/mb = 10/mb = 50/' app.ini"], 0, "with subprocess: passed"),
        (["--agent=my_app:of_text"], 0, "called with a trial, not with text"),
        (["--agent=my_app:missing"], 0, "not run (cannot import the agent"),
        (["--agent=openai_compat"], 0, "nothing was run: set base_url"),
        (["--task=file-editing/fix-config-typo", "--dir=new/folder"], 0, "fix-config-typo with scripted: passed"),
        (["--task=no/such"], 3, "there is no task 'no/such'"),
        (["--agent=antropic"], 4, "did you mean 'anthropic'"),
    ],
)
def test_what_the_first_run_reports(project, flags, code, words):
    project.write("my_app.py", WORSE + "def of_text(question): return question.upper()")
    finished = project.cli("init", *flags)
    assert (finished.code, words in finished.text) == (code, True), finished


def test_the_python_example_tells_a_careful_model_from_a_careless_one(project):
    look, refund = calls(call("get_order", id="B2")), calls(call("refund", id="B2"))
    for turns, words in [
        ((look, refund, text("B2.")), "1 passed"),
        ((refund, look, text("B2.")), "it refunded without looking"),
        ((look, refund, refund, text("B2.")), "['B2', 'B2'] == ['B2']"),
        ((look, refund, text("Done.")), "1 failed"),
    ]:
        with ScriptedServer(by_turn(*turns)) as server:
            config = json.dumps({"base_url": server.url, "model": "qwen3"})
            project.cli("init", "--agent=ollama", "--agent-config", config, "--no-ci", "--no-run", "--force")
            run = project.sweep(EXAMPLE_TEST)
        assert (words in run.out, server.requests[0]["model"]) == (True, "qwen3"), run


def test_with_no_agent_the_examples_play_their_solutions_and_a_bare_pytest_runs_neither(project):
    project.cli("init", "--no-ci", "--no-run")
    assert ("1 skipped" in project.pytest().out, project.results()) == (True, [])
    run = project.sweep()
    assert (run.code, [each.scripted for each in project.results()]) == (0, [True, True]), run
    assert run.out.count("1 of 1 trial passed over 1 task. Only scripts ran") == 2


@pytest.mark.parametrize(
    ("name", "settings", "folder"),
    [
        ("pytest.ini", "[pytest]\r\ntestpaths =\r\n  gone\r\n  src/checks\r\n", "src/checks/"),
        ("pyproject.toml", '[tool.pytest.ini_options]\ntestpaths = [\n  "*/checks/",\n]\n', "src/checks/"),
        ("pytest.ini", "[pytest]\ntestpaths = .\n", ""),
        ("pytest.ini", "[pytest]\ntestpaths = ..\n", "tests/"),
    ],
)
def test_the_python_example_goes_where_pytest_looks(init, name, settings, folder):
    Path("src/checks").mkdir(parents=True)
    Path(name).write_bytes(settings.encode())
    assert f"{folder}test_tooltrace_example.py" in init("--json").json["written"]


def test_a_command_gets_the_python_example_only_if_it_can_call_its_tools(init):
    assert EXAMPLE_TEST not in init("--command=x", "--json").json["written"]
    assert EXAMPLE_TEST in init("--command=x", '--agent-config={"mcp": true}', "--force", "--json").json["written"]


def test_nothing_is_overwritten_without_force(init):
    init("--agent=gemini", '--agent-config={"api_key_env": "OUR_KEY"}', "--no-ci")
    Path("packs/example/raise-limit.yaml").write_text("mine")
    Path("tooltrace-requirements.txt").symlink_to("nowhere")
    before = written()
    assert init("--agent=gemini", "--json").json["written"] == [CI_SYSTEMS["github"].path]
    assert before.items() < written().items()
    assert "secrets.OUR_KEY" in written()[CI_SYSTEMS["github"].path]
    assert init("--agent=gemini", "--force", "--json").json["kept"] == []
    assert "OUR_KEY" not in str(written())
    assert not Path("nowhere").exists()


def test_a_command_stays_text_and_out_of_the_pipelines(init):
    command = f"{Path.home()}/bin/agent '''{{objective}}''' \"$(date)\" `id` ${{{{ github.ref }}}} << x >> \\ é\n#"
    for system in CI_SYSTEMS:
        assert init("--command", command, f"--ci={system}", "--json").json["agent"] == "subprocess"
    files = written()
    assert json.loads(files.pop("tooltrace.config.json")) == {"command": command}
    assert "bin/agent" not in str(files)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--agent=a:b; id"], "--agent takes one name"),
        (["--agent=a:b\n"], "--agent takes one name"),
        (["--agent=a:b,c:d"], "--agent takes one name"),
        (["--agent=subprocess"], "needs --command"),
        (["--agent=gemini", "--command=x"], "--command is for"),
        (["--agent=gemini", '--agent-config={"modle": "x"}'], "did you mean 'model'"),
        (["--agent=gemini", '--agent-config={"api_key_env": "X }}"}'], "name of an environment variable"),
        (["--agent=gemini", f'--agent-config={{"api_key_env": "{KEY}"}}'], "credential"),
        (["--agent=vllm", '--agent-config={"base_url": "http://root:hunter22@localhost/v1"}'], "credential"),
        ([f"--command=agent --key {KEY}"], "credential"),
        (["--command=x", '--agent-config={"pass_evn": []}'], "did you mean 'pass_env'"),
        (['--agent-config={"temperature": NaN}'], "NaN or Infinity"),
        (["--agent-config=[1]"], "--agent-config"),
        (["--agent-config=@nowhere.json"], "nowhere.json"),
        (["--install-from=tooltrace-pytest"], "could not install"),
        (["--install-from=git+https://me:hunter22@git.example/x"], "credential"),
        (["--install-from=https://hunter22@git.example/x"], "credential"),
        (["--install-from=https://git.example/x.whl?token=hunter22"], "credential"),
        (["--install-from=http://git.example/x"], "takes a git URL"),
        (["--install-from=https://[x"], "takes a git URL"),
        (["--ci=gitlab", "--no-ci"], "not both"),
    ],
)
def test_a_refusal_writes_nothing_and_repeats_no_secret(init, flags, words):
    finished = init(*flags)
    assert (finished.code, words in finished.err, written()) == (2, True, {}), finished
    assert KEY not in finished.text
    assert "hunter22" not in finished.text


@pytest.mark.parametrize(
    ("source", "url"),
    [
        (GIT, GIT),
        (GIT.removeprefix("git+"), GIT),
        ("git+ssh://git@git.example/x.git", "git+ssh://git@git.example/x.git"),
        ("https://git.example/x-1-py3-none-any.whl", "https://git.example/x-1-py3-none-any.whl"),
        (f"{GIT} ;\n-i ${{X}}", f"{GIT}%20%3B%0A-i%20%24%7BX%7D"),
    ],
)
def test_ci_installs_from_the_url_given(init, source, url):
    assert "the pipeline installs" not in init("--install-from", source).err
    assert [(each.name, each.url) for each in map(Requirement, installed())] == [("tooltrace-pytest", url)]


def test_ci_installs_from_a_path_and_the_project_too(init, tmp_path):
    for folder in (Path(), Path("vendor/tt"), tmp_path / "my copy"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "pyproject.toml").write_text("[project]")
    Path("requirements.txt").touch()
    assert "from ./vendor/tt, so commit that" in init("--install-from=vendor/tt").err
    assert installed() == ["./vendor/tt[prices]", "-r requirements.txt", "-e ."]
    assert "my copy, and fails on a CI machine" in init("--install-from", tmp_path / "my copy", "--force").err
    assert Requirement(installed()[0]).url == f"{tmp_path.as_uri()}/my%20copy"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:hunter22@git.example:8443/x.git", "git+https://git.example:8443/x.git@abc123"),
        ("ssh://git@git.example/x.git", "git+ssh://git@git.example/x.git@abc123"),
        (None, None),
    ],
)
def test_ci_installs_the_commit_that_is_installed_here(init, tmp_path, monkeypatch, url, expected):
    if url:
        record = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}
        (tmp_path / "direct_url.json").write_text(json.dumps(record))
    monkeypatch.setattr(requirements, "distribution", lambda _: Distribution.at(tmp_path))
    finished = init()
    if url:
        assert Requirement(installed()[0]).url == expected
    else:
        assert (finished.code, "--install-from" in finished.err, written()) == (2, True, {})


@pytest.mark.parametrize(
    ("name", "record", "url", "commit"),
    [
        ("x-1-py3-none-any.whl", {"archive_info": {}}, "file://{}", "COMMIT"),
        ("clone", {"dir_info": {"editable": True}}, "file://{}", "COMMIT"),
        ("clone", {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}, "git+file://localhost{}@abc123", "abc123"),
    ],
    ids=["wheel", "clone", "git+file"],
)
def test_a_source_that_ci_lacks_comes_with_the_line_to_put_in_its_place(
    init, tmp_path, monkeypatch, name, record, url, commit
):
    source = tmp_path.resolve() / "since deleted" / name
    (tmp_path / "direct_url.json").write_text(json.dumps({"url": source.as_uri(), **record}))
    monkeypatch.setattr(requirements, "distribution", lambda _: Distribution.at(tmp_path))
    finished, line = init(), f"tooltrace-pytest[prices] @ git+https://HOST/OWNER/REPO@{commit}"
    assert (finished.code, Requirement(installed()[0]).url) == (0, url.format(quote(str(source))))
    assert f"from {source}, and fails on a CI machine" in finished.err
    assert line in finished.err
    assert line in written()["tooltrace-requirements.txt"]


def test_a_pipeline_below_the_top_of_a_repository_is_pointed_out(init):
    Path(".git").mkdir()
    assert "top of the repository" not in init().err
    assert "top of the repository" in init("--dir=evals").err


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"pytest.ini": ""},
        {"pytest.ini": "[pytest]\r\n# caf\u00e9\r\nxfail_strict = true\r\n"},
        {"pyproject.toml": '[project]\nname = "x"\n\n[tool.pytest.ini_options]  # ours\nxfail_strict = true\n'},
        {"pyproject.toml": "[tool.pytest]"},
        {"pytest.toml": "[pytest]\n"},
        {"pyproject.toml": '[project]\nname = "x"\n', "setup.cfg": "[tool:pytest]\nxfail_strict = true\n"},
        {"tox.ini": "[tox]\n", "pyproject.toml": '[project]\nname = "x"\ndependencies = ["pytest"]\n'},
    ],
    ids=lambda files: "+".join(files) or "none",
)
def test_afterwards_a_bare_pytest_uses_the_agent_and_its_config(project, files):
    (project.root / "pytest.ini").unlink()
    for name, content in files.items():
        (project.root / name).write_bytes(content.encode())
    project.write("my_app.py", GOOD)
    assert project.cli("init", "--agent=my_app:agent", '--agent-config={"model": "dry"}', "--no-run").code == 0
    assert project.sweep().code == 0
    assert [(each.agent, each.agent_config) for each in project.results()] == [("my_app:agent", {"model": "dry"})] * 2
    for name, content in files.items():
        lines = (project.root / name).read_bytes().decode().splitlines(keepends=True)
        assert "".join(line for line in lines if "tooltrace_" not in line).startswith(content)


def test_an_agent_that_is_already_named_is_replaced_only_by_force(init):
    Path("pytest.ini").write_text(before := "[pytest]\nxfail_strict = true\ntooltrace_agent = old:agent\n")
    assert "pytest.ini was left as it is" in init("--agent=new:agent").err
    assert Path("pytest.ini").read_text() == before
    init("--agent=new:agent", "--force")
    assert Path("pytest.ini").read_text().splitlines() == [
        "[pytest]",
        "tooltrace_agent = new:agent",
        "tooltrace_agent_config = @tooltrace.config.json",
        "xfail_strict = true",
    ]


@pytest.mark.parametrize("agent", ["anthropic", "gemini", "openai_responses"])
def test_no_model_and_no_output_limit_is_chosen_for_the_user(project, agent):
    answer = project.cli("init", f"--agent={agent}", "--no-ci", "--json").json
    config = json.loads((project.root / "tooltrace.config.json").read_text())
    assert (config.keys(), config["model"]) == ({"model", "base_url", "api_key_env"}, "your-model")
    assert (answer["first_run"], answer["notes"]) == (None, ["nothing was run: set model in tooltrace.config.json"])


def test_a_project_with_its_own_tasks_can_do_without_the_examples(project):
    run = project.cli("init", "--no-examples", '--agent-config={"api_key_env": "MODEL_KEY"}', "--json")
    written = ["tooltrace.config.json", "tooltrace-requirements.txt", ".github/workflows/tooltrace.yml"]
    assert (run.code, run.json["written"], run.json["first_run"]) == (0, written, None), run
    assert "secrets.MODEL_KEY" in (project.root / written[-1]).read_text()
