"""Canned tools, an MCP server's tools, and the assertions on answers and state."""

import sys
import textwrap
from importlib.util import find_spec

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer
from tests.trial.support import check, payloads, story, task_allowing
from tooltrace_pytest import PluginError, mcp_tools
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.states import value_at
from tooltrace_pytest.trial.tools.canned import _filled, _keys, _put

ORDERS = {
    "state": {"orders": {"a.1": {"status": "paid"}, "7": {"status": "paid"}}},
    "tools": [
        {
            "name": "refund",
            "parameters": {"properties": {"id": {}, "cents": {"type": "integer", "default": 5}}, "required": ["id"]},
            "replies": [
                {"when": {"id": "flaky"}, "times": 1, "error": "try {id} again"},
                {
                    "when_state": {"orders.{id}.status": "paid"},
                    "set_state": {"orders.{id}.status": "refunded"},
                    "append_state": {"log": "{cents}"},
                    "output": {"cents": "{cents}", "note": "order {id}"},
                },
            ],
        },
        {"name": "look", "replies": [{"output_state": "orders.{id}"}, {"error": "no such order"}]},
    ],
}


def saying(*calls):
    return lambda trial: "\n".join(str(trial.call(tool, **args)) for tool, args in calls)


def test_canned_replies_read_and_change_a_state_that_is_fresh_each_time(run_tooltrace):
    assertions = [
        check("state_equals", path="log", equals=[5, 9]),
        check("state_equals", path="orders.7.status", equals="refunded"),
        check("state_equals", path="orders.8", equals=None),
        check("tool_returns", tool="look", args={"id": "a.1"}, path="status", equals="refunded"),
    ]
    task = task_allowing("refund", "look", assertions=assertions, **ORDERS)
    refunds = [{"id": "flaky"}, {"id": "flaky"}, {"id": "a.1"}, {"id": "a.1"}, {"id": 7, "cents": 9}, {}]
    for _ in range(2):
        result, events, _ = run_tooltrace(task, saying(*(("refund", each) for each in refunds), ("look", {"id": 8})))
        assert result.final_output.splitlines() == [
            "ERROR: try flaky again",
            "ERROR: nothing matches these arguments",
            '{"cents":5,"note":"order a.1"}',
            "ERROR: nothing matches these arguments",
            '{"cents":9,"note":"order 7"}',
            "ERROR: invalid arguments: $: 'id' is a required property",
            "ERROR: no such order",
        ]
        assert (result.outcome, result.tool_calls) == ("passed", 7)
        assert payloads(events, "final_state")[0]["state"].keys() == {"orders", "log"}
    assert list(run_tooltrace(task, saying())[0].score.components.values()) == [0, 0, 1, 0]


@given(st.text(), st.text() | st.just("{key}"))
def test_an_argument_is_data_whatever_it_holds(key, value):
    state, args = {}, {"key": key, "value": value}
    _put(state, _keys("notes.{key}", args), _filled(["{value}", "<{value}>"], args))
    assert value_at(state, ["notes", key]) == [value, f"<{value}>"]


def test_digits_find_a_position_or_a_key_that_is_a_number():
    state = {"rows": [{7: {"n": 0}}]}
    _put(state, ["rows", "0", "7", "n"], 1)
    assert state == {"rows": [{7: {"n": 1}}]}


@pytest.mark.parametrize(
    ("assertion", "passes", "fails"),
    [
        (check("answer_contains", all_of=["4", "2"]), "4 and 2", "4"),
        (check("answer_contains", text="paid", none_of=["not"], ignore_case=True), "PAID", "NOT paid"),
        (check("answer_contains", text="a\nb"), "a\r\nb", None),
        (check("answer_equals", expected="a b"), " a\nb\n", "A b"),
        (check("answer_equals", expected="none", ignore_case=True), "None", None),
    ],
)
def test_checking_the_answer(run_tooltrace, assertion, passes, fails):
    task = task_allowing("finish", assertions=[assertion])
    assert run_tooltrace(task, lambda trial: passes)[0].outcome == "passed"
    assert run_tooltrace(task, lambda trial: fails)[0].outcome == "failed"


def test_a_reference_solution_has_an_answer(run_tooltrace):
    metadata = {"scripted_script": [], "scripted_answer": "42"}
    task = task_allowing("finish", assertions=[check("answer_equals", expected="42")], metadata=metadata)
    assert [run_tooltrace(task, agent_config=each)[0].success for each in ({}, {"script": []})] == [True, False]


