"""The page's verdicts and causes are those of the terminal and the exit code."""

import json
import random
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.projects import Project, cli
from tests.reports.viewer.support import data_in, html_of, trials_in
from tooltrace_pytest.reports.viewer.site import Site
from tooltrace_pytest.results.bundles.plans import read_plans
from tooltrace_pytest.results.sweep_report import BuildVerdict
from tooltrace_pytest.results.sweeps import stored_verdicts

AGENT = """
    import os
    import random
    import signal

    from tooltrace_pytest import ProviderError, shares_no_state

    @shares_no_state
    async def agent(trial):
        chance, get = random.Random(trial.seed), trial.config.get
        if trial.index == get("interrupts"):
            os.kill(os.getpid(), signal.SIGINT)
        if chance.random() < get("outage", 0):
            raise ProviderError("HTTP 529")
        if trial.index >= get("crashes_from", 99):
            return {}[f"key{trial.index}"]
        await trial.acall("write_file", path="answer.txt", content="42" if chance.random() < get("skill", 1) else "41")
"""


def index_of(folder):
    return data_in(html_of(folder.parent / "r.html", folder))["index"]


def opening(index):
    return next(group for group in index["groups"] if group["key"] == index["opens_at"])


def benchmark(project, *flags, **config):
    project.write("app.py", AGENT)
    return project.cli("benchmark", "--agent=app:agent", f"--agent-config={json.dumps(config)}", "--seed=0", *flags)


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A project with a baseline for one agent, and one for two."""
    with closing(Project(tmp_path_factory.mktemp("gated"))) as project:
        project.tasks(3)
        for name, agents in (("one", "app:agent"), ("two", "a=app:agent,b=app:agent")):
            assert benchmark(project, f"--agent={agents}", "--runs=6", f"--out={name}").code == 0
        yield project


def random_sweep(chance):
    """Its flags by their bare names, and the config that goes with them."""

    def config():
        drawn = {"skill": chance.choice([1, 1, 1, 0.8, 0]), "outage": chance.choice([0, 0, 0, 0.1, 1])}
        return drawn | chance.choice([{}] * 6 + [{"interrupts": 1}, {"crashes_from": 2}])

    is_pair = chance.random() < 0.35
    flags = {"agent": "a=app:agent,b=app:agent" if is_pair else "app:agent", "runs": chance.choice([2, 6])}
    flags["agent-config"] = json.dumps({"by_agent": {"a": config(), "b": config()}} if is_pair else config())
    flags["seed"] = chance.randrange(100)
    for name, value in {"min-pass-rate": 0.5, "min-success-rate": 0.7, "baseline": "two" if is_pair else "one"}.items():
        flags |= {name: value} if chance.random() < 0.4 else {}
    switches = [name for name in ("require-conclusive", "sequential") if "baseline" in flags and chance.random() < 0.25]
    return [*(f"{name}={value}" for name, value in flags.items()), *switches]


@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(10, 100), marks=pytest.mark.heavy)], ids=["few", "many"]
)
def test_no_banner_disagrees_with_the_exit_code(gated, seeds):
    seen = set()
    for seed in seeds:
        chance, out = random.Random(seed), gated.root / f"out{seed}"
        if chance.random() < 0.5:  # An earlier sweep in the folder must not colour this one.
            shutil.copytree(gated.root / "one", out)
        flags = [*random_sweep(chance), f"out={out}", f"report={out}.html"]
        if chance.random() < 0.4 or "min-pass-rate=0.5" in flags:  # Only pytest has that option.
            done = gated.pytest("-m", "tooltrace", *(f"--tooltrace-{flag}" for flag in flags))
        else:
            done = gated.cli("benchmark", *(f"--{flag}" for flag in flags))
        said = "".join(re.findall(r"(?m)^(?:red|green|undecided): .*", done.out))
        assert said, (seed, flags, done)
        for index in (data_in(out.with_suffix(".html"))["index"], index_of(out), json.loads(Site(out).index())):
            groups = [each for each in index["groups"] if each["sweep_id"] == opening(index)["sweep_id"]]
            for banner in (each["banner"] for each in groups):
                assert (banner["status"] == "red") == (done.code != 0), (seed, flags, done)
                assert str(BuildVerdict(status=banner["status"], reasons=banner["reasons"]))[:60] == said[:60]
            for group in groups:
                own, shown = group["own_verdict"]["status"], group["banner"]["own"] or [group["banner"]["status"]]
                assert shown[0] == own, (seed, flags, done)
            assert (opening(index)["own_verdict"]["status"] == "red") == (done.code != 0), (seed, flags, done)
        seen.add((said.partition(":")[0], done.code))
    print(sorted(seen))
    assert {status for status, _ in seen} == {"red", "green", "undecided"}


def test_a_failed_run_of_one_trial_is_red(project):
    project.write("app.py", AGENT)
    project.task()
    assert project.cli("run", "--task=demo/answer", "--agent=app:agent", '--agent-config={"skill": 0}').code == 5
    assert opening(index_of(project.results_folder))["banner"]["status"] == "red"


def test_a_sweep_that_stored_no_verdict_is_not_green(sweeps, tmp_path):
    folder = shutil.copytree(sweeps / "main", tmp_path / "main")
    next(folder.glob("benchmark-*.json")).unlink()
    assert opening(index_of(folder))["banner"]["status"] == "unknown"
    assert stored_verdicts(folder, *read_plans(folder)) == {}


@pytest.mark.parametrize("order", [("good", "poor"), ("poor", "good")])
def test_two_agents_are_told_apart_and_neither_has_regressed(project, order):
    project.write("app.py", AGENT)
    project.tasks(4)
    config = {"by_agent": {"good": {"model": "large", "skill": 0.96}, "poor": {"model": "small", "skill": 0.3}}}
    agents = ",".join(f"{name}=app:agent" for name in order)
    done = project.cli(
        "showdown", f"--agents={agents}", f"--agent-config={json.dumps(config)}", "--runs=10", "--seed=0"
    )
    index = index_of(project.results_folder)
    (comparison,) = index["comparisons"]
    assert comparison["title"].startswith("good did better than poor: ")
    assert "regress" not in json.dumps([comparison, [each["banner"] for each in index["groups"]]]).lower()
    assert [each["what"] for each in comparison["differences"]] == ["agent", "config.model", "config.skill"]
    assert index["rankings"][0][1] in done.out


def test_a_crash_is_the_cause_in_the_terminal_and_in_every_report(project):
    project.write("app.py", AGENT)
    project.task(assertions=[{"type": "data_equals", "params": {"path": "answer.txt", "expected": "42"}}])
    config = json.dumps({"skill": 0, "crashes_from": 3})
    done = project.sweep("--tooltrace-agent=app:agent", f"--tooltrace-agent-config={config}", "--tooltrace-runs=23")
    rows = trials_in(index_of(project.results_folder))
    crash, miss = rows[3]["cause"], rows[0]["cause"]
    assert re.fullmatch(r"KeyError: 'key3' \(at app.py:\d+ in agent\)", crash)
    assert miss == "Missed: answer.txt differs at line 1 (expected '42', found '41')"
    assert [row["reason"] for row in rows if row["kind"] == rows[3]["kind"]] == ["Crashed"] * 20
    for text in (done.out, cli("report", "--bundles", project.results_folder).out):
        assert f"20 trials, such as trial 3: {crash}\n3 trials, such as trial 0: {miss}" in text
        assert "trial 3 failed" in text


def test_markdown_gives_the_causes_of_every_task(project):
    project.tasks(7)
    benchmark(project, "--runs=3", skill=0, crashes_from=2)
    page = cli("report", "--bundles", project.results_folder).out
    assert page.count("2 trials, such as trial 0: Missed: ") == page.count("1 trial, such as trial 2: KeyError") == 7


def test_the_gate_names_what_became_of_each_task_and_its_report_holds_the_baselines_passes(project):
    project.tasks(4)
    benchmark(project, "--runs=6")
    assert project.cli("baseline", "--name=main").code == 0
    project.task("demo/t000", assertions=[{"type": "file_exists", "params": {"path": "other.txt"}}])
    project.task("demo/t001", tags=["new"])
    (project.root / "packs/demo/t002.yaml").unlink()
    project.task("demo/t009")
    benchmark(project, "--runs=2", "--baseline=main", "--report=red.html")
    data = data_in(project.root / "red.html")
    (comparison,) = data["index"]["comparisons"]
    assert {row["task_id"]: row["statuses"] for row in comparison["task_rows"]} == {
        "demo/t000": ["regressed", "confirmed", "edited"],
        "demo/t002": ["missing"],
        "demo/t001": ["edited"],
        "demo/t009": ["new"],
    }
    task = opening(data["index"])["tasks"][0]
    assert (task["n"], len(task["trials"]), len(task["confirmations"]) > 0) == (2, 2, True)
    assert data[f"trial:{task['confirmations'][0][0]}"]["beside"]["title"] == "Both trials made the same calls"


def test_a_sweep_is_named_by_its_date_and_its_commit_or_its_folder(project):
    project.task()
    benchmark(project, "--runs=1")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-qb", "fix"], ["commit", "-qm", "first", "--allow-empty"]):
        subprocess.run([*git, *command], cwd=project.root, check=True)
    benchmark(project, "--runs=1")
    labels = [each["label"] for each in index_of(project.results_folder)["groups"]]
    for label, origin in zip(labels, ["tooltrace-results", "fix@[0-9a-f]{8}"], strict=True):
        assert re.fullmatch(rf"app:agent · \d{{4}}-\d\d-\d\d \d\d:\d\d UTC · {origin} · \w{{12}}", label)
