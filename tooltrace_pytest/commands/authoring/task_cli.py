"""`tooltrace task`: from a new task to a proven one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.commands.options import (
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


@command("task scaffold support/raise-limit")
@click.argument("task_id", metavar="PACK/NAME")
@click.option("--out", type=Path, default="packs", metavar="DIR", help="The folder of packs. [default: packs]")
def scaffold(task_id: str, out: Path) -> Answer:
    """Write a task to start from, which passes the audit and lint."""
    from tooltrace_pytest.commands.authoring.scaffold import scaffold

    return scaffold(task_id, out)


@command("validate --path packs/support")
@task_sources
def validate(**options: Any) -> Answer:
    """Check task files without running them. Exits 3 on an error."""
    from tooltrace_pytest.commands.authoring.validation import validate

    return validate(options)


@command("task test --path packs/support -n auto")
@task_ids
@task_sources
@sandbox_option
@image_option
@network_option
@click.option("--seed", metavar="N", help="Fixes the families' draws. [default: 0]")
@click.option("--concurrency", metavar="N", help="Probes in flight. [default: 8]")
@click.option("-n", "--workers", metavar="N", help="Processes to spread the tasks over.")
@click.option("-v", "--verbose", is_flag=True, help="List every probe, and what caught it.")
@trust_choice
def test(workers: str | None, verbose: bool, **options: Any) -> Answer:
    """Prove each task's grader, with no model.

    The reference and right solutions must pass. Wrong solutions, cheats and mutants of the
    reference must fail. Exits 3 on any finding.
    """
    from tooltrace_pytest.commands.authoring.audit import audit

    return audit(options, workers=workers, verbose=verbose)


task = click.Group(
    "task",
    commands=[scaffold, validate, test],
    help="Start a task, check its file and prove its grader.",
    epilog="\b\nExample:\n  tooltrace task test --task support/raise-limit --json",
)
