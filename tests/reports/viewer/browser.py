"""Driving the page in real Chromium."""

import os
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.components import require
from tests.projects import Project
from tests.reports.viewer.support import bundle_of

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


def visit(page, file, address, heading):
    page.goto(f"{file.as_uri()}#/{address}")
    expect(page.locator("h1")).to_contain_text(heading)


def address_of(folder, task, trial, view="trial"):
    return f"{view}/{bundle_of(folder, task, trial).stem}"


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def assert_accessible(page):
    """No serious finding of axe's, and nothing off the side of the screen."""
    axe = Path(os.environ.get("TOOLTRACE_TEST_NODE_MODULES", "node_modules"), "axe-core/axe.min.js")
    require(axe.exists(), "TOOLTRACE_TEST_NODE_MODULES names no folder that holds axe-core")
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
    serious = {each["id"]: each["nodes"][0]["html"] for each in found if each["impact"] in ("serious", "critical")}
    assert serious == {}, page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url


@contextmanager
def serving(page, root, *flags):
    """`tooltrace serve`, and its address. A request that fails is logged, so the log is dropped at the end."""
    root.mkdir(exist_ok=True)
    with closing(Project(root)) as project:
        server = project.start("tooltrace_pytest", "serve", "--port=0", *flags)
        (url,) = [word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:")]
        yield server, url
        page.goto("about:blank")
    assert [each for each in page.requested if not each.startswith(url)] == []
    page.requested.clear()
    page.problems[:] = [each for each in page.problems if "Failed to load resource" not in str(each)]
