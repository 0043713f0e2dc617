"""The harness fails a page that is wrong."""

import click
import pytest
import yaml

from tests.docs.blocks import blocks_in, shows
from tests.docs.parsing import parse
from tests.docs.running import follow
from tooltrace_pytest.api.errors import TaskError


def block(language, text, mark=""):
    [found] = blocks_in(f"Prose.\n\n{mark and f'<!-- {mark} -->'}\n```{language}\n{text}\n```\n", "page.md")
    return found


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (block("python", "print('in no example')"), "no test covers"),
        (block("text", "Some output.", "not run: "), "no test covers"),
        (block("python", "pass", "run by: test_that_nobody_wrote"), "no such test"),
        (block("yaml", "max_step: 3"), "unknown key"),
        (block("console", "$ tooltrace power --runs many"), "exit 2"),
        (block("console", "$ tooltrace power --runs 200  # exits 5"), "exit 0"),
        (block("console", "$ tooltrace --version\nSomething else."), "exit 0"),
    ],
)
def test_a_wrong_or_untested_block_fails(project, wrong, complaint):
    with pytest.raises((AssertionError, TaskError), match=complaint):
        follow(wrong, project)


@pytest.mark.parametrize(
    "line",
    [
        "tooltrace benchmark --agent ollama",
        "pytest --tooltrace-agent=anthropic",
        "tooltrace backends",
        "tooltrace a2a-card https://agent.invalid",
        "tooltrace platforms --out push | sh",
        "python -m pip install x",
    ],
)
def test_a_command_that_could_reach_another_server_is_not_run(line):
    with pytest.raises(AssertionError, match="not run: REASON"):
        follow(block("sh", line), project=None)  # With no project, nothing can start.
    follow(block("sh", line, "not run: it needs a server"), project=None)


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("sh", "KEY=x tooltrace fleet work --queue q --no-such-flag", click.NoSuchOption),
        ("sh", "cd x && .venv/bin/tooltrace no-such-command", click.UsageError),
        ("console", "$ tooltrace init \\\n  --ci no-such-system > log", click.BadParameter),
        ("console", "$ python -m pytest --tooltrace-no-such-option", pytest.UsageError),
        ("python", "def broken(", SyntaxError),
        ("yaml", "a: b: c", yaml.YAMLError),
        ("json", "{'a': 1}", ValueError),
    ],
)
def test_a_block_that_is_not_run_must_still_parse(parse_pytest, language, text, error):
    with pytest.raises(error):
        parse(block(language, text, "not run: it needs a server"), parse_pytest)


def test_output_is_left_out_only_where_the_page_has_dots():
    output = "one\ntook  0.3 s\n\nthree\n"
    assert shows("one\ntook ... s\n...", output)
    assert not any(shows(shown, output) for shown in ("one\nthree", "one\ntook ... s", "...\ntook 0.4 s\n..."))
