"""A real model behind llama-server. Opt in with --heavy; `docs/contributing.md` has the set-up.

A small model fails most tasks, so these check the protocol and the record, not that it succeeds.
"""

import csv
import json
import os
import shlex
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.projects import wait_until
from tests.trial.capture.support import KEYS, write_shop
from tooltrace_pytest.api.traces import recorded_calls

pytestmark = pytest.mark.heavy

PACKS = Path(__file__).parents[2] / "packs"
STARTERS = ["file-editing/fix-config-typo", "json-csv-transform/users-to-csv", "data-analysis/summarize-numbers"]
PATIENT = {"timeout_seconds": 3000, "max_steps": 3}
ONE_STEP = {
    "objective": "Write the text hello to the file greeting.txt.",
    "allowed_tools": ["write_file"],
    "assertions": [{"type": "file_contains", "params": {"path": "greeting.txt", "text": "hello"}}],
}


@pytest.fixture(scope="module")
def server_url():
    command = os.environ.get("TOOLTRACE_TEST_LLAMA_SERVER")
    if not command:
        pytest.fail("set TOOLTRACE_TEST_LLAMA_SERVER to the command that starts llama-server with a model")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*shlex.split(command), "--host", "127.0.0.1", "--port", str(port), "--offline", "--no-webui"]

    def is_ready():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready, seconds=300)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def sweep(project, agent, base_url, **more):
    config = {"base_url": base_url, "model": "local", "temperature": 0, "max_tokens": 160, "timeout_seconds": 1500}
    config |= {"api_key_env": None, **more}
    options = [f"--tooltrace-agent={agent}", f"--tooltrace-agent-config={json.dumps(config)}"]
    process = project.start("pytest", "-m", "tooltrace", "--tooltrace-concurrency=1", *options)
    print(*process.communicate())
    for bundle in project.bundles():
        assert bundle.result.outcome in ("passed", "failed")
        assert bundle.result.usage.tokens.total_tokens > 0
    return {bundle.result.task_id: recorded_calls(bundle.events) for bundle in project.bundles()}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("agent", ["openai_compat", "openai_responses", "anthropic"])
def test_each_adapter_completes_a_trial_with_a_call(project, server_url, agent, stream):
    project.task("demo/one-step", **ONE_STEP, **PATIENT)
    first, *_ = sweep(project, agent, f"{server_url}/v1", stream=stream)["demo/one-step"]
    assert (first.tool, first.status) == ("write_file", "ok")
    (result,) = project.results()
    assert result.usage.model_calls >= 2  # The server took the call and its result back.
    assert result.usage.retries <= 1


def test_starter_tasks(project, server_url):
    project.task("demo/one-step", **ONE_STEP, **PATIENT)
    for task_id in STARTERS:
        task = yaml.safe_load((PACKS / f"{task_id}.yaml").read_text())
        project.write(f"packs/{task_id}.yaml", yaml.safe_dump({**task, **PATIENT}))
    calls = sweep(project, "openai_compat", f"{server_url}/v1")
    assert len(calls) == 4
    assert sum(bool(each) for each in calls.values()) >= 3
    assert (calls["demo/one-step"][0].tool, calls["demo/one-step"][0].status) == ("write_file", "ok")


CAPITALS = dict(
    each.split(":")
    for each in [
        "France:Paris",
        "Norway:Oslo",
        "Japan:Tokyo",
        "Italy:Rome",
        "Australia:Canberra",
        "Turkey:Ankara",
        "Nigeria:Abuja",
        "Myanmar:Naypyidaw",
        "Tanzania:Dodoma",
        "Bhutan:Thimphu",
        "Belize:Belmopan",
        "Morocco:Rabat",
        "Egypt:Cairo",
        "Palau:Ngerulmud",
        "Suriname:Paramaribo",
        "Eritrea:Asmara",
        "Vanuatu:Vila",
        "Kiribati:Tarawa",
        "Malawi:Lilongwe",
        "Peru:Lima",
    ]
)
JUDGED = """\
cases: capitals.csv
objective: What is the capital of <<= case.id >>?
timeout_seconds: 3000
assertions:
  - judge: {criterion: The text names <<= case.city >> as the capital., sees: answer}
"""
# The smallest models keep to no format unless the server holds them to it.
SENTENCE = 'root ::= [A-Z] [^\\n.]{5,70} "."'


