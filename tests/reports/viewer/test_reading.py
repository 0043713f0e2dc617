"""What a reader does with the page: searches, follows links, uses keys, and leaves it open. In real Chromium."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.projects import Project
from tests.reports.viewer.browser import address_of, card, serving, visit
from tests.reports.viewer.support import PIXEL, bundle_of, html_of

EDITOR = f"""
    def agent(trial):
        (trial.workspace / "ends.txt").write_bytes(b"one\\r\\ntwo\\r\\n")
        hidden = "a\\u200bb\\u200fc\\ufeffd\\U000e0041e\\u00a0f \\n\\U0001f468\\u200d\\U0001f469\\u200d\\U0001f467\\n"
        (trial.workspace / "hidden.txt").write_text(hidden)
        (trial.workspace / "query.sql").write_text("++ y\\n")
        for number in range(23):
            (trial.workspace / f"{{number}}.png").write_bytes({PIXEL!r})
        return "No\\u200bthing."
"""


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("edited"))) as project:
        project.write("editor.py", EDITOR)
        project.task(starting_workspace={"ends.txt": "one\ntwo\n", "hidden.txt": "abcde f\n", "query.sql": "-- x\n"})
        project.cli("run", "--task=demo/answer", "--agent=editor:agent")
    return html_of(project.root / "report.html", project.results_folder)


def test_a_change_that_cannot_be_seen_is_spelt_out_and_nothing_is_dropped_in_silence(page, edited):
    visit(page, edited, "", "0 of 1")
    page.locator(".grid a.sign").click()
    expect(card(page, "Images")).to_contain_text("The bundle has 3 more images")
    assert [line.removesuffix("\n") for line in page.locator(".diff .added").all_text_contents()] == [
        r"+one\r",
        r"+two\r",
        r"+a\u200bb\u200fc\ufeffd\U000e0041e\xa0f·",
        "+\U0001f468\u200d\U0001f469\u200d\U0001f467",
        "+++ y",
    ]
    expect(page.locator(".diff .removed").last).to_have_text("--- x")
    expect(page.locator(".step.agent_message .gist")).to_have_text(r"No\u200bthing.")


def test_a_search_finds_whatever_a_row_shows(page, report):
    visit(page, report, "trials", "Trials")
    for shown in {*page.locator(".trials td:nth-child(2)").all_inner_texts()}:
        page.get_by_label("Search").fill(" ".join(shown.split()))
        assert shown in page.locator(".trials td:nth-child(2)").all_inner_texts()


def test_a_link_to_what_is_not_there_says_so(page, report):
    for view in ("", "trials", "compare"):
        visit(page, report, f"{view}?group=gone{view}", "Not in this report")
        expect(page.locator("main")).to_contain_text(f"“gone{view}”")
    for name in ("task", "outcome", "order", "column"):
        visit(page, report, f"trials?{name}=other", "Trials")
        expect(page.locator(".notice")).to_have_text(f"Nothing in this sweep has the {name} “other”.")
    page.get_by_label("Column").select_option("")
    expect(page.locator("main [role=status]")).to_have_text("18 of 18 trials")


@pytest.mark.parametrize("width", [760, 768, 850, 932, 1100])
def test_the_verdicts_of_a_comparison_fit_a_tablet(page, report, width):
    page.set_viewport_size({"width": width, "height": 2000})
    visit(page, report, "compare", "A regression")
    edge = page.locator(".metrics").evaluate("(table) => table.parentElement.getBoundingClientRect().right")
    assert (
        max(page.locator(".metrics .badge").evaluate_all("(all) => all.map((e) => e.getBoundingClientRect().right)"))
        < edge
    )
    assert edge <= page.evaluate("document.documentElement.scrollWidth") <= width


def test_escape_clears_a_search_and_then_leaves_it(page, report):
    visit(page, report, "trials?q=nested", "Trials")
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    expect(page.locator("main [role=status]")).to_have_text("18 of 18 trials")
    expect(page.get_by_label("Search")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_label("Search")).not_to_be_focused()


def test_j_keeps_to_a_filtered_list(page, report):
    visit(page, report, "trials?outcome=passed", "Trials")
    page.keyboard.type("jjk")
    expect(page.locator(".trials a.task").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("demo/answer trial 0")
    page.keyboard.type("jj")
    expect(page.locator("h1")).to_have_text("demo/nested trial 0")


def test_the_menu_of_sweeps_keeps_the_focus_and_the_theme_is_remembered(page, report):
    visit(page, report, "", "Success rate fell")
    page.get_by_label("Sweep").focus()
    for key, heading in (("ArrowDown", "17 of 17 trials passed"), ("ArrowUp", "Success rate fell")):
        page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text(heading)
        expect(page.get_by_label("Sweep")).to_be_focused()
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.evaluate("localStorage.clear()")
    page.goto("about:blank")


def test_the_gates_own_trials_can_be_seen_and_count_in_no_rate(page, report):
    visit(page, report, "", "Success rate fell")
    expect(card(page, "The gate, task by task").locator(".badge")).to_have_text(["regressed", "confirmed"] * 2)
    card(page, "The gate, task by task").locator(".again a.sign").first.click()
    expect(page.locator(".banner")).to_contain_text("It counts in no rate")


def test_serve_waits_for_its_folder_updates_around_a_field_in_use_and_says_when_it_stops(page, sweeps, tmp_path):
    folder = tmp_path / "later"
    with serving(page, tmp_path / "project", f"--dir={folder}") as (server, url):
        page.goto(f"{url}#/trials")
        expect(page.locator("h1")).to_have_text("No trials yet")

        def finish(task):
            path = bundle_of(sweeps / "branch", task, 1)
            shutil.copytree(path, tmp_path / path.name).rename(folder / path.name)

        folder.mkdir()
        shutil.copy(next((sweeps / "branch").glob("plan-*.json")), folder)
        finish("answer")
        count = page.locator("main [role=status]")
        page.get_by_label("Outcome").select_option("failed")
        page.get_by_label("Outcome").focus()
        finish("nested")
        expect(count).to_have_text("1 of 2 trials")
        expect(page.get_by_label("Outcome")).to_be_focused()
        page.get_by_label("Search").press_sequentially("dem")
        finish("hostile")
        expect(count).to_have_text("2 of 3 trials")
        page.keyboard.type("o/h")
        expect(count).to_have_text("1 of 3 trials")
        expect(page.locator(".connection")).to_have_text("live")
        server.terminate()
        expect(page.locator(".connection")).to_have_text("not connected")
        expect(page.get_by_label("Search")).to_be_focused()


def test_a_sign_in_that_ends_or_a_sweep_that_is_deleted_is_told_in_plain_words(page, sweeps, tmp_path):
    def answer(status):
        page.unroute("**/*.json")
        page.route("**/*.json", lambda route: route.fulfill(status=status, json={"detail": "raw"}))

    address = address_of(sweeps / "branch", "answer", 1)
    with serving(page, tmp_path / "project", f"--dir={sweeps / 'branch'}") as (_, url):
        page.goto(url)
        expect(page.locator(".connection")).to_have_text("live")
        answer(401)
        page.evaluate(f"location.hash = '#/{address}'")
        expect(page.locator("main")).to_contain_text("This cannot be shownYour sign-in has ended. Sign in again")
        expect(page.locator(".connection")).to_have_text("signed out")
        answer(404)
        page.get_by_role("link", name="Sign in again").last.click()
        expect(page.locator("h1")).to_have_text("The report could not be loaded")
        expect(page.locator("main")).to_contain_text("This sweep is gone")
        assert page.url.endswith(address)
        page.unroute("**/*.json")


def test_in_a_family_the_spoilt_last_call_is_marked_and_not_an_earlier_one_with_other_values(page, project):
    project.write(
        "spoils.py",
        """
        def agent(trial):
            *steps, last = trial.task.metadata.scripted_script
            for step in steps:
                trial.call(step.tool, **step.args)
            trial.call(last.tool, **{**last.args, "cents": last.args["cents"] + 100 * (trial.index > 2)})
        """,
    )
    project.cli(
        "benchmark", "--agent=spoils:agent", "--task=refunds/split-tender", "--runs=6", "--seed=0", "--report=r.html"
    )
    for bundle in project.bundles()[3:]:
        visit(page, project.root / "r.html", f"pair/{bundle.path.stem}", "gave refund a wrong value for cents")
        expect(page.locator(".parting [data-side=failed] .call-number")).to_have_text(str(bundle.result.tool_calls))
        assert page.locator(".pair:has(b:text-is('get_order'))").get_attribute("data-relation") == "own values"
