"""The `subprocess` agent."""

import json
import socket

import pytest

from tests.builtin.sandboxes.conftest import every_sandbox, isolating
from tests.models.support import FINISH, WRITE, make_task
from tests.scripted_server import ScriptedServer, error
from tooltrace_pytest import AgentError
from tooltrace_pytest.builtin.programs.streaming import StreamingAgent
from tooltrace_pytest.builtin.programs.subprocess_agent import MAX_OUTPUT, SubprocessAgent
from tooltrace_pytest.testing.sandboxes import alive, unique_sleep

SOLVE = "cp notes.txt answer.txt"
NO_WRITES = {"assertions": [{"type": "tools_used", "params": {"forbidden": ["write_file"]}}]}
KEY = "made-up-key-of-the-provider"
# Asks the model, and passes its calls to the task's tools.
RELAY = """
import json, os, sys, urllib.request

def post(url, **body):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))

history = [{"role": "user", "content": json.dumps([os.getcwd(), os.environ["OPENAI_API_KEY"], os.getenv("REAL_KEY")])}]
while True:
    reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", messages=history, tools=[{}])
    history.append(message := reply["choices"][0]["message"])
    for call in message.get("tool_calls") or sys.exit(print(message["content"])):
        params = {"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
        result = post(os.environ["TOOLTRACE_MCP_URL"], jsonrpc="2.0", id=1, method="tools/call", params=params)
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result["result"]["content"]})
"""


def relaying(server, **model):
    model = {"base_url": server.url, "backoff_seconds": 0.001, **model}
    return {"command": 'python3 -S -c "$RELAY"', "env": {"RELAY": RELAY}, "mcp": True, "model": model}


def test_one_step_and_no_calls(launch):
    result = launch(f"{SOLVE}; cat; echo copied").result
    assert (result.outcome, result.final_output, result.steps, result.tool_calls) == ("passed", "copied\n", 1, 0)
    assert (result.finish_state, result.usage.tokens, result.anomalies) == (None, None, ["untraced"])
    assert result.isolation.agent_sandboxed is False


def test_a_failing_program_is_still_scored(launch):
    result = launch(f"{SOLVE}; echo oops >&2; exit 3").result
    assert (result.outcome, result.finish_reason, result.finish_detail) == ("failed", "error", "exit code 3: oops")
    assert result.score.total == 1


@pytest.mark.parametrize("state", ["done", "gave_up", "blocked"])
def test_the_last_line_can_say_how_it_finished(launch, state):
    task = {"assertions": [{"type": "finished_as", "params": {"state": "blocked"}}]}
    result = launch(f"""echo Why.; echo '{{"type": "finish", "state": "{state}"}}'""", task).result
    assert (result.finish_state, result.final_output, result.success) == (state, "Why.", state == "blocked")


def test_the_end_of_a_flood_is_kept(launch):
    played = launch("yes 'a line of the flood' | head -n 200000; printf 'the end \\377'")
    (ended,) = played.payloads("program_exit")
    assert ended["stdout"].endswith("flood\nthe end \ufffd")
    assert (MAX_OUTPUT - 20 < len(ended["stdout"]) <= MAX_OUTPUT, ended["stdout_bytes"]) == (True, 4_000_009)


def test_a_line_without_end_is_cut(launch):
    (ended,) = launch("head -c 40000000 /dev/zero; echo; echo last").payloads("program_exit")
    assert (ended["stdout"][-5:], len(ended["stdout"]) <= MAX_OUTPUT, ended["stdout_bytes"]) == ("last\n", True, None)


@every_sandbox
def test_jobs_that_it_leaves_behind_are_ended(launch, kind):
    sleep = unique_sleep()
    result = launch(f"setsid {sleep} & {SOLVE}; printf bye", {"sandbox": kind, "timeout_seconds": 30}).result
    assert (result.finish_reason, result.final_output, alive(sleep)) == ("finished", "bye", [])


@pytest.mark.parametrize(("task", "config", "reason"), [(0.3, None, "timeout"), (30, 0.3, "error")])
def test_either_time_limit_ends_it(launch, task, config, reason):
    sleep = unique_sleep()
    result = launch(f"{sleep}; {SOLVE}", {"timeout_seconds": task}, timeout_seconds=config).result
    assert (result.outcome, result.finish_reason, alive(sleep)) == ("failed", reason, [])


@isolating
def test_only_what_is_named_is_passed_in(launch, kind, tmp_path, monkeypatch):
    for name in ("named", "other"):
        (tmp_path / name).write_text(f"{name} file\n")
        monkeypatch.setenv(name.upper(), name)
    monkeypatch.setenv("FOLDER", str(tmp_path))
    command = f"echo $NAMED-$OTHER-$SET; cat {tmp_path}/named {tmp_path}/other; echo x > {tmp_path}/named || true"
    result = launch(command, {"sandbox": kind}, pass_env=["NAMED"], env={"SET": 1}, paths=["$FOLDER/named"]).result
    assert (result.final_output, result.isolation.agent_sandboxed) == ("named--1\nnamed file\n", True)
    assert (tmp_path / "named").read_text() == "named file\n"


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"], indirect=True)
def test_a_named_script_runs_and_what_it_cannot_import_gets_the_fix(launch, kind, tmp_path):
    (tmp_path / "helper.py").write_text("")
    (script := tmp_path / "my agent.py").write_text("print('ran')")
    command = f'python3 "{script}" {{objective}}'
    assert launch(command, {"sandbox": kind}).result.final_output == "ran\n"
    script.write_text("import helper")
    assert "those in 'paths'" in launch(command, {"sandbox": kind}).result.finish_detail


