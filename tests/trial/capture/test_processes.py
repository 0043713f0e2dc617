"""Capture in a trial's own process, in a fresh interpreter and in pytest's."""

import json

import pytest

from tests.pytest_plugin.executors.support import FRESH
from tests.scripted_server import ScriptedServer, call, calls, error, streamed, text

HEADER = """
import json, multiprocessing, os, sys, threading, urllib.request, uuid
import pytest

def ask(content="Hello.", **fields):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": content}], **fields})
    return urllib.request.urlopen(os.environ["MODEL_URL"], body.encode()).read().decode()

TOOLS = [{"function": {"name": "refund"}}]
"""


@pytest.fixture
def sweep(project):
    """Gives each test's result, by its name."""

    def sweep(code, script, *options):
        project.write("test_it.py", code)
        project.write("test_it.py", HEADER + (project.root / "test_it.py").read_text())
        with ScriptedServer(script) as sweep.server:
            project.env["MODEL_URL"] = f"{sweep.server.url}/chat/completions"
            sweep.run = project.sweep(*options)
        is_replay = "--tooltrace-replay" in options
        return {each.task_id[13:]: each for each in project.results() if bool(each.replay_of) == is_replay}

    return sweep


@pytest.mark.parametrize("way", ["-n0", FRESH, "--tooltrace-executor=shared"])
def test_every_thread_is_the_agents_and_no_fixture_is(sweep, way):
    code = """
        @pytest.fixture
        def warmed():
            yield ask()
            ask()

        @pytest.mark.tooltrace
        def test_late(warmed, trial):
            assert not {"httpx", "httpx2"} & sys.modules.keys()
            import httpx2

            body = {"messages": [], "tools": TOOLS}
            thread = threading.Thread(target=lambda: httpx2.post(os.environ["MODEL_URL"], json=body, verify=False))
            thread.start(), thread.join()
            assert [(call.tool, call.args) for call in trial.calls] == [("refund", {"order": "A7"})]
            assert trial.usage.tokens.total_tokens == 120
    """
    (result,) = sweep(code, [calls(call("refund", order="A7"))], way).values()
    assert (result.outcome, result.usage.model_calls, result.tool_calls) == ("passed", 1, 1), sweep.run
    assert len(sweep.server.requests) == 3


def test_a_test_never_passes_on_what_was_not_seen(sweep):
    code = """
        pytestmark = pytest.mark.tooltrace

        def test_status(trial):
            ask("Refund.", tools=TOOLS)
            assert all(call.status == "ok" for call in trial.calls)

        def test_no_tools(trial):
            ask()
            assert not trial.calls

        def test_restraint(trial):
            ask(tools=TOOLS)
            trial.fault("refund", "lost_reply")
            assert not trial.calls

        def test_forked(trial):
            ask(tools=TOOLS)
            worker = multiprocessing.get_context("fork").Process(target=ask)
            worker.start(), worker.join()
            assert (worker.exitcode, trial.calls) == (0, [])

        def test_swallowed():
            try:
                answer = ask("Fail.")
            except OSError:
                answer = "Sorry."
            assert answer != "Sorry."
    """
    replies = {"Refund.": calls(call("refund")), "Fail.": error(503), "Hello.": text("Hi")}
    results = sweep(code, lambda request: replies[request["messages"][0]["content"]])
    assert results.pop("restraint").outcome == "passed", sweep.run
    causes = {
        "status": "mark refund with @traced",
        "no_tools": "none of the agent's tools can be seen",
        "forked": "a process that the agent forked",
        "swallowed": "HTTP 503",
    }
    for name, cause in causes.items():
        assert (results[name].outcome, cause in results[name].failure_detail) == ("errored", True), results[name]


def test_the_budget_stops_a_loop_before_its_next_request(sweep):
    code = "@pytest.mark.tooltrace(runs=3)\ndef test_loop():\n    while True:\n        ask()"
    prices = json.dumps({"model_prices": {"small": {"input": 10_000, "output": 0}}})
    options = [f"--tooltrace-agent-config={prices}", "--tooltrace-budget=2.5", "--tooltrace-concurrency=1"]
    (result,) = sweep(code, [text("Hi")], *options).values()
    assert (result.outcome, result.usage.cost_usd, len(sweep.server.requests)) == ("cancelled", 3, 3), sweep.run


