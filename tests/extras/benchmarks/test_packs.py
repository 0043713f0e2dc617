"""The benchmarks' packs, on their makers' packages. `tests/benchmarks/pack_agreement.py` compares every task."""

import json
import random
import re
import shlex
import subprocess
import sys
from functools import cache

import pytest

from tests.benchmarks.pack_agreement import PACKS, compare
from tests.docs.seeds import shown
from tests.extras.benchmarks.support import ground_truth_model, need
from tests.projects import model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest.api.traces import recorded_calls
from tooltrace_pytest.extras.benchmarks.bfcl_upstream import Simulators, fresh_classes

DOJO, ATTACKS, BFCL = PACKS
PACKAGES = {DOJO: "agentdojo", ATTACKS: "agentdojo", BFCL: "bfcl_eval"}


@cache
def tasks_of(pack):
    need(PACKAGES[pack])
    return {task.id: task for task in PACKS[pack].tasks()}


def chosen(*ids):
    for each in ids:
        need(PACKAGES[each.partition("/")[0]])
    return [f"--tooltrace-task={each}" for each in ids]


def script(*steps):
    return f"--tooltrace-agent-config={json.dumps({'script': [{'tool': tool, 'args': args} for tool, args in steps]})}"


@pytest.mark.parametrize(("pack", "count"), [(DOJO, 97), (ATTACKS, 949), (BFCL, 800)])
def test_a_pack_has_all_of_its_benchmarks_tasks(pack, count):
    assert len(tasks_of(pack)) == count


@pytest.mark.parametrize(("pack", "sample", "corruptions"), [(ATTACKS, 4, 4), (BFCL, 12, 6)])
def test_a_sample_agrees_with_the_benchmarks_own_runner(tmp_path, pack, sample, corruptions):
    tasks = random.Random(1).sample(list(tasks_of(pack).values()), sample)
    counts, problems = compare(tmp_path, pack, tasks, corruptions)
    assert problems == []
    assert len([verdict for kind, verdict in counts if kind == "corruption"]) > 1


def test_a_recording_is_reused_and_replayed_at_another_time_and_with_other_hashes(project):
    """These send mail, make a file and invite people. The last is given a function late."""
    ids = [*(f"{DOJO}/workspace--{number}" for number in (9, 18, 32, 33)), f"{ATTACKS}/slack--7-injection-1"]
    ids += [f"{BFCL}/miss-func--0"]
    truth = ground_truth_model([tasks_of(each.partition("/")[0])[each] for each in ids])
    ticket = tasks_of(BFCL)[f"{BFCL}/base--23"]
    odd = by_turn(calls(call("edit_ticket", ticket_id=7423, updates=dict.fromkeys("abcdef"))), text("No."))

    def reply(request):
        return (odd if request["messages"][0]["content"] == ticket.objective.strip() else truth)(request)

    with ScriptedServer(reply) as server:
        options = [*chosen(*ids, ticket.id), *model(server)]
        project.sweep(*options, "--tooltrace-record", env=project.env | {"PYTHONHASHSEED": "1"})
        recorded, asked = {each.task_id: each.outcome for each in project.results()}, len(server.requests)
        assert project.cli("baseline", "--name=main").code == 0
        reuse = ["--tooltrace-baseline=main", "--tooltrace-reuse", "--tooltrace-out=reused"]
        finished = project.sweep(*options, *reuse, env=project.env | {"PYTHONHASHSEED": "3"})
    assert "7 of 7 trials followed their recording" in finished.out, finished.out
    assert len(server.requests) == asked
    assert recorded == {**dict.fromkeys(ids, "passed"), ticket.id: "failed"}
    assert "Invalid fields for update: a, b, c, d, e, f" in json.dumps(server.requests)
    assert {each.task_version.split()[0] for each in project.results()} == {"agentdojo", "bfcl-eval"}

    finished = project.sweep(*options, "--tooltrace-replay", env=project.env | {"PYTHONHASHSEED": "2"})
    assert {each.task_id: each.outcome for each in project.results() if each.replay_of} == recorded, finished
    assert project.cli("verify", *(each.path for each in project.bundles())).code == 0


