"""Commands for production traffic."""

from pathlib import Path

import click

from tooltrace_pytest.commands.options import (
    EXISTING_FILE,
    EXISTING_PATH,
    FILE,
    FOLDER,
    agent_choice,
    task_sources,
    trial_settings,
    trust_choice,
)
from tooltrace_pytest.commands.wrapper import command, implemented_by

_FORMATS = ("otlp", "jaeger", "otel-spans", "openai-messages", "openai-responses", "openai-steps", "langchain", "atif")
_policy = click.option(
    "--policy",
    type=click.Choice(["stratified", "uniform", "all"]),
    default="stratified",
    help="stratified keeps every error, 25% of long traces and 1% of the rest. [default: stratified]",
)
_rate = click.option("--rate", type=float, metavar="R", help="The share that uniform keeps. [default: 0.01]")
_seed = click.option("--seed", type=int, default=0, metavar="N", help="Fixes the choice. [default: 0]")
_trace_id = click.option("--trace-id", metavar="ID", help="Which trace, where there are several.")


@command("ingest --in traces.otlp.json --bundles traffic")
@click.option("--in", "source", required=True, type=EXISTING_PATH, help="JSON, JSON Lines, OTLP protobuf, or a folder.")
@click.option("--format", type=click.Choice(_FORMATS), help="Refuse any other. [default: told from each record]")
@click.option("--out", type=FILE, help="Write every trace's events to this JSON Lines file.")
@click.option("--bundles", type=FOLDER, help="Write a bundle for each trace, for report, drift and trace.")
@click.option("--task-id", metavar="ID", help="What to file them under. [default: a trial's own, or ingested/external]")
@click.option("--agent", metavar="NAME", help="In place of the name that the trace gives.")
@click.option("--score-against", metavar="ID", help="Score with a task's assertions on calls and the answer.")
@task_sources
@trust_choice
@implemented_by("tooltrace_pytest.extras.production.ingest:ingest")
def ingest() -> None:
    """Convert production traces into events and bundles.

    A trace with no verdict is unscored, and a partial score is never a pass.
    Exits 3 if a record is refused; the rest are kept.
    """


@command("sample --source traffic.jsonl --out kept.jsonl")
@click.option("--source", required=True, type=EXISTING_FILE, help="JSON Lines, with one trace a line.")
@click.option("--out", type=FILE, help="The kept lines, each with its weight. The policy goes beside them.")
@_policy
@_rate
@_seed
@implemented_by("tooltrace_pytest.extras.production.sampling.sample:sample")
def sample() -> None:
    """Choose which production traces to score.

    Exits 3 if a line is refused; the rest are sampled.
    """


@command("online --source traffic.jsonl --state .online --out kept.jsonl")
@click.option("--source", required=True, type=FILE, help="A growing log of JSON Lines, with one trace a line.")
@click.option("--state", required=True, type=FOLDER, help="Where the cursor is kept.")
@click.option("--out", type=FILE, help="Append the kept lines here. [default: STATE/window-N.jsonl]")
@_policy
@_rate
@_seed
@implemented_by("tooltrace_pytest.extras.production.sampling.online:online")
def online() -> None:
    """Sample what is new in a log since the last pass, and stop.

    A change of policy or of this program's version starts a new window.
    Exits 3 if a line is refused; the rest are sampled.
    """


@command("drift --baseline last-week --current this-week --objective 0.99")
@click.option("--current", required=True, type=Path, metavar="DIR", help="A folder of bundles, ingested or swept.")
@click.option("--baseline", type=Path, metavar="DIR", help="The window to compare it with.")
@click.option("--objective", type=float, metavar="R", help="A success rate, to turn into an error budget.")
@implemented_by("tooltrace_pytest.extras.production.drift:drift")
def drift() -> None:
    """Say whether behaviour has moved between two windows of runs.

    Watches success_rate, steps, failed_tool_calls, tokens_per_run and wall_ms.
    Exits 8 if one has worsened, or the error budget is overspent.
    """


@command("shadow --recorded incident.json --task shop/refund --agent my_app:agent")
@click.option(
    "--recorded", required=True, type=EXISTING_PATH, metavar="TRACE", help="A bundle, events, or a trace file."
)
@_trace_id
@click.option("--candidate", type=EXISTING_PATH, metavar="TRACE", help="The run to compare with it.")
@click.option("--candidate-id", metavar="ID", help="Which of the candidate's traces, where there are several.")
@click.option("--task", metavar="ID", help="Run the candidate here, on this task.")
@agent_choice
@task_sources
@trial_settings
@implemented_by("tooltrace_pytest.extras.production.shadow:shadow")
def shadow() -> None:
    """Compare a candidate's tool calls with a recorded run's.

    A divergence is a place to look, not a fault, so it exits 0.
    """


@command("promote-trace incident.json --task-id shop/double-refund --out packs/shop/double-refund.yaml")
@click.argument("trace", type=EXISTING_PATH)
@click.option("--task-id", required=True, metavar="ID", help="The new task's id, as pack/name, or the new row's id.")
@click.option("--out", type=FILE, help="Without it, the draft is printed.")
@click.option("--dataset", type=FILE, help="In place of a draft, add a row to this dataset.")
@click.option("--prompt-column", metavar="NAME", help="The row's column for the prompt. [default: told from its name]")
@click.option("--set", "cells", multiple=True, metavar="COLUMN=VALUE", help="Another cell of the row. Repeatable.")
@_trace_id
@click.option("--force", is_flag=True, help="Replace a file that is there.")
@implemented_by("tooltrace_pytest.extras.production.promotion.command:promote_trace")
def promote_trace() -> None:
    """Turn a trace into a draft task, or a dataset's row.

    TRACE is a bundle, a file of events, or anything that ingest reads.
    Both keep the faults that the run met. The draft cannot pass until its TODOs are done.
    """


COMMANDS = [ingest, sample, online, drift, shadow, promote_trace]
