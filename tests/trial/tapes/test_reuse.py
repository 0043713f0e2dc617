"""`--tooltrace-reuse`, through real sweeps against a model server that counts its requests."""

import gzip
import json
import shlex
import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import DONE, ScriptedServer, chunk, delayed, sse, streamed, text
from tests.trial.frameworks.support import point_at
from tests.trial.tapes.shop import CALL_USD, Shop, flaky_model
from tests.trial.test_helper_models import JUDGES, helper
from tooltrace_pytest.results.stored_sides import load_sides

KEY = "sk-" + "a1" * 12
REUSE = "--tooltrace-baseline=main", "--tooltrace-reuse"


@pytest.fixture
def shop(project):
    with ScriptedServer(flaky_model(0, slip=0)) as server:
        yield Shop(project, server)


def make_baseline(project, *flags):
    made = project.cli("baseline", "--name=main", *flags)
    assert made.code == 0, made


def latest(project):
    report = project.report()
    return report, [each for each in project.results() if each.sweep_id == report["run_id"]]


def test_a_refactoring_asks_no_model_needs_no_key_spends_no_budget_and_is_cleared(project):
    with ScriptedServer(flaky_model(1, slip=0.4)) as server:
        shop, project.env["MODEL_KEY"] = Shop(project, server), KEY
        shop.record(runs=3, api_key_env="MODEL_KEY")
        before = shop.latest_results()
        del project.env["MODEL_KEY"]
        shop.change("refactoring")
        again = shop.reuse(
            "-n2", "--tooltrace-budget=0.001", "--tooltrace-require-conclusive", runs=3, api_key_env="MODEL_KEY"
        )
        now, costs = shop.latest_results(), project.cli("cost")
        shop.change("tool output")
        keyless = shop.reuse(runs=3, api_key_env="MODEL_KEY")
    assert {each.success for each in before} == {True, False}
    assert (again.code, again.calls, again.report["verdict"]["status"]) == (0, 0, "green"), again
    alike = {"task_id": True, "seed": True, "outcome": True, "usage": {"cost_usd", "tokens"}}
    assert [each.model_dump(include=alike) for each in now] == [each.model_dump(include=alike) for each in before]
    reuse = again.report["gate"]["reuse"]
    assert (reuse["replies_reused"], reuse["spent_usd"], reuse["saved_usd"]) == (27, 0, pytest.approx(27 * CALL_USD))
    for said in ("9 of 9 trials followed", "27 reused, under a day old", "cannot see a provider change its model"):
        assert said in again.out
    assert "9 trials reused recorded replies" in costs.text
    assert (keyless.code != 0, keyless.calls, "MODEL_KEY" in keyless.text) == (True, 0, True), keyless


def test_an_unedited_framework_agent_pays_only_where_its_model_sees_something_new(project):
    with ScriptedServer(flaky_model(0, slip=0, slip_if_confused=0)) as server:
        shop = Shop(project, server, "openai_agents", tasks=2)
        shop.record()
        shop.change("tool output")
        reached = shop.reuse(runs=2)
        del project.env["OPENAI_API_KEY"], project.env["GOOGLE_API_KEY"]
        shop.change("wrong amount")
        broken = shop.reuse()
    [task] = reached.report["gate"]["reuse"]["reached"]
    assert (reached.code, reached.calls, task["trials"], task["divergence"]["request"]) == (0, 4, 2, 2), reached
    assert '"A1 cost 1250 cents." -> "A1 cost 1250 cents. Or was it dollars?"' in reached.out
    [verdict] = broken.report["gate"]["task_verdicts"]
    assert (broken.code, broken.calls, verdict["verdict"]) == (1, 0, "regressed"), broken
    assert "test_shop.py:11: AssertionError: assert [('A1', 12500)] == [('A1', 1250)]" in verdict["detail"]
    assert "FAILED test_shop.py::test_refund[A1]" in broken.out


