"""The `streaming` agent."""

import json
import textwrap

import pytest

from tests.builtin.programs.test_real_agents import EXAMPLES
from tests.builtin.programs.test_subprocess import NO_WRITES
from tests.builtin.sandboxes.conftest import every_sandbox
from tooltrace_pytest.testing.sandboxes import alive, unique_sleep

PRELUDE = """
import json, os, sys
def say(**message): print(json.dumps(message), flush=True)
def hear(): return json.loads(input())
def ask(tool, **args):
    say(type="tool_request", tool=tool, args=args)
    return hear()
task = hear()
"""


@pytest.fixture
def talk(launch, tmp_path, monkeypatch):
    def talk(code, **task):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "my agent.py").write_text(PRELUDE + textwrap.dedent(code))
        return launch("python3 -S 'my agent.py'", task, "streaming")

    return talk


@every_sandbox
def test_the_manuals_example(launch, kind, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    result = launch("python3 streaming_agent.py", {"sandbox": kind}, "streaming").result
    assert (result.outcome, result.finish_state, result.steps, result.tool_calls) == ("passed", "done", 3, 2)


def test_the_protocol(talk, tmp_path):
    messages = [{"at_step": step, "kind": "message", "message": f"Note {step}."} for step in (1, 3)]
    played = talk(
        """
        print("a log line\\n\\n[1]\\n{}\\n" + json.dumps({"type": "other"}))
        say(type="usage", prompt_tokens=10, completion_tokens=2, model_time_ms=1.5)
        ask("read_file", path="notes.txt")
        say(type="agent_message", message="Thinking.")
        hear()
        say(type="usage", prompt_tokens=20, completion_tokens=3, model_time_ms=2)
        last = ask("shell", command="true")
        say(type="finish", message="Bye.", output=[os.getcwd(), last, {**task, "tools": len(task["tools"])}])
        """,
        metadata={"user_actions": messages},
    )
    result, usage = played.result, played.result.usage
    folder, last, task = json.loads(played.payloads("agent_message")[-1]["whole_message"])
    heard = ["[user] Note 1.", "[read_file] The meeting is on Tuesday.", "[user] Note 3."]
    assert last == {
        "type": "observation",
        "step": 4,
        "observations": [*heard, "[shell] ERROR: tool not allowed: shell"],
    }
    assert task.pop("prompt").endswith("notes.txt\n\n[user] Note 1.")
    assert task == {
        "type": "task",
        "task_id": "models/copy-the-day",
        "objective": "Write the day of the meeting to answer.txt.",
        "description": "",
        "allowed_tools": ["read_file", "write_file"],
        "workspace_files": ["notes.txt"],
        "max_steps": 25,
        "tools": 2,
    }
    assert (folder, result.steps, usage.tokens.total_tokens, usage.model_time_ms) == (str(tmp_path), 4, 35, 3.5)


def test_requests_that_cannot_be_read_are_invalid_calls(talk):
    played = talk("""
        for line in ['{"type": "tool_request"}', '{"type": "tool_request", "tool": "read_file", "args": [1]}',
                     '{"type": "tool_request", "tool": "wipe", "args": {']:
            print(line, flush=True)
            hear()
        sys.stdout.write('\\ufeff{"type": "finish", "state": "gave_up"}\\r\\n')
    """)
    assert (played.result.invalid_tool_calls, played.result.finish_state) == (3, "gave_up")


@pytest.mark.parametrize(
    ("code", "task", "reason", "detail"),
    [
        ("sys.exit('broken')", {}, "error", "without a finish message; exit code 1: broken"),
        ("say(type='finish', state='bored')", {}, "error", "not as one of done"),
        ("print('x' * 17 * 2**20)", {}, "error", "a line of over"),
        ("while True: say(type='usage')", {}, "error", "more than 10,000 times"),
        ("while True: ask('read_file', path='notes.txt')", {"max_steps": 3}, "max_steps", "all 3"),
        (
            "while True: say(type='usage', prompt_tokens=9, completion_tokens=1)",
            {"max_tokens": 25},
            "token_limit",
            "30",
        ),
        ("while True: print('chatter')", {"timeout_seconds": 0.5}, "timeout", "0.5"),
    ],
)
def test_bad_endings_are_the_agents(talk, code, task, reason, detail):
    result = talk(code, **task).result
    assert (result.outcome, result.finish_reason) == ("failed", reason)
    assert detail in result.finish_detail


def test_a_program_that_lingers_is_ended(talk):
    sleep = unique_sleep()
    result = talk(f"os.system('{sleep} &'); say(type='finish'); os.system('{sleep}')").result
    assert (result.finish_reason, alive(sleep)) == ("finished", [])


def test_a_message_goes_to_the_user(talk):
    code = "say(type='agent_message', message='Which day?'); say(type='finish', output=hear()['observations'])"
    result = talk(code, user={"replies": ["Tuesday."]}).result
    assert (result.final_output, result.steps) == ('["[user] Tuesday."]', 2)


@pytest.mark.parametrize(
    ("code", "outcome"), [("", "passed"), ("open(os.environ['TOOLTRACE_WORKSPACE'] + '/x', 'w')", "errored")]
)
def test_work_done_behind_the_protocol_is_no_proof_of_restraint(talk, code, outcome):
    assert talk(f"{code}\nsay(type='finish')", **NO_WRITES).result.outcome == outcome