@isolating
def test_both_bridges_are_reached_with_no_network_and_no_key(launch, kind, monkeypatch):
    monkeypatch.setenv("REAL_KEY", KEY)
    task = {"sandbox": kind, "metadata": {"env_allowlist": ["REAL_KEY"]}}
    with ScriptedServer([WRITE, FINISH]) as server:
        config = relaying(server, api_key_env="REAL_KEY")
        probe = f"import socket; socket.create_connection(('127.0.0.1', {server.port}))"
        played = launch(f'python3 -S -c "{probe}" && exit 9; ' + config.pop("command"), task, **config)
    result = played.result
    assert (result.outcome, result.final_output, result.anomalies) == ("passed", "Done.\n", []), result.finish_detail
    assert (result.tool_calls, result.steps, result.usage.tokens.total_tokens) == (1, 2, 240)
    assert (server.headers[0]["Authorization"], KEY in json.dumps(server.requests)) == (f"Bearer {KEY}", False)


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"], indirect=True)
def test_the_network_can_be_granted(launch, kind):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f'python3 -S -c "import socket; socket.create_connection({server.getsockname()})"'
        result = launch(command, {"sandbox": kind}, network=True).result
    assert (result.finish_reason, "network" in result.isolation.not_covered) == ("finished", True)


def test_an_outage_is_not_the_programs_failure(launch):
    with ScriptedServer([error(503)]) as server:
        result = launch(**relaying(server, max_retries=1)).result
    assert (result.outcome, result.fault.party) == ("errored", "provider")


def test_without_a_trace_assertions_on_calls_are_skipped(launch):
    with pytest.raises(pytest.skip.Exception, match="calls cannot be seen"):
        launch(SOLVE, NO_WRITES)


@pytest.mark.parametrize(
    ("edit", "outcome"),
    [
        pytest.param(lambda config: {}, "passed", id="offered tools, and called none"),
        pytest.param(lambda config: {"command": "true"}, "errored", id="never asked the model"),
        pytest.param(lambda config: {"command": "true", "model": None}, "errored", id="never used MCP"),
        pytest.param(lambda config: {"command": f"{SOLVE}; {config['command']}"}, "errored", id="acted by itself"),
        pytest.param(lambda config: {"env": {"RELAY": RELAY.replace(", tools=[{}]", "")}}, "errored", id="no tools"),
    ],
)
def test_an_empty_trace_counts_only_if_calls_would_have_been_seen(launch, edit, outcome):
    with ScriptedServer([FINISH]) as server:
        config = relaying(server)
        result = launch(**config | edit(config), task=NO_WRITES).result
    assert (result.outcome, "untraced" in result.anomalies) == (outcome, outcome == "errored")


def message_at(step):
    return {"metadata": {"user_actions": [{"at_step": step, "kind": "message", "message": "Stop."}]}}


@pytest.mark.parametrize(
    ("task", "reason", "remedy"),
    [
        ({"objective": "x" * 200_000}, "cannot hold", {"command": "true"}),
        (message_at(1), "only {prompt}", {"command": "echo {prompt}"}),
        (message_at(2), "only with 'mcp'", {"mcp": True}),
        ({"metadata": {"checkpoints": [{"at_step": 2, "approve": False}]}}, "between steps", {"mcp": True}),
    ],
)
def test_a_task_that_it_could_not_be_given_is_skipped(task, reason, remedy):
    config = {"command": "echo {objective}"}
    assert reason in SubprocessAgent(config).skip_reason(make_task(**task))
    assert SubprocessAgent(config | remedy).skip_reason(make_task(**task)) is None


def test_attachments_are_files(launch):
    attachment = {"path": "day.pdf", "media_type": "application/pdf", "content_base64": "VHVlc2RheQ=="}
    assert launch("cp day.pdf answer.txt", {"attachments": [attachment]}).result.success


@pytest.mark.parametrize("agent", [SubprocessAgent, StreamingAgent])
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"command": ["a"]}, "'command' should be a valid string"),
        ({"command": "a\0"}, "'command'"),
        ({"path": []}, "did you mean 'paths'"),
        ({"env": {"A=B": ""}}, "'env"),
        ({"pass_env": ["NOT_SET_ANYWHERE"]}, "NOT_SET_ANYWHERE, named by 'pass_env', is unset"),
        ({"paths": ["/no/such/folder"]}, "does not exist"),
        ({"model": {}}, "'base_url' is required"),
        ({"model": {"agent": "anthropic", "model": "m", "api_key_env": "NOT_SET_ANYWHERE"}}, "unset or empty"),
        ({"model": {"agent": "anthropic"}, "pass_env": ["ANTHROPIC_API_KEY"]}, "out of 'pass_env'"),
    ],
)
def test_a_wrong_config_is_refused_before_any_trial(agent, config, message):
    with pytest.raises(AgentError, match=message):
        agent({"command": "true", **config}).check_ready()


@pytest.mark.parametrize("agent", ["subprocess", "streaming"])
def test_a_program_that_cannot_be_found_stops_the_sweep(launch, agent):
    with pytest.raises(AgentError, match=r"no-such-program.*'paths'"):
        launch("no-such-program", agent=agent)