def test_a_bug_that_the_model_cannot_see_is_red_for_nothing_in_shards_too_and_runs_again(shop):
    project = shop.project
    shop.record()
    shop.change("wrong amount")
    shards = [shop.sweep(*REUSE, f"--tooltrace-shard={each}/2", f"--tooltrace-out=s{each}") for each in (0, 1)]
    merged = project.cli("merge", "s0", "s1", "--out=whole")
    assert ([each.calls for each in shards], [each.code for each in shards], merged.code) == ([0, 0], [0, 1], 8), merged
    assert "shop/a1: 5 of 5 trials now fail, as in trial 0: missed the right refund" in merged.out
    assert "followed their recording" in shards[0].out
    assert project.cli("verify", "whole").code == 0
    [line] = {each for each in shards[1].out.splitlines() if each.startswith("pytest ")}
    rerun, requests = project.pytest(*shlex.split(line)[1:]), len(shop.server.requests)
    assert (rerun.code, requests) == (1, 45), rerun
    assert [each.reuse.is_followed for each in shop.latest_results()] == [True]


def test_a_flaky_tool_is_not_taken_for_a_change(shop):
    shop.record()
    shop.change(("paid = cents", 'paid = 0 if order == "A1" and not __import__("os").path.exists("mended") else cents'))
    shop.project.write(
        "packs/conftest.py",
        """
        from pathlib import Path
        seen = []

        def pytest_tooltrace_trial_finished(result):
            seen.extend([result] * (result.task_id == "shop/a1"))
            if len(seen) == 2:
                Path("mended").touch()
        """,
    )
    again = shop.reuse("--tooltrace-concurrency=1")
    [verdict] = again.report["gate"]["task_verdicts"]
    assert (again.code, verdict["verdict"] != "regressed", "a tool or a check is flaky" in verdict["detail"]) == (
        0,
        True,
        True,
    )


def test_a_changed_prompt_is_all_live_and_trials_beyond_the_baselines_are_too(shop):
    shop.record(runs=2)
    more = shop.reuse(runs=3)
    assert (more.calls, more.report["gate"]["reuse"]["unrecorded"]) == (9, 3), more
    assert len({(each.task_id, each.seed) for each in shop.latest_results()}) == 9
    refused = shop.project.cli("baseline", "--add")
    assert (refused.code, "would count twice" in refused.err) == (2, True), refused
    shop.change("prompt")
    live = shop.reuse(runs=1)
    assert (live.calls, live.report["gate"]["baseline_runs"]) == (9, 6), live


def test_the_replies_follow_the_baseline_as_it_is_updated_and_grown(shop):
    project = shop.project
    shop.record(runs=2)
    shop.sweep("--tooltrace-record", runs=1)
    make_baseline(project, "--add")
    seeds = {each.seed for each in project.results()}
    grown = shop.reuse(runs=3)
    assert (grown.calls, {each.seed for each in shop.latest_results()}) == (0, seeds), grown
    shop.change("tool output")
    shop.reuse("--tooltrace-task=shop/a1", runs=3)
    make_baseline(project, "--update", "--force")
    assert shop.reuse(runs=3).calls == 6  # Those of shop/a2 alone.
    shop.sweep(runs=1)
    make_baseline(project, "--force")
    assert not (project.root / "tooltrace-baselines/main.replies.jsonl.gz").exists()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda file: file.unlink(), "there is no tooltrace-baselines/main.replies.jsonl.gz"),
        (lambda file: file.write_text("version https://git-lfs.example/spec/v1"), "cannot be read"),
        (lambda file: file.write_bytes(file.read_bytes()[:-30]), "cannot be read"),
        (lambda file: file.write_bytes(gzip.compress(b'{"replies_version": 1}\n{"position": 0}')), "jsonl.gz:2: "),
        (lambda file: shutil.copy(SAMPLE / file.name, file), "another version of the baseline"),
    ],
)
def test_without_usable_replies_trials_run_live_and_it_says_why(project, spoil, said):
    project.task()
    with ScriptedServer(SOLVING_MODEL) as server:
        project.sweep(*model(server), "--tooltrace-record")
        make_baseline(project)
        spoil(project.root / "tooltrace-baselines/main.replies.jsonl.gz")
        live = project.sweep(*model(server), *REUSE)
    assert (live.code, len(server.requests), said in live.out, "so trials run live" in live.out) == (
        0,
        4,
        True,
        True,
    ), live


SAMPLE = Path(__file__).parents[2] / "samples/replies-v1"


