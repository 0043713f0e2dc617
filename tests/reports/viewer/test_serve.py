import asyncio
import json
import shutil
import socket

import pytest
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner
from yarl import URL

from tests.reports.viewer.support import bundle_of, data_in, html_of, trials_in
from tooltrace_pytest.cli import main
from tooltrace_pytest.reports.viewer.labels import LabelSite, read_label_rows
from tooltrace_pytest.reports.viewer.serving import application, is_allowed_host
from tooltrace_pytest.reports.viewer.site import Site
from tooltrace_pytest.results.bundles.store import Bundle


def index_of(site):
    return json.loads(site.index())


def ask(source, *paths, **headers):
    """Each status and body, from a server of our own on loopback."""

    async def run():
        async with TestClient(TestServer(application(source, "127.0.0.1"))) as client:
            urls = [URL(f"{client.make_url('/')}{path}", encoded=True) for path in paths]
            replies = [await client.session.get(url, headers=headers) for url in urls]
            return [(each.status, await each.read()) for each in replies]

    return asyncio.run(run())


@pytest.fixture
def opened(monkeypatch):
    """The bundles that are read from here on."""
    names, read = set(), Bundle.read_unchecked
    monkeypatch.setattr(Bundle, "read_unchecked", lambda self, name: names.add(self.path.name) or read(self, name))
    return names


def test_a_folder_that_fills_up_ends_as_the_report_does_and_no_bundle_is_read_twice(sweeps, tmp_path, opened):
    folder = tmp_path / "live"
    site = Site(folder)
    assert index_of(site)["groups"] == []
    folder.mkdir()
    for sweep in (sweeps / "main", sweeps / "branch"):
        shutil.copy(next(sweep.glob("plan-*.json")), folder)
        assert index_of(site)["groups"][-1]["banner"]["status"] == "unfinished"
        for bundle in sorted(sweep.glob("*.tooltrace"), reverse=True):
            shutil.copytree(bundle, folder / bundle.name)
            is_planned = int(bundle.stem.rpartition("-")[2]) < 6  # The gate's confirming trials are in no rate.
            assert (bundle.stem in {trial["name"] for trial in trials_in(index_of(site))}) == is_planned
            assert opened == {bundle.name}
            opened.clear()
        shutil.copy(next(sweep.glob("benchmark-*.json")), folder)
    served = index_of(site)
    assert opened == set()
    written = data_in(html_of(tmp_path / "r.html", folder))["index"]
    for task in (task for group in written["groups"] for task in group["tasks"]):
        for row in task["trials"] + task["confirmations"]:
            row[written["columns"].index("embedded")] = 0
    assert served == written


def test_a_bundle_that_is_damaged_removed_or_replaced_is_noticed(sweeps, branch):
    first, second = bundle_of(branch, "answer", 0), bundle_of(branch, "answer", 1)
    (first / "result.json").write_text("{}")
    site = Site(branch)
    assert index_of(site)["damaged"] == [{"bundle": first.name, "problem": "result.json does not match its checksum"}]
    (branch / "superseded").mkdir()
    for path in (first, second):
        path.rename(branch / "superseded" / path.name)
    shutil.copytree(sweeps / "branch" / first.name, first)
    names = {trial["name"] for trial in trials_in(index_of(site))}
    assert (index_of(site)["damaged"], len(names), first.stem in names, second.stem in names) == ([], 17, True, False)
    (first / "trace.jsonl").write_text("")
    assert json.loads(site.trial(first.stem)) == {"problem": "trace.jsonl does not match its checksum"}


def test_an_unchanged_index_is_not_sent_again(branch):
    site = Site(branch)
    tag = site.get("index.json").headers["ETag"]
    assert site.get("index.json", tag).status == 304
    shutil.rmtree(bundle_of(branch, "answer", 0))
    assert site.get("index.json", tag).status == 200


@pytest.mark.parametrize(
    "pattern", ["*-answer-0.tooltrace", "*-answer-0.tooltrace/trace.jsonl", "plan-*", "benchmark-*"]
)
def test_no_link_is_followed_out_of_the_folder(branch, tmp_path, pattern):
    (link,) = branch.glob(pattern)
    link.symlink_to(link.rename(tmp_path / link.name))
    site = Site(branch)
    index = index_of(site)
    (damage,) = index["damaged"]
    assert "link" in damage["problem"]
    if "answer" in pattern:
        assert len(trials_in(index)) == 17
        assert b"steps" not in site.get(f"trials/{bundle_of(branch, 'answer', 0).stem}.json").body
    else:
        assert index["comparisons"] == []


