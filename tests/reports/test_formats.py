"""Each format, read back with a parser of its own."""

import csv
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.projects import cli
from tests.reports.support import HOSTILE, SAMPLES, store
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.reports.reporters import BUILTIN_REPORTERS
from tooltrace_pytest.reports.stored import StoredReport

FORMATS = {"json": "json", "csv": "csv", "md": "md", "junit": "xml"}


def written(suffix, *flags):
    finished = cli("report", f"--output=out/report.{suffix}", *flags)
    assert finished.code == 0, finished
    return Path(f"out/report.{suffix}").read_bytes().decode()


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def rendered(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def assert_is_only_text(texts):
    """By format."""
    for text in texts.values():
        assert printable(text.replace("\r\n", "\n")) == text.replace("\r\n", "\n")
    json.loads(texts["json"])
    tags = {each.tag for each in ElementTree.fromstring(texts["junit"]).iter()}
    assert tags <= {"testsuites", "testsuite", "properties", "property", "testcase", "failure", "error", "skipped"}
    for delimiter in ",;":
        for cells in csv.reader(texts["csv"].splitlines(), delimiter=delimiter):
            assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]
    page = rendered(texts["md"])
    assert not re.findall(r"<(?!/|(?:h[123]|p|strong|pre|code|table|thead|tbody|tr|th|td)\b)", page)
    assert page.count("<h1") == 1
    # A pipe that split a cell would push the last one out of its row.
    assert all(re.search(r">(-|\$[\d.]+)</td>\n$", row) for row in re.findall(r"(?s)<tr>\n(<td.*?)</tr>", page))


def test_every_format_counts_what_the_sweep_counted(results, mixed_sweep):
    (summary,) = json.loads(written("json"))["summaries"]
    assert summary["overall"] == mixed_sweep.overall()
    assert [summary["overall"][key] for key in ("planned", "passed", "failed", "errored")] == [12, 6, 5, 1]
    assert summary["problems"] == ["the success rate of 54.5% is under the minimum of 90%"]

    table = rows(written("csv"))
    assert sorted(row["outcome"] for row in table) == ["errored", *["failed"] * 5, *["passed"] * 6]
    assert [row["trial"] for row in table] == [*"0123"] * 3
    errored = next(row for row in table if row["outcome"] == "errored")
    assert (errored["score"], errored["cost_usd"], errored["total_tokens"]) == ("", "", "")

    root = ElementTree.fromstring(written("xml"))
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["13", "6", "1", "0"]
    assert [len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")] == [13, 6, 1]
    assert "missed: file_contains#0" in root.find(".//testcase[@classname='demo/flaky']/failure").text
    assert root.find(".//property[@name='tooltrace_planned']").get("value") == "12"

    page = written("md")
    assert "6 of 11 trials passed over 3 tasks: 54.5%" in page
    assert re.findall(r"(?m)^\| `demo/(\w+)` \| (\S+)", page) == [("hostile", "0/3"), ("flaky", "2/4"), ("good", "4/4")]
    assert re.findall(r"### Why `demo/(\w+)`", page) == ["hostile", "flaky"]


def test_a_real_agents_text_stays_text(results):
    texts = {name: written(suffix) for name, suffix in FORMATS.items()}
    assert_is_only_text(texts)
    assert all("onerror=alert(1)" in text for text in texts.values())
    assert "\x1b[2J" in json.loads(texts["json"])["results"][0]["final_output"]
    assert {name: cli("report", "--format", name).out for name in texts} == {
        name: text.replace("\r\n", "\n") for name, text in texts.items()
    }


pieces = st.sampled_from([*HOSTILE.replace("\udc00", "").split(" "), *"|`\\\"';=-\n\t", "```", "\\|", " "])


@given(st.lists(pieces | st.text(max_size=3), min_size=1, max_size=6).map("".join))
def test_any_text_in_any_place_stays_text(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("any")
    places = dict.fromkeys(["task_id", "agent", "sweep_id", "failure_reason", "failure_detail", "final_output"], text)
    missed = {"key": text, "type": text, "score": 0, "weight": 1, "detail": text}
    store(folder, outcome="failed", anomalies=[text], assertions=[missed], **places)
    report = StoredReport.of([folder])
    for name in FORMATS:
        BUILTIN_REPORTERS[name](report, folder / name)
    assert_is_only_text({name: (folder / name).read_bytes().decode() for name in FORMATS})


@pytest.mark.parametrize("harm", ["edited", "truncated", "missing file", "no manifest"])
def test_a_damaged_bundle_is_named_and_counted_and_the_rest_are_reported(results, harm):
    bundle = next(results.glob("*good-1.tooltrace"))
    match harm:
        case "edited":
            (bundle / "workspace.diff").write_text("tampered")
        case "truncated":
            (bundle / "manifest.json").write_text("{")
        case _:
            (bundle / ("trace.jsonl" if harm == "missing file" else "manifest.json")).unlink()
    report = json.loads(written("json"))
    assert [Path(each["bundle"]).name for each in report["damaged"]] == [bundle.name]
    (summary,) = report["summaries"]
    assert (len(report["results"]), summary["overall"]["planned"], summary["overall"]["passed"]) == (11, 12, 5)
    assert "1 planned trial left no result" in summary["problems"]
    table = rows(written("csv"))
    assert (len(table), table[-1]["outcome"], Path(table[-1]["bundle"]).name) == (12, "damaged", bundle.name)
    suite = ElementTree.fromstring(written("xml")).find("testsuite[@name='damaged bundles']")
    assert (suite.get("errors"), Path(suite.find("testcase").get("name")).name) == ("1", bundle.name)
    assert re.search(rf"1 damaged bundle\b.*\n\n```text\n.*{bundle.name}", written("md"))


@pytest.mark.parametrize(
    "command", ["report", "cost", "hardware", "badge", "platforms --out=push", "export --out=all --format=csv"]
)
def test_every_command_names_damage_and_fails_only_if_nothing_is_left(here, command):
    sound, unparsable = store(), store(files={"trace.jsonl": b"{"})
    finished = cli(*command.split(), "--bundles=tooltrace-results")
    assert finished.code == 0, finished
    assert f"{unparsable.name}: trace.jsonl:1" in finished.err
    assert "left out 1 damaged bundle" in finished.err
    shutil.rmtree(sound)
    finished = cli(*command.split(), "--bundles=tooltrace-results")
    assert (finished.code, unparsable.name in finished.err) == (5, True), finished


def test_outcomes_that_were_not_measured_are_no_passes(here):
    for outcome in ("unscored", "cancelled"):
        store(outcome=outcome, timed=False, wall_ms=None)
    root = ElementTree.fromstring(written("xml"))
    assert (root.get("tests"), root.get("skipped")) == ("2", "2")
    assert [(row["score"], row["wall_ms"]) for row in rows(written("csv"))] == [("", "")] * 2
    assert "| 0/0 | - | - | 2 |" in written("md")


def keys(value, prefix=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, each in pairs for key in (prefix + name, *keys(each, f"{prefix}{name}."))}


def test_the_frozen_report_still_opens_and_todays_has_all_its_keys(here):
    frozen = (SAMPLES / "report-v1.json").read_text()
    assert keys(json.loads(frozen)) <= keys(json.loads(written("json", "--bundles", SAMPLES / "format-1")))
    assert cli("export", "--stdin", "--out=.", "--format=csv", typed=frozen).code == 0
    assert [(row["outcome"], row["cost_usd"]) for row in rows(Path("report.csv").read_text())] == [("passed", "0.001")]
