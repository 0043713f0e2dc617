"""What passes, what fails, and what is shown."""

import pytest

from tests.projects import ANSWER_IS_THERE, SOLVING_MODEL, WRITE_ANSWER, model
from tests.scripted_server import ScriptedServer, error

THREE_OF_FIVE = """
    def agent(trial):
        trial.call("write_file", path="answer.txt", content="42" if trial.index < 3 else "41")
        return "I wrote it."
"""


def properties(element):
    return {each.get("name"): each.get("value") for each in element.find("properties")}


@pytest.fixture
def flaky(project):
    project.write("my_app.py", THREE_OF_FIVE)
    return ["--tooltrace-agent=my_app:agent", "--tooltrace-runs=5"]


def test_a_failure_explains_itself(project, flaky):
    project.task(assertions=[{**ANSWER_IS_THERE, "description": "the answer is right"}])
    run = project.sweep(*flaky)
    assert run.code == 1
    for line in (
        "demo/answer: 3 of 5 trials passed (needs 100%)",
        "missed: the answer is right (file_contains), in 2 of 2 failed trials",
        'write_file(path="answer.txt", content="41") -> ok',
        "answer: I wrote it.",
        "  +41",
        "bundle: tooltrace-results/demo-answer-my_app_agent-",
    ):
        assert line in run.out
    lines = run.out.splitlines()
    assert "42" in next(line for line in lines if line.startswith("  expected:"))
    assert "41" in next(line for line in lines if line.startswith("  found:"))
    assert "tooltrace_pytest" not in run.out
    assert "traceback" not in run.out.lower()


def test_e1_the_summary_and_junit_carry_the_figures(project, flaky):
    project.task()
    run = project.sweep(*flaky, "-n2")
    assert (
        "my_app:agent: 3 of 5 trials passed over 1 task: 60% (95% interval for this suite: 23.1% to 88.2%)" in run.out
    )
    assert "pass@1 0.600  pass@2 0.900" in run.out
    assert "pass^1 0.600  pass^2 0.300" in run.out
    assert "tokens not reported, cost unknown" in run.out
    assert project.junit_counts() == {"tests": 1, "failures": 1, "errors": 0, "skipped": 0}
    for figures in (properties(project.junit()), properties(project.junit().find("testcase"))):
        assert (figures["tooltrace_rate"], figures["tooltrace_pass_hat_2"]) == ("0.6", "0.3")
        assert "tooltrace_total_tokens" not in figures


def test_reference_solutions_claim_no_measurement(project):
    project.task()
    run = project.sweep()
    assert run.code == 0
    assert "no model was measured" in run.out
    assert "interval" not in run.out


@pytest.mark.parametrize(
    ("field", "option", "code"), [(None, "0.6", 0), (None, "61%", 1), (0.6, "1", 0), (0.9, "0", 1)]
)
def test_a_tasks_own_minimum_comes_before_the_option(project, flaky, field, option, code):
    project.task(min_pass_rate=field)
    assert project.sweep(*flaky, f"--tooltrace-min-pass-rate={option}").code == code


def test_a_gate_tolerates_failures_as_expected_ones(project, flaky):
    project.tasks(2)
    run = project.sweep(*flaky, "--tooltrace-min-success-rate=0.6", "-x")
    assert run.code == 0
    assert "2 xfailed" in run.out


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_failed_gate_is_red_in_junit_too(project, flaky, workers):
    project.tasks(2)
    run = project.sweep(*flaky, "--tooltrace-min-success-rate=0.7", workers)
    assert run.code == 1
    assert "the success rate of 60% is under the minimum of 70%" in run.out
    assert "missed: file_contains#0" in run.out
    assert project.junit_counts() == {"tests": 3, "failures": 1, "errors": 0, "skipped": 2}


def test_a_sweep_of_skips_is_not_green(project):
    project.task("demo/tool", requires_tools=["no-such-program"])
    project.task("demo/unsolved", metadata={"scripted_script": None})
    run = project.sweep("-rs")
    assert run.code == 1
    for reason in ("needs no-such-program on PATH", "has no reference solution", "every task was skipped"):
        assert reason in run.out


@pytest.mark.parametrize("gate", [[], ["--tooltrace-min-success-rate=0"], ["--tooltrace-min-pass-rate=0"]])
def test_b4_errors_are_bounded_not_counted_and_no_gate_is_green(project, gate):
    project.tasks(2)
    with ScriptedServer(lambda request: SOLVING_MODEL(request) if len(server.requests) <= 2 else error(503)) as server:
        run = project.sweep(*model(server, max_retries=0), "--tooltrace-runs=2", "--tooltrace-concurrency=1", *gate)
    assert run.code == 1
    assert "1 of 4 measured, between 25% and 100%" in run.out
    assert "Fault of the provider" in run.out
    overall = project.overall()
    assert (overall["rate"], overall["errored"], overall["errored_by"]) == (1.0, 3, {"provider": 3})
    assert overall["pass_hat_k"] == {"1": 1.0, "2": None}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
@pytest.mark.parametrize(
    "refusal",
    [error(429, "out of credit", type="insufficient_quota"), error(401, "bad key"), error(404, "no such model")],
    ids=["quota", "key", "model"],
)
def test_b3_a_refusal_that_would_repeat_stops_the_sweep(project, refusal, workers):
    project.tasks(20)
    with ScriptedServer([refusal]) as server:
        run = project.sweep(*model(server), "--tooltrace-runs=5", "--tooltrace-concurrency=4", workers)
    assert run.code == 1
    assert len(server.requests) <= 4
    assert refusal.pieces[0].split(b'"')[5].decode() in run.out
    assert project.junit_counts()["failures"] == 1
    assert project.overall()["rate"] is None


