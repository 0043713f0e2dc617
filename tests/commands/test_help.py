"""Every command explains itself."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

from tooltrace_pytest.cli import main


def below(group, words=()):
    for word, command in group.commands.items():
        yield (*words, word), command
        if isinstance(command, click.Group):
            yield from below(command, (*words, word))


COMMANDS = dict(below(main))
each_command = pytest.mark.parametrize("words", COMMANDS, ids=" ".join)


def shown(*words):
    # Click keeps two of a terminal's 80 columns free.
    return CliRunner().invoke(main, [*words, "--help"], terminal_width=78).output


def test_everyday_commands_come_first_and_each_command_is_under_one_heading():
    sections = re.findall(r"^(\S.*):\n((?:  \S.*\n)*)", shown(), re.MULTILINE)
    groups = {heading: re.findall(r"^  (\S+)", rows, re.MULTILINE) for heading, rows in sections[1:]}
    assert next(iter(groups)) == "Everyday commands"
    assert {"init", "benchmark", "report"} < set(groups["Everyday commands"])
    assert all(1 <= len(names) <= 12 for names in groups.values())
    assert sorted(name for names in groups.values() for name in names) == sorted(main.commands)


@each_command
def test_its_summary_is_whole_and_on_one_line(words):
    summary = COMMANDS[words].get_short_help_str(limit=1000)
    assert [words[-1], summary] in [line.split(maxsplit=1) for line in shown(*words[:-1]).splitlines()]


@pytest.mark.parametrize("words", [w for w in COMMANDS if not isinstance(COMMANDS[w], click.Group)], ids=" ".join)
def test_it_takes_json_and_explains_each_option(words):
    options = {each.opts[-1]: each.help for each in COMMANDS[words].params if isinstance(each, click.Option)}
    assert "--json" in options
    assert [flag for flag, text in options.items() if not text or text.startswith("[default")] == []


@each_command
def test_its_example_parses(words, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)  # The examples' files are made up.
    program, *rest = shlex.split(shown(*words).partition("Example:")[2])
    command, named = main, []
    while isinstance(command, click.Group):
        named.append(rest.pop(0))
        command = command.commands[named[-1]]
    # `task validate` is `validate`, and shares its example.
    assert program == "tooltrace"
    assert command is COMMANDS[words] or tuple(named[:-1]) == words
    command.make_context(named[-1], rest)
