"""Commands that run one task in many ways, to see what breaks the agent."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.commands.options import (
    EXISTING_FOLDER,
    agent_choice,
    concurrency_option,
    reuse_options,
    task_sources,
    together,
    trial_settings,
)
from tooltrace_pytest.commands.wrapper import command

if TYPE_CHECKING:
    from tooltrace_pytest.api.answers import Answer

_RUNS = 10
_CONFIRMING_RUNS = 20
_MAX_TRIALS = 400
_MAX_CONTINUATIONS = 150


_experiment = together(
    click.option("--task", required=True, metavar="ID", help="The task's id."),
    agent_choice,
    task_sources,
    click.option("--budget", metavar="USD", help="Stop at this cost."),
    concurrency_option,
    trial_settings,
)


@command("perturb --task shop/charge-order --agent my_app:agent --perturbation lost_reply:charge")
@_experiment
@click.option(
    "--perturbation",
    "flags",
    multiple=True,
    metavar="KIND[:TOOL[:CALL]]",
    help="A fault to measure; commas join faults, and JSON gives every setting. With --search, one to draw from.",
)
@click.option("--runs", metavar="N", help=f"Trials of each arm. [default: {_RUNS}; to confirm, {_CONFIRMING_RUNS}]")
@click.option("--min-recovery-rate", metavar="RATE", help="Exit 5 under this rate.")
@click.option("--search", is_flag=True, help="Find the fewest faults that break the agent, and save them as a task.")
@click.option("--max-trials", type=click.IntRange(1, 100_000), help=f"The search's budget. [default: {_MAX_TRIALS}]")
@click.option("--save", type=Path, metavar="FILE", help="Where the search's task goes. [default: beside its source]")
def perturb(
    flags: tuple[str, ...],
    runs: str | None,
    min_recovery_rate: str | None,
    search: bool,
    max_trials: int | None,
    save: Path | None,
    **options: Any,
) -> Answer:
    """Inject faults and measure recovery, or search for a failure.

    Exits 5 under the minimum rate, or when the search finds a cause.
    """
    if search:
        from tooltrace_pytest.commands.sweeps.search.command import search as find_cause

        if min_recovery_rate is not None:
            raise UsageError("--search measures no recovery rate; it exits 5 when it finds a cause")
        return find_cause({**options, "runs": runs or _CONFIRMING_RUNS}, flags, max_trials or _MAX_TRIALS, save)
    from tooltrace_pytest.commands.sweeps.perturb import perturb

    if max_trials or save:
        raise UsageError("--max-trials and --save need --search")
    return perturb({**options, "runs": runs or _RUNS}, flags, min_recovery_rate)


@command("counterfactual --task shop/charge-order --agent my_app:agent")
@_experiment
@click.option("--runs", default=str(_RUNS), metavar="N", help=f"Trials of each arm. [default: {_RUNS}]")
def counterfactual(**options: Any) -> Answer:
    """See whether a task still passes without each tool in turn."""
    from tooltrace_pytest.commands.sweeps.counterfactual import counterfactual

    return counterfactual(options)


@command("blame tooltrace-results/shop-charge-order-openai_compat-4f1c2a9be0d3-2.tooltrace")
@click.argument("bundle", type=EXISTING_FOLDER)
@click.option(
    "--max-trials",
    type=click.IntRange(1, 100_000),
    default=_MAX_CONTINUATIONS,
    help=f"The most continuations. [default: {_MAX_CONTINUATIONS}]",
)
@click.option("--budget", metavar="USD", help="Stop at this cost.")
@reuse_options
@click.option("--agent", metavar="NAME", help="A registered agent or module:callable. [default: the trial's]")
@click.option("--agent-config", metavar="JSON", help="The agent's config: a JSON object, or @FILE.")
@task_sources
@concurrency_option
@trial_settings
def blame(bundle: Path, max_trials: int, **options: Any) -> Answer:
    """Find the step that lost a recorded trial.

    It runs the trial again from its own first steps, and lets the model go on from there. Exits 5 if it is undecided.
    """
    from tooltrace_pytest.commands.sweeps.blame.command import blame

    return blame(bundle, options, max_trials)


COMMANDS = [perturb, counterfactual, blame]
