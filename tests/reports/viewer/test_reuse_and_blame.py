"""What `--tooltrace-reuse` and `tooltrace blame` found, in real Chromium."""

import json

from playwright.sync_api import expect

from tests.commands.sweeps.blame.worlds import Job
from tests.reports.viewer.browser import assert_accessible, card, visit
from tests.reports.viewer.support import html_of
from tests.scripted_server import ScriptedServer
from tests.trial.tapes.shop import Shop, flaky_model
from tooltrace_pytest.reports.viewer.site import Site
from tooltrace_pytest.results.blames import blame_path, stored_blame, write_blame


def test_a_change_shows_as_a_diff_and_a_failure_is_set_beside_its_own_pair(page, project):
    with ScriptedServer(flaky_model(0, slip=0, slip_if_confused=1)) as server:
        shop = Shop(project, server, tasks=2)
        shop.record()
        shop.change("tool output")
        shop.reuse("--tooltrace-report=reached.html")
        shop.change("wrong amount")
        shop.reuse("--tooltrace-report=flipped.html")
    visit(page, project.root / "reached.html", "", "")
    gate = card(page, "The gate, task by task")
    expect(gate.locator("tbody tr")).to_have_count(1)
    expect(gate.locator(".badge").last).to_have_text("reached")
    expect(gate.locator(".removed, .added")).to_have_text(
        ["- A1 cost 1250 cents.", "+ A1 cost 1250 cents. Or was it dollars?"]
    )
    expect(gate).to_contain_text("5 of 10 trials followed their recording")
    assert_accessible(page)
    page.locator(".grid a.sign.bad").nth(3).click()
    expect(page.locator(".step.model_turn").first).to_contain_text("reused")
    page.get_by_role("link", name="Beside a pass").click()
    expect(page.locator(".heads h2")).to_have_text(["Passed: trial 3 of the baseline", "Failed: trial 3"])
    expect(page.locator(".parting mark")).to_contain_text(["1250", "12"])
    expect(card(page, "Against its recording").locator("mark")).to_contain_text("dollars")

    visit(page, project.root / "flipped.html", "", "")
    expect(gate).to_contain_text("5 of 5 trials now fail on the same replies")
    page.get_by_role("link", name="Beside a pass").first.click()
    expect(page.locator("h1")).to_contain_text("the cause is in the code")
    expect(page.locator(".parting")).to_have_count(0)


def test_the_step_that_blame_found_is_marked_and_none_is_if_it_found_none(page, project):
    with ScriptedServer(job := Job(4)) as server:
        bundle = job.failed_trial(project, server, {3: "reckless"}, chance=1)
        said = project.cli("blame", bundle.path).out
    visit(page, html_of(project.root / "r.html", project.results_folder), "", "0 of 1 trial passed")
    page.locator(".grid a.sign").click()
    assert card(page, "What blame found").locator("pre").text_content() in said
    expect(page.locator(".step.model_turn").nth(2).locator(".badge")).to_have_text("blamed")
    page.get_by_role("link", name="Beside a pass").click()
    expect(page.locator("h1")).to_have_text('Step 3 of 4 lost the trial: advance(how="reckless")')
    expect(page.locator(".parting [data-side=failed] .call-number")).to_have_text("3")
    assert_accessible(page)

    site = Site(project.results_folder)
    write_blame(bundle.path, stored_blame(bundle.path).model_copy(update={"verdict": "no_single_step", "step": None}))
    assert {each["marked"] for each in json.loads(site.trial(bundle.path.stem))["beside"]["passes"]} == {None}
    blame_path(bundle.path).write_text("{")
    assert json.loads(site.trial(bundle.path.stem))["blame"]["findings"][0].startswith("its finding is damaged: blame-")
