import base64
import shutil
from contextlib import closing

import pytest

from tests.components import require
from tests.projects import ANSWER_IS_THERE, Project
from tests.reports.viewer.support import HOSTILE, PIXEL, QUIET_CHROMIUM, html_of

AGENT = f"""
from tooltrace_pytest import Agent, ModelTurn, ProviderError, ToolCallFailed, traced


@traced
def look_up(item: str) -> str:
    return item


@traced
def price(item: str) -> str:
    try:
        return look_up(item)
    except ToolCallFailed:
        return look_up(item)


class Clerk(Agent):
    media_types = frozenset({{"image/png", "image/svg+xml"}})

    async def run(self, trial):
        name = trial.task.id.removeprefix("demo/")
        slips = self.config["careless"] and trial.index > 0
        if name == "nested":
            if trial.index == 5:
                raise ProviderError("HTTP 529")
            price("tea")
            (trial.workspace / "chart.bin").write_bytes({PIXEL!r})
        if name == "hostile":
            trial.record_turn(ModelTurn(text={HOSTILE!r} + "\\udc00"))
            await trial.acall({HOSTILE!r}, **{{{HOSTILE!r}: {HOSTILE!r}}})
            await trial.acall("write_file", path="answer.txt", content={HOSTILE!r} + "42" * (not slips))
            return {HOSTILE!r}
        await trial.acall("write_file", path="notes.txt", content="thinking")
        await trial.acall("write_file", path="answer.txt", content="41" if slips and name == "answer" else "42")
        return f"Finished {{name}} number {{trial.index}}."
"""


def attachment(path, media_type, content):
    return {"path": path, "media_type": media_type, "content_base64": base64.b64encode(content).decode()}


@pytest.fixture(scope="session")
def sweeps(tmp_path_factory):
    """A folder with `main`, and `branch`, which ran under its gate and regressed. Each has 6 trials of 3 tasks."""
    with closing(Project(tmp_path_factory.mktemp("sweeps"))) as project:
        project.write("clerk.py", AGENT)
        project.task("demo/answer", assertions=[{**ANSWER_IS_THERE, "description": "the answer is 42"}])
        project.task("demo/hostile", assertions=[{**ANSWER_IS_THERE, "description": HOSTILE.partition("\x1b")[0]}])
        project.task(
            "demo/nested",
            allowed_tools=["write_file", "price", "look_up"],
            perturbations=[{"kind": "tool_failure", "params": {"tool": "look_up"}}],
            attachments=[
                attachment("given.png", "image/png", PIXEL),
                attachment("drawing.svg", "image/svg+xml", b"<svg xmlns='http://www.w3.org/2000/svg'/>"),
                attachment("liar.png", "image/png", b"<svg xmlns='http://www.w3.org/2000/svg'/>"),
            ],
        )
        run = ["benchmark", "--agent=clerk:Clerk", "--runs=6", "--seed=0"]
        main = project.cli(*run, "--out=main", '--agent-config={"careless": false}')
        branch = project.cli(*run, "--out=branch", '--agent-config={"careless": true}', "--baseline=main")
        assert (main.code, branch.code) == (0, 8), (main, branch)
    return project.root


@pytest.fixture
def branch(sweeps, tmp_path):
    """A copy to change."""
    return shutil.copytree(sweeps / "branch", tmp_path / "branch")


@pytest.fixture(scope="module")
def tab():
    from playwright.sync_api import sync_playwright

    from tests.reports.viewer.browser import PATIENCE_MS

    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.problems, page.requested = [], []
        page.on("console", lambda message: page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.emulate_media(color_scheme="light")
    yield tab
    problems, requested = [*tab.problems], [url for url in tab.requested if not url.endswith(".html")]
    tab.problems.clear()
    tab.requested.clear()
    assert (problems, requested) == ([], [])


@pytest.fixture(scope="session")
def report(sweeps):
    return html_of(sweeps / "report.html", sweeps / "main", sweeps / "branch")
