"""Python tasks, datasets, a matrix and labelling, in real Chromium."""

import csv
import re
import shlex
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.projects import Project
from tests.reports.viewer.browser import assert_accessible, card, serving, visit
from tests.reports.viewer.support import data_in, html_of, trials_in
from tests.scripted_server import ScriptedServer, text
from tests.trial.test_helper_models import helper

TESTS = """
    import logging

    import pytest

    from tooltrace_pytest import ModelTurn, TokenUsage, cases, traced

    @traced
    def look_up(order):
        raise AssertionError("it is mocked")

    @traced
    def refund(order, cents):
        look_up(order)
        return cents

    @pytest.mark.tooltrace(runs=3, id="shop/refund")
    @cases("refunds.csv")
    def test_refund(trial, case):
        is_small = trial.config["model"] == "small"
        trial.mock("look_up", "found")
        for name in ("triage", "billing"):
            tokens = TokenUsage(prompt_tokens=100, completion_tokens=10)
            trial.record_turn(ModelTurn(agent=name, model="m", tokens=tokens, cost_usd=0.001 if is_small else 0.004))
        print("refunding", case["order"])
        logging.warning("the gateway is slow")
        paid = refund(case["order"], int(case["cents"]) + (is_small and case["topic"] == "late" and trial.index > 0))
        trial.score("warmth", 0.75)
        assert paid == int(case["cents"])
        assert trial.judge("The reply is polite.", "=cmd() Go away.\\u200b" if trial.index == 2 else "You are welcome.")
"""
ROWS = "id,topic,order,cents\na,late,A-17,1250\nb,late,B-2,990\nc,twice,C-3,100\n"


def judging(request):
    is_rude = "Go away" in request["messages"][1]["content"]
    return text("It is curt.\nVERDICT: FAIL" if is_rude else "It is kind.\nVERDICT: PASS")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with closing(Project(tmp_path_factory.mktemp("shop"))) as project, ScriptedServer(judging) as judge:
        project.write("test_shop.py", TESTS)
        project.write("refunds.csv", ROWS)
        project.done = project.sweep("--tooltrace-matrix=model=small,large", helper("judge", judge))
        assert project.done.code == 1, project.done
        project.page = html_of(project.root / "report.html", project.results_folder)
        project.rows = trials_in(data_in(project.page)["index"])
        yield project


def trial_with(shop, cause):
    return next(row["name"] for row in shop.rows if cause in (row["cause"] or ""))


def test_a_trial_shows_all_that_pytest_knew_and_a_command_that_runs_it_again(page, shop):
    visit(page, shop.page, f"trial/{trial_with(shop, '1251')}", "shop/refund-a trial 1")
    cause = page.locator(".banner .reason").inner_text()
    assert re.fullmatch(r"test_shop.py:\d+: .*assert 1251 == 1250", cause)
    assert f"such as trial 1: {cause}" in shop.done.out
    expect(card(page, "What pytest said").locator(".removed")).to_contain_text('assert paid == int(case["cents"])')
    expect(card(page, "What pytest said").locator(".explained").first).to_contain_text("assert 1251 == 1250")
    expect(card(page, "Prints and logs").locator("pre")).to_contain_text(["refunding A-17", "the gateway is slow"])
    expect(card(page, "Case").locator("pre")).to_have_text(["a", "late", "A-17", "1250"])
    expect(card(page, "Facts")).to_contain_text("warmth0.75")
    expect(card(page, "Agents and models").locator("td:first-child")).to_have_text(["triage", "billing"])
    expect(page.locator(".step b")).to_contain_text(["Model of triage", "Model of billing", "refund", "look_up"])
    expect(page.locator("#call-2 .badge")).to_have_text("mocked")
    assert_accessible(page)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    again = shop.run(program, *arguments, "--tooltrace-out=again")
    assert (again.code, "0 of 1 trial passed" in again.out, "assert 1251 == 1250" in again.out) == (1, True, True)

    page.get_by_role("link", name="Beside a pass").click()
    expect(page.locator("h1")).to_have_text("The failing trial gave refund other arguments")
    visit(page, shop.page, f"trial/{trial_with(shop, 'the judge')}", "trial 2")
    expect(card(page, "What the judge said")).to_contain_text("It is curt.")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "dark"), (360, "light")])
