"""Flags that several commands take. They pass to pytest as typed, so that one place checks them."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from tooltrace_pytest.api.defaults import RESULTS_FOLDER

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)

task_ids = click.option("--task", multiple=True, metavar="IDS", help="Only these tasks, separated by commas.")
concurrency_option = click.option("--concurrency", metavar="N", help="Trials in flight. [default: 8]")
summary_option = click.option("--summary", is_flag=True, help="Leave each trial's result out of the JSON.")
markdown_option = click.option("--markdown", is_flag=True, help="Print a Markdown table.")
image_option = click.option("--image", metavar="IMAGE", help="The container image for tasks that name none.")
network_option = click.option("--allow-network", is_flag=True, help="Give it to tasks' containers that ask for it.")
sandbox_option = click.option("--sandbox", metavar="NAME", help="Where commands run. [default: auto]")


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


task_sources = together(
    click.option("--path", multiple=True, metavar="PATH", help="A task file or folder, in place of packs/."),
    click.option("--pack", multiple=True, metavar="NAME", help="An installed pack to add, 'builtin' or 'smoke'."),
)
reuse_options = together(
    click.option("--varies", multiple=True, metavar="PATTERN", help="Text that is new in every run, such as uuid."),
    click.option("--skip-waits", is_flag=True, help="Give reused replies at once, to an agent with no deadlines."),
)
agent_choice = together(
    click.option("--agent", metavar="NAME", help="A registered agent or module:callable. [default: scripted]"),
    click.option("--agent-config", metavar="JSON", help="The agent's config: a JSON object, or @FILE."),
)


def trust_choice(function: F) -> F:
    """Passes `trust` and `allow_plugin`, and holds every pytest session that the command starts to them."""

    @functools.wraps(function)
    def trusted(**options: Any) -> Any:
        from tooltrace_pytest.trial.plugins.trust import Trust, trusting

        with trusting(Trust.of(options["trust"], options["allow_plugin"]) if options["trust"] else None):
            return function(**options)

    profiles = click.Choice(["permissive", "guarded", "isolated"])
    return together(
        click.option("--trust", type=profiles, help="Whose code may be imported. [default: permissive]"),
        click.option("--allow-plugin", multiple=True, metavar="DIST", help="A distribution that --trust lets in."),
    )(cast("F", trusted))


trial_conditions = together(
    trust_choice,
    sandbox_option,
    image_option,
    click.option("--allow-env", multiple=True, metavar="NAME", help="A variable that others' tasks may ask for."),
    network_option,
    click.option("--public-keys", multiple=True, metavar="KEYS", help="Keys of the configs whose text may be stored."),
    click.option("--seed", metavar="N", help="Fixes the shuffle and each trial's seed."),
    click.option("--max-tokens", metavar="N", help="End a trial that has used more tokens."),
    click.option("--max-cost", metavar="USD", help="End a trial that has cost more."),
    click.option("--run-code", is_flag=True, help="Offer only run_code, in which each tool is a function."),
    click.option("--judge-model", metavar="JSON", help="The model that answers tasks' judges."),
    click.option("--user-model", metavar="JSON", help="The model that plays tasks' users."),
    click.option("--record", is_flag=True, help="Keep the model's replies, for --replay, --reuse and blame."),
)
trial_settings = together(
    click.option("--out", metavar="DIR", help=f"Where bundles go. [default: {RESULTS_FOLDER}]"), trial_conditions
)
task_selection = together(
    click.option("--runs", metavar="N", help="Trials of each task. [default: 1]"),
    click.option("--matrix", multiple=True, metavar="KEY=A,B", help="Run with each of these values in the config."),
    task_ids,
    task_sources,
    click.option("--limit", metavar="N", help="Only the first N tasks, by id or as shuffled."),
    click.option("--shuffle", is_flag=True, help="Order the tasks by the seed."),
)
sweep_settings = together(
    task_selection,
    click.option("--budget", metavar="USD", help="Stop the sweep at this cost."),
    click.option("--resume", is_flag=False, flag_value="latest", metavar="[SWEEP]", help="Finish a stopped sweep."),
    concurrency_option,
    click.option("-n", "--workers", metavar="N", help="Processes to spread the trials over."),
)
baseline_gate = together(
    click.option("--baseline", metavar="SOURCE", help="Exit 8 on a regression from this baseline."),
    click.option("--metrics", metavar="NAMES", help="What to compare with it. [default: all but wall_ms]"),
    click.option("--require-conclusive", is_flag=True, help="Also exit 8 if the verdict is undecided."),
)


def bundles_option(function: F) -> F:
    """Passes `bundles`: the folders after `--bundles`, as a shell's glob lists them, else the usual results folder."""

    @functools.wraps(function)
    def joined(bundles: tuple[Path, ...], more: tuple[Path, ...], **others: Any) -> Any:
        return function(bundles=[*bundles, *more] or [Path(RESULTS_FOLDER)], **others)

    text = f"Bundles, or folders of them. [default: {RESULTS_FOLDER}]"
    return together(
        click.option("--bundles", multiple=True, type=Path, metavar="DIR...", help=text),
        click.argument("more", nargs=-1, type=Path, metavar=""),
    )(cast("F", joined))
