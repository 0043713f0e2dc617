"""What a reporter is given, and the ways to run one."""

import json
import re
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pydantic import BaseModel

from tests.projects import cli, wait_until
from tests.reports.support import store
from tests.reports.viewer.support import data_in, html_of
from tooltrace_pytest.api.errors import PluginError
from tooltrace_pytest.api.reports import SweepSummary
from tooltrace_pytest.reports.payloads import PayloadReport
from tooltrace_pytest.reports.reporters import BUILTIN_REPORTERS
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.writing import run_reporter
from tooltrace_pytest.results.bundles.store import Bundle

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs/examples/reporter/conftest.py"


def summaries(*flags):
    finished = cli("report", "--json", *flags)
    assert finished.code == 0, finished
    return finished.json["summaries"]


def counts(*flags):
    return [(each["sweep_id"], each["overall"]["passed"], each["overall"]["planned"]) for each in summaries(*flags)]


@pytest.mark.parametrize("name", ["json", "csv", "md", "junit"])
def test_each_file_of_each_bundle_is_read_once(results, monkeypatch, name):
    reads, read = Counter(), Bundle.read_unchecked
    monkeypatch.setattr(
        Bundle, "read_unchecked", lambda self, file: reads.update([self.path / file]) or read(self, file)
    )
    assert cli("report", "--format", name).code == 0
    assert reads == Counter(path.relative_to(Path.cwd()) for path in results.glob("*.tooltrace/*"))


def test_a_trial_has_its_whole_bundle(results):
    report = StoredReport.of([results])
    trial = next(each for each in report.trials() if each.result.task_id == "demo/good")
    assert trial.task["allowed_tools"] == ["write_file", "run_code"]
    assert (trial.events[0].type, trial.assertions[0].score, "+42" in trial.diff) == ("task_start", 1, True)
    assert trial.environment["os"]
    assert report.summaries[0].overall.n == 11, "a pass that was left halfway must not count"
    BUILTIN_REPORTERS["json"](report, Path("report.json"))
    assert report.payload() == json.loads(Path("report.json").read_text())


def test_sweeps_agents_and_configs_are_never_pooled(here):
    for fields in ({}, {}, {"sweep_id": "other"}, {"agent": "rival"}, {"agent_config": {"model": "large"}}):
        store(**fields)
    found = sorted((each["sweep_id"], each["agent"][:13], each["overall"]["n"]) for each in summaries())
    assert [(sweep, agent) for sweep, agent, _ in found] == [
        ("other", "agent"),
        ("sweep", "agent"),
        ("sweep", "agent (config"),
        ("sweep", "rival"),
    ]
    assert sorted(n for *_, n in found) == [1, 1, 1, 2]


def test_planned_comes_from_the_plan_but_a_bundle_named_alone_stands_alone(results, mixed_sweep):
    sweep = mixed_sweep.report()["run_id"]
    for bundle in results.glob("*flaky*"):
        shutil.rmtree(bundle)
    assert counts() == [(sweep, 4, 12)]
    assert "4 trials left no result" in cli("report", "--format=junit").out
    assert counts("--bundles", *results.glob("*good*")) == [(sweep, 4, 4)]
    next(results.glob("plan-*")).write_text("{")
    assert counts() == [(sweep, 4, 8)]
    assert f"plan-{sweep}.json" in cli("report").err


def test_a_copy_of_a_trial_counts_once(results):
    store()
    before = counts()
    shutil.copytree(results, "copy")
    assert counts("--bundles", results, "copy") == before
    assert "13 trials came twice" in cli("report", "--bundles", results, "copy").err


def test_merged_shards_are_one_sweep_that_keeps_its_gates_verdict(project, monkeypatch):
    project.tasks(2)
    monkeypatch.chdir(project.root)
    for shard in "01":
        assert project.cli("benchmark", "--runs=2", f"--shard={shard}/2", f"--out={shard}").code == 0
    assert len(summaries("--bundles", "0", "1")) == 2
    assert cli("merge", "0", "1", "--out=first").code == 0
    whole = cli("merge", "0", "1", "--out=whole", "--baseline=first", "--json").json
    assert counts("--bundles", "0", "whole", "1") == [(whole["run_id"], 4, 4)]
    assert summaries("--bundles=whole")[0]["comparison"] == whole["gate"]