def test_a_lasting_outage_stops_the_sweep(project):
    project.tasks(40)
    with ScriptedServer([error(503)]) as server:
        run = project.sweep(*model(server, max_retries=0), "--tooltrace-runs=5")
    assert run.code == 1
    assert "resume the sweep once it is back" in run.out
    assert len(server.requests) < 50


def test_several_agents_are_never_pooled(project, flaky):
    project.task()
    run = project.sweep(*flaky, "--tooltrace-agent=scripted")
    assert "1 failed, 1 passed" in run.out
    report = project.report()
    assert report["summary"] is None
    assert {name: each["overall"]["rate"] for name, each in report["summary_by_agent"].items()} == {
        "my_app:agent": 0.6,
        "scripted": 1.0,
    }


def test_lf_reruns_every_trial_of_the_failed_tasks_only(project):
    project.task("demo/good")
    project.task("demo/bad", metadata={"scripted_script": []})
    project.sweep("--tooltrace-runs=3")
    project.sweep("--tooltrace-runs=3", "--lf")
    assert {task: each["n"] for task, each in project.report()["summary"]["per_task"].items()} == {"demo/bad": 3}


def test_durations_are_each_tasks_own(project):
    nap = [{"kind": "delay", "params": {"seconds": 0.4}}]
    project.task("demo/a-slow", perturbations=nap)
    project.task("demo/b-slow", perturbations=nap)
    project.sweep()
    assert [float(case.get("time")) >= 0.4 for case in project.junit().iter("testcase")] == [True, True]


def test_pdb_opens_in_the_agent_that_crashed(project):
    project.task()
    project.write("my_app.py", "def agent(trial):\n    clue = 6 * 7 * 1000\n    raise KeyError('oops')")
    run = project.sweep("--tooltrace-agent=my_app:agent", "--pdb", typed="p clue\nc\n")
    assert run.code == 1
    assert "(Pdb) 42000" in run.out


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_what_a_trial_prints_reaches_its_own_item(project, kind):
    project.tasks(3)
    project.write("my_app.py", f"{kind} agent(trial):\n    print('hello from', trial.task.id)")
    run = project.sweep("--tooltrace-agent=my_app:agent", "--tooltrace-runs=2", "-o", "junit_logging=system-out")
    assert run.code == 1
    for case in project.junit().iter("testcase"):
        said = [line for line in case.find("system-out").text.splitlines() if "hello" in line or "demo/" in line]
        assert said == [f"hello from {properties(case)['tooltrace_task']}"] * 2


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_c7_hostile_text_breaks_no_report(project, workers):
    project.task("demo/good")
    project.task("demo/hostile")
    project.write(
        "my_app.py",
        f"""
        JUNK = "\\udc00 \\x00 \\x1b[2J ]]> \\ufffe"

        def agent(trial):
            if trial.task.id == "demo/good":
                return trial.call("write_file", **{WRITE_ANSWER["args"]!r})
            print(JUNK)
            trial.call("shell", command=r"printf '\\377\\376\\000' | tee answer.txt; touch \\"$(printf 'n\\377')\\"")
            trial.call("write_file", path="b.txt", content=JUNK)
            trial.call(JUNK, **{{JUNK: JUNK}})
            if trial.index:
                raise ValueError(JUNK)
            return JUNK
        """,
    )
    run = project.sweep("--tooltrace-agent=my_app:agent", "--tooltrace-runs=2", "--tooltrace-sandbox=local", workers)
    assert run.code == 1
    assert "\x1b" not in run.text
    assert project.junit_counts() == {"tests": 2, "failures": 1, "errors": 0, "skipped": 0}
    assert (project.overall()["passed"], project.overall()["failed"]) == (2, 2)
    for bundle in project.bundles():
        shown = project.cli("trace", bundle.path, "--assertions")
        assert (shown.code, "\x1b" in shown.text) == (0, False)


def test_c8_a_key_is_in_no_file_and_no_output(project):
    key, password, query = "madeup0key1" * 3, "madeup2password3", "madeup4query5"
    project.env["MY_SERVICE_CREDS"] = key
    cut = {"type": "file_contains", "params": {"path": "long.txt", "text": "absent"}}
    project.task(assertions=[cut], metadata={"env_allowlist": ["MY_SERVICE_CREDS"]})
    from tests.scripted_server import call, calls

    # The key lies across the cut of a command's output, of its summary, and of the provider's message.
    spill = 'for n in 65520 285; do head -c $n /dev/zero | tr "\\0" " "; echo $MY_SERVICE_CREDS; done | tee long.txt'
    replies = [
        calls(call("shell", command=spill), call("shell", command='printf "%290s" ""; echo $MY_SERVICE_CREDS')),
        error(401, f"wrong key {key}, password {password} and {query}"),
    ]
    with ScriptedServer(replies) as server:
        url = server.url.replace("://", f"://me:{password}@") + f"?code={query}"
        run = project.sweep(*model(server, base_url=url, api_key_env="MY_SERVICE_CREDS"), "--tooltrace-sandbox=local")
    assert server.headers[0]["Authorization"] == f"Bearer {key}"
    assert "wrong key [REDACTED]" in run.out
    stored = [path.read_text() for path in project.root.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert len(stored) > 8
    assert not [text for text in (run.text, *stored) if "madeup" in text]


def test_the_verdict_is_red_with_the_exit_code_when_a_test_that_ran_no_trial_fails(project):
    project.task()
    project.write("test_plain.py", "def test_plain(): assert False")
    finished = project.pytest("--tooltrace-runs=1")
    assert (finished.code, project.report()["verdict"]["reasons"]) == (1, ["1 test failed: test_plain.py::test_plain"])