def test_only_the_page_the_index_and_the_folders_own_trials_are_served(sweeps):
    own, other = bundle_of(sweeps / "branch", "answer", 0), bundle_of(sweeps / "main", "answer", 0)
    served = ask(sweeps / "branch", "", "index.json", f"trials/{own.stem}.json")
    assert [status for status, _ in served] == [200, 200, 200]
    outside = [f"trials/../main/{other.stem}.json", f"trials/..%2Fmain%2F{other.stem}.json", "../clerk.py"]
    odd = [
        f"trials/{other.with_suffix('.json')}",
        f"{own.name}/task.yaml",
        "trials/%00.json",
        f"trials/{'x' * 999}.json",
    ]
    assert {status for status, _ in ask(sweeps / "branch", *outside, *odd)} == {404}


def test_a_request_under_another_sites_name_is_refused(sweeps):
    assert {status for status, _ in ask(sweeps / "branch", "", "index.json", Host="other.test:8000")} == {403}
    assert all(is_allowed_host(name, "Box.test") for name in ("localhost:80", "127.0.0.1", "[::1]:8000", "BOX.test:1"))
    assert not any(
        is_allowed_host(name, "box.test") for name in ("", "localhost.other.test", "127.0.0.1.other.test", "[")
    )


def test_a_built_report_is_served_by_its_file_or_its_folder_and_nothing_beside_it(sweeps, tmp_path):
    file = html_of(tmp_path / "report.html", sweeps / "main")
    (tmp_path / "notes.txt").write_text("private")
    for source in (file, tmp_path):
        page, notes = ask(source, "", "notes.txt")
        assert (page, notes[0]) == ((200, file.read_bytes()), 404)
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/index.html").symlink_to(tmp_path / "notes.txt")
    assert ask(tmp_path / "dist", "")[0][0] == 404


def test_what_cannot_be_served_is_a_usage_error(sweeps):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "no such report": ["--dir", sweeps / "absent.html"],
            "Not a directory": ["--dir", sweeps / "clerk.py"],
            "takes the CSV file": ["--dir", sweeps / "main", "--labels", sweeps / "absent.csv"],
            "is one bundle": ["--dir", bundle_of(sweeps / "main", "answer", 0)],
            "cannot listen": ["--dir", sweeps / "main", "--port", taken.getsockname()[1]],
        }
        for message, arguments in cases.items():
            done = CliRunner().invoke(main, ["serve", *map(str, arguments)])
            assert (done.exit_code, message in done.output) == (2, True), done.output


def test_two_folders_are_compared_and_a_failure_is_set_beside_the_others_pass(sweeps):
    site = Site(sweeps / "branch", sweeps / "main", home="../../")
    (comparison,) = index_of(site)["comparisons"]
    assert [comparison["baseline"], comparison["current"]] == [each["key"] for each in index_of(site)["groups"]]
    beside = json.loads(site.trial(bundle_of(sweeps / "branch", "answer", 3).stem))["beside"]
    assert bundle_of(sweeps / "main", "answer", 3).stem in [each["name"] for each in beside["passes"]]
    assert b'<body data-home="../../">' in site.page()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_labels_file_that_a_spreadsheet_saved_keeps_its_labels_and_its_columns(sweeps, tmp_path, encoding):
    one, two = (bundle_of(sweeps / "main", "answer", trial).stem for trial in (0, 1))
    file = tmp_path / "labels.csv"
    file.write_bytes(f"ID;Label;Note\r\n\r\n{one};YES;Malmö, twice\r\n{two};;=1+1\r\n".encode(encoding))
    site = LabelSite(file, sweeps / "main")
    assert site.label(two, "fail")
    assert [each["label"] for each in index_of(site)["labelling"]["items"]] == ["pass", "fail"]
    assert [row["note"] for row in read_label_rows(file)] == ["Malmö, twice", "'=1+1"]