def test_a_baseline_gives_the_verdict_of_pr_report(here):
    for number in range(20):
        store("old", sweep_id="old", run_id=f"old{number}")
        store(outcome="failed" if number % 4 else "passed")
    judged = cli("pr-report", "--baseline=old", "--current=tooltrace-results", "--json").json
    comparison = summaries("--baseline=old")[0]["comparison"]
    assert (comparison["verdict"], comparison["metrics"]) == ("regressed", judged["metrics"])
    assert "### Against the baseline: regressed" in cli("report", "--baseline=old").out
    assert "against the baseline, success_rate: regressed" in cli("report", "--baseline=old", "--format=junit").out


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("report --bundles=nowhere", 2, "cannot read nowhere"),
        ("report --bundles=.", 2, "holds no bundles"),
        ("report --baseline=nowhere", 2, "not a file, a folder or a recorded baseline"),
        ("report --format=csv --json", 2, "give --out"),
        ("report --output=file/report.csv", 2, "cannot write"),
        ("export --out=x --stdin --bundles=.", 2, "not both"),
    ],
)
def test_bad_arguments_are_explained(here, arguments, code, words):
    store()
    Path("file").touch()
    finished = cli(*arguments.split())
    assert (finished.code, words in finished.err) == (code, True), finished


@pytest.mark.parametrize("source", ["report", "benchmark"])
def test_export_takes_a_payload_and_keeps_what_was_planned(results, source):
    text = cli("report", "--json").out if source == "report" else next(results.glob("benchmark-*")).read_text()
    flags = [f"--format={name}" for name in BUILTIN_REPORTERS]
    finished = cli("export", "--stdin", "--out=out", *flags, typed="\ufeff" + text.replace("\n", "\r\n"))
    assert finished.code == 0, finished
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".csv", ".html", ".json", ".md", ".xml"]
    assert json.loads(Path("out/report.json").read_text())["summaries"] == summaries()
    assert sorted(Path("out/report.csv").read_text().splitlines()) == sorted(
        cli("report", "--format=csv").out.splitlines()
    )


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        ("", "not JSON"),
        ("[]", "must be a JSON object"),
        ("{}", "results: Field required"),
        ('{"results": [{}]}', "results.0.run_id"),
        ('{"trials": [], "report_version": 2}', "report_version 2 needs a newer"),
        ('{"trials": [], "schema_version": 2}', "schema_version 2 needs a newer"),
    ],
)
def test_a_bad_payload_is_refused(here, payload, words):
    finished = cli("export", "--stdin", "--out=out", "--format=csv", typed=payload)
    assert (finished.code, words in finished.err) == (2, True), finished


def test_a_plugins_reporter_runs_by_name_and_one_that_fails_stops_no_other(project, mixed_sweep):
    project.task()
    broken = "\n\ndef broken(report: Report, destination):\n    1 / 0\n"
    project.write("conftest.py", EXAMPLE.read_text().replace("[slowest]", "[broken, slowest]") + broken)
    bundles = f"--bundles={mixed_sweep.results_folder}"
    printed = project.cli("report", bundles, "--format=slowest")
    assert (printed.code, printed.out.count(".tooltrace\n")) == (0, 3), printed
    exported = project.cli("export", bundles, "--out=out", "--json")
    assert (exported.code, [*exported.json["failed"]]) == (5, ["broken"]), exported
    assert "(at conftest.py:" in exported.err
    assert exported.json["files"].keys() == {*BUILTIN_REPORTERS, "slowest"}
    assert (project.root / "out/slowest.txt").read_text() == printed.out


def test_a_built_in_format_does_not_start_pytest(project, mixed_sweep):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    finished = project.cli("report", "--format=csv", f"--bundles={mixed_sweep.results_folder}")
    assert (finished.code, "pydantic" in finished.err, " _pytest" in finished.err) == (0, True, False)


def test_a_red_benchmark_leaves_its_report(mixed_sweep):
    assert "under the minimum of 90%" in (mixed_sweep.root / "out/red report.md").read_text()
    assert "report: out/red report.md" in mixed_sweep.finished.text


