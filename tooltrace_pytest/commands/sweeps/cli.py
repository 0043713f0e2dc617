"""Commands that run or combine sweeps."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.commands.options import (
    EXISTING_FOLDER,
    agent_choice,
    baseline_gate,
    image_option,
    reuse_options,
    sandbox_option,
    summary_option,
    sweep_settings,
    task_ids,
    task_sources,
    trial_settings,
    trust_choice,
)
from tooltrace_pytest.commands.wrapper import command

if TYPE_CHECKING:
    from tooltrace_pytest.api.answers import Answer


@command("run --task file-editing/fix-config-typo --agent my_app:agent")
@click.option("--task", required=True, metavar="ID", help="The task's id.")
@agent_choice
@task_sources
@trial_settings
def run(**options: Any) -> Answer:
    """Run one trial of one task. Exits 5 unless it passes."""
    from tooltrace_pytest.commands.sweeps.run import run

    return run(options)


@command("benchmark --agent my_app:agent --runs 10 --min-success-rate 0.8")
@agent_choice
@sweep_settings
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
@click.option("--shard", metavar="I/N", help="Run slice I of N, counted from 0.")
@click.option("--min-success-rate", metavar="RATE", help="Exit 5 under this rate.")
@baseline_gate
@click.option("--reuse", is_flag=True, help="Take replies from the baseline for as long as the requests are the same.")
@reuse_options
@click.option("--sequential", is_flag=True, help="Run in rounds, and stop once the baseline gate has its answer.")
@click.option("--confirm-runs", metavar="N", help="The most trials added to a task that looks worse. [default: 30]")
@click.option("--coverage-floor", metavar="RATE", help="Exit 5 if fewer trials were measured. [default: 0.9]")
@click.option("--replay", is_flag=False, flag_value="latest", metavar="[SWEEP]", help="Rerun a recorded sweep offline.")
@click.option("--junitxml", type=Path, metavar="FILE", help="Also write JUnit XML.")
@click.option("--report", multiple=True, metavar="FILE", help="Also write a report: .html, .md, .json, .csv or .xml.")
@trial_settings
@click.option("--context-sweep", is_flag=True, help="Run the tasks that have context_chars, and report by that size.")
@summary_option
def benchmark(workers: str | None, junitxml: Path | None, summary: bool, context_sweep: bool, **options: Any) -> Answer:
    """Run tasks repeatedly, and report rates, pass@k and pass^k.

    Measured failures exit 0. An agent that cannot start exits 4; too low a rate or coverage, 5;
    a regression from the baseline, 8.
    """
    from tooltrace_pytest.commands.sweeps.benchmark import benchmark
    from tooltrace_pytest.commands.sweeps.context_sweep import by_context_size

    sweep = partial(benchmark, workers=workers, junitxml=junitxml, summary=summary)
    return by_context_size(options, sweep) if context_sweep else sweep(options)


@command("showdown --agents small=ollama,large=ollama --agent-config @models.json --runs 5")
@click.option("--agents", required=True, metavar="NAMES", help="Each NAME or LABEL=NAME, separated by commas.")
@click.option("--agent-config", metavar="JSON", help='Shared keys, and "by_agent": {LABEL: {its own}}; or @FILE.')
@sweep_settings
@trial_settings
def showdown(agents: str, workers: str | None, **options: Any) -> Answer:
    """Rank agents on the same tasks, and show success against cost.

    Their trials are interleaved. The verdict is "ranked" only if the evidence supports an order.
    """
    from tooltrace_pytest.commands.sweeps.showdown import showdown

    return showdown(agents, options, workers)


@command("merge shard-0 shard-1 shard-2 --out whole")
@click.argument("shard_dirs", nargs=-1, required=True, type=EXISTING_FOLDER)
@click.option("--out", type=Path, metavar="DIR", help="Copy the whole sweep here.")
@click.option("--min-success-rate", metavar="RATE", help="In place of the shards' own gate.")
@baseline_gate
@summary_option
def merge(shard_dirs: tuple[Path, ...], **options: Any) -> Answer:
    """Combine the shards of one sweep, and apply its gate.

    Refuses shards of different plans, a missing shard, and two results for one trial.
    """
    from tooltrace_pytest.commands.sweeps.merge import merge

    return merge(shard_dirs, **options)


@command("rescore tooltrace-results")
@click.argument("folder", default=RESULTS_FOLDER, type=EXISTING_FOLDER)
@click.option("--sweep", metavar="ID", help="Which sweep in the folder. [default: the latest]")
@task_ids
@task_sources
@sandbox_option
@image_option
@click.option("--out", type=Path, metavar="DIR", help="Where the new bundles go. [default: FOLDER]")
@trust_choice
@summary_option
def rescore(**options: Any) -> Answer:
    """Grade a stored sweep again with corrected assertions.

    It calls no model. It writes a new sweep whose bundles name their sources, and leaves the old one as it is.
    """
    from tooltrace_pytest.commands.sweeps.rescore import rescore

    return rescore(**options)


COMMANDS = [run, benchmark, showdown, merge, rescore]
