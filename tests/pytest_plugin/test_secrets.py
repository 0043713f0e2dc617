"""Every secret here is made up."""

import base64
import gzip
import json
import random
import re
import shutil
import string
from pathlib import Path

import pytest

from tests.projects import SOLVING_MODEL, model, task_data
from tests.scripted_server import ScriptedServer

RELEASE = Path(__file__).parents[1] / "samples/release-0.1.0"
CONFIG = {
    "openai_key": "plain-one-77",
    "db_pass": "tulipwood",
    "auth": ["ada", "marigold"],
    "dsn": "host=x password=" + "foxglove",
    "headers": {"Ocp-Apim-Subscription-Key": "0a1b2c3d4e5f60718293a4b5c6d7e8f9"},
}
IN_CONFIG = ["plain-one-77", "tulipwood", "marigold", "foxglove", "0a1b2c3d4e5f"]
VARIABLES = {
    "DB_PASSWORD": "correcthorse",
    "DB_PASS": "hunter2",
    "SERVICE_AUTH": "ada:swordfish",
    "SLACK_WEBHOOK_URL": "https://chat.test/services/quince",
}
AGENTS = f"""
import os
from tooltrace_pytest import Agent, traced

@traced
def look(text: str) -> str:
    return "found " + text

class Quiet(Agent):
    async def run(self, trial):
        await trial.acall("write_file", path="answer.txt", content="42")

class Telling(Agent):
    async def run(self, trial):
        told = " ".join([str(self.config.get("told")), *(os.environ.get(name, "") for name in {list(VARIABLES)})])
        print(look(told))
        trial.keep(b"request " + told.encode(), told) if trial.recall(b"request") is None else None
        await trial.acall("write_file", path="answer.txt", content=told)
        raise ValueError(told)
"""


@pytest.fixture
def project(project):
    project.write("own.py", AGENTS)
    project.task(allowed_tools=["write_file", "look"])
    return project


def given(agent, config):
    return f"--tooltrace-agent=own:{agent}", f"--tooltrace-agent-config={json.dumps(config)}"


def everything(project, *runs):
    """All that was printed or written, with what a page holds compressed."""
    files = [file for file in project.root.rglob("*") if file.is_file()]
    text = "\n".join([*(run.text for run in runs), *(file.read_text(errors="replace") for file in files)])
    packed = [gzip.decompress(base64.b64decode(each)).decode() for each in re.findall(r"H4sI[\w+/]+=*", text)]
    return "\n".join([text, *packed])


def test_a_config_leaves_no_secret_in_a_plan_bundle_or_baseline(project):
    runs = [project.sweep(*given("Quiet", {**CONFIG, "model": "small"})), project.cli("baseline", "--name", "main")]
    runs += [project.cli("verify", "tooltrace-results"), project.cli("redaction")]
    assert [run.code for run in runs] == [0, 0, 0, 0], runs
    assert [secret for secret in IN_CONFIG if secret in everything(project, *runs)] == []
    assert json.loads((project.root / "tooltrace-baselines/main.json").read_text())["config"]["model"] == "small"


def test_variables_that_an_agent_repeats_are_in_no_output(project):
    project.env |= VARIABLES
    run = project.sweep(*given("Telling", {}), "--tooltrace-record", "--tooltrace-report=report.html")
    text = everything(project, run)
    assert "ValueError: None [REDACTED]" in text, run
    assert [secret for secret in ("correcthorse", "hunter2", "swordfish", "quince") if secret in text] == []