def test_it_judges_its_own_answers_and_is_measured(project, server_url):
    """The labels are derived: an answer is good if it holds the capital's name."""
    project.patience = 3000
    project.write("packs/geo/capitals.csv", "\n".join(["id,city", *map(",".join, CAPITALS.items())]))
    project.write("packs/geo/capital.yaml", JUDGED)
    config = {"base_url": f"{server_url}/v1", "model": "local", "temperature": 0, "max_tokens": 160}
    agent = json.dumps({**config, "extra_body": {"grammar": SENTENCE}})
    judge = json.dumps({**config, "extra_body": {"grammar": SENTENCE + ' "\\nVERDICT: " ("PASS" | "FAIL")'}})
    flags = ["--tooltrace-agent=openai_compat", f"--tooltrace-agent-config={agent}", f"--tooltrace-judge-model={judge}"]
    print(project.sweep(*flags, "--tooltrace-concurrency=1", "--tb=no").out)
    assert project.cli("calibrate").code == 0
    with (project.root / "labels.csv").open(encoding="utf-8-sig") as file:
        good = {row["id"]: row["criteria"].split()[3] in row["text"] for row in csv.DictReader(file)}
    project.write("labels.csv", "\n".join(["id,label", *(f"{name},{label}" for name, label in good.items())]))
    print(project.cli("calibrate").out)
    answer = project.cli("calibrate", "--json").json
    agreed = sum(bundle.result.success == good[bundle.path.stem] for bundle in project.bundles())
    assert (answer["labelled"], answer["judge"]["agreement"]["count"]) == (len(CAPITALS), agreed)
    assert answer["corrected"]["rate"] == pytest.approx(sum(good.values()) / len(good))


UNEDITED = """
import json, pytest
from anthropic import Anthropic
from openai import OpenAI

openai, anthropic = OpenAI(), Anthropic()
HELLO = {"model": "local", "max_tokens": 12, "messages": [{"role": "user", "content": "Say hello."}]}

def with_chat(stream):
    if not stream:
        return (reply := openai.chat.completions.create(**HELLO)).choices[0].message.content, reply.usage.total_tokens
    chunks = list(openai.chat.completions.create(**HELLO, stream=True))
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), None

def with_responses(stream):
    reply = openai.responses.create(model="local", input="Say hello.", max_output_tokens=12, stream=stream)
    reply = list(reply)[-1].response if stream else reply
    return reply.output_text, reply.usage.total_tokens

def with_messages(stream):
    if stream:
        with anthropic.messages.stream(**HELLO) as events:
            reply = events.get_final_message()
    else:
        reply = anthropic.messages.create(**HELLO)
    usage = reply.usage
    return reply.content[0].text, usage.input_tokens + (usage.cache_read_input_tokens or 0) + usage.output_tokens

@pytest.mark.tooltrace
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [with_chat, with_responses, with_messages])
def test_hello(trial, ask, stream):
    text, tokens = ask(stream)
    assert [turn.text for turn in trial.live.recorder.turns] == [text]
    assert 0 < trial.usage.tokens.total_tokens == (tokens or trial.usage.tokens.total_tokens)

ORDER = {"type": "object", "properties": {"order": {"enum": ["A7", "B2"]}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": ORDER}}]

@pytest.mark.tooltrace
@pytest.mark.parametrize("stream", [False, True])
def test_hello_with_a_call(trial, stream):
    messages = [{"role": "user", "content": "Call get_order for order A7. Start your reply with <tool_call>."}]
    asked = {"model": "local", "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 100}
    asked |= {"tool_choice": "required", "parallel_tool_calls": False}  # The smallest models must be made to.
    if stream:
        with openai.chat.completions.stream(**asked) as events:
            reply = events.get_final_completion().choices[0].message
    else:
        reply = openai.chat.completions.create(**asked).choices[0].message
    (call,) = reply.tool_calls
    messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": "paid"}]
    openai.chat.completions.create(model="local", messages=messages, max_tokens=5)
    seen = [(each.tool, each.args, each.output) for each in trial.calls]
    assert seen == [("get_order", json.loads(call.function.arguments), "paid")]
"""


def test_an_unedited_agent_is_captured_and_replayed(project, server_url):
    write_shop(project)
    project.write("test_hello.py", UNEDITED)
    project.write(
        "test_shop.py",
        """
        import pytest, on_openai

        @pytest.mark.tooltrace(max_steps=2)
        def test_shop(trial):
            on_openai.ask("Look order A7 up.", stream=True)
            assert trial.usage.tokens.total_tokens > 0
        """,
    )
    project.patience = 3000
    project.env |= {"OPENAI_BASE_URL": f"{server_url}/v1", "ANTHROPIC_BASE_URL": server_url}
    run = project.sweep("--tooltrace-record", env=project.env | dict.fromkeys(KEYS, "none"))
    recorded = {each.task_id: (each.outcome, each.usage.tokens, each.tool_calls) for each in project.results()}
    assert [outcome for name, (outcome, *_) in recorded.items() if "hello" in name] == ["passed"] * 8, run
    assert all(outcome != "errored" and tokens.total_tokens for outcome, tokens, _ in recorded.values()), run
    project.sweep("--tooltrace-replay")
    again = [each for each in project.results() if each.replay_of]
    assert {each.task_id: (each.outcome, each.usage.tokens, each.tool_calls) for each in again} == recorded
    print(recorded)