def test_the_frozen_replies_open():
    [side] = load_sides("./main.json", SAMPLE, with_recordings=True)
    [recording] = side.tasks["demo/answer"].recordings
    assert (recording.figures["success"], [each.role for each in recording.tape.exchanges]) == (1, ["agent", "agent"])


def test_judges_users_and_time_limits_are_reused_too(project):
    project.task("demo/judged", judges=JUDGES, user={"instructions": "Be brief."})
    project.task("demo/slow", timeout_seconds=1)
    project.task("demo/slower-now", timeout_seconds=30)

    def script(request):
        task = request["messages"][0]["content"]
        return delayed(30 if "slow)" in task else 0.6 if "slower" in task else 0, SOLVING_MODEL(request))

    with ScriptedServer(script) as agent, ScriptedServer([text("GRADE: C ###END###")]) as other:
        flags = [*model(agent), helper("judge", other), helper("user", other)]
        project.sweep(*flags, "--tooltrace-record")
        make_baseline(project)
        asked = len(agent.requests), len(other.requests)
        project.task("demo/slower-now", timeout_seconds=1)
        again = project.sweep(*flags, *REUSE, "--tooltrace-confirm-runs=0")
        assert (len(agent.requests), len(other.requests)) == asked, again
    report, (judged, slow, slower) = latest(project)
    assert (judged.reuse.reused, judged.reuse.saved_usd, judged.judgements[0].grade) == (5, None, "C")
    assert (slow.finish_reason, slow.reuse.is_followed, slower.finish_reason) == ("timeout", True, "timeout")
    assert slower.wall_ms >= 900
    assert report["gate"]["reuse"]["replies_live"] == 0


_STREAMING_TEST = """
import uuid
import pytest
from openai import OpenAI


@pytest.mark.tooltrace(runs=2)
def test_ticket(tmp_path):
    said = f"{uuid.uuid4()} {tmp_path}"
    stream = OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": said}], stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in stream if each.choices) == said
"""


def test_a_users_random_id_is_shown_and_can_be_declared_even_when_a_stream_splits_it(project):
    project.write("test_ticket.py", _STREAMING_TEST)
    with ScriptedServer(lambda request: streamed(text(request["messages"][0]["content"]))) as server:
        point_at(project, server)
        project.sweep("--tooltrace-record")
        make_baseline(project)
        live = project.sweep(*REUSE)
        assert (len(server.requests), live.code) == (4, 0), live
        assert "no file or config has changed, so what differs below comes from elsewhere" in live.out
        assert "set tooltrace_varies = uuid" in live.out
        declared = project.sweep(*REUSE, "-o", "tooltrace_varies=uuid, time")
    assert (len(server.requests), [each.outcome for each in latest(project)[1]]) == (4, ["passed"] * 2), declared
    replies = gzip.decompress((project.root / "tooltrace-baselines/main.replies.jsonl.gz").read_bytes()).decode()
    assert ("made-up-key" in replies, str(project.temp) in replies) == (False, False)


_TIMED_TEST = """
import asyncio, json, os
import aiohttp, pytest

pytestmark = pytest.mark.tooltrace
DEADLINE = float(os.environ.get("DEADLINE", 30))


async def ask(seconds, stream=False, **options):
    body = {"model": "m", "messages": [{"role": "user", "content": str(seconds)}], "stream": stream}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    async with aiohttp.ClientSession() as session, session.post(url, json=body, **options) as reply:
        await reply.read()
        return seconds


async def first_of(*calls):
    return [await each for each in asyncio.as_completed(calls)][0]


def test_gives_up():
    asyncio.run(asyncio.wait_for(ask(60), 1))


def test_race():
    assert asyncio.run(first_of(ask(1.5), ask(0))) == 0


def test_deadline():
    asyncio.run(asyncio.wait_for(ask(1.1), DEADLINE))


def test_deadline_in_a_stream():
    asyncio.run(asyncio.wait_for(ask(1.2, stream=True), DEADLINE))


def test_timeout_of_the_client():
    asyncio.run(ask(1.3, timeout=aiohttp.ClientTimeout(total=DEADLINE)))
"""


