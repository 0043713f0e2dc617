"""The history shows what happened, and each task's own."""

import json
import re
import shutil
import signal
from html import unescape

import pytest

from tests.extras.server.histories import add_rows, id_of
from tests.extras.server.support import SWEEP_FOLDER, archive_of, by_default_on, sweep_files
from tests.extras.server.test_experiments import Model
from tests.projects import model, wait_until
from tests.scripted_server import ScriptedServer

pytestmark = by_default_on("postgresql")


def series_on(admin, path="/"):
    return [unescape(name) for name in re.findall(r"<h2><a [^>]*>(.*?)</a>", admin.page(path).body.decode())]


@pytest.mark.parametrize("name", ["regressed", "stopped"])
def test_a_sweep_that_failed_its_gate_is_red_with_the_reason(admin, sweeps, name):
    stored = admin.upload(sweeps / name, "label=pr&commit=0123456789abcdef").json
    report = admin.get(f"sweeps/{stored['id']}/report")
    assert bool(report["stopped"]) == (name == "stopped")
    assert stored["verdict"] == stored["rates"][0]["verdict"] == report["verdict"]
    assert (stored["verdict"]["status"], stored["problems"]) == ("red", report["problems"])
    page = admin.page("/")
    assert re.search(r" red .* 01234567 .*against the baseline, .*regressed", page.text)
    assert page.body.count(b'<a class="bad" href="./sweeps/') == 2  # Its success and its cost.


def test_a_point_has_its_cost_and_a_sweep_with_no_stored_verdict_is_never_green(admin, sweeps):
    [rate] = admin.upload(sweeps / "good").json["rates"]
    assert (rate["verdict"]["status"], rate["cost_per_trial"]) == ("green", pytest.approx(0.004))
    assert "green 100% 72.2% to 100% 10 of 10 $0.004" in admin.page("/").text
    unfinished = {name: file for name, file in sweep_files(sweeps / "large").items() if "benchmark-" not in name}
    for archive in (archive_of(sweep_files(SWEEP_FOLDER)), archive_of(unfinished)):
        stored = admin.ok("POST", "sweeps?label=other", archive)
        assert (stored["verdict"], stored["rates"][0]["verdict"], stored["rates"][0]["rate"]) == (None, None, 1)
    text = admin.page("/?label=other").text
    assert (text.count("its files hold no verdict"), "green" in text) == (2, False)


def test_each_agent_of_a_sweep_has_its_own_verdict(admin, sweeps):
    stored = admin.upload(sweeps / "two").json
    assert stored["verdict"]["status"] == "red"
    assert {rate["agent"]: rate["verdict"]["status"] for rate in stored["rates"]} == {
        "openai_compat[temperature:0]": "green",
        "openai_compat[temperature:1]": "red",
    }


def test_two_models_under_one_label_are_two_series(admin, sweeps):
    for name in ("good", "regressed", "large"):
        admin.upload(sweeps / name, "label=main")
    assert series_on(admin) == ["main · openai_compat · large", "main · openai_compat · small"]
    assert series_on(admin, "/?model=small") == ["main · openai_compat · small"]
    assert "answered by stand-in" in admin.page("/").text


def test_every_series_can_be_seen_and_filtered(server, admin):
    with server.services.database.changing(admin.workspace, "ci") as scope:
        for number in range(120):
            add_rows(scope, number, "release" if number < 10 else "pr", {"demo/a": 5})
    assert series_on(admin) == ["pr · my_app:agent · small", "release · my_app:agent · small"]
    assert series_on(admin, "/?label=release&agent=my_app:agent") == ["release · my_app:agent · small"]
    assert "No series matches; did you mean 'release'?" in admin.page("/?label=Release").text
    path, seen = admin.links("/?label=pr", "series/")[0], []
    for offset in (0, 50, 100):
        seen += admin.links(f"{path}?offset={offset}", "sweeps/")
    assert len(set(seen)) == 110
    with server.services.database.changing(admin.workspace, "ci") as scope:
        for number in range(120, 135):
            add_rows(scope, number, f"pr-{number}", {"demo/a": 5})
    [following] = admin.links("/", r"\?offset")
    assert len({*series_on(admin), *series_on(admin, following)}) == 17


def test_a_series_goes_with_its_last_sweep(server, admin, sweeps):
    for name, label in (("good", "main"), ("regressed", "pr"), ("stopped", "main")):
        admin.upload(sweeps / name, f"label={label}")
    admin.ok("DELETE", f"sweeps/{id_of(sweeps / 'stopped')}")
    assert [name.split()[0] for name in series_on(admin)] == ["pr", "main"]
    admin.ok("POST", "retention", {"days": 0})
    assert "tooltrace upload --label main" in admin.page("/").text
    for table in ("series", "points", "task_points"):
        assert server.sql(f"SELECT * FROM {table} WHERE workspace_id = :own", own=admin.workspace) == []


