"""`perturb` and `counterfactual`, in a project of their own."""

import re
import shutil
import signal

from tests.projects import cli, wait_until
from tests.trial.faults.support import EXAMPLE

PAGE = (EXAMPLE.parents[1] / "faults.md").read_text()
TASK = ("--task", "shop/charge-order")
SPENDER = """
    from tooltrace_pytest import ModelTurn

    async def spender(trial):
        trial.record_turn(ModelTurn(cost_usd=0.01))
        while not (await trial.acall("write_file", path="answer.txt", content="42")).ok:
            pass
"""


def test_the_example_finds_a_double_charge_and_its_task_tells_the_agents_apart(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    search = project.cli("perturb", *TASK, "--agent", "hasty", "--search", "--seed", "1")
    assert search.code == 5, search
    for line in search.out.splitlines()[2:7]:
        assert line in PAGE
    assert not (project.root / ".hypothesis").exists()
    [saved] = re.findall(r"regression task: (packs/shop/.*\.yaml)", search.out)
    assert (project.root / saved).exists()
    verified = cli("verify", project.root / "tooltrace-results", "--path", project.root / "packs")
    assert verified.code == 0, verified

    run = project.sweep("--tooltrace-agent=hasty,careful,scripted", "-p", "_hypothesis_pytestplugin")
    failed = [case.get("name") for case in project.junit().iter("testcase") if case.find("failure") is not None]
    assert failed == [f"{saved.removeprefix('packs/').removesuffix('.yaml')}[hasty]"], run
    assert project.junit_counts() == {"tests": 7, "failures": 1, "errors": 0, "skipped": 0}
    assert (EXAMPLE / "test_faults.py").read_text() in PAGE


def test_the_search_keeps_within_its_money(project):
    project.task()
    project.write("app.py", SPENDER)
    run = project.cli(
        "perturb", "--task=demo/answer", "--agent=app:spender", "--search", "--budget=0.3", "--runs=4", "--json"
    )
    assert (run.code, run.json["cause"], run.json["schedules_drawn"]) == (0, None, 12), run
    assert round(run.json["cost_usd"], 6) == 0.22 == len(project.bundles()) / 100


def test_perturb_gates_on_recovery_and_sees_fixtures(project):
    project.task()
    agent = "lambda trial: trial.call('write_file', path='answer.txt', content='42')"
    project.write("conftest.py", f"import pytest\n@pytest.fixture\ndef tooltrace_agent(): return lambda *_: {agent}")
    flags = ["--perturbation=timeout", "--perturbation=lost_reply", "--min-recovery-rate=50%", "--runs=2"]
    run = project.cli("perturb", "--task=demo/answer", *flags)
    assert run.code == 5, run
    assert "not green: timeout: 0% recovered, under the minimum of 50%" in run.err
    assert re.search(r"lost_reply +2/2 +2/2, 100%", run.out)
    assert (len(project.bundles()), project.report()["problems"]) == (6, [])


def test_an_interrupt_leaves_no_verdict(project):
    project.task()
    project.write(
        "app.py", "import asyncio\nasync def idle(trial):\n  open('began', 'w').close()\n  await asyncio.sleep(99)"
    )
    process = project.start("tooltrace_pytest", "counterfactual", "--task=demo/answer", "--agent=app:idle")
    wait_until((project.root / "began").exists)
    process.send_signal(signal.SIGINT)
    run = project.finish(process)
    assert (run.code, run.out, run.err.splitlines()[-1]) == (130, "", "error: interrupted")


def test_an_experiment_is_not_taken_for_the_agents_own_rate(project, monkeypatch):
    project.task()
    project.write("app.py", "def agent(trial): trial.call('write_file', path='answer.txt', content='42')")
    flags = ("--task=demo/answer", "--agent=app:agent", "--runs=2", "--json")
    sweep = project.cli("benchmark", *flags).json["run_id"]
    perturbed = project.cli("perturb", *flags)
    monkeypatch.chdir(project.root)
    ordinary, experiment = cli("report", "--format=json").json["summaries"]
    assert (perturbed.code, perturbed.json["sweep_id"]) == (0, experiment["sweep_id"])
    assert (ordinary["overall"]["altered"], experiment["overall"]["altered"]) == (False, True)
    assert cli("report").out.count("altered on purpose") == 1
    assert cli("baseline", "--name=main", "--json").json["sweep_id"] == sweep
    assert cli("badge", "--json").json["sweep_id"] == sweep
    badge = cli("badge", "--sweep", experiment["sweep_id"], "--json").json
    assert (badge["message"], badge["color"]) == ("50% (altered, n=4)", "grey")
    [system] = cli("card", "--json").json["systems"]
    assert (system["summary"]["rate"], len(system["trials"]), len(system["tasks"])) == (1, 4, 2)
    assert project.cli("benchmark", "--resume", "--json").json["run_id"] == sweep
    assert f"of sweep {sweep} again" in project.cli("rescore").err
    for command in (["benchmark", "--resume"], ["rescore", "--sweep"]):
        refused = project.cli(*command, experiment["sweep_id"])
        assert (refused.code, "is an experiment" in refused.err) == (2, True), refused
