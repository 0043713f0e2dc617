"""docs/tutorial.md, command by command, and then its report in real Chromium."""

import re
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.components import require
from tests.docs.blocks import DOCS, blocks_of
from tests.docs.running import follow
from tests.reports.viewer.support import QUIET_CHROMIUM
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text

PAGE = DOCS / "tutorial.md"
BLOCKS = blocks_of(PAGE)


def test_the_page_runs_and_the_viewer_shows_the_cause(project):
    (project.root / "pytest.ini").unlink()
    for block in BLOCKS:
        follow(block, project)

    table, link, cause = re.findall('"(.*?)"', PAGE.read_text().split("## Find its cause")[1].split("Put the")[0])
    require(chromium := shutil.which("chromium"), "chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM).new_page()
        page.goto((project.root / "report.html").as_uri())
        page.locator(".card", has_text=table).get_by_role("link", name=link).click(timeout=60_000)
        expect(page.locator("h1")).to_have_text(cause, timeout=60_000)


def test_the_first_result_takes_few_lines():
    first = BLOCKS[: 1 + next(number for number, block in enumerate(BLOCKS) if "$ pytest" in block.text)]
    typed = [
        line for block in first for line in (block.commands() if block.is_shell else block.text.split("\n")) if line
    ]
    assert len(typed) <= 15


def test_another_model_takes_the_stand_ins_place(project):
    (project.root / "pytest.ini").unlink()
    assert project.cli("demo", ".", "--no-run").code == 0
    (project.root / "conftest.py").unlink()
    with ScriptedServer(by_turn(calls(call("get_order", order="C5")), text("It has shipped."))) as server:
        project.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "MODEL": "small"}
        run = project.sweep("-k", "where")
    assert run.code == 0, run
    assert {(each.success, each.tool_calls, each.usage.tokens.total_tokens) for each in project.results()} == {
        (True, 1, 240)
    }
