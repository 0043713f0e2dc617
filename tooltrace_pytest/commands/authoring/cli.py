"""Commands for people who write tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.commands.authoring.task_cli import task, validate
from tooltrace_pytest.commands.options import (
    agent_choice,
    image_option,
    network_option,
    sandbox_option,
    task_ids,
    task_sources,
    trust_choice,
)
from tooltrace_pytest.commands.wrapper import command

if TYPE_CHECKING:
    from tooltrace_pytest.api.answers import Answer


@command("tasks --pack builtin --category file-editing")
@click.option("--category", help="Only tasks of this category.")
@agent_choice
@task_sources
@trust_choice
def tasks(category: str | None, **options: Any) -> Answer:
    """List tasks, and whether each can run here.

    These are the project's tasks, or the built-in ones when it has none. With --agent, a task
    that the agent cannot be given does not count as runnable.
    """
    from tooltrace_pytest.commands.authoring.listing import list_tasks

    return list_tasks(options, category)


@command("lint --path packs/support")
@task_ids
@task_sources
def lint(**options: Any) -> Answer:
    """Find flaws in tasks without running them.

    Looks for unknown keys and tools, ambiguous scoring, unreachable assertions, side effects,
    missing clean-up, unsafe network use and leaked answers. Exits 3 on an error.
    """
    from tooltrace_pytest.commands.authoring.lint.command import lint

    return lint(options)


@command("dry-run --task support/raise-limit")
@click.option("--task", required=True, metavar="ID", help="The task to check.")
@sandbox_option
@image_option
@network_option
@task_sources
@trust_choice
def dry_run(**options: Any) -> Answer:
    """Set a task up and score it untouched, with no model.

    Opens the real sandbox, looks for the task's tools and programs, and says which assertions
    already hold. Exits 3 if the task cannot run here, and 5 if its sandbox cannot.
    """
    from tooltrace_pytest.commands.authoring.dry_run import dry_run

    return dry_run(options)


@command("draw --task billing/overdue-total --seed 7")
@click.option("--task", required=True, metavar="ID", help="The family to draw from.")
@click.option("--seed", type=int, default=0, metavar="N", help="A trial's seed, as in its result. [default: 0]")
@task_sources
def draw(task: str, seed: int, **options: Any) -> Answer:
    """Print the plain task that a seed draws from a family."""
    from tooltrace_pytest.commands.authoring.drawing import draw

    return draw(task, seed, options)


COMMANDS = [tasks, task, validate, lint, draw, dry_run]