def test_pytest_writes_only_its_own_sweep_under_xdist(project, mixed_sweep):
    project.tasks(2)
    project.write("conftest.py", EXAMPLE.read_text())
    project.write("file", "")
    shutil.copytree(mixed_sweep.results_folder, project.results_folder)
    run = project.sweep("-n2", *(f"--tooltrace-report={name}" for name in ("a.json", "file/b.csv", "c.txt")))
    assert (run.code, "cannot write" in run.out) == (1, True), run
    report = json.loads((project.root / "a.json").read_text())
    assert ([each["agent"] for each in report["summaries"]], len(report["results"])) == (["scripted"], 2)
    assert (project.root / "c.txt").read_text().count("\n") == 2


def test_a_name_with_no_format_is_refused_before_any_trial(project):
    project.task()
    run = project.sweep("--tooltrace-report=report.pdf")
    assert (run.code, "end it in one of .json, .csv" in run.err, project.bundles()) == (4, True, []), run


def test_an_interrupted_sweep_leaves_its_reports(project):
    project.task()
    project.write(
        "app.py",
        "import asyncio, pathlib\nasync def agent(trial):\n pathlib.Path('began').touch()\n await asyncio.sleep(100)",
    )
    flags = ["agent=app:agent", "runs=5", "concurrency=1", "report=r.xml", "report=r.html"]
    process = project.start("pytest", *(f"--tooltrace-{flag}" for flag in flags))
    wait_until((project.root / "began").exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 2
    suite = ElementTree.parse(project.root / "r.xml").find("testsuite")
    assert "interrupted" in suite.find("testcase/failure").get("message")
    assert suite.find(".//property[@name='tooltrace_cancelled']").get("value") == "5"
    assert (project.root / "r.html").stat().st_size


def test_a_plugin_gets_what_the_json_has_and_none_of_our_classes(results):
    report, given = StoredReport.of([results], str(results)), []
    run_reporter("own", lambda report, _: given.extend(report.summaries), report, Path("own"))
    (summary,) = given
    assert json.loads(summary.model_dump_json()) == report.payload()["summaries"][0]
    assert (summary.overall.cost.total_tokens, summary.overall.errored_by) == (3120, {"provider": 1})
    assert (summary.per_task["demo/flaky"].pass_at_k[1], summary.comparison.baseline_id) == (0.5, summary.sweep_id)
    assert type(summary) is SweepSummary
    for block in (summary.overall, summary.per_task["demo/good"], summary.comparison):
        assert {name for name in dir(type(block)) if not name.startswith("_")} <= {*dir(BaseModel)}


@pytest.mark.parametrize("crash", [lambda: 1 / 0, lambda: Path("template").read_text(), lambda: sys.exit(0)])
def test_a_plugins_crash_is_its_own_and_has_its_file_and_line(here, crash):
    place = rf"\(at {Path(__file__).name}:{crash.__code__.co_firstlineno} in"
    with pytest.raises(PluginError, match=f"the reporter 'own' failed: .*{place}"):
        run_reporter("own", lambda *_: crash(), StoredReport(), Path("own"))


def test_an_experiments_variants_are_named_by_what_was_varied(project, monkeypatch):
    project.task()
    monkeypatch.chdir(project.root)
    assert project.cli("counterfactual", "--task=demo/answer", "--runs=2").code == 0
    (summary,) = summaries()
    assert summary["alterations"].keys() == summary["per_task"].keys()
    assert sorted(summary["alterations"].values()) == ["as written", "without write_file"]
    titles = {"demo/answer (as written)", "demo/answer (without write_file)"}
    (group,) = data_in(html_of(Path("r.html"), project.results_folder))["index"]["groups"]
    assert {task["id"]: len(task["trials"]) for task in group["tasks"]} == dict.fromkeys(titles, 2)
    page = cli("report").out
    assert set(re.findall(r"(?m)^\| `(.*)`", page)) == titles
    assert re.findall("### Why `(.*)`", page) == ["demo/answer (without write_file)"]
    cases = ElementTree.fromstring(cli("report", "--format=junit").out).findall(".//testcase")
    assert len({(case.get("classname"), case.get("name")) for case in cases}) == 4
    assert cli("report", "--format=csv").out.count(",without write_file\n") == 2
    payload = next(project.results_folder.glob("benchmark-*")).read_bytes()
    assert PayloadReport(payload, "").summaries[0].alterations == summary["alterations"]
