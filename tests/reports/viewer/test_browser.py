"""The page, in real Chromium. Every test also fails on a console error, or a request that it does not expect."""

import json
import signal
from contextlib import closing
from importlib.resources import files

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from tests.projects import Project
from tests.reports.viewer.browser import address_of, assert_accessible, card, visit
from tests.reports.viewer.support import HOSTILE, bundle_of, html_of
from tests.results.bundles.test_store import stored
from tooltrace_pytest.api.text import percent, printable
from tooltrace_pytest.cli import main
from tooltrace_pytest.reports.viewer import report as reporter
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.metrics import METRICS


def test_the_overview_says_what_got_worse_and_leads_to_the_missed_assertion_and_the_slip(page, report):
    visit(page, report, "", "Success rate fell from 100% to 44.4%")
    expect(page.locator(".banner")).to_contain_text("config.careless from false to true")
    expect(page.locator(".tiles")).to_contain_text("18 planned, 1 errored; 38.9% to 44.4% with those")
    expect(page.locator(".tile", has_text="Cost").locator(".figure")).to_have_text("not measured")
    expect(page.locator(".grid .cells:not(.again) a.sign")).to_have_count(18)
    expect(page.locator(".grid .cells:not(.again) a.sign.bad")).to_have_count(10)
    expect(card(page, "Failures by cause")).to_contain_text("Not measured: the provider broke")

    card(page, "What got worse").get_by_role("link", name="Missed: the answer is 42").click()
    expect(page.locator(".assertion.missed")).to_be_in_viewport()
    expect(page.locator(".assertion.missed")).to_contain_text("41")
    expect(page.locator(".diff .added").first).to_have_text("+41")

    page.get_by_role("link", name="Beside a pass").click()
    expect(page.locator("h1")).to_have_text("The failing trial gave write_file other arguments")
    expect(page.locator(".pair.same")).to_have_count(1)
    expect(page.locator(".parting mark")).to_have_text(["42", "41"])


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_no_view_has_a_serious_axe_finding_or_scrolls_sideways(page, report, sweeps, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    views = {
        "": "Success rate fell",
        "trials": "Trials",
        address_of(sweeps / "branch", "nested", 0): "demo/nested",
        address_of(sweeps / "branch", "hostile", 1, "pair"): "The failing trial",
        "compare": "A regression is established",
    }
    for address, heading in views.items():
        visit(page, report, address, heading)
        assert_accessible(page)


def test_agent_text_stays_text_in_every_view(page, report, sweeps):
    visit(page, report, address_of(sweeps / "branch", "hostile", 1), "demo/hostile")
    page.get_by_role("button", name="Open all").click()
    call = page.locator("#call-1")
    for place in (call.locator("b"), call.locator("dt").first, call.locator("pre").first):
        expect(place).to_have_text(printable(HOSTILE))
    expect(page.locator(".step.agent_message pre")).to_have_text(printable(HOSTILE))
    views = {
        address_of(sweeps / "branch", "hostile", 1): "demo/hostile",
        address_of(sweeps / "branch", "hostile", 1, "pair"): "The failing trial",
        "": "Success rate fell",
        "trials": "Trials",
        "compare": "A regression",
    }
    for address, heading in views.items():
        visit(page, report, address, heading)
        expect(page.locator("main")).to_contain_text(HOSTILE.partition("\x1b")[0])
        assert page.locator("main :is(script, img)").count() == 0
        assert page.evaluate("window.hacked") is None


def test_the_policy_would_stop_markup_that_got_past_the_page(page, report):
    visit(page, report, "trials", "Trials")
    outcome = page.evaluate("try { document.body.innerHTML = '<b>' } catch (error) { error.name }")
    assert outcome == "TypeError"
    assert "TrustedHTML" in page.problems.pop()


def test_a_timeline_nests_calls_and_shows_faults_and_only_raster_images(page, report, sweeps):
    visit(page, report, address_of(sweeps / "branch", "nested", 0) + "?call=2", "demo/nested")
    expect(page.locator(".step.call b")).to_have_text(["price", "look_up", "look_up", "write_file", "write_file"])
    outer, inner = (page.locator(f"#call-{number} b").bounding_box()["x"] for number in (1, 2))
    assert inner > outer
    expect(page.locator("#call-2 .badge")).to_have_text(["error", "injected"])
    expect(page.locator("details[open]")).to_contain_text("tool_failure")
    expect(page.locator("figcaption code")).to_have_text(["given.png", "chart.bin"])
    assert page.locator("img").evaluate_all("(all) => Promise.all(all.map((each) => each.decode()))") == [None, None]
    page.get_by_label("Find in this transcript").fill("NOTES.txt")
    expect(page.locator(".step.call:visible")).to_have_count(1)


def test_filters_and_search_live_in_the_address(page, report):
    visit(page, report, "trials", "Trials")
    count = page.locator("main [role=status]")
    page.get_by_label("Outcome").select_option("failed")
    expect(count).to_have_text("10 of 18 trials")
    page.get_by_label("Search").fill("finished NUMBER 3.")
    expect(count).to_have_text("1 of 18 trials")
    page.reload()
    expect(count).to_have_text("1 of 18 trials")
    expect(page.locator(".trials .named")).to_have_text("demo/answertrial 3")
    visit(page, report, "trial/%zz", "Not in this report")


def test_the_keyboard_is_enough(page, report):
    visit(page, report, "", "Success rate fell")
    page.locator(".grid a.sign").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("demo/hostile trial 2")
    expect(page.locator("h1")).to_be_focused()
    page.keyboard.press("j")
    expect(page.locator("h1")).to_have_text("demo/hostile trial 3")
    page.keyboard.press("/")
    expect(page.get_by_label("Find in this transcript")).to_be_focused()


def test_the_comparison_has_the_gates_verdicts(page, report):
    visit(page, report, "compare", "A regression is established")
    expect(page.locator(".banner")).to_contain_text("the gate that the sweep ran under")
    for metric, verdict in {"success rate": "regressed", "cost per run": "not measured"}.items():
        row = page.locator(".metrics tr", has=page.get_by_text(metric, exact=True))
        expect(row.locator(".badge")).to_have_text(verdict)
    expect(page.locator(".both a.sign")).to_have_count(36)


def test_the_page_names_damage_and_says_which_transcripts_it_holds(page, branch, tmp_path, monkeypatch):
    monkeypatch.setattr(reporter, "MOST_TRANSCRIPTS", 4)
    damaged = bundle_of(branch, "answer", 4)
    (damaged / "trace.jsonl").write_text("{")
    report = html_of(tmp_path / "small.html", branch)
    page.goto(report.as_uri())
    expect(page.locator(".notice.doubt")).to_contain_text("1 damaged bundle left out")
    expect(page.locator(".notice.doubt")).to_contain_text(f"{damaged.name}: trace.jsonl does not match its checksum")
    expect(page.locator(".grid .cells:not(.again) a.sign")).to_have_count(17)
    expect(page.locator(".banner")).to_contain_text("Red")
    expect(page.locator(".banner")).to_contain_text("2 tasks regressed: demo/answer, demo/hostile")
    page.get_by_role("link", name=f"4 of {len([*branch.glob('*.tooltrace')]) - 1} transcripts").click()
    expect(page.locator("main [role=status]")).to_have_text("4 of 17 trials")
    visit(page, report, address_of(branch, "answer", 5), "demo/answer")
    expect(card(page, "This transcript is not embedded")).to_contain_text("Missed: the answer is 42")


def test_a_bundle_of_tooltrace_bench_shows_and_says_that_no_model_was_measured(page, tmp_path):
    diff = "\r\n".join([*"--- /dev/null\n+++ a.txt", "+tidy"])
    bundle = stored(tmp_path, **{"task.yaml": b"objective: Tidy up.\r\n", "workspace.diff": diff.encode()})
    visit(page, html_of(tmp_path / "old.html", bundle), "", "0 of 1 trial passed")
    expect(page.locator(".banner")).to_contain_text("no model was measured")
    page.locator(".grid a.sign").click()
    expect(page.locator(".assertion.missed")).to_contain_text("missing")
    expect(page.locator(".step.call b")).to_have_text(["read_file", "shell"])
    expect(page.locator(".step.task_start .gist")).to_have_text("Tidy up.")
    expect(page.locator(".diff span")).to_have_text(["--- /dev/null", "+++ a.txt", "+tidy"])


def test_an_ingested_trace_claims_no_verdict_no_time_and_no_diff(page, tmp_path):
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Good day."}]
    (tmp_path / "in.jsonl").write_text(json.dumps({"messages": messages}))
    CliRunner().invoke(main, ["ingest", "--in", str(tmp_path / "in.jsonl"), "--bundles", str(tmp_path / "out")])
    visit(page, html_of(tmp_path / "traffic.html", tmp_path / "out"), "", "None of 1 trial was measured")
    page.get_by_role("link", name="Trial 0: unscored").click()
    expect(card(page, "Timeline")).to_contain_text("not timed")
    expect(card(page, "Changes to the workspace")).to_contain_text("Not recorded.")


def test_serve_follows_a_running_sweep_and_loads_transcripts_on_demand(page, branch, tmp_path):
    (tmp_path / "later").mkdir()
    held_back = [*branch.glob("*-hostile-*.tooltrace"), *branch.glob("benchmark-*.json")]
    later = [path.rename(tmp_path / "later" / path.name) for path in held_back]
    with closing(Project(branch)) as project:
        server = project.start("tooltrace_pytest", "serve", "--dir=.", "--port=0")
        (url,) = [word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:")]
        page.goto(url)
        expect(page.locator(".banner")).to_contain_text("12 of 18 trials finished")
        for path in later:
            path.rename(branch / path.name)
        expect(page.locator("h1")).to_have_text("Success rate fell from 100% to 44.4%")
        assert set(page.requested) == {url, f"{url}index.json"}
        page.get_by_role("link", name="Missed: the answer is 42").first.click()
        expect(page.locator(".assertion.missed")).to_be_visible()
        assert set(page.requested) - {url, f"{url}index.json"} == {
            f"{url}trials/{bundle_of(branch, 'answer', 1).stem}.json"
        }
        page.goto("about:blank")
        page.requested.clear()
        server.send_signal(signal.SIGINT)
        stopped = project.finish(server)
        assert (stopped.code, stopped.err) == (0, "")


def test_the_page_rounds_as_python_does(page):
    """Ties, and values that only look like ties in decimal."""
    values = [0, 0.125, 0.375, 0.0625, 0.0125, 0.0000125, 0.285, 0.995, 1, 2.675, 100.5, 101.5, 1234.565]
    script = (files("tooltrace_pytest.reports.viewer") / "assets/dom.js").read_text()
    page.goto("about:blank")
    shown = page.evaluate(
        f"(all) => {{ {script}; return all.map((v) => [number(v), dollars(v), percent(v % 1)]) }}", values
    )
    assert [float(text.replace(",", "")) for text, *_ in shown] == [
        float(METRICS["steps"].show(each).replace(",", "")) for each in values
    ]
    assert [rest for _, *rest in shown] == [[dollars(each), percent(each % 1)] for each in values]