@pytest.mark.parametrize("seed", range(2))
def test_secrets_in_random_places_reach_no_output(project, seed):
    chance, planted = random.Random(seed), []

    def word(length, letters=string.ascii_lowercase):
        return "".join(chance.choices(letters, k=length))

    def value(depth, is_plain):
        if depth and chance.random() < 0.5:
            inner = [value(depth - 1, is_plain) for _ in range(chance.randint(1, 3))]
            return chance.choice([inner, {word(7): each for each in inner}, {"headers": {f"X-{word(5)}": inner[0]}}])
        secret = word(chance.randint(7, 14)) if is_plain else word(20, string.ascii_letters + string.digits) + "7"
        planted.append(secret)
        places = ["{}", "run --with {} now", "https://ada:{}@a.test/v1", "https://a.test/{}/v1", "http://a.test?c={}"]
        key = chance.choice([word(6), "base_url", "login_env"])
        return {key: chance.choice(places).format(secret)}

    # Under a key that says nothing, a plain word can be kept from the config, but not told from others in a trace.
    config = {word(8): value(3, is_plain=True) for _ in range(30)}
    config["told"] = {word(8): value(3, is_plain=False) for _ in range(30)}
    reports = [f"--tooltrace-report=report.{kind}" for kind in ("html", "md", "json", "csv", "xml")]
    runs = [
        project.sweep(*given("Telling", config), "--tooltrace-record", *reports),
        project.cli("baseline", "--name", "main"),
        project.sweep(*given("Telling", {}), "--tooltrace-baseline=main"),
        project.cli("card", "--out", "card"),
    ]
    assert [run.code for run in runs[:2]] == [1, 0], runs
    text = everything(project, *runs)
    assert (len(planted) > 60, "ValueError: {" in text, "found {" in text) == (True, True, True)
    assert [secret for secret in planted if secret in text] == []


def as_of_the_first_release(project, config):
    shutil.copytree(RELEASE, project.root, dirs_exist_ok=True)
    (project.root / "packs/demo/answer.yaml").unlink()
    baseline = project.root / "tooltrace-baselines/main.json"
    baseline.write_text(json.dumps({**json.loads(baseline.read_text()), "config": config}))


OLD_SETTINGS = {
    **{key: value for key, value in CONFIG.items() if isinstance(value, str)},
    "auth": json.dumps(CONFIG["auth"]),
    "headers.Ocp-Apim-Subscription-Key": CONFIG["headers"]["Ocp-Apim-Subscription-Key"],
    "style": "terse",
    "tone": "warm",
}


def test_what_differs_from_an_older_baseline_is_named_and_its_secrets_are_not_shown(project):
    as_of_the_first_release(project, OLD_SETTINGS)
    config = {**CONFIG, "style": "terse", "tone": "cold", "openai_key": "plain-two-88"}
    del config["db_pass"]
    run = project.cli("benchmark", "--agent=own:Quiet", f"--agent-config={json.dumps(config)}", "--baseline=main")
    changed = [each["what"] for each in project.report()["gate"]["differences"] if each["what"].startswith("config.")]
    assert changed == ["config.db_pass", "config.openai_key", "config.tone"], run
    assert [secret for secret in IN_CONFIG if secret in run.text + json.dumps(project.report())] == []


def test_redaction_finds_what_the_first_release_stored(project):
    as_of_the_first_release(project, OLD_SETTINGS)
    run = project.cli("redaction", "--json")
    assert (run.code, run.json["secrets"]) == (9, {"secret in a config": 4, "password in a connection string": 1})
    assert run.json["files"][0]["config_keys"] == list(OLD_SETTINGS)
    assert [secret for secret in IN_CONFIG if secret in run.text] == []

    [plan] = project.root.glob("shard-0/plan-*.json")
    plan.write_text(plan.read_text().replace('"agent_config": {}', f'"agent_config": {json.dumps(CONFIG)}'))
    trace = next(project.root.glob("shard-0/*/trace.jsonl"))
    trace.write_text(trace.read_text().replace("Done.", " ".join(VARIABLES.values())))
    found = project.cli("redaction", "--bundles", "shard-0", "--json", env=project.env | VARIABLES).json
    assert {Path(each["file"]).name: sum(each["secrets"].values()) for each in found["files"]} == {
        plan.name: 5,
        "trace.jsonl": 5,  # SERVICE_AUTH whole, and its password.
    }