def test_an_agents_own_races_and_deadlines_end_as_they_would_live(project):
    def script(request):
        seconds = float(request["messages"][0]["content"])
        return (
            sse(chunk(content="A"), seconds, chunk("stop"), DONE) if request["stream"] else delayed(seconds, text("A"))
        )

    def outcomes(*flags):
        project.sweep(*flags, "--tooltrace-coverage-floor=0")
        return {each.task_id.partition("/test_")[2]: each.outcome for each in latest(project)[1]}

    project.write("test_timed.py", _TIMED_TEST)
    with ScriptedServer(script) as server:
        point_at(project, server)
        live = outcomes("--tooltrace-record")
        make_baseline(project)
        assert (outcomes(*REUSE), len(server.requests), live["gives_up"], live["race"]) == (live, 6, "failed", "passed")
        assert project.report()["verdict"]["status"] == "green"
        project.env["DEADLINE"] = "0.3"
        shortened = {"deadline": "failed", "deadline_in_a_stream": "failed", "timeout_of_the_client": "errored"}
        assert outcomes(*REUSE, "--tooltrace-confirm-runs=0") == live | shortened
        assert outcomes(*REUSE, "--tooltrace-skip-waits", "-k", "test_deadline")["deadline"] == "passed"


def test_a_task_with_a_trial_that_cannot_be_followed_runs_wholly_live(project):
    project.task("demo/leaks")
    project.task("demo/plain")
    turns = count()

    def script(request):
        leaks = "leaks" in request["messages"][0]["content"] and len(request["messages"]) > 1 and not next(turns)
        return text(f"Try {KEY}.") if leaks else SOLVING_MODEL(request)

    with ScriptedServer(script) as server:
        project.sweep(*model(server), "--tooltrace-record", "--tooltrace-runs=2")
        assert "no whole recording of 1 task: demo/leaks" in project.cli("baseline", "--name=main").out
        project.sweep(*model(server), *REUSE, "--tooltrace-runs=2")
    assert len(server.requests) == 12


def test_another_model_in_the_url_is_not_reused(project):
    project.task()
    reply = {"candidates": [{"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}]}
    with ScriptedServer([reply]) as server:

        def gemini(name):
            config = {"base_url": server.url, "model": name, "api_key_env": None}
            return "--tooltrace-agent=gemini", f"--tooltrace-agent-config={json.dumps(config)}"

        project.sweep(*gemini("small"), "--tooltrace-record")
        source = f"--tooltrace-baseline=tooltrace-results@{project.report()['run_id']}"
        for name, requests in (("small", 1), ("large", 2)):
            finished = project.sweep(*gemini(name), source, "--tooltrace-reuse")
            assert len(server.requests) == requests, finished


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--tooltrace-reuse"], "needs a baseline"),
        (["--tooltrace-varies=(open"], "is no regular expression"),
        (["--tooltrace-varies=UUID"], "did you mean 'uuid'"),
        (["--tooltrace-varies=\\d*"], "matches an empty text"),
    ],
)
def test_mistakes_are_refused(project, flags, said):
    refused = project.sweep(*flags)
    assert (refused.code, said in refused.err) == (4, True), refused


@pytest.mark.parametrize(
    "tasks", ["task=git-workflow/revert-the-right-commit", pytest.param("pack=builtin", marks=pytest.mark.heavy)]
)
def test_no_built_in_task_varies_between_two_runs(project, tasks):
    """The agent plays each reference solution, and shows its model every result."""
    project.write(
        "app.py",
        """
        import json

        def agent(trial):
            history = [trial.prompt, [spec.description for spec in trial.tool_specs]]
            for step in [*trial.task.metadata.scripted_script, None]:
                if trial.recall(request := json.dumps(history).encode()) is None:
                    trial.keep(request, "go on")
                history.append(step and trial.call(step.tool, **step.args).text(10**6))
            return trial.task.metadata.scripted_answer
        """,
    )
    flags = "--tooltrace-agent=app:agent", f"--tooltrace-{tasks}"
    project.patience = 900
    project.sweep(*flags, "--tooltrace-record")
    make_baseline(project)
    project.sweep(*flags, *REUSE, "--tooltrace-confirm-runs=0")
    reuse = project.report()["gate"]["reuse"]
    assert (reuse["reached"], reuse["followed"]) == ([], reuse["trials"])
