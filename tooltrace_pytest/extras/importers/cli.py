"""The command that brings in other benchmarks' tasks."""

import click

from tooltrace_pytest.commands.options import EXISTING_FILE, EXISTING_PATH, FOLDER
from tooltrace_pytest.commands.wrapper import command, implemented_by

_FORMATS = ("swe-bench", "bfcl", "tau-bench", "agentbench", "harbor")


@command("import --format bfcl --source BFCL_v4_parallel.json --out packs/bfcl", name="import")
@click.option("--format", required=True, type=click.Choice(_FORMATS), help="tau-bench also reads tau2-bench.")
@click.option("--source", required=True, type=EXISTING_PATH, help="A JSON file, or a Harbor folder.")
@click.option("--out", type=FOLDER, help="Without it, nothing is written.")
@click.option(
    "--answers",
    type=EXISTING_FILE,
    help="BFCL's answers. [default: the source's namesake in possible_answer/]",
)
@click.option("--force", is_flag=True, help="Replace task files that differ.")
@click.option("--containers", is_flag=True, help="Run every Harbor task in its image, even one that needs none.")
@click.option("--build", is_flag=True, help="Build the Harbor tasks' images. This runs their Dockerfiles.")
@implemented_by("tooltrace_pytest.extras.importers.command:import_tasks")
def import_() -> None:
    """Convert another benchmark's records into tasks or drafts.

    A converted task is not the original: its metadata lists what was dropped. A draft lacks
    its environment or grader, and is skipped. Exits 3 if a record is refused; the rest are kept.
    Exits 5 if a build fails.
    """


COMMANDS = [import_]