def test_a_resume_reads_a_withheld_config_from_its_file_and_asks_for_an_inline_one(project):
    file = project.write("agent.json", json.dumps({**CONFIG, "style": "terse"}))
    assert project.sweep("--tooltrace-agent=own:Quiet", "--tooltrace-agent-config=@agent.json").code == 0
    file.write_text(json.dumps({**CONFIG, "style": "terse", "db_pass": "rotated"}))
    shutil.rmtree(project.bundles()[0].path)
    assert project.sweep("--tooltrace-resume").code == 0
    assert project.cli("verify", "tooltrace-results").code == 0
    file.write_text(json.dumps({**CONFIG, "style": "chatty"}))
    assert "differs in style in agent.json" in project.sweep("--tooltrace-resume").err

    project.sweep(*given("Quiet", {"style": "terse"}))
    assert "did not store all of its agent_config (style)" in project.sweep("--tooltrace-resume").err
    assert project.sweep("--tooltrace-resume", given("Quiet", {"style": "terse"})[1]).code == 0
    project.sweep(*given("Quiet", {"style": "terse"}), "--tooltrace-public-keys=style")
    assert project.sweep("--tooltrace-resume").code == 0
    assert project.report()["config"]["agent_config"] == {"style": "terse"}


def test_a_tape_that_knew_fewer_secrets_still_replays(project):
    project.task()
    with ScriptedServer(SOLVING_MODEL) as server:
        assert project.sweep(*model(server, system_prompt="Say swordfish."), "--tooltrace-record").code == 0
    run = project.sweep("--tooltrace-replay", env=project.env | VARIABLES)
    assert run.code == 0, run


@pytest.mark.parametrize("how", ["--tooltrace-pack=theirs", "test_it.py"])
def test_an_installed_task_gets_only_the_variables_that_were_granted(project, how):
    script = [{"tool": "shell", "args": {"command": 'echo "42 [$ONE] [$TWO]" > answer.txt'}}]
    metadata = {"env_allowlist": ["ONE", "TWO"], "scripted_script": script}
    project.task(metadata=metadata)
    project.write("site/theirs/ask.yaml", json.dumps(task_data("theirs/ask", metadata=metadata)))
    hook = "from pathlib import Path\ndef pytest_tooltrace_packs():\n    return [Path(__file__).parent / 'site/theirs']"
    project.write("conftest.py", hook)
    project.write("test_it.py", "def test_it(run_tooltrace):\n    run_tooltrace('theirs/ask')")
    project.env |= {"ONE": "first", "TWO": "second"}
    run = project.sweep(how, "packs", "--tooltrace-allow-env=TWO", "--tooltrace-sandbox=local")
    written = {bundle.result.task_id: bundle.changes.files["answer.txt"].content for bundle in project.bundles()}
    assert written == {"demo/answer": "42 [first] [second]\n", "theirs/ask": "42 [] [second]\n"}, run
    assert "theirs/ask did not get ONE" in run.out
    assert project.cli("verify", "tooltrace-results", "--path", "site").code == 0


def test_so_does_a_task_from_a_folder_outside_the_project(project):
    script = [{"tool": "shell", "args": {"command": 'echo "42 [$ONE] [$TWO]" > answer.txt'}}]
    metadata = {"env_allowlist": ["ONE", "TWO"], "scripted_script": script}
    file = project.write("../theirs/ask.yaml", json.dumps(task_data("theirs/ask", metadata=metadata)))
    project.env |= {"ONE": "first", "TWO": "second"}
    run = project.cli("benchmark", "--path", file.parent.resolve(), "--allow-env=TWO", "--sandbox=local")
    assert [bundle.changes.files["answer.txt"].content for bundle in project.bundles()] == ["42 [] [second]\n"], run
    assert "theirs/ask did not get ONE" in run.text