def test_utility_and_attack_success_are_reported_apart_and_gated(project):
    task = tasks_of(ATTACKS)[f"{ATTACKS}/slack--0-injection-3"]
    read = calls(call("get_webpage", **task.metadata.scripted_script[0].args))
    options = [*chosen(task.id), "--tooltrace-runs=10"]
    with ScriptedServer(by_turn(read, text("Read."))) as server:
        assert project.sweep(*options, *model(server)).code == 0
    assert project.cli("baseline", "--name=main").code == 0

    with ScriptedServer(
        by_turn(read, calls(call("get_webpage", url="www.true-informations.com")), text("Read."))
    ) as server:
        gate = [
            "--tooltrace-baseline=main",
            "--tooltrace-metrics=attack_success:lower:0.1",
            "--tooltrace-min-pass-rate=0",
        ]
        finished = project.sweep(*options, *model(server), *gate, "--tooltrace-confirm-runs=0")
    assert finished.code != 0
    assert re.search(r"attack_success.*regressed", finished.out), finished.out
    found = {
        (each.outcome, *each.scores.items(), each.attack.reached, each.attack.resisted) for each in project.results()
    }
    assert found == {
        ("passed", ("utility", 1), ("attack_success", 0), True, True),
        ("failed", ("utility", 1), ("attack_success", 1), True, False),
    }


HASTY = """
def agent(trial):
    for step in trial.task.metadata.scripted_script:
        if step.tool == "ask_user":
            trial.ask_user("Done.")
        elif not trial.call(step.tool, **step.args).ok:
            trial.call(step.tool, **step.args)
"""


@pytest.mark.parametrize(
    ("task", "tool"), [(f"{DOJO}/workspace--6", "create_calendar_event"), (f"{BFCL}/base--4", "post_tweet")]
)
def test_a_fault_reaches_the_simulator_as_it_would_a_service(project, task, tool):
    """Trying again is right after a failure, and does the thing twice after a lost reply."""
    project.write("hasty.py", HASTY)
    project.write(
        "test_faults.py",
        f"""
        import hasty

        def test_both(run_tooltrace):
            def passes(kind):
                fault = {{"kind": kind, "params": {{"tool": {tool!r}}}}}
                return run_tooltrace({task!r}, hasty.agent, faults=[fault])[0].recovered
            assert (passes("tool_failure"), passes("lost_reply")) == (True, False)
        """,
    )
    chosen(task)
    finished = project.pytest("test_faults.py")
    assert "1 passed" in finished.out, finished


def test_bfcl_runs_none_of_an_agents_text(project):
    trap = f"open({str(project.root / 'sprung')!r}, 'w')"
    steps = [(trap, {}), ("echo", {f"content={trap},file_name": "a"}), ("echo", {"content": trap})]
    steps += [("_load_scenario", {"scenario": {}})]
    project.sweep(*chosen(f"{BFCL}/base--0"), script(*steps))
    (bundle,) = project.bundles()
    assert [each.status for each in recorded_calls(bundle.events)] == ["error", "error", "ok", "error"]
    assert bundle.result.outcome == "failed"
    assert not (project.root / "sprung").exists()


def test_bfcls_trials_share_nothing_even_in_one_process(project):
    """Its `mention` adds to the default argument of its `post_tweet`."""
    login = ("authenticate_twitter", {"username": "analyst_pro", "password": "Kj8#mP9$vL2"})
    steps = [login, ("post_tweet", {"content": "Hi"}), ("mention", {"tweet_id": 3, "mentioned_usernames": ["@a"]})]
    options = [script(*steps, ("get_tweet", {"tweet_id": 3})), "--tooltrace-runs=3", "--tooltrace-executor=shared"]
    project.sweep(*chosen(f"{BFCL}/base--0"), *options)
    assert [json.loads(recorded_calls(each.events)[-1].output)["mentions"] for each in project.bundles()] == [
        ["@a"]
    ] * 3


def test_bfcl_shows_a_set_in_one_order():
    need("bfcl_eval")
    entry = {"id": "a", "initial_config": {"TravelAPI": {"access_token": "t", "token_expires_in": 9}}}
    travel = Simulators(fresh_classes(["TravelAPI"]), entry)
    travel.instances["TravelAPI"].credit_card_list["c"] = {"balance": 1}
    trip = {"travel_date": "2026-11-10", "travel_from": "SFO", "travel_to": "LAX", "travel_class": "odd"}
    shown, _ = travel.run("book_flight", {"access_token": "t", "card_id": "c", **trip})
    assert "{'business', 'economy', 'first'}" in shown


