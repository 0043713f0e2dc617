"""Every block of every page is parsed, and is run unless its mark says why not. blocks.py explains the marks."""

import re
from contextlib import ExitStack, contextmanager

import click
import pytest

from tests.docs.blocks import DOCS, ROOT, blocks_of, prose_of
from tests.docs.parsing import parse, parse_command
from tests.docs.running import follow
from tests.docs.seeds import seed
from tooltrace_pytest.cli import main

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md")), *sorted(DOCS.glob("reference/*.md"))]
WITH_BLOCKS = [page for page in PAGES if blocks_of(page)]


def name_of(page):
    return str(page.relative_to(ROOT))


@contextmanager
def at(block):
    try:
        yield
    except BaseException as error:
        error.add_note(f"in the block at {block.place}")
        raise


@pytest.mark.parametrize("page", [page for page in WITH_BLOCKS if page.name != "tutorial.md"], ids=name_of)
def test_a_page_runs_from_top_to_bottom(page, project):
    with ExitStack() as stack:
        seed(page.name, project, stack)
        for block in blocks_of(page):
            with at(block):
                follow(block, project)


@pytest.mark.parametrize("page", WITH_BLOCKS, ids=name_of)
def test_a_pages_blocks_parse(page, parse_pytest):
    for block in blocks_of(page):
        if block.mark or not block.is_shell:  # Running the others parses them.
            with at(block):
                parse(block, parse_pytest)


def test_the_references_examples_parse(parse_pytest):
    examples = re.findall(r"(?m)^    (tooltrace .*)", (DOCS / "reference/commands.md").read_text())
    assert len(examples) >= len(main.commands) / 2
    for example in examples:
        parse_command(example, parse_pytest)


def flags_of(command):
    below = command.commands.values() if isinstance(command, click.Group) else ()
    return {"--help", *(flag for each in command.params for flag in each.opts)}.union(*map(flags_of, below))


def test_the_prose_names_only_commands_and_flags_that_exist():
    options = set(re.findall(r"--tooltrace-[\w-]+", (DOCS / "reference/options.md").read_text()))
    unknown = []
    for page in PAGES:
        for code in re.findall(r"`([^`\n]+)`", prose_of(page)):
            unknown += [(page.name, flag) for flag in re.findall(r"--tooltrace-\w[\w-]*", code) if flag not in options]
            if found := re.match(r"tooltrace ([a-z][\w-]*)(.*)", code):
                command = main.commands.get(found[1])
                if not command or set(re.findall(r"(?<!\S)--[\w-]+", found[2])) - flags_of(command):
                    unknown.append((page.name, code))
    assert unknown == []
