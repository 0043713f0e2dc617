"""The config file, the two commands, and the manual's own lines."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.components import require
from tests.extras.server.support import SWEEP_FOLDER, SWEEP_ID, Client, running
from tooltrace_pytest.api.errors import TaskError, ToolTraceError
from tooltrace_pytest.cli import main
from tooltrace_pytest.extras.server.config import read_config
from tooltrace_pytest.extras.server.server_commands import data_folder_lock
from tooltrace_pytest.extras.server.subprocesses import read_catalogue

DOCS = Path(__file__).parents[3] / "docs"
MANUAL = (DOCS / "server.md").read_text()
EXAMPLE = DOCS / "examples/server/tooltrace-server.toml"


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "tooltrace-server.toml"


def command(*arguments):
    return CliRunner().invoke(main, arguments)


def test_the_manuals_lines_work(config_file):
    require(shutil.which("curl"), "curl is not installed")
    assert EXAMPLE.read_text() in MANUAL
    shutil.copy(EXAMPLE, config_file)
    shutil.copytree(SWEEP_FOLDER, "tooltrace-results")
    token = command("server-admin", "--workspace=support").stdout.strip()
    config = read_config(None)
    with running(config, catalogue := read_catalogue(config), working=True) as server:
        admin = Client(server.port, token)
        env = {"TOOLTRACE_SERVER": f"http://127.0.0.1:{server.port}", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        env["TOOLTRACE_SERVER_TOKEN"] = admin.colleague("service_account").token
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        publish, run = re.findall(r"(?s)```sh\n(.*?)```", MANUAL)

        def shell(lines):
            return subprocess.run(["sh", "-ec", lines], env=env, check=True, stdout=subprocess.PIPE).stdout

        ended = admin.ended(json.loads(shell(run))["id"])
        assert (ended["status"], ended["error"]) == ("completed", None)
        [rate] = admin.get(f"sweeps/{ended['sweep_id']}")["rates"]
        assert (rate["agent"], rate["scripted"], rate["passed"]) == ("reference", True, 2 * len(catalogue["editing"]))
        shell(publish)
        assert admin.get(f"sweeps/{SWEEP_ID}")["label"] == "main"
        admin.ok("POST", f"approvals/{admin.listed('approvals')[0]['request_id']}/decide", {"approve": True})
        assert admin.send("GET", "baselines/main").body == Path("tooltrace-baselines/main.json").read_bytes()


def test_a_config_as_windows_saves_it_reads_the_same(config_file):
    config_file.write_text(EXAMPLE.read_text())
    clean = read_config(None)
    config_file.write_text(EXAMPLE.read_text(), "utf-8-sig", newline="\r\n")
    assert read_config(None) == clean
    assert (clean.agents["qwen"].provider, clean.agents["qwen"].model) == ("ollama", "qwen3")


def test_a_matrixs_nested_key_needs_no_quotes(config_file):
    config_file.write_text("[matrices.a.axes]\nextra_body.top_p = [0.5, 1]\n'extra_body.top_k' = [1, 2]")
    assert read_config(None).matrices["a"].flags == ["extra_body.top_p=0.5,1", "extra_body.top_k=1,2"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are UTF-8 in every locale")
def test_a_folder_that_the_locale_cannot_name_is_a_usage_error(project):
    project.write("tooltrace-server.toml", 'data = "donn\\u00e9es"')
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = project.cli("server-admin")
    assert (run.code, "data: this locale cannot name that folder" in run.err) == (2, True), run


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ndata = ", "not valid TOML: Invalid value"),
        ("config_version = 2\nnew = 1", "config_version 2 needs a newer tooltrace-pytest"),
        ("[agent.a]", "agent: unknown key"),
        ("[agents.a]", "agents.a.agent: Field required"),
        ("[agents.a]\nagent = 'ollama,openai_compat'", "agents.a.agent: takes one agent's name"),
        ("[packs.a]", "packs.a: give either `path`"),
        ("[agents.'a b']\nagent = 'x'", "takes 1 to 60 letters"),
        ("[matrices.a]\naxes = { api_key = ['hunter2'] }", "matrices.a: the matrix's api_key seems to name a secret"),
        ("[matrices.a]\naxes = { model = ['a', 'a'] }", "values 1 and 2 read the same"),
        ("[matrices.a]\naxes = { a.b = [1], 'a.b' = [2] }", "matrices.a.axes: a dotted key is given twice"),
        ("[packs.a]\npack = ''", "packs.a.pack: String should have at least 1 character"),
        ("[packs.a]\nproject = '~no-such-user/a'", "packs.a.project: not a usable path"),
        ('data = "a\\u0000"', "data: not a usable path"),
        ("[packs.a]\nproject = 'nowhere'", "there is no folder"),
        ("[webhooks.a]\nurl = 'file:///a'\nsecret_env = 'A'", "webhooks.a.url: URL scheme"),
        ("[webhooks.a]\nurl = 'http://127.0.0.1/'\nsecret_env = 'NOT_SET_HERE'", "NOT_SET_HERE, which is not set"),
        ("database_url_env = 'postgresql://me:hunter2@db/a'", "database_url_env: takes the name of an env"),
        ("database_url_env = 'OTHER_DATABASE'", "OTHER_DATABASE must hold a URL such as"),
        ("data = 'tooltrace-server.toml'", "a file is where a folder must be"),
    ],
)
def test_a_bad_config_is_a_usage_error_that_shows_no_password(config_file, monkeypatch, text, message):
    monkeypatch.setenv("OTHER_DATABASE", "mysql://me:hunter2@db/a")
    config_file.write_text(text)
    run = command("server", "--port=0")
    assert (run.exit_code, message in run.stderr, "hunter2" in run.stderr) == (2, True, False), run.stderr


def test_a_database_that_does_not_answer_is_named_without_its_password(config_file, monkeypatch):
    monkeypatch.setenv("DATABASE", f"postgresql://me:hunter2@/a?host={config_file.parent}")
    config_file.write_text("database_url_env = 'DATABASE'")
    run = command("server-admin")
    assert (run.exit_code, "cannot open the database" in run.stderr, "hunter2" in run.stderr) == (5, True, False)


def test_a_pack_that_does_not_load_stops_the_start(config_file):
    config_file.write_text("packs.gone.path = 'nowhere'")
    with pytest.raises(ToolTraceError, match=r"cannot offer the pack 'gone'.*nowhere") as raised:
        read_catalogue(read_config(None))
    assert raised.value.exit_code == TaskError.exit_code


def test_a_taken_port_or_data_folder_and_a_bad_name_are_refused(config_file):
    assert command("server-admin", "--workspace=a b").exit_code == 2
    assert "--host is empty" in command("server", "--host=").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on" in command("server", f"--port={taken.getsockname()[1]}").stderr
    with data_folder_lock(read_config(None)):
        assert "another server is using" in command("server", "--port=0").stderr


def test_a_second_server_does_not_migrate_the_firsts_database(config_file):
    with data_folder_lock(config := read_config(None)):
        assert command("server", "--port=0").exit_code == 2
    assert not (config.data / "server.db").exists()


def test_server_admin_says_what_it_made_and_refuses_a_name_in_another_case(config_file):
    first = command("server-admin", "--workspace=support").stderr
    assert f"made a new, empty database: {config_file.parent}/tooltrace-server/server.db" in first
    assert "there is no tooltrace-server.toml here" in first
    assert "made the new workspace support\n" in first
    again = command("server-admin", "--workspace=support").stderr
    assert ("made" in again, "replaced the token of admin" in again) == (False, True)
    assert "made the new workspace suport, beside support" in command("server-admin", "--workspace=suport").stderr
    for flags, reason in {
        "--workspace=Support": "one differs only in case: support",
        "--workspace=support --user=Admin": "one differs only in case: admin",
        "--workspace=a/b": "--workspace: takes 1 to 60 letters, digits",
    }.items():
        run = command("server-admin", *flags.split())
        assert (run.exit_code, run.stdout, reason in run.stderr) == (2, "", True), run.stderr