def test_the_tasks_page_tells_what_broke_and_when_from_what_is_flaky(server, admin):
    with server.services.database.changing(admin.workspace, "ci") as scope:
        for number in range(60):
            passes = {"a/steady": 5, "a/flaky": 3 + number % 3, "a/lately": 5 * (number < 55), "a/never": 0}
            add_rows(scope, number, "main", {**passes, "a/long-ago": 5 * (number < 7)})
    text = admin.page("/tasks").text
    assert re.findall(r"(a/[\w-]+) (\w+)", text) == [
        ("a/lately", "broke"),
        ("a/long-ago", "failing"),
        ("a/never", "failing"),
        ("a/flaky", "flaky"),
        ("a/steady", "passing"),
    ]
    lately, long_ago, never, *_ = admin.links("/tasks", r"series/\w+/task")
    assert re.search(r"broke .* between .*00000054 .* and .*00000055 ", admin.page(lately).text)
    assert re.search(r"broke .* between .*00000006 .* and .*00000007 ", admin.page(long_ago).text)
    assert "It has passed in no stored sweep" in admin.page(never).text
    assert "baseline=s54&current=s55" in admin.links(lately, r"compare\?")[0]
    assert len({link for at in (0, 25, 50) for link in admin.links(f"{never}&offset={at}", "sweeps/")}) == 60


def test_any_two_sweeps_can_be_compared(admin, sweeps):
    good, regressed, two = (admin.upload(sweeps / name).json["id"] for name in ("good", "regressed", "two"))
    text = admin.page(f"/compare?baseline={good}&current={regressed}").text
    assert re.search(r"red .*Tasks that regressed demo/t001.* config.temperature.* demo/t001 5 of 5 0 of 5", text)
    assert "improved" in admin.page(f"/compare?baseline={regressed}&current={good}").text
    cells = "baseline_agent=openai_compat[temperature:0]&current_agent=openai_compat[temperature:1]"
    assert "demo/t001 1 of 1 0 of 1" in admin.page(f"/compare?baseline={two}&current={two}&{cells}").text
    assert "There is no sweep 'gone'" in admin.send("GET", f"/compare?baseline=gone&current={good}").text


def test_an_upload_says_when_its_label_is_new_or_missing(admin, sweeps):
    asked = {"good": "label=main", "regressed": "label=main", "stopped": "label=Main", "large": ""}
    assert [admin.upload(sweeps / name, query).json["notes"] for name, query in asked.items()] == [
        ["the label 'main' is new"],
        [],
        ["the label 'Main' is new; did you mean 'main'?"],
        ["no label was given, so it is under 'uploaded'"],
    ]


def test_a_resumed_sweep_replaces_its_interrupted_self_and_nothing_else_does(server, admin, project, tmp_path):
    project.tasks(2, allowed_tools=["write_file"])
    with ScriptedServer(slow := Model(answered=1)) as provider:
        flags = ["benchmark", *model(provider, "--"), "--runs=2", "--concurrency=1"]
        process = project.start("tooltrace_pytest", *flags)
        wait_until(lambda: slow.is_holding and project.bundles(), 200)
        process.send_signal(signal.SIGINT)
        assert project.finish(process).code == 130
        interrupted = shutil.copytree(project.results_folder, tmp_path / "interrupted")
        slow.release.set()
        assert project.cli(*flags, "--resume").code == 0
    partial = admin.upload(interrupted, "label=main&commit=abcdef1").json
    assert (partial["rates"][0]["n"], partial["verdict"]["status"]) == (1, "red")
    assert admin.upload(interrupted).status == 409
    [kept] = [each.path.name for each in project.bundles(interrupted) if each.result.outcome == "passed"]
    without = {name: file for name, file in sweep_files(project.results_folder).items() if not name.startswith(kept)}
    assert "with another plan or other results" in admin.send("POST", "sweeps", archive_of(without)).refusal[1]
    folders = len([*(server.services.config.data / "results").iterdir()])

    whole = admin.upload(project.results_folder).json
    assert (whole["label"], whole["commit"], whole["verdict"]["status"]) == ("main", "abcdef1", "green")
    assert whole["notes"] == ["it replaces the unfinished upload of this sweep"]
    assert [each["rates"][0]["n"] for each in admin.listed("sweeps")] == [4]
    assert ("4 of 4" in admin.page("/").text, " red " in admin.page("/").text) == (True, False)
    assert json.dumps(admin.get(f"/sweeps/{whole['id']}/index.json")).count('"passed": 4')
    assert len([*(server.services.config.data / "results").iterdir()]) == folders
    assert admin.upload(interrupted).status == 409
