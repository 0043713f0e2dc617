"""Each command and its flags."""

import click

from tests.surface.markdown import paragraphs, table
from tooltrace_pytest.cli import JOBS


def below(commands, words=()):
    """Each command, groups too, by the words that name it."""
    for command in commands:
        yield " ".join([*words, command.name]), command
        yield from below(getattr(command, "commands", {}).values(), (*words, command.name))


COMMANDS = dict(below(command for commands in JOBS.values() for command in commands))
LEAVES = {words: command for words, command in COMMANDS.items() if not isinstance(command, click.Group)}


def flags(command):
    return [each for each in command.params if isinstance(each, click.Option)]


def pins():
    for words, command in LEAVES.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        required = [
            each.opts[0] if each in flags(command) else "an argument" for each in command.params if each.required
        ]
        yield words, [f"requires {', '.join(sorted(required)) or 'nothing'}"]
        yield words, [f"argument {at}{'...' * (each.nargs == -1)}" for at, each in enumerate(arguments, 1)]
        for flag in flags(command):
            for spelling in flag.opts:
                yield words, [spelling + "=" * (not flag.is_flag), *[f"{spelling} repeated"] * flag.multiple]
                yield words, [f"{spelling}={choice}" for choice in getattr(flag.type, "choices", ())]


def page():
    yield "# Commands"
    yield "Each also takes `--help` and [`--json`](json.md). [The command line](../running.md) has the exit codes."
    shared = {}
    for job, commands in JOBS.items():
        yield f"## {job}"
        for words, command in below(commands):
            if words in LEAVES:
                yield from _described(words, command, shared)


def _described(words, command, shared):
    """A flag is explained where it first comes."""
    context = click.Context(command)
    usage = " ".join(piece for piece in command.collect_usage_pieces(context)[1:] if piece)
    rows, repeated = [], {}
    for record in (each.get_help_record(context) for each in flags(command) if each.name != "as_json"):
        if (first := shared.setdefault(record, words)) == words:
            rows.append((f"`{record[0]}`", record[1]))
        else:
            repeated.setdefault(first, []).append(f"`{record[0].split()[0].rstrip(',')}`")
    yield f"### {words}"
    yield paragraphs(command.help) + f" It takes `{usage}`." * bool(usage)
    yield f"    {command.epilog.splitlines()[-1].strip()}"
    yield table(("Flag", "Meaning"), rows)
    yield " ".join(f"As for [{first}](#{first.replace(' ', '-')}): {', '.join(of)}." for first, of in repeated.items())