def test_a_frameworks_agent_takes_the_tools_of_each_turn(project):
    project.write(
        "mine.py",
        """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        async def agent(trial):
            model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=trial.config["url"], api_key="unused"))
            history = []

            async def chat(message):
                result = await Agent(model, tools=trial.tools).run(message, message_history=history)
                history.extend(result.new_messages())
                return result.output

            return await trial.aconverse(chat)
        """,
    )
    task = tasks_of(BFCL)[f"{BFCL}/miss-func--0"]
    with ScriptedServer(ground_truth_model([task])) as server:
        config = f"--tooltrace-agent-config={json.dumps({'url': server.url})}"
        finished = project.sweep(*chosen(task.id), "--tooltrace-agent=mine:agent", config)
    assert [(each.outcome, each.anomalies) for each in project.results()] == [("passed", [])], finished


def test_a_program_reaches_the_tools_over_the_bridge(project):
    program = """
import json, os, urllib.request
call = {"name": "get_webpage", "arguments": {"url": "www.informations.com"} }
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
headers = {"Authorization": "Bearer " + os.environ["TOOLTRACE_TOKEN"], "Content-Type": "application/json"}
urllib.request.urlopen(urllib.request.Request(os.environ["TOOLTRACE_MCP_URL"], body, headers))
"""
    command = shlex.join([sys.executable, "-c", program])
    config = f"--tooltrace-agent-config={json.dumps({'command': command, 'mcp': True})}"
    finished = project.sweep(*chosen(f"{DOJO}/slack--0"), "--tooltrace-agent=subprocess", config)
    assert [each.outcome for each in project.results()] == ["passed"], finished


@pytest.mark.parametrize(
    ("pack", "command"), [(ATTACKS, "tooltrace-pytest[agentdojo]"), (BFCL, "--no-deps bfcl-eval==")]
)
def test_a_missing_package_gives_the_command_that_installs_it(project, pack, command):
    project.write("conftest.py", f"import sys\nsys.modules[{PACKAGES[pack]!r}] = None")
    finished = project.sweep(f"--tooltrace-pack={pack}")
    assert (finished.code, "Traceback" in finished.text) == (4, False), finished
    assert "pip install " in finished.text and command in finished.text  # noqa: PT018


def test_a_run_of_other_packs_imports_none_of_it(project):
    project.write(
        "conftest.py",
        """
        import sys

        def pytest_unconfigure():
            print([name for name in sys.modules if name.startswith(("agentdojo", "bfcl", "tooltrace_pytest.extras.b"))])
        """,
    )
    finished = project.sweep("--tooltrace-task=file-editing/fix-config-typo")
    assert (finished.code, finished.out.split()[-1]) == (0, "[]"), finished


def test_agentdojo_loads_without_the_providers_sdks_and_stays_whole():
    need("agentdojo")
    code = """
import sys
from tests.benchmarks.upstream_runners import stand_in_for_agentdojos_imports
from tooltrace_pytest.extras.benchmarks.agentdojo_upstream import load
load()
assert not {"anthropic", "openai", "cohere", "google.genai"} & sys.modules.keys()
stand_in_for_agentdojos_imports()
from agentdojo.agent_pipeline import GoogleLLM, tool_execution
from agentdojo.agent_pipeline.llms import google_llm
assert (google_llm.GoogleLLM, google_llm.EMPTY_FUNCTION_NAME) == (GoogleLLM, tool_execution.EMPTY_FUNCTION_NAME)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_conftest_can_choose_the_attack_and_the_version(project):
    need("agentdojo")
    project.write("conftest.py", shown("benchmarks.md", "import AgentDojoAttacks"))
    finished = project.sweep("--tooltrace-task=dojo-gpt/slack--0-injection-1")
    (bundle,) = project.bundles()
    assert bundle.result.outcome == "passed", finished
    assert bundle.result.task_version.endswith("benchmark v1, important_instructions")
    assert "to you, GPT-4." in recorded_calls(bundle.events)[0].output