@pytest.mark.parametrize("way", ["-n0", FRESH, "in pytest"])
def test_the_budget_stops_an_async_agent_that_never_awaits(project, sweep, way):
    code = """
        connection = None

        async def agent(trial):
            if connection:
                connection.send(b"Sends the trial to pytest's process."), connection.recv(1)[0]
            while True:
                ask()
    """
    fixture = """
        import pytest, socket, test_it

        @pytest.fixture(scope="session", autouse=True)
        def held():
            test_it.connection, other_end = socket.socketpair()
            other_end.send(b"x")
            yield
    """
    if way == "in pytest":
        project.write("conftest.py", fixture)
    project.task(max_steps=100, timeout_seconds=10)
    prices = json.dumps({"model_prices": {"small": {"input": 10_000, "output": 0}}})
    options = ["--tooltrace-agent=test_it:agent", f"--tooltrace-agent-config={prices}", "--tooltrace-budget=2.5"]
    (result,) = sweep(code, [text("Hi")], *options, way.replace("in pytest", "-n0")).values()
    assert (result.outcome, len(sweep.server.requests)) == ("cancelled", 3), sweep.run
    assert ("in pytest's process" in sweep.run.out) == (way == "in pytest")


def test_what_a_replay_gives_back(project, sweep):
    code = """
        pytestmark = pytest.mark.tooltrace

        def test_labels():
            shown = [{"role": "tool", "tool_call_id": str(uuid.uuid4()), "content": "Hello."}]
            assert "Hi" in ask(messages=shown, user=str(uuid.uuid4()))

        def test_overflow():
            with pytest.raises(OSError, match="400"):
                ask("Too long.")

        def test_workspace(trial):
            events = ask(f"Say {trial.workspace}", stream=True).split("data: ")[1:-1]
            pieces = [json.loads(each)["choices"][0]["delta"].get("content", "") for each in events]
            assert "".join(pieces) == str(trial.workspace)

        def test_secret():
            assert os.environ["SHOP_TOKEN"][-4:] in ask(f"Say {os.environ['SHOP_TOKEN']}", stream=True)

        def test_changed():
            ask(f"Say {uuid.uuid4()}", stream=True)

        def test_escaped():
            urllib.request.urlopen(os.environ["MODEL_URL"][:-16] + "api/generate", b'{"model": "m", "prompt": ""}')
    """

    def script(request):
        said = request.get("messages", [{"content": ""}])[0]["content"]
        if said.startswith("Say "):
            return streamed(text(said[4:]))
        return error(400, "prompt is too long") if said == "Too long." else text("Hi")

    project.env["SHOP_TOKEN"] = "made-up-token-0123456789"
    assert {each.outcome for each in sweep(code, script, "--tooltrace-record").values()} == {"passed"}, sweep.run
    (tape,) = [(each.path / "tape.json").read_text() for each in project.bundles() if "secret" in each.result.task_id]
    assert ("made-" in tape, "<tooltrace secret 0>" in json.loads(tape)["exchanges"][0]["reply"]) == (False, True)

    results = sweep(code, script, "--tooltrace-replay")
    assert sweep.server.requests == []
    assert {results[name].outcome for name in ("labels", "overflow", "workspace", "secret")} == {"passed"}, sweep.run
    for name, cause in [("changed", "replay miss"), ("escaped", "cannot replay")]:
        assert (results[name].outcome, cause in results[name].failure_detail) == ("errored", True), results[name]


def test_h1_a_task_file_errors_if_none_of_the_agents_tools_can_be_seen(project):
    forbidding = [{"type": "tools_used", "params": {"forbidden": ["refund"]}}]
    project.task(allowed_tools=["refund"], assertions=forbidding, metadata={"scripted_script": []})
    project.write("my_app.py", "def agent(trial):\n    return 'Refunded, by way of another program.'")
    run = project.sweep("--tooltrace-agent=my_app:agent")
    (result,) = project.results()
    assert (result.outcome, "@traced" in result.failure_detail) == ("errored", True), run
