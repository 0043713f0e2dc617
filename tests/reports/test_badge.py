"""`tooltrace badge`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.projects import cli
from tests.reports.support import store


@pytest.mark.parametrize(
    ("block", "message", "color"),
    [
        ({"n": 10, "rate": 1}, "100% (n=10)", "amber"),
        ({"n": 100, "rate": 0.95}, "95% (n=100)", "green"),
        ({"runs": 3, "rate": 1}, "100% (n=3)", "red"),
        ({"n": 100, "rate": 0.5}, "50% (n=100)", "red"),
        ({"n": 100, "rate": 1, "planned": 200}, "100% (n=100 of 200)", "grey"),
        ({"n": 100, "rate": 1, "scripted": True}, "100% (scripted, n=100)", "grey"),
        ({"n": 0, "rate": None, "planned": 5}, "not measured (n=0 of 5)", "grey"),
    ],
)
def test_the_message_has_the_size_and_the_colour_follows_the_lower_bound(here, block, message, color):
    Path("summary.json").write_text(json.dumps({"summary": {"overall": block}}), encoding="utf-8-sig")
    answer = cli("badge", "--summary=summary.json", "--out=site/b.svg", "--json").json
    assert (answer["message"], answer["color"]) == (message, color)
    endpoint, svg = json.loads(Path("site/b.json").read_text()), ElementTree.parse("site/b.svg")
    assert (endpoint["schemaVersion"], endpoint["message"]) == (1, message)
    assert svg.findall(".//{*}text")[1].text == message
    assert svg.findall(".//{*}rect")[-1].get("fill") == f"#{endpoint['color']}"


def test_bundles_a_benchmark_and_a_report_give_one_badge(results):
    assert cli("report", "--output=report.json").code == 0
    sources = ["--bundles=tooltrace-results", "--summary=report.json", f"--summary={next(results.glob('benchmark-*'))}"]
    links = ["--svg-url=https://ci.example/a b.svg", "--link=https://ci.example/x)"]
    assert {cli("badge", source, *links, "--json").json["markdown"] for source in sources} == {
        "[![reliability: 54.5% (n=11 of 12)](https://ci.example/a%20b.svg)](https://ci.example/x%29)"
    }


def test_it_takes_the_latest_sweep_and_never_pools(here):
    store(sweep_id="new", started_at="2026-02-01T00:00:00+00:00")
    store(sweep_id="old", outcome="failed")
    store(sweep_id="old", agent="rival")
    latest = cli("badge")
    assert ("100% (n=1)" in latest.out, "latest sweep, new" in latest.err) == (True, True)
    assert "give --agent" in cli("badge", "--sweep=old").err
    assert "0% (n=1)" in cli("badge", "--sweep=old", "--agent=agent").out


@pytest.mark.parametrize(
    ("content", "flag", "words"),
    [
        ('{"n": 1, "rate": 1}', "--out=s.svg", "would overwrite s.json"),
        ('{"n": 1, "rate": 1}', "--bundles=.", "not both"),
        ('{"n": 1, "rate": 90}', "--out=b.svg", "s.json: overall.rate"),
        ("{", "--out=b.svg", "s.json"),
        ('{"report_version": 2}', "--out=b.svg", "report_version 2 needs a newer"),
    ],
)
def test_bad_input_is_refused(here, content, flag, words):
    Path("s.json").write_text(content)
    finished = cli("badge", "--summary=s.json", flag)
    assert (finished.code, words in finished.err, Path("s.json").read_text()) == (2, True, content), finished


def test_its_endpoint_replaces_only_an_earlier_one(here):
    store()
    assert [cli("badge").code, cli("badge").code, cli("report", "--output=report.json").code] == [0, 0, 0]
    refused = cli("badge", "--out=report.svg")
    assert (refused.code, "would overwrite report.json" in refused.err) == (2, True)
    assert json.loads(Path("report.json").read_text())["report_version"] == 1