def test_a_matrix_shows_its_cells_their_cost_and_each_case_across_them(page, shop, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    visit(page, shop.page, "matrix", "Matrix of tests")
    expect(card(page, "Cells").locator(".rate .note")).to_have_text(["4/9", "6/9"])
    expect(page.locator(".point title")).to_have_text(["small: 44.4% for $0.002", "large: 66.7% for $0.008"])
    assert page.locator(".effects td").nth(4).text_content() in shop.done.out
    expect(page.locator(".heat")).to_have_text(["1/3", "2/3", "1/3", "2/3", "2/3", "2/3"])
    assert_accessible(page)
    page.locator(".heat").first.click()
    expect(page.locator("main [role=status]")).to_have_text("3 of 9 trials")


def test_a_datasets_columns_group_and_filter_the_trials(page, shop):
    visit(page, shop.page, "", "4 of 9 trials passed")
    expect(card(page, "Cases by column").locator("a, .rate .note")).to_have_text(["late", "2/6", "twice", "2/3"])
    assert_accessible(page)
    card(page, "Cases by column").get_by_role("link", name="late").click()
    expect(page.locator("main [role=status]")).to_have_text("6 of 9 trials")
    page.get_by_label("Column").select_option("order")
    page.get_by_label("Value").select_option("B-2")
    expect(page.locator(".trials a.task")).to_have_text(["shop/refund-b"] * 3)


@pytest.fixture
def sampled(project, shop):
    shutil.copytree(shop.results_folder, project.results_folder)
    assert "labels.csv.html" in project.cli("calibrate", "--agent=tests[model:large]").out
    return project


def label_three(page):
    """As pass, fail and pass, with no wait between the keys."""
    expect(page.locator("h1")).to_have_text("Does it meet the criterion?")
    expect(page.locator(".question h2")).to_have_text("The reply is polite.")
    page.get_by_role("button", name="Open all").click()
    assert not any(
        word in page.locator("main").text_content() for word in ("VERDICT", "curt", "kind", "failed", "passed")
    )
    page.keyboard.press("f")
    expect(page.locator(".reveal")).to_contain_text("VERDICT")
    page.keyboard.type("pjfjpjpu")
    expect(page.locator(".banner")).to_contain_text("4 of 9")
    expect(page.locator("#pass")).to_have_attribute("aria-pressed", "false")
    expect(page.get_by_role("heading", name="3 of 9 labelled")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="3 of 9 labelled")).to_be_visible()
    assert "VERDICT" not in page.locator("main").text_content()


def assert_calibrate_reads_them(project, before):
    with (project.root / "labels.csv").open(encoding="utf-8-sig", newline="") as opened:
        rows = list(csv.DictReader(opened))
    assert [row.pop("label") for row in rows] == ["pass", "fail", "pass", *[""] * 6]
    assert rows == [{key: row[key] for key in row if key != "label"} for row in csv.DictReader(before.splitlines())]
    assert {row["text"][:7] for row in rows} == {"'=cmd()", "You are"}
    assert project.cli("calibrate", "--json").json["labelled"] == 3


def test_labels_given_offline_survive_a_reload_and_are_saved_for_calibrate(page, sampled):
    before = (sampled.root / "labels.csv").read_text(encoding="utf-8-sig")
    page.goto((sampled.root / "labels.csv.html").as_uri())
    label_three(page)
    page.keyboard.press("k")
    expect(page.locator(".reveal")).to_contain_text("The judge said")
    assert_accessible(page)
    with page.expect_download() as saving:
        page.keyboard.press("s")
    saving.value.save_as(sampled.root / saving.value.suggested_filename)
    assert_calibrate_reads_them(sampled, before)


def test_labels_given_under_serve_go_straight_into_the_file(page, sampled, tmp_path):
    before = (sampled.root / "labels.csv").read_text(encoding="utf-8-sig")
    flags = f"--dir={sampled.results_folder}", f"--labels={sampled.root / 'labels.csv'}"
    with serving(page, tmp_path / "elsewhere", *flags) as (server, url):
        page.goto(url)
        label_three(page)
        assert page.request.put(f"{url}labels/absent", data="pass").status == 404
        assert page.request.put(f"{url}labels/absent", data="=1").status == 400
        server.terminate()
        server.wait()
        page.keyboard.press("p")
        expect(page.get_by_role("alert")).to_contain_text("The label was not saved")
    assert_calibrate_reads_them(sampled, before)
