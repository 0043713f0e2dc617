"""The manual's pages lead to each other."""

import re
from pathlib import Path

import pytest

from tooltrace_pytest.cli import main

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def anchors(file):
    headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "file",
    [README, *PAGES, *sorted((ROOT / "docs/reference").glob("*.md"))],
    ids=lambda file: str(file.relative_to(ROOT)),
)
def test_links_lead_somewhere(file):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", file.read_text())
    for path, anchor in set(re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)):
        target = file.parent / path if path else file
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [file.name for file in PAGES if f"(docs/{file.name})" not in README.read_text()] == []


def test_each_command_is_on_some_page():
    manual = "".join(file.read_text() for file in [README, *PAGES])
    assert [name for name in main.commands if not re.search(rf"(`|tooltrace ){name}(?![\w-])", manual)] == []