@pytest.mark.parametrize(
    ("agent", "state", "outcome"),
    [
        (lambda trial: trial.finish("blocked", "No."), "blocked", "passed"),
        (lambda trial: [trial.call("finish", state="gave_up") for _ in range(2)], "gave_up", "passed"),
        (lambda trial: trial.finish("done"), "done", "failed"),
        (lambda trial: trial.finish("stuck"), None, "failed"),
        (lambda trial: "blocked", None, "failed"),
    ],
)
def test_how_the_agent_finished(run_tooltrace, agent, state, outcome):
    task = task_allowing("finish", max_steps=1, assertions=[check("finished_as", state=["blocked", "gave_up"])])
    result, _, _ = run_tooltrace(task, agent)
    assert (result.finish_state, result.outcome) == (state, outcome)


def test_asking_a_tool_that_does_not_exist_is_no_failure_of_the_agent(run_tooltrace):
    task = task_allowing("finish", assertions=[check("tool_returns", tool="calculating", equals=1)])
    result, _, _ = run_tooltrace(task, saying())
    assert (result.outcome, "did you mean 'calculator'" in result.failure_detail) == ("errored", True)


SERVER = '''
    import os, pathlib, sys
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server, notes = MCPServer("notes"), []

    @server.tool()
    def add(text: str) -> int:
        """Keep a note."""
        if not text:
            raise ToolError("a note needs text")
        notes.append(text)
        pathlib.Path(sys.argv[1], "notes.txt").write_text(text)
        return os.getpid()

    @server.tool()
    def every() -> list[str]:
        return notes

    @server.tool()
    def variables() -> str:
        return " ".join(name for name in os.environ if name.startswith("NOTES_"))

    @server.tool()
    def die() -> str:
        os._exit(1)

    server.run()
'''


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    (script := tmp_path_factory.mktemp("mcp") / "server.py").write_text(textwrap.dedent(SERVER))
    return mcp_tools([sys.executable, script, "{workspace}"], pass_env=["NOTES_WANTED"], prefix="notes_")


def test_each_trial_has_an_mcp_server_of_its_own_until_it_is_scored(run_tooltrace, plug_in, notes, monkeypatch):
    plug_in(tools=lambda: notes)
    for name in ("NOTES_WANTED", "NOTES_OTHER"):
        monkeypatch.setenv(name, "1")
    assertions = [
        check("tool_returns", tool="notes_every", equals=["milk"]),
        check("file_contains", path="notes.txt", text="milk"),
    ]
    task = task_allowing("notes_add", "notes_variables", "shell", assertions=assertions)
    adding = [("notes_add", {"text": each}) for each in ("milk", "", 1)]
    for _ in range(2):
        result, events, _ = run_tooltrace(
            task, saying(*adding, ("notes_variables", {}), ("shell", {"command": "true"}))
        )
        assert result.outcome == "passed", result.failure_detail
        process, refused, invalid, variables = result.final_output.splitlines()
        assert ("a note needs text" in refused, "invalid arguments" in invalid) == (True, True)
        assert (variables, len(story(events)), psutil.pid_exists(int(process))) == ("NOTES_WANTED", 5, False)


def test_a_server_that_dies_leaves_the_trial_unmeasured(run_tooltrace, plug_in, notes):
    plug_in(tools=lambda: notes)
    result, _, _ = run_tooltrace(task_allowing("notes_die"), saying(("notes_die", {})))
    assert (result.outcome, result.fault.party) == ("errored", "plugin")


def test_a_server_that_cannot_start_says_why(project):
    with pytest.raises(UsageError, match="as a list"):
        mcp_tools("python server.py")
    with pytest.raises(PluginError, match="No such file"):
        mcp_tools([project.root / "absent"])
    hook = "def pytest_tooltrace_tools():\n    return mcp_tools([sys.executable, '-c', 'import no_such_module'])"
    project.write("conftest.py", f"import sys\nfrom tooltrace_pytest import mcp_tools\n{hook}")
    project.tasks(2)
    finished = project.sweep()
    assert finished.code not in (0, 1, 3), finished
    assert ("No module named 'no_such_module'" in finished.text, "mcp_tools.py" in finished.text) == (True, False), (
        finished
    )


def test_a_plain_trial_loads_none_of_this(project):
    project.task()
    project.write("conftest.py", "import sys\ndef pytest_unconfigure():\n    print(*sys.modules)")
    with ScriptedServer(SOLVING_MODEL) as server:
        loaded = {
            name.removeprefix("tooltrace_pytest.") for name in project.sweep(*model(server), cold=True).out.split()
        }
    ours = [f"trial.tools.{name}" for name in ("for_frameworks", "canned", "traced")]
    ours += ["trial.grading.judges", *(f"trial.{name}" for name in ("tapes.tape", "helper_models", "simulated_user"))]
    assert all(find_spec(f"tooltrace_pytest.{name}") for name in ours)
    needed = "trial.tools.dispatch"
    assert loaded & {*ours, "mcp", "pydantic_monty", "jsonschema", needed} == {needed}
