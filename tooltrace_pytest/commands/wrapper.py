"""What every command shares: `--json`, output for people, errors and exit codes."""

from __future__ import annotations

import functools
import json
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from tooltrace_pytest.api.errors import ToolTraceError, UsageError, error_with_code
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.host.garbage import collect_less_often
from tooltrace_pytest.host.server_token import withhold_token

if TYPE_CHECKING:
    from tooltrace_pytest.api.answers import Answer

AnyAnswer: TypeAlias = "Answer"
"""For annotations in a `cli` module, where importing pydantic would slow `--help` down."""

INTERRUPTED = 130
_AS_JSON = "tooltrace.as_json"


def command(example: str, name: str | None = None) -> Callable[[Callable[..., Answer]], click.Command]:
    def decorate(work: Callable[..., Answer]) -> click.Command:
        @functools.wraps(work)
        def invoke(as_json: bool, **arguments: Any) -> None:
            try:
                sys.exit(show(work(**arguments), as_json))
            except KeyboardInterrupt:
                _fail(error_with_code(INTERRUPTED, "interrupted"), as_json)
            except ToolTraceError as error:
                _fail(error, as_json)

        built = click.command(name, epilog=f"\b\nExample:\n  tooltrace {example}")(invoke)
        built.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print JSON and nothing else."))
        return built

    return decorate


def implemented_by(name: str) -> Callable[[Callable[[], None]], Callable[..., Answer]]:
    """The body of a command: import `module:function` when it runs, and pass it the options by name."""

    def decorate(declaration: Callable[[], None]) -> Callable[..., Answer]:
        def call(**options: Any) -> Answer:
            answer: Answer = pkgutil.resolve_name(name)(**options)
            return answer

        vars(declaration)["implementation"] = name
        return functools.update_wrapper(call, declaration)

    return decorate


class Group(click.Group):
    """Reports a mistake that click finds, in any command below it, like one of ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_AS_JSON] = "--json" in takewhile("--".__ne__, args)
        with _usage_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.call_on_close(collect_less_often())  # Before the command's imports, which gain most.
        ctx.call_on_close(withhold_token())
        with _usage_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _usage_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        said = " ".join(error.format_message().split())
        _fail(UsageError(f"{said} See `{(error.ctx or ctx).command_path} --help`."), ctx.meta[_AS_JSON])


def show(answer: Answer, as_json: bool) -> int:
    if as_json:
        sys.stdout.buffer.writelines(answer.json_chunks())
    else:
        for line in answer.lines():
            _say(line)
    sys.stdout.flush()
    for notice in answer.notices():
        _say(f"tooltrace: {notice}", err=True)
    return answer.exit_code()


def _fail(error: ToolTraceError, as_json: bool) -> None:
    _say(f"error: {error}", err=True)
    if as_json:
        click.echo(json.dumps({"error": str(error), "exit_code": error.exit_code}))
    sys.exit(error.exit_code)


def _say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)
