"""Reads a block with the real parser of its language, and of each of our command lines. Runs nothing."""

import configparser
import json
import re
import shlex
import tomllib
from contextlib import suppress
from itertools import dropwhile, groupby
from pathlib import Path
from unittest import mock

import click
import yaml

from tooltrace_pytest.cli import main


def words_of(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def is_operator(word):
    return bool(re.fullmatch(r"[();<>|&]+", word))


def programs_in(line):
    """Each program of a command line with its arguments, less redirections and the variables that are set for it."""
    words = words_of(line)
    kept = [word for before, word in zip(["", *words], words, strict=False) if not {before, word} & {">", ">>", "<"}]
    parts = [list(part) for operator, part in groupby(kept, is_operator) if not operator]
    return [program for part in parts if (program := list(dropwhile(re.compile(r"\w+=").match, part)))]


def parse_tooltrace(arguments):
    command, context = main, click.Context(main, info_name="tooltrace")
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(context, arguments)
    # The files that a line names are on the reader's machine.
    with mock.patch.object(click.Path, "convert", lambda self, value, *_: value), suppress(click.exceptions.Exit):
        command.make_context(command.name, arguments)


def parse_command(line, parse_pytest):
    for program, *arguments in programs_in(line):
        name = Path(program).name
        if name.startswith("python") and arguments[:2] == ["-m", "pytest"]:
            name, arguments = "pytest", arguments[2:]
        if name == "tooltrace":
            parse_tooltrace(arguments)
        elif name == "pytest":
            parse_pytest(*arguments)


def parse_json(text):
    """One value, or one on each line."""
    for value in text.splitlines() if re.match(r"\{.*\}\n", text) else [text]:
        json.loads(value)


_PARSERS = {
    "python": lambda text: compile(text, "block", "exec"),
    "yaml": yaml.safe_load,
    "json": parse_json,
    "toml": tomllib.loads,
    "ini": lambda text: configparser.ConfigParser().read_string(text),
    "text": str,
}


def parse(block, parse_pytest):
    if block.is_shell:
        for command in block.commands():
            parse_command(command.line, parse_pytest)
    else:
        assert block.language in _PARSERS, f"name the block's language: console, sh, {', '.join(_PARSERS)}"
        _PARSERS[block.language](block.text)
